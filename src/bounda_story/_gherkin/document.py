"""A feature file as scenarios, through Cucumber's own parser and compiler."""

import re
import textwrap
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from gherkin.dialect import DIALECTS
from gherkin.errors import CompositeParserException, ParserException
from gherkin.parser import Parser
from gherkin.pickles.compiler import Compiler

from bounda_story._gherkin.leftovers import LeftoverFinder
from bounda_story._gherkin.mistakes import Mistake
from bounda_story._scope import Heading

_STEP_KINDS = ("given", "when", "then", "and", "but")
_FIRST_WORD = re.compile(r"(\s*)(\S+)[\t\xa0]")


class Row(NamedTuple):
    line: int
    cells: list[str]


class Sentence(NamedTuple):
    line: int
    text: str
    table: list[Row] | None = None
    doc_string: str | None = None
    keyword: str = ""


class Prose(NamedTuple):
    """A line that the parser took for description. `among_steps` if it stands where steps could."""

    line: int
    text: str
    among_steps: bool


class Scenario(NamedTuple):
    name: str
    line: int
    tags: list[str]
    sentences: list[Sentence]
    prose: list[Prose]
    # The cells of its row of examples that its name does not show.
    example: list[str] | None = None
    mistake: Mistake | None = None
    # Its own, after those of its backgrounds and before that of its examples.
    description: str = ""
    rule: Heading = Heading()


class Feature(NamedTuple):
    scenarios: list[Scenario]
    prose: list[Prose]
    keywords: list[str]
    heading: Heading = Heading()


def read_feature(path: Path) -> Feature:
    """Raises an ExceptionGroup of Mistakes for a file that the parser refuses, or would read only in part."""
    leftovers = LeftoverFinder()
    mistakes = []
    try:
        lines = list(_with_plain_spaces(path.read_text(encoding="utf-8-sig").split("\n")))
        document: Any = Parser().parse("\n".join(lines), leftovers)
        if not leftovers.mistakes:
            return _Reader(lines, document).feature()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        mistakes = [Mistake(f"this file is not UTF-8 ({error.reason}). Save it as UTF-8", line)]
    except (CompositeParserException, ParserException) as error:
        errors: list[Any] = error.errors if isinstance(error, CompositeParserException) else [error]
        mistakes = [Mistake(str(e).partition(": ")[2].replace("#", ""), e.location["line"]) for e in errors]
    except Mistake as mistake:
        mistakes = [mistake]
    # The parser reports an open row as a wrong count of cells, and often at another row than the one to mend.
    raise ExceptionGroup("the feature file cannot be read", leftovers.mistakes or mistakes)


def _step_keywords(dialect: Any) -> list[str]:
    return list(dict.fromkeys(keyword for kind in _STEP_KINDS for keyword in dialect[kind]))


_ANY_KEYWORD = {keyword for dialect in DIALECTS.values() for keyword in _step_keywords(dialect)}


def _with_plain_spaces(lines: list[str]) -> Iterator[str]:
    """The parser only knows a keyword by the plain space after it."""
    fence = None
    for line in lines:
        start = line.lstrip()[:3]
        if start in ('"""', "```") and fence in (None, start):
            fence = None if fence else start
        elif not fence and (match := _FIRST_WORD.match(line)) and f"{match[2]} " in _ANY_KEYWORD:
            line = f"{match[1]}{match[2]} {line[match.end() :]}"
        yield line


