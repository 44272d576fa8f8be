"""Where code can keep state outside its objects: on classes, and in the globals that functions name."""

import dis
import functools
import os
import sys
import types
from enum import Enum
from typing import Any, NamedTuple

from bounda_core import Command, Event, Rejection

# What these keep between calls is caches and registries, which change no answer.
_TOOLS = frozenset(
    {
        *("bounda_core", "bounda_story", "attr", "attrs", "pydantic", "pydantic_core", "typing_extensions"),
        *("pytest", "_pytest", "hypothesis", "freezegun"),
    }
)
_GLOBAL_OPERATIONS = frozenset({"LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME"})
# With one of these, code can get at a global without naming it.
_DYNAMIC = frozenset({"globals", "eval", "exec", "__import__", "import_module"})
_STANDARD_LIBRARY = os.path.dirname(os.__file__)
_GENERATED = frozenset({"__init__", "__repr__", "__eq__", "__ne__", "__hash__", "__setattr__", "__delattr__"})
_DESCRIPTORS = (types.MemberDescriptorType, types.GetSetDescriptorType)


class Global(NamedTuple):
    namespace: dict[str, Any]
    name: str

    def value(self) -> Any:
        """`...` while it is not assigned."""
        return self.namespace.get(self.name, ...)


class _Names(NamedTuple):
    globals: tuple[str, ...]
    # Those of attributes too, which may be another module's globals.
    all: tuple[str, ...]
    is_dynamic: bool


def may_keep_state(module: object) -> bool:
    """Whether the module of this name is neither Python's own nor a tool's."""
    package = str(module).partition(".")[0]
    if package not in sys.stdlib_module_names:
        return package not in _TOOLS
    # A module of the user's may have taken the name, as `mailbox` or `calendar`.
    file = getattr(sys.modules.get(package), "__file__", None)
    return file is not None and file.endswith(".py") and not file.startswith(_STANDARD_LIBRARY)


def is_users_class(cls: type) -> bool:
    return may_keep_state(cls.__module__) and not issubclass(cls, Enum | Command | Event | Rejection)


def is_users_function(function: types.FunctionType) -> bool:
    # attrs and dataclasses write methods, and may give them the globals of the class's module.
    is_generated = function.__code__.co_filename.startswith("<") and function.__name__ in _GENERATED
    return not is_generated and may_keep_state(function.__globals__.get("__name__"))


def class_attributes(cls: type) -> dict[str, object]:
    """Of the special names, only the methods that somebody wrote."""
    found = {}
    for name, value in vars(cls).items():
        if name.startswith("__") and name.endswith("__"):
            function = getattr(value, "__func__", value) if type(value) in (staticmethod, classmethod) else value
            if (type(function) is types.FunctionType and is_users_function(function)) or name == "__call__":
                found[name] = value
        elif not name.startswith("_abc_") and name != "model_config" and not isinstance(value, _DESCRIPTORS):
            found[name] = value
    return found


@functools.lru_cache(maxsize=4096)
def methods_of_enum(cls: type) -> tuple[object, ...]:
    """Its members are constants, but a method that the user wrote may name a global."""
    held = [value for base in cls.__mro__ if may_keep_state(base.__module__) for value in vars(base).values()]
    functions = [value.fget if type(value) is property else getattr(value, "__func__", value) for value in held]
    return tuple(it for it in functions if type(it) is types.FunctionType and is_users_function(it))


def globals_named_by(function: types.FunctionType) -> list[Global] | None:
    """None if it may use one that cannot be told from its code."""
    names = _names_in(function.__code__)
    if names.is_dynamic:
        return None
    found = [Global(function.__globals__, name) for name in names.globals]
    modules = set()
    # The list grows on the way, for `package.module.SENT`.
    for place in found:
        module = place.value()
        if type(module) is types.ModuleType and module not in modules and may_keep_state(module.__name__):
            modules.add(module)
            found += [Global(vars(module), name) for name in names.all if not name.startswith("__")]
    return [place for place in found if type(place.value()) is not types.ModuleType or place.value() not in modules]


def globals_of(module: types.ModuleType) -> list[Global]:
    return [Global(vars(module), name) for name in vars(module) if not name.startswith("__")]


@functools.lru_cache(maxsize=4096)
def _names_in(code: types.CodeType) -> _Names:
    inner = [_names_in(constant) for constant in code.co_consts if isinstance(constant, types.CodeType)]
    instructions = list(dis.get_instructions(code))
    globals = [one.argval for one in instructions if one.opname in _GLOBAL_OPERATIONS]
    # What it imports when it runs may not be loaded yet.
    imports = any(one.opname == "IMPORT_NAME" and may_keep_state(one.argval) for one in instructions)
    uses_modules = "sys" in globals and "modules" in code.co_names
    is_dynamic = imports or uses_modules or "import_module" in code.co_names or not _DYNAMIC.isdisjoint(globals)
    return _Names(
        tuple(dict.fromkeys([*globals, *[name for names in inner for name in names.globals]])),
        tuple(dict.fromkeys([*code.co_names, *[name for names in inner for name in names.all]])),
        is_dynamic or any(names.is_dynamic for names in inner),
    )
