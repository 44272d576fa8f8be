"""Making each move once for each world, and remembering what it did.

Worlds are merged on the assumption that nobody looks at certain details. The first time that a check or a handler
does, `Looked` is raised and the search starts again with that detail. Until then, all merged worlds gave the same
answers.
"""

from bisect import bisect
from collections.abc import Callable, Hashable
from datetime import datetime
from functools import partial
from typing import Any

from bounda_core import Command, Ref
from bounda_core._model.wiring.handlers import PROJECTION
from bounda_core._testing.facts import Armed, Decided, Delivery, Failed, Handled, PassedOver
from bounda_core._testing.snapshots import Detail
from bounda_story._race.complete.footprints import ALWAYS, CLOCK, DEADLINES, EVERYTHING, SERVICES, Bits, Footprint
from bounda_story._race.complete.keys import Keys
from bounda_story._race.complete.travel import Traveller
from bounda_story._race.complete.watch import Watch
from bounda_story._race.complete.worlds import Edge, StoreSummary, World
from bounda_story._race.failure import Broken
from bounda_story._race.moves import Move, PossibleMoves
from bounda_story._race.plan import Plan
from bounda_story._race.runs.effects import facts_since, has_acted
from bounda_story._race.runs.fakes import StartCheck
from bounda_story._race.runs.judge import ask, check_always, check_at_rest, goals_met

__tracebackhide__ = True

