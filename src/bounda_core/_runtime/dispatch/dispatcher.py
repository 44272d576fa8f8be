"""The dispatcher: the order in which units of work are done, and their one commit.

All work is a unit (`units.py`) that is run (`running.py`) and then committed. Only the first of each cursor and of
each queue is ever ready (`ready.py`), so order holds whichever of them is done next. What is left is to choose. `Sweep`
chooses in the documented order, for a drain, a poll and the worker. A held story or a race chooses one unit at a time,
and has a sweep do it. In a concurrent lane, the worker chooses several at a time (`concurrent_lane.py`).

    sweep   settle; give each blocked queue a try; fire each due timer, and settle after it
    settle  cycles, until one changes nothing
    cycle   the events that exist now go to the projections, and then each cursor gets its due retries and those events
"""

import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import groupby
from math import inf
from time import monotonic
from typing import Any, TypeVar

from attrs import evolve

from bounda_core._model.wiring.cursors import MAIN_LANE, NEXT_SUBSCRIBER, Cursor, Table
from bounda_core._runtime import backlog
from bounda_core._runtime.backlog import BLOCKING, TIMER, Unfinished, for_timer, is_queued
from bounda_core._runtime.dispatch.deaths import Marks
from bounda_core._runtime.dispatch.kept import next_kept
from bounda_core._runtime.dispatch.lanes import Lanes, move_strays
from bounda_core._runtime.dispatch.newcomers import newcomers_among, without_newcomers
from bounda_core._runtime.dispatch.ready import (
    awaited_positions,
    blocked_queues,
    due_retry,
    due_timers,
    new_events,
    next_deferred,
    positions_of,
    projected,
)
from bounda_core._runtime.dispatch.running import Runner, slowest
from bounda_core._runtime.dispatch.units import (
    BATCH,
    Changes,
    DueTimers,
    NewEvents,
    QueuedDelivery,
    Unit,
)
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.facts import SetAside
from bounda_core._runtime.forgetting.commits import before_changes
from bounda_core._runtime.forgetting.errors import blank_if_late
from bounda_core._runtime.invocation import Delivery
from bounda_core._runtime.operations.rebuild import Rebuild, is_worth_a_try, stale_tables
from bounda_core._runtime.parts import Runtime
from bounda_core._runtime.projections.indexes import extend_indexes
from bounda_core._runtime.projections.queries import usable_positions
from bounda_core._stores.protocol import Storage
from bounda_core._stores.records import Overview, Setback, TimerRecord

T = TypeVar("T")

_NOBODY: Mapping[str, int] = {}
_NO_CHANGES = Changes()


