"""How a counterexample names a queue whose id is another in each run: by the event that is first in it."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from bounda_core import Recorded, Ref
from bounda_core._model.values.shapes import field_names
from bounda_core._testing.harness import Harness, QueueArgument
from bounda_story._race.telling.source import Source


class QueueLookUp(NamedTuple):
    """What follows the `Recorded` at this position to give the queue, or follows what `function` makes of that."""

    position: int
    path: str
    function: Callable[..., Any] | None = None
    # The name of the process manager, if the key alone does not tell.
    manager: str | None = None

    def written(self, source: Source) -> str:
        found = f"story.app.read(after={self.position - 1})[0]"
        if self.function:
            found = f"{source.of(self.function)}({found})"
        found += self.path
        return found if self.manager is None else f"({self.manager!r}, {found})"


def look_up_of(queue: QueueArgument, position: int, harness: Harness) -> QueueLookUp | QueueArgument:
    """The queue itself, if not even its `key=` gives it again."""
    if isinstance(queue, Ref):
        return QueueLookUp(position, ".source")
    manager, key = queue if isinstance(queue, tuple) else (None, queue)
    [recorded] = harness.app.read(after=position - 1, limit=1)
    look_up = _in_a_field(key, recorded) or _from_a_key_function(key, recorded, harness)
    return queue if look_up is None else look_up._replace(manager=manager)


def _in_a_field(key: str, recorded: Recorded) -> QueueLookUp | None:
    if key == recorded.source.id:
        return QueueLookUp(recorded.position, ".source.id")
    for name in field_names(type(recorded.event)) or ():
        value = getattr(recorded.event, name, None)
        if isinstance(value, str) and value == key:
            return QueueLookUp(recorded.position, f".event.{name}")
    return None


def _from_a_key_function(key: str, recorded: Recorded, harness: Harness) -> QueueLookUp | None:
    for handler in harness.wiring.subscriptions:
        if handler.key and type(recorded.event) in handler.events:
            # It may be another manager's, which raises or gives other keys.
            with suppress(Exception):
                keys = handler.key.function(recorded)
                path = "" if keys == key else f"[{list(keys).index(key)}]"
                return QueueLookUp(recorded.position, path, handler.key.function)
    return None
