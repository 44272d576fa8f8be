"""The complete search: breadth first, so that the first failure has the fewest moves.

It copies states rather than replaying paths, and merges states that nothing can tell apart. It starts by assuming
that nobody looks at the order of events across instances, at the envelopes of handled events, or at a projection
before the run ends; then projections need no moves of their own. The first time that a check or a handler does look,
the search starts again without that assumption. Until then every merged state had given the same answers.
"""

from collections import deque
from collections.abc import Hashable
from contextlib import closing
from typing import Any, NamedTuple, get_args

from bounda_core._model.handlers import PROJECTION
from bounda_core._testing.facts import Reading
from bounda_core._testing.snapshots import contents
from bounda_story._race.choices import variants
from bounda_story._race.failure import Broken
from bounda_story._race.judge import check_always
from bounda_story._race.moves import Move
from bounda_story._race.plan import Plan
from bounda_story._race.replay import Witness, confirm, replay
from bounda_story._race.run import Position, Run
from bounda_story._race.services import LiveServices, Look
from bounda_story._race.tally import Tally
from bounda_story._story.failure import Problem
from bounda_story._story.fingerprint import Fingerprinter
from bounda_story._story.outside.fault import kind_of

__tracebackhide__ = True

ALL_READINGS: frozenset[Reading] = frozenset(get_args(Reading)) - {"service"}
_MOST_REMEMBERED_VALUES = 100_000
_RUNS_TO_REPEAT = 4


class _Touch(NamedTuple):
    """Moves that used or changed a service, with the position that they began in."""

    position: Position
    moves: tuple[Move, ...]


class _Node(NamedTuple):
    position: Position
    # Stands for the store at `position`.
    stored: int
    # A paused delivery cannot be copied. For a state that has one, `position` and `touches` are from before the pause,
    # and these moves lead on from there. They are one more touch if `tail_touches`.
    tail: tuple[Move, ...]
    tail_touches: bool
    # The moves that lead here, last first, as nested pairs.
    path: Any
    # The services at `position`. Where they cannot be put back in place, they are had again by running `given` and
    # these moves. `services` stands for their state when nodes are compared.
    look: Look
    touches: tuple[_Touch, ...]
    services: Hashable


class _Looked(Exception):
    """Something was read that the search had assumed nobody reads."""


def exhaust(plan: Plan, tally: Tally, max_states: int, readings: frozenset[Reading] = frozenset()) -> None:
    noticed = set(readings)
    while True:
        try:
            with closing(_Search(plan, tally, max_states, noticed)) as search:
                finished = search.run()
            break
        except _Looked:
            tally.restart()
    witness = Witness()
    for path in [*finished, *finished]:
        if broken := replay(plan, _moves(path), witness):
            raise confirm(plan, broken.run.moves, broken)


def _moves(path: Any) -> list[Move]:
    moves = []
    while path:
        move, path = path
        moves.append(move)
    return moves[::-1]


