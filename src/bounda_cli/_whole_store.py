"""The commands that go through all of a store: rebuilding a projection, and copying."""

import os
import re
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from bounda_cli._loading import IN_MEMORY
from bounda_cli._mistakes import Mistake, choices
from bounda_cli._secrets import message_text
from bounda_cli._terminal import counted, note, progress, say
from bounda_core import App, PostgresStore, SQLiteStore
from bounda_core._operator import Operator, Store, looking

_POSTGRES = re.compile(r"postgres(ql)?(\+\w+)?://", re.IGNORECASE)
# Another kind of URL, a mistyped one, or libpq's `host=... password=...`. Each would make a file of that name.
_NOT_A_PATH = re.compile(r"[a-z][a-z0-9+.-]+:/|postgres(ql)?:|.*\b(host|dbname|password)\s*=|.*://", re.IGNORECASE)


def rebuild(app: App, name: str) -> None:
    operator = Operator(app)
    names = operator.wiring.projection_cursor.subscribers
    if name not in names:
        raise Mistake(f"The domain {operator.wiring.name} has no projection {name!r}. {choices(name, names)}")
    with progress(f"Rebuilding {name}") as on_progress:
        rows, skipped = operator.rebuild(name, on_progress)
    say(f"Rebuilt {name}: {counted(rows, 'row')}.")
    for it in skipped:
        say(f"Left out, since it was skipped: {message_text(it.event, reveal=False)} from {it.source}.")


def copy(app: App, target: str, schema: str | None) -> None:
    source = Operator(app)
    if source.in_memory:
        raise Mistake(f"{IN_MEMORY} There is nothing to copy.")
    before = source.mark()
    target = target.strip()
    if _POSTGRES.match(target):
        store = _on_postgres(target, schema)
        rows = _copy_to(source, store)
        name = repr(store)
    else:
        _check_is_a_path(target, schema)
        path = os.path.expanduser(target)
        rows = _copy_to_file(source, path)
        name = f"SQLiteStore({str(Path(path))!r})"
    events = counted(rows["events"], "event")
    in_all = counted(sum(rows.values()), "row")
    say(f"Copied {events} ({in_all} in all) to {name}, and verified the copy.")
    if source.mark() != before:
        note("bounda: The store changed meanwhile. The copy is a sound backup, but a move to it would lose that work.")


def _check_is_a_path(target: str, schema: str | None) -> None:
    if not target or _NOT_A_PATH.match(target):
        raise Mistake("The target is neither the path of a file nor a URL that starts with postgresql://.")
    if schema is not None:
        raise Mistake("--schema is for a postgresql:// target, and this one is a file.")


def _on_postgres(url: str, schema: str | None) -> Store:
    try:
        return PostgresStore._for_a_copy(url, schema)
    except ValueError as error:
        raise Mistake(f"--schema is wrong: {error}") from None


def _copy_to(source: Operator, store: Store) -> dict[str, int]:
    with closing(store), progress("Copying") as on_progress:
        return source.copy_to(store, on_progress)


def _copy_to_file(source: Operator, path: str) -> dict[str, int]:
    if _is_taken(path):
        # Opening it as usual would migrate an older store, only to refuse it then.
        with looking():
            SQLiteStore(path).close()
        return _copy_to(source, SQLiteStore(path))
    # It only gets its name once it is whole. An empty store under that name would pass for a backup.
    final = Path(os.path.realpath(path))
    try:
        with TemporaryDirectory(prefix=f"{final.name[:100]}.partial-", dir=final.parent) as folder:
            partial = Path(folder, "copy")
            rows = _copy_to(source, SQLiteStore(partial))
            _give_name(partial, final)
    except OSError as error:
        raise Mistake(
            f"{path} cannot be made: it must be a file, in a folder that exists and can be written ({error.strerror})."
        ) from None
    return rows


def _is_taken(path: str | Path) -> bool:
    return os.path.exists(path) and not (os.path.isfile(path) and os.path.getsize(path) == 0)


def _give_name(partial: Path, final: Path) -> None:
    # Closing moves the log into the file, and says nothing if that fails.
    if os.path.exists(f"{partial}-wal"):
        raise Mistake(f"The copy could not be finished, so there is no {final}. The disk may be full.")
    if _is_taken(final):
        raise Mistake(f"{final} was made by something else meanwhile, so the copy was not kept.")
    if os.path.exists(f"{final}-wal"):
        raise Mistake(f"{final}-wal is the log of an earlier store, and SQLite would mix it into the copy. Delete it.")
    partial.replace(final)
    if os.name == "posix":
        # Or else a power cut could take the name back.
        folder = os.open(final.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
