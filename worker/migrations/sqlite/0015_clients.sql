-- What the clients in other languages call. PostgreSQL's migration explains the tables and the rules.

ALTER TABLE ensue__attempts ADD COLUMN backtrace TEXT;

CREATE TABLE ensue__revoked_runs (
    lane INTEGER NOT NULL,
    lease INTEGER NOT NULL,
    run INTEGER NOT NULL,
    PRIMARY KEY (lane, lease, run)
) WITHOUT ROWID;

CREATE TABLE ensue__early_starts (starts_after INTEGER NOT NULL, name TEXT NOT NULL, sequence TEXT NOT NULL);

-- An INSERT into this view opens a run's transaction. A file that was restored in place may still have the lease, and
-- so the event is looked for too.
CREATE VIEW ensue__open_run (lane, lease, run, track, serial, recorded_at) AS
SELECT NULL, NULL, NULL, NULL, NULL, NULL WHERE 0;

CREATE TRIGGER ensue__check_run INSTEAD OF INSERT ON ensue__open_run BEGIN
    SELECT CASE
        WHEN NOT EXISTS (SELECT 1 FROM ensue__lanes WHERE id = NEW.lane AND lease = NEW.lease)
            OR NOT EXISTS (SELECT 1 FROM ensue__events WHERE serial = NEW.serial AND recorded_at = NEW.recorded_at)
            THEN RAISE(ABORT, 'the lease on the lane was taken by another worker')
        WHEN EXISTS (SELECT 1 FROM ensue__revoked_runs WHERE lane = NEW.lane AND lease = NEW.lease AND run = NEW.run)
            THEN RAISE(ABORT, 'the run has outlived its time-out')
    END;
    INSERT INTO ensue__receipts VALUES (NEW.track, NEW.serial, 0);
END;

CREATE VIEW ensue__handlers AS
SELECT o.name, o.sequence, o.paused, o.declared_mode, o.switch_mode, o.sync_obstacle, t.id AS track
FROM ensue__observers o JOIN ensue__tracks t ON t.observer = o.name AND t.role = 'live' WHERE o.kind = 'handler';

CREATE VIEW ensue__client_events AS
SELECT serial, position, sequence, source, id, type, stream, version, json_object(
    'id', id, 'source', source, 'type', type, 'sequence', sequence, 'stream', stream, 'version', version,
    'position', NULL, 'time', time, 'recorded_at', recorded_at, 'correlation_id', coalesce(correlation_id, id),
    'causation_id', causation_id, 'attributes', json(attributes), 'data', data
) AS event FROM ensue__events;

-- A trigger can return nothing. So a client inserts its request into this view, and then reads the answer from
-- `ensue__client_answer`. It holds the one write lock in between, so the answer is its own.
CREATE VIEW ensue__client_call (protocol, verb, request) AS SELECT NULL, NULL, NULL WHERE 0;

-- The answer to the last call. It names its event by the serial, so that no copy of the data stays here.
CREATE TABLE ensue__client_last_call (answer TEXT, serial INTEGER);
INSERT INTO ensue__client_last_call VALUES (NULL, NULL);

CREATE VIEW ensue__client_answer AS
SELECT coalesce((
    SELECT json_set(c.answer, '$.event', json(e.event)) FROM ensue__client_events e WHERE e.serial = c.serial
), c.answer) AS answer FROM ensue__client_last_call c;

CREATE TRIGGER ensue__check_client_call INSTEAD OF INSERT ON ensue__client_call BEGIN
    SELECT CASE
        WHEN NEW.protocol IS NOT 1
            THEN RAISE(ABORT, 'ensue_client_call: this client is newer than the tables; upgrade the engine, and run migrate')
        WHEN NEW.verb NOT IN ('publish', 'claim', 'schedule', 'cancel')
            THEN RAISE(ABORT, 'ensue_client_call: there is no such verb')
        -- SQLite would cut a name short at a NUL.
        WHEN instr(replace(NEW.request, '\\', ''), '\u0000')
            THEN RAISE(ABORT, 'ensue_publish: type, stream, source, ids and attributes must have no control characters')
    END;
END;

-- Publishing ---------------------------------------------------------------------------------------------

-- What has become of each event of the publish that is under way.
CREATE TABLE ensue__client_appended (place INTEGER PRIMARY KEY, serial INTEGER NOT NULL, is_duplicate INTEGER NOT NULL);

