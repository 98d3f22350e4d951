-- What the clients' test helpers call. Only a test database has it. `docs/protocol.md` describes the verbs.

-- The events whose handler has asked for later.
CREATE TABLE IF NOT EXISTS ensue._test_waits (track bigint NOT NULL, serial bigint NOT NULL, due_at bigint NOT NULL);

-- The events that each observer has yet to finish. A database that is kept between runs may have further observers.
CREATE OR REPLACE VIEW ensue._test_unfinished AS
SELECT o.name, o.kind, t.id AS track, e.serial, e.stream, o.paused,
    o.kind <> 'handler' OR (o.versions::json -> 0 -> 'definition' ->> 'upcasts' <> '[]') IS TRUE AS needs_engine
FROM ensue._observers o JOIN ensue._tracks t ON t.observer = o.name AND t.role = 'live'
JOIN ensue._events e ON e.sequence = o.sequence
WHERE o.name IN ({declared}) AND coalesce(e.position > (SELECT min(cursor) FROM ensue._lanes l WHERE l.track = t.id), TRUE)
    AND EXISTS (SELECT FROM ensue._wants w WHERE w.track = t.id AND w.ends_at IS NULL AND ensue._matches(w.pattern, e.type))
    AND NOT EXISTS (SELECT FROM ensue._receipts r WHERE r.track = t.id AND r.serial = e.serial);

CREATE OR REPLACE FUNCTION ensue.test_call(protocol integer, verb text, request text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    asked jsonb := request;
    micros bigint := round((asked ->> 'seconds')::numeric * 1000000);
    due record;
BEGIN
    CASE verb
    WHEN 'events' THEN
        RETURN (SELECT coalesce(json_agg(event ORDER BY serial), '[]') FROM ensue._client_events);
    WHEN 'timers' THEN
        RETURN (
            SELECT coalesce(json_agg(json_build_object(
                'name', name, 'type', type, 'stream', stream, 'sequence', sequence, 'data', data, 'due_at', due_at
            ) ORDER BY due_at, serial), '[]') FROM ensue._timers
        );
    WHEN 'advance' THEN
        UPDATE ensue._timers SET due_at = due_at - micros, latest = latest - micros, started_at = started_at - micros;
        UPDATE ensue._queue SET due_at = due_at - micros;
        UPDATE ensue._test_waits SET due_at = due_at - micros;
    WHEN 'next' THEN
        SELECT u.* INTO due FROM ensue._test_unfinished u
        JOIN jsonb_array_elements_text(asked -> 'handlers') WITH ORDINALITY own (name, place) USING (name)
        WHERE NOT u.needs_engine AND NOT u.paused AND NOT EXISTS (
            SELECT FROM ensue._test_waits w JOIN ensue._events e USING (serial)
            WHERE w.track = u.track AND w.due_at > ensue._now() AND (e.serial = u.serial OR e.stream = u.stream)
        ) ORDER BY u.serial, own.place LIMIT 1;
        IF FOUND THEN
            INSERT INTO ensue._receipts VALUES (due.track, due.serial, FALSE);
            RETURN json_build_object(
                'handler', due.name, 'serial', due.serial, 'event', (SELECT event FROM ensue._client_events WHERE serial = due.serial)
            );
        END IF;
        DELETE FROM ensue._timers WHERE serial = (
            SELECT serial FROM ensue._timers WHERE rule = 0 AND due_at <= ensue._now() ORDER BY due_at, serial LIMIT 1
        ) RETURNING * INTO due;
        IF FOUND THEN
            PERFORM ensue._stage(
                due.sequence, due.source, due.id, due.type, due.stream, NULL, ensue._now(), due.correlation_id,
                due.causation_id, due.attributes, due.data, NULL
            );
            RETURN '{"fired": true}';
        END IF;
    WHEN 'wait' THEN
        INSERT INTO ensue._test_waits SELECT track, (asked ->> 'serial')::bigint, ensue._now() + micros
        FROM ensue._handlers WHERE name = asked ->> 'handler';
    WHEN 'left' THEN
        RETURN json_build_object(
            'observers', ARRAY(
                SELECT name FROM ensue._test_unfinished WHERE needs_engine
                UNION SELECT observer FROM ensue._tracks t JOIN ensue._timers m ON m.rule = t.id WHERE m.due_at <= ensue._now()
                UNION SELECT observer FROM ensue._tracks t JOIN ensue._queue q ON q.track = t.id WHERE q.due_at <= ensue._now()
                ORDER BY 1
            ),
            'unregistered', ARRAY(SELECT DISTINCT name FROM ensue._early_starts)
        );
    WHEN 'reset' THEN
        {reset}
    END CASE;
    RETURN '{}';
END $$;
REVOKE ALL ON FUNCTION ensue.test_call FROM PUBLIC;
