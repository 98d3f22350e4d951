-- What the clients in other languages call, in their applications' transactions. `docs/protocol.md` describes it.

ALTER TABLE ensue._attempts ADD backtrace text;

-- The runs that have outlived their time-out, and so may not open a transaction. A row counts only under its lease.
CREATE TABLE ensue._revoked_runs (
    lane bigint NOT NULL,
    lease bigint NOT NULL,
    run bigint NOT NULL,
    PRIMARY KEY (lane, lease, run)
);

-- The handlers that a publisher has the code for, and that are not registered yet. Each starts no later than this
-- position. A name may have several rows, so that no publisher waits for another.
CREATE TABLE ensue._early_starts (
    starts_after bigint NOT NULL,
    name text COLLATE "C" NOT NULL,
    sequence text COLLATE "C" NOT NULL
);

-- Opens a run's transaction, as `ensue._open_run` does. Every run pays for this, and a call of that would add a tenth.
--
-- The engine writes this run's receipt when it revokes the run, so one of the two waits for the other. If this one has
-- waited, its next statement sees the revocation.
CREATE PROCEDURE ensue.open_run(_lane bigint, _lease bigint, _run bigint, _millis text, _track bigint, _serial bigint)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    done pg_catalog.text := concat(
        set_config('statement_timeout', _millis, TRUE),
        set_config('idle_in_transaction_session_timeout', _millis, TRUE),
        set_config('lock_timeout', '0', TRUE),
        CASE WHEN current_setting('transaction_timeout', TRUE) IS NOT NULL THEN set_config('transaction_timeout', '0', TRUE) END,
        pg_advisory_xact_lock_shared(1701737333, _lane::int)
    );
BEGIN
    INSERT INTO ensue._receipts SELECT _track, _serial, FALSE FROM ensue._leases, ensue._servers
    WHERE lane = _lane AND lease = _lease AND location = ensue._location();
    IF NOT FOUND THEN
        RAISE 'the lease on lane % was taken by another worker', _lane USING ERRCODE = 'EN002';
    ELSIF EXISTS (SELECT FROM ensue._revoked_runs WHERE lane = _lane AND lease = _lease AND run = _run) THEN
        RAISE 'the run has outlived its time-out' USING ERRCODE = 'EN004';
    END IF;
END $$;

-- The live track of each handler.
CREATE VIEW ensue._handlers AS
SELECT o.name, o.sequence, o.paused, o.declared_mode, o.switch_mode, o.sync_obstacle, t.id AS track
FROM ensue._observers o JOIN ensue._tracks t ON t.observer = o.name AND t.role = 'live' WHERE o.kind = 'handler';

-- Each event as a client's handler gets it in the publisher's transaction, and so with no position.
CREATE VIEW ensue._client_events AS
SELECT serial, position, writer, sequence, source, id, type, stream, version, json_build_object(
    'id', id, 'source', source, 'type', type, 'sequence', sequence, 'stream', stream, 'version', version,
    'position', NULL, 'time', time, 'recorded_at', recorded_at, 'correlation_id', coalesce(correlation_id, id),
    'causation_id', causation_id, 'attributes', attributes::json, 'data', data
) AS event FROM ensue._events;

CREATE FUNCTION ensue._matches(_pattern text, _type text) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT _pattern = _type OR _pattern = substr(_type, 1, length(_pattern) - 1) || '*'
$$;

-- Returns the handlers that are to be sync for a type. `_own` has the declared mode of each handler of the publisher's
-- that follows the type.
--
-- The publisher may be from a release that has not registered yet. What its handlers follow is then recorded here, so
-- that no worker passes over the event before that release's own have started.
CREATE FUNCTION ensue._sync_handlers(_sequence text, _type text, _own jsonb, _request jsonb) RETURNS json
LANGUAGE plpgsql AS $$
DECLARE
    handler record;
    head bigint;
    names text[] := '{}';
BEGIN
    FOR handler IN
        SELECT coalesce(own.key, h.name) AS name, own.key IS NOT NULL AS is_own, h.track,
            coalesce(h.switch_mode, own.value, h.declared_mode) AS mode,
            EXISTS (
                SELECT FROM ensue._wants w WHERE w.track = h.track AND w.ends_at IS NULL AND ensue._matches(w.pattern, _type)
            ) AS is_wanted
        FROM jsonb_each_text(_own) own
        FULL JOIN (SELECT * FROM ensue._handlers WHERE sequence = _sequence) h ON h.name = own.key
    LOOP
        CONTINUE WHEN NOT (handler.is_own OR handler.is_wanted);
        IF NOT handler.is_wanted THEN
            head := coalesce((SELECT h.head FROM ensue._heads h WHERE h.name = _sequence), 0);
            IF handler.track IS NULL THEN
                INSERT INTO ensue._early_starts SELECT head, handler.name, _sequence
                WHERE NOT EXISTS (SELECT FROM ensue._early_starts s WHERE s.name = handler.name AND s.sequence = _sequence);
            ELSE
                UPDATE ensue._revision SET revision = revision + 1;
                INSERT INTO ensue._wants VALUES (handler.track, head, NULL, ensue._now(), _type)
                ON CONFLICT (track, pattern, starts_after) DO UPDATE SET ends_at = NULL, declared_at = excluded.declared_at;
            END IF;
        END IF;
        IF coalesce(_request -> 'modes' ->> handler.name, _request ->> 'mode', handler.mode) = 'sync' THEN
            names := names || handler.name::text;
        END IF;
    END LOOP;
    RETURN to_json(names);
