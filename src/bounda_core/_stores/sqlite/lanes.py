"""The empty files beside the store by which processes take turns to run each lane."""

import hashlib
import os
import time
from contextlib import suppress
from io import FileIO
from threading import get_ident

from filelock import lock_descriptor, unlock_descriptor

from bounda_core._stores.interrupts import surely
from bounda_core._stores.sqlite.connections import Connections
from bounda_core._stores.sqlite.files import status_of
from bounda_core._stores.sqlite.permissions import make_like, open_private

_STEP = 0.0005
# The lane is idle from when its holder lets go until whoever is next has noticed.
_LOCK_POLL = 0.002
# A sender gives way for at most this many times the length of a write, and within these bounds in seconds.
_WRITES_TO_YIELD, _LEAST_YIELD, _MOST_YIELD = 24, 0.005, 0.1


def _lock_file(connections: Connections, lane: str | None) -> str:
    if lane is None:
        return f"{connections.file}-dispatch"
    # A lane's name may hold anything, and two names may differ in letter case alone.
    return f"{connections.file}-dispatch-{hashlib.sha256(lane.encode(errors='surrogatepass')).hexdigest()[:12]}"


class RightOfWay:
    """Lets the dispatcher keep up with busy senders.

    A reaction takes several writes and a command one, so with equal turns the lag would grow without end. A dispatcher
    that had to wait therefore claims the next moments, by setting the time of the main lane's lock file a little into
    the future, where every process sees it. Senders give way while that holds, but only briefly, so a claim can slow
    a command and never stop it.
    """

    def __init__(self, connections: Connections) -> None:
        self._path = _lock_file(connections, None)
        # For each thread that runs a lane, whether it has had to wait.
        self._dispatchers: dict[int, bool] = {}
        self._write_seconds = 0.0

    def start_dispatching(self) -> None:
        self._dispatchers.setdefault(get_ident(), False)

    def stop_dispatching(self) -> None:
        if self._dispatchers.pop(get_ident(), False):
            self._claim(0)

    def before_write(self) -> None:
        has_waited = self._dispatchers.get(get_ident())
        if has_waited:
            self._claim(0.002 + 2 * self._write_seconds)
        elif has_waited is None and self._is_claimed():
            seconds = min(_MOST_YIELD, max(_LEAST_YIELD, _WRITES_TO_YIELD * self._write_seconds))
            for _ in range(int(seconds / _STEP)):
                time.sleep(_STEP)
                if not self._is_claimed():
                    break

    def must_wait(self) -> None:
        if get_ident() in self._dispatchers:
            self._dispatchers[get_ident()] = True
            self.before_write()

    def committed(self, seconds: float) -> None:
        self._write_seconds += (min(seconds, _MOST_YIELD) - self._write_seconds) / 8

    def _claim(self, seconds: float) -> None:
        until = time.time() + seconds
        # Only the file's owner may set its time. Without a claim, all just take equal turns.
        with suppress(FileNotFoundError, PermissionError):
            os.utime(self._path, (until, until))

    def _is_claimed(self) -> bool:
        status = status_of(self._path)
        return status is not None and 0 < status.st_mtime - time.time() < 1


class FileLane:
    """A lane is a lock on a file. Whoever waits for it holds the lock on a second file, and nobody goes past that.

    Without the second, a busy worker would take its lane again before a rebuild had noticed that it was free.

    If somebody deletes the first, two dispatchers can run for a while. Progress only commits from where it was read, so
    nothing is counted twice even then.
    """

    def __init__(self, connections: Connections, right_of_way: RightOfWay, lane: str | None) -> None:
        self._right_of_way = right_of_way
        path = _lock_file(connections, lane)
        self._lane = _FileLock(connections, path)
        self._next_turn = _FileLock(connections, f"{path}-next")

    def acquire(self, blocking: bool, /) -> bool:
        held = not self.is_wanted() and self._lane.acquire(False)
        if blocking and not held:
            held = surely(self._next_turn.release, lambda: self._next_turn.acquire(True) and self._lane.acquire(True))
        if held:
            self._right_of_way.start_dispatching()
        return held

    def is_wanted(self) -> bool:
        # The file is only made once somebody has had to wait.
        if status_of(self._next_turn.path) is None:
            return False
        return not surely(self._next_turn.release, self._next_turn.acquire, False)

    def release(self) -> None:
        if not self._lane.is_open():
            raise RuntimeError("this thread does not hold the lane")
        self._right_of_way.stop_dispatching()
        self._lane.release()


class _FileLock:
    """The system releases it when its process dies. Each holder opens the file anew, so threads take turns too."""

    def __init__(self, connections: Connections, path: str) -> None:
        self._connections = connections
        self.path = path

    def acquire(self, blocking: bool) -> bool:
        make_like(self._connections.file, self.path)
        try:
            _open_files[self, get_ident()] = file = FileIO(self.path, "a", opener=open_private)
            held = lock_descriptor(file.fileno(), blocking=blocking, poll_interval=_LOCK_POLL)
        except OSError as error:
            if error.errno is None:  # Not from the system, but from a signal handler.
                raise
            raise self._connections.error(f"needs its lock file {self.path}: {error.strerror}.") from error
        if not held:
            self._close(file)
        return held

    def is_open(self) -> bool:
        return (self, get_ident()) in _open_files

    def release(self) -> None:
        """It can be called at any time, and again."""
        file = _open_files.get((self, get_ident()))
        if file is None:
            return
        if not file.closed:
            # Closing alone would not do while a child that was forked just now still has the descriptor.
            unlock_descriptor(file.fileno())
        self._close(file)

    def _close(self, file: FileIO) -> None:
        file.close()
        del _open_files[self, get_ident()]


# By lock and thread.
_open_files: dict[tuple[_FileLock, int], FileIO] = {}


def _in_child() -> None:
    """A child that kept the parent's descriptor would keep the lane locked after the parent's death."""
    while _open_files:
        _open_files.popitem()[1].close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)
