"""How a class in a domain's `types` is spelled: as its own two functions say."""

import json
from typing import Any

from bounda_core._codec.misfits import Misfit
from bounda_core._codec.scalars import Spelling
from bounda_core._codec.spellings import to_text
from bounda_core._model.declarations.signatures import name_of
from bounda_core._model.values.equality import has_own_equality, same_value
from bounda_core._model.values.excerpts import brief, error_text
from bounda_core._model.values.registered import Registered


def registered(entry: Registered) -> Spelling:
    cls, to_json, from_json = entry
    name = cls.__name__
    mend = f"Give {name} an entry in types= whose second function undoes the first."

    def write(value: Any) -> Any:
        if not isinstance(value, cls):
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
            reason = f"{name_of(from_json)}, which is to read a {name}, raised {error_text(error)} on {brief(data)}"
            raise Misfit(reason, error=error, remedy=mend) from None

    return Spelling(write, read)
