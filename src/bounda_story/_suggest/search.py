"""The search of one domain. It tries short paths first, and puts off those that are like one that it has tried.

Each path costs one rerun, which makes its moves, looks at what could come next, and then ends the story.
"""

import heapq
import textwrap
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from bounda_core._model.values.times import steady_seconds
from bounda_story._story.story import story_of
from bounda_story._suggest.moves import Inject, Move, Option, Send, Stub, WaitForRetries, options_in, outages
from bounda_story._suggest.repertoire import Repertoire
from bounda_story._suggest.reruns import Start, Visitor, names_in
from bounda_story._suggest.scene import Scene
from bounda_story._suggest.sequel import Added, Crash, DeadEnd, Sequel, outcomes_after
from bounda_story._suggest.services import Use
from bounda_story._suggest.writing import Writer

MOST_RERUNS = 1_500
# Only slow tests get this far. A search that time has ended may give another result the next time.
MOST_SECONDS = 60
_MOST_MOVES = 8
_MOST_FAULTS = 2
_MOST_LATER_STARTS = 3
_MOST_CRASHES = 10
# An outcome is given up once this many of its paths have not passed as they were written.
_MOST_UNWRITABLE = 5
# By how many moves a path is put off, for each path like it that came before.
_PUT_OFF = 0.25
_AT_ONCE = -1.0
_LONGEST_STEP = 80


class Path(NamedTuple):
    start: Start
    moves: tuple[Move, ...]
    # How far its start and its moves were put off, and how odd those moves are.
    put_off: float
    oddness: float = 0

    @property
    def cost(self) -> float:
        # A scenario cannot take steps in Python, so any test comes before it.
        return len(self.moves) + self.start.test.is_a_scenario


@dataclass
class Trial:
    """What one rerun of a path showed."""

    scene: Scene | None = None
    steps: Sequence[Added] = ()
    identity: int | None = None
    options: Sequence[Option] = ()
    uses: Sequence[Use] = ()
    # Empty unless the story could end there.
    outcomes: Sequence[str] = ()
    crash: Crash | None = None


class Found(NamedTuple):
    """`last_kept` is the last step that is kept, as a timeline has it."""

    path: Path
    size: int
    source: str
    last_kept: str


@dataclass
class Findings:
    suggestions: dict[str, Found] = field(default_factory=dict)
    # Under who raised what: the text of the error, and how to get there.
    crashes: dict[tuple[str, str], tuple[str, Found]] = field(default_factory=dict)
    reruns: int = 0
    ran_out_of_time: bool = False