-- An INSERT into this view appends one event of a publish.
CREATE VIEW ensue__client_append (place, event, sequence, expected) AS SELECT NULL, NULL, NULL, NULL WHERE 0;

CREATE TRIGGER ensue__client_append_one INSTEAD OF INSERT ON ensue__client_append BEGIN
    INSERT INTO ensue__client_appended SELECT NEW.place, serial, 1 FROM ensue__events
    WHERE id = json_extract(NEW.event, '$.id') AND source = coalesce(json_extract(NEW.event, '$.source'), 'ensue')
        AND sequence = NEW.sequence;

    INSERT INTO ensue_publish (
        type, stream, data, id, source, sequence, correlation_id, causation_id, attributes, expected_version
    ) SELECT
        json_extract(NEW.event, '$.type'), json_extract(NEW.event, '$.stream'), json_extract(NEW.event, '$.data'),
        json_extract(NEW.event, '$.id'), json_extract(NEW.event, '$.source'), NEW.sequence,
        json_extract(NEW.event, '$.correlation_id'), json_extract(NEW.event, '$.causation_id'),
        json_extract(NEW.event, '$.attributes'),
        CASE WHEN NEW.expected IS NOT NULL AND NOT EXISTS (SELECT 1 FROM ensue__client_appended WHERE NOT is_duplicate)
            THEN NEW.expected END
    WHERE NOT EXISTS (SELECT 1 FROM ensue__client_appended WHERE place = NEW.place);

    INSERT INTO ensue__client_appended SELECT NEW.place, (SELECT max(serial) FROM ensue__events), 0
    WHERE NOT EXISTS (SELECT 1 FROM ensue__client_appended WHERE place = NEW.place);
END;

-- An INSERT into this view records that a publisher has a handler which follows a type.
CREATE VIEW ensue__client_follows (name, sequence, type) AS SELECT NULL, NULL, NULL WHERE 0;

CREATE TRIGGER ensue__client_follow INSTEAD OF INSERT ON ensue__client_follows
WHEN NOT EXISTS (
    SELECT 1 FROM ensue__handlers h JOIN ensue__wants w ON w.track = h.track
    WHERE h.name = NEW.name AND h.sequence = NEW.sequence AND w.ends_at IS NULL
        AND w.pattern IN (NEW.type, substr(NEW.type, 1, length(w.pattern) - 1) || '*')
)
BEGIN
    INSERT INTO ensue__early_starts
    SELECT coalesce((SELECT head FROM ensue__heads WHERE name = NEW.sequence), 0), NEW.name, NEW.sequence
    WHERE NOT EXISTS (SELECT 1 FROM ensue__handlers WHERE name = NEW.name AND sequence = NEW.sequence)
        AND NOT EXISTS (SELECT 1 FROM ensue__early_starts WHERE name = NEW.name AND sequence = NEW.sequence);

    UPDATE ensue__revision SET revision = revision + 1
    WHERE EXISTS (SELECT 1 FROM ensue__handlers WHERE name = NEW.name AND sequence = NEW.sequence);
    INSERT INTO ensue__wants (track, pattern, starts_after, declared_at)
    SELECT track, NEW.type, coalesce((SELECT head FROM ensue__heads WHERE name = NEW.sequence), 0), strftime('%s') * 1000000
    FROM ensue__handlers WHERE name = NEW.name AND sequence = NEW.sequence
    ON CONFLICT (track, pattern, starts_after) DO UPDATE SET ends_at = NULL, declared_at = excluded.declared_at;
END;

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

