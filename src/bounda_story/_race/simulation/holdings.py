"""The instances and the values that one run holds so far. Most values that a simulation sends are among these."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from enum import Enum
from itertools import islice
from typing import Any
from uuid import UUID

from bounda_core import Aggregate, Recorded, Ref
from bounda_core._model.values.shapes import field_names
from bounda_core._testing.facts import Armed, Decided
from bounda_story._race.failure import Generated
from bounda_story._race.simulation.recipes import SCALARS
from bounda_story._race.telling.source import LOOKS_GENERATED
from bounda_story._story.stage import Stage

# A state may hold a long history, or itself.
_MOST_ITEMS = 20
_MOST_LEVELS = 6
_COLLECTIONS = (tuple, list, set, frozenset)
_DERIVABLE = (str, int, float, Decimal)
# Made-up UUIDs are below this, and generated ones are not.
MADE_UP_UUIDS = 1000


def scalars_in(value: Any, field: str = "", path: str | None = "", levels: int = _MOST_LEVELS) -> Iterator[Any]:
    """Each as the name of its field, itself, and the source that leads to it from the value, if any does."""
    cls = type(value)
    if cls in SCALARS:
        if cls is not datetime or value.tzinfo is not None:
            yield field, value.astimezone(UTC) if cls is datetime else value, path
    elif value is None or cls is bool or not levels or isinstance(value, Enum):
        return
    elif cls is Ref:
        yield field, value.id, path and f"{path}.id"
    elif (names := field_names(cls)) is not None:
        for name in names:
            inner = None if path is None else f"{path}.{name}"
            yield from scalars_in(getattr(value, name, None), name, inner, levels - 1)
    elif isinstance(value, _COLLECTIONS):
        is_ordered = isinstance(value, tuple | list)
        # The order of a set is another in each process.
        for index, item in enumerate(islice(value if is_ordered else sorted(value, key=repr), _MOST_ITEMS)):
            yield from scalars_in(item, field, f"{path}[{index}]" if path and is_ordered else None, levels - 1)
    elif isinstance(value, Mapping):
        for entry in islice(value.items(), _MOST_ITEMS):
            yield from scalars_in(entry, field, None, levels - 1)
    elif isinstance(value, _DERIVABLE):
        base: Any = next(base for base in _DERIVABLE if isinstance(value, base))
        yield field, base(value), path


def looks_generated(value: object) -> bool:
    if type(value) is UUID:
        return value.int >= MADE_UP_UUIDS
    return type(value) is str and LOOKS_GENERATED.search(value) is not None


class Values:
    """By class, and by class and the name of the field. One that was met often is there often."""

    def __init__(self) -> None:
        self.of_class: defaultdict[type, list[Any]] = defaultdict(list)
        self.of_field: defaultdict[tuple[type, str], list[Any]] = defaultdict(list)

    def add(self, field: str, value: object) -> None:
        if value != "":
            self.of_class[type(value)].append(value)
            self.of_field[type(value), field].append(value)


class Holdings:
    """Call `catch_up` before reading it."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._is_new = True
        self._steps_read = 0
        self.values = Values()
        # The ids of each aggregate's instances. The one that recorded something last is last.
        self.instances: defaultdict[Aggregate, dict[str, None]] = defaultdict(dict)
        # What came from the domain and may be another in each run, in the order first seen, and the number of each.
        self.generated: list[Generated] = []
        self.numbers: dict[object, int] = {}
        self._states: dict[str, Values] = {}

    def catch_up(self) -> None:
        steps = self._stage.steps
        if self._is_new:
            self._is_new = False
            for recorded in self._stage.ledger.history:
                self._add_recorded(recorded)
            for key, value in self._stage.context().items():
                self._add(value, key.name)
        for step in steps[self._steps_read :]:
            for fact in step.facts:
                if type(fact) is Decided and fact.records:
                    for recorded in fact.records:
                        self._add_recorded(recorded)
                    self._add(fact.command)
                elif type(fact) is Armed:
                    self._add(fact.command)
        self._steps_read = len(steps)

    def state(self, ref: Ref) -> Values:
        if ref.key not in self._states:
            self._states[ref.key] = values = Values()
            for field, value, _ in scalars_in(self._stage.harness.app.state(ref), path=None):
                if value in self.numbers or not looks_generated(value):
                    values.add(field, value)
        return self._states[ref.key]

    def _add_recorded(self, recorded: Recorded) -> None:
        ref = recorded.source
        source = f"story.app.read(after={recorded.position - 1})[0]"
        self._states.pop(ref.key, None)
        known = self.instances[ref.aggregate]
        if known.pop(ref.id, True) and looks_generated(ref.id):
            self._note_generated(ref.id, f"{source}.source.id")
        known[ref.id] = None
        self._add(recorded.event, path=f"{source}.event")

    def _add(self, message: object, name: str = "", path: str | None = None) -> None:
        """A generated value with no path is left out, since no counterexample could name it."""
        for field, value, source in scalars_in(message, name, path):
            if looks_generated(value) and value not in self.numbers:
                if source is None:
                    continue
                self._note_generated(value, source)
            self.values.add(field, value)

    def _note_generated(self, value: object, source: str) -> None:
        if value not in self.numbers:
            self.numbers[value] = len(self.generated)
            self.generated.append(Generated(value, source))
