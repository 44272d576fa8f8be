"""The complete search: breadth first, so that the first failure has the fewest moves.

It copies states rather than replaying paths, and merges states that nothing can tell apart. It starts by assuming
that nobody looks at the order of events across instances, at the envelopes of handled events, or at a projection
before the run ends; then projections need no moves of their own. The first time that a check or a handler does look,
the search starts again without that assumption. Until then every merged state had given the same answers.
"""

from collections import deque
from collections.abc import Hashable
from typing import Any, NamedTuple, get_args

from bounda_core._model.handlers import PROJECTION
from bounda_core._testing.facts import Reading
from bounda_core._testing.snapshots import contents
from bounda_story._race.failure import Broken
from bounda_story._race.moves import RELEASE, Move
from bounda_story._race.plan import Plan
from bounda_story._race.replay import Witness, confirm, replay
from bounda_story._race.run import Position, Run
from bounda_story._race.tally import Tally
from bounda_story._story.failure import Problem
from bounda_story._story.fingerprint import Fingerprinter
from bounda_story._story.runner import Runner
from bounda_story._story.story import Story

__tracebackhide__ = True

ALL_READINGS: frozenset[Reading] = frozenset(get_args(Reading)) - {"service"}
_MOST_REMEMBERED_VALUES = 100_000
_RUNS_TO_REPEAT = 4


class _Touch(NamedTuple):
    """A move that used or changed a service, with the position that it was made in."""

    position: Position
    move: Move


class _Node(NamedTuple):
    position: Position
    # The moves that lead here, last first, as nested pairs.
    path: Any
    # A fake cannot be copied, since checks and closures may hold it. Its state is had again by running `given` and
    # these moves; `services` stands for that state when nodes are compared.
    touches: tuple[_Touch, ...]
    services: Hashable


class _Looked(Exception):
    """Something was read that the search had assumed nobody reads."""


def exhaust(plan: Plan, tally: Tally, max_states: int, readings: frozenset[Reading] = frozenset()) -> None:
    noticed = set(readings)
    while True:
        try:
            finished = _Search(plan, tally, max_states, noticed).run()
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
        self._run = Run(plan)
        self._since = self._run.harness.last_position()
        # The touches that the services of `_run` have had, and their state now.
        self._touches: tuple[_Touch, ...] = ()
        self._live_services = self._look_at_services()

    def run(self) -> deque[Any]:
        """Gives the paths of the last few finished runs."""
        self._settle()
        root = _Node(self._run.position(), None, (), None)
        frontier, seen = deque([root]), {self._key(None)}
        finished: deque[Any] = deque(maxlen=_RUNS_TO_REPEAT)
        while frontier:
            node = frontier.popleft()
            self._go_to(node)
            for index, move in enumerate(self._moves_here()):
                if index:
                    self._go_to(node)
                path = move, node.path
                services = self._make(node, move, path)
                if move is RELEASE:
                    self._tally.finished(self._run.reached)
                    finished.append(path)
                elif (key := self._key(services)) not in seen:
                    seen.add(key)
                    frontier.append(_Node(self._run.position(), path, self._touches, services))
            self._tally.states = len(seen)
            self._tally.tick()
            if len(seen) > self._max_states:
                raise Problem(
                    f"the search was cut short at max_states={self._max_states}, so it proves nothing",
                    [f"{self._tally.runs} runs had finished, none with a failure"],
                    ["raise max_states, narrow the race (fewer attempts, times or redeliveries), or use explore()"],
                )
        return finished

    @property
    def _projections_move(self) -> bool:
        return "rows" in self._readings or "lag" in self._readings

    def _moves_here(self) -> list[Move]:
        # A projection that crashes leaves the store as it was, and has no service to leave a mark on.
        return [move for move in self._run.possible() if move != ("crash", PROJECTION)]

    def _make(self, node: _Node, move: Move, path: Any) -> Hashable:
        """Make a move. Gives what stands for the state of the services after it."""
        run, readings = self._run, self._run.stage.instruments.readings
        readings.clear()
        try:
            run.act(move)
            used = "service" in readings
            self._settle()
            run.check_always()
            self._notice(readings)
            if move is RELEASE:
                run.check_at_end()
        except Broken as broken:
            # It may only have failed because of an assumption, or because projections ran early.
            self._notice(readings)
            raise confirm(self._plan, _moves(path), broken) from None
        if move is RELEASE:
            # By now every subscriber has caught up, in every order.
            self._notice(readings - {"rows", "lag"})
        if not run.harness.services():
            return None
        before, self._live_services = self._live_services, self._look_at_services()
        changed = self._live_services != before
        if not (used or changed):
            return node.services
        self._touches = (*node.touches, _Touch(node.position, move))
        if self._live_services[1]:  # Part of it cannot be seen, so it is like no other.
            return object()
        return self._live_services[0] if changed else node.services

    def _notice(self, readings: set[Reading]) -> None:
        if news := (readings & ALL_READINGS) - self._readings:
            self._readings |= news
            raise _Looked

    def _settle(self) -> None:
        """While nobody looks at projections, they keep up by themselves."""
        harness, failures = self._run.harness, len(self._run.ledger.claims.failures)
        if not self._projections_move:
            harness.project()
            if self._run.ledger.claims.failures[failures:] or self._run.ledger.purity.problem:
                self._notice({"rows"})

    def _go_to(self, node: _Node) -> None:
        if self._touches is not node.touches:
            done = len(self._touches)
            if done > len(node.touches) or (done and self._touches[-1] is not node.touches[done - 1]):
                self._run, done = Run(self._plan), 0
            for position, move in node.touches[done:]:
                self._run.go_to(position)
                try:
                    self._run.make(move)
                except Broken as broken:
                    raise confirm(self._plan, _moves(node.path), broken) from None
            self._touches, self._live_services = node.touches, self._look_at_services()
        self._run.go_to(node.position)

    def _look_at_services(self) -> tuple[int, bool]:
        """A number for their state, and whether any of it is hidden."""
        fingerprinter = Fingerprinter(closures=True, stop_at=(Story, Runner))
        state = fingerprinter.of(list(self._run.harness.services().values()))
        return self._number(state), bool(fingerprinter.opaque)

    def _key(self, services: Hashable) -> Hashable:
        run = self._run
        parts = contents(run.harness.app, self._since, self._readings, self._digest)
        calls = frozenset([(id, self._digest(command), n) for id, (command, n) in run.ledger.first_calls.items()])
        rest = run.harness.clock.now(), run.unsent, run.crashes_left, run.reached, calls
        return (*map(self._number, parts), self._number(rest), services)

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