class _Reader:
    def __init__(self, lines: list[str], document: Any) -> None:
        self._lines = lines
        self._document = document
        self._steps: dict[str, Any] = {}
        self._pickles: dict[str, list[Any]] = {}

    def feature(self) -> Feature:
        node = self._document.get("feature")
        if node is None:
            return Feature([], [], [])
        self._dialect: Any = DIALECTS[node["language"]]
        try:
            for pickle in Compiler().compile({**self._document, "uri": ""}):  # type: ignore[typeddict-item]
                self._pickles.setdefault(pickle["astNodeIds"][0], []).append(pickle)
        except re.error as error:
            message = f"a column of Examples has a name that Gherkin cannot use ({error}). Leave out its brackets"
            raise Mistake(message, node["location"]["line"]) from None
        # A rule or a background may have swallowed every scenario under it, so all scenarios answer for such prose.
        shared = list(self._shared_prose(node))
        return Feature(list(self._scenarios(node, [], shared)), shared, _step_keywords(self._dialect), _heading(node))

    def _shared_prose(self, node: Any) -> Iterator[Prose]:
        yield from self._prose(node, among_steps=False)
        for child in node["children"]:
            if "rule" in child:
                yield from self._shared_prose(child["rule"])
            elif "background" in child:
                yield from self._prose(child["background"], among_steps=True)

    def _prose(self, node: Any, among_steps: bool) -> Iterator[Prose]:
        index = node["location"]["line"]
        for text in filter(None, map(str.strip, node.get("description", "").split("\n"))):
            index = next((i for i in range(index, len(self._lines)) if self._lines[i].strip() == text), index) + 1
            yield Prose(index, text, among_steps)

    def _scenarios(self, parent: Any, tags: list[str], prose: list[Prose], background: str = "") -> Iterator[Scenario]:
        tags = [*tags, *_tags(parent)]
        for child in parent["children"]:
            [(kind, node)] = child.items()
            if kind == "rule":
                rule = _heading(node)
                yield from (run._replace(rule=rule) for run in self._scenarios(node, tags, prose, background))
                continue
            self._steps.update((step["id"], step) for step in node["steps"])
            if kind == "background":
                background = _paragraphs(background, _description(node))
                continue
            for run in self._runs_of(node, tags, prose):
                yield run._replace(description=_paragraphs(background, _description(node), run.description))

    def _runs_of(self, node: Any, tags: list[str], prose: list[Prose]) -> Iterator[Scenario]:
        line = node["location"]["line"]
        examples = node["examples"]
        prose = [*prose, *self._prose(node, True), *(p for block in examples for p in self._prose(block, False))]
        outline_only = set(self._dialect["scenarioOutline"]) - set(self._dialect["scenario"])
        empty = [block["location"]["line"] for block in examples if not block["tableBody"]]
        if empty or (not examples and node["keyword"] in outline_only):
            message = "this outline has no rows of examples, so it would check nothing. Add a header and a row"
            yield Scenario(node["name"], line, [*tags, *_tags(node)], [], prose, None, Mistake(message, *empty[:1]))
            if not examples:
                return
        rows = {row["id"]: (block, row) for block in examples for row in block["tableBody"]}
        unopened = self._unopened_header(examples)
        for pickle in self._pickles.get(node["id"], []):
            sentences = [self._sentence(step) for step in pickle["steps"]]
            mistake = None if sentences else Mistake("this scenario has no steps, so it would check nothing")
            example = None
            description = ""
            if examples:
                block, row = rows[pickle["astNodeIds"][1]]
                header = _cells(block["tableHeader"])
                cells = _cells(row)
                description = _paragraphs(*_heading(block))
                example = [cell for name, cell in zip(header, cells, strict=True) if f"<{name}>" not in node["name"]]
                mistake = mistake or unopened or self._mistyped_placeholder(node, header, sentences)
            yield Scenario(pickle["name"], line, _tags(pickle), sentences, prose, example, mistake, description)

    def _unopened_header(self, examples: list[Any]) -> Mistake | None:
        """The parser takes it for description, and the first row of values for the header."""
        for block in examples:
            for prose in list(self._prose(block, among_steps=False))[-1:]:
                if prose.text.endswith("|"):
                    return Mistake("this row has no opening bar, so it would be ignored. Start it with |", prose.line)
        return None

    def _sentence(self, step: Any) -> Sentence:
        node = self._steps[step["astNodeIds"][0]]
        argument = step.get("argument", {})
        table = None
        if "dataTable" in argument:
            rows = zip(node["dataTable"]["rows"], argument["dataTable"]["rows"], strict=True)
            table = [Row(written["location"]["line"], _cells(filled)) for written, filled in rows]
        doc_string = argument.get("docString", {}).get("content")
        return Sentence(node["location"]["line"], step["text"], table, doc_string, node["keyword"].strip())

    @staticmethod
    def _mistyped_placeholder(node: Any, columns: list[str], sentences: list[Sentence]) -> Mistake | None:
        """One that was not filled in would pass for text. Other text in angle brackets is left alone."""
        spellings = {column.casefold(): column for column in columns}
        for step, sentence in zip(node["steps"], sentences[-len(node["steps"]) :], strict=True):
            table = [cell for row in step.get("dataTable", {}).get("rows", ()) for cell in _cells(row)]
            written = "\n".join([step["text"], *table, step.get("docString", {}).get("content", "")])
            for name in re.findall(r"<([^<>\n]+)>", written):
                if columns.count(name) > 1:
                    return Mistake(f"<{name}> names two columns, and only the first would be read", sentence.line)
                if name in columns and not re.fullmatch(name, name):
                    return Mistake(f"Gherkin cannot fill in <{name}>. Give the column a plain name", sentence.line)
                if name not in columns and (near := get_close_matches(name.casefold(), spellings, 1, 0.7)):
                    message = f"<{name}> is not a column of the examples. Did you mean <{spellings[near[0]]}>?"
                    return Mistake(message, sentence.line)
        return None


def _heading(node: Any) -> Heading:
    return Heading(node["name"], _description(node))


def _description(node: Any) -> str:
    return textwrap.dedent(node.get("description", "")).strip()


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


def _tags(node: Any) -> list[str]:
    return [tag["name"].removeprefix("@") for tag in node["tags"]]


def _cells(row: Any) -> list[str]:
    return [cell["value"] for cell in row["cells"]]
