"""Building a projection afresh, and comparing it with its stored rows at the position that those have reached."""

import re
from collections.abc import Iterator
from functools import partial
from heapq import merge
from itertools import groupby
from operator import itemgetter
from typing import Any

from attrs import evolve

from bounda_core._codec.stored import Unreadable
from bounda_core._model.values.differences import Difference, places_that_differ
from bounda_core._model.values.equality import same_message, same_value
from bounda_core._model.values.excerpts import brief, shorten
from bounda_core._model.values.shapes import field_names
from bounda_core._model.wiring.cursors import Table
from bounda_core._model.wiring.handlers import PROJECTION
from bounda_core._runtime.backlog import Unfinished, event_at, skips_of
from bounda_core._runtime.dispatch.running import Runner
from bounda_core._runtime.dispatch.units import NewEvents
from bounda_core._runtime.forgetting.erasure import Erasure
from bounda_core._runtime.forgetting.locations import of_row
from bounda_core._runtime.invocation import Delivery
from bounda_core._runtime.parts import Runtime
from bounda_core._runtime.projections.indexes import build_indexes
from bounda_core._runtime.verifying.findings import Example, Findings, OnProgress
from bounda_core._runtime.verifying.reading import place_of
from bounda_core._stores.records import ABSENT

_KEY = itemgetter(0)
_FIRST_FIELD = re.compile(r"\.(\w+)")
_MOST_DIFFERENCES_SHOWN = 3
_LONGEST_VALUE = 200
_ROWS_BETWEEN_REPORTS = 1000


