"""Users' values and errors as text of a bounded length, for messages and logs."""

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


def brief(value: object) -> str:
    """Like `repr`, but short, and it never raises."""
    try:
        return shorten(repr(value))
    except Exception as error:
        return f"<{type(value).__name__}, whose repr raised {type(error).__name__}>"


def error_text(error: BaseException) -> str:
    """Its class, and its message if it has one."""
    try:
        message = str(error)
    except Exception as other:
        message = f"<its str raised {type(other).__name__}>"
    return f"{type(error).__name__}: {shorten(message, 4 * _LONGEST)}".removesuffix(": ")
