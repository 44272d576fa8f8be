"""The format of the file, and how an older one is brought up to date."""

from pathlib import Path

from bounda_core._stores.opening import only_copying
from bounda_core._stores.sql.database import FORMAT_VERSION, MIGRATED, Database, not_migrated, too_new

_APPLICATION_ID = int.from_bytes(b"BNDA")

# For each format, the statements that make it from the one before. A new file goes through all of them.
_STEPS = {
    1: (
        """CREATE TABLE events (
        position INTEGER PRIMARY KEY, ref TEXT NOT NULL, version INTEGER NOT NULL, name TEXT NOT NULL,
        data TEXT NOT NULL, at TEXT NOT NULL, command_id TEXT NOT NULL, history INTEGER NOT NULL,
        UNIQUE (ref, version))""",
        """CREATE TABLE outcomes (
        position INTEGER, ref TEXT, id TEXT, data TEXT NOT NULL, PRIMARY KEY (position, ref, id)) WITHOUT ROWID""",
        "CREATE TABLE cursors (name TEXT PRIMARY KEY, position INTEGER NOT NULL) WITHOUT ROWID",
        "CREATE TABLE rows (owner TEXT, key TEXT, data TEXT NOT NULL, PRIMARY KEY (owner, key)) WITHOUT ROWID",
        """CREATE TABLE timers (
        serial INTEGER PRIMARY KEY, ref TEXT NOT NULL, id TEXT NOT NULL, status TEXT NOT NULL, at TEXT NOT NULL,
        name TEXT NOT NULL, data TEXT NOT NULL, context TEXT NOT NULL, UNIQUE (ref, id))""",
        "CREATE INDEX pending_timers ON timers (at, serial) WHERE status = 'pending'",
        f"PRAGMA application_id = {_APPLICATION_ID}",
    ),
    2: (
        """CREATE TABLE progress (
        cursor TEXT, subscriber TEXT, position INTEGER NOT NULL, PRIMARY KEY (cursor, subscriber)) WITHOUT ROWID""",
        # Format 1 did not know policies and process managers by name. Each starts at its kind's cursor, as a new one.
        "INSERT INTO progress SELECT name, '', position FROM cursors WHERE name IN ('policy', 'process-manager')",
        """INSERT INTO progress SELECT 'projection', substr(name, length('projection:') + 1), position
        FROM cursors WHERE name NOT IN ('policy', 'process-manager')""",
        "DROP TABLE cursors",
        """CREATE TABLE backlog (
        id INTEGER PRIMARY KEY, cursor TEXT NOT NULL, queue TEXT NOT NULL, subscriber TEXT NOT NULL,
        part INTEGER NOT NULL, position INTEGER NOT NULL, key TEXT, identity TEXT NOT NULL, status TEXT NOT NULL,
        due TEXT, attempts INTEGER NOT NULL, failures INTEGER NOT NULL, first_failed_at TEXT, error TEXT NOT NULL,
        traceback TEXT NOT NULL)""",
        "CREATE INDEX backlog_by_queue ON backlog (cursor, queue)",
        "CREATE INDEX backlog_by_status ON backlog (status, cursor)",
        "CREATE INDEX backlog_by_due ON backlog (cursor, subscriber, due)",
        "CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL) WITHOUT ROWID",
        "INSERT INTO counters VALUES ('backlog', 0)",
        # The reaction that sent or scheduled the command, and the position of the event that it was handling.
        "ALTER TABLE events ADD COLUMN caused_by TEXT",
        "ALTER TABLE events ADD COLUMN caused_at INTEGER",
        "ALTER TABLE timers ADD COLUMN caused_by TEXT",
        "ALTER TABLE timers ADD COLUMN caused_at INTEGER",
        "CREATE TABLE event_kinds (aggregate TEXT, name TEXT, PRIMARY KEY (aggregate, name)) WITHOUT ROWID",
        "INSERT INTO event_kinds SELECT DISTINCT substr(ref, 1, instr(ref, '/') - 1), name FROM events",
        "CREATE TABLE row_tables (name TEXT PRIMARY KEY, kept_under TEXT NOT NULL) WITHOUT ROWID",
        """CREATE TABLE row_indexes (
        owner TEXT, name TEXT, upto TEXT, complete INTEGER NOT NULL, PRIMARY KEY (owner, name)) WITHOUT ROWID""",
        """CREATE TABLE row_terms (
        owner TEXT, key TEXT, name TEXT, term INTEGER NOT NULL, PRIMARY KEY (owner, key, name)) WITHOUT ROWID""",
        "CREATE INDEX rows_by_term ON row_terms (owner, name, term, key)",
    ),
    3: (
        "ALTER TABLE events ADD COLUMN salt TEXT",
        "ALTER TABLE events ADD COLUMN metadata TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE events ADD COLUMN trace TEXT",
        "ALTER TABLE progress RENAME TO positions",
        "ALTER TABLE timers RENAME TO deadlines",
        "ALTER TABLE deadlines ADD COLUMN metadata TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE deadlines ADD COLUMN trace TEXT",
        "ALTER TABLE backlog RENAME TO setbacks",
        "ALTER TABLE setbacks ADD COLUMN awaits TEXT",
        "ALTER TABLE setbacks ADD COLUMN keeps_first INTEGER NOT NULL DEFAULT 0",
        "CREATE INDEX setbacks_by_awaited ON setbacks (awaits, cursor, position) WHERE awaits IS NOT NULL",
        "CREATE TABLE notes (kind TEXT, name TEXT, data TEXT NOT NULL, PRIMARY KEY (kind, name))",
        "INSERT INTO counters VALUES ('notes', 0)",
        """CREATE TABLE subjects (
        subject TEXT, number INTEGER, location TEXT NOT NULL, PRIMARY KEY (subject, number)) WITHOUT ROWID""",
        # `wiping.py` says why a file that has been used needs one before anybody is forgotten.
        "INSERT INTO notes SELECT 'erasure', 'vacuum', '' WHERE EXISTS (SELECT 1 FROM events UNION ALL "
        "SELECT 1 FROM deadlines UNION ALL SELECT 1 FROM outcomes)",
        # A process of format 2 that is still running reads `timers` as each of its transactions begins. This view
        # stops it there. A bad JSON path is the one way for a SELECT to raise an error with a text of our own.
        f"CREATE VIEW timers AS SELECT json_extract('{{}}', '{MIGRATED}') AS serial",
    ),
}