class ProjectionTrial:
    def __init__(self, runtime: Runtime, table: Table, findings: Findings) -> None:
        self._environment = runtime.environment
        self._storage = runtime.environment.storage
        self._runner = Runner(runtime)
        self._findings = findings
        self._name = table.projection
        self._stored = table
        self._fresh = evolve(table, name=f"fresh-{table.name}")
        self._last = self._storage.events.last()
        # A skip of format 2 is only noted for rebuilds once the store has accepted a release.
        skips = [*skips_of(self._storage, self._name), *self._storage.backlog.with_status("skipped", PROJECTION)]
        self._skips = {skip.place: skip for skip in skips if skip.subscriber == self._name}

    def run(self) -> None:
        name = self._name
        notes = self._findings.notes
        position = self._storage.progress.positions().get(PROJECTION, {}).get(name, 0)
        deploys = self._environment.deploys
        is_stale = deploys is not None and deploys.is_stale(name, position)
        if is_stale:
            notes.append(
                f"This checkout will rebuild {name}, which has another version= or takes other events than its rows "
                "were made with. It was built afresh, and not compared."
            )
        elif self._last and not position:
            notes.append(f"{name} has had no event yet. It was built afresh, and there was nothing to compare.")
        if skipped := len({skip.position for skip in self._skips.values()}):
            notes.append(f"{name} was built without the events that were skipped for it: {skipped:,}.")
        build_indexes(self._environment, self._fresh)
        if is_stale:
            self._build(0, self._last, is_a_rebuild=True)
        elif self._build(0, position, is_a_rebuild=True):
            self._compare()
            self._build(position, self._last, is_a_rebuild=False)
        else:
            notes.append(f"{name} was not compared with its rows, since it cannot be built as far as those.")
        # The next projection can use the room.
        self._storage.write(self._storage.rows.clear, self._fresh.name)

    def _build(self, after: int, upto: int, is_a_rebuild: bool) -> bool:
        """False if it fails. It stops there, as the dispatcher would, since later failures might only be echoes."""
        if after >= upto:
            return True
        if self._runner.row_sizes:
            self._runner.row_sizes.are_limited = not is_a_rebuild
        cursor = evolve(self._environment.wiring.projection_cursor, tables=(self._fresh,))
        with self._findings.stage(f"Building {self._name}") as on_progress:
            for changes in self._runner.run(NewEvents(cursor, {self._name: after}, after, upto, self._skips)):
                if changes.unfinished:
                    self._report(changes.unfinished[0])
                    return False
                self._storage.write(changes.rows[0].save)
                on_progress(changes.reached[self._name] - after, upto - after)
        return True

    def _report(self, unfinished: Unfinished) -> None:
        by, setback, failure = unfinished
        assert isinstance(by, Delivery)
        assert failure
        event = by.recorded.event
        if isinstance(event, Unreadable):
            title = f"The projection {self._name} stops at an event that does not read"
        else:
            title = f"The projection {self._name} raises on {type(event).__name__}"
        where = place_of(event_at(self._environment, setback.position))
        self._findings.add_error("raises", title, "event", where, failure.error)

    # Comparing

    def _compare(self) -> None:
        total = self._storage.rows.count(self._stored.name)
        if not (total or self._storage.rows.count(self._fresh.name)):
            return
        with self._findings.stage(f"Comparing {self._name}") as on_progress:
            for key, stored, fresh in self._pairs(total, on_progress):
                if stored != fresh:
                    self._compare_row(key, stored, fresh)
            on_progress(total, total)

    def _pairs(self, total: int, on_progress: OnProgress) -> Iterator[tuple[str, Any, Any]]:
        """Each key of either table, with its data in both, or ABSENT."""
        done = 0
        for key, found in groupby(merge(self._tagged(self._stored), self._tagged(self._fresh), key=_KEY), _KEY):
            data = {table: text for _, table, text in found}
            if self._stored.name in data:
                self._findings.checked["row"] += 1
                done += 1
                if done % _ROWS_BETWEEN_REPORTS == 1:
                    on_progress(done, total)
            yield key, data.get(self._stored.name, ABSENT), data.get(self._fresh.name, ABSENT)

    def _tagged(self, table: Table) -> Iterator[tuple[str, str, Any]]:
        return ((key, table.name, data) for key, data in self._storage.rows.scan(table.name, None))

    def _compare_row(self, key: str, stored_data: Any, fresh_data: Any) -> None:
        """Two texts may differ and still read as one row, as when a field with a default has been added."""
        name = self._name
        findings = self._findings
        where = f"key {key!r}"
        read = partial(self._environment.codec.read_row, self._stored)
        try:
            stored = ABSENT if stored_data is ABSENT else read(stored_data)
        except Exception as error:
            findings.add_error("unreadable", f"The rows of {name} do not read", "row", where, error)
            return
        fresh = ABSENT if fresh_data is ABSENT else read(fresh_data)
        if stored is ABSENT:
            title = f"{name} lacks rows that a fresh build has"
            findings.add("differs", title, "row", lambda: Example(where, f"afresh {self._shown(fresh)}"))
        elif fresh is ABSENT:
            title = f"{name} has rows that a fresh build lacks"
            findings.add("differs", title, "row", lambda: Example(where, f"stored {self._shown(stored)}"))
        elif not (_is_same_row(stored, fresh) or _is_same_row(stored, self._once_forgotten(key, fresh))):
            found = places_that_differ("", stored, fresh, lambda one, other: type(one) is type(other), brief)
            fields = dict.fromkeys(match[1] for each in found if (match := _FIRST_FIELD.match(each.path)))
            title = f"The rows of {name} differ from a fresh build{' in ' * bool(fields)}{', '.join(fields)}"
            shown = found[:_MOST_DIFFERENCES_SHOWN]
            findings.add("differs", title, "row", lambda: Example(where, "; ".join(map(self._difference, shown))))

    def _once_forgotten(self, key: str, row: Any) -> Any:
        """Where `forget` left None, a fresh build has whatever its handler makes of None, such as "(deleted)"."""
        subjects = self._environment.subjects
        return Erasure(subjects, subjects.forgotten).cleaned(of_row(self._stored.name, key), row)

    def _difference(self, difference: Difference) -> str:
        path = shorten(difference.path.removeprefix("."), _LONGEST_VALUE)
        if difference.is_secret and not self._findings.reveal:
            return f"{path or 'it'} differs, and is secret"
        values = f"stored {self._shown(difference.left)}, afresh {self._shown(difference.right)}"
        return f"{path}: {values}" if path else values

    def _shown(self, value: object) -> str:
        return shorten(brief(value, self._findings.reveal), _LONGEST_VALUE)


def _is_same_row(stored: object, fresh: object) -> bool:
    """By all its fields, since a query can see those that the class's own `__eq__` leaves out."""
    return same_message(stored, fresh) if field_names(type(stored)) else same_value(stored, fresh)