END $$;

CREATE FUNCTION ensue._client_publish(_request jsonb) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    _sequence text := coalesce(_request ->> 'sequence', 'main');
    expected bigint := _request ->> 'expected_version';
    events jsonb := _request -> 'events';
    event jsonb;
    appended record;
    answer json;
    answers json[] := '{}';
    unknown text;
BEGIN
    IF _request -> 'modes' <> '{}' THEN
        SELECT key INTO unknown FROM jsonb_each(_request -> 'modes') WHERE key NOT IN (SELECT name FROM ensue._handlers);
        IF FOUND THEN
            RAISE invalid_parameter_value USING MESSAGE = 'ensue.publish: no handler is registered as ' || unknown;
        END IF;
    END IF;
    IF jsonb_array_length(events) > 1 THEN
        IF expected IS NOT NULL AND EXISTS (
            SELECT FROM jsonb_array_elements(events) e WHERE e ->> 'stream' IS DISTINCT FROM events -> 0 ->> 'stream'
        ) THEN
            RAISE invalid_parameter_value
            USING MESSAGE = 'ensue.publish: expected_version needs events that are all on one stream';
        END IF;
        -- Every publisher locks its streams in the same order, so that no two deadlock.
        INSERT INTO ensue._streams AS s
        SELECT DISTINCT _sequence, e ->> 'stream' COLLATE "C", 0 FROM jsonb_array_elements(events) e
        WHERE octet_length(_sequence || (e ->> 'stream')) <= 2000 ORDER BY 2
        ON CONFLICT (sequence, stream) DO UPDATE SET version = s.version WHERE FALSE;
    END IF;

    FOR event IN SELECT jsonb_array_elements(events) LOOP
        appended := ensue._append(
            event ->> 'type', event ->> 'stream', event ->> 'data', event ->> 'id', event ->> 'source', _sequence,
            event ->> 'correlation_id', event ->> 'causation_id', expected, event -> 'attributes'
        );
        IF appended.new_serial IS NOT NULL THEN expected := NULL; END IF;
        SELECT json_build_object('id', e.id, 'source', e.source, 'version', e.version, 'duplicate', appended.new_serial IS NULL)
        INTO answer FROM ensue._events e
        WHERE e.id = appended.id AND e.source = coalesce(event ->> 'source', 'ensue') AND e.sequence = _sequence;
        -- Only this simple form appends in place. Any other copies the array for each event.
        answers := array_append(answers, answer);
    END LOOP;
    RETURN json_build_object('events', answers, 'sync', (
        SELECT json_object_agg(key, ensue._sync_handlers(_sequence, key, value, _request)) FROM jsonb_each(_request -> 'types')
    ));
END $$;

-- Writes the receipt of a sync run and returns its event, or else says why the run must be deferred. It returns neither
-- if a savepoint has undone the event.
--
-- The test for a backlog is that of `has_backlog`, in `runtime/queue/receipts.rs`, which says why it is safe.
CREATE FUNCTION ensue._client_claim(_request jsonb) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    stored record;
    handler record;
    reason text;
