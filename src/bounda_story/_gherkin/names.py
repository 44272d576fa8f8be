"""Finding a name of the domain in the way a person writes it."""

import re
import unicodedata
from collections.abc import Iterable
from difflib import SequenceMatcher, get_close_matches
from typing import Generic, TypeVar

from bounda_story._gherkin.mistakes import Mistake

T = TypeVar("T")

QUOTED = r"""(?:"[^"]*"|'[^']*'|“[^”]*”|„[^“”]*[“”]|\u2018[^\u2019]*\u2019|«[^»]*»)"""


def folded(name: str) -> str:
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


def spoken(name: str) -> str:
    """`RequestTransfer` as "request transfer"."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|_+", " ", name).lower().strip()


class Names(Generic[T]):
    def __init__(self, what: str, entries: Iterable[tuple[str, T]], mistake: type[Mistake] = Mistake) -> None:
        self._what = what
        self._mistake = mistake
        self._entries: dict[str, list[tuple[str, T]]] = {}
        for name, value in entries:
            if (name, value) not in (alike := self._entries.setdefault(folded(name), [])):
                alike.append((name, value))

    def _matches(self, text: str) -> list[tuple[str, T]]:
        return self._entries.get(folded(text)) or self._entries.get(folded(re.sub(r"(?i)^the\s", "", text)), [])

    def __contains__(self, text: str) -> bool:
        return bool(self._matches(text))

    def find(self, text: str, line: int = 0) -> T:
        matches = self._matches(text)
        matches = [match for match in matches if match[0] == text] or matches
        if len(matches) == 1:
            return matches[0][1]
        if matches:
            rivals = " or ".join(name for name, _ in matches)
            raise self._mistake(f"{text!r} is ambiguous: the {self._what} could be {rivals}", line)
        raise self._mistake(f"there is no {self._what} named {text!r}. {self.suggestion(text)}", line)

    def suggestion(self, text: str) -> str:
        if near := get_close_matches(folded(text), self._entries, 1):
            name = self._entries[near[0]][0][0]
            return f"Did you mean {spoken(name)!r}{f' ({name})' * (name != spoken(name))}?"
        known = [spoken(name) for alike in self._entries.values() for name, _ in alike]
        return f"The choices are: {', '.join(known[:30])}" if known else "There is none at all"

    def likeness(self, text: str) -> float:
        """From 0 to 1, how near the text comes to any of the names."""
        return max((SequenceMatcher(None, folded(text), name).ratio() for name in self._entries), default=0)
