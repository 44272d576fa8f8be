"""What is wrong with a value or its JSON, and where in it."""

from bounda_core._codec.quoting import Withheld
from bounda_core._model.values.excerpts import shorten


class Misfit(Exception):
    """`error` is what a constructor, a validator or a library raised, if the reason is theirs.

    It has a `remedy` if the usual one would mislead.
    """

    def __init__(self, reason: str, path: str = "", error: Exception | None = None, remedy: str = "") -> None:
        super().__init__(reason)
        self.reason = reason
        self.path = path
        self.error = error
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.reason} @ ${shorten(self.path, 200)}"


def misfit(error: Exception, step: str = "") -> Exception:
    """The error as seen from one level further out. `step` leads from there to where it arose."""
    if isinstance(error, RecursionError):
        return error
    if isinstance(error, Misfit):
        return Misfit(error.reason, step + error.path, error.error, error.remedy)
    if isinstance(error, Withheld):
        return Misfit(str(error), step, error)
    # The validators of attrs put the field and the value after their message.
    message = error.args[0] if len(error.args) > 1 and isinstance(error.args[0], str) else str(error)
    if not (message and type(error) in (ValueError, TypeError)):
        message = f"{type(error).__name__}: {error}".removesuffix(": ")
    # A traceback prints its cause in full, and a message may quote the whole value.
    is_short = shorten(str(error)) == str(error)
    return Misfit(shorten(message), step, error if is_short else None)


def secret_misfit(error: Exception, what: str, step: str = "") -> Exception:
    """As `misfit`, without the reason, the rest of the path and the cause, any of which may quote the value."""
    if isinstance(error, RecursionError):
        return error
    remedy = error.remedy if isinstance(error, Misfit) else ""
    return Misfit(f"the secret value of {what} does not fit its type", step, None, remedy)