class Sweep:
    """Does ready work in the documented order, for a thread that holds `lanes`. The worker has a kind of its own."""

    # Whether a failure that still blocks at the end is raised to somebody, or is else only logged.
    caller_hears = True
    # Whether to wait for another domain's worker to give up a subscriber that is now in one of these lanes.
    waits_for_lanes = True
    # How many timers may fail in one unit.
    most_failing_timers = BATCH
    # For how many seconds a policy may be given the past before the rest of its lane has a turn.
    longest_catching_up = inf
    # What is due by this time runs.
    now: datetime
    # The store as it was last seen.
    seen: Overview
    # The projections that it has tried to rebuild.
    _rebuilt: tuple[str, ...] = ()

    def __init__(self, runtime: Runtime, runner: Runner, lanes: Lanes | None = None) -> None:
        self._runtime = runtime
        self._environment = environment = runtime.environment
        self._storage = environment.storage
        self._failure_log = runtime.failure_log
        self.runner = runner
        self.lanes: Lanes = environment.wiring.lanes
        self._cursors: Collection[Cursor] = environment.wiring.all_cursors.values()
        if lanes is not None:
            self.lanes = lanes
            self._cursors = [cursor for cursor in self._cursors if cursor.lane in lanes]
        # The position of the slowest subscriber that has had work.
        self.started_at = sys.maxsize
        # Counts what is worth another cycle: anything new in the backlog, and a commit that somebody got ahead of.
        self._news = 0
        # Whether others have recorded events since the settling began.
        self._has_outsiders = False
        self._marks: Marks | None = None

    def watched(self, work: Callable[[], T]) -> T:
        """Sweep in such a way that the next dispatcher can tell if this process dies meanwhile."""
        deaths = self._runtime.deaths
        if deaths is None:
            return work()
        self._marks = marks = Marks(self._environment, deaths)
        is_complete = False
        try:
            result = work()
            is_complete = not self.runner.stopping
            return result
        finally:
            marks.remove(is_complete)

    def drain(self) -> None:
        # On a real clock, a timer that keeps re-arming would never let go if the time were read again.
        self.now = self._environment.clock.now()
        while not self.sweep():
            pass

    def sweep(self) -> bool:
        """Do what is due by `now`. False if others' events are left over."""
        is_idle = self._settle()
        has_given_the_past = self._give_the_past()
        if has_given_the_past:
            self._settle()
        first_timer_at = self.seen.first_timer_at
        again = self.seen.has_backlog or (first_timer_at is not None and first_timer_at <= self.now)
        while again and not self.runner.stopping:
            freed = False
            for unit in self._blocked_queues():
                caused = self.runner.caused
                got_through = self._try_blocked(unit)
                freed |= got_through
                if got_through or self.runner.caused > caused:
                    self._settle()
            fired = False
            passed_a_failure = False
            for has_passed in self._fire_due_timers():
                fired = True
                passed_a_failure = has_passed
                is_idle = self._settle()
            # What failed gets another try if something has happened since, which may have mended the cause.
            self.seen = self._storage.overview()
            again = freed or passed_a_failure or (fired and bool(self._blocked_queues()))
        if self._failure_log.errors:
            self._failure_log.prune()
        return is_idle and not has_given_the_past

    def poll(self) -> None:
        """One cycle, and then the retries and the timers that are due."""
        self.caller_hears = False
        self.now = self._environment.clock.now()
        self.seen = self.mend_layout()
        self._read_notes(self.seen)
        for unit in self._blocked_queues():
            self._try_blocked(unit)
        self.seen = self._storage.overview()
        self._cycle()
        self._give_the_past()
        self.now = self._environment.clock.now()
        # A cycle runs only a batch of each cursor's retries, and no timer may overtake the rest.
        for cursor in self._cursors if self.seen.has_backlog else ():
            while self._run_retries(cursor, self.seen.last):
                pass
        for _ in self._fire_due_timers():
            pass
        self._failure_log.prune()

    def _settle(self) -> bool:
        """Run cycles until these events, and all that they cause, are handled. False if others' events are left."""
        self.seen = self._storage.overview()
        self._has_outsiders = False
        self.runner.deepest = 0
        cycles = 1
        while self._cycle() and not self.runner.stopping:
            # Stop once only newer commands' reactions are left, or steady traffic would keep timers from firing.
            # Each cycle adds a step to a chain, so one that is shorter than the count of cycles began after the first.
            if self._has_outsiders and self.runner.deepest < cycles:
                return False
            self.runner.deepest = 0
            cycles += 1
        return True

    def _cycle(self) -> bool:
        """Give the events that were just seen to every subscriber. True if another cycle may get further."""
        storage = self._storage
        seen = before = self.seen
        news = self._news
        caused = self.runner.caused
        deploys = self._environment.deploys
        if deploys:
            deploys.refresh(seen.revision)
            if deploys.notes.foreign and MAIN_LANE in self.lanes:
                seen = before = self._settle_forms(seen)
        upto = before.last if MAIN_LANE in self.lanes else projected(self._environment, before)
        for cursor in self._cursors:
            positions = seen.positions.get(cursor.name, _NOBODY)
            if positions.keys() != cursor.tracked:
                seen = self.mend_layout()
                positions = positions_of(cursor, seen)
            if deploys and cursor.tables and deploys.notes.foreign:
                positions = self._claim_rows(seen, upto)
            if self._environment.wiring.from_the_beginning:
                positions = without_newcomers(self._environment.wiring, positions)
            if seen.has_backlog and self._run_retries(cursor, upto):
                self._news += 1
            after = slowest(positions, upto)
            if after == upto:
                continue
            if after < self.started_at:
                self.started_at = after
            if not cursor.subscribers:  # Nothing runs. It only keeps the place where its first subscriber will start.
                storage.write(storage.progress.advance, cursor.name, positions, {NEXT_SUBSCRIBER: upto}, durable=False)
            elif seen.has_backlog:
                self.do(self._without_resting(new_events(storage, cursor, positions, upto)))
            else:
                self.do(NewEvents(cursor, positions, after, upto))
        self.seen = seen = storage.overview()
        if seen.last > before.last:
            self._has_outsiders |= seen.last - before.last > self.runner.caused - caused
            return True
        if self._news > news:
            return True
        # A blocked cursor gets another cycle only if something moved in this one, which may have mended the cause.
        if not seen.has_backlog or seen.positions == before.positions:
            return False
        return any(slowest(positions_of(cursor, seen), upto) < upto for cursor in self._cursors)

    def _give_the_past(self) -> bool:
        """Bring each newcomer towards the others of its cursor. True if one has moved."""
        environment = self._environment
        has_moved = False
        for cursor in self._cursors if environment.wiring.from_the_beginning else ():
            positions = positions_of(cursor, self.seen)
            for name, at in newcomers_among(environment.wiring, positions).items():
                self.started_at = min(self.started_at, at)
                upto = min(max(positions.values()), projected(environment, self.seen))
                unit = self._without_resting(new_events(self._storage, cursor, {name: at}, upto, self.seen.has_backlog))
                if at < unit.upto and not self.runner.stopping:
                    changes = self.do(unit, until=monotonic() + self.longest_catching_up)
                    has_moved |= changes.reached.get(name, at) > at
                    self.seen = self._storage.overview()
        return has_moved

    def _read_notes(self, seen: Overview) -> None:
        if self._environment.deploys:
            self._environment.deploys.refresh(seen.revision)

    def _settle_forms(self, seen: Overview) -> Overview:
        """Rebuild the rows that have another release's form. Gives the store as it is afterwards."""
        tables = [table for table in stale_tables(self._environment, seen) if self._rebuild(table)]
        if not tables:
            return seen
        seen = self._storage.overview()
        self._read_notes(seen)
        return seen

    def _rebuild(self, table: Table) -> bool:
        """False if it was left for later. One that fails is tried once in a sweep."""
        if table.projection in self._rebuilt or not is_worth_a_try(self._environment, table.projection):
            return False
        self._rebuilt += (table.projection,)
        Rebuild(self._runtime, table).run_for_the_dispatcher(holds_main_lane=True, caller_hears=self.caller_hears)
        return True

    def _claim_rows(self, seen: Overview, upto: int) -> Mapping[str, int]:
        """The positions of the projections whose rows this release may write to, and which get its form if it does."""
        deploys = self._environment.deploys
        if deploys is None:
            return positions_of(self._environment.wiring.projection_cursor, seen)
        positions = usable_positions(self._environment, seen)
        for name in positions.keys() & deploys.notes.foreign.keys():
            if positions[name] < upto:
                self._storage.write(deploys.claim_rows, name, durable=False)
        return positions

    def _run_retries(self, cursor: Cursor, upto: int) -> bool:
        """At most a batch, so that a long queue which catches up does not hold up new events. True if any ran."""
        if cursor.tables or not cursor.subscribers:
            return False
        self._run_kept(cursor)
        reached = awaited_positions(self._environment, self._storage.overview())
        # A worker may have left any number of a concurrent lane's events in their queues, and those are older.
        for count in range(BATCH if cursor.concurrency == 1 else sys.maxsize):
            unit = due_retry(self._storage, cursor, self.now) or next_deferred(self._storage, cursor, reached)
            # A projection that a deploy has added may not have reached an event that was set aside long ago.
            if unit is None or unit.setback.position > upto or self.runner.stopping:
                return count > 0
            self.do(unit)
        return True

    def _run_kept(self, cursor: Cursor) -> bool:
        """All of them, or a new event could get into its queue ahead of an older one that was kept. True if any."""
        has_run = False
        while not self.runner.stopping and (kept := next_kept(self._environment, cursor)):
            self.do(kept)
            has_run = True
        return has_run

    def _blocked_queues(self) -> list[QueuedDelivery]:
        """Tried once in a sweep rather than in each cycle, since there may be any number."""
        return blocked_queues(self._storage, self._cursors) if self.seen.has_backlog else []

    def _try_blocked(self, unit: QueuedDelivery) -> bool:
        """True if it got through."""
        setback = unit.setback
        if self.runner.stopping or self._rests(setback) or self._storage.backlog.get(setback.id) != setback:
            return False
        if projected(self._environment, self._storage.overview()) < setback.position:
            return False
        return not self.do(unit).failed

    def _fire_due_timers(self) -> Iterator[bool]:
        """Yields after each that fires, with whether a failing one was left behind by then."""
        passed = self._timers_known_to_fail()
        size = 1
        while MAIN_LANE in self.lanes and not self.runner.stopping:
            due = due_timers(self._storage, self.now, passed, size)
            if not due:
                self._passed_timers(passed)
                return
            tries = self._tries(due)
            if len(tries) > self.most_failing_timers and not self.caller_hears:
                tries = tries[: self.most_failing_timers]
                due = due[: due.index(tries[-1]) + 1]
            changes = self.do(DueTimers(tries))
            fired = changes.fired
            failing = due[: due.index(fired)] if fired else due
            passed = failing[-1] if failing else passed
            # Failures come in bursts, so they are taken and committed in growing batches.
            size = 1 if fired else min(BATCH, 2 * size)
            if fired:
                yield passed is not None
            elif changes.unfinished:
                self._after_failing_timers()

    def _after_failing_timers(self) -> None:
        """Other work may have a turn here."""

    def _timers_known_to_fail(self) -> TimerRecord | None:
        """The last of the first timers that need no try this time."""
        return None

    def _passed_timers(self, last: TimerRecord | None) -> None:
        """All that are pending, up to this one, are failing."""

    def _tries(self, due: list[TimerRecord]) -> list[TimerRecord]:
        """A failure that would be raised gets a second try first, as a handler's does in the next cycle."""
        if self.seen.has_backlog:
            deadly = {setback.queue for setback in self._storage.backlog.with_status("deadly", TIMER)}
            due = [timer for timer in due if str(timer.serial) not in deadly]
        if not self.caller_hears:
            return due
        errors = self._failure_log.errors
        return [timer for timer in due for _ in range(1 if errors and for_timer(timer).place in errors else 2)]

    def _rests(self, setback: Setback) -> bool:
        """Whether to leave this blocking failure alone for now."""
        return setback.status == "deadly"

    def _without_resting(self, events: NewEvents) -> NewEvents:
        resting = [
            setback
            for setback in (events.blockers or {}).values()
            if setback.subscriber in events.positions and setback.status != "skipped" and self._rests(setback)
        ]
        if not events.cursor.tables:
            return evolve(events, upto=min([events.upto, *(setback.position - 1 for setback in resting)]))
        names = {setback.subscriber for setback in resting}
        positions = {name: position for name, position in events.positions.items() if name not in names}
        return evolve(events, positions=positions, after=min(positions.values(), default=events.upto))

    def do(self, unit: Unit, until: float = inf) -> Changes:
        """Run and commit one unit, or as much as the time allows. Gives its last changes, as they were kept."""
        changes = _NO_CHANGES
        runner = self.runner
        if self._marks is not None:
            runner.inquest = self._marks.inquest_of(MAIN_LANE if isinstance(unit, DueTimers) else unit.cursor.lane)
        for changes in runner.run(unit):
            runner.running = None
            is_kept = commit(self._environment, unit, changes)
            if changes.interrupt is not None:
                raise changes.interrupt
            if not is_kept:
                self._news += 1
                return _NO_CHANGES
            self._committed(changes)
            if until < inf and monotonic() > until:
                break
        return changes

    def rehearse(self, unit: Unit) -> None:
        """Run one unit and keep nothing, as if the process died just before each commit."""
        for changes in self.runner.run(unit):
            if changes.interrupt is not None:
                raise changes.interrupt

    def _committed(self, changes: Changes) -> None:
        for by, setback, failure in changes.unfinished:
            is_repeat = setback.status in BLOCKING and setback.place in self._failure_log.errors
            self._news += not is_repeat
            if failure and by and setback.status != "deferred":
                self._failure_log.add(by, setback, failure.error, self.caller_hears)

    def mend_layout(self) -> Overview:
        """After a deploy, put each subscriber under the cursor that this domain has it in. Gives the store as it is."""
        move_strays(self._environment, self.lanes, self.waits_for_lanes)
        return self._storage.overview()