_AT_REST = "at_rest"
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
        self._worlds: dict[Hashable, World] = {}
        self._settle_root()
        self.root = self._world(None, None, self._stored(), self._traveller.services.now.number, False)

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
        phase = bisect(world.stored.retries, now)
        if phase not in world.options_by_phase:
            self._traveller.go_to(world.way, now)
            self._note_options(world)
        return world.options_by_phase[phase]

    def _note_options(self, world: World) -> None:
        run = self._traveller.run
        options = run.options()
        # A projection that crashes leaves the store as it was, and has no service to leave a mark on. So all that it
        # can do is show the checks the first world, which no other move may lead to.
        if not (self._is_watched and world is next(iter(self._worlds.values()))):
            options = options._replace(crashes=tuple([move for move in options.crashes if move.what != PROJECTION]))
        world.options_by_phase[bisect(world.stored.retries, run.harness.clock.now())] = self._keys.shared(options)

    def allows(self, world: World, now: datetime, index: int) -> bool:
        """Whether the condition of this attempt holds."""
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
        if _AT_REST in world.answers or (_AT_REST, now) in world.answers or world.stored.has_backlog:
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
        """For checks that only look once the projections have caught up, which they have by then in every order."""
        self._notice()
        try:
            check()
        finally:
            self._traveller.run.ledger.readings -= {"rows", "lag"}
            self._notice()

    def edge(self, world: World, now: datetime, move: Move) -> Edge:
        if move.verb == "clock" and world.is_quiet:
            return Edge(move, world, 0, (), _TICKING)
        if move.verb == "crash" and world.is_quiet and not move.strikes:
            whole = self.edge(world, now, Move("deliver", move.what))
            if whole.is_inert:
                return Edge(move, world, 0, (), whole.footprint)
        key = (move, bisect(world.stored.retries, now)) if world.stored.retries else move
        if (edge := world.edges.get(key) or world.edges.get((move, now))) is None:
            try:
                edge = self._make(world, now, move)
            except Broken:
                # It may only have failed because of an assumption, or because projections ran early.
                self._notice()
                if self._has_paused and len(self.wiring.lanes) > 1 and self.wiring.tables:
                    # While the main lane is paused, how far the others get depends on where the projections stood.
                    self._learn({"rows"})
                raise
            world.edges[(move, now) if self._watch.clock else key] = edge
        return edge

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
        self._begin(in_handler=bool(world.way.tail) and move.verb in ("resume", "abort", "release"))
        self._has_paused |= move.pause_after is not None
        run.act(move)
        uses = tuple(run.stage.boundary.injections.uses) if run.stage.boundary else ()
        used = "service" in run.ledger.readings or any(use.service for use in uses) or watch.fake_in_context
        self._settle()
        self._produced.update(run.produced)
        marks = self.marks.of(run.last_marks)
        attempt = self.plan.attempts[move.what] if move.verb == "send" else None
        if attempt and attempt.command_id is not None and run.ledger.last_when:
            # Its outcome is stored under its id, even if that is a rejection.
            watch.written.add(run.ledger.last_when.ref.key)
        facts = facts_since(run.stage, first_step)
        read, written = self._footprint(facts)
        if move.verb == "release":
            marks |= self._finish(world, now, move)
            return Edge(move, None, marks, uses, Footprint(ALWAYS, 0))
        # About half of all moves leave the store alone: rejected commands, and most crashes.
        stored = world.base if run.snapshots.has_store_of(world.way.position.snapshot) else self._stored()
        after, changed = self._arrive(world, (now, move), stored, used)
        marks |= after.goals
        # As a check may, a function that gives a part of an attempt may hold a fake itself.
        is_computed = attempt is not None and not (
            isinstance(attempt.command, Command) and isinstance(attempt.ref, Ref)
        )
        read |= SERVICES * (used or is_computed) | DEADLINES * (move.verb in ("fire", "clock"))
        written |= SERVICES * (changed or injections != (boundary and boundary.injections.pending))
        written |= DEADLINES * (stored.deadlines != world.stored.deadlines) | CLOCK * (move.verb == "clock")
        if "clock" in watch.details:
            return Edge(move, after, marks, uses, EVERYTHING, now=run.harness.clock.now())
        if world.way.tail or after.way.tail or world.stored.has_backlog or stored.has_backlog:
            return Edge(move, after, marks, uses, EVERYTHING)
        acted = used or changed or self.projections_move or has_acted(facts)
        return Edge(move, after, marks, uses, Footprint(read, written), is_inert=not (acted or watch.anything))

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
            elif (cls is Handled or cls is PassedOver) and isinstance(fact.by, Delivery) and fact.by.key is not None:
                watch.written.add((fact.by.handler.name, fact.by.key))
        if watch.anything:
            return EVERYTHING
        read = ALWAYS | CLOCK * watch.clock | self._bits.of(watch.read)
        return Footprint(read, deadlines | self._bits.of(watch.written))

    def _finish(self, world: World, now: datetime, move: Move) -> int:
        """Gives the marks of the functions in `reaches` that are true at the end."""
        run = self._traveller.run
        check_always(run)
        goals = self.marks.of(goals_met(run))
        self._notice()
        if self.plan.at_rest and run.is_at_rest():
            check_at_rest(run)
        run.check_at_end()
        # By now every subscriber has caught up, in every order.
        run.ledger.readings -= {"rows", "lag"}
        self._notice()
        if self._traveller.services_changed() or self._traveller.services.now.hidden or world.way.tail_touches:
            self._traveller.note_touch(world.way, (now, move))
        return goals

    def _arrive(
        self, source: World, timed: tuple[datetime, Move], stored: StoreSummary, used: bool
    ) -> tuple[World, bool]:
        """Make the `always` checks, unless they are known to pass. Also says whether the services changed."""
        traveller = self._traveller
        watch = self._watch
        run = self._traveller.run
        guess = None if used else self._worlds.get(self._keys.of_run(run, stored, source.services))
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
        world = self._world(source, timed, stored, services, touched)
        self._notice()
        if self._is_watched:
            world.goals = goals
            world.is_quiet |= not (check_saw_clock or changed)
            world.watched |= self._seen_by_checks()
        return world, changed

    def _seen_by_checks(self) -> int:
        # They often hold a fake themselves, so they count as reading the services in any case.
        return -1 if self._watch.anything else SERVICES | self._bits.of(self._watch.read)

    def _world(
        self, source: World | None, timed: Any, stored: StoreSummary, services: Hashable, touched: bool
    ) -> World:
        run = self._traveller.run
        key = self._keys.of_run(run, stored, services)
        if (world := self._worlds.get(key)) is None:
            if source and run.stage.has_pause():
                way = source.way._replace(tail=(*source.way.tail, timed), tail_touches=touched)
                world = World(way, source.base, stored, services)
            else:
                world = World(self._traveller.way_here(), stored, stored, services)
            world.is_quiet = not self._is_watched
            self._worlds[key] = world
            self._note_options(world)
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
        """While nobody looks at projections, they keep up by themselves."""
        run = self._traveller.run
        failures = len(run.ledger.claims.failures)
        if not (self.projections_move or run.stage.is_paused(None)):
            run.harness.project()
            if run.ledger.claims.failures[failures:] or run.ledger.purity.problem:
                self._learn({"rows"})
