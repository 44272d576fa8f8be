"""Which meaning a sentence has: the team's own if there is one, and otherwise the built-in one."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher, get_close_matches
from typing import Any

from bounda_core._model.declarations.signatures import name_of
from bounda_core._model.values.annotations import signature_of
from bounda_core._model.wiring.wiring import Wiring
from bounda_story._gherkin import edge, tables  # noqa: F401 - importing `edge` adds its sentences
from bounda_story._gherkin.document import Prose, Sentence
from bounda_story._gherkin.mistakes import DataMistake, Mistake
from bounda_story._gherkin.names import QUOTED
from bounda_story._gherkin.patterns import Action, Meaning
from bounda_story._gherkin.sentences import Vocabulary
from bounda_story._gherkin.steps import Definition, Steps, definitions_of
from bounda_story._story.story import Story

__tracebackhide__ = True

# Patterns backtrack, and no sentence that a person would read comes near this.
_LONGEST_SENTENCE = 2000


class Interpreter:
    def __init__(self, wiring: Wiring, steps: Steps) -> None:
        self._vocabulary = Vocabulary(wiring)
        self._definitions = definitions_of(steps)

    def meaning(self, sentence: Sentence) -> Meaning:
        if len(sentence.text) > _LONGEST_SENTENCE:
            raise Mistake(f"a sentence has at most {_LONGEST_SENTENCE} characters. Put long values in a doc string")
        own = self._own_matches(sentence.text)
        if len(own) > 1:
            rivals = [f"{definition.expression.source!r} ({name_of(definition.function)})" for definition, _ in own]
            raise Mistake(f"this sentence is ambiguous: it matches {' and '.join(rivals)}")
        if own:
            return _call(sentence, *own[0])
        text = _tidy(sentence.text)
        reader = self._vocabulary.reader_for(text)
        if reader is None:
            raise self._unknown(text)
        return reader(sentence)

    def _own_matches(self, text: str) -> list[tuple[Definition, list[Any]]]:
        for spelling in (text, _tidy(text)):
            matches = [(definition, definition.expression.match(spelling)) for definition in self._definitions]
            if found := [(definition, arguments) for definition, arguments in matches if arguments is not None]:
                return found
        return []

    def _unknown(self, text: str) -> Mistake:
        quoted = re.search(QUOTED, text)
        known = [*self._vocabulary.examples(quoted[0] if quoted else '"id"')]
        known += [definition.expression.source for definition in self._definitions]
        [nearest] = get_close_matches(text.lower(), known, 1, 0)
        return Mistake(f"unknown sentence: {text}\n  the nearest that is known: {nearest}")

    def check_prose(self, prose: Prose, keywords: list[str]) -> None:
        """The parser takes whatever it does not understand under a heading for description."""
        if prose.among_steps and prose.text.startswith("|"):
            raise Mistake("this table stands under no step, so nothing would read it", prose.line)
        for keyword, rest in possible_steps(prose.text, keywords):
            if prose.text.lower().startswith("the ") and not self._is_a_step(rest):  # Nearly "Then", but mostly prose.
                continue
            built_in = self._vocabulary.reader_for(_tidy(rest), in_prose=True)
            if built_in or self._own_matches(rest) or self._is_a_step(rest):
                why = f"Start it with {keyword.strip()!r}, spelled just so"
                if prose.text.startswith(keyword):
                    why = "A step belongs under a 'Scenario:' line: check the spelling of the one above it"
                message = f"this looks like a step, but was taken for description and would not run. {why}"
                raise Mistake(message, prose.line)
        if prose.among_steps and self._is_a_step(prose.text):
            message = "this is a step with no keyword, so it would not run. Start it with Given, When or Then"
            raise Mistake(message, prose.line)

    def _is_a_step(self, text: str) -> bool:
        """Its names must be the domain's too: a description may well have the shape of a sentence."""
        try:
            self.meaning(Sentence(0, text))
        except Mistake as mistake:
            return isinstance(mistake, DataMistake)
        return True


def possible_steps(text: str, keywords: list[str]) -> Iterator[tuple[str, str]]:
    """Each keyword that the line nearly starts with, nearest first, with the rest of the line."""
    found = []
    for keyword in keywords if len(text) <= _LONGEST_SENTENCE else ():
        wanted = keyword.strip().casefold()
        count = len(keyword.split())
        words = text.split(None, count)
        likeness = SequenceMatcher(None, " ".join(words[:count]).casefold().strip(":,"), wanted).ratio()
        if likeness >= 0.6 and len(words) > count:
            found.append((likeness, keyword, words[count]))
        if text.casefold().startswith(wanted):
            found.append((0.5, keyword, text[len(wanted) :].strip()))
    return ((keyword, rest) for _, keyword, rest in sorted(found, reverse=True))


def _tidy(text: str) -> str:
    """Single spaces outside quotes, and no colon or full stop at the end."""
    spaced = re.sub(rf"({QUOTED})|\s+", lambda match: match[1] or " ", text)
    return spaced.rstrip(".: ")


def _call(sentence: Sentence, definition: Definition, arguments: list[Any]) -> Action:
    values = [argument.value for argument in arguments]
    if tables.has_data(sentence):
        values.append(sentence.doc_string if sentence.table is None else [row.cells for row in sentence.table])
    function = definition.function
    try:
        signature_of(function).bind(None, *values)
    except TypeError as error:
        data = ", and its table or doc string" if tables.has_data(sentence) else ""
        given = f"the story, the {len(arguments)} values of this sentence{data}"
        raise Mistake(f"{name_of(function)}{signature_of(function)} cannot take {given}: {error}") from None

    def run(story: Story) -> None:
        if function(story, *values) is False:
            raise Mistake(f"{name_of(function)} returned False")

    return run
