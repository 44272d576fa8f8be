"""How a class in a domain's `types` is spelled: as its own two functions say."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

from bounda_core._codec.misfits import Misfit, secret_misfit
from bounda_core._codec.quoting import holds_a_secret, quoted, unless_it_quotes
from bounda_core._codec.scalars import Spelling
from bounda_core._codec.spellings import to_text
from bounda_core._model.declarations.signatures import name_of
from bounda_core._model.values.equality import has_own_equality, same_value
from bounda_core._model.values.excerpts import brief, error_text
from bounda_core._model.values.pydantic_models import is_only_an_annotation
from bounda_core._model.values.registered import Registered


def registered(entry: Registered) -> Spelling:
    spelling = _by_its_functions(entry)
    if not holds_a_secret(entry.cls):
        return spelling
    return Spelling(*(partial(_secretly, function, entry.cls.__name__) for function in spelling))


def _secretly(function: Callable[[Any], Any], name: str, given: Any) -> Any:
    try:
        return function(given)
    except Exception as error:
        raise secret_misfit(error, f"a {name}") from None


def _by_its_functions(entry: Registered) -> Spelling:
    cls, to_json, from_json = entry
    name = cls.__name__
    mend = f"Give {name} an entry in types= whose second function undoes the first."

    def write(value: Any) -> Any:
        if not isinstance(value, cls) and not is_only_an_annotation(cls):
            raise Misfit(f"{brief(value)} is not a {name}")
        try:
            data = to_json(value)
        except Exception as error:
            reason = f"{name_of(to_json)}, which is to write a {name}, raised {error_text(error)}"
            raise Misfit(reason, error=error, remedy=mend) from None
        try:
            data = json.loads(to_text(data))
        except (TypeError, ValueError):
            remedy = f"In types=, the first function for {name} must return text, a number, a list or a dict of those."
            raise Misfit(f"{name_of(to_json)} gave {brief(data)}, which is not JSON", remedy=remedy) from None
        # From a copy, since the function may take apart what it is given.
        if not same_value(value, back := read(json.loads(to_text(data)))):
            remedy = mend if has_own_equality(type(value)) else f"{name} is in types=, so give it an __eq__."
            raise Misfit(f"{brief(value)} is written as {brief(data)}, which reads as {brief(back)}", remedy=remedy)
        return data

    def read(data: Any) -> Any:
        try:
            return from_json(data)
        except Exception as error:
            # An object may have been stored by its fields, some of them secrets, before the class was registered.
            cause = unless_it_quotes(error, data) if isinstance(data, dict) else error
            reason = f"{name_of(from_json)}, which is to read a {name}, raised {error_text(cause)} on {quoted(data)}"
            raise Misfit(reason, error=cause, remedy=mend) from None

    return Spelling(write, read)
