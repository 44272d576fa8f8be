"""Writing the test, and trying it before it is printed."""

import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from itertools import islice
from typing import Any

from bounda_cli._instances import ref_of
from bounda_cli._mistakes import Mistake, place_of
from bounda_cli._story.scene import Scene, scene_of
from bounda_cli._story.text import Text
from bounda_cli._terminal import note, say_source
from bounda_core import App, DefinitionError, Ref, StoreError
from bounda_core._operator import EventRecord, Operator, error_text

# A story keeps all of its steps and events in memory, so a longer history is only tried as far as this.
_MOST_TRIED = 2000


def tell(app: App, instance: str, reveal: bool) -> bool:
    """False if the test that it printed fails."""
    operator = Operator(app)
    ref = ref_of(operator, instance)
    upto = operator.last_position()
    first = [*islice(operator.events_of(ref.key, upto), _MOST_TRIED)]
    if not first:
        raise Mistake(f"{ref} has no events, so there is no story to tell.")

    def later() -> Iterator[EventRecord]:
        return islice(operator.events_of(ref.key, upto), len(first), None)

    # A print in an evolve or a projection must not end up in the test.
    with redirect_stdout(sys.stderr):
        try:
            scene = scene_of(operator, first)
            text = Text(operator, ref, scene, reveal, later)
            if any(later()):
                text.warnings.append(f"The test was only tried as far as its first {_MOST_TRIED} events.")
            failure = _failure_of(operator, ref, scene, reveal)
            lines = text.write()
            if failure and text.is_masked and not _failure_of(operator, ref, scene, reveal=True):
                failure = ""
                text.warnings.append("The test fails until its secrets are filled in.")
        except (Mistake, StoreError, DefinitionError):
            raise
        except Exception as error:
            raise Mistake(f"Replaying {ref} raised {error_text(error)}{place_of(error)}") from error
    say_source(lines)
    for warning in text.warnings:
        note(f"bounda: {warning}")
    if failure:
        note(f"bounda: This test fails, and pytest will say more: {failure}")
    return not failure


def _failure_of(operator: Operator, ref: Ref, scene: Scene, reveal: bool) -> str:
    """The test only gives history and arms timers, so it runs no reaction."""
    text = Text(operator, ref, scene, reveal)
    test_name = text.test_name
    source = "\n".join(text.write())
    namespace: dict[str, Any] = {"__name__": test_name}
    try:
        exec(compile(source, f"<{test_name}>", "exec"), namespace)
        namespace[test_name]()
    except Exception as error:
        return error_text(error).partition("\n")[0]
    return ""
