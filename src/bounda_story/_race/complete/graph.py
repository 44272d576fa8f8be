"""Making each move once for each world, and remembering what it did.

Worlds are merged on the assumption that nobody looks at certain details. The first time that a check or a handler
does, `Looked` is raised and the search starts again with that detail. Until then, all merged worlds gave the same
answers.
"""

from collections.abc import Callable, Hashable
from datetime import datetime
from functools import partial
from typing import Any

from bounda_core import Command, Ref
from bounda_core._model.wiring.handlers import PROJECTION
from bounda_core._testing.facts import Armed, Decided, Delivery, Failed, Handled, PassedOver, SetAside
from bounda_core._testing.snapshots import Contents, Detail
from bounda_story._race.complete.footprints import (
    ALWAYS,
    BACKLOG,
    CLOCK,
    DEADLINES,
    EVERYTHING,
    LOG,
    NOTHING,
    ROWS,
    SERVICES,
    TIMERS,
    Bits,
    Footprint,
)
from bounda_story._race.complete.keys import Keys
from bounda_story._race.complete.pauses import Pauses
from bounda_story._race.complete.travel import Timed, Traveller
from bounda_story._race.complete.watch import Watch
from bounda_story._race.complete.worlds import (
    Choices,
    Edge,
    Key,
    NewEvent,
    NextEvent,
    Paused,
    StoreSummary,
    World,
    Worlds,
    for_the_proof,
)
from bounda_story._race.failure import Broken
from bounda_story._race.marks import Reached
from bounda_story._race.moves import Move, PossibleMoves
from bounda_story._race.plan import Plan
from bounda_story._race.runs.effects import facts_since, has_acted
from bounda_story._race.runs.fakes import StartCheck
from bounda_story._race.runs.judge import ask, check_always, check_at_rest, goals_met

__tracebackhide__ = True

_AT_REST = "at_rest"
# A move that reads one of these may see what any other has done.
_OVERVIEWS = frozenset({"envelopes", "failures", "lag", "order", "timers"})
_TICKING = Footprint(ALWAYS | DEADLINES, CLOCK)


class Looked(Exception):
    """Something was read that the search had assumed nobody reads."""


