"""Comparing a repeat with a first command, when one of the two has lost a field to `forget`."""

from typing import Any

from bounda_core._model.values.differences import places_that_differ
from bounda_core._model.values.equality import Same
from bounda_core._model.values.excerpts import brief
from bounda_core._runtime.backlog import event_at
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.forgetting.erasure import Erasure
from bounda_core._runtime.forgetting.locations import of_event


def differs_only_by_forgetting(
    environment: Environment, ref: str, first: Any, again: Any, same: Same, position: int = 0
) -> bool:
    """For two commands, or two values of a context key. A reaction's call has the `position` of its event."""
    subjects = environment.subjects
    if subjects.standing().upto < 0:
        return False
    # The sender may still have what the store has forgotten.
    again = Erasure(subjects, subjects.forgotten).cleaned(of_event(ref, 0), again)
    if same(first, again):
        return True
    # Or the reaction no longer has it, and the first command kept it in a field that is not the subject's.
    if not position or not subjects.erasures_of(event_at(environment, position).ref):
        return False
    found = places_that_differ("", first, again, lambda left, right: type(left) is type(right), brief, same)
    return all(difference.right is None for difference in found)