def commit(environment: Environment, unit: Unit, changes: Changes) -> bool:
    """Store the changes in one write. Their `unfinished` then has the records as the backlog does.

    False, and nothing is kept, if another dispatcher has done the unit meanwhile, or somebody has skipped it.
    """
    if isinstance(unit, QueuedDelivery):
        return bool(commit_queued(environment, {unit: changes}))
    if changes.reached == changes.expected and not changes.unfinished:
        return True
    if not environment.storage.write(_write, environment, unit, changes, durable=changes.durable):
        return False
    if changes.rows:
        for table in environment.wiring.indexed:
            extend_indexes(environment, table)
    if changes.unfinished:
        _tell_what_is_set_aside(environment, changes, isinstance(unit, NewEvents) and unit.only_queues)
    return True


def commit_queued(environment: Environment, done: Mapping[QueuedDelivery, Changes]) -> list[Changes]:
    """As `commit`, for deliveries of different queues, which share the one write. Gives the changes that were kept."""
    is_durable = any(changes.durable for changes in done.values())
    kept = environment.storage.write(_write_queued, environment, done, durable=is_durable)
    for changes in kept:
        _tell_what_is_set_aside(environment, changes, False)
    return kept


def _tell_what_is_set_aside(environment: Environment, changes: Changes, failures_only: bool) -> None:
    for by, setback, failure in changes.unfinished if environment.observers else ():
        if isinstance(by, Delivery) and is_queued(setback) and (failure or not failures_only):
            first = None if failure else environment.storage.backlog.first(setback.cursor, setback.queue)
            environment.tell(SetAside(by, setback, first.subscriber if first else None))