BEGIN
    SELECT * INTO stored FROM ensue._client_events e
    WHERE e.id = _request ->> 'id' AND e.source = _request ->> 'source' AND e.sequence = _request ->> 'sequence'
        AND e.type = _request ->> 'type' AND e.writer = pg_current_xact_id();
    IF NOT FOUND THEN RETURN '{}'; END IF;
    SELECT * INTO handler FROM ensue._handlers h WHERE h.name = _request ->> 'handler' AND h.sequence = stored.sequence;

    reason := CASE
        WHEN NOT FOUND THEN 'not_registered'
        WHEN handler.paused THEN 'paused'
        WHEN _request ->> 'order' = 'key' OR handler.sync_obstacle LIKE '%a key of its own%' THEN 'own_key'
        WHEN handler.sync_obstacle IS NOT NULL THEN 'upcasts'
    END;
    IF reason IS NULL AND _request ->> 'order' = 'stream' AND stored.version > 1 THEN
        WITH lane AS (
            SELECT cursor FROM ensue._lanes WHERE track = handler.track AND number = (_request ->> 'hash')::bigint % out_of
        )
        SELECT 'backlog' INTO reason
        WHERE EXISTS (SELECT FROM ensue._queue WHERE track = handler.track AND key = stored.stream) OR (
            SELECT coalesce(e.position > (SELECT cursor FROM lane), TRUE)
                AND (SELECT TRUE FROM ensue._receipts r WHERE r.track = handler.track AND r.serial = e.serial) IS NULL
            FROM ensue._events e
            WHERE e.sequence = stored.sequence AND e.stream = stored.stream AND e.version < stored.version AND (
                e.position <= (SELECT cursor FROM lane) OR EXISTS (
                    SELECT FROM ensue._wants w WHERE w.track = handler.track
                        AND (w.ends_at IS NULL OR e.position <= w.ends_at) AND ensue._matches(w.pattern, e.type)
                )
            ) ORDER BY e.version DESC LIMIT 1
        );
    END IF;
    IF reason IS NOT NULL THEN RETURN json_build_object('deferred', reason); END IF;

    INSERT INTO ensue._receipts VALUES (handler.track, stored.serial, TRUE) ON CONFLICT DO NOTHING;
    RETURN CASE WHEN FOUND THEN json_build_object('event', stored.event) ELSE '{}' END;
END $$;

CREATE FUNCTION ensue._client_schedule(_request jsonb) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    stored text := ensue._attributes(_request -> 'attributes', 'ensue.schedule');
    outcome text := ensue.schedule(
        _request ->> 'type', _request ->> 'stream', _request ->> 'data', (_request ->> 'at')::timestamptz,
        (_request ->> 'after')::float8 * interval '1 second', _request ->> 'timer', (_request ->> 'keep_earlier')::boolean,
        (_request ->> 'latest')::timestamptz, _request ->> 'id', _request ->> 'source', _request ->> 'sequence',
        _request ->> 'correlation_id', _request ->> 'causation_id'
    );
    _serial bigint;
BEGIN
    IF stored IS NOT NULL THEN
        _serial := coalesce(
            (SELECT serial FROM ensue._timers WHERE name = _request ->> 'timer'),
            currval(pg_get_serial_sequence('ensue._timers', 'serial'))
        );
        UPDATE ensue._timers SET attributes = stored WHERE serial = _serial;
    END IF;
    RETURN json_build_object('replaced', outcome = 'replaced');
END $$;

-- Does what a client asks for, in the caller's transaction. The request and the answer are JSON.
-- It runs with its owner's rights, so that an application's role needs none on the tables.
CREATE FUNCTION ensue.client_call(protocol integer, verb text, request text) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF protocol IS DISTINCT FROM 1 THEN
        RAISE 'ensue.client_call: this client is newer than the tables; upgrade the engine, and run migrate'
        USING ERRCODE = 'EN005';
    END IF;
    CASE verb
        WHEN 'publish' THEN RETURN ensue._client_publish(request::jsonb);
        WHEN 'claim' THEN RETURN ensue._client_claim(request::jsonb);
        WHEN 'schedule' THEN RETURN ensue._client_schedule(request::jsonb);
        WHEN 'cancel' THEN RETURN json_build_object('cancelled', ensue.cancel(request::jsonb ->> 'timer'));
        ELSE RAISE invalid_parameter_value USING MESSAGE = 'ensue.client_call: there is no such verb';
    END CASE;
END $$;

CALL ensue._inherit_rights(
    '{ensue._revoked_runs, ensue._early_starts, ensue._handlers, ensue._client_events}',
    ARRAY[
        'ensue.open_run'::regproc, 'ensue._matches'::regproc, 'ensue._sync_handlers'::regproc,
        'ensue._client_publish'::regproc, 'ensue._client_claim'::regproc, 'ensue._client_schedule'::regproc,
        'ensue.client_call'::regproc
    ]::regprocedure[]
);
-- The first two need a grant. No role but the owner may call the others, and so have them compiled under its own
-- search path.
DO $$
DECLARE
    command text;
BEGIN
    FOR command IN
        SELECT format('REVOKE ALL ON ROUTINE %s FROM %s', oid::regprocedure, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
        FROM pg_proc, aclexplode(coalesce(proacl, acldefault('f', proowner)))
        WHERE pronamespace = 'ensue'::regnamespace AND grantee <> proowner AND proname IN (
            'open_run', 'client_call', '_sync_handlers', '_client_publish', '_client_claim', '_client_schedule'
        )
    LOOP
        EXECUTE command;
    END LOOP;
END $$;
