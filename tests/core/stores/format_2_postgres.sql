CREATE SCHEMA format_2;
CREATE FUNCTION format_2.append_event(lock_key bigint, new_ref text, new_version bigint, new_name text, new_data text, new_at text, new_command_id text, new_history integer, new_caused_by text, new_caused_at bigint) RETURNS bigint
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_sort TO 'off'
    AS $$
DECLARE
    found_version bigint := coalesce((SELECT version FROM events WHERE ref = new_ref ORDER BY 1 DESC LIMIT 1), 0);
    new_position bigint;
BEGIN
    IF found_version <> new_version - 1 THEN
        RAISE '% % %', new_version - 1, found_version, new_ref USING ERRCODE = 'BN001';
    END IF;
    PERFORM pg_advisory_xact_lock(lock_key);
    INSERT INTO event_kinds VALUES (split_part(new_ref, '/', 1), new_name) ON CONFLICT DO NOTHING;
    INSERT INTO events VALUES (
        coalesce((SELECT e.position FROM events e ORDER BY 1 DESC LIMIT 1), 0) + 1, new_ref, new_version, new_name,
        new_data, new_at, new_command_id, new_history, new_caused_by, new_caused_at
    ) RETURNING events.position INTO new_position;
    RETURN new_position;
END $$;
CREATE TABLE format_2.events (
    "position" bigint NOT NULL,
    ref text NOT NULL COLLATE pg_catalog."C",
    version bigint NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    data text NOT NULL COLLATE pg_catalog."C",
    at text NOT NULL COLLATE pg_catalog."C",
    command_id text NOT NULL COLLATE pg_catalog."C",
    history integer NOT NULL,
    caused_by text COLLATE pg_catalog."C",
    caused_at bigint
);
CREATE FUNCTION format_2.events_after(of_ref text, after_version bigint) RETURNS SETOF format_2.events
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_sort TO 'off'
    AS $$
BEGIN
    RETURN QUERY SELECT * FROM events WHERE ref = of_ref AND version > after_version ORDER BY version LIMIT 1000;
