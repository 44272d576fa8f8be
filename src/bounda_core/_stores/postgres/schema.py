"""The tables, which are those of the SQLite file, column for column."""

from contextlib import closing

import psycopg

from bounda_core._stores.opening import only_looking
from bounda_core._stores.postgres.address import Address
from bounda_core._stores.postgres.link import Link
from bounda_core._stores.postgres.session import OUT_OF_STEP, Session
from bounda_core._stores.sql.database import FORMAT_VERSION, PAGE, too_new

_OLDEST_SERVER = 14

# Each text is compared by its bytes, which is how Python sorts it, whatever the collation of the database.
_TABLES = """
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

# A plan that was made while the table was small is kept, and would go on reading all of it.
_BY_INDEX = "SET enable_seqscan = off SET enable_sort = off"

# A sequence would leave gaps, and let a lower position commit after a higher one that a subscriber has passed. The lock
# lasts until the commit can be seen, so positions commit in their order.
_APPEND = f"""
CREATE FUNCTION append_event(
    lock_key bigint, new_ref text, new_version bigint, new_name text, new_data text, new_at text, new_command_id text,
    new_history integer, new_caused_by text, new_caused_at bigint
) RETURNS bigint LANGUAGE plpgsql {_BY_INDEX} AS $$
DECLARE
    found_version bigint := coalesce((SELECT version FROM events WHERE ref = new_ref ORDER BY 1 DESC LIMIT 1), 0);
    new_position bigint;
BEGIN
    IF found_version <> new_version - 1 THEN
        RAISE '% % %', new_version - 1, found_version, new_ref USING ERRCODE = '{OUT_OF_STEP}';
    END IF;
    PERFORM pg_advisory_xact_lock(lock_key);
    INSERT INTO event_kinds VALUES (split_part(new_ref, '/', 1), new_name) ON CONFLICT DO NOTHING;
    INSERT INTO events VALUES (
        coalesce((SELECT e.position FROM events e ORDER BY 1 DESC LIMIT 1), 0) + 1, new_ref, new_version, new_name,
        new_data, new_at, new_command_id, new_history, new_caused_by, new_caused_at
    ) RETURNING events.position INTO new_position;
    RETURN new_position;
END $$
"""

# Every command asks this. The server keeps the plans of a function, and planning takes longer than the query.
_EVENTS_AFTER = f"""
CREATE FUNCTION events_after(of_ref text, after_version bigint) RETURNS SETOF events
LANGUAGE plpgsql STABLE {_BY_INDEX} AS $$
BEGIN
    RETURN QUERY SELECT * FROM events WHERE ref = of_ref AND version > after_version ORDER BY version LIMIT {PAGE};
END $$
"""


def open_schema(session: Session) -> None:
    [(server, encoding)] = session.ask(
        "SELECT current_setting('server_version_num')::int / 10000, current_setting('server_encoding')"
    )
    if server < _OLDEST_SERVER:
        raise session.error(f"needs PostgreSQL {_OLDEST_SERVER} or later, and the server is version {server}.")
    if encoding not in ("UTF8", "SQL_ASCII"):
        raise session.error(f"needs a database that can hold any text, and this one is in {encoding}. Make it in UTF8.")
    if _is_there(session):
        return
    if only_looking.get():
        raise session.error("does not exist. Check the URL and the schema; an app makes it when it first starts.")
    session.write(_create, session)


def _is_there(session: Session) -> bool:
    sql = "SELECT has_schema_privilege(n.oid, 'USAGE') FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
    found = session.ask(f"{sql} WHERE nspname = ? AND relname = 'bounda_format'", (session.address.schema,))
    if not found:
        return False
    if found != [(True,)]:
        raise session.error("needs more rights than this role has: permission denied for the schema.")
    [(version,)] = session.ask("SELECT max(version) FROM bounda_format")
    if version != FORMAT_VERSION:
        newer = version and version > FORMAT_VERSION
        raise session.error(too_new(version) if newer else f"is damaged: there is no format version {version}.")
    return True


def _create(session: Session) -> None:
    # Asked again, because another process may have done it while this one waited for its turn to write.
    if _is_there(session):
        return
    # IF NOT EXISTS would need the right to make a schema even where one was made for this role.
    if not session.ask("SELECT 1 FROM pg_namespace WHERE nspname = ?", (session.address.schema,)):
        session.change(f"CREATE SCHEMA {session.address.quoted_schema}")
    for statement in (*_TABLES.split(";"), _APPEND, _EVENTS_AFTER):
        session.change(statement)
    session.change("INSERT INTO bounda_format VALUES (?)", (FORMAT_VERSION,))


def drop_schema(address: Address) -> None:
    with closing(Link(address)) as link:
        try:
            link.connection.execute(f"DROP SCHEMA IF EXISTS {address.quoted_schema} CASCADE".encode())
        except psycopg.Error as error:
            raise address.refused(error) from None
