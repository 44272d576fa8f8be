"""Replaying every instance, and reading all else that the runtime may come to read: timers, outcomes and processes."""

from collections.abc import Iterator

from bounda_core._codec.stored import Unreadable
from bounda_core._model.declarations.upcasters import name_and_version
from bounda_core._runtime.dispatch.units import BATCH
from bounda_core._runtime.invocation import invoke
from bounda_core._runtime.parts import Runtime
from bounda_core._runtime.verifying.findings import Findings, OnProgress
from bounda_core._stores.records import FROM_A_CALLER, CallId, EventRecord, TimerRecord
from bounda_core._stores.sqlite.scratch import Scratch


def place_of(record: EventRecord) -> str:
    return f"{record.ref}, version {record.version} (position {record.position})"


def _stored(name: str) -> str:
    plain, version = name_and_version(name)
    return plain if version == 1 else f"{plain} of version {version}"


class Reading:
    def __init__(self, runtime: Runtime, copy: Scratch, findings: Findings) -> None:
        self._states = runtime.states
        self._codec = runtime.environment.codec
        self._wiring = runtime.environment.wiring
        self._copy = copy
        self._findings = findings
        self._last = copy.events.last()
        # The event that a replay has come to.
        self._current: EventRecord | None = None

    def _is_gone_on_purpose(self, ref: str) -> bool:
        aggregate = ref.partition("/")[0]
        return aggregate in self._wiring.former and aggregate not in self._wiring.aggregates

    # Events

    def replay_instances(self) -> None:
        gone = set()
        with self._findings.stage("Replaying instances") as on_progress:
            for ref in self._copy.instances():
                if self._is_gone_on_purpose(ref):
                    gone.add(ref.partition("/")[0])
                else:
                    self._findings.checked["instance"] += 1
                    self._replay(ref, self._events_of(ref, on_progress))
            on_progress(self._last, self._last)
        for aggregate in sorted(gone):
            self._findings.notes.append(f"{aggregate} is in former=, so its events and outcomes were not read.")

    def _events_of(self, ref: str, on_progress: OnProgress) -> Iterator[EventRecord]:
        for record in self._copy.events.of(ref, 0):
            self._current = record
            self._findings.count("event", self._last, on_progress)
            yield record

    def _replay(self, key: str, records: Iterator[EventRecord]) -> None:
        self._current = None
        if key.partition("/")[0] in self._wiring.aggregates:
            try:
                self._states.fold_afresh(self._codec.ref(key), records, invoke)
            except Exception as error:
                self._blame(key, error)
        # After a failure there is no state to go on from, but the later events may have troubles of their own.
        for record in records:
            self._reads(record)

    def _blame(self, key: str, error: Exception) -> None:
        record = self._current
        aggregate = key.partition("/")[0]
        if record is None:
            self._findings.add_error("raises", f"The initial state of {aggregate} raises", "instance", key, error)
        elif self._reads(record):
            title = f"Replaying {aggregate} raises on {_stored(record.name)}"
            self._findings.add_error("raises", title, "instance", place_of(record), error)

    def _reads(self, record: EventRecord) -> bool:
        try:
            self._codec.read_message(record.ref, record.name, record.data)
        except Exception as error:
            title = f"The event {_stored(record.name)} does not read"
            self._findings.add_error("unreadable", title, "event", place_of(record), error)
            return False
        return True

    # Timers

    def read_timers(self) -> None:
        """Only the pending ones. Of one that has ended, the runtime never reads more than how it ended."""
        total = self._copy.count_pending_timers()
        with self._findings.stage("Reading timers") as on_progress:
            on_progress(0, total)
            after = None
            while page := self._copy.timers.following(after, BATCH):
                for record in page:
                    self._findings.count("timer", total, on_progress)
                    self._read_timer(record)
                after = page[-1].at, page[-1].serial

    def _read_timer(self, record: TimerRecord) -> None:
        try:
            self._codec.timer(record)
        except Exception as error:
            title = f"The scheduled command {_stored(record.name)} does not read"
            self._findings.add_error("unreadable", title, "timer", f"{record.ref}, timer {record.id!r}", error)

    # Outcomes

    def read_outcomes(self) -> None:
        total = self._copy.count_outcomes()
        not_compared = set()
        with self._findings.stage("Reading outcomes") as on_progress:
            for call, data in self._copy.all_outcomes():
                if not self._is_gone_on_purpose(call.ref):
                    self._findings.count("outcome", total, on_progress)
                    not_compared.add(self._read_outcome(call, data))
            on_progress(total, total)
        for name in sorted(filter(None, not_compared)):
            self._findings.notes.append(
                f"Reactions have sent or scheduled {_stored(name)} in a form that no longer reads. A repeat of such "
                "a call still gets its first outcome, and is not compared with it."
            )

    def _read_outcome(self, call: CallId, data: str) -> str | None:
        """Gives the name of its command, if that does not read and the runtime can do without it."""
        try:
            command = self._codec.read_outcome(call.ref, data).command
            if isinstance(command, Unreadable):
                if call.position != FROM_A_CALLER:
                    return command.name
                # A repeat under this command_id would raise. Reading it again gives the reason.
                self._codec.read_message(call.ref, command.name, command.data)
        except Exception as error:
            title = f"The outcome of a command to {call.ref.partition('/')[0]} does not read"
            self._findings.add_error("unreadable", title, "outcome", f"{call.ref}, command_id {call.id!r}", error)
        return None

    # Processes

    def read_processes(self) -> None:
        """The completed ones too, since an event that has their key reads them."""
        managers = self._wiring.process_managers
        total = sum(map(self._copy.rows.count, managers.values()))
        with self._findings.stage("Reading process states") as on_progress:
            on_progress(0, total)
            for manager, table in managers.items():
                for key, data in self._copy.rows.scan(table, None):
                    self._findings.count("process state", total, on_progress)
                    try:
                        self._codec.read_process(table, data)
                    except Exception as error:
                        title = f"The state of {manager.name} does not read"
                        self._findings.add_error("unreadable", title, "process state", f"key {key!r}", error)
