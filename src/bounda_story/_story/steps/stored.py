"""History as an earlier release stored it."""

import json
from collections.abc import Mapping
from typing import Any

from bounda_core import Ref, StoreError
from bounda_core._model.declarations.upcasters import name_and_version, stored_name
from bounda_core._model.values.excerpts import brief, printable
from bounda_core._model.values.masking import secret_fields, secrets_in
from bounda_core._model.wiring.wiring import Wiring
from bounda_core._testing.harness import Harness
from bounda_story._story.failure import Problem
from bounda_story._story.ledger.ledger import Ledger
from bounda_story._story.secrets import Secrets
from bounda_story._story.step import Note
from bounda_story._story.words.display import show

__tracebackhide__ = True


class Stored:
    """For `given`: an event under the name, and with the JSON, that it had at this version of its class."""

    __slots__ = ("name", "text", "version")

    def __init__(self, name: str, data: Mapping[str, Any], version: int = 1) -> None:
        if not isinstance(name, str) or "@" in name:
            raise TypeError(f"Stored takes the name that the event was stored under, in quotes, not {brief(name)}.")
        if not isinstance(data, Mapping):
            raise TypeError(f"Stored takes the fields of {name} as a dict, not {brief(data)}.")
        if type(version) is not int or version < 1:
            raise ValueError(f"The version of a Stored counts from 1, so it cannot be {brief(version)}.")
        self.name = name
        self.version = version
        try:
            self.text = json.dumps(dict(data), separators=(",", ":"), allow_nan=False)
        except (TypeError, ValueError) as error:
            raise TypeError(
                f"The fields of a Stored are JSON, and those of this {name} are not: {error}. "
                "Write each as it was stored: a time, a Decimal or a UUID as text, and an enum as its value."
            ) from None

    @property
    def data(self) -> dict[str, Any]:
        return dict(json.loads(self.text))

    def __repr__(self) -> str:
        return f"Stored({self.name!r}, {self.data!r}, version={self.version})"


def record_stored(harness: Harness, ledger: Ledger, secrets: Secrets, ref: Ref, stored: Stored, index: int) -> None:
    wiring = harness.wiring
    name = stored_name(stored.name, stored.version)
    wiring.check_ref(ref)
    own = [known for known, cls in wiring.events.items() if wiring.evolvers[cls].aggregate is ref.aggregate]
    if name not in own:
        alike = [known for known in own if stored.name in (name_and_version(known)[0], wiring.events[known].__name__)]
        raise Problem(
            f"{ref.aggregate.name} has no event that was stored as {_versioned(name)}, and no upcaster reads that",
            [f"it reads {', '.join(map(_versioned, alike or own)) or 'none'}"],
            [
                f"check the name and the version, or add @upcast(SomeEvent, version={stored.version}, "
                f"name={stored.name!r}) to the domain's upcasters="
            ],
            index=index,
        )
    # Nothing marks the secrets in stored data, and reading it may yet fail.
    secrets.add(*(stored.data.get(field) for field in secret_fields(wiring.events[name])))
    try:
        recorded = harness.record_stored(ref, name, stored.text)
    except StoreError as error:
        raise Problem(f"{show(stored)} cannot be read", [str(error)], cause=error.__cause__, index=index) from None
    secrets.add(*secrets_in([recorded.event]))
    ledger.note_history(recorded)
    upcasts = upcasts_of(wiring, wiring.events[name])[stored.version - 1 :]
    ledger.remark(Note(None, lambda: f"{_versioned(name)} reads as {show(recorded.event)}", upcasts))


def _versioned(stored: str) -> str:
    return "{} v{}".format(*name_and_version(stored))


def upcasts_of(wiring: Wiring, cls: type) -> list[tuple[str, str]]:
    """The name of each upcaster of a class, with what it reads."""
    pairs = zip(wiring.versions.chains.get(cls, ()), wiring.versions.stored_names(cls), strict=False)
    return [(printable(upcaster.name), printable(_versioned(stored))) for upcaster, stored in pairs]
