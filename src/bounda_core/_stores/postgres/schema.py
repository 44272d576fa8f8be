"""The tables, which are those of the SQLite file, column for column."""

from contextlib import closing

import psycopg

from bounda_core._stores.opening import only_copying, only_looking
from bounda_core._stores.postgres.address import Address
from bounda_core._stores.postgres.link import Link
from bounda_core._stores.postgres.session import LOST_EVENT, OUT_OF_STEP, Session
from bounda_core._stores.sql.database import FORMAT_VERSION, MIGRATED, PAGE, not_migrated, too_new

_OLDEST_SERVER = 14

# Each text is compared by its bytes, which is how Python sorts it, whatever the collation of the database.
_FORMAT_2 = """
CREATE TABLE events (
    position bigint PRIMARY KEY, ref TEXT NOT NULL, version bigint NOT NULL, name TEXT NOT NULL, data TEXT NOT NULL,
    at TEXT NOT NULL, command_id TEXT NOT NULL, history integer NOT NULL, caused_by TEXT, caused_at bigint,
    UNIQUE (ref, version));
CREATE TABLE event_kinds (aggregate TEXT, name TEXT, PRIMARY KEY (aggregate, name));
CREATE TABLE outcomes (position bigint, ref TEXT, id TEXT, data TEXT NOT NULL, PRIMARY KEY (position, ref, id));
CREATE TABLE progress (cursor TEXT, subscriber TEXT, position bigint NOT NULL, PRIMARY KEY (cursor, subscriber));
CREATE TABLE rows (owner TEXT, key TEXT, data TEXT NOT NULL, PRIMARY KEY (owner, key));
CREATE TABLE row_tables (name TEXT PRIMARY KEY, kept_under TEXT NOT NULL);
CREATE TABLE row_indexes (owner TEXT, name TEXT, upto TEXT, complete integer NOT NULL, PRIMARY KEY (owner, name));
CREATE TABLE row_terms (owner TEXT, key TEXT, name TEXT, term bigint NOT NULL, PRIMARY KEY (owner, key, name));
CREATE INDEX rows_by_term ON row_terms (owner, name, term, key);
CREATE TABLE timers (
    serial bigint PRIMARY KEY, ref TEXT NOT NULL, id TEXT NOT NULL, status TEXT NOT NULL, at TEXT NOT NULL,
    name TEXT NOT NULL, data TEXT NOT NULL, context TEXT NOT NULL, caused_by TEXT, caused_at bigint, UNIQUE (ref, id));
CREATE INDEX pending_timers ON timers (at, serial) WHERE status = 'pending';
CREATE SEQUENCE timer_serials;
CREATE TABLE backlog (
    id bigint PRIMARY KEY, cursor TEXT NOT NULL, queue TEXT NOT NULL, subscriber TEXT NOT NULL, part integer NOT NULL,
    position bigint NOT NULL, key TEXT, identity TEXT NOT NULL, status TEXT NOT NULL, due TEXT,
    attempts bigint NOT NULL, failures bigint NOT NULL, first_failed_at TEXT, error TEXT NOT NULL,
    traceback TEXT NOT NULL);
CREATE INDEX backlog_by_queue ON backlog (cursor, queue, id);
CREATE INDEX backlog_by_status ON backlog (status, cursor, id);
CREATE INDEX backlog_by_due ON backlog (subscriber, cursor, due, id);
CREATE TABLE counters (name TEXT PRIMARY KEY, value bigint NOT NULL);
INSERT INTO counters VALUES ('backlog', 0);
CREATE TABLE bounda_format (version integer NOT NULL)
""".replace("TEXT", 'text COLLATE "C"')

