"""What the runtime did during a step, in the domain's words."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby

from bounda_core._model.timer import Timer
from bounda_core._model.values.times import iso
from bounda_core._model.wiring.handlers import PROJECTION
from bounda_core._testing.facts import Armed, Cancelled, Decided, Delivery, Fact, Failed, Handled, PassedOver, SetAside
from bounda_core._testing.harness import StoredFailure
from bounda_story._story.step import Note
from bounda_story._story.words.display import show, show_all, show_error


def describe(facts: Sequence[Fact | Note], kind: str, at: datetime) -> list[str]:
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
                    lines.append(f"{by.handler.name} completed on {event_of(by)}")
                elif by.failures and by.handler.retry:
                    lines.append(f"{by.handler.name} handled {event_of(by)} on attempt {by.attempt}")
                elif previous is not by and (by.handler.kind != PROJECTION or kind == "deliver"):
                    lines.append(f"{by.handler.name} handled {event_of(by)}")
            case PassedOver(by, completed):
                why = f"its instance {by.key!r} {'has completed' if completed else 'never started'}"
                lines.append(
                    f"{by.handler.name} passed over {event_of(by)}: {'it has no key' if by.key is None else why}"
                )
            case Failed():
                lines.append(describe_failure(fact))
            case SetAside():
                lines.append(_set_aside(fact))
            case Note(_, text):
                lines.append(text())
        previous = fact.by
    counted = [(text, len(list(repeats))) for text, repeats in groupby(lines)]
    return [text if count == 1 else f"{text} ({count} times)" for text, count in counted]


def describe_failure(failed: Failed) -> str:
    by = failed.by
    retry = by.handler.retry if isinstance(by, Delivery) else None
    attempt = f" (attempt {by.attempt} of {retry.attempts})" if retry and isinstance(by, Delivery) else ""
    return f"{_failed_on(by)}{attempt}: {show_error(failed.error)}"


def describe_stored(failure: StoredFailure) -> str:
    state = [f"it is due again at {iso(failure.next_at)}"] if failure.next_at else []
    state += ["it is parked"] * (failure.status == "parked")
    state += [f"behind it: {deliveries(failure.waiting)}"] * bool(failure.waiting)
    return f"{_failed_on(failure.by)}: {failure.text}" + (f" ({'; '.join(state)})" if state else "")


def _failed_on(by: Delivery | Timer) -> str:
    if isinstance(by, Timer):
        return f"{who(by)} failed on {show(by.command)} for {by.ref}"
    return f"{who(by)} failed on {show(by.recorded.event)} of {by.recorded.source}"


def deliveries(count: int) -> str:
    return "1 delivery" if count == 1 else f"{count} deliveries"


def _set_aside(fact: SetAside) -> str:
    by = fact.by
    setback = fact.setback
    if setback.status == "retrying" and setback.due:
        return f"{who(by)} tries again at {iso(setback.due)}"
    if setback.status == "parked":
        retry = by.handler.retry
        why = "" if not retry or setback.attempts >= retry.attempts else ", since its rule does not cover that error"
        return f"{who(by)} is parked on {event_of(by)}{why}"
    if setback.status == "deferred":
        return f"{who(by)} waits with {event_of(by)} for {setback.awaits} to reach it"
    if setback.status == "waiting":
        return f"{who(by)} waits with {event_of(by)} behind {fact.behind}"
    return f"{who(by)} blocks its queue on {event_of(by)}"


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


def event_of(by: Delivery) -> str:
    return f"{type(by.recorded.event).__name__} of {by.recorded.source}"
