-- The same tables as on PostgreSQL, whose migration explains the columns.
-- Applications open this file with their own SQLite, so it uses nothing newer than 3.31.
-- Ids that outlive their row are AUTOINCREMENT: without it an emptied table hands them out again.

CREATE TABLE ensue__settings (name TEXT PRIMARY KEY, value INTEGER NOT NULL) WITHOUT ROWID;
INSERT INTO ensue__settings VALUES ('max_event_size', 1048576);

CREATE TABLE ensue__sequences (
    name TEXT PRIMARY KEY,
    head INTEGER NOT NULL,
    pruned_to INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;
CREATE VIEW ensue__heads AS SELECT name, head FROM ensue__sequences;

CREATE TABLE ensue__streams (
    sequence TEXT NOT NULL,
    stream TEXT NOT NULL,
    version INTEGER NOT NULL,
    PRIMARY KEY (sequence, stream)
) WITHOUT ROWID;

-- With one writer at a time, insert order is commit order, so no event is ever staged.
CREATE TABLE ensue__events (
    serial INTEGER PRIMARY KEY AUTOINCREMENT,
    position INTEGER NOT NULL,
    version INTEGER,
    time INTEGER NOT NULL,
    recorded_at INTEGER NOT NULL,
    sequence TEXT NOT NULL,
    source TEXT NOT NULL,
    id TEXT NOT NULL,
    type TEXT NOT NULL,
    stream TEXT,
    correlation_id TEXT,
    causation_id TEXT,
    attributes TEXT,
    data TEXT,
    UNIQUE (id, source, sequence)
);
CREATE UNIQUE INDEX ensue__events_by_position ON ensue__events (sequence, position);
CREATE INDEX ensue__events_by_stream ON ensue__events (sequence, stream, version) WHERE stream IS NOT NULL;
CREATE INDEX ensue__events_by_correlation ON ensue__events (correlation_id) WHERE correlation_id IS NOT NULL;
CREATE INDEX ensue__events_by_cause ON ensue__events (causation_id) WHERE causation_id IS NOT NULL;

CREATE TABLE ensue__spans (
    block INTEGER NOT NULL,
    first INTEGER NOT NULL,
    last INTEGER NOT NULL,
    earliest INTEGER NOT NULL,
    latest INTEGER NOT NULL,
    sequence TEXT NOT NULL,
    type TEXT NOT NULL,
    PRIMARY KEY (sequence, block, type)
) WITHOUT ROWID;

CREATE TABLE ensue__revision (revision INTEGER NOT NULL);
INSERT INTO ensue__revision VALUES (1);

CREATE TABLE ensue__observers (
    name TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    sequence TEXT NOT NULL,
    versions TEXT NOT NULL,
    details TEXT NOT NULL,
    lanes INTEGER NOT NULL,
    last_generation INTEGER NOT NULL DEFAULT 0,
    paused INTEGER NOT NULL DEFAULT 0,
    declared_mode TEXT,
    sync_obstacle TEXT,
    switch_mode TEXT,
    switch_by TEXT,
    switch_at INTEGER
) WITHOUT ROWID;

CREATE TABLE ensue__tracks (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    observer TEXT NOT NULL,
    generation INTEGER NOT NULL,
    version INTEGER NOT NULL,
    role TEXT NOT NULL,
    events TEXT NOT NULL,
    starts_after INTEGER NOT NULL,
    ends_at INTEGER,
    started_at INTEGER NOT NULL,
    retired_at INTEGER,
    paused INTEGER NOT NULL DEFAULT 0,
    rate INTEGER,
    promoted_by TEXT,
    promotion_consent INTEGER NOT NULL DEFAULT 0,
    held_until INTEGER,
    by_stream INTEGER NOT NULL,
    reindexing INTEGER NOT NULL DEFAULT 0,
    UNIQUE (observer, generation)
);
CREATE UNIQUE INDEX ensue__tracks_one_of_a_role ON ensue__tracks (observer, role)
    WHERE role IN ('live', 'cold', 'backfilling');

CREATE TABLE ensue__lanes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    track INTEGER NOT NULL,
    number INTEGER NOT NULL,
    out_of INTEGER NOT NULL,
    cursor INTEGER NOT NULL,
    caught_up INTEGER NOT NULL DEFAULT 0,
    worker TEXT,
    lease INTEGER NOT NULL DEFAULT 0,
    checkpoints INTEGER NOT NULL DEFAULT 0,
    crashes INTEGER NOT NULL DEFAULT 0,
    suspect INTEGER,
    accused INTEGER,
    done INTEGER NOT NULL DEFAULT 0,
    inline INTEGER NOT NULL DEFAULT 0,
    skipped INTEGER NOT NULL DEFAULT 0,
    models INTEGER NOT NULL DEFAULT 0,
    failures INTEGER NOT NULL DEFAULT 0,
    runs INTEGER NOT NULL DEFAULT 0,
    run_micros INTEGER NOT NULL DEFAULT 0,
    pace INTEGER NOT NULL DEFAULT 0,
    trouble TEXT,
    UNIQUE (track, number)
);

