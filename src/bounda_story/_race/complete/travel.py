"""One real run, which is taken to wherever the search wants to make a move."""

from collections.abc import Callable, Hashable
from datetime import datetime
from typing import NamedTuple

from bounda_story._race.complete.services import LiveServices, Look
from bounda_story._race.complete.watch import Watch
from bounda_story._race.moves import Move
from bounda_story._race.plan import Plan
from bounda_story._race.runs.fakes import StartCheck, has_fakes
from bounda_story._race.runs.judge import check_always
from bounda_story._race.runs.run import Position, Run

__tracebackhide__ = True

Timed = tuple[datetime, Move]


class Touch(NamedTuple):
    """Moves that used or changed a service, with the position that they began in."""

    position: Position
    moves: tuple[Timed, ...]


class Way(NamedTuple):
    """How to get somewhere."""

    position: Position
    # A paused delivery cannot be copied. Where there is one, the rest is from before the pause, and these moves lead
    # on from there. They are one more touch if `tail_touches`.
    tail: tuple[Timed, ...]
    tail_touches: bool
    # The services at `position`. If they cannot be put back in place, they are had again by running `given` and these.
    look: Look
    touches: tuple[Touch, ...]


class Traveller:
    def __init__(
        self,
        plan: Plan,
        watch: Watch,
        number: Callable[[Hashable], int],
        settle: Callable[[], None],
        starts: StartCheck,
    ) -> None:
        self._plan = plan
        self._watch = watch
        self._number = number
        self._settle = settle
        self._starts = starts
        # Each visit is for one move, and getting there may take more.
        self.moves_made = 0
        self.run = self._new_run()
        self.has_services = has_fakes(self.run)
        other = None
        if self.has_services:
            # The run in use must be the latest, since a check may hold whatever `given` built last.
            other = self.run
            self.run = self._new_run()
        self.services = LiveServices(self.run, number, other)
        # The touches that the services of the run have had.
        self._touches: tuple[Touch, ...] = ()

    def _new_run(self) -> Run:
        run = Run(self._plan, self._watch)
        run.harness.ignore_stored_times()
        self.moves_made += len(run.stage.steps)
        self._starts.see(run)
        return run

    def way_here(self) -> Way:
        """Nothing may be paused."""
        return Way(self.run.position(), (), False, self.services.now, self._touches)

    def services_changed(self) -> bool:
        return self.has_services and self.services.now != self.services.look()

    def note_touch(self, way: Way, move: Timed) -> None:
        self._touches = (*way.touches, Touch(way.position, (*way.tail, move)))

    def note_stray_touch(self, way: Way) -> None:
        """The fakes are in a state that no saved path gives, so restore them before the next move."""
        self._touches = (*self._touches, Touch(way.position, ()))

    def go_to(self, way: Way, now: datetime) -> Run:
        # First, since a paused handler's `finally` may still change a service.
        if self.run.stage.has_pause():
            self.run.close()
            if self.services_changed() or self.services.now.hidden:
                self.note_stray_touch(way)
        if self._touches is not way.touches and not self.services.go_to(way.look):
            self._rebuild_services(way.touches)
        self._touches = way.touches
        self._play(way.position, way.tail)
        if way.tail_touches:
            self._touches = (*way.touches, Touch(way.position, way.tail))
            self.services.look()
        self.run.harness.set_time(now)
        self.moves_made += 1
        return self.run

    def _rebuild_services(self, touches: tuple[Touch, ...]) -> None:
        done = len(self._touches)
        if self.services.is_spoiled or done > len(touches) or (done and self._touches[-1] is not touches[done - 1]):
            self.run = self._new_run()
            done = 0
            self.services = LiveServices(self.run, self._number, None)
        for touch in touches[done:]:
            self._play(*touch)
        self.services.look()

    def _play(self, position: Position, moves: tuple[Timed, ...]) -> None:
        self.run.go_to(position)
        self.moves_made += len(moves)
        everything_left = self.run.left
        for now, move in moves:
            self.run.harness.set_time(now)
            self.run.act(move)
            # Another way to this world may have used other faults than these moves do. The search keeps the count.
            self.run.left = everything_left
            self._settle()
            check_always(self.run)
