"""People's own words, in any language, as lines that cannot steer a terminal."""

import unicodedata

from bounda_core._model.values.excerpts import printable, shorten
from bounda_story._story.failure import capped

_LONGEST_LINE = 2000
_MOST_LINES = 100

# Python does not count these as printable, but Persian, Hebrew, Hindi, Thai and emoji are written with them.
_PART_OF_WRITING = "\u00ad\u200b\u200c\u200d\u200e\u200f"


def words(text: str) -> str:
    text = shorten(text, _LONGEST_LINE)
    if text.isprintable():
        return text
    return "".join(c if c in _PART_OF_WRITING or unicodedata.category(c) == "Zs" else printable(c) for c in text)


def lines(text: str) -> list[str]:
    return [words(line.expandtabs(4).rstrip()) for line in capped(text.splitlines(), _MOST_LINES)]
