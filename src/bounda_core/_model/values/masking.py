"""What counts as a secret, and values without theirs.

A secret is one of pydantic's `Secret` types, or whatever a field with `repr=False` holds. All that shows a user's value
asks this file, so a new kind of secret is added to `secret_fields` and nowhere else. `secret_texts.py` finds the
secrets that a handler has copied into text.

A field that is marked `Personal` is a secret only inside `hiding_personal`. All that the core and the command line say
is worded there, and a story's own words are not, since its data is made up and a failing check must show it.
"""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from functools import lru_cache
from itertools import islice
from types import MappingProxyType
from typing import Any, Final, NamedTuple, TypeVar

from bounda_core._model.values.equality import has_own_equality
from bounda_core._model.values.marks import marks_of, typed_dicts_in
from bounda_core._model.values.shapes import shape_of

T = TypeVar("T")

MASK: Final = "***"

_SCALARS = frozenset({str, bytes, int, float, bool, type(None)})
_MAPPINGS = (dict, MappingProxyType)
_COLLECTIONS = (list, tuple, set, frozenset, deque)
_BRACKETS: dict[type, str] = {list: "[]", tuple: "()", set: "{}"}
_OUR_PACKAGES = ("bounda_core.", "bounda_story.")
# Our classes that carry a user's values. The others lead to the whole app and its store.
_OUR_ENVELOPES = ("Recorded", "Timer", "Receipt", "Failure", "BlockingFailure")


