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

CREATE TABLE ensue__attributions (
    at INTEGER NOT NULL,
    serial INTEGER,
    first INTEGER,
    last INTEGER,
    sequence TEXT NOT NULL,
    publisher TEXT NOT NULL
);
CREATE INDEX ensue__attributions_by_serial ON ensue__attributions (serial) WHERE serial IS NOT NULL;
CREATE INDEX ensue__attributions_by_position ON ensue__attributions (sequence, last) WHERE last IS NOT NULL;

-- A client's publish now records the handler that it comes from.
DROP TRIGGER ensue__client_publish;

-- A part of the request is read in a subquery of its own, so that SQLite parses the request once and not for each event.
CREATE TRIGGER ensue__client_publish INSTEAD OF INSERT ON ensue__client_call WHEN NEW.verb = 'publish' BEGIN
    SELECT CASE
        WHEN EXISTS (
            SELECT 1 FROM json_each(NEW.request, '$.modes') WHERE key NOT IN (SELECT name FROM ensue__handlers)
        ) THEN RAISE(ABORT, 'ensue_publish: no handler is registered as one of the names in modes')
        WHEN json_extract(NEW.request, '$.expected_version') IS NOT NULL AND (
            SELECT count(DISTINCT quote(json_extract(value, '$.stream'))) FROM json_each(NEW.request, '$.events')
        ) > 1 THEN RAISE(ABORT, 'ensue_publish: expected_version needs events that are all on one stream')
    END;

    INSERT INTO ensue__client_follows
    SELECT own.key, (SELECT coalesce(json_extract(NEW.request, '$.sequence'), 'main')), t.key
    FROM json_each(NEW.request, '$.types') t, json_each(t.value) own;

    INSERT INTO ensue__client_append
    SELECT key, value, (SELECT coalesce(json_extract(NEW.request, '$.sequence'), 'main')),
        (SELECT json_extract(NEW.request, '$.expected_version'))
    FROM json_each(NEW.request, '$.events');

    INSERT INTO ensue__attributions (at, first, last, sequence, publisher)
    SELECT e.recorded_at, e.position, e.position, e.sequence, (SELECT json_extract(NEW.request, '$.handler'))
    FROM ensue__client_appended a CROSS JOIN ensue__events e ON e.serial = a.serial
    WHERE NOT a.is_duplicate AND (SELECT json_extract(NEW.request, '$.handler')) <> '';

    UPDATE ensue__client_last_call SET serial = NULL, answer = json_object('events', json((
        SELECT json_group_array(json_object(
            'id', e.id, 'source', e.source, 'version', e.version,
            'duplicate', json(CASE WHEN a.is_duplicate THEN 'true' ELSE 'false' END)
        )) FROM ensue__client_appended a CROSS JOIN ensue__events e ON e.serial = a.serial
    )), 'sync', json((
        SELECT json_group_object(t.key, json((
            SELECT json_group_array(name) FROM (
                SELECT own.key AS name, coalesce((SELECT switch_mode FROM ensue__handlers WHERE name = own.key), own.value) AS mode
                FROM json_each(t.value) own
                UNION ALL
                SELECT name, coalesce(switch_mode, declared_mode) FROM ensue__handlers h
                WHERE sequence = (SELECT coalesce(json_extract(NEW.request, '$.sequence'), 'main'))
                    AND name NOT IN (SELECT own.key FROM json_each(t.value) own) AND EXISTS (
                        SELECT 1 FROM ensue__wants w WHERE w.track = h.track AND w.ends_at IS NULL
                            AND w.pattern IN (t.key, substr(t.key, 1, length(w.pattern) - 1) || '*')
                    )
            ) WHERE coalesce(
                (SELECT m.value FROM json_each(NEW.request, '$.modes') m WHERE m.key = name),
                (SELECT json_extract(NEW.request, '$.mode')), mode
            ) = 'sync'
        ))) FROM json_each(NEW.request, '$.types') t
    )));
    DELETE FROM ensue__client_appended;
END;
