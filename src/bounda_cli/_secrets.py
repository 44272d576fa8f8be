"""Stored messages as the command line shows them: with their secrets masked, unless `--reveal` was given."""

import json
from typing import Any

from bounda_core._operator import MASK, Unreadable, brief, holds_secret, masked_data, shorten

_LONGEST_DATA = 200


def message_text(message: object, reveal: bool) -> str:
    if not isinstance(message, Unreadable):
        return brief(message, reveal)
    data = str(message.data) if reveal else json.dumps(_only_names(message.data), separators=(",", ":"))
    return f"<{message.name}, stored as {shorten(data, _LONGEST_DATA)}>"


def stored_data(text: str, message: object, is_current: bool, reveal: bool) -> Any:
    """The JSON of a message. `is_current` says that it was stored at the version which its class has now."""
    if reveal:
        return json.loads(text)
    # With no class for this version, nothing says which of its fields are the secret ones.
    if isinstance(message, Unreadable) or (not is_current and holds_secret(message)):
        return _only_names(text)
    return masked_data(json.loads(text), message)


def _only_names(text: Any) -> Any:
    try:
        data = json.loads(text)
    except (TypeError, ValueError):
        return MASK
    return dict.fromkeys(data, MASK) if isinstance(data, dict) else MASK
