"""Putting the objects that make up a run's services back as they were, in place.

A fake cannot be swapped for a copy, since checks and closures may hold it. This knows only the usual ways of keeping
state, so whoever restores an image must check that it worked.
"""

import types
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

Image = list[Callable[[], object]]

_CONTAINERS = (dict, list, set, deque, bytearray)


def take_image(objects: Iterable[Any]) -> Image:
    image: Image = []
    for thing in objects:
        cls = type(thing)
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


def _slots(cls: type) -> list[Any]:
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
