PRAGMA application_id = 1112425537;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE cursors (name TEXT PRIMARY KEY, position INTEGER NOT NULL) WITHOUT ROWID;
INSERT INTO "cursors" VALUES('policy',5);
INSERT INTO "cursors" VALUES('process-manager',5);
INSERT INTO "cursors" VALUES('projection:Prices',6);
CREATE TABLE events (
        position INTEGER PRIMARY KEY, ref TEXT NOT NULL, version INTEGER NOT NULL, name TEXT NOT NULL,
        data TEXT NOT NULL, at TEXT NOT NULL, command_id TEXT NOT NULL, history INTEGER NOT NULL,
        UNIQUE (ref, version));
INSERT INTO "events" VALUES(1,'Parcel/chased',1,'Posted','{"label":{"code":"00000000-0000-0000-0000-000000000001","price":"4.50","speed":"fast","window":["2026-01-02","09:30:00",[0,7200,0]],"printed":"2026-01-01T01:00:00+01:00[Europe/Oslo]","place":{"$type":"int","$value":7},"weights":{"box":1.5},"seal":"0RI"}}','2026-01-01T00:00:00.000000+00:00','first',0);
INSERT INTO "events" VALUES(2,'Parcel/chased',2,'Chased','{"by":"at once"}','2026-01-01T00:00:00.000000+00:00','follow_up:Parcel/chased@1:send:Parcel/chased:Chase#1',0);
INSERT INTO "events" VALUES(3,'Parcel/cancelled',1,'Posted','{"label":{"code":"00000000-0000-0000-0000-000000000001","price":"4.50","speed":"fast","window":["2026-01-02","09:30:00",[0,7200,0]],"printed":"2026-01-01T01:00:00+01:00[Europe/Oslo]","place":{"$type":"int","$value":7},"weights":{"box":1.5},"seal":"0RI"}}','2026-01-01T00:00:00.000000+00:00','Parcel/cancelled@1',0);
INSERT INTO "events" VALUES(4,'Parcel/cancelled',2,'Chased','{"by":"at once"}','2026-01-01T00:00:00.000000+00:00','follow_up:Parcel/cancelled@1:send:Parcel/cancelled:Chase#1',0);
INSERT INTO "events" VALUES(5,'Parcel/chased',3,'Chased','{"by":"a day later"}','2026-01-02T00:00:00.000000+00:00','chase',0);
INSERT INTO "events" VALUES(6,'Parcel/waiting',1,'Posted','{"label":{"code":"00000000-0000-0000-0000-000000000001","price":"4.50","speed":"fast","window":["2026-01-02","09:30:00",[0,7200,0]],"printed":"2026-01-01T01:00:00+01:00[Europe/Oslo]","place":{"$type":"int","$value":7},"weights":{"box":1.5},"seal":"0RI"}}','2026-01-02T00:00:00.000000+00:00','Parcel/waiting@1',0);
INSERT INTO "events" VALUES(7,'Parcel/waiting',2,'Chased','{"by":"at once"}','2026-01-02T00:00:00.000000+00:00','follow_up:Parcel/waiting@1:send:Parcel/waiting:Chase#1',0);
CREATE TABLE outcomes (
        position INTEGER, ref TEXT, id TEXT, data TEXT NOT NULL, PRIMARY KEY (position, ref, id)) WITHOUT ROWID;
INSERT INTO "outcomes" VALUES(0,'Parcel/chased','first','{"command": ["Post", "{\"label\":{\"code\":\"00000000-0000-0000-0000-000000000001\",\"price\":\"4.50\",\"speed\":\"fast\",\"window\":[\"2026-01-02\",\"09:30:00\",[0,7200,0]],\"printed\":\"2026-01-01T01:00:00+01:00[Europe/Oslo]\",\"place\":{\"$type\":\"int\",\"$value\":7},\"weights\":{\"box\":1.5},\"seal\":\"0RI\"}}"], "version": 1, "recorded": 1, "rejection": null}');
INSERT INTO "outcomes" VALUES(0,'Parcel/chased','second','{"command": ["Post", "{\"label\":{\"code\":\"00000000-0000-0000-0000-000000000001\",\"price\":\"4.50\",\"speed\":\"fast\",\"window\":[\"2026-01-02\",\"09:30:00\",[0,7200,0]],\"printed\":\"2026-01-01T01:00:00+01:00[Europe/Oslo]\",\"place\":{\"$type\":\"int\",\"$value\":7},\"weights\":{\"box\":1.5},\"seal\":\"0RI\"}}"], "version": 2, "recorded": 0, "rejection": ["AlreadyPosted", "{\"price\":\"4.50\"}"]}');
INSERT INTO "outcomes" VALUES(1,'Parcel/chased','follow_up:Parcel/chased@1:schedule:Parcel/chased:[chase]#1','{"timer": "chase", "at": "2026-01-02T00:00:00.000000+00:00"}');
INSERT INTO "outcomes" VALUES(1,'Parcel/chased','follow_up:Parcel/chased@1:send:Parcel/chased:Chase#1','{"command": null, "version": 2, "recorded": 1, "rejection": null}');
INSERT INTO "outcomes" VALUES(3,'Parcel/cancelled','follow_up:Parcel/cancelled@1:schedule:Parcel/cancelled:[chase]#1','{"timer": "chase", "at": "2026-01-02T00:00:00.000000+00:00"}');
INSERT INTO "outcomes" VALUES(3,'Parcel/cancelled','follow_up:Parcel/cancelled@1:send:Parcel/cancelled:Chase#1','{"command": null, "version": 2, "recorded": 1, "rejection": null}');
INSERT INTO "outcomes" VALUES(6,'Parcel/waiting','follow_up:Parcel/waiting@1:schedule:Parcel/waiting:[chase]#1','{"timer": "chase", "at": "2026-01-03T00:00:00.000000+00:00"}');
INSERT INTO "outcomes" VALUES(6,'Parcel/waiting','follow_up:Parcel/waiting@1:send:Parcel/waiting:Chase#1','{"command": null, "version": 2, "recorded": 1, "rejection": null}');
CREATE TABLE rows (owner TEXT, key TEXT, data TEXT NOT NULL, PRIMARY KEY (owner, key)) WITHOUT ROWID;
INSERT INTO "rows" VALUES('process-manager:Tracking','cancelled','[false,{"$type":"int","$value":1}]');
INSERT INTO "rows" VALUES('process-manager:Tracking','chased','[true,{"$type":"int","$value":2}]');
INSERT INTO "rows" VALUES('projection:Prices','total','"13.50"');
CREATE TABLE timers (
        serial INTEGER PRIMARY KEY, ref TEXT NOT NULL, id TEXT NOT NULL, status TEXT NOT NULL, at TEXT NOT NULL,
        name TEXT NOT NULL, data TEXT NOT NULL, context TEXT NOT NULL, UNIQUE (ref, id));
INSERT INTO "timers" VALUES(1,'Parcel/chased','chase','executed','2026-01-02T00:00:00.000000+00:00','Chase','{}','{"Clerk":"\"a day later\""}');
INSERT INTO "timers" VALUES(2,'Parcel/cancelled','chase','cancelled','2026-01-02T00:00:00.000000+00:00','Chase','{}','{"Clerk":"\"a day later\""}');
INSERT INTO "timers" VALUES(3,'Parcel/waiting','chase','pending','2026-01-03T00:00:00.000000+00:00','Chase','{}','{"Clerk":"\"a day later\""}');
CREATE INDEX pending_timers ON timers (at, serial) WHERE status = 'pending';
COMMIT;
