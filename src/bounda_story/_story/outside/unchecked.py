"""The calls that no step has checked, in words."""

from bounda_story._story.effects import event_of, who
from bounda_story._story.failure import Problem
from bounda_story._story.notes import spell_call
from bounda_story._story.outside.record import Call
from bounda_story._story.step import name


def origin_of(call: Call) -> str:
    maker = who(call.by) if call.by is None else f"{who(call.by)} on {event_of(call.by)}"
    return f"by {maker}, in {name(call.step)}" + (", when chaos repeated it" if call.by_chaos else "")


def describe_call(call: Call) -> str:
    return f"{spell_call(call.method, call.arguments)}  ({origin_of(call)})"


def check_no_call_is_left(calls: list[Call]) -> None:
    if calls:
        raise Problem(
            f"{'a call was' if len(calls) == 1 else f'{len(calls)} calls were'} made that no called checked",
            [f"{call.service.name}.{describe_call(call)}" for call in calls],
            ["check each with called(service, ...), or use provide(...) for a service whose calls do not matter here"],
            blame=calls[0].step,
        )
