"""Writing the test, and trying it before it is printed."""

import sys
from contextlib import redirect_stdout
from typing import Any

from bounda_cli._instances import ref_of
from bounda_cli._mistakes import Mistake, place_of
from bounda_cli._story.scene import scene_of
from bounda_cli._story.text import Text
from bounda_cli._terminal import note, say_source
from bounda_core import App, DefinitionError, StoreError
from bounda_core._operator import Operator, error_text


def tell(app: App, instance: str) -> bool:
    """False if the test that it printed fails."""
    operator = Operator(app)
    ref = ref_of(operator, instance)
    if not (own := operator.events_of(ref.key)):
        raise Mistake(f"{ref} has no events, so there is no story to tell.")
    # A print in an evolve or a projection must not end up in the test.
    with redirect_stdout(sys.stderr):
        try:
            text = Text(operator, ref, scene_of(operator, own))
            source = operator.read(text.write)
        except (Mistake, StoreError, DefinitionError):
            raise
        except Exception as error:
            raise Mistake(f"Replaying {ref} raised {error_text(error)}{place_of(error)}") from error
        failure = _failure_of(source, text.test_name)
    say_source(source)
    for warning in text.warnings:
        note(f"bounda: {warning}")
    if failure:
        note(f"bounda: This test fails, and pytest will say more: {failure}")
    return not failure


def _failure_of(source: str, test_name: str) -> str:
    """The test only gives history and arms timers, so it runs no reaction."""
    namespace: dict[str, Any] = {"__name__": test_name}
    try:
        exec(compile(source, f"<{test_name}>", "exec"), namespace)
        namespace[test_name]()
    except Exception as error:
        return error_text(error).partition("\n")[0]
    return ""
