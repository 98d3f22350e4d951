-- What lets several releases of a program share a database. PostgreSQL's migration explains the columns.

UPDATE ensue__revision SET revision = revision + 1;

CREATE TABLE ensue__declarations (
    name TEXT NOT NULL,
    fingerprint INTEGER NOT NULL,
    rank INTEGER NOT NULL,
    is_current INTEGER NOT NULL,
    PRIMARY KEY (name, fingerprint)
) WITHOUT ROWID;

CREATE TABLE ensue__processes (id TEXT PRIMARY KEY NOT NULL, expires_at INTEGER NOT NULL, declared TEXT NOT NULL);

CREATE TABLE ensue__wants (
    track INTEGER NOT NULL,
    pattern TEXT NOT NULL,
    starts_after INTEGER NOT NULL,
    ends_at INTEGER,
    declared_at INTEGER NOT NULL,
    PRIMARY KEY (track, pattern, starts_after)
) WITHOUT ROWID;

CREATE TRIGGER ensue__want AFTER INSERT ON ensue__tracks BEGIN
    INSERT INTO ensue__wants SELECT NEW.id, value, NEW.starts_after, NULL, NEW.started_at FROM json_each(NEW.events);
END;
INSERT INTO ensue__wants
SELECT t.id, p.value, t.starts_after, NULL, CAST((julianday('now') - 2440587.5) * 86400000000 AS INTEGER)
FROM ensue__tracks t, json_each(t.events) p;

CREATE TABLE ensue__version_wants (
    reducer TEXT NOT NULL,
    version INTEGER NOT NULL,
    pattern TEXT NOT NULL,
    declared_at INTEGER NOT NULL,
    PRIMARY KEY (reducer, version, pattern)
) WITHOUT ROWID;
INSERT OR IGNORE INTO ensue__version_wants
SELECT o.name, json_extract(v.value, '$.number'), p.value, CAST((julianday('now') - 2440587.5) * 86400000000 AS INTEGER)
FROM ensue__observers o, json_each(o.versions) v, json_each(v.value, '$.events') p WHERE o.kind = 'reducer';

CREATE TABLE ensue__keyings (track INTEGER PRIMARY KEY, keying TEXT NOT NULL);

ALTER TABLE ensue__workers ADD COLUMN filters TEXT;
ALTER TABLE ensue__workers ADD COLUMN stalls TEXT;
ALTER TABLE ensue__workers ADD COLUMN migrations INTEGER;

-- A worker of 0.1.0 would pass over the events that only another release wants. Without a heartbeat it gets no lane.
CREATE TRIGGER ensue__refuse_worker BEFORE INSERT ON ensue__workers WHEN NEW.migrations IS NULL BEGIN
    SELECT RAISE(ABORT, 'a newer release of Ensue has migrated the database, so this worker takes no lanes; upgrade it');
END;
DELETE FROM ensue__workers;
UPDATE ensue__lanes SET worker = NULL, suspect = NULL, trouble = NULL, pace = 0, lease = lease + 1,
    checkpoints = checkpoints + 1;
