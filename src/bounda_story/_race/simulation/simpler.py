"""How a simulation's failure is made to read like a story that a person wrote.

Beyond what a race does, moves become calm where order does not matter, and values become small or those of the scene.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar

from bounda_story._race.failure import Broken, FailedRun
from bounda_story._race.moves import TICK, Move
from bounda_story._race.runs.shrink import Pass, shrink, without_a_queue, without_blocks, without_mishaps, without_pairs
from bounda_story._race.simulation.drawing import DURATIONS, new_id, new_text
from bounda_story._race.simulation.plan import SimulationPlan
from bounda_story._race.simulation.recipes import (
    Example,
    Found,
    Leaf,
    Many,
    Pick,
    Recipe,
    Send,
    parts_of,
    with_each,
    with_one_change,
)
from bounda_story._race.simulation.run import SETTLE, SETTLE_WITH_RETRIES, SimulatedRun

__tracebackhide__ = True

T = TypeVar("T")

_MOVES_ALLOWED = 40_000
_WORK = ("deliver", "crash", "resume", "abort", "fire")
_MOST_NAMES = 4
_MOST_IDS_OF_A_MOVE = 3
_MOST_MOVES_TO_MERGE = 12
_ODD = 10.0**12


def smallest(plan: SimulationPlan, found: Broken) -> Broken:
    with SimulatedRun(plan) as run:
        scene = _Scene(run)
    passes: list[Pass] = [
        without_blocks,
        scene.without_a_move_and_its_ids,
        _calmer,
        without_mishaps,
        _shorter_outages,
        partial(_at_other_times, scene.start),
        scene.with_a_simpler_value,
        scene.with_a_simpler_part,
        without_a_queue,
        without_pairs,
        _with_two_numbers_as_one,
    ]
    return shrink(plan, found, _MOVES_ALLOWED, passes, scene.size)


def _calmer(run: FailedRun) -> Iterator[list[Move]]:
    """The deliveries that a calm move has already made are no longer possible, and so drop out."""
    moves = run.moves
    yield [move._replace(calm=True) if move.verb in ("send", "clock") else move for move in moves]
    for index, move in enumerate(moves):
        before = moves[:index]
        after = moves[index + 1 :]
        if move.verb in ("send", "clock"):
            yield [*before, move._replace(calm=True), *after]
            for place, other in enumerate(after):
                if other.strikes:
                    calm = move._replace(calm=True, strikes=move.strikes + other.strikes)
                    yield [*before, calm, *after[:place], *after[place + 1 :]]
                    break
        elif move.verb in _WORK or move == SETTLE_WITH_RETRIES:
            yield [*before, SETTLE._replace(strikes=move.strikes), *after]
        elif move.verb == "settle" and move.strikes:
            yield [*before, move._replace(what=True), *after]


def _shorter_outages(run: FailedRun) -> Iterator[list[Move]]:
    for index, move in enumerate(run.moves):
        for place, strike in enumerate(move.strikes):
            for times in range(1, min(strike.times, 10)):
                strikes = (*move.strikes[:place], strike._replace(times=times), *move.strikes[place + 1 :])
                yield [*run.moves[:index], move._replace(strikes=strikes), *run.moves[index + 1 :]]


def _with_two_numbers_as_one(run: FailedRun) -> Iterator[list[Move]]:
    """Where the bug needs only their sum, as with two deposits, neither can simply be left out."""
    moves = run.moves
    if len(moves) > _MOST_MOVES_TO_MERGE:
        return
    shorter = [moves[:index] + moves[index + 1 :] for index in range(len(moves))]
    for fewer in [*shorter, *_with_one_change(moves, _without_an_item)]:
        for number in Counter(_numbers(moves)) - Counter(_numbers(fewer)):
            yield from _with_one_change(fewer, partial(_plus, number))


def _numbers(moves: list[Move]) -> list[Any]:
    return [part.value for part in _parts(moves) if isinstance(part, Leaf) and type(part.value) in (int, Decimal)]


def _plus(number: Any, part: Recipe) -> Iterator[Recipe]:
    if isinstance(part, Leaf) and type(part.value) is type(number):
        yield Leaf(part.value + number, part.field)


def _without_an_item(part: Recipe) -> Iterator[Recipe]:
    if isinstance(part, Many):
        yield from (Many(part.items[:index] + part.items[index + 1 :]) for index in range(len(part.items)))


def _with_one_change(moves: list[Move], changes: Callable[[Recipe], Iterator[Recipe]]) -> Iterator[list[Move]]:
    for index, move in enumerate(moves):
        for recipe in with_one_change(move.what.recipe, changes) if isinstance(move.what, Send) else ():
            yield [*moves[:index], move._replace(what=Send(move.what.maker, recipe)), *moves[index + 1 :]]


def _at_other_times(start: datetime, run: FailedRun) -> Iterator[list[Move]]:
    """What follows a move of the clock may hang on the old times, or on the time since that move. So both are tried."""
    before = start
    for index, move in enumerate(run.moves):
        if move.verb != "clock":
            continue
        lengths = [timedelta(), *DURATIONS, move.what - before + TICK, *_rounded(move.what - before)]
        for time in dict.fromkeys(before + length for length in lengths):
            moved = [*run.moves[:index], move._replace(what=time)]
            after = run.moves[index + 1 :]
            yield [*moved, *after]
            yield [*moved, *[_shifted(other, time - move.what) for other in after]]
        before = move.what


def _rounded(length: timedelta) -> Iterator[timedelta]:
    for unit in reversed(DURATIONS[:4]):
        yield from (length // unit * unit, -(-length // unit) * unit, length / 2 // unit * unit)


def _shifted(move: Move, by: timedelta) -> Move:
    if move.verb == "clock":
        return move._replace(what=move.what + by)
    return _with_each(
        Leaf, move, lambda leaf: Leaf(leaf.value + by, leaf.field) if type(leaf.value) is datetime else leaf
    )


def _with_each(cls: type[T], move: Move, change: Callable[[T], Recipe]) -> Move:
    if not isinstance(move.what, Send):
        return move
    return move._replace(what=Send(move.what.maker, with_each(cls, move.what.recipe, change)))


def _parts(moves: list[Move]) -> Iterator[Recipe]:
    return (part for move in moves if isinstance(move.what, Send) for part in parts_of(move.what.recipe))


class _Scene:
    """What `given` leaves, against which a value is simple or not."""

    def __init__(self, run: SimulatedRun) -> None:
        holdings = run.holdings
        holdings.catch_up()
        self.start = run.start
        self._values = holdings.values
        self._generated = holdings.numbers
        self._secret_fields = {name for maker in run.plan.makers for name in maker.secret_fields}
        self._aggregates = run.harness.wiring.aggregates
        self._ids = {aggregate.name: sorted(known) for aggregate, known in holdings.instances.items()}

    def _names(self, field: str) -> list[str]:
        """The texts to prefer for a field, or for the id of an aggregate, best first."""
        if field in self._aggregates:
            own = self._ids.get(field, [])
            new = [new_id(field, len(own) + number) for number in (1, 2, 3)]
        elif field in self._secret_fields:
            # Text that equals a secret is masked wherever it stands, and the story would then miss the scene's names.
            own = []
            new = [new_text(field, number) for number in (1, 2)]
        else:
            own = [*self._values.of_field[str, field], *[id for ids in self._ids.values() for id in ids]]
            new = [new_text(field, number) for number in (1, 2)]
        return [*[name for name in dict.fromkeys(own) if name not in self._generated][:_MOST_NAMES], *new]

    def size(self, run: FailedRun) -> tuple[float, ...]:
        moves = [move for move in run.moves if move.verb not in ("release", "settle") or move.strikes or move.what]
        strikes = [strike for move in moves for strike in move.strikes]
        times = [self.start, *[move.what for move in moves if move.verb == "clock"]]
        return (
            len(moves) + len(strikes),
            len(run.told),
            sum(move.verb in _WORK for move in moves),
            sum(not move.calm for move in run.moves),
            sum(move.verb in ("crash", "abort") or move.pause_after is not None for move in moves),
            sum(strike.times for strike in strikes),
            sum(_size_of_duration(later - time) for time, later in pairwise(times)),
            sum(map(self._size_of_part, _parts(moves))),
        )

    def _size_of_part(self, part: Recipe) -> float:
        if isinstance(part, Pick | Example):
            return part.index
        if isinstance(part, Found):
            return part.number
        if isinstance(part, Many):
            return len(part.items) * _ODD
        if not isinstance(part, Leaf):
            return 0
        value = part.value
        if type(value) is str:
            names = self._names(part.field)
            return names.index(value) if value in names else len(names) + len(value)
        if type(value) in (int, float, Decimal):
            # 1 is simpler than 0, which a reader would take for the cause.
            whole = 2 * abs(float(value)) + (value < 0) if value else 2.5
            return float(whole + (value != int(value)) * 100 + len(str(value)) / 100)
        if type(value) is datetime:
            return _size_of_duration(value - self.start) / _ODD
        if type(value) is date:
            return abs((value - self.start.date()).days)
        return _size_of_duration(value) / _ODD if type(value) is timedelta else 0

    def _simpler_values(self, leaf: Leaf) -> list[Any]:
        value = leaf.value
        cls = type(value)
        found: list[Any] = []
        if cls is str:
            found = self._names(leaf.field)
        elif cls in (int, float, Decimal):
            whole = int(value)
            nearer = [whole - int(whole / 2**halvings) for halvings in range(1, whole.bit_length())]
            found = [cls(number) for number in (1, 0, -1, 2, abs(whole), whole, whole + 1, *nearer)]
        elif cls is datetime:
            found = [self.start + length for length in (timedelta(), *DURATIONS, *_rounded(value - self.start))]
        elif cls is date:
            found = [self.start.date() + timedelta(days=days) for days in (0, 1, -1, 7)]
        elif cls is timedelta:
            found = [*DURATIONS, timedelta(), *[-length for length in DURATIONS], *_rounded(value)]
        size = self._size_of_part(leaf)
        return [other for other in dict.fromkeys(found) if self._size_of_part(Leaf(other, leaf.field)) < size]

    def without_a_move_and_its_ids(self, run: FailedRun) -> Iterator[list[Move]]:
        """Generated values go by their numbers, so those that came after the move's own must move up."""
        for index in range(len(run.moves)):
            for count in range(1, _MOST_IDS_OF_A_MOVE + 1):
                after = [_with_each(Found, move, partial(self._moved_up, count)) for move in run.moves[index + 1 :]]
                yield [*run.moves[:index], *after]

    def _moved_up(self, count: int, found: Found) -> Found:
        is_of_the_scene = found.number - count < len(self._generated)
        return found if is_of_the_scene else Found(found.number - count)

    def with_a_simpler_value(self, run: FailedRun) -> Iterator[list[Move]]:
        """Wherever it stands, since the bug may need those places to be equal."""
        for leaf in dict.fromkeys(part for part in _parts(run.moves) if isinstance(part, Leaf)):
            for value in self._simpler_values(leaf):
                yield [_with_each(Leaf, move, partial(_replaced, leaf.value, value)) for move in run.moves]

    def with_a_simpler_part(self, run: FailedRun) -> Iterator[list[Move]]:
        return _with_one_change(run.moves, self._changes)

    def _changes(self, part: Recipe) -> Iterator[Recipe]:
        if isinstance(part, Leaf):
            yield from (Leaf(value, part.field) for value in self._simpler_values(part))
        elif isinstance(part, Many):
            yield from _without_an_item(part)
        elif isinstance(part, Pick):
            yield from map(Pick, _lower(part.index))
        elif isinstance(part, Found):
            yield from map(Found, _lower(part.number))
        elif isinstance(part, Example):
            yield from (Example(part.seed, index) for index in _lower(part.index))


def _lower(index: int) -> list[int]:
    nearer = [index - (index >> halvings) for halvings in range(index.bit_length())]
    return sorted({*range(min(index, 4)), *nearer})


def _replaced(old: object, new: object, leaf: Leaf) -> Leaf:
    return Leaf(new, leaf.field) if type(leaf.value) is type(old) and leaf.value == old else leaf


def _size_of_duration(length: timedelta) -> float:
    """A whole number of days or hours is simpler than any number of minutes, and so on."""
    oddness = sum(bool(length % unit) for unit in DURATIONS[:3])
    return oddness * _ODD * 1000 + abs(length.total_seconds()) * 1000
