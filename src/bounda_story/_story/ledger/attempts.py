"""Catching a later attempt that sends other values than an earlier one, which the runtime takes for a repeat."""

from bounda_core import Command
from bounda_core._model.values.copies import detached
from bounda_core._model.values.equality import same_message
from bounda_core._testing.facts import Armed, Decided, Delivery
from bounda_story._story.failure import Problem
from bounda_story._story.words.display import show

# By the id of a reaction's call: the command that took effect, and how many failures its delivery had had by then.
FirstCalls = dict[str, tuple[Command, int]]


def compare_attempts(first_calls: FirstCalls, by: Delivery, call: str, fact: Decided | Armed) -> Problem | None:
    repeated = fact.repeated if isinstance(fact, Decided) else fact.timer is None
    if not repeated or call not in first_calls:
        first_calls[call] = detached(fact.command), by.failures
        return None
    first, failures = first_calls[call]
    if by.failures == failures or same_message(first, fact.command):
        return None
    verb = "sent" if isinstance(fact, Decided) else "scheduled"
    cls = type(fact.command).__name__
    return Problem(
        f"{by.handler.name} {verb} {cls} with other values on a later attempt, and that changed nothing",
        [f"an earlier attempt {verb} {show(first)}", f"attempt {by.attempt} {verb} {show(fact.command)}"],
        [
            f"a call has the same id in every attempt, so only the first {cls} counts. "
            "Use another class of command for what a later attempt has to say, or send the same values"
        ],
    )
