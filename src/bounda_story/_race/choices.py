"""The other ways in which a move could have gone, given the calls that it made."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

from bounda_story._race.moves import Move, Strike
from bounda_story._story.outside.faults import Fault, Use, kind_of


def distinct(faults: Sequence[Fault], left: Sequence[int]) -> list[int]:
    """Of the faults that are left, the first of each kind. Which of two equal ones strikes makes no difference."""
    firsts: dict[Hashable, int] = {}
    for index in left:
        firsts.setdefault(kind_of(faults[index]), index)
    return list(firsts.values())


def variants(
    move: Move, uses: Sequence[Use], faults: Sequence[Fault], left: Sequence[int], may_pause: bool
) -> Iterator[Move]:
    """Each has one more choice than `move`, at a later call than its last. So every set of choices comes up once."""
    if move.pause_after:
        return
    last_strike = max((number for number, use in enumerate(uses, 1) if use.struck), default=0) if move.strikes else 0
    candidates, through = distinct(faults, left), Counter[Hashable]()
    for number, (service, method, struck) in enumerate(uses, 1):
        if may_pause and number >= last_strike:
            yield move._replace(pause_after=number)
        if struck:
            continue
        for index in candidates if number > last_strike else ():
            if faults[index].service is service and faults[index].method == method:
                yield move._replace(strikes=(*move.strikes, Strike(index, through[service, method])))
        through[service, method] += 1
