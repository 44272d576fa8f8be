"""Objects that stand between a handler and what it calls, and that pass for the real thing."""

import numbers
from collections.abc import Callable, Mapping
from datetime import date, time, timedelta
from enum import Enum
from functools import lru_cache
from typing import Any

from bounda_story._story.outside.methods import SPECIAL_CALLS, is_function, is_method_name

# Python looks these up on the class, so `__getattr__` alone would miss them.
_SPECIAL = (
    *SPECIAL_CALLS,
    *("__enter__", "__exit__", "__aenter__", "__aexit__", "__iter__", "__next__", "__aiter__", "__anext__"),
    *("__len__", "__contains__", "__bool__", "__iadd__", "__fspath__", "__truediv__"),
)

# A service of one of these is a setting. It has no calls worth seeing, and no proxy could stand in for it in a sum.
_SETTINGS = str, bytes, numbers.Number, Enum, date, time, timedelta, type(None)

# It gets a call: the method's name, the method, and its arguments.
Intercept = Callable[[str, Callable[..., Any], tuple[Any, ...], Mapping[str, Any]], Any]


class Proxy:
    """Each attribute is what `look_up` gives for its name. Setting one, printing and comparing go to `target`."""

    __slots__ = ("__cls", "__look_up", "__target", "__weakref__")

    def __init__(self, cls: type, target: object, look_up: Callable[[str], Any]) -> None:
        for name, value in (("cls", cls), ("target", target), ("look_up", look_up)):
            object.__setattr__(self, f"_Proxy__{name}", value)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self.__cls

    def __getattr__(self, name: str) -> Any:
        return self.__look_up(name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self.__target, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self.__target, name)

    def __eq__(self, other: object) -> bool:
        return other is self or bool(self.__target == other)

    def __hash__(self) -> int:
        return hash(self.__target)

    def __repr__(self) -> str:
        return repr(self.__target)

    def __str__(self) -> str:
        return str(self.__target)


def proxy(cls: Any, target: object, look_up: Callable[[str], Any], *others: Any) -> Any:
    """It has the special methods of `cls`, and of the `others`."""
    return _proxy_class(cls, *others)(cls, target, look_up)


def intercepting(service: Any, intercept: Intercept, read: Callable[[str, Any], Any]) -> Any:
    """Stands in for a service object, and hands each call of a method to `intercept`.

    `read` gets the name and the value of any other attribute, and gives what the handler is to see.
    """
    if type(service) in (tuple, frozenset) or isinstance(service, _SETTINGS):
        return service

    def look_up(name: str) -> Any:
        found = getattr(service, name)
        if is_method_name(name) and callable(found) and not isinstance(found, type):

            def intercepted(*args: Any, **kwargs: Any) -> Any:
                return through if (result := intercept(name, found, args, kwargs)) is service else result

            if is_function(found) or name == "__call__":
                return intercepted
            # It can be called, but may also be a part of the service with methods of its own.
            return proxy(
                type(found), found, lambda part: intercepted if part == "__call__" else getattr(read(name, found), part)
            )
        return entering(name, read(name, found), service, through)

    through = proxy(service.__class__, service, look_up, type(service))
    return through


def entering(name: str, found: Any, target: object, through: Any) -> Any:
    """The attribute of this name, but `with ctx[Service] as service:` gives the handler no way around the proxy."""

    def enter() -> Any:
        return through if (entered := found()) is target else entered

    async def enter_async() -> Any:
        return through if (entered := await found()) is target else entered

    return enter if name == "__enter__" else enter_async if name == "__aenter__" else found


@lru_cache(maxsize=1024)
def _proxy_class(*classes: type) -> type[Proxy]:
    def forward(name: str) -> Callable[..., Any]:
        def method(self: Proxy, /, *args: Any, **kwargs: Any) -> Any:
            return self.__getattr__(name)(*args, **kwargs)

        return method

    names = [name for name in _SPECIAL if any(vars(base).get(name) for cls in classes for base in cls.__mro__)]
    members: dict[str, Any] = {name: forward(name) for name in names}
    # `dataclasses.asdict` and `replace` look for it on the type.
    if fields := getattr(classes[0], "__dataclass_fields__", None):
        members["__dataclass_fields__"] = fields
    return type(classes[0].__name__, (Proxy,), {"__slots__": (), **members})