def _write_queued(environment: Environment, done: Mapping[QueuedDelivery, Changes]) -> list[Changes]:
    storage = environment.storage
    by_id = {unit.setback.id: unit for unit in done}
    stored = storage.backlog.get_all(by_id.keys())
    still_unfinished = {each.setback.id for changes in done.values() for each in changes.unfinished}
    finished = [queued for queued in stored if queued.id not in still_unfinished]
    storage.backlog.remove_all(finished)
    backlog.promote_all(storage, finished)
    kept = [by_id[queued.id] for queued in stored]
    for unit in kept:
        _write_results(environment, unit, done[unit])
    return [done[unit] for unit in kept]


def _write(environment: Environment, unit: NewEvents | DueTimers, changes: Changes) -> bool:
    storage = environment.storage
    if isinstance(unit, NewEvents):
        if not storage.progress.advance(unit.cursor.name, changes.expected, changes.reached):
            return False
        if unit.blockers or changes.blocker:
            _clear_blockers(storage, unit.cursor.name, changes)
    _write_results(environment, unit, changes)
    return True


def _write_results(environment: Environment, unit: Unit, changes: Changes) -> None:
    storage = environment.storage
    if environment.may_forget:
        before_changes(environment, unit, changes)
    for rows in changes.rows:
        rows.save()
    if changes.processes:
        _write_processes(storage, changes.processes)
    if changes.unfinished:
        changes.unfinished = _write_unfinished(storage, changes.unfinished)
        changes.unfinished = tuple(blank_if_late(environment, each) for each in changes.unfinished)
    if environment.key_samples:
        environment.key_samples.save()