class _Verbatim:
    """Stands for a value, and is shown as this text."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __repr__(self) -> str:
        return self._text


HIDDEN: Final = _Verbatim(MASK)


class _Kind(NamedTuple):
    is_secret: bool
    is_ours: bool
    secret_fields: frozenset[str]
    # Those, and the fields that are personal.
    private_fields: frozenset[str]


def _kind_of(cls: type) -> _Kind:
    # pydantic is no dependency, and nobody has its secrets without having imported it.
    pydantic = sys.modules.get("pydantic.types")
    secret_types = tuple(getattr(pydantic, name, ()) for name in ("SecretStr", "SecretBytes", "Secret"))
    is_ours = str(cls.__module__).startswith(_OUR_PACKAGES)
    shape = shape_of(cls)
    # Our own classes leave a field out of their `repr` only to keep that short.
    fields = shape.fields if shape and not is_ours else ()
    hidden = frozenset(field.name for field in fields if not field.shown)
    personal = [*marks_of(cls).by_field, *typed_dicts_in(cls)] if fields else []
    return _Kind(issubclass(cls, secret_types), is_ours, hidden, hidden.union(personal))


_kind: Callable[[type], _Kind] = lru_cache(maxsize=4096)(_kind_of)


_hides_personal: ContextVar[bool] = ContextVar("hides_personal", default=False)


def hiding_personal(work: Callable[..., T], /, *arguments: Any) -> T:
    """While `work` runs, the fields that are marked `Personal` are secrets too."""
    token = _hides_personal.set(True)
    try:
        return work(*arguments)
    finally:
        _hides_personal.reset(token)


def secret_fields(cls: type) -> frozenset[str]:
    """The names of the fields whose values must not be shown."""
    kind = _kind(cls)
    return kind.private_fields if _hides_personal.get() else kind.secret_fields


def _hidden_in(value: object) -> list[str]:
    """A personal field that is None shows that, since it is how an operator sees that it was forgotten."""
    always = _kind(type(value)).secret_fields
    return [name for name in secret_fields(type(value)) if name in always or getattr(value, name, None) is not None]


def is_secret(value: object) -> bool:
    """Whether it is a secret wherever it stands, as a `SecretStr` is."""
    return _kind(type(value)).is_secret


def parts_of(value: Any) -> Iterable[Any]:
    """What it holds. It goes by `type`, since `isinstance` would wake a lazy proxy, and it asks no store for rows."""
    cls = type(value)
    if cls in _SCALARS or (_kind(cls).is_ours and cls.__name__ not in _OUR_ENVELOPES):
        return ()
    if shape := shape_of(cls):
        return shape.values(value).values()
    if issubclass(cls, _MAPPINGS):
        return [*value.keys(), *value.values()]
    if issubclass(cls, _COLLECTIONS):
        return [*value]
    if issubclass(cls, BaseException):
        return value.args  # type: ignore[no-any-return]
    if has_own_equality(cls) and not issubclass(cls, type):
        # The instance's dict, or that and its slots.
        state: Any = object.__getstate__(value)
        return [item for part in (state if type(state) is tuple else [state]) if part for item in part.values()]
    return ()


def secrets_in(values: Iterable[object], most: int = sys.maxsize) -> Iterator[object]:
    """Each secret in these values, at any depth, the nearest first. It looks at no more than `most` of their parts."""
    pending = deque(values)
    # The values are kept, so that no id is used again.
    seen: dict[int, object] = {}
    for _ in range(most):
        if not pending:
            return
        value = pending.popleft()
        cls = type(value)
        if cls in _SCALARS or id(value) in seen:
            continue
        seen[id(value)] = value
        if _kind(cls).is_secret:
            yield value
            continue
        try:
            secrets = [getattr(value, name, None) for name in _hidden_in(value)]
            # One long list must not use up all of `most`.
            pending.extend(islice(parts_of(value), most // 10))
        except Exception:  # A broken value must not hide the failure that is being told.
            continue
        yield from secrets


def holds_secret(value: object) -> bool:
    return any(True for _ in secrets_in([value]))


def masked_fields(value: object) -> dict[str, object]:
    """Its fields as they may be shown. A secret that is in one of them, and is not the whole field, is still there."""
    cls = type(value)
    shape = shape_of(cls)
    assert shape is not None
    values = shape.values(value)
    hidden = _hidden_in(value)
    for field in shape.fields:
        if field.name in values and field.name in hidden:
            values[field.name] = HIDDEN
        elif not field.shown:
            values.pop(field.name, None)
    # With attrs, `repr=` may be a function, such as one that keeps only the last digits of a card's number.
    for attribute in getattr(cls, "__attrs_attrs__", ()):
        if callable(attribute.repr) and attribute.name in values and attribute.name not in hidden:
            try:
                values[attribute.name] = _Verbatim(attribute.repr(values[attribute.name]))
            except Exception:  # It was not written for a story's wildcard.
                values[attribute.name] = HIDDEN
    return values


def masked_repr(value: object, reveal: bool = False) -> str:
    """Like `repr`, with the mask for each secret, whatever `__repr__` its class has. With `reveal`, it has them all."""
    return _spell(value, reveal, ())


def _spell(value: Any, reveal: bool, around: tuple[int, ...]) -> str:
    if not holds_secret(value):
        return repr(value)
    if id(value) in around:
        return "..."
    cls = type(value)

    def spell(part: object) -> str:
        return _spell(part, reveal, (*around, id(value)))

    if is_secret(value):
        return f"{cls.__name__}({spell(value.get_secret_value()) if reveal else MASK})"
    if shape := shape_of(cls):
        fields = shape.values(value) if reveal else masked_fields(value)
        return f"{cls.__name__}({', '.join(f'{name}={spell(part)}' for name, part in fields.items())})"
    if issubclass(cls, _MAPPINGS):
        text = "{" + ", ".join(f"{spell(key)}: {spell(part)}" for key, part in value.items()) + "}"
        return text if cls is dict else f"{cls.__name__}({text})"
    text = ", ".join(map(spell, parts_of(value)))
    if cls in _BRACKETS:
        comma = "," if cls is tuple and len(value) == 1 else ""
        return f"{_BRACKETS[cls][0]}{text}{comma}{_BRACKETS[cls][1]}"
    return f"{cls.__name__}([{text}])" if issubclass(cls, _COLLECTIONS) else f"{cls.__name__}({text})"


def masked_data(data: Any, value: object) -> Any:
    """The JSON that this value was stored as, with the mask for each part that has a secret, or may have one."""
    if not holds_secret(value):
        return data
    cls = type(value)
    shape = shape_of(cls)
    if shape and isinstance(data, dict):
        fields = shape.values(value)
        known = fields.keys() - _hidden_in(value)
        return {name: masked_data(part, fields[name]) if name in known else MASK for name, part in data.items()}
    if isinstance(value, list | tuple) and isinstance(data, list) and len(data) == len(value):
        return [*map(masked_data, data, value)]
    return MASK
