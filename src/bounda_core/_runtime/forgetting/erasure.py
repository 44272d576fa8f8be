"""What one write erases."""

import json
from collections.abc import Callable, Collection
from functools import cache, partial
from typing import Any

from bounda_core._model.declarations.aggregate import Ref
from bounda_core._model.values.marks import spell_marks
from bounda_core._model.values.personal import Marked, erased
from bounda_core._runtime.forgetting.contents import Stored
from bounda_core._runtime.forgetting.locations import Location
from bounda_core._runtime.forgetting.subjects import ANY_AGGREGATE, Subjects
from bounda_core._stores.protocol import StoreError

# For a subject: ANY_AGGREGATE if it is to go as text, and the name of each aggregate of which it is to go as a Ref.
ScopesOf = Callable[[str], Collection[str]]


class Erasure:
    def __init__(self, subjects: Subjects, scopes_of: ScopesOf) -> None:
        self._subjects = subjects
        self._storage = subjects.storage
        self._scopes_of = cache(scopes_of)
        self.contents = subjects.contents()
        # What it has rewritten, and the values that it took out.
        self.changed: list[Stored] = []
        self.values: list[Any] = []

    def clean(self, location: Location) -> None:
        """What this release cannot read is not of its writing, and is left alone."""
        for stored in self.contents.at(location):
            try:
                value = self.contents.read(stored)
            except StoreError:
                continue
            self.store_cleaned(stored, value)

    def store_cleaned(self, stored: Stored, value: Any, has_changed: bool = False) -> Any:
        """Gives the value as the store now has it."""
        cleaned = self.cleaned(stored.location, value)
        if has_changed or cleaned is not value:
            self.contents.rewrite(stored, cleaned)
            self.changed.append(stored)
        return cleaned

    def cleaned(self, location: Location, value: Any) -> Any:
        return erased(value, location.id, partial(self._takes, location))

    def _takes(self, location: Location, marked: Marked) -> bool:
        for owner, subject in zip(marked.owners, marked.subjects, strict=True):
            for scope in self._scopes_of(subject):
                if scope == ANY_AGGREGATE or not self._is_anothers(scope, location, owner, marked.is_by_id):
                    self.values.append(marked.value)
                    return True
        return False

    def _is_anothers(self, aggregate: str, location: Location, owner: str | Ref, is_by_id: bool) -> bool:
        """Whether this owner is an instance of another aggregate, which only has the same id as the subject."""
        if isinstance(owner, Ref):
            return owner.aggregate.name != aggregate
        if not is_by_id:
            return False
        if location.kind == "row":
            return self._is_anothers_key(aggregate, location)
        return location.home.partition("/")[0] != aggregate

    def _is_anothers_key(self, aggregate: str, location: Location) -> bool:
        """A key does not say what it is the id of. It is another's only if all that feeds the table points that way."""
        wiring = self._subjects.wiring
        events = [cls for handler in wiring.subscriptions if handler.table == location.home for cls in handler.events]
        sources = {wiring.evolvers[event].aggregate.name for event in events}
        if aggregate in sources:
            return False
        # If all the personal data in those events is of whoever a field names, the table is keyed by those people.
        naming_fields = spell_marks(events).values()
        if naming_fields and None not in naming_fields:
            return False
        return any(has_marks_by_id(self._subjects, name, location.id) for name in sources)

    def finish(self) -> None:
        """Tell every process which of its cached states are of no more use."""
        notes = self._storage.notes
        for ref in sorted({stored.location.home for stored in self.changed if stored.location.kind == "event"}):
            notes.put("erased", ref, str(int(notes.get("erased", ref) or 0) + 1))

    def positions(self) -> set[int]:
        """Of the events that it has rewritten."""
        return {stored.record.position for stored in self.changed if stored.location.kind == "event"}

    def drop_key_samples(self) -> None:
        """A sample is a digest of keys that may have been made from what is now erased."""
        positions = self.positions()
        for name in self._storage.notes.names("keys") if positions else ():
            _, _, _, position, _ = json.loads(name)
            if position in positions:
                self._storage.notes.put("keys", name, None)


def has_marks_by_id(subjects: Subjects, aggregate: str, id: str) -> bool:
    """Whether this instance has an event or a pending timer with a field that belongs to its id, erased or not."""
    storage = subjects.storage
    wiring = subjects.wiring
    names = {holder for holder, marks in wiring.marked.items() if None in marks.fields.values()}
    events = [cls for cls, evolver in wiring.evolvers.items() if evolver.aggregate.name == aggregate]
    commands = [cls for cls, decider in wiring.deciders.items() if decider.aggregate.name == aggregate]
    if names.isdisjoint(map(wiring.versions.name_of, [*events, *commands])):
        return False
    ref = f"{aggregate}/{id}"
    has_an_event = any(record.name in names for record in storage.events.of(ref, 0))
    return has_an_event or any(timer.name in names for timer in storage.timers.pending(ref))