class _Search:
    def __init__(self, plan: Plan, tally: Tally, max_states: int, readings: set[Reading]) -> None:
        self._plan, self._tally, self._max_states, self._readings = plan, tally, max_states, readings
        self._fingerprinter = Fingerprinter()
        self._numbers: dict[Hashable, int] = {}
        self._digests: dict[int, tuple[int, object]] = {}
        self._frontier: deque[tuple[_Node, Move | None]] = deque()
        self._seen: set[Hashable] = set()
        self._finished: deque[Any] = deque(maxlen=_RUNS_TO_REPEAT)
        self._run = Run(plan)
        self._since = self._run.harness.last_position()
        # The touches that the services of `_run` have had, and those services.
        self._touches: tuple[_Touch, ...] = ()
        other = Run(plan) if self._run.harness.services() else None
        self._live = LiveServices(self._run, self._number, other)

    def close(self) -> None:
        self._run.close()

    def run(self) -> deque[Any]:
        """Gives the paths of the last few finished runs."""
        self._settle_root()
        # With a move, an entry stands for that move alone. Each fault that strikes counts as one more move, so the
        # variants that have one wait for their turn here, like the states that are one move further.
        root = _Node(self._run.position(), self._stored(), (), False, None, self._live.now, (), None)
        self._frontier.append((root, None))
        self._seen.add(self._key(root.stored, None))
        while self._frontier:
            node, only = self._frontier.popleft()
            self._go_to(node)
            moves = [only] if only else self._moves_here()
            for index, move in enumerate(moves):
                if index:
                    self._go_to(node)
                moves += self._expand(node, move)
            self._tally.states = len(self._seen)
            self._tally.tick()
            if len(self._seen) > self._max_states:
                raise Problem(
                    f"the search was cut short at max_states={self._max_states}, so it proves nothing",
                    [f"{self._tally.runs} runs had finished, none with a failure"],
                    ["raise max_states, narrow the race (fewer attempts, times or redeliveries), or use explore()"],
                )
        return self._finished

    def _expand(self, node: _Node, move: Move) -> list[Move]:
        """Make a move, and queue what it leads to. Gives its variants that pause, which are no longer than it is."""
        run, path = self._run, (move, node.path)
        services, touched = self._make(node, move, path)
        if move.verb == "release":
            self._tally.finished(run)
            self._finished.append(path)
        else:
            # About half of all moves leave the store alone: the clock's, rejected commands and most crashes.
            stored = node.stored if run.snapshots.has_store_of(node.position.snapshot) else self._stored()
            if (key := self._key(stored, services)) not in self._seen:
                self._seen.add(key)
                if run.stage.has_pause():
                    child = node._replace(tail=(*node.tail, move), tail_touches=touched, path=path, services=services)
                else:
                    child = _Node(run.position(), stored, (), False, path, self._live.now, self._touches, services)
                self._frontier.append((child, None))
        if not (run.stage.boundary and run.stage.boundary.uses):
            return []
        may_pause = move.verb == "deliver" and run.left.pauses > 0
        others = list(variants(move, run.stage.boundary.uses, self._plan.faults, run.left.faults, may_pause))
        self._frontier += [(node, other) for other in others if not other.pause_after]
        return [other for other in others if other.pause_after]

    @property
    def _projections_move(self) -> bool:
        return "rows" in self._readings or "lag" in self._readings

    def _moves_here(self) -> list[Move]:
        readings = self._run.stage.instruments.readings
        readings.clear()
        # A projection that crashes leaves the store as it was, and has no service to leave a mark on.
        moves = [move for move in self._run.possible() if move[:2] != ("crash", PROJECTION)]
        self._notice(readings)  # The condition of an attempt may have looked.
        return moves

    def _make(self, node: _Node, move: Move, path: Any) -> tuple[Hashable, bool]:
        """Gives what stands for the state of the services afterwards, and whether the node's tail or it touched one."""
        run, readings = self._run, self._run.stage.instruments.readings
        readings.clear()
        try:
            run.act(move)
            used = "service" in readings or bool(
                run.stage.boundary and any(use.service for use in run.stage.boundary.uses)
            )
            self._settle()
            check_always(run)
            self._notice(readings)
            if move.verb == "release":
                run.check_at_end()
        except Broken as broken:
            # It may only have failed because of an assumption, or because projections ran early.
            self._notice(readings)
            if self._plan.pauses and len(run.harness.wiring.lanes) > 1 and run.harness.wiring.tables:
                # While the main lane is paused, how far the others get depends on where the projections stood.
                self._notice({"rows"})
            raise confirm(self._plan, _moves(path), broken) from None
        if move.verb == "release":
            # By now every subscriber has caught up, in every order.
            self._notice(readings - {"rows", "lag"})
        if not run.harness.services():
            return None, False
        before = self._live.now
        changed = self._live.look() != before
        if not (used or changed or node.tail_touches):
            return node.services, False
        self._touches = (*node.touches, _Touch(node.position, (*node.tail, move)))
        if self._live.now.hidden and (used or changed):  # Part of it cannot be seen, so it is like no other.
            return object(), True
        return self._live.now.number if changed else node.services, True

    def _notice(self, readings: set[Reading]) -> None:
        if news := (readings & ALL_READINGS) - self._readings:
            self._readings |= news
            raise _Looked

    def _settle_root(self) -> None:
        """If `given` left events for the projections, a run may begin by delivering those, and is checked then."""
        run = self._run
        run.stage.instruments.readings.clear()
        if not self._projections_move and run.harness.waiting(PROJECTION):
            self._settle()
            try:
                check_always(run)
            except Broken:
                self._notice({"rows"})
            self._notice(run.stage.instruments.readings)
            self._live.look()

    def _settle(self) -> None:
        """While nobody looks at projections, they keep up by themselves."""
        harness, failures = self._run.harness, len(self._run.ledger.claims.failures)
        if not (self._projections_move or self._run.stage.is_paused(None)):
            harness.project()
            if self._run.ledger.claims.failures[failures:] or self._run.ledger.purity.problem:
                self._notice({"rows"})

    def _go_to(self, node: _Node) -> None:
        # First, since a paused handler's `finally` may still change a service.
        if self._run.stage.has_pause():
            self._run.close()
            if (before := self._live.now) != self._live.look() or before.hidden:
                self._touches = (*self._touches, _Touch(node.position, ()))  # No node has had this one.
        try:
            if self._touches is not node.touches and not self._live.go_to(node.look):
                self._rebuild_services(node.touches)
            self._touches = node.touches
            self._play(node.position, node.tail)
        except Broken as broken:
            raise confirm(self._plan, _moves(node.path), broken) from None
        if node.tail_touches:
            self._touches = (*node.touches, _Touch(node.position, node.tail))
            self._live.look()

    def _rebuild_services(self, touches: tuple[_Touch, ...]) -> None:
        done = len(self._touches)
        if self._live.is_spoiled or done > len(touches) or (done and self._touches[-1] is not touches[done - 1]):
            self._run, done = Run(self._plan), 0
            self._live = LiveServices(self._run, self._number, None)
        for touch in touches[done:]:
            self._play(*touch)
        self._live.look()

    def _play(self, position: Position, moves: tuple[Move, ...]) -> None:
        self._run.go_to(position)
        for move in moves:
            self._run.act(move)
            self._settle()
            check_always(self._run)

    def _stored(self) -> int:
        parts = contents(self._run.harness.app, self._since, self._readings, self._digest)
        return self._number(tuple(map(self._number, parts)))

    def _key(self, stored: int, services: Hashable) -> Hashable:
        run, boundary, pauses = self._run, self._run.stage.boundary, self._run.stage.pauses
        parts: list[Hashable] = [(run.harness.clock.now(), run.left, run.reached)]
        if run.ledger.first_calls:
            parts.append(frozenset([(id, self._digest(sent), n) for id, (sent, n) in run.ledger.first_calls.items()]))
        if boundary and boundary.injections.pending:
            parts.append(
                tuple([(kind_of(fault), times, after) for fault, times, after, _ in boundary.injections.pending])
            )
        if pauses and pauses.by_lane:
            parts.append(tuple([paused.pause.state() for paused in pauses.by_lane.values()]))
        return stored, services, *map(self._number, parts)

    def _number(self, value: Hashable) -> int:
        """States share most of their parts, so each part is kept once."""
        return self._numbers.setdefault(value, len(self._numbers))

    def _digest(self, value: object) -> int:
        known = self._digests.get(id(value))
        if known is None:
            if len(self._digests) > _MOST_REMEMBERED_VALUES:
                self._digests.clear()
            known = self._digests[id(value)] = self._number(self._fingerprinter.of(value)), value
        return known[0]
