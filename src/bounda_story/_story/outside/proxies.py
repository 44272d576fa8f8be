"""Objects that stand between a handler and what it calls, and that pass for the real thing."""

import copy
import weakref
from collections.abc import Awaitable, Callable, Mapping
from datetime import tzinfo
from functools import lru_cache, partial
from typing import Any
from uuid import UUID

from bounda_story._story.outside.methods import SPECIAL_CALLS, is_async, is_function, is_method_name
from bounda_story._story.outside.parts import SETTINGS, has_calls, holds_calls, is_a_part, is_data_method, join

# Python looks these up on the class, so `__getattr__` alone would miss them.
_SPECIAL = (
    *SPECIAL_CALLS,
    *("__enter__", "__exit__", "__aenter__", "__aexit__", "__iter__", "__next__", "__aiter__", "__anext__"),
    *("__len__", "__contains__", "__bool__", "__iadd__", "__fspath__", "__truediv__"),
)
_ARITHMETIC = "add", "sub", "mul", "matmul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor"
# These are no calls of a service, and go straight to the object.
_OPERATORS = (
    *(f"__{side}{name}__" for name in _ARITHMETIC for side in ("", "r")),
    *("__lt__", "__le__", "__gt__", "__ge__", "__neg__", "__abs__", "__round__", "__int__", "__float__", "__index__"),
    "__format__",
)
# With these, a collection gives its items in another one.
_GIVING_ITEMS = "__add__", "__mul__", "__or__", "__ror__", "__and__", "__sub__", "__reversed__"
_AWAITED_STEPS = "__anext__", "asend", "athrow"

# It gets a call: the method's dotted name, the method, and its arguments.
Intercept = Callable[[str, Callable[..., Any], tuple[Any, ...], Mapping[str, Any]], Any]
# It gets an object, and the dotted name and the value of an attribute that is no method. It gives what is to be seen.
Read = Callable[[object, str, Any], Any]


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
        setattr(self.__target, name, behind(value))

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

    def __copy__(self) -> Any:
        return copy.copy(self.__target)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return copy.deepcopy(self.__target, memo)


def proxy(cls: Any, target: object, look_up: Callable[[str], Any], *others: Any) -> Any:
    """It has the special methods of `cls`, and of the `others`."""
    return _proxy_class(cls, *others)(cls, target, look_up)


def behind(value: Any) -> Any:
    """The object that a proxy stands for. Any other value is itself."""
    return object.__getattribute__(value, "_Proxy__target") if issubclass(type(value), Proxy) else value


def intercepting(service: Any, intercept: Intercept, read: Read, path: str = "") -> Any:
    """Stands in for a service object, and hands each call of a method to `intercept`.

    So it does for the service's parts and for what its methods return. `path` is the dotted name of such an object.
    """
    if not path and (type(service) in (tuple, frozenset) or isinstance(service, (*SETTINGS, tzinfo, UUID))):
        return service

    def guard(value: Any, name: str, is_seen: Callable[[object], bool] = has_calls) -> Any:
        if value is service:
            return through
        return intercepting(value, intercept, read, name) if is_seen(value) else value

    def look_up(name: str) -> Any:
        found = getattr(service, name)
        dotted = join(path, name)
        if path and is_data_method(service, name):
            return found
        if is_method_name(name) and callable(found) and not isinstance(found, type):
            method = service if name == "__call__" and is_function(service) else found

            def intercepted(*args: Any, **kwargs: Any) -> Any:
                call = partial(intercept, dotted, method, *without_proxies(args, kwargs))
                return guarded_result(call, is_async(method), lambda value: guard(value, dotted))

            if is_function(found) or name == "__call__":
                return intercepted
            # It can be called, but may also be a part of the service with methods of its own.
            return proxy(
                type(found),
                found,
                lambda part: intercepted if part == "__call__" else getattr(attribute(name, found), part),
            )
        return entering(name, attribute(name, found), lambda value: guard(value, path))

    def attribute(name: str, found: Any) -> Any:
        value = read(service, join(path, name), found)
        if name.startswith("_"):
            return value
        return guarded_attribute(value, partial(guard, name=join(path, name), is_seen=is_a_part))

    through = proxy(service.__class__, service, look_up, type(service))
    return through


