"""Keeping the index of subjects true to the marks, as those change from release to release."""

from collections.abc import Callable, Iterable
from itertools import islice

from bounda_core._model.wiring.marked import all_holders
from bounda_core._runtime.forgetting.contents import Stored, is_a_table, unreadable_parts
from bounda_core._runtime.forgetting.subjects import UNSORTED, Standing, Subjects, entries_for
from bounda_core._runtime.projections.indexes import spare_table
from bounda_core._stores.erasing import EVERY_INSTANCE, Entry
from bounda_core._stores.protocol import StoreError

# So many records are filed in one write, so that commands get their turns in between.
_BATCH = 1000


def adopt_marks(subjects: Subjects) -> None:
    """From now on the index is for this release's marks. What was stored before is left to `file_the_past`."""
    storage = subjects.storage
    if _marks_to_note(subjects, standing := storage.read(subjects.read_standing)) != standing.marks:
        # Alone, or a write that has not seen the note could commit after the past has been filed.
        storage.write(_adopt, subjects, instance=EVERY_INSTANCE)


def _marks_to_note(subjects: Subjects, standing: Standing) -> dict[str, str]:
    """An app with fewer handlers or aggregates changes nothing for the others."""
    own = all_holders(subjects.wiring) if standing.marks else ()
    return {holder: marks for holder, marks in standing.marks.items() if holder not in own} | {**subjects.own_marks()}


def is_ready(subjects: Subjects, standing: Standing) -> bool:
    """Whether all that this release marks is filed, under its subjects or as UNSORTED."""
    return not standing.unfiled and subjects.own_marks().items() <= standing.marks.items()


def _adopt(subjects: Subjects) -> None:
    standing = subjects.read_standing()
    marks = _marks_to_note(subjects, standing)
    new = [holder for holder in marks if marks[holder] != standing.marks.get(holder)]
    unfiled = {holder: since for holder, since in standing.unfiled.items() if holder in marks}
    unfiled.update(dict.fromkeys(_those_with_a_past(subjects, new), subjects.storage.erasing.revision()))
    subjects.write_standing(standing._replace(marks=marks, unfiled=unfiled))


def _those_with_a_past(subjects: Subjects, holders: Iterable[str]) -> Iterable[str]:
    storage = subjects.storage
    events = {name for _, name in storage.events.kinds()}
    has_calls = any(storage.erasing.timers()) or any(storage.erasing.outcomes())
    for holder in holders:
        if is_a_table(holder):
            has_a_past = any(storage.rows.scan(holder, None)) or any(storage.rows.scan(spare_table(holder), None))
        else:
            has_a_past = holder in events if holder in subjects.wiring.events else has_calls
        if has_a_past:
            yield holder


def file_the_past(subjects: Subjects, on_progress: Callable[[int], None]) -> None:
    """Read all that was stored before it had these marks. That is done once, beside other work."""
    storage = subjects.storage
    unfiled = storage.read(subjects.read_standing).unfiled
    if not unfiled:
        return
    contents = subjects.contents()

    def entries_of(stored: Stored) -> set[Entry]:
        unsorted = {(UNSORTED, stored.location.text())}
        try:
            value = contents.read(stored)
        except StoreError:
            return unsorted
        # Only the release whose marks these are can tell whose the values are.
        is_foreign = contents.is_of(stored, unfiled.keys() - subjects.own_marks().keys())
        return unsorted if is_foreign or unreadable_parts(stored, value) else entries_for(stored.location, value)

    found = (stored for stored in contents.everything(unfiled) if contents.is_of(stored, unfiled))
    while batch := [*map(entries_of, islice(found, _BATCH))]:
        storage.write(storage.erasing.file, set().union(*batch), durable=False)
        on_progress(len(batch))

    def finish() -> None:
        standing = subjects.read_standing()
        # Another release may have brought other marks meanwhile.
        left = {holder: since for holder, since in standing.unfiled.items() if unfiled.get(holder) != since}
        subjects.write_standing(standing._replace(unfiled=left))

    storage.write(finish, instance=EVERY_INSTANCE)
