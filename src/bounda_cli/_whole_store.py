"""The commands that go through all of a store: rebuilding a projection, and copying."""

import os
import re
from contextlib import closing

from bounda_cli._loading import IN_MEMORY
from bounda_cli._mistakes import Mistake, choices
from bounda_cli._terminal import counted, note, progress, say
from bounda_core import App, PostgresStore, SQLiteStore
from bounda_core._operator import Operator, Store, looking

_POSTGRES = ("postgresql://", "postgres://")
# Another kind of URL, a mistyped one, or libpq's `host=... password=...`. Each would make a file of that name.
_NOT_A_PATH = re.compile(r"[a-z][a-z0-9+.-]+:/|postgres(ql)?:|.*\b(host|dbname|password)\s*=|.*://", re.IGNORECASE)


def rebuild(app: App, name: str) -> None:
    operator = Operator(app)
    names = operator.wiring.projection_cursor.subscribers
    if name not in names:
        raise Mistake(f"The domain {operator.wiring.name} has no projection {name!r}. {choices(name, names)}")
    with progress(f"Rebuilding {name}") as on_progress:
        rows = operator.rebuild(name, on_progress)
    say(f"Rebuilt {name}: {counted(rows, 'row')}.")


def copy(app: App, target: str, schema: str | None) -> None:
    source = Operator(app)
    if source.in_memory:
        raise Mistake(f"{IN_MEMORY} There is nothing to copy.")
    before = source.mark()
    with closing(_target(target.strip(), schema)) as store, progress("Copying") as on_progress:
        rows = source.copy_to(store, on_progress)
    events = counted(rows["events"], "event")
    in_all = counted(sum(rows.values()), "row")
    say(f"Copied {events} ({in_all} in all) to {store!r}, and verified the copy.")
    if source.mark() != before:
        note("bounda: The store changed meanwhile. The copy is a sound backup, but a move to it would lose that work.")


def _target(target: str, schema: str | None) -> Store:
    if target.lower().startswith(_POSTGRES):
        try:
            return PostgresStore(target) if schema is None else PostgresStore(target, schema=schema)
        except ValueError as error:
            raise Mistake(f"--schema is wrong: {error}") from None
    if not target or _NOT_A_PATH.match(target):
        raise Mistake("The target is neither the path of a file nor a URL that starts with postgresql://.")
    if schema is not None:
        raise Mistake("--schema is for a postgresql:// target, and this one is a file.")
    path = os.path.expanduser(target)
    if os.path.isfile(path) and os.path.getsize(path):
        # Opening it as usual would migrate an older store, only to refuse it then.
        with looking():
            SQLiteStore(path).close()
    return SQLiteStore(path)
