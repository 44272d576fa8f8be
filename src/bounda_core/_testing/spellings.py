"""How values are stored, for the schema lock, which must say of them just what a store would do."""

from bounda_core._codec.tags import tags_meant
from bounda_core._model.values.equality import text_of
from bounda_core._runtime.releases.entries import (
    MESSAGES,
    NOUNS,
    Entry,
    Record,
    Sections,
    current,
    describe,
    earlier,
    owners,
    states_of,
    tidy,
    with_earlier,
)
from bounda_core._runtime.releases.forms import COMPUTED, VARIES, Describer, Form

__all__ = [
    "COMPUTED",
    "MESSAGES",
    "NOUNS",
    "VARIES",
    "Describer",
    "Entry",
    "Form",
    "Record",
    "Sections",
    "current",
    "describe",
    "earlier",
    "owners",
    "states_of",
    "tags_meant",
    "text_of",
    "tidy",
    "with_earlier",
]
