"""Forgetting one subject.

It goes through what is filed under the subject in short writes, during each of which nobody else writes. Each leaves
every record either whole or erased, with its errors and its place in the index, so a kill loses nothing but time.
Others may copy a value from a record that is still whole, so it starts over until a round takes one write, or
changes nothing.
"""

import json
from collections.abc import Callable, Iterable
from typing import Any

from bounda_core._model.declarations.aggregate import Ref, check_id
from bounda_core._model.errors import DefinitionError
from bounda_core._model.values.excerpts import brief
from bounda_core._model.wiring.marked import all_holders
from bounda_core._runtime.forgetting.contents import Stored, unreadable_parts, without_unreadable_parts
from bounda_core._runtime.forgetting.erasure import Erasure, has_marks_by_id
from bounda_core._runtime.forgetting.errors import blank_errors
from bounda_core._runtime.forgetting.index import adopt_marks, file_the_past, is_ready
from bounda_core._runtime.forgetting.locations import Location, read_location
from bounda_core._runtime.forgetting.subjects import ANY_AGGREGATE, UNSORTED, digest_of, entries_for
from bounda_core._runtime.invocation import effects_allowed
from bounda_core._runtime.parts import Runtime
from bounda_core._stores.erasing import EVERY_INSTANCE, Entry
from bounda_core._stores.protocol import StoreError

# So many locations are cleaned in one write, so that commands get their turns in between.
_BATCH = 50


class _MarksChanged(Exception):
    """Another release has made the index its own."""


