"""Running one unit of work. It calls the user's code, and gives back the changes for `commit`.

Nothing is stored here, though a reaction's calls and a timer's command each commit on their own, as any command does.
A crash is therefore a run that is never committed.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from time import monotonic
from typing import Any

from attrs import evolve

from bounda_core._model.recorded import Recorded
from bounda_core._model.timer import Timer
from bounda_core._model.values.copies import detached, detached_record
from bounda_core._model.values.excerpts import printable
from bounda_core._model.wiring.cursors import Cursor
from bounda_core._model.wiring.handlers import POLICY, Subscription
from bounda_core._runtime import backlog
from bounda_core._runtime.backlog import (
    Unfinished,
    delivery_of,
    event_at,
    failed_try,
    for_blocker,
    for_delivery,
    is_kept,
    queue_of,
)
from bounda_core._runtime.dispatch.deaths import Inquest, ProcessDied
from bounda_core._runtime.dispatch.kept import keep_for_newer, take_over, to_keep
from bounda_core._runtime.dispatch.loops import LoopGuard
from bounda_core._runtime.dispatch.processes import for_each_instance, step_process
from bounda_core._runtime.dispatch.reaction import HandlerRun, Reaction
from bounda_core._runtime.dispatch.sizes import RowSizes
from bounda_core._runtime.dispatch.units import BATCH, Blockers, Changes, NewEvents, QueuedDelivery, Unit
from bounda_core._runtime.dispatch.verdicts import asked_pause, check_returned, is_skipped, place_for, verdict_on
from bounda_core._runtime.facts import Failed, Handled
from bounda_core._runtime.invocation import Delivery, Halt, Raised, is_failure
from bounda_core._runtime.parts import Runtime
from bounda_core._runtime.projections.rows import Rows
from bounda_core._stores.protocol import StoreError
from bounda_core._stores.records import EventRecord, Setback, Status, TimerRecord

# Save progress at least this often: we cannot see side effects made without `ctx`, and a crash would repeat them.
_MOST_UNSAVED_SECONDS = 0.05

# A handler with its event, or a timer.
Running = tuple[Subscription, Recorded] | TimerRecord


def describe_running(running: Running) -> str:
    if isinstance(running, TimerRecord):
        return printable(f"The timer {running.id!r} of {running.ref}")
    handler, recorded = running
    return printable(f"{handler.name} on {type(recorded.event).__name__} from {recorded.source}")


class Abandoned(Halt):
    def __init__(self) -> None:
        super().__init__("its worker may have lost the lane, so it ends here and will run again")


class Runner:
    """Runs units for one thread, which holds their lanes, or runs one delivery for the thread that does.

    Without a limit, loops go unnoticed, which suits a caller who asks for one cycle or one unit.
    """

    def __init__(self, runtime: Runtime, loop_limit: int = sys.maxsize, loops: LoopGuard | None = None) -> None:
        self._runtime = runtime
        self._environment = runtime.environment
        self._loop_limit = loop_limit
        self._loops = loops
        storage = runtime.environment.storage
        self.row_sizes = None if storage.keeps_objects else RowSizes(storage)
        # Set from any thread, to end the work after the event that is being handled.
        self.stopping = False
        # How many events its reactions and timers have recorded, and the longest chain that they have added to.
        self.caused = 0
        self.deepest = 0
        # For a watchdog to look at.
        self.running: Running | None = None
        # Set while the unit is of a lane whose last dispatcher died.
        self.inquest: Inquest | None = None
        # If set, it hears of each reaction that has run: its name, and the seconds that it took.
        self.on_timed: Callable[[str, float], None] | None = None
        self._handler_run: HandlerRun | None = None
        self._is_abandoned = False

    def abandon(self) -> None:
        """From any thread: the reaction does not begin, or ends at its next call."""
        self._is_abandoned = True
        if run := self._handler_run:
            run.halt = Abandoned()

    def _loop_guard(self) -> LoopGuard:
        # Made on first use, since most drains cause no event.
        if self._loops is None:
            self._loops = LoopGuard(self._loop_limit)
        return self._loops

    def run(self, unit: Unit) -> Iterable[Changes]:
        """New events give changes whenever a commit is called for, and go on only when they are asked for more."""
        if isinstance(unit, NewEvents):
            return self._project_events(unit) if unit.cursor.tables else self._deliver_events(unit)
        return [self._run_queued(unit) if isinstance(unit, QueuedDelivery) else self._fire(unit.timers)]

    def _is_deadly(self, inquest: Inquest, place: Setback, known: Setback | None = None) -> bool:
        """Unless it is, the caller runs it and then ends its part of the inquest."""
        return not inquest.begin(place, known is not None or not place.position, lambda: self.stopping)

    def _is_not_for(self, subscriber: str, record: EventRecord) -> bool:
        deploys = self._environment.deploys
        return deploys is not None and deploys.is_not_for(subscriber, record)

    # Projections

    def _project_events(self, unit: NewEvents) -> Iterator[Changes]:
        """A batch at a time, event by event. A projection that fails drops out, and the others go on."""
        environment = self._environment
        positions = unit.positions
        after = unit.after
        is_limited = self.row_sizes is not None and self.row_sizes.are_limited
        while after < unit.upto and positions and not self.stopping:
            end = unit.upto if unit.upto < after + BATCH else after + BATCH
            reached = moved(positions, end)
            all_rows: list[Rows] = []
            changes = Changes(positions, reached, all_rows)
            for table in unit.cursor.tables:
                if table.projection in positions:
                    all_rows.append(Rows(environment, table, is_limited))
            if self.row_sizes:
                self.row_sizes.start_batch()
            for record in environment.storage.events.between(after, end):
                for rows in all_rows:
                    name = rows.table.projection
                    is_due = positions[name] < record.position <= reached[name]
                    if is_due and not self._project(rows, record, unit.blockers, changes):
                        reached[name] = record.position - 1
                if self.row_sizes and self.row_sizes.batch_is_full():
                    end = record.position
                    reached.update({name: min(reached[name], at) for name, at in moved(positions, end).items()})
                    break
            yield changes
            positions = {name: at for name, at in reached.items() if at >= end} if changes.blocker else reached
            after = end

    def _project(self, rows: Rows, record: EventRecord, blockers: Blockers | None, changes: Changes) -> bool:
        """Give one event to one projection. False if that failed, and left the rows as they were."""
        environment = self._environment
        table = rows.table
        handlers = table.listeners.get(record.name)
        # An event that the domain does not have is read all the same: if that fails, it may well have been wanted.
        if not (table.subscriptions if handlers is None else handlers):
            return True
        try:
            recorded = environment.codec.recorded(record)
        except StoreError as error:
            stand_in = Delivery(table.subscriptions[0], environment.codec.recorded_to_show(record))
            if is_skipped(stand_in, blockers) or self._is_not_for(table.projection, record):
                return True
            self._fail(changes, stand_in, for_blocker(stand_in), error)
            return False
        rows.undo.clear()
        for handler in handlers or ():
            if blockers and is_skipped(Delivery(handler, recorded), blockers):
                continue
            own = detached_record(recorded)
            arguments = (rows, own.event, own) if handler.takes_context else (rows, own.event)
            self.running = handler, recorded
            if self.inquest is not None:
                result = self._project_in_an_inquest(self.inquest, rows, Delivery(handler, recorded), arguments)
            # A rebuild has a table of its own, and would add a span to the trace of every event that there has been.
            elif environment.telemetry and table in environment.wiring.tables:
                result = environment.telemetry.deliver(Delivery(handler, recorded), rows.run, handler, arguments)
            else:
                result = rows.run(handler, arguments)
            failure = result.error if type(result) is Raised else None
            if failure is None and self.row_sizes:
                failure = self.row_sizes.refusal(rows)
            if failure is not None:
                rows.take_back()
                delivery = Delivery(handler, recorded)
                self._fail(changes, delivery, for_blocker(delivery), failure)
                return False
            if environment.observers:
                environment.tell(Handled(Delivery(handler, recorded)))
        return True

    def _project_in_an_inquest(
        self, inquest: Inquest, rows: Rows, delivery: Delivery, arguments: tuple[Any, ...]
    ) -> Any:
        try:
            if self._is_deadly(inquest, for_blocker(delivery)):
                return Raised(ProcessDied())
            return rows.run(delivery.handler, arguments)
        finally:
            inquest.end()

    # Reactions

    def _deliver_events(self, unit: NewEvents) -> Iterator[Changes]:
        """Give each event its turn. A commit after each that acts means that a crash repeats one event's at most."""
        environment = self._environment
        cursor = unit.cursor
        changes = Changes(unit.positions)
        reached = unit.after
        kept_for = environment.deploys.notes.kept_for if environment.deploys else None
        save_at = monotonic() + _MOST_UNSAVED_SECONDS
        while reached < unit.upto and not self.stopping and changes.interrupt is None:
            end = unit.upto if unit.upto < reached + BATCH else reached + BATCH
            for record in environment.storage.events.between(reached, end):
                if self.stopping:
                    break
                if cursor.listeners.get(record.name) != () and not record.history:
                    try:
                        if environment.take_turn:
                            turn = environment.take_turn(partial(self._turn, unit, record, changes))
                        else:
                            turn = self._turn(unit, record, changes)
                    except BaseException as error:
                        changes.interrupt = error
                        break
                    if turn.blocker:
                        yield _blocked(_up_to(reached, changes), turn, turn.blocker, cursor, record)
                        return
                    if turn.durable or turn.processes or turn.unfinished:
                        _add(changes, turn)
                if kept_for and record.name in kept_for:
                    changes.unfinished += to_keep(environment, unit, record)
                reached = record.position
                if reached < unit.upto and (changes.durable or reached == end or monotonic() > save_at):
                    yield _up_to(reached, changes)
                    if changes.unfinished:
                        unit = evolve(unit, blockers=unit.blockers or {})
                    changes = Changes(changes.reached)
                    save_at = monotonic() + _MOST_UNSAVED_SECONDS
        yield _up_to(reached, changes)

    def _turn(self, unit: NewEvents, record: EventRecord, earlier: Changes) -> Changes:
        """Give one event to the handlers that still need it, on top of what `earlier` turns left uncommitted."""
        turn = Changes()
        position = record.position
        listeners = unit.cursor.listeners.get(record.name)
        # An event that the domain does not have is read all the same: if that fails, it may well have been wanted.
        for handler in unit.cursor.subscriptions if listeners is None else listeners:
            if unit.positions.get(handler.name, position) >= position:
                continue
            try:
                recorded = self._environment.codec.recorded(record)
            except StoreError as error:
                stand_in = Delivery(handler, self._environment.codec.recorded_to_show(record))
                if is_skipped(stand_in, unit.blockers) or self._is_not_for(handler.name, record):
                    continue
                self._fail(turn, stand_in, for_blocker(stand_in), error)
                break
            if listeners is None:
                break
            delivery = Delivery(handler, recorded)
            for keyed in (delivery,) if handler.kind == POLICY else self._for_each_process(turn, delivery, unit):
                if unit.only_queues:
                    self._put_in_its_queue(turn, keyed, unit.blockers)
                elif unit.blockers is not None or earlier.unfinished or turn.unfinished:
                    self._deliver_in_order(turn, keyed, unit.blockers, earlier)
                else:
                    self._deliver(turn, keyed, None, earlier)
                if turn.blocker:
                    return turn
            if turn.blocker:
                break
        return turn

    def _for_each_process(self, turn: Changes, keyless: Delivery, unit: NewEvents) -> Sequence[Delivery]:
        self.running = keyless.handler, keyless.recorded
        if unit.blockers and is_skipped(keyless, unit.blockers):
            return ()
        try:
            if self.inquest and keyless.handler.key and self._is_deadly(self.inquest, for_blocker(keyless)):
                raise ProcessDied
            return for_each_instance(self._environment, keyless)
        except BaseException as error:
            if not is_failure(error):
                raise
            # With no key there is no queue to set it aside in, so this blocks even under a retry rule.
            self._fail(turn, keyless, for_blocker(keyless), error)
            return ()
        finally:
            if self.inquest:
                self.inquest.end()

    def _put_in_its_queue(self, turn: Changes, delivery: Delivery, blockers: Blockers | None) -> None:
        if not is_skipped(delivery, blockers):
            turn.unfinished += (Unfinished(delivery, for_delivery(delivery, queue_of(delivery))),)

    def _deliver_in_order(self, turn: Changes, delivery: Delivery, blockers: Blockers | None, earlier: Changes) -> None:
        """Run the delivery, unless it was skipped or must wait behind another in its queue."""
        if is_skipped(delivery, blockers):
            return
        known = blockers.get(for_blocker(delivery).place) if blockers else None
        new = for_delivery(delivery, queue_of(delivery))
        last = self._environment.storage.backlog.last(new.cursor, new.queue)
        if last and self._is_there_already(new, last):
            return
        if last or any(other.setback.queue == new.queue for other in (*earlier.unfinished, *turn.unfinished)):
            turn.unfinished += (Unfinished(delivery, new),)
            return
        if known and delivery.handler.retry is None:
            delivery = evolve(delivery, attempt=known.attempts + 1, failures=known.failures)
        self._deliver(turn, delivery, known, earlier)

    def _is_there_already(self, new: Setback, last: Setback) -> bool:
        # Only `redeliver` can bring a delivery again while it is still in its queue. A handler that catches up after
        # a rollback is also behind the queue's end, and must not pay for a search of the queue with each event.
        if not self._environment.may_redeliver or last.position < new.position:
            return False
        return any(other.place == new.place for other in self._environment.storage.backlog.queue(new.cursor, new.queue))

    def _run_queued(self, unit: QueuedDelivery) -> Changes:
        return self.prepare(unit, event_at(self._environment, unit.position))()

    def prepare(self, unit: QueuedDelivery, record: EventRecord) -> Callable[[], Changes]:
        """Read all that the delivery of this event needs, and give what runs it, which another thread may call.

        That thread does not hold the lane. Were it to read a process's state, it might get one that a worker which has
        taken over the lane has moved past this event.
        """
        environment = self._environment
        delivery = self._queued_delivery(unit, record)
        if isinstance(delivery, Changes):
            return lambda: delivery
        stored = Changes()
        if delivery.key is not None:
            place = delivery.handler.table, delivery.key
            stored.processes = {place: environment.storage.rows.get(*place)}
        turn = partial(self._turn_of_one, delivery, unit.setback, stored)
        return partial(environment.take_turn, turn) if environment.take_turn else turn

    def _queued_delivery(self, unit: QueuedDelivery, record: EventRecord) -> Delivery | Changes:
        """The changes, if there is no handler to run."""
        environment = self._environment
        setback = unit.setback
        if is_kept(setback):
            return take_over(environment, unit.cursor, setback)
        if kept := keep_for_newer(environment, setback):
            return Changes(unfinished=(kept,))
        delivery = delivery_of(environment, setback, record)
        changes = Changes()
        if delivery is None:
            message = "%s no longer takes event %d, which was set aside for it"
            environment.log.warning(message, setback.subscriber, setback.position)
            return changes
        if not delivery.part:  # Its event is a stand-in. Reading that again gives the reason.
            try:
                environment.codec.recorded(record)
            except StoreError as error:
                self._fail(changes, delivery, setback, error, verdict_on(environment, delivery, error))
                return changes
        return delivery

    def _turn_of_one(self, delivery: Delivery, setback: Setback, stored: Changes) -> Changes:
        turn = Changes()
        self._deliver(turn, delivery, setback, stored)
        return turn

    def _deliver(self, turn: Changes, delivery: Delivery, known: Setback | None, earlier: Changes) -> None:
        """Run one reaction. `known` is the record that the backlog has of this delivery."""
        environment = self._environment
        handler = delivery.handler
        if self._loops:
            loop = self._loops.refusal(delivery, restart=known is not None and known.status == "nudged")
            if loop:
                self._fail(turn, delivery, place_for(environment, delivery, known, "looping"), loop, "looping")
                return
        run = HandlerRun(self._runtime, delivery, self._loop_guard, known is not None and known.keeps_first)
        blocks = False
        self.running = handler, delivery.recorded
        self._handler_run = run
        started = monotonic() if self.on_timed else 0.0
        revision = environment.storage.erasing.last_revision() if environment.may_forget else None
        try:
            if self._is_abandoned:
                raise Abandoned
            if self.inquest and self._is_deadly(self.inquest, for_blocker(delivery), known):
                raise ProcessDied
            if handler.kind == POLICY:
                event = detached(delivery.recorded.event)
                arguments = (event, Reaction(run)) if handler.takes_context else (event,)
                returned = environment.invoke(handler, run, arguments)
                if returned is not None or run.halt:
                    check_returned(handler, run.result(returned))
                passed_over = None
            else:
                passed_over = step_process(run, turn, earlier)
        except BaseException as error:
            if not is_failure(error):
                raise
            run.reopen(error)
            verdict = verdict_on(environment, delivery, error)
            blocks = handler.retry is None and verdict is None
            self._fail(turn, delivery, place_for(environment, delivery, known, verdict), error, verdict, revision)
        else:
            if environment.observers:
                environment.tell(passed_over or Handled(delivery, run.completed))
        finally:
            run.has_ended = True
            self._handler_run = None
            if self.inquest:
                self.inquest.end()
        if self.on_timed:
            self.on_timed(handler.name, monotonic() - started)
        if run.acted:
            turn.durable = True
        if run.chain is not None:
            if run.caused:
                self.caused += run.caused
                self.deepest = max(self.deepest, run.chain.depth)
            self._loop_guard().check(delivery, run.chain, blocks)

    # Timers

    def _fire(self, timers: Sequence[TimerRecord]) -> Changes:
        changes = Changes()
        for record in timers:
            if self.stopping:
                break
            self.running = record
            try:
                if self.inquest and self._is_deadly(self.inquest, backlog.for_timer(record)):
                    raise ProcessDied
                self._runtime.timers.fire(record, self._on_fired)
            except BaseException as error:
                if not is_failure(error):
                    raise
                self._fail(changes, self._environment.codec.timer_to_show(record), backlog.for_timer(record), error)
            else:
                changes.fired = record
                break
            finally:
                if self.inquest:
                    self.inquest.end()
        return changes

    def _on_fired(self, timer: TimerRecord, records: Sequence[EventRecord]) -> None:
        self.caused += len(records)
        # Until a reaction has caused something, there is no chain that a timer could be part of.
        if self._loops:
            self._loops.fired(timer, records)

    # Failures

    def _fail(
        self,
        changes: Changes,
        by: Delivery | Timer,
        place: Setback,
        error: BaseException,
        verdict: Status | None = None,
        revision: int | None = None,
    ) -> None:
        environment = self._environment
        if verdict is None and isinstance(error, ProcessDied):
            verdict = "deadly"
        pause = None
        if verdict is None and isinstance(by, Delivery) and backlog.is_queued(place):
            pause = asked_pause(environment, by, error)
        failure = failed_try(error, environment.clock.now(), verdict, pause)._replace(revision=revision)
        changes.unfinished += (Unfinished(by, place, failure),)
        if backlog.is_queued(place):
            changes.durable = True
        elif isinstance(by, Delivery):
            changes.blocker = by
        if verdict not in ("looping", "deferred"):
            environment.tell(Failed(by, error))


