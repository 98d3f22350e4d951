-- Times are microseconds since 1970, so that one query can serve both databases.
-- Text that is indexed compares by bytes: it is faster, and no locale upgrade can reorder it.

CREATE FUNCTION ensue._now() RETURNS bigint LANGUAGE sql STABLE
AS $$ SELECT (extract(epoch FROM statement_timestamp()) * 1000000)::bigint $$;

-- The log ------------------------------------------------------------------------------------------------

CREATE TABLE ensue._settings (name text PRIMARY KEY, value bigint NOT NULL);
INSERT INTO ensue._settings VALUES ('max_event_size', 1048576);

-- A row's lock is the right to give positions in that sequence.
CREATE TABLE ensue._sequences (
    name text COLLATE "C" PRIMARY KEY,
    -- Events up to this position are gone, but for those that a queue has kept.
    pruned_to bigint NOT NULL DEFAULT 0
);

-- A row's lock is the right to append to that stream.
CREATE TABLE ensue._streams (
    sequence text COLLATE "C" NOT NULL,
    stream text COLLATE "C" NOT NULL,
    version bigint NOT NULL,
    PRIMARY KEY (sequence, stream)
) WITH (fillfactor = 70);

CREATE TABLE ensue._events (
    -- Insert order. It is drawn after the stream's lock, so within a stream it is also commit order.
    serial bigint GENERATED ALWAYS AS IDENTITY,
    -- NULL while the event is staged: written, and perhaps committed, but not yet numbered.
    position bigint,
    version bigint,
    time bigint NOT NULL,
    recorded_at bigint NOT NULL,
    -- The transaction that wrote it, while it is staged.
    writer xid8,
    sequence text COLLATE "C" NOT NULL,
    source text COLLATE "C" NOT NULL,
    id text COLLATE "C" NOT NULL,
    type text COLLATE "C" NOT NULL,
    stream text COLLATE "C",
    -- NULL for an event that starts a chain: its correlation id is its own id.
    correlation_id text COLLATE "C",
    causation_id text COLLATE "C",
    attributes text,
    -- Not jsonb, which reorders fields.
    data text,
    PRIMARY KEY (id, source, sequence)
);
CREATE UNIQUE INDEX _events_by_position ON ensue._events (sequence, position) WHERE position IS NOT NULL;
CREATE INDEX _events_by_stream ON ensue._events (sequence, stream, version) WHERE stream IS NOT NULL;
-- Only events that follow from another pay for these two.
CREATE INDEX _events_by_correlation ON ensue._events (correlation_id) WHERE correlation_id IS NOT NULL;
CREATE INDEX _events_by_cause ON ensue._events (causation_id) WHERE causation_id IS NOT NULL;
CREATE INDEX _events_staged ON ensue._events (sequence, serial) WHERE position IS NULL;
CREATE INDEX _events_by_writer ON ensue._events (writer) WHERE writer IS NOT NULL;

-- Not a stored number: while any old transaction is open, a row that changes often gets slower with each change.
CREATE VIEW ensue._heads AS
SELECT name, greatest((SELECT max(position) FROM ensue._events e WHERE e.sequence = s.name), pruned_to) AS head
FROM ensue._sequences s;

-- Where each type's events lie in each whole block of positions, and the range of their times. It lets a search
-- pass over most of the log, at a fraction of the cost of two more indexes.
CREATE TABLE ensue._spans (
    block bigint NOT NULL,
    first bigint NOT NULL,
    last bigint NOT NULL,
    earliest bigint NOT NULL,
    latest bigint NOT NULL,
    sequence text COLLATE "C" NOT NULL,
    type text COLLATE "C" NOT NULL,
    PRIMARY KEY (sequence, block, type)
);

-- Observers ----------------------------------------------------------------------------------------------

-- Goes up with every change that workers and publishers must hear of.
CREATE TABLE ensue._revision (revision bigint PRIMARY KEY);
INSERT INTO ensue._revision VALUES (1);

CREATE TABLE ensue._observers (
    name text COLLATE "C" PRIMARY KEY,
    kind text NOT NULL,
    sequence text COLLATE "C" NOT NULL,
    -- JSON: the versions that the last program to register had, each with its event patterns.
    versions text NOT NULL,
    -- JSON: what only one kind has, such as a reducer's indexes.
    details text NOT NULL,
    lanes bigint NOT NULL,
    last_generation bigint NOT NULL DEFAULT 0,
    paused boolean NOT NULL DEFAULT FALSE,
    declared_mode text,
    sync_obstacle text,
    switch_mode text,
    switch_by text,
    switch_at bigint
);