class Search:
    def __init__(self, visitor: Visitor, repertoire: Repertoire, wanted: Iterable[str]) -> None:
        self._visitor = visitor
        self._repertoire = repertoire
        self._wanted = set(wanted)
        self._queue: list[tuple[float, int, Path]] = []
        self._order = count()
        self._sorts: Counter[Hashable] = Counter()
        self._seen: set[int] = set()
        self._unwritable: Counter[Hashable] = Counter()
        # For each outcome or crash that was forecast, the costs of the paths that were tried at once for it.
        self._hurried: dict[str, list[float]] = {}
        self._starts: Sequence[Start] = ()
        self.findings = Findings()

    def run(self, starts: Sequence[Start], show: Callable[[int], None]) -> None:
        """It leaves what it has found in `findings`, even if it is interrupted."""
        findings = self.findings
        self._starts = starts
        end = steady_seconds() + MOST_SECONDS
        for start in sorted(starts, key=lambda start: (start.test.is_a_scenario, start.cut.keep)):
            if start.cut.identity not in self._seen:
                self._seen.add(start.cut.identity)
                self._push(Path(start, (), self._put_off(start.cut.outline)))
        while self._queue and findings.reruns < MOST_RERUNS and not self._is_done():
            if steady_seconds() > end:
                findings.ran_out_of_time = True
                return
            show(findings.reruns)
            findings.reruns += 1
            priority, _, path = heapq.heappop(self._queue)
            self._try(path, priority == _AT_ONCE)

    def _is_done(self) -> bool:
        """Whether all is found, and no shorter way is likely to be left."""
        found = self.findings.suggestions
        return len(found) == len(self._wanted) and all(it.path.cost + 1 <= self._queue[0][0] for it in found.values())

    def _put_off(self, sort: Hashable) -> float:
        self._sorts[sort] += 1
        return _PUT_OFF * (self._sorts[sort] - 1)

    def _push(self, path: Path, at_once: bool = False) -> None:
        heapq.heappush(
            self._queue, (_AT_ONCE if at_once else path.cost + path.put_off + path.oddness, next(self._order), path)
        )

    def _try(self, path: Path, is_hurried: bool) -> None:
        trial = Trial()
        self._visitor.visit(path.start, partial(self._play, path, trial, True))
        if trial.scene and (need := trial.scene.guard.needs_a_stub):
            stub = Stub(need.service, self._visitor.known.answers_for(need))
            if not any(isinstance(move, Stub) and move.service is need.service for move in path.moves):
                self._push(path._replace(moves=(stub, *path.moves)), at_once=is_hurried)
            return
        if trial.crash:
            self._keep_crash(path, trial, trial.crash)
            return
        self._keep_outcomes(path, trial)
        if len(path.moves) >= _MOST_MOVES or trial.identity is None:
            return
        if sum(isinstance(move, Inject) for move in path.moves) < _MOST_FAULTS:
            self._follow_with_outages(path, trial.uses)
        if trial.identity not in self._seen or not path.moves:
            self._seen.add(trial.identity)
            for option in trial.options:
                self._follow(path, option)

    def _play(self, path: Path, trial: Trial, looks_ahead: bool, scene: Scene) -> None:
        trial.scene = scene
        sequel = Sequel(scene, self._repertoire.meant)
        trial.steps = sequel.steps
        try:
            sequel.play(path.moves)
            if looks_ahead:
                trial.uses = sequel.uses
                trial.identity = scene.identity()
                is_new = trial.identity not in self._seen or not path.moves
                trial.options = list(options_in(scene, self._repertoire)) if is_new else ()
            sequel.end()
            trial.outcomes = outcomes_after(scene, path.start.cut.keep)
        except DeadEnd:
            pass
        except Crash as crash:
            trial.crash = crash

    def _follow(self, path: Path, option: Option) -> None:
        longer = path._replace(moves=(*path.moves, *option.moves), oddness=path.oddness + option.oddness)
        [first, *_] = option.moves
        if isinstance(first, Send):
            forecast = first.forecast
            promised = [it for it in forecast.outcomes if forecast.raises or it in self._wanted]
            if [outcome for outcome in promised if self._hurries(outcome, longer)]:
                self._push(longer, at_once=True)
                return
            if not forecast.records:
                return
        put_off = self._put_off(option.sort)
        is_promising = (
            bool(option.fires) and not put_off and any(it.startswith(f"{option.fires} -> ") for it in self._open())
        )
        self._push(longer._replace(put_off=path.put_off + put_off), at_once=is_promising)

    def _open(self) -> set[str]:
        return self._wanted - self.findings.suggestions.keys()

    def _hurries(self, outcome: str, path: Path) -> bool:
        """Whether this path is to be tried at once, as the best so far that is forecast to have that outcome."""
        costs = self._hurried.setdefault(outcome, [])
        cost = path.cost + path.oddness / 100
        is_open = outcome in self._open()
        if costs and cost >= min(costs) and not (is_open and len(costs) < _MOST_UNWRITABLE):
            return False
        costs.append(cost)
        return True

    def _follow_with_outages(self, path: Path, uses: Sequence[Use]) -> None:
        for option in outages(uses, self._repertoire):
            moves = (*path.moves[:-1], *option.moves, *path.moves[-1:])
            put_off = self._put_off(option.sort)
            struck = Path(path.start, moves, path.put_off + put_off, path.oddness + option.oddness)
            self._push(struck)
            self._push(struck._replace(moves=(*moves, WaitForRetries())), at_once=not put_off)

    def _keep_outcomes(self, path: Path, trial: Trial) -> None:
        suggestions = self.findings.suggestions
        better = [
            outcome
            for outcome in trial.outcomes
            if outcome in self._wanted
            and self._unwritable[outcome] < _MOST_UNWRITABLE
            and (outcome not in suggestions or _rank(path, len(trial.steps)) < _rank(*suggestions[outcome][:2]))
        ]
        if not better:
            return
        found = self._write(path, trial, partial(_shows, better, path.start.cut.keep))
        if found:
            suggestions.update(dict.fromkeys(better, found))
            self._shorten(path)
        else:
            self._unwritable.update(better)

    def _keep_crash(self, path: Path, trial: Trial, crash: Crash) -> None:
        crashes = self.findings.crashes
        if crash.culprit in crashes:
            _, known = crashes[crash.culprit]
            if _rank(path, len(trial.steps)) >= _rank(known.path, known.size):
                return
        elif len(crashes) >= _MOST_CRASHES or self._unwritable[crash.culprit] >= _MOST_UNWRITABLE:
            return
        if found := self._write(path, trial, partial(_raises, crash.culprit[1])):
            crashes[crash.culprit] = crash.text, found
            self._shorten(path)
        else:
            self._unwritable[crash.culprit] += 1

    def _shorten(self, path: Path) -> None:
        """It may do without one of its moves, and a step that its story takes next may stand for the first."""
        start = path.start
        moves = path.moves
        if len(moves) == 1:
            return
        for index in range(len(moves)):
            self._push(path._replace(moves=moves[:index] + moves[index + 1 :]), at_once=True)
        later = [it for it in self._starts if it[:2] == start[:2] and it.cut.keep > start.cut.keep]
        for other in later[:_MOST_LATER_STARTS]:
            self._push(path._replace(start=other, moves=moves[1:]), at_once=True)

    def _write(self, path: Path, trial: Trial, is_right: "_Judge") -> Found | None:
        """Its source, if that does what it should when it is run in a rerun of its own."""
        drafts = self._visitor.visit(path.start, partial(self._drafts, path, trial.steps))
        for found, source in drafts or ():
            if self._visitor.visit(path.start, partial(_run, path.start, source, is_right)):
                return found
        return None

    def _drafts(self, path: Path, earlier: Sequence[Added], scene: Scene) -> list[tuple[Found, str]]:
        """Each with the source that proves it. That has the real secrets, where stand-ins will not do."""
        names = names_in(path.start.test)
        kept = [
            textwrap.shorten(f"{step.kind} {step.text}", _LONGEST_STEP, placeholder=" ...")
            for step in scene.stage.steps[-1:]
        ]
        trial = Trial()
        self._play(path, trial, False, scene)
        if [(it.kind, len(it.args)) for it in trial.steps] != [(it.kind, len(it.args)) for it in earlier]:
            return []
        drafts: dict[str, str] = {}
        for masks in (True, False):
            for may_use_any in (True, False):
                shown = Writer(scene, names, earlier, may_use_any, True).write(trial.steps)
                source = Writer(scene, names, earlier, may_use_any, masks).write(trial.steps)
                drafts.setdefault(source, shown)
        return [(Found(path, len(trial.steps), shown, "".join(kept)), source) for source, shown in drafts.items()]


# It gets the story after the added steps and its end, and what those raised.
_Judge = Callable[[Scene, Exception | None], bool]


def _rank(path: Path, size: int) -> tuple[Any, ...]:
    # An outage that the outcome does not need would only puzzle the reader.
    faults = sum(isinstance(move, Inject) for move in path.moves)
    return path.start.test.is_a_scenario, size, faults, path.oddness


def _run(start: Start, source: str, is_right: _Judge, scene: Scene) -> bool:
    try:
        exec(source, {**names_in(start.test), "story": story_of(scene.runner)})
        scene.runner.end(None)
    except Exception as error:
        return is_right(scene, error)
    return is_right(scene, None)


def _shows(outcomes: Sequence[str], keep: int, scene: Scene, error: Exception | None) -> bool:
    return error is None and not scene.guard.needs_a_stub and set(outcomes) <= set(outcomes_after(scene, keep))


def _raises(name: str, scene: Scene, error: Exception | None) -> bool:
    errors = [error, *(failed.error for failed in scene.failed)]
    return error is not None and any(type(it).__name__ == name for it in errors)
