"""A handler's exception as text that any store can keep."""

import linecache
import sys
import traceback
from functools import lru_cache

from bounda_core._model.excerpts import error_text, shorten

_LONGEST = 10_000


def stored_error(error: BaseException) -> str:
    return _storable(error_text(error))


def stored_traceback(error: BaseException) -> str:
    """All that Python would print before the error's own line, without the runtime's frames above the handler.

    In an outage thousands of deliveries fail at one line, so they share this text and the work of making it.
    """
    frames: list[tuple[str, int, str]] = []
    for frame, line in traceback.walk_tb(error.__traceback__):
        if frames or not str(frame.f_globals.get("__name__")).startswith(("bounda_core.", "bounda_story.")):
            frames.append((frame.f_code.co_filename, line, frame.f_code.co_name))
    text = _frames(tuple(frames))
    if isinstance(error, BaseExceptionGroup):
        members = "".join(line for member in error.exceptions for line in traceback.format_exception(member))
        text = f"{members}\nThose exceptions were raised together:\n\n{text}"
    if cause := error.__cause__ or (None if error.__suppress_context__ else error.__context__):
        text = f"{''.join(traceback.format_exception(cause))}\nThat exception led to this one:\n\n{text}"
    return sys.intern(_storable(shorten(text, _LONGEST)))


@lru_cache(maxsize=256)
def _frames(frames: tuple[tuple[str, int, str], ...]) -> str:
    lines = traceback.format_list([(*frame, linecache.getline(frame[0], frame[1]).strip()) for frame in frames])
    return "".join(["Traceback (most recent call last):\n", *lines]) if lines else ""


def _storable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
