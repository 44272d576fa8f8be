"""How collections and mappings are spelled. cattrs would choose their classes, and differently in each version."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import repeat
from typing import Any

from cattrs import Converter

from bounda_core._codec.misfits import Misfit, misfit
from bounda_core._codec.quoting import quoted
from bounda_core._codec.scalars import Spelling
from bounda_core._codec.spellings import Late, is_tagged, tagged
from bounda_core._model.values.annotations import Entries, Items, class_of, underlying
from bounda_core._model.values.equality import same_value
from bounda_core._model.values.excerpts import brief

_CLASSES: dict[str, Any] = {cls.__name__: cls for cls in (list, tuple, set, frozenset, deque)}
# The tag of a deque that has a greatest length, which follows.
_BOUNDED = "deque of at most "


def collection(converter: Converter, annotation: Any, items: Items) -> Spelling:
    """A JSON list. Under an annotation such as `Sequence`, any class but the usual one is named in a tag."""
    parts = [Late(converter, item) for item in items.annotations]
    allowed = {cls for cls in _CLASSES.values() if issubclass(cls, class_of(annotation))}
    unusual = allowed - {items.cls}

    def write(value: Any) -> Any:
        if items.fixed:
            return _each([part.write for part in parts], _counted(value, len(parts)))
        data = _each(repeat(parts[0].write), value)
        if type(value) is deque and value.maxlen is not None and deque in allowed:
            return tagged(f"{_BOUNDED}{value.maxlen}", data)
        if unusual and (cls := next((cls for cls in unusual if isinstance(value, cls)), None)):
            return tagged(cls.__name__, data)
        return data

    def read(data: Any) -> Any:
        cls: Any = items.cls
        if is_tagged(data) and data["$type"] in _CLASSES:
            # The annotation may have been narrowed since.
            cls = _CLASSES[data["$type"]] if _CLASSES[data["$type"]] in allowed else cls
            data = data["$value"]
        elif is_tagged(data) and data["$type"].startswith(_BOUNDED):
            cls = partial(deque, maxlen=int(data["$type"].removeprefix(_BOUNDED))) if deque in allowed else cls
            data = data["$value"]
        if not isinstance(data, list):
            raise Misfit(f"{quoted(data)} is not a list")
        if items.fixed:
            return cls(_each([part.read for part in parts], _counted(data, len(parts))))
        value = cls(_each(repeat(parts[0].read), data))
        if len(value) != len(data):
            raise Misfit("it has equal items, which a set would lose")
        return value

    return Spelling(write, read)


def _counted(items: Any, count: int) -> Any:
    if len(items) != count:
        raise Misfit(f"it has {len(items)} items in place of {count}")
    return items


def _each(functions: Iterable[Callable[[Any], Any]], items: Iterable[Any]) -> list[Any]:
    results: list[Any] = []
    pairs = zip(functions, items, strict=False)
    try:
        for function, item in pairs:
            results.append(function(item))
    except Exception as error:
        raise misfit(error, f"[{len(results)}]") from None
    return results


def mapping(converter: Converter, entries: Entries) -> Spelling:
    """A JSON object if its keys can be text, and otherwise a list of pairs."""
    keys = Late(converter, entries.key)
    values = Late(converter, entries.value)
    key_class = underlying(entries.key)
    # JSON makes text of a number that is a key, and only these classes read such text.
    numbered = isinstance(key_class, type) and issubclass(key_class, int | float) and key_class is not bool

    def write(value: Any) -> Any:
        if type(value) is defaultdict:
            _check_factory(value, entries.build({}))
        pairs = _each_pair(keys.write, values.write, value.items())
        if all(isinstance(key, str) or (numbered and type(key) is not bool) for key, _ in pairs):
            return dict(pairs)
        return [list(pair) for pair in pairs]

    def read(data: Any) -> Any:
        if isinstance(data, dict):
            data = data.items()
        elif not (isinstance(data, list) and all(isinstance(pair, list) and len(pair) == 2 for pair in data)):
            raise Misfit(f"{quoted(data)} is not a mapping")
        found = dict(_each_pair(keys.read, values.read, data))
        if len(found) != len(data):
            raise Misfit("two of its keys read as the same one")
        return entries.build(found)

    return Spelling(write, read)


def _check_factory(value: Any, read: Any) -> None:
    """A function cannot be stored, so a defaultdict is read with the class of its values as its factory."""
    ours = value.default_factory
    theirs = getattr(read, "default_factory", None)
    if ours and theirs and ours is not theirs:
        with suppress(TypeError):  # That class takes arguments, so a missing key will raise rather than mislead.
            if not same_value(ours(), theirs()):
                remedy = "Use a dict, and give the default to `get`."
                raise Misfit(f"a missing key of this defaultdict would give {brief(theirs())}", remedy=remedy)


def _each_pair(for_key: Callable[[Any], Any], for_value: Callable[[Any], Any], pairs: Any) -> list[tuple[Any, Any]]:
    results = []
    for key, value in pairs:
        try:
            results.append((for_key(key), for_value(value)))
        except Exception as error:
            raise misfit(error, f"[{brief(key)}]") from None
    return results