CREATE TABLE ensue__queue (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    track INTEGER NOT NULL,
    position INTEGER NOT NULL,
    hash INTEGER NOT NULL,
    attempts INTEGER NOT NULL,
    due_at INTEGER,
    state TEXT NOT NULL,
    key TEXT,
    failed_at INTEGER,
    type TEXT,
    class TEXT,
    cause TEXT,
    cluster INTEGER,
    operation INTEGER,
    edits INTEGER NOT NULL DEFAULT 0,
    UNIQUE (track, position)
);
CREATE INDEX ensue__queue_by_key ON ensue__queue (track, key, position) WHERE key IS NOT NULL;
CREATE INDEX ensue__queue_by_state ON ensue__queue (state, track, id);
CREATE INDEX ensue__queue_held ON ensue__queue (track, position) WHERE state = 'held';
CREATE INDEX ensue__queue_due ON ensue__queue (track, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX ensue__queue_by_operation ON ensue__queue (operation) WHERE operation IS NOT NULL;
CREATE INDEX ensue__queue_failed_by_id ON ensue__queue (track, cluster, id) WHERE state = 'failed';
CREATE INDEX ensue__queue_failed_by_time ON ensue__queue (track, cluster, failed_at) WHERE state = 'failed';

-- With one writer at a time, a count can be changed in place.
CREATE TABLE ensue__counts (
    cluster INTEGER NOT NULL,
    track INTEGER NOT NULL,
    state TEXT NOT NULL,
    count INTEGER NOT NULL,
    type TEXT,
    class TEXT,
    cause TEXT,
    PRIMARY KEY (cluster, track, state)
) WITHOUT ROWID;

CREATE TRIGGER ensue__count_inserted AFTER INSERT ON ensue__queue BEGIN
    INSERT INTO ensue__counts (cluster, track, state, count) VALUES (0, NEW.track, NEW.state, 1)
    ON CONFLICT (cluster, track, state) DO UPDATE SET count = count + 1;
    INSERT INTO ensue__counts SELECT NEW.cluster, NEW.track, NEW.state, 1, NEW.type, NEW.class, NEW.cause
    WHERE NEW.state = 'failed' ON CONFLICT (cluster, track, state) DO UPDATE SET count = count + 1;
END;
CREATE TRIGGER ensue__count_updated AFTER UPDATE OF state, cluster ON ensue__queue BEGIN
    INSERT INTO ensue__counts (cluster, track, state, count) VALUES (0, NEW.track, NEW.state, 1)
    ON CONFLICT (cluster, track, state) DO UPDATE SET count = count + 1;
    INSERT INTO ensue__counts SELECT NEW.cluster, NEW.track, NEW.state, 1, NEW.type, NEW.class, NEW.cause
    WHERE NEW.state = 'failed' ON CONFLICT (cluster, track, state) DO UPDATE SET count = count + 1;
    UPDATE ensue__counts SET count = count - 1
    WHERE cluster IN (0, OLD.cluster) AND track = OLD.track AND state = OLD.state;
END;
CREATE TRIGGER ensue__count_deleted AFTER DELETE ON ensue__queue BEGIN
    UPDATE ensue__counts SET count = count - 1
    WHERE cluster IN (0, OLD.cluster) AND track = OLD.track AND state = OLD.state;
END;
CREATE TRIGGER ensue__count_ended AFTER UPDATE ON ensue__counts WHEN NEW.count = 0 BEGIN
    DELETE FROM ensue__counts WHERE cluster = NEW.cluster AND track = NEW.track AND state = NEW.state;
END;

CREATE TABLE ensue__operations (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at INTEGER NOT NULL,
    total INTEGER NOT NULL,
    superseded INTEGER NOT NULL DEFAULT 0,
    remedy TEXT NOT NULL,
    who TEXT NOT NULL,
    filter TEXT NOT NULL
);

CREATE TABLE ensue__discards (
    track INTEGER NOT NULL,
    position INTEGER NOT NULL,
    PRIMARY KEY (track, position)
) WITHOUT ROWID;

CREATE TABLE ensue__edits (
    track INTEGER NOT NULL,
    position INTEGER NOT NULL,
    number INTEGER NOT NULL,
    at INTEGER NOT NULL,
    who TEXT NOT NULL,
    data TEXT NOT NULL,
    PRIMARY KEY (track, position, number)
);

CREATE TABLE ensue__attempts (
    id INTEGER PRIMARY KEY,
    track INTEGER NOT NULL,
    position INTEGER NOT NULL,
    at INTEGER NOT NULL,
    micros INTEGER NOT NULL,
    status INTEGER,
    class TEXT NOT NULL,
    message TEXT NOT NULL,
    answer TEXT
);
CREATE INDEX ensue__attempts_by_message ON ensue__attempts (track, position, id);

CREATE TABLE ensue__receipts (
    track INTEGER NOT NULL,
    serial INTEGER NOT NULL,
    inline INTEGER NOT NULL,
    PRIMARY KEY (track, serial)
) WITHOUT ROWID;

CREATE TABLE ensue__workers (
    id TEXT PRIMARY KEY,
    abilities TEXT NOT NULL,
    started_at INTEGER NOT NULL,
    beat_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    process INTEGER NOT NULL,
    host TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE ensue__audit (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at INTEGER NOT NULL,
    is_swap INTEGER NOT NULL,
    who TEXT NOT NULL,
    name TEXT,
    what TEXT NOT NULL
);
CREATE INDEX ensue__audit_by_name ON ensue__audit (name, id);

CREATE TABLE ensue__activity (
    minute INTEGER NOT NULL,
    lane INTEGER NOT NULL,
    done INTEGER NOT NULL,
    failures INTEGER NOT NULL,
    runs INTEGER NOT NULL,
    run_micros INTEGER NOT NULL,
    observer TEXT NOT NULL,
    PRIMARY KEY (minute, lane)
) WITHOUT ROWID;

CREATE TABLE ensue__key_events (
    track INTEGER NOT NULL,
    block INTEGER NOT NULL,
    key TEXT NOT NULL,
    last INTEGER NOT NULL,
    first INTEGER NOT NULL,
    positions TEXT NOT NULL,
    PRIMARY KEY (track, block, key, last, first)
) WITHOUT ROWID;

CREATE TABLE ensue__copies (
    sink INTEGER NOT NULL,
    id INTEGER NOT NULL,
    source INTEGER NOT NULL,
    shown INTEGER NOT NULL DEFAULT 0,
    seeded_to TEXT,
    PRIMARY KEY (sink, id)
) WITHOUT ROWID;

CREATE TABLE ensue__unsent (
    sink INTEGER NOT NULL,
    copy INTEGER NOT NULL,
    key TEXT NOT NULL,
    since INTEGER NOT NULL,
    touches INTEGER NOT NULL DEFAULT 0,
    refusal TEXT,
    PRIMARY KEY (sink, copy, key)
) WITHOUT ROWID;
CREATE INDEX ensue__unsent_oldest ON ensue__unsent (sink, copy, since) WHERE refusal IS NULL;
CREATE INDEX ensue__unsent_refused ON ensue__unsent (sink, copy) WHERE refusal IS NOT NULL;

CREATE TABLE ensue__pollers (
    track INTEGER PRIMARY KEY,
    source_table TEXT NOT NULL,
    bookmark TEXT NOT NULL DEFAULT '{}',
    published INTEGER NOT NULL DEFAULT 0,
    polls INTEGER NOT NULL DEFAULT 0,
    sweeps INTEGER NOT NULL DEFAULT 0,
    resends INTEGER NOT NULL DEFAULT 0,
    resend_since INTEGER,
    error TEXT
);

CREATE TABLE ensue__row_hashes (
    track INTEGER NOT NULL,
    hash INTEGER NOT NULL,
    key TEXT NOT NULL,
    remains TEXT,
    PRIMARY KEY (track, key)
) WITHOUT ROWID;

-- An INSERT into this view publishes an event in the caller's transaction.
CREATE VIEW ensue_publish (
    type, stream, data, id, source, sequence, correlation_id, causation_id, expected_version
) AS SELECT NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL WHERE 0;

CREATE TRIGGER ensue__publish INSTEAD OF INSERT ON ensue_publish
WHEN NOT EXISTS (
    SELECT 1 FROM ensue__events WHERE id = CAST(NEW.id AS TEXT)
        AND source = coalesce(CAST(NEW.source AS TEXT), 'ensue') AND sequence = coalesce(NEW.sequence, 'main')
)
BEGIN
    SELECT CASE
        WHEN NEW.type IS NULL THEN RAISE(ABORT, 'ensue_publish: type is required')
        WHEN length(CAST(NEW.type AS BLOB)) NOT BETWEEN 1 AND 1000
            THEN RAISE(ABORT, 'ensue_publish: type must be 1 to 1000 bytes long')
        WHEN length(CAST(NEW.stream AS BLOB)) NOT BETWEEN 1 AND 1000
            THEN RAISE(ABORT, 'ensue_publish: stream must be 1 to 1000 bytes long, or NULL')
        WHEN length(CAST(NEW.id AS BLOB)) NOT BETWEEN 1 AND 1000
            THEN RAISE(ABORT, 'ensue_publish: id must be 1 to 1000 bytes long')
        WHEN length(CAST(NEW.source AS BLOB)) NOT BETWEEN 1 AND 1000
            THEN RAISE(ABORT, 'ensue_publish: source must be 1 to 1000 bytes long')
        WHEN length(CAST(NEW.correlation_id AS BLOB)) NOT BETWEEN 1 AND 1000
            THEN RAISE(ABORT, 'ensue_publish: correlation_id must be 1 to 1000 bytes long')
        WHEN length(CAST(NEW.causation_id AS BLOB)) NOT BETWEEN 1 AND 1000
            THEN RAISE(ABORT, 'ensue_publish: causation_id must be 1 to 1000 bytes long')
        WHEN instr(CAST(texts AS BLOB), x'00') OR texts GLOB '*[' || char(1, 45, 31, 127) || ']*'
            THEN RAISE(ABORT, 'ensue_publish: type, stream, source and ids must have no control characters')
        WHEN typeof(NEW.sequence) = 'blob' OR NEW.sequence NOT GLOB '[a-z]*' OR NEW.sequence GLOB '*[^a-z0-9_-]*'
            OR length(NEW.sequence) > 48
            THEN RAISE(ABORT, 'ensue_publish: sequence must start with a-z and go on with up to 47 of a-z, 0-9, - and _')
        WHEN length(CAST(NEW.data AS BLOB)) > (SELECT value FROM ensue__settings WHERE name = 'max_event_size')
            THEN RAISE(ABORT, 'ensue_publish: data may be at most 1 MiB, or what max_event_size is set to')
        WHEN NEW.data IS NOT NULL AND (instr(CAST(NEW.data AS BLOB), x'00') OR NOT json_valid(CAST(NEW.data AS TEXT)))
            THEN RAISE(ABORT, 'ensue_publish: data must be JSON, nested at most 64 levels deep')
        WHEN length(CAST(NEW.data AS TEXT)) - length(replace(replace(NEW.data, '[', ''), '{', '')) > 64 AND EXISTS (
            WITH RECURSIVE levels (inside, depth) AS (
                SELECT CAST(NEW.data AS TEXT), 1
                UNION ALL
                SELECT part.value, depth + 1 FROM levels, json_each(inside) part WHERE part.type IN ('array', 'object')
            )
            SELECT 1 FROM levels WHERE depth > 64
        ) THEN RAISE(ABORT, 'ensue_publish: data may be nested at most 64 levels deep')
        WHEN NEW.expected_version IS NOT NULL AND NEW.stream IS NULL
            THEN RAISE(ABORT, 'ensue_publish: expected_version needs a stream')
        WHEN CAST(NEW.expected_version AS INTEGER) <> coalesce((
            SELECT version FROM ensue__streams
            WHERE sequence = coalesce(NEW.sequence, 'main') AND stream = CAST(NEW.stream AS TEXT)
        ), 0) THEN RAISE(ABORT, 'ensue_publish: the stream is not at the expected version')
    END
    FROM (
        SELECT NEW.type || coalesce(NEW.stream, '') || coalesce(NEW.id, '') || coalesce(NEW.source, '')
            || coalesce(NEW.correlation_id, '') || coalesce(NEW.causation_id, '') AS texts
    );

    INSERT INTO ensue__sequences (name, head) VALUES (coalesce(NEW.sequence, 'main'), 1)
    ON CONFLICT (name) DO UPDATE SET head = head + 1;

    INSERT INTO ensue__streams SELECT coalesce(NEW.sequence, 'main'), CAST(NEW.stream AS TEXT), 1
    WHERE NEW.stream IS NOT NULL
    ON CONFLICT (sequence, stream) DO UPDATE SET version = version + 1;

    INSERT INTO ensue__events (
        position, version, time, recorded_at, sequence, source, id, type, stream,
        correlation_id, causation_id, data
    )
    SELECT
        head,
        (SELECT version FROM ensue__streams WHERE sequence = name AND stream = CAST(NEW.stream AS TEXT)),
        millis * 1000,
        millis * 1000,
        name,
        coalesce(CAST(NEW.source AS TEXT), 'ensue'),
        -- A version 7 UUID: ids in time order keep inserts at one end of the index.
        coalesce(CAST(NEW.id AS TEXT), printf(
            '%08x-%04x-7%03x-%04x-%012x',
            millis >> 16, millis & 65535, random() & 4095, 32768 | (random() & 16383), random() & 281474976710655
        )),
        CAST(NEW.type AS TEXT),
        CAST(NEW.stream AS TEXT),
        nullif(CAST(NEW.correlation_id AS TEXT), CAST(NEW.id AS TEXT)),
        CAST(NEW.causation_id AS TEXT),
        CAST(NEW.data AS TEXT)
    FROM ensue__sequences, (SELECT CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER) AS millis)
    WHERE name = coalesce(NEW.sequence, 'main');
END;
