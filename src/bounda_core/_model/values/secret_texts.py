"""Secrets that have left their fields, as in `ValueError(f"{event.password} is too short")`.

Nothing marks them there, so they are found by their text. One that was hashed, encoded or cut up is not found.
"""

import re
import traceback
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date
from decimal import Decimal
from typing import Any
from uuid import UUID

from bounda_core._model.values.masking import MASK, hiding_personal, is_secret, parts_of, secrets_in

# A shorter text would be found by chance, and the mask would then spoil messages and give the secret away.
_SHORTEST = 4
# A text shorter than this counts only as a whole word.
_SHORTEST_IN_A_WORD = 8
# A failing handler may hold a great deal, and in an outage it fails thousands of times.
_MOST_NEAR_AN_ERROR = 20_000
_CUT = "..."


class SecretTexts:
    """The ways in which the secrets of some values would be written."""

    def __init__(self, values: Iterable[object] = ()) -> None:
        self._texts: set[str] = set()
        self.add(secrets_in(values))

    @classmethod
    def near(cls, error: BaseException) -> "SecretTexts":
        """Those that the code which raised it had at hand: the variables of its frames, and of its causes' frames."""
        return hiding_personal(cls.near_in_a_story, error)

    @classmethod
    def near_in_a_story(cls, error: BaseException) -> "SecretTexts":
        """As `near`, without what is only personal."""
        values: list[object] = []
        for link in _related(error):
            values.append(link)
            for frame, _ in traceback.walk_tb(link.__traceback__):
                values += frame.f_locals.values()
        texts = cls()
        texts.add(secrets_in(values, _MOST_NEAR_AN_ERROR))
        return texts

    def add(self, secrets: Iterable[object]) -> None:
        """Each of these is a secret as a whole."""
        pending: list[Any] = [*secrets]
        seen: dict[int, object] = {}
        while pending:
            value = pending.pop()
            if id(value) in seen:
                continue
            seen[id(value)] = value
            with suppress(Exception):
                if spellings := _spellings(value):
                    self._texts.update(text for text in spellings if len(text) >= _SHORTEST)
                elif is_secret(value):
                    pending.append(value.get_secret_value())
                else:
                    # The keys of a dict are mostly names, which a KeyError needs to be able to say.
                    pending += value.values() if type(value) is dict else parts_of(value)

    def __iter__(self) -> Iterator[str]:
        return iter(self._texts)

    def are_in(self, text: str) -> bool:
        return self.mask(text) != text

    def mask(self, text: str) -> str:
        found = [secret for secret in self._texts if secret in text]
        # The longest first, since one may hold another.
        for secret in sorted(found, key=lambda secret: (-len(secret), secret)):
            if len(secret) >= _SHORTEST_IN_A_WORD:
                text = text.replace(secret, MASK)
            else:
                text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", MASK, text)
        if self._texts and _CUT in text:
            return _CUT.join(map(self._mask_ends, text.split(_CUT)))
        return text

    def _mask_ends(self, piece: str) -> str:
        """Text that was shortened may end in the start of a secret, start with the end of one, or be from within."""
        for secret in self._texts:
            if min(len(secret), len(piece)) < _SHORTEST_IN_A_WORD:
                continue
            if piece in secret:
                return MASK
            start = piece.find(secret[:_SHORTEST_IN_A_WORD])
            if start >= 0 and secret.startswith(piece[start:]):
                piece = piece[:start] + MASK
            last = piece.rfind(secret[-_SHORTEST_IN_A_WORD:])
            if last >= 0 and secret.endswith(piece[: last + _SHORTEST_IN_A_WORD]):
                piece = MASK + piece[last + _SHORTEST_IN_A_WORD :]
        return piece


def _spellings(value: Any) -> list[str]:
    """Empty for a value that has parts, or that says too little to be a secret, as a bool does."""
    cls = type(value)
    if issubclass(cls, str):
        text = str.__str__(value)
        return [text, repr(text)[1:-1], ascii(text)[1:-1]]
    if issubclass(cls, bytes | bytearray):
        return [repr(bytes(value))[2:-1], value.decode(errors="replace")]
    if issubclass(cls, int | float | Decimal | UUID | date) and cls is not bool:
        return [str(value)]
    return []


def _related(error: BaseException) -> Iterator[BaseException]:
    pending: list[BaseException | None] = [error]
    seen = set()
    while pending:
        link = pending.pop()
        if link is not None and id(link) not in seen:
            seen.add(id(link))
            yield link
            pending += [link.__cause__, link.__context__]
            if isinstance(link, BaseExceptionGroup):
                pending += link.exceptions