def slowest(positions: Mapping[str, int], upto: int) -> int:
    for position in positions.values():
        if position < upto:
            upto = position
    return upto


def moved(positions: Mapping[str, int], reached: int) -> dict[str, int]:
    """Their positions once all have reached this one."""
    moved = {}
    for name, position in positions.items():
        moved[name] = position if position > reached else reached
    return moved


def _up_to(reached: int, changes: Changes) -> Changes:
    changes.reached = moved(changes.expected, reached)
    return changes


def _add(changes: Changes, turn: Changes) -> None:
    changes.processes = {**changes.processes, **turn.processes}
    changes.unfinished += turn.unfinished
    changes.durable = turn.durable


def _blocked(changes: Changes, turn: Changes, blocker: Delivery, cursor: Cursor, record: EventRecord) -> Changes:
    """The policies before the blocker are done with the event. So are the process managers with a retry rule, whose
    attempts are counted. The others run again, since their states commit together."""
    listeners = cursor.listeners.get(record.name) or (blocker.handler,)
    done = {
        handler.name: handler.table
        for handler in listeners[: listeners.index(blocker.handler)]
        if (handler.retry or handler.kind == POLICY)
        and handler.name != blocker.handler.name
        and changes.reached.get(handler.name) == record.position - 1
    }
    turn.processes = {(table, key): data for (table, key), data in turn.processes.items() if table in done.values()}
    turn.unfinished = tuple(each for each in turn.unfinished if each.by is blocker or each.setback.subscriber in done)
    _add(changes, turn)
    changes.reached = {**changes.reached, **dict.fromkeys(done, record.position)}
    changes.blocker = blocker
    return changes
