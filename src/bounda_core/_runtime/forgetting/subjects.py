"""What every write does so that a subject can be forgotten quickly, and stays forgotten.

**Filing.** A record with marked values is filed under the digest of each of their subjects, in the write that stores
it. The store notes which marks that index is for. A release that has other marks, or none, files such records as
UNSORTED, and `forget` sorts them. So the index misses nothing, even while releases overlap.

**Late writes.** A delivery or a rebuild may have read a value before it was erased. So the store notes how far its
events went when each subject was forgotten, and what is written for an event up to there is erased again in that very
write. Nothing waits for a handler, and none runs twice.

All of this follows from the store's notes, whose revision each transaction learns at no cost.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Final, NamedTuple

from bounda_core._codec.codec import Codec, Outcome
from bounda_core._codec.stored import Decision
from bounda_core._model.declarations.context import ContextValues
from bounda_core._model.values.personal import marked_in
from bounda_core._model.wiring.marked import context_holder
from bounda_core._model.wiring.wiring import Wiring
from bounda_core._runtime.forgetting.locations import Location, of_event, of_outcome, of_row, of_timer
from bounda_core._stores.erasing import Entry
from bounda_core._stores.protocol import Storage
from bounda_core._stores.records import ABSENT, CallId, TimerRecord

if TYPE_CHECKING:
    from bounda_core._runtime.forgetting.contents import Contents
    from bounda_core._runtime.forgetting.erasure import Erasure

# In place of a subject's digest, for a record whose subjects are not known.
UNSORTED: Final = ""
# In place of an aggregate's name, for a subject that was given as text.
ANY_AGGREGATE: Final = ""


class Standing(NamedTuple):
    """The store's one note about forgetting as a whole."""

    # For each holder, the digest of the marks by which its records are filed.
    marks: Mapping[str, str]
    # The holders with records from before those marks, each with the revision at which it got them.
    unfiled: Mapping[str, int]
    # The last position at which anybody was forgotten, or -1.
    upto: int
    # The revision at which the last write that erased anything began, or -1.
    erased_at: int


_UNTOUCHED = Standing({}, {}, -1, -1)


def digest_of(text: str) -> str:
    """A subject may itself be personal, as an e-mail address is, so it is never stored as it is."""
    # Imported on use, since it is slow to import and most programs never need it.
    from hashlib import sha256

    return sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]


def entries_for(location: Location, value: Any) -> set[Entry]:
    subjects = {subject for marked in marked_in(value, location.id) for subject in marked.subjects}
    return {(digest_of(subject), location.text()) for subject in subjects}


