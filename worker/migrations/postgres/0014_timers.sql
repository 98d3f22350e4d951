-- Timers -------------------------------------------------------------------------------------------------

CREATE TABLE ensue._timers (
    serial bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- The track of the timer rule that set it, or 0.
    rule bigint NOT NULL,
    due_at bigint NOT NULL,
    -- The time beyond which a replacement cannot put it off.
    latest bigint,
    -- The time that a rule's timer counts from.
    started_at bigint,
    set_at bigint NOT NULL,
    replacements bigint NOT NULL DEFAULT 0,
    -- The event's own time, if that is not the due time.
    time bigint,
    name text COLLATE "C",
    sequence text COLLATE "C" NOT NULL,
    source text COLLATE "C" NOT NULL,
    id text COLLATE "C" NOT NULL,
    type text COLLATE "C" NOT NULL,
    stream text COLLATE "C",
    correlation_id text COLLATE "C",
    causation_id text COLLATE "C",
    attributes text,
    data text
);
CREATE INDEX _timers_by_time ON ensue._timers (rule, due_at, serial);
CREATE UNIQUE INDEX _timers_by_name ON ensue._timers (name) WHERE name IS NOT NULL;
CREATE INDEX _timers_by_stream ON ensue._timers (stream, sequence, due_at, serial) WHERE stream IS NOT NULL;

-- Locks a stream for the caller's transaction, unless another has it, and returns whether it could. A new stream that an
-- open transaction has added cannot be seen, so only a short wait for it can find it.
CREATE FUNCTION ensue._try_stream(_sequence text, _stream text) RETURNS boolean LANGUAGE plpgsql STRICT
SET lock_timeout = '1ms' AS $$
BEGIN
    IF EXISTS (SELECT FROM ensue._streams WHERE sequence = _sequence AND stream = _stream) THEN
        PERFORM FROM ensue._streams WHERE sequence = _sequence AND stream = _stream FOR UPDATE SKIP LOCKED;
        RETURN FOUND;
    END IF;
    BEGIN
        INSERT INTO ensue._streams VALUES (_sequence, _stream, 0) ON CONFLICT DO NOTHING;
        RETURN TRUE;
    EXCEPTION WHEN lock_not_available THEN
        RETURN FALSE;
    END;
END $$;

-- Whoever may call `ensue.publish` may set and cancel timers, with no further grant. A function that runs with its
-- owner's rights cannot tell who has called it. So a request is an insert into this view, whose first trigger runs with
-- the caller's rights and checks them. Its second runs with the owner's, and does the work.
CREATE VIEW ensue._timer_requests AS
SELECT NULL::text AS verb, NULL::text AS timer, NULL::timestamptz AS due, NULL::interval AS delay,
    NULL::timestamptz AS latest, NULL::boolean AS keep_earlier, NULL::text AS type, NULL::text AS stream,
    NULL::text AS data, NULL::text AS id, NULL::text AS source, NULL::text AS sequence, NULL::text AS correlation_id,
    NULL::text AS causation_id, NULL::text AS outcome
WHERE FALSE;

CREATE FUNCTION ensue._require_publisher() RETURNS trigger LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF has_function_privilege(to_regproc('ensue.publish')::oid, 'EXECUTE') IS NOT TRUE THEN
        RAISE insufficient_privilege USING MESSAGE = 'permission denied for timers, which need EXECUTE on ensue.publish';
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER _require_publisher BEFORE INSERT ON ensue._timer_requests
FOR EACH STATEMENT EXECUTE FUNCTION ensue._require_publisher();

CREATE FUNCTION ensue._answer_timer_request() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    now bigint := ensue._now();
    due timestamptz := coalesce(NEW.due, statement_timestamp() + NEW.delay);
    earliest CONSTANT timestamptz := '0001-01-01 00:00:00+00';
    last CONSTANT timestamptz := '9999-12-31 23:59:59.999999+00';
    problem text;
