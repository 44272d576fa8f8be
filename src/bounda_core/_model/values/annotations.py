"""Reading annotations: resolving their names, and seeing through what only wraps a type."""

import inspect
import sys
import types
import typing
from collections import abc, defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from typing_extensions import Format, NoDefault, get_annotations, is_typeddict
from typing_inspection import typing_objects
from typing_inspection.introspection import UNKNOWN, AnnotationSource, inspect_annotation, is_union_origin

# The class that stands for each annotation of a collection, where nothing says which one is meant.
_COLLECTIONS: dict[Any, type] = {
    **{cls: cls for cls in (list, tuple, set, frozenset, deque)},
    **dict.fromkeys((abc.Sequence, abc.Collection, abc.Iterable, abc.Reversible), tuple),
    abc.MutableSequence: list,
    abc.Set: frozenset,
    abc.MutableSet: set,
}


def signature_of(function: Callable[..., object]) -> inspect.Signature:
    """Like `inspect.signature`, but an annotation may name something that is imported under TYPE_CHECKING."""
    if sys.version_info >= (3, 14):
        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


def resolve(annotation: object, namespace: dict[str, Any], with_metadata: bool = False) -> Any:
    """With its names looked up. One at a time, so that the annotations nobody reads need not be resolvable."""
    holder = type("Holder", (), {"__annotations__": {"it": annotation}})
    return typing.get_type_hints(holder, namespace, {}, include_extras=with_metadata)["it"]


def resolve_in_function(annotation: object, function: Any) -> Any:
    function = inspect.unwrap(getattr(function, "func", function))
    if callable(function) and not inspect.isroutine(function):
        function = inspect.unwrap(type(function).__call__)
    return resolve(annotation, getattr(function, "__globals__", {}) | _type_parameters(function))


def resolve_in_class(annotation: object, cls: type, with_metadata: bool = False) -> Any:
    # The module comes before the class, where a field such as `date: date` hides its own type.
    module = getattr(sys.modules.get(cls.__module__), "__dict__", {})
    return resolve(annotation, {**vars(cls), **module, cls.__name__: cls, **_type_parameters(cls)}, with_metadata)


def _type_parameters(owner: object) -> dict[str, Any]:
    return {parameter.__name__: parameter for parameter in getattr(owner, "__type_params__", ())}


def own_annotations(owner: Any) -> dict[str, Any]:
    """Those of a function, or in the body of this very class, unresolved."""
    return get_annotations(owner, format=Format.FORWARDREF)


def class_of(annotation: Any) -> Any:
    """`list` for `list[int]`."""
    return typing.get_origin(annotation) or annotation


def is_union(annotation: Any) -> bool:
    return is_union_origin(typing.get_origin(annotation))


def is_alias(annotation: Any) -> bool:
    """Whether it was made by a `type` statement, with arguments or without."""
    return typing_objects.is_typealiastype(class_of(annotation))


def unqualified(annotation: Any) -> Any:
    """Without `Annotated`, `Final` and their like around it."""
    inner = inspect_annotation(annotation, annotation_source=AnnotationSource.ANY).type
    return Any if inner is UNKNOWN else inner


def unwrap(annotation: Any) -> Any:
    """What the annotation stands for, through qualifiers and aliases."""
    while is_alias(annotation := unqualified(annotation)):
        annotation = value_of_alias(annotation)
    return types.NoneType if annotation is None else annotation


def value_of_alias(annotation: Any, with_metadata: bool = False) -> Any:
    alias = class_of(annotation)
    module = getattr(sys.modules.get(alias.__module__), "__dict__", {})
    value = resolve(alias.__value__, module | _type_parameters(alias), with_metadata)
    return substitute(value, bind(alias.__type_params__, typing.get_args(annotation)))


def underlying(annotation: Any) -> Any:
    """Like `unwrap`, and also through NewTypes and type variables, to the type that a value really has."""
    annotation = unwrap(annotation)
    if typing_objects.is_newtype(annotation):
        return underlying(annotation.__supertype__)
    if typing_objects.is_typevar(annotation):
        default = getattr(annotation, "__default__", NoDefault)
        return Any if default is NoDefault else underlying(default)
    return annotation


def alternatives(annotation: Any, look_through: Callable[[Any], Any] = unwrap) -> Iterator[Any]:
    """The members of a union, through aliases and `Annotated`. Any other annotation is its own only member."""
    annotation = look_through(annotation)
    if is_union(annotation):
        for member in typing.get_args(annotation):
            yield from alternatives(member, look_through)
    else:
        yield annotation


def bind(parameters: tuple[Any, ...], arguments: tuple[Any, ...]) -> dict[Any, Any]:
    """What each type parameter stands for. A `*Ts` gets a tuple of the arguments that the others leave."""
    for index, parameter in enumerate(parameters):
        if arguments and typing_objects.is_typevartuple(parameter):
            end = len(arguments) - len(parameters) + index + 1
            arguments = (*arguments[:index], arguments[index:end], *arguments[end:])
    return dict(zip(parameters, arguments, strict=False))


def substitute(annotation: Any, bound: Mapping[Any, Any]) -> Any:
    """With the type variables in `bound` filled in, at any depth. It may also hold `Self`."""
    if typing_objects.is_typevar(annotation):
        return bound.get(annotation, annotation)
    if typing_objects.is_self(annotation):
        return bound.get(typing.Self, annotation)
    origin = typing.get_origin(annotation)
    arguments = typing.get_args(annotation)
    filled: list[Any] = []
    for argument in arguments:
        if typing_objects.is_unpack(typing.get_origin(argument)):
            filled += bound.get(typing.get_args(argument)[0], [argument])
        else:
            filled.append(substitute(argument, bound))
    if tuple(filled) == arguments:
        return annotation
    generic: Any = typing.Union if is_union(annotation) else origin
    return generic[filled[0] if len(filled) == 1 else tuple(filled)]


class Items(NamedTuple):
    """What an annotation such as `list[int]` or `tuple[str, date]` says."""

    # The class to build, unless the value is known to have had another that the annotation allows.
    cls: type
    annotations: tuple[Any, ...]
    # Whether there is an annotation for each item, or one for all.
    fixed: bool


def items_of(annotation: Any) -> Items | None:
    """None if it is not that of a list, a tuple, a set or one of their abstract classes."""
    origin = class_of(annotation)
    arguments = typing.get_args(annotation)
    if not isinstance(origin, type) or origin not in _COLLECTIONS:
        return None
    if origin is tuple and arguments and ... not in arguments:
        return Items(tuple, arguments, fixed=True)
    return Items(_COLLECTIONS[origin], arguments[:1] or (Any,), fixed=False)


class Entries(NamedTuple):
    """What an annotation such as `dict[str, int]` says."""

    build: Callable[[dict[Any, Any]], Any]
    key: Any
    value: Any


def entries_of(annotation: Any) -> Entries | None:
    """None if it is not that of a mapping. A TypedDict is none, since its keys have types of their own."""
    origin = class_of(annotation)
    if not isinstance(origin, type) or not issubclass(origin, Mapping) or is_typeddict(origin):
        return None
    key, value, *_ = *typing.get_args(annotation), Any, Any
    if origin is defaultdict:
        factory = class_of(underlying(value))
        return Entries(partial(defaultdict, factory if callable(factory) and factory is not Any else None), key, value)
    return Entries(dict if inspect.isabstract(origin) else origin, key, value)
