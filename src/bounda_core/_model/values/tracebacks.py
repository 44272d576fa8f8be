"""Tracebacks that are safe to log and to store.

Python's own would print an exception's message as it is, so users' text in it could start a line, steer a terminal or
give a secret away. Here each message and each note is one masked line, behind words of ours.
"""

import traceback
from collections.abc import Iterator

from bounda_core._model.values.excerpts import error_text, printable, shorten
from bounda_core._model.values.secret_texts import SecretTexts

HEADING = "Traceback (most recent call last):\n"

_MOST_EXCEPTIONS = 50


def traceback_text(error: BaseException) -> str:
    secrets = SecretTexts.near(error)
    return "".join(_whole(error, secrets, set()))


def what_led_to(error: BaseException, secrets: SecretTexts) -> str:
    """All that comes before the error's own frames: its cause, and the members of a group."""
    return "".join(_before(error, secrets, {id(error)}))


def _whole(error: BaseException, secrets: SecretTexts, seen: set[int]) -> Iterator[str]:
    if id(error) in seen or len(seen) >= _MOST_EXCEPTIONS:
        yield "...\n"
        return
    seen.add(id(error))
    yield from _before(error, secrets, seen)
    if error.__traceback__:
        yield HEADING
        yield printable_lines("".join(traceback.format_tb(error.__traceback__)))
    yield printable(error_text(error, secrets)) + "\n"
    notes = getattr(error, "__notes__", None)
    for note in notes if isinstance(notes, list) else ():
        if isinstance(note, str):
            yield f"Note: {printable(shorten(secrets.mask(note)))}\n"


def _before(error: BaseException, secrets: SecretTexts, seen: set[int]) -> Iterator[str]:
    cause = error.__cause__
    if cause is None and not error.__suppress_context__:
        cause = error.__context__
    if cause is not None:
        yield from _whole(cause, secrets, seen)
        yield "\nThat exception led to this one:\n\n"
    if isinstance(error, BaseExceptionGroup):
        for member in error.exceptions[:_MOST_EXCEPTIONS]:
            yield from _whole(member, secrets, seen)
        yield "\nThose exceptions were raised together:\n\n"


def printable_lines(text: str) -> str:
    """Only for text whose line breaks are not a user's."""
    return "\n".join(map(printable, text.split("\n")))