def _clear_blockers(storage: Storage, cursor: str, changes: Changes) -> None:
    """Remove the records of what the cursor has passed, and of what got through where something else now fails."""
    for front in {backlog.front_of(cursor, name) for name in changes.reached}:
        failing = [new.setback.place for new in changes.unfinished if new.setback.queue == front]
        for old in storage.backlog.queue(cursor, front):
            got_through = bool(failing) and old.place not in failing and old.status != "skipped"
            if old.subscriber in changes.reached and (got_through or old.position <= changes.reached[old.subscriber]):
                storage.backlog.remove(old)


def _write_processes(storage: Storage, processes: Mapping[tuple[str, str], Any]) -> None:
    tables: dict[str, dict[str, Any]] = {}
    for (table, key), data in processes.items():
        tables.setdefault(table, {})[key] = data
    for table, states in tables.items():
        storage.rows.change(table, states)


def _write_unfinished(storage: Storage, unfinished: Iterable[Unfinished]) -> tuple[Unfinished, ...]:
    stored = []
    for only_waits, group in groupby(unfinished, lambda each: each.failure is None):
        alike = list(group)
        setbacks: Sequence[Setback | None]
        if only_waits:
            setbacks = storage.backlog.put_all([each.setback for each in alike])
        else:
            setbacks = [backlog.store(storage, each) for each in alike]
        stored += [each._replace(setback=setback) for each, setback in zip(alike, setbacks, strict=True) if setback]
    # Their queues may be new, or somebody may have skipped what these were to wait behind.
    backlog.promote_all(storage, [each.setback for each in stored if each.failure is None])
    return tuple(stored)
