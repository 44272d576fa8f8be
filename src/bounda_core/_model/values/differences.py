"""Where two values differ."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from bounda_core._model.values.equality import Same, same_throughout, same_value
from bounda_core._model.values.excerpts import brief, printable, shorten
from bounda_core._model.values.masking import hiding_personal, is_secret, secret_fields
from bounda_core._model.values.shapes import fields_of

_MOST_LINES = 20
_LONGEST_VALUE = 200

# Whether two values are built alike, so that their parts can be compared.
Alike = Callable[[Any, Any], bool]


class Difference(NamedTuple):
    path: str
    left: Any
    right: Any
    # If so, neither value may be shown.
    is_secret: bool


def differences(first: object, second: object) -> list[str]:
    """For two messages, a line for each field that differs, as in `Book.invoice: first 'a', then 'b'`."""
    if type(first) is not type(second):
        return [_line(Difference("the class", first, second, False))]
    places = _in_parts(type(first).__name__, first, second, _same_class, brief, same_throughout)
    found: list[Difference] = hiding_personal(list, places)
    more = [f"... and {len(found) - _MOST_LINES} more"] if len(found) > _MOST_LINES else []
    return [*map(_line, found[:_MOST_LINES]), *more]


def _line(difference: Difference) -> str:
    if difference.is_secret:
        return printable(f"{difference.path}: differs, and is secret")
    first = shorten(brief(difference.left), _LONGEST_VALUE)
    second = shorten(brief(difference.right), _LONGEST_VALUE)
    return printable(f"{difference.path}: first {first}, then {second}")


def _same_class(left: object, right: object) -> bool:
    return type(left) is type(right)


def places_that_differ(
    path: str, left: Any, right: Any, alike: Alike, show: Callable[[Any], str], same: Same = same_value
) -> list[Difference]:
    """The innermost places where two unequal values differ. `show` words the keys of a mapping."""
    whole = Difference(path, left, right, is_secret(left) and is_secret(right))
    return [*_in_parts(path, left, right, alike, show, same)] or [whole]


def _in_parts(
    path: str, left: Any, right: Any, alike: Alike, show: Callable[[Any], str], same: Same
) -> Iterator[Difference]:
    if not alike(left, right):
        return
    # Not even the keys or the length of what a secret field holds may show.
    secret_steps = {f".{name}" for name in secret_fields(type(left))}
    for step, ours, theirs in _pairs(left, right, show):
        if same(ours, theirs):
            continue
        if step in secret_steps:
            yield Difference(path + step, ours, theirs, True)
        else:
            yield from places_that_differ(path + step, ours, theirs, alike, show, same)


def _pairs(left: Any, right: Any, show: Callable[[Any], str]) -> Iterator[tuple[str, Any, Any]]:
    ours = fields_of(left)
    theirs = fields_of(right)
    if ours and ours.keys() == theirs.keys():
        yield from ((f".{name}", value, theirs[name]) for name, value in ours.items())
    elif isinstance(left, list | tuple) and len(left) == len(right):
        yield from ((f"[{index}]", *pair) for index, pair in enumerate(zip(left, right, strict=True)))
    elif isinstance(left, Mapping) and left.keys() == right.keys():
        yield from ((f"[{show(key)}]", value, right[key]) for key, value in left.items())
