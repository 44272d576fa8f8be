"""The steps of a held story, each of which does one unit of the dispatcher's work."""

from bounda_core import Ref
from bounda_core._model.values.times import iso
from bounda_core._model.wiring.cursors import cursor_name, kind_and_lane
from bounda_core._model.wiring.handlers import KINDS, PROJECTION, Kind
from bounda_story._story.failure import Problem
from bounda_story._story.stage import Stage
from bounda_story._story.words.display import show

__tracebackhide__ = True


def deliver(stage: Stage, kind: Kind, crash: bool, lane: str | None, pause_after: int | None) -> None:
    harness = stage.harness
    cursor = _cursor(stage, kind, lane)
    stage.need_hold("deliver")
    stage.need_lane(lane, "deliver")
    unit = harness.waiting(cursor)
    if unit is None:
        raise _nothing_waits(stage, cursor)
    if stage.is_paused(None) and not harness.is_projected(unit.position):
        raise Problem(
            f"the lane {lane!r} must wait: the projections have not had its next event, and the main lane is paused",
            hints=["call resume() first"],
        )
    if pause_after is not None:
        _check_pause(kind, crash, pause_after)
    if cursor != PROJECTION and not stage.is_paused(None):
        harness.project(unit.position)
    if pause_after is not None:
        pause = stage.open_pauses().start(cursor, lane, pause_after, lambda: harness.do(unit))
        if pause.by is None and stage.pauses_must_come:
            made = "1 call" if pause.calls == 1 else f"{pause.calls} calls"
            raise Problem(
                f"the delivery made {made}, so it could not pause after call {pause_after}",
                ["a call is a use of ctx.send, schedule, unschedule, state or query, or of a service's method"],
                [f"pass a pause_after= of at most {pause.calls}" if pause.calls else "leave pause_after= out"],
            )
    else:
        harness.do(unit, crash=crash)


def _check_pause(kind: Kind, crash: bool, after: int) -> None:
    if isinstance(after, bool) or not isinstance(after, int) or after < 1:
        raise Problem(f"pause_after= is the number of a call, from 1, not {show(after)}")
    if kind == PROJECTION:
        raise Problem("a projection makes no calls, so it cannot pause after one", hints=["leave pause_after= out"])
    if crash:
        raise Problem("deliver takes crash= or pause_after=, not both", hints=["pause, then call resume(crash=True)"])


def _cursor(stage: Stage, kind: Kind, lane: str | None) -> str:
    if kind not in KINDS:
        raise Problem(f"deliver knows no subscriber {kind!r}", [f"pass one of {', '.join(map(repr, KINDS))}"])
    cursors = stage.harness.wiring.cursors
    if lane is not None and cursor_name(kind, lane) not in cursors:
        lanes = ", ".join(repr(cursor.lane) for cursor in cursors.values() if cursor.kind == kind and cursor.lane)
        raise Problem(
            f"no {kind} has the lane {lane!r}",
            [f"the lanes of this kind: {lanes or 'none'}; for the main lane, leave lane= out"],
        )
    return cursor_name(kind, lane)


def _nothing_waits(stage: Stage, cursor: str) -> Problem:
    harness = stage.harness
    hints = []
    for other in harness.wiring.all_cursors:
        if harness.waiting(other):
            kind, lane = kind_and_lane(other)
            hints.append(f"an event is waiting for {kind!r}" + (f", with lane={lane!r}" if lane else ""))
    hints += [f"a retry is due later, at {iso(t.next_at)}" for t in harness.failures() if t.next_at][:1]
    return Problem(f"no event is waiting for the {cursor} subscriber", hints=hints)


def resume(stage: Stage, crash: bool, lane: str | None) -> None:
    paused = list(stage.pauses.by_lane) if stage.pauses else []
    if stage.pauses is None or not paused:
        raise Problem(
            "nothing is paused, so there is nothing to resume",
            hints=["on a held story, pause a delivery with deliver(kind, pause_after=n)"],
        )
    if lane is None and len(paused) == 1:
        [lane] = paused
    if lane not in paused:
        raise Problem(
            "several deliveries are paused" if lane is None else f"nothing is paused in the lane {lane!r}",
            [f"paused: {', '.join('the main lane' if other is None else repr(other) for other in paused)}"],
            ["name a lane with lane=, or leave that out for the main lane"],
        )
    stage.pauses.resume(lane, crash=crash)


def fire(stage: Stage, ref: Ref, command_id: str) -> None:
    harness = stage.harness
    stage.need_hold("fire")
    stage.need_lane(None, "fire")
    timer = harness.timer(ref, command_id)
    now = harness.clock.now()
    if timer is None or isinstance(timer, str):
        pending = ", ".join(repr(timer.command_id) for timer in harness.app.timers(ref)) or "none"
        why = f"was already {timer}" if timer else "was never armed"
        raise Problem(f"the timer {command_id!r} of {ref} {why}", [f"pending there: {pending}"])
    if timer.at > now:
        raise Problem(
            f"the timer {command_id!r} of {ref} is not due",
            [f"it is due later, at {iso(timer.at)}; the clock is at {iso(now)}"],
        )
    harness.fire(timer)
