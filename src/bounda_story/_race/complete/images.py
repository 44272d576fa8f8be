"""Putting the objects that make up a run's services back as they were, in place.

A fake cannot be swapped for a copy, since checks and closures may hold it. This knows only the usual ways of keeping
state, so whoever restores an image must check that it worked.
"""

import types
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from bounda_story._story.fingerprint import captured_by, shows_all
from bounda_story._story.shared_state import Global

Image = list[Callable[[], object]]

_CONTAINERS = (dict, list, set, deque, bytearray)
_TRANSPARENT = (dict, list, set, deque, defaultdict, OrderedDict, frozenset, types.FunctionType, types.MethodType)


class Probe:
    """Tells quickly that objects still hold the very things that they held. It cannot tell that of every object."""

    def __init__(self, objects: list[Any], globals: list[Global]) -> None:
        self._readers = [reader for thing in objects for reader in _readers(thing)]
        self._readers.append((partial(map, Global.value), globals))
        # They are kept, so that no id is used again.
        self._held = self._read()
        self._ids = [*map(id, self._held)]

    @staticmethod
    def of(objects: list[Any], globals: list[Global]) -> "Probe | None":
        classes: Iterable[Any] = map(type, objects)
        return Probe(objects, globals) if all(shows_all(cls, _TRANSPARENT) for cls in classes) else None

    def _read(self) -> list[object]:
        held: list[object] = []
        for read, thing in self._readers:
            held += read(thing)
            held.append(self)  # Or an item could move to the next object unnoticed.
        return held

    def is_unchanged(self) -> bool:
        return [*map(id, self._read())] == self._ids


def _readers(thing: Any) -> Iterator[tuple[Callable[[Any], Iterable[object]], Any]]:
    cls: Any = type(thing)
    if issubclass(cls, dict):
        yield _entries, thing
    elif issubclass(cls, _CONTAINERS):
        yield iter, thing
    if cls is types.FunctionType:
        yield captured_by, thing
    elif cls.__dictoffset__ or _slots(cls):
        yield _attributes, thing


def _entries(mapping: Any) -> list[object]:
    return [*mapping, *mapping.values()]


def _attributes(thing: Any) -> list[object]:
    cls: Any = type(thing)
    held = [cls, *_entries(vars(thing) if cls.__dictoffset__ else {})]
    for slot in _slots(cls):
        try:
            held.append(slot.__get__(thing))
        except AttributeError:  # Not assigned yet.
            held.append(slot)
    return held


def take_image(objects: Iterable[Any]) -> Image:
    image: Image = []
    for thing in objects:
        cls: Any = type(thing)
        if issubclass(cls, _CONTAINERS):
            image.append(partial(_refill, thing, [*thing.items()] if issubclass(cls, dict) else [*thing]))
        if cls is types.FunctionType:
            for cell in thing.__closure__ or ():
                with suppress(ValueError):  # Not assigned yet.
                    image.append(partial(setattr, cell, "cell_contents", cell.cell_contents))
        elif not issubclass(cls, type):
            if cls.__dictoffset__:
                image.append(partial(_refill, vars(thing), [*vars(thing).items()]))
            for slot in _slots(cls):
                with suppress(AttributeError):  # Not assigned yet.
                    image.append(partial(slot.__set__, thing, slot.__get__(thing)))
    return image


@lru_cache(maxsize=4096)
def _slots(cls: Any) -> list[Any]:
    declaring = [base for base in cls.__mro__ if "__slots__" in vars(base)]
    return [slot for base in declaring for slot in vars(base).values() if type(slot) is types.MemberDescriptorType]


def _refill(container: Any, items: list[Any]) -> None:
    container.clear()
    if isinstance(container, dict):
        for key, value in items:
            container[key] = value
    elif isinstance(container, set):
        container.update(items)
    else:
        container.extend(items)


def restore_image(image: Image) -> None:
    # Some containers refuse to be changed. If it mattered, the caller's check will show it.
    for put_back in image:
        with suppress(Exception):
            put_back()
