"""This release among the others that share its store.

Releases overlap in a rolling deploy, and an older one comes back in a rollback. Each must leave alone what only
another can do right: the events that a newer handler takes, and the rows that another form of a projection made.
"""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from bounda_core._model.values.equality import text_of
from bounda_core._model.wiring.cursors import MAIN_LANE, reserved_lane
from bounda_core._model.wiring.handlers import PROJECTION
from bounda_core._runtime.releases.description import Release, read_release
from bounda_core._stores.protocol import Storage
from bounda_core._stores.records import EventRecord


class RowsForm(NamedTuple):
    """What made a projection's rows."""

    version: int
    takes: frozenset[str]


class Notes(NamedTuple):
    """All that follows from one revision of the store's notes."""

    revision: int
    releases: dict[str, Release]
    newer: tuple[Release, ...]
    # For each stored name of an event, this release's reactions that only take it in a newer one.
    kept_for: Mapping[str, frozenset[str]]
    # For each of this release's reactions, the stored names that it takes and another release may have kept for it.
    may_be_kept: Mapping[str, frozenset[str]]
    # The projections whose rows have another form than this release gives them.
    foreign: Mapping[str, RowsForm]
    # By lane, what its last dispatcher left behind.
    running: Mapping[str, str]
    slow: Mapping[str, str]


def presence_lock(release: Release) -> str:
    """A worker holds this for as long as it runs."""
    return reserved_lane(f"release {release.number}")


