"""What a printed test has in place of secrets."""

import io
import pickle
from contextlib import suppress
from typing import Any

from bounda_core._model.values.masking import holds_secret, is_secret, masked_repr, secret_fields
from bounda_core._model.values.secret_texts import SecretTexts

# A history may have a secret in each of its events. The rest share one stand-in, so that memory stays bounded.
_MOST_TOLD_APART = 1000


class StandIns:
    """Equal secrets get the same stand-in and others do not, so a test that only compares them runs as it did."""

    def __init__(self, known: SecretTexts | None = None) -> None:
        self._known = known or SecretTexts()
        self._numbers: dict[str | bytes, int] = {}
        # Where the stand-ins are, in words.
        self.places: dict[str, None] = {}

    def of(self, secret: Any, place: str) -> str:
        """The source of its stand-in. Only text has one that is likely to do: any other value becomes `...`."""
        self.places[place] = None
        if type(secret) not in (str, bytes):
            return "..."
        if secret not in self._numbers and len(self._numbers) < _MOST_TOLD_APART:
            self._numbers[secret] = len(self._numbers) + 1
            self._known.add([secret])
        text = f"<secret {self._numbers[secret]}>" if secret in self._numbers else "<secret>"
        return repr(text if type(secret) is str else text.encode())

    def learn(self, secret: object) -> None:
        """Its copies in other fields are to be found, too."""
        if len(self._numbers) < _MOST_TOLD_APART:
            self._known.add([secret])

    def quotes_one(self, text: str | bytes) -> bool:
        """Whether a secret was copied into this text."""
        return self._known.are_in(text if isinstance(text, str) else repr(text))

    def is_in(self, value: object) -> bool:
        return holds_secret(value) or self.quotes_one(masked_repr(value))

    def advice(self) -> str:
        return (
            "Secrets are masked, as '<secret 1>' or as `...`. If the test needs their real values, fill in: "
            f"{', '.join(self.places)}."
        )


class _Probe(pickle.Pickler):
    has_met_a_secret = False

    def persistent_id(self, obj: object) -> None:
        if is_secret(obj) or secret_fields(type(obj)):
            self.has_met_a_secret = True


def hides_a_secret(value: object) -> bool:
    """Like `holds_secret`, but it also looks into objects of any class, as pickle or their own functions would."""
    probe = _Probe(io.BytesIO())
    with suppress(Exception):
        probe.dump(value)
    return probe.has_met_a_secret or holds_secret(value)
