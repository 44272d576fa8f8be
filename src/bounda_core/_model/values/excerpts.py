"""Users' values and errors as text of a bounded length and with no secrets, for messages and logs."""

from bounda_core._model.values.masking import hiding_personal, masked_repr
from bounda_core._model.values.secret_texts import SecretTexts

_LONGEST = 1000


def shorten(text: str, most: int = _LONGEST) -> str:
    if len(text) <= most:
        return text
    tail = most // 5
    return f"{text[: most - tail]}...({len(text) - most} more characters)...{text[-tail:]}"


def printable(text: str) -> str:
    """One line, with each control character, and each that hides or reorders text, spelled as Python would."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def brief(value: object, reveal: bool = False) -> str:
    """Like `repr`, but short and with secrets and personal fields masked, and it never raises."""
    try:
        return shorten(hiding_personal(masked_repr, value, reveal))
    except Exception as error:
        return f"<{type(value).__name__}, whose repr raised {type(error).__name__}>"


def error_text(error: BaseException, secrets: SecretTexts | None = None) -> str:
    """Its class, and its message if it has one. `secrets` are masked in that: by default, those near the error."""
    try:
        message = str(error)
    except Exception as other:
        message = f"<its str raised {type(other).__name__}>"
    if message:
        message = (secrets or SecretTexts.near(error)).mask(message)
    return f"{type(error).__name__}: {shorten(message, 4 * _LONGEST)}".removesuffix(": ")