-- One pass of an observer over its sequence: its live work, a reducer's generation, or a backfill.
CREATE TABLE ensue._tracks (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    observer text COLLATE "C" NOT NULL,
    generation bigint NOT NULL,
    version bigint NOT NULL,
    role text NOT NULL,
    events text NOT NULL,
    starts_after bigint NOT NULL,
    ends_at bigint,
    started_at bigint NOT NULL,
    -- The rest is for a reducer's generations.
    retired_at bigint,
    paused boolean NOT NULL DEFAULT FALSE,
    rate bigint,
    -- Who asked for it to become hot when it has caught up.
    promoted_by text,
    promotion_consent boolean NOT NULL DEFAULT FALSE,
    -- The hot generation waits until then, so that a slower one can draw level.
    held_until bigint,
    -- Whether its keys are streams, and so need no rows in _key_events.
    by_stream boolean NOT NULL,
    reindexing boolean NOT NULL DEFAULT FALSE,
    UNIQUE (observer, generation)
);
CREATE UNIQUE INDEX _tracks_one_of_a_role ON ensue._tracks (observer, role)
    WHERE role IN ('live', 'cold', 'backfilling');

CREATE TABLE ensue._lanes (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    track bigint NOT NULL,
    number bigint NOT NULL,
    out_of bigint NOT NULL,
    cursor bigint NOT NULL,
    caught_up boolean NOT NULL DEFAULT FALSE,
    worker text,
    -- Goes up whenever the lane changes hands.
    lease bigint NOT NULL DEFAULT 0,
    -- Lets a worker that never heard the answer to a commit find out whether it went through.
    checkpoints bigint NOT NULL DEFAULT 0,
    -- Workers that died in a row on this lane, the event then running alone, and the one before that.
    crashes bigint NOT NULL DEFAULT 0,
    suspect bigint,
    accused bigint,
    done bigint NOT NULL DEFAULT 0,
    inline bigint NOT NULL DEFAULT 0,
    skipped bigint NOT NULL DEFAULT 0,
    models bigint NOT NULL DEFAULT 0,
    failures bigint NOT NULL DEFAULT 0,
    runs bigint NOT NULL DEFAULT 0,
    run_micros bigint NOT NULL DEFAULT 0,
    -- Positions a second.
    pace bigint NOT NULL DEFAULT 0,
    trouble text,
    UNIQUE (track, number)
) WITH (fillfactor = 30);

