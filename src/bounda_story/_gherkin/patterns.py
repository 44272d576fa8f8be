"""The list of sentences, and what reading any of them takes."""

import re
from collections.abc import Callable
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

from bounda_story._gherkin import tables
from bounda_story._gherkin.document import Sentence
from bounda_story._gherkin.mistakes import Mistake
from bounda_story._gherkin.names import QUOTED, Names
from bounda_story._story.story import Story

NAME = r"""[^"“„«]+?"""


class Exact(NamedTuple):
    """A part of a `then`, a `scheduled` or a `called`. Consecutive ones for one instance or service make one step."""

    step: str
    subject: Any
    messages: list[Any]
    at: datetime | None


Action = Callable[[Story], object]
Meaning = Action | Exact
Reader = TypeVar("Reader", bound=Callable[..., Meaning])


class Pattern(NamedTuple):
    regex: re.Pattern[str]
    # It takes the vocabulary, the sentence and the groups. It resolves names first, and data after that.
    reader: Callable[..., Meaning]
    # Offered as the nearest match. {a} is an instance, {c} a command, {e} an event, {r} a rejection, {q} a query,
    # {k} a context key, {h} a handler, {s} a service and {m} its method.
    examples: tuple[str, ...]
    # Whether an ordinary description can have this shape, as "the van is parked" has that of "{h} is parked".
    fits_prose: bool


# In the order of definition. Of two that match a sentence, the first reads it.
PATTERNS: list[Pattern] = []


def reads(pattern: str, *examples: str, fits_prose: bool = False) -> Callable[[Reader], Reader]:
    def add(reader: Reader) -> Reader:
        PATTERNS.append(Pattern(re.compile(pattern, re.IGNORECASE), reader, examples, fits_prose))
        return reader

    return add


def checked(parse: Callable[[str], Any], text: str) -> Any:
    try:
        return parse(text[1:-1] if re.fullmatch(QUOTED, text) else text)
    except ValueError as error:
        raise Mistake(str(error)) from None


def plain(sentence: Sentence, meaning: Meaning) -> Meaning:
    tables.refuse_data(sentence)
    return meaning


def classes(what: str, found: Any) -> Names[Any]:
    return Names(what, [(cls.__name__, cls) for cls in found])
