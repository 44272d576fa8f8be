"""Who may read new files. SQLite gives its log and its index the permissions of the store, as we do the lock files."""

import os
import threading
from contextlib import suppress
from pathlib import Path

from bounda_core._stores.interrupts import holding_lock

_OWNER_ONLY = 0o600
# Closing a descriptor drops all the process's locks on its file, so no other thread may connect to a new store before.
_making = threading.RLock()


def make_private(store: Path) -> None:
    """Make an empty file, unless there is one. SQLite would let everybody read it."""
    holding_lock(_making, _make, store)


def make_like(store: Path, path: str) -> None:
    """Make an empty file, unless there is one, that whoever may write to the store may write to."""
    if _make(path):
        with suppress(FileNotFoundError, PermissionError):
            status = store.stat()
            os.chmod(path, status.st_mode & 0o666)
            # Otherwise an operator's command under sudo would lock the app's own user out.
            if hasattr(os, "chown"):
                os.chown(path, status.st_uid if os.geteuid() == 0 else -1, status.st_gid)


def open_private(path: Path | str, flags: int) -> int:
    return os.open(path, flags, _OWNER_ONLY)


def _make(path: Path | str) -> bool:
    try:
        os.close(open_private(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY))
    except OSError as error:
        if error.errno is None:  # Not from the system, but from a signal handler.
            raise
        # It is there already, or else whoever opens it next says why it cannot be.
        return False
    return True
