"""One run of a race: a held story, and the moves that are possible in it."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, Protocol, Self

from bounda_core import App, Command, Ref
from bounda_core._model.values.times import iso, later
from bounda_core._model.wiring.cursors import kind_and_lane
from bounda_core._model.wiring.handlers import PROJECTION
from bounda_core._testing.facts import Armed, Cancelled, Decided, Failed, SetAside
from bounda_core._testing.harness import TimerRecord
from bounda_core._testing.snapshots import Snapshot, Snapshots
from bounda_story._race import moves
from bounda_story._race.failure import Broken, Generated
from bounda_story._race.marks import Answered, BeyondWindow, Mark, Struck
from bounda_story._race.moves import RELEASE, TICK, Computed, Move, PossibleMoves, Queue, Strike, Told
from bounda_story._race.plan import Attempt, Plan
from bounda_story._race.runs import judge
from bounda_story._race.runs.judge import Excuses
from bounda_story._scope import Options, Scope
from bounda_story._story.failure import Problem, StoryFailure
from bounda_story._story.outside.faults import Fault, Injection
from bounda_story._story.outside.pauses import Pause
from bounda_story._story.outside.steps import check_fault
from bounda_story._story.runner import forget_timeline
from bounda_story._story.stage import Stage
from bounda_story._story.step import Step
from bounda_story._story.story import runner_of, story_in
from bounda_story._story.words.display import show_error

__tracebackhide__ = True

_NO_TEST = Scope(Options(strict=False))
_TROUBLE = frozenset({Failed, SetAside})


class Left(NamedTuple):
    """What a run may still do: the indexes of attempts and of faults, and the numbers of crashes and of pauses."""

    attempts: tuple[int, ...]
    faults: tuple[int, ...]
    crashes: int
    pauses: int


class Position(NamedTuple):
    """All of a run's story but its services, its paused deliveries and its timeline."""

    snapshot: Snapshot
    injections: tuple[Injection, ...]


class Onlooker(Protocol):
    def attach(self, stage: Stage) -> None: ...
    def consult(self, function: Callable[[App], Any], app: App) -> Any: ...


