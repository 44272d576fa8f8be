"""The steps of a held story, each of which does one unit of the dispatcher's work."""

from collections.abc import Iterable
from typing import Any

from bounda_core import ProcessManager, Ref
from bounda_core._model.declarations.reactions import Lane, lane_name
from bounda_core._model.values.times import iso
from bounda_core._model.wiring.cursors import Cursor, cursor_name, kind_and_lane
from bounda_core._model.wiring.handlers import KINDS, POLICY, PROJECTION, Kind
from bounda_core._testing.harness import QueueArgument, ReadyQueue, Waiting
from bounda_story._story.failure import Problem
from bounda_story._story.stage import Stage
from bounda_story._story.words import wording
from bounda_story._story.words.display import show
from bounda_story._story.words.effects import who

__tracebackhide__ = True

# The source of a policy's events, or the key of a process, which may come after its manager.
Queue = Ref | str | tuple[ProcessManager[Any] | str, str]

_MOST_QUEUES_SHOWN = 10


def deliver(
    stage: Stage, kind: Kind, crash: bool, lane: Lane | str | None, pause_after: int | None, queue: object = None
) -> None:
    harness = stage.harness
    lane = lane_name(lane)
    cursor = _cursor(stage, kind, lane)
    stage.need_hold("deliver")
    unit = _next_unit(stage, harness.wiring.all_cursors[cursor], queue, pause_after is not None)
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
        from_queue = unit if isinstance(unit, ReadyQueue) else None
        pause = stage.open_pauses().start(cursor, lane, pause_after, lambda: harness.do(unit), from_queue)
        if pause.by is None and stage.pauses_must_come:
            made = "1 call" if pause.calls == 1 else f"{pause.calls} calls"
            raise Problem(
                f"the delivery made {made}, so it could not pause after call {pause_after}",
                ["a call is a use of ctx.send, schedule, unschedule, state or query, or of a service's method"],
                [f"pass a pause_after= of at most {pause.calls}" if pause.calls else "leave pause_after= out"],
            )
    else:
        harness.do(unit, crash=crash)


def _next_unit(stage: Stage, cursor: Cursor, queue: object, will_pause: bool) -> Waiting | None:
    harness = stage.harness
    if cursor.concurrency == 1:
        if queue is not None:
            which = "the main lane" if cursor.lane is None else f"the lane {cursor.lane!r}"
            raise Problem(
                f"queue= needs a concurrent lane, but {which} takes its events in order",
                hints=["leave queue= out, or pass the lane= of a handler that has Lane(name, concurrency=2) or more"],
            )
        stage.need_lane(cursor.lane, "deliver")
        return harness.waiting(cursor.name)
    paused = stage.pauses.in_lane(cursor.lane) if stage.pauses else []
    if len(paused) >= cursor.concurrency:
        raise Problem(
            f"deliver must wait, because the lane {cursor.lane!r} is full",
            [f"it runs {cursor.concurrency} deliveries at once; paused: {_listed(pause.queue for pause in paused)}"],
            ["call resume(queue=...) first"],
        )
    if queue is None:
        # A pause holds one queue, so it cannot be of a whole event, which may be for several.
        ready = harness.ready_queues(cursor.name) if will_pause else []
        return ready[0] if ready else harness.waiting(cursor.name)
    _check_queue(cursor, queue)
    ready = harness.ready_queues(cursor.name)
    for candidate in ready:
        if _names(queue, candidate.queue, cursor):
            return candidate
    for pause in paused:
        if pause.cursor == cursor.name and _names(queue, pause.queue, cursor):
            raise Problem(
                f"deliver must wait, because {who(pause.by)} is paused in the queue {wording.queue(queue)}",
                ["a queue has one delivery at a time"],
                ["call resume() first, or deliver from another queue"],
            )
    raise Problem(
        f"no delivery is ready in the queue {wording.queue(queue)} of {cursor.name}",
        [f"ready: {_listed(candidate.queue for candidate in ready)}"],
        ["a queue whose first delivery is parked, or waits for its retry, is not ready"] if harness.failures() else [],
    )


def _check_queue(cursor: Cursor, queue: object) -> None:
    if cursor.kind == POLICY:
        if not isinstance(queue, Ref):
            raise Problem(
                f"queue= of policies is the ref of the events' source, not {show(queue)}",
                hints=["pass SomeAggregate.ref(id)"],
            )
    elif not isinstance(queue, str) and _manager_and_key(queue) is None:
        raise Problem(
            f"queue= of process managers is the key of an instance, or (manager, key), not {show(queue)}",
            hints=[f"without key=, that is the source's id: pass {queue.id!r}"] if isinstance(queue, Ref) else [],
        )


def _manager_and_key(queue: object) -> tuple[str, str] | None:
    match queue:
        case (ProcessManager(name=name) | str(name), str(key)):
            return name, key
    return None


def _names(given: object, queue: QueueArgument | None, cursor: Cursor) -> bool:
    """Whether `queue=` may be given this for that queue. A key alone fits the instance of any process manager."""
    if isinstance(queue, str):
        queue = cursor.subscribers[0], queue
    if isinstance(queue, tuple):
        return given == queue[1] or _manager_and_key(given) == queue
    return given == queue


def _listed(queues: Iterable[QueueArgument | None]) -> str:
    shown = [*map(wording.queue, queues)]
    more = len(shown) - _MOST_QUEUES_SHOWN
    return (", ".join(shown[:_MOST_QUEUES_SHOWN]) or "none") + (f", and {more} more" if more > 0 else "")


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


def resume(stage: Stage, crash: bool, lane: Lane | str | None, queue: object = None) -> None:
    paused = list(stage.pauses.by_lane.values()) if stage.pauses else []
    if stage.pauses is None or not paused:
        raise Problem(
            "nothing is paused, so there is nothing to resume",
            hints=["on a held story, pause a delivery with deliver(kind, pause_after=n)"],
        )
    lane = lane_name(lane)
    meant = [pause for pause in paused if lane is None or pause.lane == lane]
    if queue is not None:
        cursors = stage.harness.wiring.cursors
        meant = [pause for pause in meant if _names(queue, pause.queue, cursors[pause.cursor])]
    elif lane is None:
        meant = stage.pauses.in_lane(None) or meant
    if len(meant) == 1:
        stage.pauses.resume(meant[0].holds, crash=crash)
        return
    hints = ["name a lane with lane=, or leave that out for the main lane"]
    if any(pause.queue is not None for pause in paused):
        hints.append("in a concurrent lane, name the queue with queue=")
    raise Problem(
        "several deliveries are paused" if meant else f"nothing is paused in {_place(lane, queue)}",
        [f"paused: {', '.join(_paused_place(pause.lane, pause.queue) for pause in paused)}"],
        hints,
    )


def _place(lane: str | None, queue: object) -> str:
    if queue is None:
        return f"the lane {lane!r}"
    return f"the queue {wording.queue(queue)}" + ("" if lane is None else f" of the lane {lane!r}")


def _paused_place(lane: str | None, queue: object) -> str:
    if lane is None:
        return "the main lane"
    return repr(lane) if queue is None else f"{wording.queue(queue)} in {lane!r}"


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