class Graph:
    """Its methods raise Broken, with a run that is of no use. The caller knows the moves that lead there."""

    def __init__(self, plan: Plan, details: set[Detail], starts: StartCheck) -> None:
        self.plan = plan
        self.details = details
        self.marks = Bits()
        # Whether anything looks at the app after every move.
        self._is_watched = bool(plan.always or plan.goals)
        self._bits = Bits()
        self._watch = Watch()
        self._keys = Keys(details)
        self._traveller = Traveller(plan, self._watch, self._keys.number, self._settle, starts)
        run = self._traveller.run
        self.start = run.harness.clock.now()
        self.end = run.end
        self._horizon = run.horizon
        self.marks_of_given = run.marks
        self._has_paused = False
        self.wiring = run.harness.wiring
        self._since = run.harness.last_position()
        # The times that were read in `given` are likely to be read again, and knowing that now saves a new start.
        details.update(detail for detail in self._watch.details if isinstance(detail, type))
        self._produced: set[type] = set()
        self._worlds = Worlds(self._is_watched)
        goals = self.marks.of(map(Reached, range(len(plan.goals))))
        self.pauses = Pauses(self.wiring, self._worlds, self.edge, self.options, details, goals)
        self._settle_root()
        stored = self._stored()
        self.root = self._world_here(self._keys.of_run(run, stored, self._traveller.services.now.number), stored)

    def close(self) -> None:
        self._traveller.run.close()

    @property
    def moves_made(self) -> int:
        return self._traveller.moves_made

    @property
    def projections_move(self) -> bool:
        return "rows" in self.details or "lag" in self.details

    @property
    def has_hidden_services(self) -> bool:
        return self._traveller.services.now.hidden

    def options(self, world: World, now: datetime) -> PossibleMoves:
        return self._choices(world, now).moves

    def _choices(self, world: World, now: datetime) -> Choices:
        phase = world.phase(now)
        if phase in world.choices_by_phase:
            return world.choices_by_phase[phase]
        if world.twin:
            self._note_choices(world, now, *self._choices(world.twin, now))
        else:
            self._traveller.go_to(world.way, now)
            self._note_choices_here(world)
        return world.choices_by_phase[phase]

    def _note_choices_here(self, world: World) -> None:
        run = self._traveller.run
        options = run.options()
        # A projection that crashes leaves the store as it was, and has no service to leave a mark on. So all that it
        # can do is show the checks the first world, which no other move may lead to.
        if not (self._is_watched and self._worlds.is_first(world)):
            options = options._replace(crashes=tuple([move for move in options.crashes if move.what != PROJECTION]))
        next_events = {}
        for move in options.work if self.plan.pauses else ():
            if move.verb == "deliver" and move.what in self.pauses.side_cursors:
                position = run.waiting[move.actor]
                [event] = run.snapshots.events(position - 1, position)
                is_projected = not self.projections_move or run.harness.is_projected(position)
                next_events[move.actor] = NextEvent(event.id, is_projected)
        self._note_choices(world, run.harness.clock.now(), options, next_events)

    def _note_choices(
        self, world: World, now: datetime, options: PossibleMoves, next_events: dict[Hashable, NextEvent]
    ) -> None:
        if world.paused:
            options = self.pauses.options(world.paused, options, next_events)
        world.choices_by_phase[world.phase(now)] = Choices(self._keys.shared(options), next_events)

    def allows(self, world: World, now: datetime, index: int) -> bool:
        """Whether the condition of this attempt holds."""
        world = world.as_seen
        if (answer := world.answers.get(index, world.answers.get((index, now)))) is None:
            run = self._traveller.go_to(world.way, now)
            condition = self.plan.attempts[index].when
            assert condition is not None
            self._begin()
            answer = bool(ask(run, condition, "when="))
            self._notice()
            if self._traveller.services_changed():
                self._traveller.note_stray_touch(world.way)
            world.watched |= self._seen_by_checks()
            world.answers[(index, now) if self._watch.clock else index] = answer
        return answer

    def check_rest(self, world: World, now: datetime) -> None:
        """Make the `at_rest` checks, if nothing waits at this time and they are not known to pass."""
        if _AT_REST in world.answers or (_AT_REST, now) in world.answers or world.stored.has_backlog or world.paused:
            return
        options = self.options(world, now)
        if options.work or (options.timer and options.timer <= now):
            return
        self._traveller.go_to(world.way, now)
        self._begin()
        self._check_caught_up(partial(check_at_rest, self._traveller.run))
        if self._traveller.services_changed():
            self._traveller.note_stray_touch(world.way)
        world.answers[(_AT_REST, now) if self._watch.clock else _AT_REST] = True

    def _check_caught_up(self, check: Callable[[], None]) -> None:
        self._notice()
        try:
            check()
        finally:
            self._notice_at_rest()

    def _notice_at_rest(self) -> None:
        """Every subscriber has caught up, in every order, so a look at how far they have got tells nothing."""
        self._traveller.run.ledger.readings -= {"rows", "lag"}
        self._watch.details.discard("progress")
        self._notice()

    def edge(self, world: World, now: datetime, move: Move) -> Edge:
        if move.verb == "clock" and world.as_seen.is_quiet:
            return Edge(move, world, 0, (), _TICKING, _TICKING)
        if move.verb == "crash" and world.as_seen.is_quiet and not move.strikes:
            whole = self.edge(world, now, move._replace(verb="deliver"))
            if whole.is_inert:
                return Edge(move, world, 0, (), whole.footprint, whole.strict, is_timed=whole.is_timed)
        if (edge := world.known_edge(now, move)) is None:
            edge = (world.paused and self.pauses.infer(world, now, move)) or self._try(world, now, move)
            world.remember(now, edge)
            if move.pause_after:
                self.pauses.note_start(world, now, edge)
        if world.paused and edge.world and edge.world.paused and edge.world is not world and not move.pause_after:
            edge.world.came_by = world, now, edge
        return edge

    def _try(self, world: World, now: datetime, move: Move) -> Edge:
        try:
            edge = self._make(world, now, move)
        except Broken:
            # It may only have failed because of an assumption, or because projections ran early.
            self._notice()
            if self._has_paused and len(self.wiring.lanes) > 1 and self.wiring.tables:
                # While the main lane is paused, how far the others get depends on where the projections stood.
                self._learn({"rows"})
            raise
        if edge.world and edge.world.paused and not edge.world.crashes_cleanly:
            self._find_twin(edge.world)
        return edge

    def _find_twin(self, world: World) -> None:
        """The run is in this paused world. If a crash changes nothing, it leaves the run in the twin."""
        traveller = self._traveller
        watch = self._watch
        run = traveller.run
        before = run.snapshots.take()
        self._begin(in_handler=True)
        run.close()
        self._notice()
        if traveller.services_changed() or traveller.services.now.hidden:
            traveller.note_stray_touch(world.way)
            return
        if watch.anything or "clock" in self.details or run.ledger.purity.problem:
            return
        if not run.snapshots.has_store_of(before) and self._stored() != world.stored:
            return
        twin = world.twin = self._world_here(world.key, world.stored)
        if world.is_quiet and not twin.is_quiet:
            twin.is_quiet = True
            twin.goals = world.goals
        twin.watched |= world.watched
        world.crashes_cleanly = not (watch.read or watch.clock or watch.details or run.ledger.readings)

    def _begin(self, in_handler: bool = False) -> None:
        self._watch.begin(in_handler)
        self._traveller.run.ledger.readings.clear()

    def _make(self, world: World, now: datetime, move: Move) -> Edge:
        traveller = self._traveller
        watch = self._watch
        run = traveller.go_to(world.way, now)
        boundary = run.stage.boundary
        injections = boundary and boundary.injections.pending
        first_step = len(run.stage.steps)
        last_position = run.harness.last_position()
        goes_on = world.paused if move.verb in ("resume", "abort", "release") else None
        self._begin(in_handler=bool(goes_on))
        self._has_paused |= move.pause_after is not None
        run.act(move)
        uses = tuple(run.stage.boundary.injections.uses) if run.stage.boundary else ()
        used = "service" in run.ledger.readings or any(use.service for use in uses) or watch.fake_in_context
        used |= bool(goes_on and goes_on.kept.read & SERVICES)
        self._settle()
        self._produced.update(run.produced)
        marks = self.marks.of(run.last_marks)
        attempt = self.plan.attempts[move.what] if move.verb == "send" else None
        if attempt and attempt.command_id is not None and run.ledger.last_when:
            # Its outcome is stored under its id, even if that is a rejection.
            watch.written.add(run.ledger.last_when.ref.key)
        facts = facts_since(run.stage, first_step)
        read, written = self._footprint(facts).join(goes_on.kept if goes_on else NOTHING)
        if move.verb == "release":
            marks |= self._finish(world, now, move)
            return Edge(move, None, marks, uses, Footprint(ALWAYS, 0), is_timed=watch.clock)
        # About half of all moves leave the store alone: rejected commands, and most crashes.
        stored = world.base if run.snapshots.has_store_of(world.way.position.snapshot) else self._stored()
        orders = self._orders(world, move, facts, stored)
        processes = self._bits.of(_processes(facts))
        ends_plainly = not (watch.looked_since_call or any(type(fact) in (Failed, SetAside) for fact in facts))
        events = self.pauses.new_events(run.snapshots.events(last_position)) if self.plan.pauses else ()
        paused = self._paused(world, move, Footprint(SERVICES * used, processes), events)
        after, changed = self._arrive(world, (now, move), stored, paused, used)
        marks |= after.goals
        # As a check may, a function that gives a part of an attempt may hold a fake itself.
        is_computed = attempt is not None and not (
            isinstance(attempt.command, Command) and isinstance(attempt.ref, Ref)
        )
        read |= SERVICES * (used or is_computed) | DEADLINES * (move.verb in ("fire", "clock"))
        written |= SERVICES * (changed or injections != (boundary and boundary.injections.pending))
        written |= DEADLINES * (stored.deadlines != world.stored.deadlines) | CLOCK * (move.verb == "clock")
        if "clock" in watch.details:
            return Edge(move, after, marks, uses, EVERYTHING, is_timed=True, now=run.harness.clock.now())
        footprint = Footprint(read, written)
        strict = ending = footprint.join(orders)
        if ends_plainly and strict != EVERYTHING:
            # Only a call can reach an instance or a timer. A fake can be reached without one.
            ending = Footprint(strict.read & (ALWAYS | SERVICES), strict.written & (SERVICES | BACKLOG) | processes)
        acted = used or changed or self.projections_move or has_acted(facts)
        # Even a crash puts the events up to its own in their queues, and that shows once a delivery fails.
        acted |= move.queue is not None and run.has_faults
        is_plain = not (world.paused or paused or world.stored.has_backlog or stored.has_backlog)
        return Edge(
            move,
            after,
            marks,
            uses,
            for_the_proof(footprint, world.stored, stored),
            strict,
            ending,
            events,
            is_inert=is_plain and not (acted or watch.anything),
            is_timed=watch.clock,
        )

    def _footprint(self, facts: list[Any]) -> Footprint:
        watch = self._watch
        deadlines = 0
        all_timed = "envelopes" in self.details or "lag" in self.details
        for fact in facts:
            if (cls := type(fact)) is Decided:
                (watch.written if fact.records or fact.by else watch.read).add(fact.ref.key)
                for recorded in fact.records:
                    watch.clock |= all_timed or type(recorded.event) in self.details
            elif cls is Armed and fact.timer and fact.timer.at <= self._horizon:
                deadlines = DEADLINES
            elif cls is Failed:
                watch.clock = True
        watch.written.update(_processes(facts))
        if watch.anything:
            return EVERYTHING
        read = ALWAYS | CLOCK * watch.clock | self._bits.of(watch.read)
        return Footprint(read, deadlines | self._bits.of(watch.written))

    def _orders(self, world: World, move: Move, facts: list[Any], stored: StoreSummary) -> Footprint:
        """What the strict footprint of the move just made has besides. The checks must not have run yet."""
        readings = self._traveller.run.ledger.readings
        if not _OVERVIEWS.isdisjoint([*readings, *self._watch.details]):
            return EVERYTHING
        before = Contents(*world.stored.parts)
        after = Contents(*stored.parts)
        written = LOG * (before.past != after.past) | BACKLOG * (before.setbacks != after.setbacks)
        written |= TIMERS * any(type(fact) is Armed for fact in facts)
        # A delivery first brings the projections to its event, unless the main lane is paused.
        if self.projections_move and move.verb in ("deliver", "crash", "resume", "abort"):
            written |= ROWS
        return Footprint(ROWS * ("rows" in readings), written)

    def _paused(self, source: World, move: Move, kept: Footprint, events: tuple[NewEvent, ...]) -> Paused | None:
        """The paused deliveries after this move. If it paused one, that keeps `kept`."""
        run = self._traveller.run
        pauses = run.stage.pauses
        if not (pauses and pauses.by_lane):
            return None
        before = source.paused
        paused = Paused(
            run.resumptions(),
            self._keys.number(tuple([pause.state() for pause in pauses.by_lane.values()])),
            (before.kept if before else NOTHING).join(kept if move.pause_after else NOTHING),
            before.held_back if before else None,
        )
        return self.pauses.holding_back(paused, events)

    def _finish(self, world: World, now: datetime, move: Move) -> int:
        """Gives the marks of the functions in `reaches` that are true at the end."""
        run = self._traveller.run
        check_always(run)
        goals = self.marks.of(goals_met(run))
        self._notice()
        if self.plan.at_rest and run.is_at_rest():
            check_at_rest(run)
        run.check_at_end()
        self._notice_at_rest()
        if self._traveller.services_changed() or self._traveller.services.now.hidden or world.way.tail_touches:
            self._traveller.note_touch(world.way, (now, move))
        return goals

    def _arrive(
        self, source: World, timed: Timed, stored: StoreSummary, paused: Paused | None, used: bool
    ) -> tuple[World, bool]:
        """Make the `always` checks, unless they are known to pass. Also says whether the services changed."""
        traveller = self._traveller
        watch = self._watch
        run = self._traveller.run
        guess = None if used else self._worlds.get(self._keys.of_run(run, stored, source.services), paused)
        if guess and guess.is_quiet:
            if not traveller.services_changed():
                self._notice()
                if source.way.tail_touches:
                    traveller.note_touch(source.way, timed)
                return guess, False
            used = True
        before = traveller.services.now
        move_saw_clock = watch.clock
        watch.clock = False
        changed = bool(guess and guess.is_quiet)
        watch.read.clear()
        check_always(run)
        goals = self.marks.of(goals_met(run))
        check_saw_clock = watch.clock
        watch.clock = watch.clock or move_saw_clock
        if traveller.has_services:
            changed |= traveller.services.look() != before
        services = traveller.services.now.number if changed else source.services
        if traveller.services.now.hidden and (used or changed):  # Part of it cannot be seen, so it is like no other.
            services = object()
            changed = True
        if touched := changed or source.way.tail_touches:
            traveller.note_touch(source.way, timed)
        key = self._keys.of_run(run, stored, services)
        if paused:
            world = self._worlds.in_a_pause(key, paused, stored, source, timed, touched)
        else:
            world = self._world_here(key, stored)
        self._notice()
        if self._is_watched:
            world.goals = goals
            world.is_quiet |= not (check_saw_clock or changed)
            world.as_seen.watched |= self._seen_by_checks()
        return world, changed

    def _seen_by_checks(self) -> int:
        # They often hold a fake themselves, so they count as reading the services in any case.
        return -1 if self._watch.anything else SERVICES | self._bits.of(self._watch.read)

    def _world_here(self, key: Key, stored: StoreSummary) -> World:
        """The one that the run is in, which must have no paused delivery."""
        world = self._worlds.with_no_pause(key, stored, self._traveller.way_here)
        if not world.choices_by_phase:
            self._note_choices_here(world)
        return world

    def _stored(self) -> StoreSummary:
        return self._keys.of_store(self._traveller.run, self._since)

    def _notice(self) -> None:
        readings: set[Detail] = {*self._traveller.run.ledger.readings, *self._watch.details}
        if readings:
            self._learn(readings - {"service"})

    def _learn(self, details: set[Detail]) -> None:
        if news := details - self.details:
            self.details |= news
            # No world depends on the time of an event of a class that no move has produced.
            if any(isinstance(detail, str) or detail in self._produced for detail in news):
                raise Looked

    def _settle_root(self) -> None:
        """If `given` left events for the projections, a run may begin by delivering those, and is checked then."""
        run = self._traveller.run
        self._begin()
        if not self.projections_move and run.harness.waiting(PROJECTION):
            self._settle()
            try:
                check_always(run)
                goals_met(run)
                if run.is_at_rest():
                    self._check_caught_up(partial(check_at_rest, run))
            except Broken:
                self._learn({"rows"})
            self._notice()
            self._traveller.services.look()

    def _settle(self) -> None:
        """While nobody looks at projections, they keep up by themselves, even while their lane is paused."""
        run = self._traveller.run
        failures = len(run.ledger.claims.failures)
        if not self.projections_move:
            run.harness.project()
            if run.ledger.claims.failures[failures:] or run.ledger.purity.problem:
                self._learn({"rows"})


def _processes(facts: list[Any]) -> list[Hashable]:
    """The instances of process managers that got an event."""
    deliveries = [fact.by for fact in facts if type(fact) is Handled or type(fact) is PassedOver]
    return [(by.handler.name, by.key) for by in deliveries if isinstance(by, Delivery) and by.key is not None]