class Deploys:
    def __init__(self, storage: Storage, own: Release) -> None:
        self._storage = storage
        self.own = own
        self.notes = Notes(-1, {}, (), {}, {}, {}, {}, {})
        # By projection: the form and the position that were last looked at, and whether those rows are stale.
        self._stale: dict[str, tuple[RowsForm, int, bool]] = {}
        self.refresh()

    def refresh(self, revision: int | None = None) -> None:
        """`revision` is from the overview that the caller is about to act on."""
        if revision is None or revision > self.notes.revision:
            notes = self._storage.read(self._read)
            # Another thread may have read a later moment.
            if notes.revision > self.notes.revision:
                self.notes = notes

    def _read(self) -> Notes:
        stored = self._storage.notes
        revision = self._storage.overview().revision
        if revision <= self.notes.revision:
            return self.notes
        known = self.notes.releases
        found = [known.get(name) or read_release(stored.get("release", name) or "") for name in stored.names("release")]
        releases = {release.digest: release for release in sorted(found, key=lambda release: release.number)}
        # Until the store has met this one, it is the newest.
        self.own = own = releases.get(self.own.digest) or self.own._replace(number=len(releases) + 1)
        newer = tuple(release for release in releases.values() if release.number > own.number)
        kept_for: dict[str, frozenset[str]] = {}
        may_be_kept = {}
        foreign = {}
        forms = stored.of("form")
        for name, mine in own.subscribers.items():
            others = [*takes_of(name, mine.kind, releases.values())]
            if mine.kind == PROJECTION:
                # Rows that no note describes were made by the first release that had the projection, or before it.
                form = _read_form(forms[name]) if name in forms else RowsForm(1, next(iter(others), mine.takes))
                if form != self._own_form(name):
                    foreign[name] = form
                continue
            wanted = frozenset().union(*takes_of(name, mine.kind, newer))
            if mine.takes_all:
                # Even if the newer release lacks this handler, as a web process may that is deployed before its worker.
                wanted = wanted.union(*(events for release in newer for events in release.aggregates.values()))
            for event in wanted - mine.takes:
                if not _is_later_version(event, mine.takes, newer):
                    kept_for[event] = kept_for.get(event, frozenset()) | {name}
            if lacked := mine.takes - mine.takes.intersection(*others):
                may_be_kept[name] = lacked
        return Notes(revision, releases, newer, kept_for, may_be_kept, foreign, stored.of("running"), stored.of("slow"))

    def is_not_for(self, subscriber: str, record: EventRecord) -> bool:
        """Whether an event that cannot be read is of an aggregate that is gone, or of a class that only came later."""
        aggregate = record.ref.partition("/")[0]
        if aggregate not in self.own.aggregates and aggregate in self.own.former:
            return True
        newer = self.notes.newer
        takes = self.own.subscribers[subscriber].takes
        if record.name in takes or _is_later_version(record.name, takes, newer):
            return False
        return any(record.name in release.aggregates.get(aggregate, ()) for release in newer)

    def is_default_elsewhere(self, cls: str, field: str, data: Any) -> bool:
        """The store does not say which release wrote a value, so all that give this field a default must agree."""
        if not self._defaults(cls, field):
            self.refresh()
        return self._defaults(cls, field) == {text_of(data)}

    def _defaults(self, cls: str, field: str) -> set[str]:
        declared = (release.defaults.get(cls, {}) for release in self.notes.releases.values())
        return {text_of(defaults[field]) for defaults in declared if field in defaults}

    def taken_by(self, name: str, kind: str) -> frozenset[str] | None:
        """What a subscriber takes in any release. None if none has described it."""
        takes = [*takes_of(name, kind, self.notes.releases.values())]
        return frozenset().union(*takes) if takes else None

    def newer_stores_more(self) -> bool:
        """Whether a newer release stores anything in a shape that this one lacks."""
        self.refresh()
        own = self.own
        return any(
            not release.aggregates.items() <= own.aggregates.items()
            or any(
                it != own.shapes.get(part, {}).get(name)
                for part in release.shapes
                for name, it in release.shapes[part].items()
            )
            for release in self.notes.newer
        )

    # Projections

    def _own_form(self, projection: str) -> RowsForm:
        return _form_in(self.own, projection)

    def is_stale(self, projection: str, position: int) -> bool:
        """Whether its rows, which have reached this position, may differ from what this release would have made."""
        form = self.notes.foreign.get(projection)
        if form is None or not position:
            return False
        known = self._stale.get(projection)
        if known is not None and known[0] == form and known[2] and known[1] <= position:
            return True  # More events do not mend it, and counting them again would take as long as the history.
        if known is None or known[:2] != (form, position):
            known = self._stale[projection] = form, position, self._differs(form, self._own_form(projection), position)
        return known[2]

    def _differs(self, form: RowsForm, own: RowsForm, position: int) -> bool:
        if form.version != own.version:
            return True
        events = self._storage.events
        releases = self.notes.releases.values()
        # This release never passes over a later version of what it takes: it blocks there.
        names = {
            name
            for name in form.takes ^ own.takes
            if name in own.takes or not _is_later_version(name, own.takes, releases)
        }
        names.intersection_update(name for _, name in self._storage.read(events.kinds))
        return bool(names) and self._storage.read(events.count, names, 0, position) > 0

    def claim_rows(self, projection: str) -> None:
        """Call it in a write, with the main lane held, before this release writes to rows that are not stale."""
        own = self._own_form(projection)
        self._storage.notes.put("form", projection, json.dumps([own.version, sorted(own.takes)]))

    # Workers

    def newer_worker_has(self, projection: str) -> bool:
        return any(projection in release.subscribers and self._is_running(release) for release in self.notes.newer)

    def newer_worker_keeps(self, projection: str) -> bool:
        """Whether its rows have the form of a newer release, whose worker is running."""
        form = self.notes.foreign.get(projection)
        return form is not None and any(
            projection in release.subscribers and _form_in(release, projection) == form and self._is_running(release)
            for release in self.notes.newer
        )

    def newer_worker_covers(self, lane: str | None) -> bool:
        """One that lacks some of the lane's work does not count, since nobody would then do that."""
        subscribers = {name for name, subscriber in self.own.subscribers.items() if subscriber.lane == lane}
        aggregates = self.own.aggregates.keys() if lane is MAIN_LANE else set()
        return any(
            subscribers <= {*release.subscribers, *release.former}
            and aggregates <= {*release.aggregates, *release.former}
            and self._is_running(release)
            for release in self.notes.newer
        )

    def _is_running(self, release: Release) -> bool:
        lock = self._storage.lane_lock(presence_lock(release))
        try:
            return not lock.acquire(False)
        finally:
            with suppress(RuntimeError):  # It was not taken.
                lock.release()


def takes_of(name: str, kind: str, releases: Iterable[Release]) -> Iterable[frozenset[str]]:
    """What this subscriber takes in each of the releases that have it."""
    for release in releases:
        subscriber = release.subscribers.get(name)
        if subscriber and subscriber.kind == kind:
            yield subscriber.takes


def _is_later_version(event: str, takes: frozenset[str], releases: Iterable[Release]) -> bool:
    """Whether this stored name is of a class that is taken under an earlier one."""
    return any(release.first_names.get(event) in takes for release in releases)


def _form_in(release: Release, projection: str) -> RowsForm:
    subscriber = release.subscribers[projection]
    return RowsForm(subscriber.version, subscriber.takes)


def _read_form(text: str) -> RowsForm:
    version, takes = json.loads(text)
    return RowsForm(version, frozenset(takes))
