"""The threads of a worker that handle no event: one that watches over the lanes, and one that rebuilds stale rows."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from queue import Empty, SimpleQueue
from threading import Event
from time import monotonic
from typing import NamedTuple

from bounda_core._model.wiring.cursors import MAIN_LANE
from bounda_core._runtime.dispatch.lanes import LaneIsTaken, holding
from bounda_core._runtime.dispatch.running import Runner, Running, describe_running
from bounda_core._runtime.invocation import WorkerThread
from bounda_core._runtime.operations.rebuild import Rebuild, is_worth_a_try, stale_tables
from bounda_core._runtime.parts import Runtime
from bounda_core._runtime.releases.deploys import presence_lock
from bounda_core._stores.protocol import StoreError
from bounda_core._stores.records import TimerRecord

# In seconds.
SLOW = 60.0
TICK = 1.0
_LEAST_REBUILD_PAUSE = 30.0


class SlowDelivery(NamedTuple):
    what: str
    since: datetime


def read_slow(text: str) -> SlowDelivery:
    what, since = json.loads(text)
    return SlowDelivery(what, datetime.fromisoformat(since))


class _Sighting(NamedTuple):
    running: Running
    since: float


class Watchdog:
    """It holds the lock by which older workers know of this one, and reports what has run for long.

    It only looks at what each lane is running, now and then, so a delivery pays nothing for being watched.
    """

    def __init__(self, runtime: Runtime, runners: Callable[[], Mapping[str, Runner]]) -> None:
        """`runners` gives each under the name for a note on what it runs."""
        self._environment = runtime.environment
        self._runners = runners
        self._wake_ups: SimpleQueue[None] = SimpleQueue()
        self._stopping = False
        self._has_begun = Event()
        self._seen: dict[str, _Sighting] = {}
        self._reported: dict[str, Running] = {}
        self.thread = WorkerThread(target=self._run, name="bounda-watchdog", daemon=True)

    def start(self) -> None:
        self.thread.start()
        # So that older workers have left the lanes by the time that the caller sends something.
        self._has_begun.wait(TICK)

    def stop(self) -> None:
        self._stopping = True
        self._wake_ups.put(None)

    def _run(self) -> None:
        deploys = self._environment.deploys
        while not self._stopping:
            if deploys and deploys.own.number > 1:
                # Another worker of this release may have the lock, which does as well. The lanes log a failing store.
                with suppress(LaneIsTaken, StoreError):
                    holding(self._environment, [presence_lock(deploys.own)], False, self._watch_while_present)
            self._watch()
        for name in self._reported:
            self._note(name, None)

    def _watch_while_present(self) -> None:
        while not self._stopping:
            self._watch()
            # This raises if the lock was lost with its connection.
            self._environment.storage.overview()

    def _watch(self) -> None:
        self._has_begun.set()
        with suppress(Empty):
            self._wake_ups.get(timeout=0 if self._stopping else TICK)
        now_running = {name: runner.running for name, runner in self._runners().items()}
        for name, reported in list(self._reported.items()):
            if now_running.get(name) is not reported:
                self._note(name, None)
                del self._reported[name]
        before = self._seen
        self._seen = {}
        for name, running in now_running.items():
            if running is None:
                continue
            seen = before.get(name)
            if seen is None or seen.running is not running:
                seen = _Sighting(running, monotonic())
            self._seen[name] = seen
            if name not in self._reported and monotonic() - seen.since >= SLOW:
                self._report(name, running, monotonic() - seen.since)

    def _report(self, name: str, running: Running, seconds: float) -> None:
        what = describe_running(running)
        self._reported[name] = running
        lane = MAIN_LANE if isinstance(running, TimerRecord) else running[0].lane
        held = "lane" if self._environment.wiring.concurrency[lane] == 1 else "queue"
        self._environment.log.warning("%s has been running for %d s, and holds up its %s", what, seconds, held)
        since = self._environment.clock.now() - timedelta(seconds=seconds)
        self._note(name, json.dumps([what, since.isoformat()]))

    def _note(self, name: str, text: str | None) -> None:
        storage = self._environment.storage
        # What hangs may be holding the store's lock. The log has it all the same.
        with suppress(StoreError):
            storage.write(storage.notes.put, "slow", name, text, durable=False)


class Rebuilder:
    """Rebuilds the projections whose rows have another release's form, while the lanes go on."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.runner = Runner(runtime)
        self.thread: WorkerThread | None = None
        # By projection, when to try again a rebuild that failed.
        self._again_at: dict[str, float] = {}

    def start_if_due(self, projection: str) -> None:
        if self.runner.stopping or (self.thread and self.thread.is_alive()):
            return
        if is_worth_a_try(self._runtime.environment, projection, monotonic() < self._again_at.get(projection, 0)):
            self.thread = WorkerThread(target=self._run, args=[projection], name="bounda-rebuild", daemon=True)
            self.thread.start()

    def _run(self, projection: str) -> None:
        environment = self._runtime.environment
        started = monotonic()
        try:
            for table in stale_tables(environment):
                if table.projection == projection:
                    Rebuild(self._runtime, table, runner=self.runner).run_for_the_dispatcher(holds_main_lane=False)
        except LaneIsTaken:
            pass
        except Exception:
            environment.log.exception("The worker could not rebuild %s, and will try again", projection)
        # Each try begins at the first event, so the tries must not take most of the time.
        self._again_at[projection] = monotonic() + max(_LEAST_REBUILD_PAUSE, 4 * (monotonic() - started))