CREATE TABLE ensue._queue (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    track bigint NOT NULL,
    position bigint NOT NULL,
    -- Its remainder names the lane, so that rows stay put when the lane count changes.
    hash bigint NOT NULL,
    attempts bigint NOT NULL,
    -- Set exactly while the message is the lane's to pick up.
    due_at bigint,
    state text NOT NULL,
    key text COLLATE "C",
    -- Of its last failed attempt. The cause has its ids and numbers masked.
    failed_at bigint,
    type text,
    class text,
    cause text,
    -- A hash of those three, which may be too long for an index. It is never 0.
    cluster bigint,
    -- The last retry or discard that covered it.
    operation bigint,
    edits bigint NOT NULL DEFAULT 0,
    UNIQUE (track, position)
);
CREATE INDEX _queue_by_key ON ensue._queue (track, key, position) WHERE key IS NOT NULL;
CREATE INDEX _queue_by_state ON ensue._queue (state, track, id);
CREATE INDEX _queue_held ON ensue._queue (track, position) WHERE state = 'held';
CREATE INDEX _queue_due ON ensue._queue (track, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX _queue_by_operation ON ensue._queue (operation) WHERE operation IS NOT NULL;
CREATE INDEX _queue_failed_by_id ON ensue._queue (track, cluster, id) WHERE state = 'failed';
CREATE INDEX _queue_failed_by_time ON ensue._queue (track, cluster, failed_at) WHERE state = 'failed';

-- How many messages there are in each state (as cluster 0), and in each cluster of failed ones. A change adds
-- rows, to be summed, so that no writer waits for another. Workers merge them.
CREATE TABLE ensue._counts (
    cluster bigint NOT NULL,
    track bigint NOT NULL,
    count bigint NOT NULL,
    merged boolean NOT NULL DEFAULT FALSE,
    state text NOT NULL,
    type text,
    class text,
    cause text
);
CREATE INDEX _counts_by_cluster ON ensue._counts (cluster);
CREATE INDEX _counts_unmerged ON ensue._counts (cluster) WHERE NOT merged;

CREATE FUNCTION ensue._count() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    sign bigint := TG_ARGV[0];
BEGIN
    INSERT INTO ensue._counts (cluster, track, count, state, type, class, cause)
    SELECT 0, track, sign * count(*), state, NULL, NULL, NULL FROM changed GROUP BY track, state
    UNION ALL
    SELECT cluster, track, sign * count(*), 'failed', min(type), min(class), min(cause) FROM changed
    WHERE state = 'failed' GROUP BY track, cluster;
    RETURN NULL;
END $$;
CREATE TRIGGER _count_inserted AFTER INSERT ON ensue._queue REFERENCING NEW TABLE AS changed
EXECUTE FUNCTION ensue._count(1);
CREATE TRIGGER _count_updated AFTER UPDATE ON ensue._queue REFERENCING NEW TABLE AS changed
EXECUTE FUNCTION ensue._count(1);
CREATE TRIGGER _count_replaced AFTER UPDATE ON ensue._queue REFERENCING OLD TABLE AS changed
EXECUTE FUNCTION ensue._count('-1');
CREATE TRIGGER _count_deleted AFTER DELETE ON ensue._queue REFERENCING OLD TABLE AS changed
EXECUTE FUNCTION ensue._count('-1');

-- Its messages' rows name it, so whatever no row accounts for is done.
CREATE TABLE ensue._operations (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at bigint NOT NULL,
    total bigint NOT NULL,
    -- Messages that failed again, and that a later operation has taken over.
    superseded bigint NOT NULL DEFAULT 0,
    remedy text NOT NULL,
    who text NOT NULL,
    -- JSON.
    filter text NOT NULL
);

-- Without this, an event that was given up would look like one that is done.
CREATE TABLE ensue._discards (
    track bigint NOT NULL,
    position bigint NOT NULL,
    PRIMARY KEY (track, position)
);

CREATE TABLE ensue._edits (
    track bigint NOT NULL,
    position bigint NOT NULL,
    number bigint NOT NULL,
    at bigint NOT NULL,
    who text NOT NULL,
    data text NOT NULL,
    PRIMARY KEY (track, position, number)
);

CREATE TABLE ensue._attempts (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    track bigint NOT NULL,
    position bigint NOT NULL,
    at bigint NOT NULL,
    micros bigint NOT NULL,
    status bigint,
    class text NOT NULL,
    message text NOT NULL,
    answer text
);
CREATE INDEX _attempts_by_message ON ensue._attempts (track, position, id);

-- By serial, because an event that is handled inline has no position yet.
CREATE TABLE ensue._receipts (
    track bigint NOT NULL,
    serial bigint NOT NULL,
    inline boolean NOT NULL,
    PRIMARY KEY (track, serial)
);

CREATE TABLE ensue._workers (
    id text COLLATE "C" PRIMARY KEY,
    -- JSON: what it has the code for.
    abilities text NOT NULL,
    started_at bigint NOT NULL,
    beat_at bigint NOT NULL,
    expires_at bigint NOT NULL,
    process bigint NOT NULL,
    host text NOT NULL
);

CREATE TABLE ensue._audit (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at bigint NOT NULL,
    -- Whether it changed which generation is hot.
    is_swap boolean NOT NULL,
    who text NOT NULL,
    name text COLLATE "C",
    what text NOT NULL
);
CREATE INDEX _audit_by_name ON ensue._audit (name, id);

-- What each lane did in each minute of the last day.
CREATE TABLE ensue._activity (
    minute bigint NOT NULL,
    lane bigint NOT NULL,
    done bigint NOT NULL,
    failures bigint NOT NULL,
    runs bigint NOT NULL,
    run_micros bigint NOT NULL,
    observer text COLLATE "C" NOT NULL,
    PRIMARY KEY (minute, lane)
) WITH (fillfactor = 70);

-- Reducers -----------------------------------------------------------------------------------------------

-- One row for each key in each batch.
CREATE TABLE ensue._key_events (
    track bigint NOT NULL,
    -- `last` / 100,000.
    block bigint NOT NULL,
    first bigint NOT NULL,
    last bigint NOT NULL,
    key text COLLATE "C" NOT NULL,
    -- JSON.
    positions text NOT NULL,
    PRIMARY KEY (track, block, key, last, first)
);

-- One generation as one sink has it. `sink` and `source` are tracks.
CREATE TABLE ensue._copies (
    sink bigint NOT NULL,
    id bigint NOT NULL,
    source bigint NOT NULL,
    shown boolean NOT NULL DEFAULT FALSE,
    -- The key up to which the models that were there at its start have been put in _unsent. NULL when all have.
    seeded_to text COLLATE "C",
    PRIMARY KEY (sink, id)
);

-- The keys that a copy is behind on. However long a sink is down, it has at most one row for each.
CREATE TABLE ensue._unsent (
    sink bigint NOT NULL,
    copy bigint NOT NULL,
    since bigint NOT NULL,
    -- Tells whether the model changed again while it was being sent.
    touches bigint NOT NULL DEFAULT 0,
    key text COLLATE "C" NOT NULL,
    refusal text,
    PRIMARY KEY (sink, copy, key)
);
CREATE INDEX _unsent_oldest ON ensue._unsent (sink, copy, since) WHERE refusal IS NULL;
CREATE INDEX _unsent_refused ON ensue._unsent (sink, copy) WHERE refusal IS NOT NULL;

-- Pollers ------------------------------------------------------------------------------------------------

CREATE TABLE ensue._pollers (
    track bigint PRIMARY KEY,
    source_table text NOT NULL,
    -- JSON.
    bookmark text NOT NULL DEFAULT '{}',
    published bigint NOT NULL DEFAULT 0,
    -- How often operators have asked for each. The bookmark says how many of those have been taken up.
    polls bigint NOT NULL DEFAULT 0,
    sweeps bigint NOT NULL DEFAULT 0,
    resends bigint NOT NULL DEFAULT 0,
    resend_since bigint,
    error text
);

-- What a poller last saw of each row, and what a sink that is written in place last got of each model.
CREATE TABLE ensue._row_hashes (
    track bigint NOT NULL,
    hash bigint NOT NULL,
    key text COLLATE "C" NOT NULL,
    -- JSON: what a poller needs to find the row again, and to publish its delete.
    remains text,
    PRIMARY KEY (track, key)
);

-- Appending ----------------------------------------------------------------------------------------------

-- Stages one event. A duplicate gives two NULLs; a wrong expectation gives only the stream's real version.
-- Neither raises, so the caller's transaction stays usable.
CREATE FUNCTION ensue._stage(
    _sequence text, _source text, _id text, _type text, _stream text, _time bigint, _recorded_at bigint,
    _correlation_id text, _causation_id text, _attributes text, _data text, _expected bigint,
    OUT new_serial bigint, OUT stream_version bigint
) LANGUAGE plpgsql AS $$
BEGIN
    IF _stream IS NOT NULL THEN
        INSERT INTO ensue._streams AS s VALUES (_sequence, _stream, 1)
        ON CONFLICT (sequence, stream) DO UPDATE SET version = s.version + 1
        RETURNING s.version INTO stream_version;
    END IF;

    IF _expected IS NULL OR _expected = stream_version - 1 THEN
        INSERT INTO ensue._events AS e (
            sequence, source, id, type, stream, version, time, recorded_at, writer,
            correlation_id, causation_id, attributes, data
        ) VALUES (
            _sequence, _source, _id, _type, _stream, stream_version, coalesce(_time, _recorded_at),
            _recorded_at, pg_current_xact_id(), _correlation_id, _causation_id, _attributes, _data
        ) ON CONFLICT DO NOTHING RETURNING e.serial INTO new_serial;
        IF FOUND THEN RETURN; END IF;
    END IF;

    UPDATE ensue._streams s SET version = s.version - 1 WHERE s.sequence = _sequence AND s.stream = _stream
    RETURNING s.version INTO stream_version;
    -- A repeat of a publish that went through is a duplicate, though its expectation is by now out of date.
    IF _expected IS NULL OR _expected = stream_version
        OR EXISTS (SELECT FROM ensue._events e WHERE e.id = _id AND e.source = _source AND e.sequence = _sequence)
    THEN
        stream_version := NULL;
    END IF;
END $$;

-- What is wrong with the size or the nesting of some data, if anything.
CREATE FUNCTION ensue._excess(_json text) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    most bigint;
BEGIN
    -- No limit is lower.
    IF octet_length(_json) > 1024 THEN
        SELECT value INTO most FROM ensue._settings WHERE name = 'max_event_size';
        IF octet_length(_json) > most THEN
            RETURN format('data is %s bytes, and may be at most %s; raise max_event_size, or send less',
                octet_length(_json), CASE most % 1048576 WHEN 0 THEN most / 1048576 || ' MiB' ELSE most || ' bytes' END);
        END IF;
    END IF;
    IF octet_length(_json) - octet_length(replace(replace(_json, '[', ''), '{', '')) <= 64 THEN RETURN NULL; END IF;

    -- Of the text only the brackets outside strings are left. Each pass then takes away the innermost.
    _json := replace(replace(_json, E'\\\\', ''), E'\\"', '');
    SELECT string_agg(part, '' ORDER BY place) INTO _json
    FROM string_to_table(_json, '"') WITH ORDINALITY AS parts (part, place) WHERE place % 2 = 1;
    _json := translate(regexp_replace(_json COLLATE "C", '[^][{}]+', '', 'g'), '{}', '[]');
    FOR pass IN 1..64 LOOP
        _json := replace(_json, '[]', '');
    END LOOP;
    RETURN CASE WHEN strpos(_json, '[]') > 0 THEN 'data may be nested at most 64 levels deep' END;
END $$;

-- Publishes one event in the caller's transaction, and returns its id.
-- It runs with its owner's rights, so that an application's role needs none on the tables.
CREATE FUNCTION ensue.publish(
    type text, stream text DEFAULT NULL, data anycompatible DEFAULT NULL::text,
    id text DEFAULT NULL, source text DEFAULT NULL, sequence text DEFAULT NULL,
    correlation_id text DEFAULT NULL, causation_id text DEFAULT NULL, expected_version bigint DEFAULT NULL
) RETURNS text LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    now bigint := ensue._now();
    json_text text := data::text;
    problem text;
    staged record;
BEGIN
    -- A version 7 UUID: ids in time order keep inserts at one end of the index.
    id := coalesce(id, (lpad(to_hex(now / 1000), 12, '0') || '7' || substr(gen_random_uuid()::text, 16))::uuid::text);
    source := coalesce(source, 'ensue');
    sequence := coalesce(sequence, 'main');

    problem := CASE
        WHEN type IS NULL THEN 'type is required'
        WHEN octet_length(type) NOT BETWEEN 1 AND 1000 THEN 'type must be 1 to 1000 bytes long'
        WHEN octet_length(stream) NOT BETWEEN 1 AND 1000 THEN 'stream must be 1 to 1000 bytes long, or NULL'
        WHEN octet_length(id) NOT BETWEEN 1 AND 1000 THEN 'id must be 1 to 1000 bytes long'
        WHEN octet_length(source) NOT BETWEEN 1 AND 1000 THEN 'source must be 1 to 1000 bytes long'
        WHEN octet_length(correlation_id) NOT BETWEEN 1 AND 1000 THEN 'correlation_id must be 1 to 1000 bytes long'
        WHEN octet_length(causation_id) NOT BETWEEN 1 AND 1000 THEN 'causation_id must be 1 to 1000 bytes long'
        WHEN concat(type, stream, id, source, correlation_id, causation_id) ~ '[\x01-\x1f\x7f]'
            THEN 'type, stream, source and ids must have no control characters'
        WHEN sequence COLLATE "C" !~ '^[a-z][a-z0-9_-]{0,47}$'
            THEN 'sequence must start with a-z and go on with up to 47 of a-z, 0-9, - and _'
        WHEN expected_version IS NOT NULL AND stream IS NULL THEN 'expected_version needs a stream'
        WHEN octet_length(json_text) > 128 THEN ensue._excess(json_text)
    END;
    IF problem IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'ensue.publish: ' || problem;
    END IF;
    PERFORM json_text::json;

    staged := ensue._stage(sequence, source, id, type, stream, NULL, now, nullif(correlation_id, id),
        causation_id, NULL, json_text, expected_version);
    IF staged.new_serial IS NULL AND staged.stream_version IS NOT NULL THEN
        RAISE 'ensue.publish: stream % is at version %, not the expected %',
            stream, staged.stream_version, expected_version USING ERRCODE = 'EN001';
    END IF;
    RETURN id;
END $$;
REVOKE ALL ON FUNCTION ensue.publish FROM PUBLIC;

-- Numbering ----------------------------------------------------------------------------------------------

-- A horizon is a snapshot in which every event has a position, after a word for where it was taken. Callers keep
-- one in memory, so that numbering can pass over the dead index entries that an old transaction pins.

-- Transaction ids mean nothing on another server, or after a restore.
CREATE FUNCTION ensue._whereabouts() RETURNS text LANGUAGE sql STABLE AS $$
    SELECT extract(epoch FROM pg_postmaster_start_time())::text || ':' || pg_relation_filepath('ensue._events')
$$;

CREATE FUNCTION ensue._snapshot_of(_horizon text) RETURNS pg_snapshot LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN split_part(_horizon, ' ', 1) = ensue._whereabouts() THEN split_part(_horizon, ' ', 2)::pg_snapshot END
$$;

CREATE FUNCTION ensue._staged_since(_settled pg_snapshot) RETURNS TABLE (address tid, sequence text, serial bigint)
LANGUAGE sql STABLE AS $$
    SELECT ctid, sequence, serial FROM ensue._events WHERE writer >= pg_snapshot_xmax(_settled)
    UNION ALL
    SELECT ctid, sequence, serial FROM ensue._events WHERE writer = ANY(ARRAY(SELECT pg_snapshot_xip(_settled)))
$$;

-- Takes the sequence's lock, gives positions to its oldest committed events, and says whether more remain.
-- An impatient caller gets NULLs when the lock is taken.
-- The planner is pinned because it caches a plan made when the table was small.
CREATE FUNCTION ensue._number(
    _sequence text, _settled pg_snapshot, _patient boolean, OUT new_head bigint, OUT more boolean
) LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    step CONSTANT bigint := 5000;
    oldest tid[];
BEGIN
    IF NOT EXISTS (SELECT FROM ensue._sequences WHERE name = _sequence) THEN
        INSERT INTO ensue._sequences VALUES (_sequence) ON CONFLICT DO NOTHING;
    END IF;
    IF _patient THEN
        PERFORM FROM ensue._sequences WHERE name = _sequence FOR UPDATE;
    ELSE
        PERFORM FROM ensue._sequences WHERE name = _sequence FOR UPDATE SKIP LOCKED;
        IF NOT FOUND THEN RETURN; END IF;
    END IF;

    SELECT head, ARRAY(
        SELECT address FROM (SELECT * FROM ensue._staged_since(_settled) WHERE sequence = _sequence LIMIT step) recent
        ORDER BY serial
    ) INTO new_head, oldest FROM ensue._heads WHERE name = _sequence;
    -- With so many, those that were found need not be the oldest.
    IF _settled IS NULL OR cardinality(oldest) = step THEN
        oldest := ARRAY(
            SELECT ctid FROM ensue._events WHERE sequence = _sequence AND position IS NULL ORDER BY serial LIMIT step
        );
    END IF;

    UPDATE ensue._events e SET position = new_head + staged.place, writer = NULL
    FROM unnest(oldest) WITH ORDINALITY AS staged (address, place) WHERE e.ctid = staged.address;
    new_head := new_head + cardinality(oldest);
    more := cardinality(oldest) = step;
END $$;

-- One step of numbering in every sequence that needs it. Returns a new horizon, or NULL if any is left unfinished.
CREATE FUNCTION ensue._number_all(_horizon text, _patient boolean) RETURNS text LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    most CONSTANT bigint := 5000;
    horizon text := ensue._whereabouts() || ' ' || pg_current_snapshot()::text;
    settled pg_snapshot;
    names text[];
    name text := '';
    staged bigint;
BEGIN
    -- No transaction has ended since.
    IF horizon = _horizon THEN RETURN horizon; END IF;

    settled := ensue._snapshot_of(_horizon);
    SELECT count(*), coalesce(array_agg(DISTINCT sequence COLLATE "C"), '{}') INTO staged, names
    FROM (SELECT sequence FROM ensue._staged_since(settled) LIMIT most) recent;
    IF settled IS NULL OR staged = most THEN
        names := '{}';
        LOOP
            SELECT sequence INTO name FROM ensue._events
            WHERE position IS NULL AND sequence > name ORDER BY sequence LIMIT 1;
            EXIT WHEN NOT FOUND;
            names := names || name;
        END LOOP;
    END IF;

    FOREACH name IN ARRAY names LOOP
        IF (ensue._number(name, settled, _patient)).more IS NOT FALSE THEN horizon := NULL; END IF;
    END LOOP;
    RETURN horizon;
END $$;

-- A worker's poll, in one round trip. It is a function so that it sees the positions that it has just given.
CREATE FUNCTION ensue._pulse(_horizon text) RETURNS TABLE (horizon text, revision bigint, name text, head bigint)
LANGUAGE plpgsql AS $$
BEGIN
    horizon := ensue._number_all(_horizon, FALSE);
    RETURN QUERY SELECT horizon, r.revision, h.name, h.head FROM ensue._revision r LEFT JOIN ensue._heads h ON TRUE;
END $$;

-- Leases -------------------------------------------------------------------------------------------------

-- Each lane's lease again, in a row that checkpoints leave alone, and that so stays quick to read.
CREATE TABLE ensue._leases (lane bigint PRIMARY KEY, lease bigint NOT NULL);

CREATE FUNCTION ensue._copy_lease() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM ensue._leases WHERE lane = OLD.id;
    INSERT INTO ensue._leases SELECT NEW.id, NEW.lease WHERE TG_OP = 'UPDATE';
    RETURN NULL;
END $$;
CREATE TRIGGER _copy_lease AFTER UPDATE OF lease OR DELETE ON ensue._lanes
FOR EACH ROW EXECUTE FUNCTION ensue._copy_lease();

-- Opens every transaction made under a lease. The shared lock lasts until that transaction ends, and a lane
-- changes hands only under the exclusive one, so a lease that holds here still holds at the commit.
-- The lock's first key spells "ensu".
CREATE FUNCTION ensue._fence(_lane bigint, _lease bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(1701737333, _lane::int);
    IF NOT EXISTS (SELECT FROM ensue._leases WHERE lane = _lane AND lease = _lease) THEN
        RAISE 'the lease on lane % was taken by another worker', _lane USING ERRCODE = 'EN002';
    END IF;
END $$;

-- Opens a handler's transaction: its time-outs, its fence and its receipts, none of which may exist yet.
-- Every run pays for this, so it is a procedure, whose call needs no plan, and it takes one query.
CREATE PROCEDURE ensue._open_run(_lane bigint, _lease bigint, _millis text, _track bigint, _serials bigint[])
LANGUAGE plpgsql AS $$
DECLARE
    done text := set_config('statement_timeout', _millis, TRUE)
        || set_config('idle_in_transaction_session_timeout', _millis, TRUE)
        || pg_advisory_xact_lock_shared(1701737333, _lane::int)::text;
BEGIN
    INSERT INTO ensue._receipts
    SELECT _track, unnest(_serials), FALSE FROM ensue._leases WHERE lane = _lane AND lease = _lease;
    IF NOT FOUND THEN PERFORM ensue._fence(_lane, _lease); END IF;
END $$;

-- Ends the transactions made under a lane's lease, whose row locks would block its next worker, and keeps
-- new ones out until the caller's transaction ends.
CREATE FUNCTION ensue._evict(_lane bigint) RETURNS void LANGUAGE plpgsql SET lock_timeout = '2s' AS $$
BEGIN
    IF pg_try_advisory_xact_lock(1701737333, _lane::int) THEN RETURN; END IF;
    BEGIN
        PERFORM pg_terminate_backend(pid) FROM pg_locks
        WHERE locktype = 'advisory' AND classid = 1701737333 AND objid = _lane::int AND objsubid = 2
            AND mode = 'ShareLock' AND database = (SELECT oid FROM pg_database WHERE datname = current_database());
    EXCEPTION WHEN insufficient_privilege THEN
        -- Another role's transactions end by their own idle time-out instead.
        NULL;
    END;
    PERFORM pg_advisory_xact_lock(1701737333, _lane::int);
END $$;