def without_proxies(args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """A service that is handed back an object of its own gets the very one."""
    return tuple(map(behind, args)), {name: behind(value) for name, value in kwargs.items()}


def guarded_result(call: Callable[[], Any], is_awaited: bool, guard: Callable[[Any], Any]) -> Any:
    """What the call gives, with a stand-in for each object in it whose calls are to be seen."""
    result = call()
    if not is_awaited:
        return _guard_each(result, guard)

    async def awaited() -> Any:
        return _guard_each(await result, guard)

    outer = awaited()
    # A handler that drops it is to be told of one coroutine that was never awaited, not of two.
    weakref.finalize(outer, result.close)
    return outer


def guarded_attribute(value: Any, guard: Callable[[Any], Any]) -> Any:
    return _guarding_items(value, guard) if holds_calls(value) else guard(value)


def _guard_each(value: Any, guard: Callable[[Any], Any]) -> Any:
    if not holds_calls(value):
        return guard(value)

    def guard_item(item: Any) -> Any:
        return _guarding_items(item, guard) if holds_calls(item) else guard(item)

    if type(value) in (list, tuple):
        return type(value)(map(guard_item, value))
    if type(value) is dict:
        return {key: guard_item(item) for key, item in value.items()}
    return _guarding_items(value, guard)


def _guarding_items(holder: Any, guard: Callable[[Any], Any]) -> Any:
    """Stands in for a collection or an iterator. It is no copy, since a handler may add to a fake's own list."""

    def guard_result(value: Any) -> Any:
        if value is holder:
            return through
        if holds_calls(value):
            return _guarding_items(value, guard)
        return guard(value) if has_calls(value) else value

    def look_up(name: str) -> Any:
        found = getattr(holder, name)

        def method(*args: Any, **kwargs: Any) -> Any:
            args, kwargs = without_proxies(args, kwargs)
            result = found(*args, **kwargs)
            return _once_awaited(result, guard_result) if name in _AWAITED_STEPS else guard_result(result)

        return method if callable(found) else found

    cls: Any = type(holder)
    through = _holder_class(cls)(cls, holder, look_up)
    return through


async def _once_awaited(result: Awaitable[Any], guard: Callable[[Any], Any]) -> Any:
    return guard(await result)


def entering(name: str, found: Any, guard: Callable[[Any], Any]) -> Any:
    """The attribute of this name, but `with` and `for` give the handler no way around the proxy."""
    guard_each = partial(_guard_each, guard=guard)

    def enter() -> Any:
        return guard_each(found())

    async def enter_async() -> Any:
        return guard_each(await found())

    def iterate() -> Any:
        return map(guard_each, found())

    guarded = {
        "__enter__": enter,
        "__aenter__": enter_async,
        "__iter__": iterate,
        "__next__": enter,
        "__aiter__": enter,
        "__anext__": enter_async,
    }
    return guarded.get(name, found)


def _forward(name: str) -> Callable[..., Any]:
    def method(self: Proxy, /, *args: Any, **kwargs: Any) -> Any:
        return self.__getattr__(name)(*args, **kwargs)

    return method


def _has(name: str, *classes: type) -> bool:
    return any(vars(base).get(name) for cls in classes for base in cls.__mro__)


@lru_cache(maxsize=1024)
def _holder_class(cls: Any) -> type[Proxy]:
    members: dict[str, Any] = {name: _forward(name) for name in _GIVING_ITEMS if _has(name, cls)}
    if issubclass(cls, list | tuple):  # `[] + it` takes nothing but a real one.
        members["__radd__"] = lambda self, other: other + cls(self)
    return type(cls.__name__, (_proxy_class(cls),), {"__slots__": (), **members})


@lru_cache(maxsize=1024)
def _proxy_class(*classes: type) -> type[Proxy]:
    def operator(name: str) -> Callable[..., Any]:
        def method(self: Proxy, /, *args: Any) -> Any:
            found = getattr(behind(self), name, None)
            return NotImplemented if found is None else found(*map(behind, args))

        return method

    members: dict[str, Any] = {name: operator(name) for name in _OPERATORS if _has(name, *classes)}
    members |= {name: _forward(name) for name in _SPECIAL if _has(name, *classes)}
    # `dataclasses.asdict` and `replace` look for it on the type.
    if fields := getattr(classes[0], "__dataclass_fields__", None):
        members["__dataclass_fields__"] = fields
        members["__dataclass_params__"] = classes[0].__dataclass_params__  # type: ignore[attr-defined]
    return type(classes[0].__name__, (Proxy,), {"__slots__": (), **members})