END $$;
CREATE TABLE format_2.backlog (
    id bigint NOT NULL,
    cursor text NOT NULL COLLATE pg_catalog."C",
    queue text NOT NULL COLLATE pg_catalog."C",
    subscriber text NOT NULL COLLATE pg_catalog."C",
    part integer NOT NULL,
    "position" bigint NOT NULL,
    key text COLLATE pg_catalog."C",
    identity text NOT NULL COLLATE pg_catalog."C",
    status text NOT NULL COLLATE pg_catalog."C",
    due text COLLATE pg_catalog."C",
    attempts bigint NOT NULL,
    failures bigint NOT NULL,
    first_failed_at text COLLATE pg_catalog."C",
    error text NOT NULL COLLATE pg_catalog."C",
    traceback text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE format_2.bounda_format (
    version integer NOT NULL
);
CREATE TABLE format_2.counters (
    name text NOT NULL COLLATE pg_catalog."C",
    value bigint NOT NULL
);
CREATE TABLE format_2.event_kinds (
    aggregate text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE format_2.outcomes (
    "position" bigint NOT NULL,
    ref text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    data text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE format_2.progress (
    cursor text NOT NULL COLLATE pg_catalog."C",
    subscriber text NOT NULL COLLATE pg_catalog."C",
    "position" bigint NOT NULL
);
CREATE TABLE format_2.row_indexes (
    owner text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    upto text COLLATE pg_catalog."C",
    complete integer NOT NULL
);
CREATE TABLE format_2.row_tables (
    name text NOT NULL COLLATE pg_catalog."C",
    kept_under text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE format_2.row_terms (
    owner text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    term bigint NOT NULL
);
CREATE TABLE format_2.rows (
    owner text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    data text NOT NULL COLLATE pg_catalog."C"
);
CREATE SEQUENCE format_2.timer_serials
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE TABLE format_2.timers (
    serial bigint NOT NULL,
    ref text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    status text NOT NULL COLLATE pg_catalog."C",
    at text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    data text NOT NULL COLLATE pg_catalog."C",
    context text NOT NULL COLLATE pg_catalog."C",
    caused_by text COLLATE pg_catalog."C",
    caused_at bigint
);
INSERT INTO format_2.backlog VALUES (2, 'policy', 'Parcel/parked', 'dispatch', 1, 1, NULL, 'dispatch:Parcel/parked@1', 'parked', NULL, 2, 2, '2026-01-01T00:00:00.000000+00:00', 'ConnectionError: the courier is away', 'Traceback (most recent call last):
  File "tests/core/stores/format_2.py", line 66, in dispatch
    ctx[Courier](ctx)
  File "courier.py", line 8, in down
    def down(ctx): raise ConnectionError("the courier is away")
');
INSERT INTO format_2.backlog VALUES (3, 'policy', 'Parcel/retrying', 'dispatch', 1, 4, NULL, 'dispatch:Parcel/retrying@1', 'retrying', '2026-01-01T02:00:00.000000+00:00', 1, 1, '2026-01-01T01:00:00.000000+00:00', 'ConnectionError: the courier is away', 'Traceback (most recent call last):
  File "tests/core/stores/format_2.py", line 66, in dispatch
    ctx[Courier](ctx)
  File "courier.py", line 8, in down
    def down(ctx): raise ConnectionError("the courier is away")
');
INSERT INTO format_2.backlog VALUES (1, 'projection', 'Labels', 'Labels', 1, 1, NULL, 'Labels:Parcel/parked@1', 'skipped', NULL, 4, 4, '2026-01-01T00:00:00.000000+00:00', 'AssertionError', 'Traceback (most recent call last):
  File "tests/core/stores/format_2.py", line 57, in label
    assert recorded.source.id != "parked"
');
INSERT INTO format_2.bounda_format VALUES (2);
INSERT INTO format_2.counters VALUES ('backlog', 3);
INSERT INTO format_2.event_kinds VALUES ('Parcel', 'Posted');
INSERT INTO format_2.event_kinds VALUES ('Parcel', 'Stamped');
INSERT INTO format_2.events VALUES (1, 'Parcel/parked', 1, 'Posted', '{}', '2026-01-01T00:00:00.000000+00:00', 'Parcel/parked@1', 0, NULL, NULL);
INSERT INTO format_2.events VALUES (2, 'Parcel/parked', 2, 'Stamped', '{"text":"with an id"}', '2026-01-01T00:00:00.000000+00:00', 'first', 0, 'dispatch', 1);
INSERT INTO format_2.events VALUES (3, 'Parcel/parked', 3, 'Stamped', '{"text":"on day 1"}', '2026-01-01T00:00:00.000000+00:00', 'dispatch:Parcel/parked@1:send:Parcel/parked:Stamp#2', 0, 'dispatch', 1);
INSERT INTO format_2.events VALUES (4, 'Parcel/retrying', 1, 'Posted', '{}', '2026-01-01T01:00:00.000000+00:00', 'Parcel/retrying@1', 0, NULL, NULL);
INSERT INTO format_2.events VALUES (5, 'Parcel/retrying', 2, 'Stamped', '{"text":"with an id"}', '2026-01-01T01:00:00.000000+00:00', 'first', 0, 'dispatch', 4);
INSERT INTO format_2.events VALUES (6, 'Parcel/retrying', 3, 'Stamped', '{"text":"on day 1"}', '2026-01-01T01:00:00.000000+00:00', 'dispatch:Parcel/retrying@1:send:Parcel/retrying:Stamp#2', 0, 'dispatch', 4);
INSERT INTO format_2.events VALUES (7, 'Parcel/waiting', 1, 'Posted', '{}', '2026-01-01T01:00:00.000000+00:00', 'Parcel/waiting@1', 0, NULL, NULL);
INSERT INTO format_2.outcomes VALUES (0, 'Parcel/parked', 'first', '{"command":["Stamp","{\"text\":\"with an id\"}"],"version":2,"recorded":1,"rejection":null}');
INSERT INTO format_2.outcomes VALUES (1, 'Parcel/parked', 'dispatch:Parcel/parked@1:send:Parcel/parked:Stamp#1', '{"command":null,"version":2,"recorded":1,"rejection":null}');
INSERT INTO format_2.outcomes VALUES (1, 'Parcel/parked', 'dispatch:Parcel/parked@1:send:Parcel/parked:Stamp#2', '{"command":null,"version":3,"recorded":1,"rejection":null}');
INSERT INTO format_2.outcomes VALUES (1, 'Parcel/parked', 'dispatch:Parcel/parked@1:schedule:Parcel/parked:Stamp#1', '{"timer":"dispatch:Parcel/parked@1:schedule:Parcel/parked:Stamp#1","at":"2026-01-08T00:00:00+00:00"}');
INSERT INTO format_2.outcomes VALUES (0, 'Parcel/retrying', 'first', '{"command":["Stamp","{\"text\":\"with an id\"}"],"version":2,"recorded":1,"rejection":null}');
INSERT INTO format_2.outcomes VALUES (4, 'Parcel/retrying', 'dispatch:Parcel/retrying@1:send:Parcel/retrying:Stamp#1', '{"command":null,"version":2,"recorded":1,"rejection":null}');
INSERT INTO format_2.outcomes VALUES (4, 'Parcel/retrying', 'dispatch:Parcel/retrying@1:send:Parcel/retrying:Stamp#2', '{"command":null,"version":3,"recorded":1,"rejection":null}');
INSERT INTO format_2.outcomes VALUES (4, 'Parcel/retrying', 'dispatch:Parcel/retrying@1:schedule:Parcel/retrying:Stamp#1', '{"timer":"dispatch:Parcel/retrying@1:schedule:Parcel/retrying:Stamp#1","at":"2026-01-08T01:00:00+00:00"}');
INSERT INTO format_2.progress VALUES ('projection', 'Labels', 0);
INSERT INTO format_2.progress VALUES ('policy', '', 6);
INSERT INTO format_2.progress VALUES ('policy', 'dispatch', 6);
INSERT INTO format_2.progress VALUES ('process-manager', '', 6);
INSERT INTO format_2.progress VALUES ('process-manager', 'Tracking', 6);
INSERT INTO format_2.rows VALUES ('process-manager:Tracking', 'parked', '[false,{"$type":"int","$value":3}]');
INSERT INTO format_2.rows VALUES ('process-manager:Tracking', 'retrying', '[false,{"$type":"int","$value":3}]');
INSERT INTO format_2.timers VALUES (1, 'Parcel/parked', 'dispatch:Parcel/parked@1:schedule:Parcel/parked:Stamp#1', 'pending', '2026-01-08T00:00:00.000000+00:00', 'Stamp', '{"text":"armed on day 1"}', '{}', 'dispatch', 1);
INSERT INTO format_2.timers VALUES (2, 'Parcel/retrying', 'dispatch:Parcel/retrying@1:schedule:Parcel/retrying:Stamp#1', 'pending', '2026-01-08T01:00:00.000000+00:00', 'Stamp', '{"text":"armed on day 1"}', '{}', 'dispatch', 4);
SELECT pg_catalog.setval('format_2.timer_serials', 2, true);
ALTER TABLE ONLY format_2.backlog
    ADD CONSTRAINT backlog_pkey PRIMARY KEY (id);
ALTER TABLE ONLY format_2.counters
    ADD CONSTRAINT counters_pkey PRIMARY KEY (name);
ALTER TABLE ONLY format_2.event_kinds
    ADD CONSTRAINT event_kinds_pkey PRIMARY KEY (aggregate, name);
ALTER TABLE ONLY format_2.events
    ADD CONSTRAINT events_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY format_2.events
    ADD CONSTRAINT events_ref_version_key UNIQUE (ref, version);
ALTER TABLE ONLY format_2.outcomes
    ADD CONSTRAINT outcomes_pkey PRIMARY KEY ("position", ref, id);
ALTER TABLE ONLY format_2.progress
    ADD CONSTRAINT progress_pkey PRIMARY KEY (cursor, subscriber);
ALTER TABLE ONLY format_2.row_indexes
    ADD CONSTRAINT row_indexes_pkey PRIMARY KEY (owner, name);
ALTER TABLE ONLY format_2.row_tables
    ADD CONSTRAINT row_tables_pkey PRIMARY KEY (name);
ALTER TABLE ONLY format_2.row_terms
    ADD CONSTRAINT row_terms_pkey PRIMARY KEY (owner, key, name);
ALTER TABLE ONLY format_2.rows
    ADD CONSTRAINT rows_pkey PRIMARY KEY (owner, key);
ALTER TABLE ONLY format_2.timers
    ADD CONSTRAINT timers_pkey PRIMARY KEY (serial);
ALTER TABLE ONLY format_2.timers
    ADD CONSTRAINT timers_ref_id_key UNIQUE (ref, id);
CREATE INDEX backlog_by_due ON format_2.backlog USING btree (subscriber, cursor, due, id);
CREATE INDEX backlog_by_queue ON format_2.backlog USING btree (cursor, queue, id);
CREATE INDEX backlog_by_status ON format_2.backlog USING btree (status, cursor, id);
CREATE INDEX pending_timers ON format_2.timers USING btree (at, serial) WHERE (status = 'pending'::text);
CREATE INDEX rows_by_term ON format_2.row_terms USING btree (owner, name, term, key);