class Run:
    """Raises Broken when the domain or a check fails. An error in `given` comes through as itself.

    Use it in a `with`, so that no paused delivery outlives it.
    """

    def __init__(self, plan: Plan, onlooker: Onlooker | None = None) -> None:
        self.plan = plan
        self._onlooker = onlooker
        self.story = story_in(_NO_TEST, plan.domain)
        self.runner = runner_of(self.story)
        self.stage = self.runner.stage
        self.harness = self.stage.harness
        self.ledger = self.stage.ledger
        self.harness.log_nothing()
        self.left = self._all_left = Left(
            tuple(range(len(plan.attempts))), tuple(range(len(plan.faults))), plan.redeliveries, plan.pauses
        )
        # The marks of the whole run, and those of its last move.
        self.marks: frozenset[Mark] = frozenset()
        self.last_marks: list[Mark] = []
        # The moves so far, what the last one produced, and the steps after `given`.
        self.moves: list[Move] = []
        self.produced: list[type] = []
        self.told: list[Told] = []
        # As of the last `options`, the position of the event that each actor would deliver.
        self.waiting: dict[Hashable, int] = {}
        wiring = self.harness.wiring
        self._cursors: dict[str, str | None] = {PROJECTION: None} if wiring.tables else {}
        self._cursors.update((cursor.name, cursor.lane) for cursor in wiring.cursors.values() if cursor.subscribers)
        self.excuses = Excuses()
        self._has_retries = bool(plan.faults) or any(handler.retry for handler in wiring.subscriptions)
        try:
            self._set_the_scene()
        except BaseException:
            self.close()
            raise

    def _set_the_scene(self) -> None:
        plan = self.plan
        stage = self.stage
        if self._onlooker:
            self._onlooker.attach(stage)
        if plan.given:
            app = self.harness.app
            plan.given(self.story)
            if self._onlooker and self.harness.app is not app:
                self._onlooker.attach(stage)
        if stage.has_pause():
            raise Problem(
                "given left a delivery paused", hints=["resume it there, and let interruptions= do the pausing"]
            )
        self._open_the_window()
        has_injections = bool(stage.boundary and stage.boundary.injections.pending)
        self._has_retries |= has_injections
        self.has_faults = has_injections or bool(plan.faults)
        # The clock gets no further than this. Only a retry takes it past the end of the window.
        self.horizon = self.end + TICK
        has_a_rule = any(handler.retry for handler in self.harness.wiring.subscriptions)
        if has_a_rule and (self.has_faults or self.harness.failures()):
            self.horizon = datetime.max.replace(tzinfo=UTC)
        self.marks = frozenset(self._beyond_the_window(self.harness.timers()))
        for fault in plan.faults:
            check_fault(stage, fault)
            stage.open_boundary().injections.named.add(fault.service)
        if plan.pauses:
            stage.open_pauses().after_reads_only = plan.pauses_after_reads_only
            stage.open_boundary().stubs.want_all()
            stage.pauses_must_come = False
        try:
            self.ledger.check_claims()
        except Problem as problem:
            raise Broken(self, "given", problem.headline, problem.details, cause=problem.cause) from None
        self.excuses.claimed_in_given = self.ledger.claims.copy()
        self.snapshots = Snapshots(self.harness.app)
        self._check_window()
        self._judge_state()

    def _open_the_window(self) -> None:
        if not self.stage.held:
            self.tell("hold")
        start = self.harness.clock.now()
        self.end = later(start, self.plan.within or timedelta())
        for time in self.plan.times:
            if not start <= time <= self.end:
                raise Problem(
                    f"{iso(time)} in times= is outside the window, so no run could stop there",
                    [f"the window is from {iso(start)} to {iso(self.end)}"],
                    ["widen within=, or set the clock in given"],
                )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if self.stage.has_pause():
            self.ledger.step = None  # The crash is no part of the timeline.
            self.stage.crash_pauses()
        self.harness.event_loop.close()

    def may_be_parked(self) -> list[str]:
        """The names of the handlers whose parking is no failure."""
        return self.excuses.may_be_parked(self)

    def generated(self) -> Sequence[Generated]:
        """The values that the domain has generated, and that a later step may have been given."""
        return ()

    def coming_to_rest(self) -> list[Told]:
        """Steps that would do nothing now, but that a mended domain may need. A race's story needs only its release."""
        return []

    def tell(self, step: str, *args: Any, **kwargs: Any) -> None:
        self.told.append(Told(step, args, kwargs))
        getattr(self.story, step)(*args, **kwargs)

    def _check_window(self) -> None:
        if self.plan.within is not None:
            return
        if timer := self.harness.timer_after(max(self.end, self.harness.clock.now())):
            raise Problem(
                f"the race has no window, so the timer {timer.id!r} could never fire",
                hints=["say with within= how far the clock may move; within='0 seconds' keeps it still"],
            )

    def _beyond_the_window(self, timers: Iterable[TimerRecord]) -> list[Mark]:
        # A stored name may end with a version.
        return [BeyondWindow(timer.name.partition("@")[0]) for timer in timers if timer.at > self.end]

    def consult(self, function: Callable[[App], Any]) -> Any:
        """What a check, or a function of an attempt, makes of the app."""
        return self._onlooker.consult(function, self.harness.app) if self._onlooker else function(self.harness.app)

    def options(self) -> PossibleMoves:
        harness = self.harness
        main_lane_is_paused = self.stage.is_paused(None)
        self.waiting = {}
        work = []
        for move, position in self._deliveries():
            if not main_lane_is_paused or harness.is_projected(position):
                self.waiting[move.actor] = position
                work.append(move)
        work += self.resumptions()
        timer = None if main_lane_is_paused else harness.timer_after(None)
        return PossibleMoves(
            tuple(work),
            tuple(map(moves.as_a_crash, work)),
            timer and timer.at,
            tuple(harness.deadlines()),
            max(harness.retry_times(), default=None),
        )

    def _deliveries(self) -> Iterator[tuple[Move, int]]:
        """Each with the position of its event."""
        harness = self.harness
        for cursor, lane in self._cursors.items():
            if ready := harness.ready_queues(cursor):
                for place, queue in enumerate(ready):
                    yield Move("deliver", cursor, queue=Queue(queue.name, place)), queue.position
            elif not self.stage.is_paused(lane) and (unit := harness.waiting(cursor)):
                yield Move("deliver", cursor), unit.position

    def _pauses(self, cursor: str | None = None) -> list[Pause]:
        """Oldest first, of one cursor or of all."""
        pauses = self.stage.pauses.by_lane.values() if self.stage.pauses else ()
        return [pause for pause in pauses if cursor in (None, pause.cursor)]

    def resumptions(self) -> tuple[Move, ...]:
        return moves.resumptions([(pause.cursor, _queue_name(pause)) for pause in self._pauses()])

    def own(self, move: Move) -> Move:
        """A move that may come from another run, with its queue as this run has it now."""
        if move.queue is None or move.what not in self._cursors:
            return move
        if move.verb in ("resume", "abort"):
            names = [name for name in map(_queue_name, self._pauses(move.what)) if name is not None]
        else:
            names = [queue.name for queue in self.harness.ready_queues(move.what)]
        return move._replace(queue=move.queue.among(names))

    def possible(self) -> list[Move]:
        """Without their choices."""
        options = self.options()
        found = [*self.sends(), *options.work, *options.by_time(self.harness.clock.now(), self.end, self.plan.times)]
        if self.may_end():
            found.append(RELEASE)
        return [*found, *options.crashes] if self.left.crashes else found

    def allows(self, move: Move) -> bool:
        return self.own(move).plain in self.possible()

    def sends(self) -> list[Move]:
        """Of the attempts that can be sent now."""
        found = []
        for index in self.left.attempts:
            when = self.plan.attempts[index].when
            if when is None or judge.ask(self, when, "when="):
                found.append(moves.send(index))
        return found

    def may_end(self) -> bool:
        return self.harness.clock.now() >= self.end and not self._unsent()

    def _unsent(self) -> list[int]:
        """The attempts that every run must send."""
        return [index for index in self.left.attempts if self.plan.attempts[index].when is None]

    def closing_moves(self, release: Move = RELEASE) -> list[Move]:
        """The fewest that end the run."""
        to_end = [moves.clock(self.end)] if self.harness.clock.now() < self.end else []
        return [*map(moves.send, self._unsent()), *to_end, release]

    def make(self, move: Move) -> None:
        """One move with all of its checks."""
        self.act(move)
        self.check()
        if move.verb == "release":
            self.check_at_end()

    def check(self) -> None:
        judge.check_always(self)
        self._judge_state()

    def _judge_state(self) -> None:
        if self.plan.at_rest and self.is_at_rest():
            judge.check_at_rest(self)
        if reached := judge.goals_met(self):
            self.last_marks += reached
            self.marks = self.marks.union(reached)

    def is_at_rest(self) -> bool:
        """Whether no event, retry, parked delivery or due timer waits, and no delivery is paused."""
        harness = self.harness
        if self.stage.has_pause() or any(map(harness.waiting, self._cursors)) or harness.failures():
            return False
        timer = harness.timer_after(None)
        return timer is None or timer.at > harness.clock.now()

    def act(self, move: Move) -> None:
        """A choice that does not come to pass is left out, here and in `moves`."""
        move = self.own(move)
        self.moves.append(move)
        self._take(move)

    def _take(self, move: Move) -> None:
        if self.stage.boundary:
            self.stage.boundary.injections.uses = []
        if move.strikes or move.pause_after:
            self._step_with_choices(move)
            move = self.moves[-1]
        else:
            self._step(move)
        step = self.stage.steps[-1]
        self._note_marks(move, step)
        if self.has_faults or self.plan.may_park or any(type(fact) in _TROUBLE for fact in step.facts):
            self.excuses.claim(self, step)
        self._check_window()

    def _note_marks(self, move: Move, step: Step) -> None:
        self.produced = []
        marks: list[Mark] = [Struck(strike.fault) for strike in move.strikes]
        for fact in step.facts:
            if type(fact) is Decided:
                self.produced += [type(recorded.event) for recorded in fact.records]
            if (type(fact) is Decided or type(fact) is Cancelled) and fact.rejection is not None:
                self.produced.append(type(fact.rejection))
            if type(fact) is Armed and fact.timer:
                marks += self._beyond_the_window([fact.timer])
        if move.verb == "send":
            assert self.ledger.last_when is not None
            rejection = self.ledger.last_when.rejection
            marks.append(Answered(self._sender(move), None if rejection is None else type(rejection)))
        self.last_marks = [*self.produced, *marks]
        if self.last_marks:
            self.marks = self.marks.union(self.last_marks)

    def _sender(self, move: Move) -> int | type:
        """What the answer to this send counts for."""
        index: int = move.what
        return index

    def _send(self, attempt: Attempt) -> None:
        ref, told_ref = self._argument(attempt.ref, Ref, "ref")
        command, told_command = self._argument(attempt.command, Command, "command")
        options = _given(context=dict(attempt.context or {}))
        if attempt.command_id is not None:
            options["command_id"] = attempt.command_id
        self.told.append(Told("when", (told_ref, told_command), options))
        self._guarded(lambda: self.story.when(ref, command, attempt.command_id, attempt.context))

    def _argument(self, given: Any, cls: type, role: str) -> tuple[Any, object]:
        """The value of a part of an attempt in this run, and what a counterexample has in its place."""
        if isinstance(given, cls):
            return given, given
        return judge.ask(self, given, role), Computed(given)

    def _fault(self, name: Any) -> Fault | None:
        """What a strike means by this, if that can still strike."""
        return self.plan.faults[name] if name in self.left.faults else None

    def _step_with_choices(self, move: Move) -> None:
        injections = self.stage.open_boundary().injections
        # Each strike, with its step and its place in `told`.
        armed = []
        for strike in move.strikes:
            if fault := self._fault(strike.fault):
                self.tell("inject", fault, **_injection_options(strike))
                armed.append((strike, self.stage.steps[-1], len(self.told) - 1))
        paused_before = len(self._pauses())
        try:
            self._step(move if self.left.pauses else move._replace(pause_after=None))
        finally:
            strikes: list[Strike] = []
            for strike, step, place in reversed(armed):
                missed = sum(injection.times for injection in injections.pending if injection.step is step)
                injections.pending = tuple(injection for injection in injections.pending if injection.step is not step)
                if missed == strike.times:
                    del self.told[place]
                else:
                    strikes.insert(0, strike._replace(times=strike.times - missed))
                    self.told[place] = self.told[place]._replace(kwargs=_injection_options(strikes[0]))
            paused = bool(move.pause_after) and len(self._pauses()) > paused_before
            if not paused:
                self.told[-1].kwargs.pop("pause_after", None)
            self.moves[-1] = move._replace(strikes=tuple(strikes), pause_after=move.pause_after if paused else None)
            struck = [strike.fault for strike in strikes]
            faults = tuple(index for index in self.left.faults if index not in struck)
            self.left = self.left._replace(faults=faults, pauses=self.left.pauses - paused)

    def _step(self, move: Move) -> None:
        crash = move.verb in ("crash", "abort")
        if crash:
            self.left = self.left._replace(crashes=self.left.crashes - 1)
        match move.verb:
            case "send":
                others = tuple([index for index in self.left.attempts if index != move.what])
                self.left = self.left._replace(attempts=others)
                self._send(self.plan.attempts[move.what])
            case "deliver" | "crash":
                self._deliver(move, crash)
            case "resume" | "abort":
                self._resume(move, crash)
            case "fire":
                timer = self.harness.first_timer()
                self._do("fire", timer.ref, timer.command_id)
            case "clock":
                self._do("clock", move.what)
            case "release":
                self._do("release", **_given(retries=self._has_retries))

    def _deliver(self, move: Move, crash: bool) -> None:
        kind, lane = kind_and_lane(move.what)
        options = _given(crash=crash, lane=lane)
        position = 0
        if move.queue:
            ready = self.harness.ready_queues(move.what)[move.queue.place]
            options["queue"] = ready.queue
            position = ready.position
        options.update(_given(pause_after=move.pause_after))
        self.told.append(Told("deliver", (kind,), options, position))
        self._guarded(self.story.deliver, kind, **options)

    def _resume(self, move: Move, crash: bool) -> None:
        options = _given(crash=crash, lane=self._cursors[move.what])
        position = 0
        if move.queue:
            pause = self._pauses(move.what)[move.queue.place]
            assert pause.by is not None
            options["queue"] = pause.queue
            position = pause.by.recorded.position
        self.told.append(Told("resume", (), options, position))
        self._guarded(self.story.resume, **options)

    def _do(self, step: str, *args: Any, **kwargs: Any) -> None:
        """Tell a step in which the domain's code runs."""
        self._guarded(self.tell, step, *args, **kwargs)

    def _guarded(self, action: Callable[..., object], *args: Any, **kwargs: Any) -> None:
        try:
            action(*args, **kwargs)
        except Exception as error:
            problem = self.runner.problem
            if isinstance(error, StoryFailure) and problem:
                raise Broken(self, problem.headline, problem.headline, problem.details, cause=problem.cause) from None
            headline = f"the domain raised {type(error).__name__}"
            # The failure of the race has a timeline of its own.
            forget_timeline(error)
            raise Broken(self, headline, headline, [show_error(error)], cause=error) from None

    def check_at_end(self) -> None:
        for check in self.plan.at_end:
            judge.judge(self, check, "at_end", "at the end of a run")
        self._guarded(self.runner.check_ending)

    def position(self) -> Position:
        injections = self.stage.boundary.injections.pending if self.stage.boundary else ()
        return Position(self.snapshots.take(), injections)

    def go_to(self, position: Position) -> None:
        """Jump to a position of any run of this plan. The timeline, the moves and what is left start afresh."""
        self.close()
        self.snapshots.restore(position.snapshot)
        self.left = self._all_left
        self.marks = frozenset()
        self.ledger.claims = self.excuses.claimed_in_given.copy()
        self.stage.held = True
        self.harness.drained_to = 0
        if boundary := self.stage.boundary:
            boundary.runs.forget()
            boundary.stubs.unchecked.clear()
            boundary.injections.pending = position.injections
        for record in (self.stage.steps, self.stage.secrets, self.moves, self.told, self.ledger.unchecked):
            record.clear()
        self.ledger.purity.forget_events()


def _queue_name(pause: Pause) -> str | None:
    return pause.holds[1] if isinstance(pause.holds, tuple) else None


def _injection_options(strike: Strike) -> dict[str, Any]:
    return _given(times=strike.times if strike.times > 1 else None, after=strike.after)


def _given(**options: object) -> dict[str, Any]:
    """Those that are not at their default, so that a counterexample stays short."""
    return {name: value for name, value in options.items() if value}
