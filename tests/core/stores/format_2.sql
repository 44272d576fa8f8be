PRAGMA application_id = 1112425537;
PRAGMA user_version = 2;
BEGIN TRANSACTION;
CREATE TABLE backlog (
        id INTEGER PRIMARY KEY, cursor TEXT NOT NULL, queue TEXT NOT NULL, subscriber TEXT NOT NULL,
        part INTEGER NOT NULL, position INTEGER NOT NULL, key TEXT, identity TEXT NOT NULL, status TEXT NOT NULL,
        due TEXT, attempts INTEGER NOT NULL, failures INTEGER NOT NULL, first_failed_at TEXT, error TEXT NOT NULL,
        traceback TEXT NOT NULL);
INSERT INTO "backlog" VALUES(1,'projection','Labels','Labels',1,1,NULL,'Labels:Parcel/parked@1','skipped',NULL,4,4,'2026-01-01T00:00:00.000000+00:00','AssertionError','Traceback (most recent call last):
  File "tests/core/stores/format_2.py", line 57, in label
    assert recorded.source.id != "parked"
');
INSERT INTO "backlog" VALUES(2,'policy','Parcel/parked','dispatch',1,1,NULL,'dispatch:Parcel/parked@1','parked',NULL,2,2,'2026-01-01T00:00:00.000000+00:00','ConnectionError: the courier is away','Traceback (most recent call last):
  File "tests/core/stores/format_2.py", line 66, in dispatch
    ctx[Courier](ctx)
  File "courier.py", line 8, in down
    def down(ctx): raise ConnectionError("the courier is away")
');
INSERT INTO "backlog" VALUES(3,'policy','Parcel/retrying','dispatch',1,4,NULL,'dispatch:Parcel/retrying@1','retrying','2026-01-01T02:00:00.000000+00:00',1,1,'2026-01-01T01:00:00.000000+00:00','ConnectionError: the courier is away','Traceback (most recent call last):
  File "tests/core/stores/format_2.py", line 66, in dispatch
    ctx[Courier](ctx)
  File "courier.py", line 8, in down
    def down(ctx): raise ConnectionError("the courier is away")
');
CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL) WITHOUT ROWID;
INSERT INTO "counters" VALUES('backlog',3);
CREATE TABLE event_kinds (aggregate TEXT, name TEXT, PRIMARY KEY (aggregate, name)) WITHOUT ROWID;
INSERT INTO "event_kinds" VALUES('Parcel','Posted');
INSERT INTO "event_kinds" VALUES('Parcel','Stamped');
CREATE TABLE events (
        position INTEGER PRIMARY KEY, ref TEXT NOT NULL, version INTEGER NOT NULL, name TEXT NOT NULL,
        data TEXT NOT NULL, at TEXT NOT NULL, command_id TEXT NOT NULL, history INTEGER NOT NULL, caused_by TEXT, caused_at INTEGER,
        UNIQUE (ref, version));
INSERT INTO "events" VALUES(1,'Parcel/parked',1,'Posted','{}','2026-01-01T00:00:00.000000+00:00','Parcel/parked@1',0,NULL,NULL);
INSERT INTO "events" VALUES(2,'Parcel/parked',2,'Stamped','{"text":"with an id"}','2026-01-01T00:00:00.000000+00:00','first',0,'dispatch',1);
INSERT INTO "events" VALUES(3,'Parcel/parked',3,'Stamped','{"text":"on day 1"}','2026-01-01T00:00:00.000000+00:00','dispatch:Parcel/parked@1:send:Parcel/parked:Stamp#2',0,'dispatch',1);
INSERT INTO "events" VALUES(4,'Parcel/retrying',1,'Posted','{}','2026-01-01T01:00:00.000000+00:00','Parcel/retrying@1',0,NULL,NULL);
INSERT INTO "events" VALUES(5,'Parcel/retrying',2,'Stamped','{"text":"with an id"}','2026-01-01T01:00:00.000000+00:00','first',0,'dispatch',4);
INSERT INTO "events" VALUES(6,'Parcel/retrying',3,'Stamped','{"text":"on day 1"}','2026-01-01T01:00:00.000000+00:00','dispatch:Parcel/retrying@1:send:Parcel/retrying:Stamp#2',0,'dispatch',4);
INSERT INTO "events" VALUES(7,'Parcel/waiting',1,'Posted','{}','2026-01-01T01:00:00.000000+00:00','Parcel/waiting@1',0,NULL,NULL);
CREATE TABLE outcomes (
        position INTEGER, ref TEXT, id TEXT, data TEXT NOT NULL, PRIMARY KEY (position, ref, id)) WITHOUT ROWID;
INSERT INTO "outcomes" VALUES(0,'Parcel/parked','first','{"command":["Stamp","{\"text\":\"with an id\"}"],"version":2,"recorded":1,"rejection":null}');
INSERT INTO "outcomes" VALUES(0,'Parcel/retrying','first','{"command":["Stamp","{\"text\":\"with an id\"}"],"version":2,"recorded":1,"rejection":null}');
INSERT INTO "outcomes" VALUES(1,'Parcel/parked','dispatch:Parcel/parked@1:schedule:Parcel/parked:Stamp#1','{"timer":"dispatch:Parcel/parked@1:schedule:Parcel/parked:Stamp#1","at":"2026-01-08T00:00:00+00:00"}');
INSERT INTO "outcomes" VALUES(1,'Parcel/parked','dispatch:Parcel/parked@1:send:Parcel/parked:Stamp#1','{"command":null,"version":2,"recorded":1,"rejection":null}');
INSERT INTO "outcomes" VALUES(1,'Parcel/parked','dispatch:Parcel/parked@1:send:Parcel/parked:Stamp#2','{"command":null,"version":3,"recorded":1,"rejection":null}');
INSERT INTO "outcomes" VALUES(4,'Parcel/retrying','dispatch:Parcel/retrying@1:schedule:Parcel/retrying:Stamp#1','{"timer":"dispatch:Parcel/retrying@1:schedule:Parcel/retrying:Stamp#1","at":"2026-01-08T01:00:00+00:00"}');
INSERT INTO "outcomes" VALUES(4,'Parcel/retrying','dispatch:Parcel/retrying@1:send:Parcel/retrying:Stamp#1','{"command":null,"version":2,"recorded":1,"rejection":null}');
INSERT INTO "outcomes" VALUES(4,'Parcel/retrying','dispatch:Parcel/retrying@1:send:Parcel/retrying:Stamp#2','{"command":null,"version":3,"recorded":1,"rejection":null}');
CREATE TABLE progress (
        cursor TEXT, subscriber TEXT, position INTEGER NOT NULL, PRIMARY KEY (cursor, subscriber)) WITHOUT ROWID;
INSERT INTO "progress" VALUES('policy','',6);
INSERT INTO "progress" VALUES('policy','dispatch',6);
INSERT INTO "progress" VALUES('process-manager','',6);
INSERT INTO "progress" VALUES('process-manager','Tracking',6);
INSERT INTO "progress" VALUES('projection','Labels',0);
CREATE TABLE row_indexes (
        owner TEXT, name TEXT, upto TEXT, complete INTEGER NOT NULL, PRIMARY KEY (owner, name)) WITHOUT ROWID;
CREATE TABLE row_tables (name TEXT PRIMARY KEY, kept_under TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE row_terms (
        owner TEXT, key TEXT, name TEXT, term INTEGER NOT NULL, PRIMARY KEY (owner, key, name)) WITHOUT ROWID;
CREATE TABLE rows (owner TEXT, key TEXT, data TEXT NOT NULL, PRIMARY KEY (owner, key)) WITHOUT ROWID;
INSERT INTO "rows" VALUES('process-manager:Tracking','parked','[false,{"$type":"int","$value":3}]');
INSERT INTO "rows" VALUES('process-manager:Tracking','retrying','[false,{"$type":"int","$value":3}]');
CREATE TABLE timers (
        serial INTEGER PRIMARY KEY, ref TEXT NOT NULL, id TEXT NOT NULL, status TEXT NOT NULL, at TEXT NOT NULL,
        name TEXT NOT NULL, data TEXT NOT NULL, context TEXT NOT NULL, caused_by TEXT, caused_at INTEGER, UNIQUE (ref, id));
INSERT INTO "timers" VALUES(1,'Parcel/parked','dispatch:Parcel/parked@1:schedule:Parcel/parked:Stamp#1','pending','2026-01-08T00:00:00.000000+00:00','Stamp','{"text":"armed on day 1"}','{}','dispatch',1);
INSERT INTO "timers" VALUES(2,'Parcel/retrying','dispatch:Parcel/retrying@1:schedule:Parcel/retrying:Stamp#1','pending','2026-01-08T01:00:00.000000+00:00','Stamp','{"text":"armed on day 1"}','{}','dispatch',4);
CREATE INDEX pending_timers ON timers (at, serial) WHERE status = 'pending';
CREATE INDEX backlog_by_queue ON backlog (cursor, queue);
CREATE INDEX backlog_by_status ON backlog (status, cursor);
CREATE INDEX backlog_by_due ON backlog (cursor, subscriber, due);
CREATE INDEX rows_by_term ON row_terms (owner, name, term, key);
COMMIT;