# A new schema goes through this step too.
_TO_FORMAT_3 = """
ALTER TABLE events ADD COLUMN salt TEXT, ADD COLUMN metadata TEXT NOT NULL DEFAULT '', ADD COLUMN trace TEXT;
ALTER TABLE progress RENAME TO positions;
ALTER TABLE timers RENAME TO deadlines;
ALTER TABLE deadlines ADD COLUMN metadata TEXT NOT NULL DEFAULT '', ADD COLUMN trace TEXT;
ALTER TABLE backlog RENAME TO setbacks;
ALTER TABLE setbacks ADD COLUMN awaits TEXT, ADD COLUMN keeps_first integer NOT NULL DEFAULT 0;
CREATE INDEX setbacks_by_awaited ON setbacks (awaits, cursor, position) WHERE awaits IS NOT NULL;
CREATE TABLE notes (kind TEXT, name TEXT, data TEXT NOT NULL, PRIMARY KEY (kind, name));
CREATE TABLE subjects (subject TEXT, number bigint, location TEXT NOT NULL, PRIMARY KEY (subject, number));
INSERT INTO counters VALUES ('notes', 0)
""".replace("TEXT", 'text COLLATE "C"')

# A process of format 2 that is still running uses one of these names before it records, arms or dispatches anything.
# The function is declared immutable so that the server calls it as it plans, even for an empty table.
_STOP_FORMAT_2 = (
    "DROP FUNCTION append_event, events_after",
    f"CREATE FUNCTION migrated() RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS $$ BEGIN RAISE '{MIGRATED}'; END $$",
    "CREATE FUNCTION events_after(text, bigint) RETURNS boolean LANGUAGE sql AS 'SELECT migrated()'",
    "CREATE VIEW progress AS SELECT * FROM positions WHERE migrated()",
    "CREATE VIEW timers AS SELECT * FROM deadlines WHERE migrated()",
    "CREATE VIEW backlog AS SELECT * FROM setbacks WHERE migrated()",
)

# Roles that were given rights on the old tables need the same on the new ones.
_SHARE_NOTES = """
DO $$
DECLARE
    held record;
BEGIN
    FOR held IN SELECT (aclexplode(relacl)).* FROM pg_class WHERE oid = 'positions'::regclass LOOP
        EXECUTE 'GRANT ' || held.privilege_type || ' ON notes, subjects TO '
            || CASE held.grantee WHEN 0 THEN 'PUBLIC' ELSE held.grantee::regrole::text END;
    END LOOP;
END $$
"""

# A plan that was made while the table was small is kept, and would go on reading all of it.
_BY_INDEX = "SET enable_seqscan = off SET enable_sort = off"

# A sequence would leave gaps, and let a lower position commit after a higher one that a subscriber has passed. The lock
# lasts until the commit can be seen, so positions commit in their order.
_APPEND = f"""
CREATE FUNCTION append_event(
    lock_key bigint, new_ref text, new_version bigint, new_name text, new_data text, new_at text, new_command_id text,
    new_history integer, new_caused_by text, new_caused_at bigint, new_salt text, new_metadata text, new_trace text
) RETURNS bigint LANGUAGE plpgsql {_BY_INDEX} AS $$
DECLARE
    found_version bigint := coalesce((SELECT version FROM events WHERE ref = new_ref ORDER BY 1 DESC LIMIT 1), 0);
    new_position bigint;
BEGIN
    IF found_version <> new_version - 1 THEN
        RAISE '% %', new_version - 1, found_version USING ERRCODE = '{OUT_OF_STEP}';
    END IF;
    PERFORM pg_advisory_xact_lock(lock_key);
    INSERT INTO event_kinds VALUES (split_part(new_ref, '/', 1), new_name) ON CONFLICT DO NOTHING;
    INSERT INTO events VALUES (
        coalesce((SELECT e.position FROM events e ORDER BY 1 DESC LIMIT 1), 0) + 1, new_ref, new_version, new_name,
        new_data, new_at, new_command_id, new_history, new_caused_by, new_caused_at, new_salt, new_metadata, new_trace
    ) RETURNING events.position INTO new_position;
    RETURN new_position;
END $$
"""

