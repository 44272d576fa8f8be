"""From `package.module:name` to the user's app."""

import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, redirect_stdout
from typing import Any

from bounda_cli._mistakes import Mistake, place_of
from bounda_cli._terminal import note
from bounda_core import App, Domain, StoreError
from bounda_core._operator import Operator, error_text, looking

_FORM = "package.module:name, where name is an App or a function that returns one"
IN_MEMORY = "The app has no store=, or one in memory, so it shares nothing with any other process."


@contextmanager
def visiting(name: str | None, while_loading: AbstractContextManager[None] | None = None) -> Iterator[App]:
    """The app, on a store that is not made, migrated or told of its handlers. It neither dispatches nor sends."""
    # What the module prints must not end up in the JSON.
    with looking() as withheld, redirect_stdout(sys.stderr), while_loading or nullcontext():
        try:
            app = load(name)
        except Mistake as mistake:
            if not withheld:
                raise
            raise Mistake(f"{str(mistake).removesuffix('.')}. {_left_undone(withheld)}") from mistake.__cause__
    with app:
        yield app
    if withheld:
        note(f"bounda: {_left_undone(withheld)}")
    if Operator(app).in_memory:
        note(f"bounda: {IN_MEMORY}")


def _left_undone(verbs: list[str]) -> str:
    return (
        f"Loading the app called {' and '.join(dict.fromkeys(verbs))}, which did nothing: only 'bounda worker' lets "
        "the module write. Move that out of the module's import, and out of the function that makes the app."
    )


def load(name: str | None) -> App:
    if not (name := (name or "").strip()):
        raise Mistake(f"Name the app with --app or BOUNDA_APP, as {_FORM}.")
    module_name, _, path = name.partition(":")
    if module_name.endswith(".py") and os.path.isfile(module_name):
        dotted = os.path.relpath(module_name).removesuffix(".py").replace(os.sep, ".")
        raise Mistake(f"--app takes a module, not a file. Write {dotted.lstrip('.')}:{path or 'name'}.")
    if not all(module_name.split(".")) or "/" in name or not all(part.isidentifier() for part in path.split(".")):
        raise Mistake(f"{name!r} does not name an app. Write {_FORM}.")
    found = _attribute(_import(module_name), module_name, path)
    is_function = callable(found)
    if is_function:
        with _users_code(f"Calling {name}"):
            found = found()
    if not isinstance(found, App):
        what = "None" if found is None else f"of the class {type(found).__name__}"
        remedy = "Give it a store, with App(domain, store=...)." if isinstance(found, Domain) else f"Write {_FORM}."
        raise Mistake(f"{f'What {name} returns' if is_function else name} is {what}, not an App. {remedy}")
    return found


def _import(name: str) -> object:
    # A script's path starts with the script's own folder, not with the current one.
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    with _users_code(f"Importing {name}"):
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):  # The module is there, and lacks one of its own imports.
                raise
            raise Mistake(f"There is no module {error.name} in {os.getcwd()} or among the installed ones.") from None


def _attribute(module: object, module_name: str, path: str) -> Any:
    found = module
    for part in path.split("."):
        with _users_code(f"Reading {module_name}:{path}"):
            if not hasattr(found, part):
                apps = [name for name, value in vars(module).items() if isinstance(value, App)]
                remedy = f"Did you mean {module_name}:{apps[0]}?" if apps else f"Write {_FORM}."
                file = getattr(module, "__file__", None)
                raise Mistake(f"The module {module_name}{f' ({file})' if file else ''} has no {path}. {remedy}")
            found = getattr(found, part)
    return found


@contextmanager
def _users_code(doing: str) -> Iterator[None]:
    try:
        yield
    except (Mistake, StoreError):
        raise
    except (Exception, SystemExit) as error:
        raise Mistake(f"{doing} raised {error_text(error)}{place_of(error)}") from error
