-- What the clients' test helpers call. Only a test database has it. `docs/protocol.md` describes the verbs.

DROP TABLE IF EXISTS ensue__test_waits;
DROP VIEW IF EXISTS ensue__test_now;
DROP VIEW IF EXISTS ensue__test_unfinished;
DROP VIEW IF EXISTS ensue__test_call;

-- The events whose handler has asked for later.
CREATE TABLE ensue__test_waits (track INTEGER NOT NULL, serial INTEGER NOT NULL, due_at INTEGER NOT NULL);

-- The end of the present millisecond, which is where a timer's delay counts from.
CREATE VIEW ensue__test_now AS SELECT CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER) * 1000 + 999 AS now;

-- The events that each observer has yet to finish. A database that is kept between runs may have further observers.
CREATE VIEW ensue__test_unfinished AS
SELECT o.name, o.kind, t.id AS track, e.serial, e.stream, o.paused,
    o.kind <> 'handler' OR coalesce(json_array_length(o.versions, '$[0].definition.upcasts'), 0) > 0 AS needs_engine
FROM ensue__observers o JOIN ensue__tracks t ON t.observer = o.name AND t.role = 'live'
JOIN ensue__events e ON e.sequence = o.sequence
WHERE o.name IN ({declared}) AND e.position > (SELECT min(cursor) FROM ensue__lanes l WHERE l.track = t.id) AND EXISTS (
    SELECT 1 FROM ensue__wants w WHERE w.track = t.id AND w.ends_at IS NULL
        AND w.pattern IN (e.type, substr(e.type, 1, length(w.pattern) - 1) || '*')
) AND NOT EXISTS (SELECT 1 FROM ensue__receipts r WHERE r.track = t.id AND r.serial = e.serial);

CREATE VIEW ensue__test_call (protocol, verb, request) AS SELECT NULL, NULL, NULL WHERE 0;

CREATE TRIGGER ensue__test_events INSTEAD OF INSERT ON ensue__test_call WHEN NEW.verb = 'events' BEGIN
    UPDATE ensue__client_last_call SET serial = NULL, answer = (
        SELECT json_group_array(json(event)) FROM (SELECT event FROM ensue__client_events ORDER BY serial)
    );
END;

CREATE TRIGGER ensue__test_timers INSTEAD OF INSERT ON ensue__test_call WHEN NEW.verb = 'timers' BEGIN
    UPDATE ensue__client_last_call SET serial = NULL, answer = (
        SELECT json_group_array(json_object(
            'name', name, 'type', type, 'stream', stream, 'sequence', sequence, 'data', data, 'due_at', due_at
        )) FROM (SELECT * FROM ensue__timers ORDER BY due_at, serial)
    );
END;

CREATE TRIGGER ensue__test_advance INSTEAD OF INSERT ON ensue__test_call WHEN NEW.verb = 'advance' BEGIN
    UPDATE ensue__client_last_call
    SET answer = '{}', serial = CAST(round(json_extract(NEW.request, '$.seconds') * 1000000) AS INTEGER);
    UPDATE ensue__timers SET (due_at, latest, started_at) = (
        SELECT due_at - c.serial, latest - c.serial, started_at - c.serial FROM ensue__client_last_call c
    );
    UPDATE ensue__queue SET due_at = due_at - (SELECT c.serial FROM ensue__client_last_call c);
    UPDATE ensue__test_waits SET due_at = due_at - (SELECT c.serial FROM ensue__client_last_call c);
    UPDATE ensue__client_last_call SET serial = NULL;
END;

CREATE TRIGGER ensue__test_next INSTEAD OF INSERT ON ensue__test_call WHEN NEW.verb = 'next' BEGIN
    UPDATE ensue__client_last_call SET (answer, serial) = (
        SELECT json_object('handler', u.name, 'serial', u.serial), u.serial
        FROM ensue__test_unfinished u JOIN json_each(NEW.request, '$.handlers') own ON own.value = u.name
        WHERE NOT u.needs_engine AND NOT u.paused AND NOT EXISTS (
            SELECT 1 FROM ensue__test_waits w JOIN ensue__events e USING (serial), ensue__test_now
            WHERE w.track = u.track AND w.due_at > now AND (e.serial = u.serial OR e.stream = u.stream)
        ) ORDER BY u.serial, own.key LIMIT 1
    );
    INSERT INTO ensue__receipts SELECT h.track, c.serial, 0
    FROM ensue__client_last_call c JOIN ensue__handlers h ON h.name = json_extract(c.answer, '$.handler');

    UPDATE ensue__client_last_call SET answer = coalesce((
        SELECT json_object('fired', serial) FROM ensue__timers, ensue__test_now
        WHERE rule = 0 AND due_at <= now ORDER BY due_at, serial LIMIT 1
    ), '{}') WHERE answer IS NULL;
    INSERT INTO ensue_publish (type, stream, data, id, source, sequence, correlation_id, causation_id, attributes)
    SELECT type, stream, data, id, source, sequence, correlation_id, causation_id, attributes FROM ensue__timers
    WHERE serial = (SELECT json_extract(answer, '$.fired') FROM ensue__client_last_call);
    DELETE FROM ensue__timers WHERE serial = (SELECT json_extract(answer, '$.fired') FROM ensue__client_last_call);
END;

CREATE TRIGGER ensue__test_wait INSTEAD OF INSERT ON ensue__test_call WHEN NEW.verb = 'wait' BEGIN
    UPDATE ensue__client_last_call SET answer = '{}', serial = NULL;
    INSERT INTO ensue__test_waits
    SELECT track, json_extract(NEW.request, '$.serial'), now + CAST(round(json_extract(NEW.request, '$.seconds') * 1000000) AS INTEGER)
    FROM ensue__handlers, ensue__test_now WHERE name = json_extract(NEW.request, '$.handler');
END;

CREATE TRIGGER ensue__test_left INSTEAD OF INSERT ON ensue__test_call WHEN NEW.verb = 'left' BEGIN
    UPDATE ensue__client_last_call SET serial = NULL, answer = json_object('observers', json((
        SELECT json_group_array(name) FROM (
            SELECT name FROM ensue__test_unfinished WHERE needs_engine
            UNION SELECT observer FROM ensue__tracks t JOIN ensue__timers m ON m.rule = t.id, ensue__test_now WHERE m.due_at <= now
            UNION SELECT observer FROM ensue__tracks t JOIN ensue__queue q ON q.track = t.id, ensue__test_now WHERE q.due_at <= now
            ORDER BY 1
        )
    )), 'unregistered', json((SELECT json_group_array(DISTINCT name) FROM ensue__early_starts)));
END;

CREATE TRIGGER ensue__test_reset INSTEAD OF INSERT ON ensue__test_call WHEN NEW.verb = 'reset' BEGIN
    UPDATE ensue__client_last_call SET answer = '{}', serial = NULL;
    {reset}
END;
