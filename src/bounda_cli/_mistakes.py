"""What the operator got wrong, and the wording of the one line that says so."""

import re
import traceback
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

_MOST_CHOICES = 12
_IN_A_URL = re.compile(r"(:/+[^:/\s]*:)\S*(@)")
# One argument is one URL, so there the password may hold spaces too.
_IN_AN_ARGUMENT = re.compile(r"(:/+[^:/]*:).*(@)", re.DOTALL)
_AS_A_SETTING = re.compile(r"(password\s*=\s*)(?:'[^']*'|[^\s&]+)", re.IGNORECASE)


class Mistake(Exception):
    """The command cannot be done, and has changed nothing."""


def choices(wrong: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest of the known names, or else lists them."""
    names = sorted(set(known))
    by_case = {name.casefold(): name for name in names}
    if near := get_close_matches(wrong.casefold(), by_case, 1, 0.75):
        return f"Did you mean {by_case[near[0]]}?"
    more = f" and {len(names) - _MOST_CHOICES} more" if len(names) > _MOST_CHOICES else ""
    return f"It has {', '.join(names[:_MOST_CHOICES]) or 'none'}{more}."


def place_of(error: BaseException | None) -> str:
    """Where the user's code raised it, to go at the end of a line. Empty if none of that code was running."""
    places = [
        f" (at {frame.f_code.co_filename}:{line})"
        for frame, line in traceback.walk_tb(error.__traceback__ if error else None)
        if not str(frame.f_globals.get("__name__")).startswith(("bounda_", "importlib"))
        and not frame.f_code.co_filename.startswith("<")
    ]
    return places[-1] if places else ""


def without_passwords(text: str, arguments: Sequence[str] = ()) -> str:
    """A URL can land in any message: as an argument too many, say, or in an exception of the user's module."""
    for argument in arguments:
        hidden = _IN_AN_ARGUMENT.sub(r"\1***\2", argument)
        text = text.replace(argument, hidden).replace(repr(argument), repr(hidden))
    return _AS_A_SETTING.sub(r"\1***", _IN_A_URL.sub(r"\1***\2", text))
