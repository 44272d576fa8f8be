"""Whatever the core logs, users' text in it cannot start a line or steer a terminal."""

import logging

from bounda_core._model.values.excerpts import printable
from bounda_core._model.values.tracebacks import traceback_text


def make_harmless(record: logging.LogRecord) -> bool:
    """A filter rather than a formatter, so that it holds for whichever log handlers the user has set up."""
    message = record.getMessage()
    # Otherwise the template stays, since error trackers group records by it.
    if not message.isprintable():
        record.msg = printable(message)
        record.args = ()
    error = record.exc_info[1] if record.exc_info else None
    if error is not None:
        # `logging.Formatter` prints this text, if there is one, and does not format `exc_info` again.
        record.exc_text = traceback_text(error).removesuffix("\n")
    return True
