"""Comparing what a story expects with what happened. The expected value is always on the left of `==`."""

from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from bounda_core._model.values.differences import Difference, places_that_differ
from bounda_core._model.values.equality import same_message, same_value
from bounda_story._story.words.display import full_repr, show

Words = tuple[str, str]
_WORDS = ("expected", "got")
_CONTEXT = 40


class AnySequence(list[Any]):
    """Expects these items in this order, where an annotation such as `Sequence[str]` leaves the class open."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and not isinstance(other, str) and same_value(list(self), list(other))

    def __ne__(self, other: object) -> bool:
        return not self == other


def differences(path: str, expected: Any, actual: Any, words: Words = _WORDS) -> list[str]:
    """A line for each innermost place where two unequal values differ."""
    return [describe(found, words) for found in places_that_differ(path, expected, actual, _are_alike, show)]


def _are_alike(expected: object, actual: object) -> bool:
    return type(expected) is type(actual) or (type(expected) is AnySequence and isinstance(actual, list | tuple))


def describe(difference: Difference, words: Words = _WORDS) -> str:
    path, expected, actual, is_secret = difference
    if is_secret:
        return f"{path}: {words[0]} one secret, {words[1]} another"
    left = show(expected)
    right = show(actual)
    if left == right:
        left, right = _tell_apart(expected, actual)
    return f"{path}: {words[0]} {left}, {words[1]} {right}"


def _tell_apart(expected: object, actual: object) -> tuple[str, str]:
    """For two values that look the same when shortened."""
    left = full_repr(expected)
    right = full_repr(actual)
    if left != right:
        common = sum(1 for _ in takewhile(bool, map(str.__eq__, left, right)))
        start = max(0, common - _CONTEXT)
        return f"...{left[start : start + 2 * _CONTEXT]}...", f"...{right[start : start + 2 * _CONTEXT]}..."
    if type(expected) is not type(actual):
        return _with_class(expected), _with_class(actual)
    return show(expected), f"{show(actual)} (it looks the same, but is not ==)"


def _with_class(value: object) -> str:
    return f"{show(value)} of {type(value).__module__}.{type(value).__qualname__}"


def first_mismatch(expected: Sequence[object], actual: Sequence[object]) -> int | None:
    for index, ours in enumerate(expected):
        if index == len(actual) or not same_message(ours, actual[index]):
            return index
    return None if len(expected) == len(actual) else len(expected)


def message_differences(expected: Sequence[object], actual: Sequence[object]) -> list[str]:
    """Why two lists of messages do not match: the fields that differ, and what is missing or unexpected."""
    start = first_mismatch(expected, actual) or 0
    ours = list(expected[start:])
    theirs = list(actual[start:])
    while ours and theirs and same_message(ours[-1], theirs[-1]):
        del ours[-1], theirs[-1]
    if 1 < len(ours) == len(theirs) <= 100 and not unmatched(ours, theirs)[0]:
        return [
            "the same events, in another order",
            *(f"expected: {show(message)}" for message in ours),
            *(f"got:      {show(message)}" for message in theirs),
        ]
    lines = []
    surplus = Counter(map(type, theirs))
    surplus.subtract(map(type, ours))
    i = j = 0
    while i < len(ours) or j < len(theirs):
        if i < len(ours) and j < len(theirs) and type(ours[i]) is type(theirs[j]):
            if not same_message(ours[i], theirs[j]):
                number = f"event {start + j + 1}, " if len(actual) > 1 else ""
                lines += differences(number + type(ours[i]).__name__, ours[i], theirs[j])
            i = i + 1
            j = j + 1
        elif j == len(theirs) or (i < len(ours) and surplus[type(ours[i])] < 0):
            lines.append(f"missing:    {show(ours[i])}")
            surplus[type(ours[i])] += 1
            i += 1
        else:
            lines.append(f"unexpected: {show(theirs[j])}")
            surplus[type(theirs[j])] -= 1
            j += 1
    return lines


def unmatched(expected: Sequence[object], actual: Sequence[object]) -> tuple[list[int], list[int]]:
    """Pair messages in any order. Gives the indexes left over on each side.

    A wildcard may match several, so a pairing is undone when a later message needs its partner.
    """
    if first_mismatch(expected, actual) is None:
        return [], []
    partner: dict[int, int] = {}

    def pair(i: int, tried: set[int]) -> bool:
        fitting = [j for j, message in enumerate(actual) if j not in tried and same_message(expected[i], message)]
        tried.update(fitting)
        for j in sorted(fitting, key=partner.__contains__):
            if j not in partner or pair(partner[j], tried):
                partner[j] = i
                return True
        return False

    missing = [i for i in range(len(expected)) if not pair(i, set())]
    return missing, [j for j in range(len(actual)) if j not in partner]