class Subjects:
    """Call its methods in a transaction, and after that has asked the store something."""

    __slots__ = ("_has_an_index", "_known", "_own_marks", "codec", "storage", "wiring")

    def __init__(self, wiring: Wiring, storage: Storage, codec: Codec) -> None:
        self.wiring = wiring
        self.storage = storage
        self.codec = codec
        self._has_an_index = not storage.keeps_objects
        self._known = (-1, _UNTOUCHED)
        self._own_marks: Mapping[str, str] | None = None

    def contents(self) -> "Contents":
        # Imported on use, here and below, so that a domain with no marks does not load them.
        from bounda_core._runtime.forgetting.contents import Contents

        return Contents(self.wiring, self.storage, self.codec)

    # What the store notes

    def standing(self) -> Standing:
        """Not for a write that has changed it, which may yet be undone."""
        revision = self.storage.erasing.revision()
        known = self._known
        if revision != known[0]:
            known = self._known = revision, self.read_standing()
        return known[1]

    def read_standing(self) -> Standing:
        text = self.storage.notes.get("erasure", "standing")
        return _UNTOUCHED if text is None else Standing(*json.loads(text))

    def write_standing(self, standing: Standing) -> None:
        self.storage.notes.put("erasure", "standing", json.dumps(standing))

    def own_marks(self) -> Mapping[str, str]:
        """As `Standing.marks`, for this release."""
        if self._own_marks is None:
            self._own_marks = {holder: digest_of(json.dumps(marks)) for holder, marks in self.wiring.marked.items()}
        return self._own_marks

    def forgotten(self, subject: str) -> dict[str, int]:
        """By aggregate, or under ANY_AGGREGATE: the last position when this subject was last forgotten."""
        return dict(json.loads(self.storage.notes.get("forgotten", digest_of(subject)) or "{}"))

    def erasures_of(self, ref: str) -> int:
        """How often events of this instance have been rewritten."""
        if self.standing().upto < 0:
            return 0
        return int(self.storage.notes.get("erased", ref) or 0)

    def erasures_so_far(self, ref: str) -> int:
        """As `erasures_of`, or too few, which only costs one more replay. It needs no transaction.

        It asks the store nothing until this app has seen that somebody was forgotten.
        """
        _, standing = self._known
        return 0 if standing.upto < 0 else self.storage.read(self.erasures_of, ref)

    # Filing

    def _files(self) -> bool:
        return self._has_an_index and bool(self.wiring.marked or self.standing().marks)

    def file_events(self, ref: str, version: int, events: Sequence[Any]) -> None:
        """They follow this version of the instance."""
        if self._files():
            for number, event in enumerate(events, version + 1):
                self._file(of_event(ref, number), [self.wiring.versions.name_of(type(event))], event)

    def file_outcome(self, call: CallId, outcome: Outcome) -> None:
        if not self._files():
            return
        messages: list[object] = [outcome.command]
        holders = []
        if isinstance(outcome, Decision):
            messages.append(outcome.rejection)
            holders += [context_holder(name) for data in outcome.context for name in json.loads(data)]
            if holders:
                outcome = self.contents().with_context_read(outcome)
        holders += [self.wiring.versions.name_of(type(message)) for message in messages]
        self._file(of_outcome(call), holders, outcome)

    def _file(self, location: Location, holders: Iterable[str], value: Any) -> None:
        noted = self.standing().marks
        own = self.own_marks()
        if any(holder in noted and noted[holder] != own.get(holder) for holder in holders):
            self.storage.erasing.file([(UNSORTED, location.text())])
        elif any(holder in own for holder in holders):
            self.storage.erasing.file(entries_for(location, value))

    # Late writes

    def may_be_late(self, position: int) -> bool:
        """Whether what is done for the event at this position may have begun before somebody was forgotten."""
        return bool(self.wiring.marked) and position <= self.standing().upto

    def _late_erasure(self, position: int) -> "Erasure":
        from bounda_core._runtime.forgetting.erasure import Erasure

        def scopes_of(subject: str) -> list[str]:
            return [scope for scope, upto in self.forgotten(subject).items() if position <= upto]

        return Erasure(self, scopes_of)

    def after_send(self, position: int, ref: str, version: int, recorded: int, call: CallId | None) -> None:
        """A reaction's command, for the event at this position, has `recorded` so many events up to this version."""
        if self.may_be_late(position):
            self._erase_late(position, [of_event(ref, version - back) for back in range(recorded)], call)

    def after_schedule(
        self, position: int | None, record: TimerRecord, command: Any, context: ContextValues, call: CallId | None
    ) -> None:
        """File a timer that was just armed. One that a reaction armed has the `position` of its event."""
        if self._files():
            holders = [record.name, *(context_holder(key.name) for key in context)]
            self._file(of_timer(record), holders, (command, context))
        if position is not None and self.may_be_late(position):
            self._erase_late(position, [of_timer(record)], call)

    def _erase_late(self, position: int, locations: list[Location], call: CallId | None) -> None:
        erasure = self._late_erasure(position)
        for location in [*locations, of_outcome(call)] if call else locations:
            erasure.clean(location)
        erasure.finish()

    def before_rows(self, position: int, table: str, changes: Mapping[str, Any]) -> dict[str, Any]:
        """File the rows or the process states that a unit of work, which ends at this position, is about to store.

        Gives the data to store in place of any that has a forgotten value.
        """
        is_late = table in self.wiring.marked and self.may_be_late(position)
        is_filed = self._files() and (table in self.wiring.marked or table in self.standing().marks)
        if not (is_late or is_filed):
            return {}
        erasure = self._late_erasure(position)
        replaced = {}
        for key, data in changes.items():
            if data is ABSENT:
                continue
            location = of_row(table, key)
            row = erasure.contents.read_row(table, data)
            cleaned = erasure.cleaned(location, row) if is_late else row
            if cleaned is not row:
                replaced[key] = erasure.contents.write_row(table, key, cleaned)
            if is_filed:
                self._file(location, [table], cleaned)
        return replaced
