"""Text that Cucumber's parser drops without a word: after the last bar of a row, or beside a doc string's quotes."""

import re
from typing import Any

from gherkin.token_matcher import TokenMatcher

from bounda_core._model.values.excerpts import shorten
from bounda_story._gherkin.mistakes import Mistake

# A backslash takes the next character with it, so an escaped bar closes nothing.
_CLOSED_CELLS = re.compile(r"(?:(?:\\.|[^\\|])*\|)*")
# The space tells a comment from a cell such as #fff that has lost its bar.
_COMMENT = re.compile(r"#+(\s|$)")
_MEDIA_TYPE = re.compile(r"[\w<>.+#/-]*\s*(;.*)?")
_LONGEST_QUOTE = 40


class LeftoverFinder(TokenMatcher):
    """Listens in on the parser, which alone knows whether a line is a row, a description or part of a doc string."""

    def __init__(self) -> None:
        super().__init__()
        self.mistakes: list[Mistake] = []
        self._in_doc_string = False

    def match_TableRow(self, token: Any) -> bool:
        if matched := super().match_TableRow(token):
            rest = _CLOSED_CELLS.sub("", token.line.get_line_text(), count=1)
            self._refuse(token, rest, "this row has no closing bar", "End the row with |")
        return matched

    def match_DocStringSeparator(self, token: Any) -> bool:
        if matched := super().match_DocStringSeparator(token):
            rest = token.line.get_line_text().lstrip('"`').strip()
            if self._in_doc_string:
                self._refuse(token, rest, "the doc string ends here", "Give the closing quotes a line of their own")
            elif not _MEDIA_TYPE.fullmatch(rest):
                self._refuse(token, rest, "the doc string starts on the next line", "Move that text down")
            self._in_doc_string = not self._in_doc_string
        return matched

    def _refuse(self, token: Any, rest: str, fault: str, remedy: str) -> None:
        if (rest := rest.strip()) and not _COMMENT.match(rest):
            message = f"{fault}, so {shorten(rest, _LONGEST_QUOTE)!r} would be ignored. {remedy}"
            self.mistakes.append(Mistake(message, token.location["line"]))
