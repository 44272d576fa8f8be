"""The JSON of a cell or a doc string."""

import json
import re
from decimal import Decimal
from typing import Any

from bounda_story._gherkin.mistakes import DataMistake

# Reading, comparing and showing a value each take several frames of Python's stack for one level.
DEEPEST = 100

# A string may be left open, or the search would start again at each quote inside it.
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]', re.DOTALL)
_STEPS = {"[": 1, "{": 1, "]": -1, "}": -1}


class TooDeep(DataMistake):
    """Unlike other text that is not JSON, this is never taken as plain text instead."""


def parse_json(text: str) -> Any:
    """A fraction is a Decimal, so that no digit is lost before its annotation is known."""
    _check_depth(text)
    try:
        return json.loads(text, parse_float=Decimal, object_pairs_hook=_without_repeats)
    except ValueError as error:
        raise DataMistake(f"{text[:80]!r} is not JSON: {error}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a key is given twice")
    return found


def _check_depth(text: str) -> None:
    if not text.lstrip().startswith(("[", "{")):
        return
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(text):
        depth += _STEPS.get(token[0], 0)
        if depth > DEEPEST:
            raise TooDeep(
                f"this JSON is nested more than {DEEPEST} levels deep. Build the value in a sentence of your own"
            )