class Forget:
    """Making one checks the subject, and changes nothing."""

    def __init__(self, runtime: Runtime, subject: str | Ref, keeps_values: bool = False) -> None:
        self._runtime = runtime
        self._environment = environment = runtime.environment
        self._storage = environment.storage
        self._subjects = environment.subjects
        effects_allowed("forget", environment.store)
        if isinstance(subject, Ref):
            environment.wiring.check_ref(subject)
            self.text = subject.id
            self._scope = subject.aggregate.name
        elif isinstance(subject, str):
            self.text = check_id(subject, "The subject to forget")
            self._scope = ANY_AGGREGATE
        else:
            raise TypeError(f"forget takes text or a Ref, not {brief(subject)}. Write a number or a UUID as text.")
        self._digest = digest_of(self.text)
        # The holders that any release marks.
        self._marked = set(environment.wiring.marked)
        self._check_marks()
        self._storage.read(self._check_is_one_subject)
        self.was_forgotten = bool(self._storage.read(self._subjects.forgotten, self.text))
        # How many records and errors it has rewritten.
        self.count = 0
        # Only a story wants the values that were erased.
        self.values: list[Any] | None = [] if keeps_values else None
        self._unreadable: dict[Location, StoreError] = {}

    def _check_marks(self) -> None:
        environment = self._environment
        wiring = environment.wiring
        if deploys := environment.deploys:
            deploys.refresh()
            releases = [*deploys.notes.releases.values()]
            self._marked.update(holder for release in releases for holder in release.marks)
            # A checkout that the store has not met may as well be an old one.
            later = deploys.notes.newer if deploys.own.digest in deploys.notes.releases else releases[-1:]
            for release in later:
                if lacking := release.marks_beyond(wiring):
                    raise self._storage.error(
                        f"has met a release that marks {', '.join(lacking)} as Personal, and this one does not, so "
                        "it would leave that. Forget with the release that is deployed."
                    )
        if not wiring.marked:
            raise DefinitionError(
                f"The domain {wiring.name} has no personal fields, so there is nothing to forget. Mark each, as in "
                "`email: Annotated[str | None, Personal()]`. That covers what was stored before, too."
            )

    def _check_is_one_subject(self) -> None:
        aggregates = self._environment.wiring.aggregates if self._scope == ANY_AGGREGATE else ()
        names = [name for name in aggregates if has_marks_by_id(self._subjects, name, self.text)]
        if len(names) > 1:
            raise ValueError(
                f"{self.text!r} is the id of instances of {' and '.join(names)}, which may be different people. "
                f"Name the one to forget, as in {names[0]}.ref({self.text!r})."
            )

    def run(self, on_progress: Callable[[int], None] = lambda count: None) -> None:
        """`on_progress` hears of each batch of old records that is read, with their number."""
        storage = self._storage
        if storage.keeps_objects:
            storage.write(self._clean_everything)
        else:
            while not self._clean_by_the_index(on_progress):
                pass
        # Even if nothing matched, since an earlier run may have been killed just here.
        storage.erasing.wipe()
        self._runtime.failure_log.drop_blanked()
        if self._unreadable:
            location, error = next(iter(self._unreadable.items()))
            others = len(self._unreadable) - 1
            raise storage.error(
                f"has erased all that it could, but not {location}{f' and {others} more' if others else ''}, which may "
                f"be the subject's and cannot be read. Mend that, and forget the subject again. {error}"
            )

    def _clean_everything(self) -> None:
        erasure = self._new_erasure()
        # In memory a field may hold any object, and so marks that its annotation does not show.
        holders = {*self._marked, *all_holders(self._environment.wiring)}
        for stored in [*erasure.contents.everything(holders)]:
            self._clean(erasure, stored)
        self._finish(erasure)

    def _clean_by_the_index(self, on_progress: Callable[[int], None]) -> bool:
        """One round. True if no other is needed."""
        adopt_marks(self._subjects)
        file_the_past(self._subjects, on_progress)
        count = self.count
        # For each of the two lists that is not done, the last location that was cleaned.
        reached: dict[str, str | None] = {UNSORTED: None, self._digest: None}
        writes = 0
        while reached:
            try:
                reached = self._storage.write(self._clean_some, reached, instance=EVERY_INSTANCE)
            except _MarksChanged:
                return False
            writes += 1
        return writes == 1 or self.count == count

    def _clean_some(self, reached: dict[str, str | None]) -> dict[str, str | None]:
        erasing = self._storage.erasing
        if not is_ready(self._subjects, self._subjects.read_standing()):
            raise _MarksChanged
        erasure = self._new_erasure()
        left: dict[str, str | None] = {}
        for subject, after in reached.items():
            texts = erasing.filed(subject, after, _BATCH)
            for text in texts:
                found = erasure.contents.at(read_location(text))
                entries = {entry for stored in found for entry in self._clean(erasure, stored, subject != UNSORTED)}
                erasing.unfile({(subject, text)} - entries)
                erasing.file(entries - {(subject, text)})
            if len(texts) == _BATCH:
                left[subject] = texts[-1]
        self._finish(erasure)
        return left

    def _new_erasure(self) -> Erasure:
        return Erasure(self._subjects, lambda subject: [self._scope] if subject == self.text else [])

    def _clean(self, erasure: Erasure, stored: Stored, is_filed_as_theirs: bool = False) -> Iterable[Entry]:
        """Gives the entries that the index must have for it from now on."""
        contents = erasure.contents
        location = stored.location
        unsorted = [(UNSORTED, location.text())]
        may_be_theirs = is_filed_as_theirs or location.id == self.text or stored.has_text(self.text)
        try:
            value = contents.read(stored)
        except StoreError as error:
            if not contents.is_of(stored, self._marked):
                return []
            if may_be_theirs and not contents.is_an_ended_timer(stored):
                self._unreadable[location] = error
            elif may_be_theirs and contents.empty_the_timer(stored):
                erasure.changed.append(stored)
            return unsorted
        has_changed = may_be_theirs and bool(unreadable_parts(stored, value))
        if has_changed:
            value = without_unreadable_parts(value)
        value = erasure.store_cleaned(stored, value, has_changed)
        return [*entries_for(location, value), *(unsorted if unreadable_parts(stored, value) else ())]

    def _finish(self, erasure: Erasure) -> None:
        storage = self._storage
        subjects = self._subjects
        self.count += len(erasure.changed) + blank_errors(storage, erasure)
        erasure.drop_key_samples()
        erasure.finish()
        if self.values is not None:
            self.values += erasure.values
        # A subject that nothing matches may be a slip of the hand, and is not noted.
        if self.count or self.was_forgotten:
            upto = storage.events.last()
            storage.notes.put(
                "forgotten", self._digest, json.dumps(subjects.forgotten(self.text) | {self._scope: upto})
            )
            standing = subjects.read_standing()
            erased_at = storage.erasing.revision() if erasure.changed else standing.erased_at
            subjects.write_standing(standing._replace(upto=upto, erased_at=erased_at))


def forget(runtime: Runtime, subject: str | Ref) -> int:
    job = Forget(runtime, subject)
    job.run()
    if not (job.count or job.was_forgotten):
        # Without the subject, which may itself be personal.
        runtime.environment.log.warning("forget found nothing of the subject that it was given, and erased nothing")
    return job.count