BEGIN
    -- Any other table could have this function as its trigger, without the check of rights before it.
    IF TG_RELID <> 'ensue._timer_requests'::regclass THEN RAISE insufficient_privilege; END IF;

    problem := CASE
        WHEN NEW.verb = 'cancel' AND NEW.timer IS NULL THEN 'timer is required'
        WHEN octet_length(NEW.timer) NOT BETWEEN 1 AND 1000 THEN 'timer must be 1 to 1000 bytes long'
        WHEN NEW.timer ~ E'[\\x01-\\x1f\\x7f]' THEN 'timer must have no control characters'
        WHEN NEW.verb = 'cancel' THEN NULL
        WHEN num_nonnulls(NEW.due, NEW.delay) <> 1 THEN 'give either at or after'
        WHEN due NOT BETWEEN earliest AND last OR NEW.latest NOT BETWEEN earliest AND last
            THEN 'a time must be in the years 1 to 9999'
        WHEN NEW.timer IS NULL AND (NEW.keep_earlier OR NEW.latest IS NOT NULL)
            THEN 'keep_earlier and latest are for replacing a timer, so give it a name with timer'
        WHEN NEW.type IS NULL THEN 'type is required'
        WHEN octet_length(NEW.type) NOT BETWEEN 1 AND 1000 THEN 'type must be 1 to 1000 bytes long'
        WHEN octet_length(NEW.stream) NOT BETWEEN 1 AND 1000 THEN 'stream must be 1 to 1000 bytes long, or NULL'
        WHEN octet_length(NEW.id) NOT BETWEEN 1 AND 1000 THEN 'id must be 1 to 1000 bytes long'
        WHEN octet_length(NEW.source) NOT BETWEEN 1 AND 1000 THEN 'source must be 1 to 1000 bytes long'
        WHEN octet_length(NEW.correlation_id) NOT BETWEEN 1 AND 1000 THEN 'correlation_id must be 1 to 1000 bytes long'
        WHEN octet_length(NEW.causation_id) NOT BETWEEN 1 AND 1000 THEN 'causation_id must be 1 to 1000 bytes long'
        WHEN concat(NEW.type, NEW.stream, NEW.id, NEW.source, NEW.correlation_id, NEW.causation_id) ~ E'[\\x01-\\x1f\\x7f]'
            THEN 'type, stream, source and ids must have no control characters'
        WHEN NEW.sequence COLLATE "C" !~ '^[a-z][a-z0-9_-]{0,47}$'
            THEN 'sequence must start with a-z and go on with up to 47 of a-z, 0-9, - and _'
        WHEN octet_length(NEW.data) > 128 THEN ensue._excess(NEW.data)
    END;
    IF problem IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = concat('ensue.', NEW.verb, ': ', problem);
    END IF;

    IF NEW.verb = 'cancel' THEN
        DELETE FROM ensue._timers WHERE name = NEW.timer;
        NEW.outcome := FOUND;
        RETURN NEW;
    END IF;

    PERFORM NEW.data::json;
    INSERT INTO ensue._timers AS t (
        rule, due_at, latest, set_at, name, sequence, source, id, type, stream, correlation_id, causation_id, data
    ) VALUES (
        0, extract(epoch FROM least(due, NEW.latest)) * 1000000, extract(epoch FROM NEW.latest) * 1000000, now, NEW.timer,
        coalesce(NEW.sequence, 'main'), coalesce(NEW.source, 'ensue'),
        coalesce(NEW.id, (lpad(to_hex(now / 1000), 12, '0') || '7' || substr(gen_random_uuid()::text, 16))::uuid::text),
        NEW.type, NEW.stream, NEW.correlation_id, NEW.causation_id, NEW.data
    ) ON CONFLICT (name) WHERE name IS NOT NULL DO UPDATE SET
        due_at = CASE
            WHEN NEW.keep_earlier AND t.due_at < excluded.due_at THEN t.due_at
            WHEN excluded.latest IS NOT NULL AND t.latest < excluded.due_at THEN t.latest
            ELSE excluded.due_at
        END,
        latest = CASE WHEN t.latest < excluded.latest THEN t.latest ELSE excluded.latest END,
        replacements = t.replacements + 1, time = NULL, sequence = excluded.sequence, source = excluded.source,
        id = excluded.id, type = excluded.type, stream = excluded.stream, correlation_id = excluded.correlation_id,
        causation_id = excluded.causation_id, attributes = NULL, data = excluded.data
    RETURNING CASE t.replacements WHEN 0 THEN 'scheduled' ELSE 'replaced' END INTO NEW.outcome;
    RETURN NEW;
END $$;
CREATE TRIGGER _answer_timer_request INSTEAD OF INSERT ON ensue._timer_requests
FOR EACH ROW EXECUTE FUNCTION ensue._answer_timer_request();

CREATE FUNCTION ensue._request_timer(request ensue._timer_requests) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO ensue._timer_requests AS r SELECT (request).* RETURNING r.outcome INTO request.outcome;
    IF request.outcome IS NULL THEN
        RAISE 'ensue.%: session_replication_role is replica, which turns off the triggers that timers need', request.verb;
    END IF;
    RETURN request.outcome;
END $$;

-- Stores an event in the caller's transaction, to be published at a later time. It returns 'replaced' if a timer of
-- that name had yet to fire, and otherwise 'scheduled'.
CREATE FUNCTION ensue.schedule(
    type text, stream text DEFAULT NULL, data anycompatible DEFAULT NULL::text,
    at timestamptz DEFAULT NULL, after interval DEFAULT NULL, timer text DEFAULT NULL,
    keep_earlier boolean DEFAULT FALSE, latest timestamptz DEFAULT NULL,
    id text DEFAULT NULL, source text DEFAULT NULL, sequence text DEFAULT NULL,
    correlation_id text DEFAULT NULL, causation_id text DEFAULT NULL
) RETURNS text LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT ensue._request_timer(ROW(
        'schedule', timer, at, after, latest, keep_earlier, type, stream, data::text, id, source, sequence,
        correlation_id, causation_id, NULL
    ))
$$;

-- Cancels a timer in the caller's transaction, and returns whether it had yet to fire.
CREATE FUNCTION ensue.cancel(timer text) RETURNS boolean LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT ensue._request_timer(ROW(
        'cancel', timer, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL
    ))::boolean
$$;

-- Schedules ----------------------------------------------------------------------------------------------

CREATE TABLE ensue._schedules (
    track bigint PRIMARY KEY,
    -- The first tick that has been neither published nor skipped.
    next_tick bigint,
    -- When the expression or the zone last changed. The present ones have no ticks before that.
    changed_at bigint,
    last_tick bigint,
    published bigint NOT NULL DEFAULT 0,
    skipped bigint NOT NULL DEFAULT 0,
    -- JSON: the latest gap in which ticks were skipped.
    last_skip text
);

CALL ensue._inherit_rights(
    '{ensue._timers, ensue._timer_requests, ensue._schedules}',
    ARRAY[
        'ensue._require_publisher'::regproc, 'ensue._answer_timer_request'::regproc, 'ensue._request_timer'::regproc,
        'ensue._try_stream'::regproc, 'ensue.schedule'::regproc, 'ensue.cancel'::regproc
    ]::regprocedure[]
);
GRANT SELECT, INSERT ON ensue._timer_requests TO PUBLIC;
GRANT EXECUTE ON FUNCTION ensue._request_timer, ensue.schedule, ensue.cancel TO PUBLIC;
REVOKE ALL ON FUNCTION ensue._answer_timer_request FROM PUBLIC;