def format_of(database: Database, file: Path) -> int:
    """0 for an empty file. StoreError for one that this release must leave alone."""
    [(application, version, tables)] = database.ask(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    )
    # SQLite takes a file of one byte for an empty one.
    if (application, version, tables) == (0, 0, 0) and file.stat().st_size != 1:
        return 0
    if application != _APPLICATION_ID:
        raise database.error("is not a bounda store: it holds something else.")
    if version < 1:
        raise database.error(f"is damaged: there is no format version {version}.")
    if version > FORMAT_VERSION:
        raise database.error(too_new(version))
    return int(version)


def check_is_current(database: Database, file: Path) -> None:
    """For whoever only looks, and must neither make the file nor migrate it."""
    try:
        file.stat()
    except FileNotFoundError:
        raise database.error(
            f"does not exist: there is no {file}. Check the path and the current folder, or start the app to make it."
        ) from None
    except OSError as error:
        raise database.error(f"cannot be opened: {error.strerror}.") from None
    version = format_of(database, file)
    if version == 0:
        raise database.error("is an empty file, which no app has opened yet. Check the path, or start the app.")
    if version < FORMAT_VERSION and not only_copying.get():
        raise database.error(not_migrated(version))


def migrate(database: Database, file: Path) -> None:
    """Call it inside one write, so that a kill leaves the file whole in one format or the other."""
    # Asked again, because another process may have done it while this one waited for its turn to write.
    migrate_between(database, format_of(database, file), FORMAT_VERSION)


def migrate_between(database: Database, old: int, new: int) -> None:
    for version in range(old + 1, new + 1):
        for statement in (*_STEPS[version], f"PRAGMA user_version = {version}"):
            database.change(statement)