# Every command and every delivery asks for a page of events. The server keeps the plans of a function, and planning
# takes longer than the query.
_PAGE_OF_EVENTS = f"""
CREATE FUNCTION {{name}}({{parameters}}, most_bytes integer)
RETURNS TABLE (event events, bytes_so_far bigint) LANGUAGE plpgsql STABLE {_BY_INDEX} AS $$
BEGIN
    bytes_so_far := 0;
    FOR event IN SELECT * FROM events WHERE {{condition}} LIMIT {PAGE} LOOP
        bytes_so_far := bytes_so_far + octet_length(event.data) + octet_length(event.metadata);
        RETURN NEXT;
        EXIT WHEN bytes_so_far >= most_bytes;
    END LOOP;
END $$
"""
_EVENTS_OF = _PAGE_OF_EVENTS.format(
    name="events_of",
    parameters="of_ref text, after_version bigint",
    condition="ref = of_ref AND version > after_version ORDER BY version",
)
_EVENTS_BETWEEN = _PAGE_OF_EVENTS.format(
    name="events_between",
    parameters="after_position bigint, upto bigint",
    condition="events.position > after_position AND events.position <= upto ORDER BY events.position",
)

# Every transaction asks this. It raises, so that a commit which follows in the same round trip does not happen.
_CHECK_EVENT = f"""
CREATE FUNCTION check_event(seen_position bigint, seen_ref text, seen_version bigint, seen_at text) RETURNS void
LANGUAGE plpgsql STABLE {_BY_INDEX} AS $$
DECLARE
    stored record;
BEGIN
    SELECT e.ref, e.version, e.at INTO stored FROM events e WHERE e.position = seen_position;
    IF (stored.ref, stored.version, stored.at) IS DISTINCT FROM (seen_ref, seen_version, seen_at) THEN
        RAISE '%', seen_position USING ERRCODE = '{LOST_EVENT}';
    END IF;
END $$
"""


def open_schema(session: Session, awaits_a_copy: bool) -> None:
    [(server, encoding)] = session.ask(
        "SELECT current_setting('server_version_num')::int / 10000, current_setting('server_encoding')"
    )
    if server < _OLDEST_SERVER:
        raise session.error(f"needs PostgreSQL {_OLDEST_SERVER} or later, and the server is version {server}.")
    if encoding not in ("UTF8", "SQL_ASCII"):
        raise session.error(f"needs a database that can hold any text, and this one is in {encoding}. Make it in UTF8.")
    version = format_of(session)
    if version == FORMAT_VERSION or awaits_a_copy or (version and only_copying.get()):
        return
    if not only_looking.get():
        session.write(bring_up_to_date, session)
    elif version:
        raise session.error(not_migrated(version))
    else:
        raise session.error("does not exist. Check the URL and the schema; an app makes it when it first starts.")


def format_of(session: Session) -> int:
    """0 if there is no store yet."""
    sql = "SELECT has_schema_privilege(n.oid, 'USAGE') FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
    found = session.ask(f"{sql} WHERE nspname = ? AND relname = 'bounda_format'", (session.address.schema,))
    if not found:
        return 0
    if found != [(True,)]:
        raise session.error("needs more rights than this role has: permission denied for the schema.")
    [(version,)] = session.ask("SELECT max(version) FROM bounda_format")
    if version not in range(2, FORMAT_VERSION + 1):
        newer = version and version > FORMAT_VERSION
        raise session.error(too_new(version) if newer else f"is damaged: there is no format version {version}.")
    return int(version)


def bring_up_to_date(session: Session) -> None:
    # Asked again, because another process may have done it while this one waited for its turn to write.
    version = format_of(session)
    if version == FORMAT_VERSION:
        return
    statements = _TO_FORMAT_3.split(";")
    if version:
        statements += [*_STOP_FORMAT_2, _SHARE_NOTES, "DELETE FROM bounda_format"]
    else:
        statements = [*_FORMAT_2.split(";"), *statements]
        # IF NOT EXISTS would need the right to make a schema even where one was made for this role.
        if not session.ask("SELECT 1 FROM pg_namespace WHERE nspname = ?", (session.address.schema,)):
            session.change(f"CREATE SCHEMA {session.address.quoted_schema}")
    for statement in (*statements, _APPEND, _EVENTS_OF, _EVENTS_BETWEEN, _CHECK_EVENT):
        session.change(statement)
    session.change("INSERT INTO bounda_format VALUES (?)", (FORMAT_VERSION,))


def drop_schema(address: Address) -> None:
    with closing(Link(address)) as link:
        try:
            link.connection.execute(f"DROP SCHEMA IF EXISTS {address.quoted_schema} CASCADE".encode())
        except psycopg.Error as error:
            raise address.refused(error) from None
