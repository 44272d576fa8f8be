"""The deliveries of a held story that are paused, one for each lane at most."""

from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from bounda_core import DefinitionError
from bounda_core._testing.harness import Harness
from bounda_story._story.effects import event_of, who
from bounda_story._story.failure import Problem
from bounda_story._story.ledger import Ledger
from bounda_story._story.notes import Note
from bounda_story._story.outside.boundary import Boundary, Run
from bounda_story._story.outside.pause import Pause

__tracebackhide__ = True

_DISPATCHING = ("process_until_idle", "poll", "rebuild")


class Paused(NamedTuple):
    """A pause, with what the story knew of the running handler when it stopped."""

    pause: Pause
    run: Run | None
    runs: list[Run]
    watched: Any


class Pauses:
    def __init__(self, ledger: Ledger, harness: Harness, boundary: Boundary) -> None:
        self._ledger, self._harness, self._boundary = ledger, harness, boundary
        self.by_lane: dict[str | None, Paused] = {}

    def start(self, cursor: str, lane: str | None, after: int, work: Callable[[], None]) -> Pause:
        """Run `work` until it has made this many calls. If it makes fewer, it has ended, and is not paused."""
        pause = Pause(cursor, lane, after, work)
        self._switch_to(Paused(pause, None, [], None), pause.start)
        if by := pause.by:
            self._ledger.remark(Note(by, lambda: f"{who(by)} is paused on {event_of(by)}, after call {after}"))
        return pause

    def resume(self, lane: str | None, *, crash: bool) -> None:
        paused = self.by_lane.pop(lane)
        if crash and (by := paused.pause.by):
            self._ledger.remark(Note(by, lambda: f"{who(by)} crashed on {event_of(by)}, which is still next"))
        self._switch_to(paused, lambda: paused.pause.resume(crash=crash))
        for run in paused.runs if crash else ():
            run.history.crashed = True

    def resume_all(self, *, crash: bool) -> None:
        try:
            while self.by_lane:
                self.resume(next(iter(self.by_lane)), crash=crash)
        except BaseException:
            self.resume_all(crash=True)
            raise

    def _switch_to(self, paused: Paused, action: Callable[[], None]) -> None:
        boundary, purity, app = self._boundary, self._ledger.purity, self._harness.app
        boundary.pause, boundary.run, boundary.runs = paused[:3]
        purity.watched = paused.watched
        try:
            action()
        finally:
            if paused.pause.by is not None:
                self.by_lane[paused.pause.lane] = Paused(paused.pause, boundary.run, boundary.runs, purity.watched)
            boundary.pause, boundary.run, boundary.runs, purity.watched = None, None, [], None
            # These would wait for ever for the lane of the paused delivery.
            for name in _DISPATCHING:
                vars(app).pop(name, None)
            vars(app).update(dict.fromkeys(_DISPATCHING if self.by_lane else (), _refuse_to_dispatch))

    def check_free(self, lane: str | None, step: str) -> None:
        if paused := self.by_lane.get(lane):
            which = "the main lane, with its projections and timers" if lane is None else f"the lane {lane!r}"
            raise Problem(
                f"{step} must wait, because {who(paused.pause.by)} is paused",
                [f"one thread runs {which}"],
                ["call resume() first, or give the handlers lanes of their own"],
            )


def _refuse_to_dispatch(*arguments: object, **keywords: object) -> NoReturn:
    raise DefinitionError("The app cannot run its dispatcher while a delivery is paused. Call story.resume() first.")