CREATE TRIGGER ensue__client_claim INSTEAD OF INSERT ON ensue__client_call WHEN NEW.verb = 'claim' BEGIN
    UPDATE ensue__client_last_call SET serial = (
        SELECT serial FROM ensue__events
        WHERE id = json_extract(NEW.request, '$.id') AND source = json_extract(NEW.request, '$.source')
            AND sequence = json_extract(NEW.request, '$.sequence') AND type = json_extract(NEW.request, '$.type')
    );
    -- Until the last statement, the answer is the reason to defer, or an empty text if there is nothing to run.
    UPDATE ensue__client_last_call SET answer = (
        SELECT CASE
            WHEN own.serial IS NULL THEN ''
            WHEN h.track IS NULL THEN 'not_registered'
            WHEN EXISTS (SELECT 1 FROM ensue__receipts r WHERE r.track = h.track AND r.serial = own.serial) THEN ''
            WHEN h.paused THEN 'paused'
            WHEN json_extract(NEW.request, '$.order') = 'key' OR h.sync_obstacle LIKE '%a key of its own%' THEN 'own_key'
            WHEN h.sync_obstacle IS NOT NULL THEN 'upcasts'
            WHEN json_extract(NEW.request, '$.order') = 'stream' AND own.version > 1 AND (
                EXISTS (SELECT 1 FROM ensue__queue q WHERE q.track = h.track AND q.key = own.stream) OR (
                    SELECT e.position > l.cursor
                        AND NOT EXISTS (SELECT 1 FROM ensue__receipts r WHERE r.track = h.track AND r.serial = e.serial)
                    FROM ensue__events e
                    WHERE e.sequence = own.sequence AND e.stream = own.stream AND e.version < own.version AND (
                        e.position <= l.cursor OR EXISTS (
                            SELECT 1 FROM ensue__wants w WHERE w.track = h.track AND (w.ends_at IS NULL OR e.position <= w.ends_at)
                                AND w.pattern IN (e.type, substr(e.type, 1, length(w.pattern) - 1) || '*')
                        )
                    ) ORDER BY e.version DESC LIMIT 1
                )
            ) THEN 'backlog'
        END
        FROM ensue__client_last_call c
        LEFT JOIN ensue__events own ON own.serial = c.serial
        LEFT JOIN ensue__handlers h ON h.name = json_extract(NEW.request, '$.handler') AND h.sequence = own.sequence
        LEFT JOIN ensue__lanes l ON l.track = h.track AND l.number = json_extract(NEW.request, '$.hash') % l.out_of
    );
    INSERT INTO ensue__receipts SELECT h.track, c.serial, 1 FROM ensue__client_last_call c, ensue__handlers h
    WHERE c.answer IS NULL AND h.name = json_extract(NEW.request, '$.handler');
    UPDATE ensue__client_last_call
    SET serial = CASE WHEN answer IS NULL THEN serial END,
        answer = CASE WHEN answer <> '' THEN json_object('deferred', answer) ELSE '{}' END;
END;

-- Timers -------------------------------------------------------------------------------------------------

CREATE TRIGGER ensue__client_schedule INSTEAD OF INSERT ON ensue__client_call WHEN NEW.verb = 'schedule' BEGIN
    UPDATE ensue__client_last_call SET serial = NULL, answer = CASE
        WHEN EXISTS (SELECT 1 FROM ensue__timers WHERE name = json_extract(NEW.request, '$.timer'))
        THEN '{"replaced":true}' ELSE '{"replaced":false}'
    END;
    INSERT INTO ensue__attributes VALUES (coalesce(json_extract(NEW.request, '$.attributes'), 'null'));
    INSERT INTO ensue__schedule (
        type, stream, data, at, after, timer, keep_earlier, latest, id, source, sequence, correlation_id, causation_id
    ) SELECT
        json_extract(r, '$.type'), json_extract(r, '$.stream'), json_extract(r, '$.data'), json_extract(r, '$.at'),
        json_extract(r, '$.after'), json_extract(r, '$.timer'), json_extract(r, '$.keep_earlier'),
        json_extract(r, '$.latest'), json_extract(r, '$.id'), json_extract(r, '$.source'), json_extract(r, '$.sequence'),
        json_extract(r, '$.correlation_id'), json_extract(r, '$.causation_id')
    FROM (SELECT NEW.request AS r);
    UPDATE ensue__timers SET attributes = nullif(json_patch('{}', json_extract(NEW.request, '$.attributes')), '{}')
    WHERE serial = coalesce(
        (SELECT serial FROM ensue__timers WHERE name = json_extract(NEW.request, '$.timer')),
        (SELECT max(serial) FROM ensue__timers)
    );
END;

CREATE TRIGGER ensue__client_cancel INSTEAD OF INSERT ON ensue__client_call WHEN NEW.verb = 'cancel' BEGIN
    UPDATE ensue__client_last_call SET serial = NULL, answer = CASE
        WHEN EXISTS (SELECT 1 FROM ensue__timers WHERE name = json_extract(NEW.request, '$.timer'))
        THEN '{"cancelled":true}' ELSE '{"cancelled":false}'
    END;
    INSERT INTO ensue__cancel VALUES (json_extract(NEW.request, '$.timer'));
END;
