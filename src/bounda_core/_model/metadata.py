"""The metadata of a command, which its events carry and all that they cause inherits.

Inside the runtime it is JSON text. That cannot be changed, and is handed on without being read.
"""

import json
from collections.abc import Mapping
from typing import Final

Metadata = Mapping[str, str]

NO_METADATA: Final = ""
# In bytes of JSON: what one call may give, and what it may have together with what it inherits. The second is higher
# so that a caller who uses up the first cannot make a reaction fail that adds a key.
_MOST_GIVEN = 8_192
_MOST_IN_ALL = 32_768


def read_metadata(text: str) -> dict[str, str]:
    return json.loads(text) if text else {}


def add_metadata(inherited: str, given: Metadata) -> str:
    """A key that both have gets the value given."""
    _check(given)
    if not given:
        return inherited
    text = _as_json({**read_metadata(inherited), **given})
    if len(text) > _MOST_IN_ALL:
        raise ValueError(
            f"With what it inherits, this metadata has {len(text):,} bytes as JSON, and the limit is {_MOST_IN_ALL:,}. "
            "Let each step of a chain set the same keys, rather than add new ones."
        )
    return text


def _check(given: Metadata) -> None:
    # No error shows a value, since headers that are passed on whole may hold a token.
    if not isinstance(given, Mapping):
        raise TypeError(f"metadata= takes a mapping from text to text, not {type(given).__name__}.")
    characters = 0
    for key, value in given.items():
        if not isinstance(key, str):
            raise TypeError(f"The keys of metadata= must be text, not {type(key).__name__}. Convert them with str().")
        if not isinstance(value, str):
            raise TypeError(
                f"The values of metadata= must be text, but that of {key[:80]!r} is {type(value).__name__}. "
                "Convert it with str(), or leave the key out."
            )
        characters += len(key) + len(value)
        if characters > _MOST_GIVEN:
            break
    if characters > _MOST_GIVEN or len(_as_json(dict(given))) > _MOST_GIVEN:
        raise ValueError(
            f"metadata= may have at most {_MOST_GIVEN:,} bytes as JSON, since it is copied to every event that the "
            "command leads to. Put large values in the command."
        )


def _as_json(metadata: dict[str, str]) -> str:
    return json.dumps(metadata, separators=(",", ":"), sort_keys=True)
