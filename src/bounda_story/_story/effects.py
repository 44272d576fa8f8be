"""What the runtime did during a step, in the domain's words."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby

from bounda_core._harness import Armed, Cancelled, Decided, Delivery, Fact, Failed, Handled, PassedOver, Timer
from bounda_core._model.handlers import PROJECTION
from bounda_core._model.times import iso
from bounda_story._story.display import show, show_all, show_error


def describe(facts: Sequence[Fact], kind: str, at: datetime) -> list[str]:
    """The lines under a step of this kind, which ended at this time."""
    lines: list[str] = []
    previous = None
    for fact in facts:
        match fact:
            case Decided():
                lines += _decided(fact, kind, at)
            case Armed(by, receipt, timer, replaced):
                verb = "had already armed" if timer is None else "re-armed" if replaced else "armed"
                lines.append(f"{who(by)} {verb} {receipt.command_id!r} for {iso(receipt.at)}")
            case Cancelled(by, command_id, None):
                lines.append(f"{who(by)} cancelled {command_id!r}")
            case Cancelled(by, command_id, rejection):
                lines.append(f"{who(by)} could not cancel {command_id!r}: {type(rejection).__name__}")
            case Handled(by, completed):
                # A handler that made calls has its lines already, and projections would only crowd the rest.
                if completed:
                    lines.append(f"{by.handler.name} completed on {_event(by)}")
                elif previous is not by and (by.handler.kind != PROJECTION or kind == "deliver"):
                    lines.append(f"{by.handler.name} handled {_event(by)}")
            case PassedOver(by, key, completed):
                why = "has completed" if completed else "never started"
                lines.append(f"{by.handler.name} passed over {_event(by)}: its instance {key!r} {why}")
            case Failed():
                lines.append(describe_failure(fact))
        previous = fact.by
    counted = [(text, len(list(repeats))) for text, repeats in groupby(lines)]
    return [text if count == 1 else f"{text} ({count} times)" for text, count in counted]


def describe_failure(failed: Failed) -> str:
    by, error = failed
    if isinstance(by, Timer):
        return f"{who(by)} failed on {show(by.command)} for {by.ref}: {show_error(error)}"
    return f"{who(by)} failed on {show(by.recorded.event)} of {by.recorded.source}: {show_error(error)}"


def _decided(fact: Decided, kind: str, at: datetime) -> Iterator[str]:
    events = [recorded.event for recorded in fact.records]
    if fact.rejection is not None:
        outcome = f"rejected {'again ' * fact.repeated}with {show(fact.rejection)}"
    else:
        outcome = "a repeat, which records nothing" if fact.repeated else show_all(events) or "nothing recorded"
    if isinstance(fact.by, Timer):
        when = f" at {iso(fact.by.at)}" if kind in ("clock", "advance") and fact.by.at != at else ""
        yield f"{fact.by.command_id!r} fired {show(fact.command)}{when} → {outcome}"
    elif fact.by is not None or kind not in ("given", "when"):
        yield f"{who(fact.by)} sent {show(fact.command)} to {fact.ref} → {outcome}"
    else:
        yield from map(show, events) if events else [outcome]


def who(by: Delivery | Timer | None) -> str:
    if isinstance(by, Timer):
        return f"the timer {by.command_id!r}"
    return by.handler.name if by else "the test"


def _event(by: Delivery) -> str:
    return f"{type(by.recorded.event).__name__} of {by.recorded.source}"
