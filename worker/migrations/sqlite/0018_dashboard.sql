-- PostgreSQL's migration explains these tables.
CREATE TABLE ensue__flow_cursors (sequence TEXT PRIMARY KEY, position INTEGER NOT NULL);

CREATE TABLE ensue__flows (
    total INTEGER NOT NULL,
    last_position INTEGER NOT NULL,
    last_at INTEGER NOT NULL,
    sequence TEXT NOT NULL,
    hash INTEGER NOT NULL,
    type TEXT NOT NULL,
    publisher TEXT NOT NULL,
    source TEXT NOT NULL,
    recent TEXT NOT NULL,
    PRIMARY KEY (sequence, hash)
) WITHOUT ROWID;

CREATE TABLE ensue__history (
    step INTEGER NOT NULL,
    number INTEGER NOT NULL,
    observer TEXT NOT NULL,
    figures TEXT NOT NULL,
    PRIMARY KEY (step, number, observer)
) WITHOUT ROWID;

CREATE TABLE ensue__sampling (
    tick INTEGER NOT NULL,
    baseline TEXT NOT NULL
);
INSERT INTO ensue__sampling VALUES (0, '{}');

CREATE TABLE ensue__deploys (at INTEGER NOT NULL, name TEXT, what TEXT NOT NULL);
CREATE INDEX ensue__deploys_by_time ON ensue__deploys (at);

CREATE INDEX ensue__audit_marks ON ensue__audit (at) WHERE is_swap OR action = 'mode_switched';

CREATE TABLE ensue__runs (
    id INTEGER PRIMARY KEY,
    track INTEGER NOT NULL,
    block INTEGER NOT NULL,
    first INTEGER NOT NULL,
    last INTEGER NOT NULL,
    began_at INTEGER NOT NULL,
    ended_at INTEGER NOT NULL,
    runs TEXT
);
CREATE INDEX ensue__runs_by_block ON ensue__runs (track, block);

CREATE TABLE ensue__sessions (
    began_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    proof TEXT NOT NULL
);
