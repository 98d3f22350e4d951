--
-- PostgreSQL database dump
--


-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: ensue; Type: SCHEMA; Schema: -; Owner: -
--

CREATE SCHEMA ensue;


--
-- Name: _copy_lease(); Type: FUNCTION; Schema: ensue; Owner: -
--

CREATE FUNCTION ensue._copy_lease() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    DELETE FROM ensue._leases WHERE lane = OLD.id;
    INSERT INTO ensue._leases SELECT NEW.id, NEW.lease WHERE TG_OP = 'UPDATE';
    RETURN NULL;
END $$;


--
-- Name: _count(); Type: FUNCTION; Schema: ensue; Owner: -
--

CREATE FUNCTION ensue._count() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: _evict(bigint); Type: FUNCTION; Schema: ensue; Owner: -
--

CREATE FUNCTION ensue._evict(_lane bigint) RETURNS void
    LANGUAGE plpgsql
    SET lock_timeout TO '2s'
    AS $$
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


--
-- Name: _excess(text); Type: FUNCTION; Schema: ensue; Owner: -
--

CREATE FUNCTION ensue._excess(_json text) RETURNS text
    LANGUAGE plpgsql STABLE
    AS $$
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


--
-- Name: _fence(bigint, bigint); Type: FUNCTION; Schema: ensue; Owner: -
--

CREATE FUNCTION ensue._fence(_lane bigint, _lease bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(1701737333, _lane::int);
    IF NOT EXISTS (SELECT FROM ensue._leases WHERE lane = _lane AND lease = _lease) THEN
        RAISE 'the lease on lane % was taken by another worker', _lane USING ERRCODE = 'EN002';
    END IF;
END $$;


--
-- Name: _now(); Type: FUNCTION; Schema: ensue; Owner: -
--

CREATE FUNCTION ensue._now() RETURNS bigint
    LANGUAGE sql STABLE
    AS $$ SELECT (extract(epoch FROM statement_timestamp()) * 1000000)::bigint $$;


--
-- Name: _number(text, pg_snapshot, boolean); Type: FUNCTION; Schema: ensue; Owner: -
--

CREATE FUNCTION ensue._number(_sequence text, _settled pg_snapshot, _patient boolean, OUT new_head bigint, OUT more boolean) RETURNS record
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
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


--
-- Name: _number_all(text, boolean); Type: FUNCTION; Schema: ensue; Owner: -
--

CREATE FUNCTION ensue._number_all(_horizon text, _patient boolean) RETURNS text
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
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


--
-- Name: _open_run(bigint, bigint, text, bigint, bigint[]); Type: PROCEDURE; Schema: ensue; Owner: -
--

CREATE PROCEDURE ensue._open_run(IN _lane bigint, IN _lease bigint, IN _millis text, IN _track bigint, IN _serials bigint[])
    LANGUAGE plpgsql
    AS $$
DECLARE
    done text := set_config('statement_timeout', _millis, TRUE)
        || set_config('idle_in_transaction_session_timeout', _millis, TRUE)
        || pg_advisory_xact_lock_shared(1701737333, _lane::int)::text;
BEGIN
    INSERT INTO ensue._receipts
    SELECT _track, unnest(_serials), FALSE FROM ensue._leases WHERE lane = _lane AND lease = _lease;
    IF NOT FOUND THEN PERFORM ensue._fence(_lane, _lease); END IF;
END $$;


--
-- Name: _pulse(text); Type: FUNCTION; Schema: ensue; Owner: -
--

CREATE FUNCTION ensue._pulse(_horizon text) RETURNS TABLE(horizon text, revision bigint, name text, head bigint)
    LANGUAGE plpgsql
    AS $$
BEGIN
    horizon := ensue._number_all(_horizon, FALSE);
    RETURN QUERY SELECT horizon, r.revision, h.name, h.head FROM ensue._revision r LEFT JOIN ensue._heads h ON TRUE;
END $$;


--
-- Name: _snapshot_of(text); Type: FUNCTION; Schema: ensue; Owner: -
--

CREATE FUNCTION ensue._snapshot_of(_horizon text) RETURNS pg_snapshot
    LANGUAGE sql STABLE
    AS $$
    SELECT CASE WHEN split_part(_horizon, ' ', 1) = ensue._whereabouts() THEN split_part(_horizon, ' ', 2)::pg_snapshot END
$$;


--
-- Name: _stage(text, text, text, text, text, bigint, bigint, text, text, text, text, bigint); Type: FUNCTION; Schema: ensue; Owner: -
--

CREATE FUNCTION ensue._stage(_sequence text, _source text, _id text, _type text, _stream text, _time bigint, _recorded_at bigint, _correlation_id text, _causation_id text, _attributes text, _data text, _expected bigint, OUT new_serial bigint, OUT stream_version bigint) RETURNS record
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: _staged_since(pg_snapshot); Type: FUNCTION; Schema: ensue; Owner: -
--

CREATE FUNCTION ensue._staged_since(_settled pg_snapshot) RETURNS TABLE(address tid, sequence text, serial bigint)
    LANGUAGE sql STABLE
    AS $$
    SELECT ctid, sequence, serial FROM ensue._events WHERE writer >= pg_snapshot_xmax(_settled)
    UNION ALL
    SELECT ctid, sequence, serial FROM ensue._events WHERE writer = ANY(ARRAY(SELECT pg_snapshot_xip(_settled)))
$$;


--
-- Name: _whereabouts(); Type: FUNCTION; Schema: ensue; Owner: -
--

CREATE FUNCTION ensue._whereabouts() RETURNS text
    LANGUAGE sql STABLE
    AS $$
    SELECT extract(epoch FROM pg_postmaster_start_time())::text || ':' || pg_relation_filepath('ensue._events')
$$;


--
-- Name: publish(text, text, anycompatible, text, text, text, text, text, bigint); Type: FUNCTION; Schema: ensue; Owner: -
--

CREATE FUNCTION ensue.publish(type text, stream text DEFAULT NULL::text, data anycompatible DEFAULT NULL::text, id text DEFAULT NULL::text, source text DEFAULT NULL::text, sequence text DEFAULT NULL::text, correlation_id text DEFAULT NULL::text, causation_id text DEFAULT NULL::text, expected_version bigint DEFAULT NULL::bigint) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $_$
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
END $_$;


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: _activity; Type: TABLE; Schema: ensue; Owner: -
--

CREATE TABLE ensue._activity (
    minute bigint NOT NULL,
    lane bigint NOT NULL,
    done bigint NOT NULL,
    failures bigint NOT NULL,
    runs bigint NOT NULL,
    run_micros bigint NOT NULL,
    observer text NOT NULL COLLATE pg_catalog."C"
)
WITH (fillfactor='70');


--
-- Name: _attempts; Type: TABLE; Schema: ensue; Owner: -
--

CREATE TABLE ensue._attempts (
    id bigint NOT NULL,
    track bigint NOT NULL,
    "position" bigint NOT NULL,
    at bigint NOT NULL,
    micros bigint NOT NULL,
    status bigint,
    class text NOT NULL,
    message text NOT NULL,
    answer text
);


--
-- Name: _attempts_id_seq; Type: SEQUENCE; Schema: ensue; Owner: -
--

ALTER TABLE ensue._attempts ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME ensue._attempts_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: _audit; Type: TABLE; Schema: ensue; Owner: -
--

CREATE TABLE ensue._audit (
    id bigint NOT NULL,
    at bigint NOT NULL,
    is_swap boolean NOT NULL,
    who text NOT NULL,
    name text COLLATE pg_catalog."C",
    what text NOT NULL
);


--
-- Name: _audit_id_seq; Type: SEQUENCE; Schema: ensue; Owner: -
--

ALTER TABLE ensue._audit ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME ensue._audit_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: _copies; Type: TABLE; Schema: ensue; Owner: -
--

CREATE TABLE ensue._copies (
    sink bigint NOT NULL,
    id bigint NOT NULL,
    source bigint NOT NULL,
    shown boolean DEFAULT false NOT NULL,
    seeded_to text COLLATE pg_catalog."C"
);


--
-- Name: _counts; Type: TABLE; Schema: ensue; Owner: -
--

CREATE TABLE ensue._counts (
    cluster bigint NOT NULL,
    track bigint NOT NULL,
    count bigint NOT NULL,
    merged boolean DEFAULT false NOT NULL,
    state text NOT NULL,
    type text,
    class text,
    cause text
);


--
-- Name: _discards; Type: TABLE; Schema: ensue; Owner: -
--

CREATE TABLE ensue._discards (
    track bigint NOT NULL,
    "position" bigint NOT NULL
);


--
-- Name: _edits; Type: TABLE; Schema: ensue; Owner: -
--

CREATE TABLE ensue._edits (
    track bigint NOT NULL,
    "position" bigint NOT NULL,
    number bigint NOT NULL,
    at bigint NOT NULL,
    who text NOT NULL,
    data text NOT NULL
);


--
-- Name: _events; Type: TABLE; Schema: ensue; Owner: -
--

CREATE TABLE ensue._events (
    serial bigint NOT NULL,
    "position" bigint,
    version bigint,
    "time" bigint NOT NULL,
    recorded_at bigint NOT NULL,
    writer xid8,
    sequence text NOT NULL COLLATE pg_catalog."C",
    source text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    type text NOT NULL COLLATE pg_catalog."C",
    stream text COLLATE pg_catalog."C",
    correlation_id text COLLATE pg_catalog."C",
    causation_id text COLLATE pg_catalog."C",
    attributes text,
    data text
);


--
-- Name: _events_serial_seq; Type: SEQUENCE; Schema: ensue; Owner: -
--

ALTER TABLE ensue._events ALTER COLUMN serial ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME ensue._events_serial_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: _sequences; Type: TABLE; Schema: ensue; Owner: -
--

CREATE TABLE ensue._sequences (
    name text NOT NULL COLLATE pg_catalog."C",
    pruned_to bigint DEFAULT 0 NOT NULL
);


--
-- Name: _heads; Type: VIEW; Schema: ensue; Owner: -
--

CREATE VIEW ensue._heads AS
 SELECT s.name,
    GREATEST(( SELECT max(e."position") AS max
           FROM ensue._events e
          WHERE (e.sequence = s.name)), s.pruned_to) AS head
   FROM ensue._sequences s;


--
-- Name: _key_events; Type: TABLE; Schema: ensue; Owner: -
--

CREATE TABLE ensue._key_events (
    track bigint NOT NULL,
    block bigint NOT NULL,
    first bigint NOT NULL,
    last bigint NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    positions text NOT NULL
);


--
-- Name: _lanes; Type: TABLE; Schema: ensue; Owner: -
--

CREATE TABLE ensue._lanes (
    id bigint NOT NULL,
    track bigint NOT NULL,
    number bigint NOT NULL,
    out_of bigint NOT NULL,
    cursor bigint NOT NULL,
    caught_up boolean DEFAULT false NOT NULL,
    worker text,
    lease bigint DEFAULT 0 NOT NULL,
    checkpoints bigint DEFAULT 0 NOT NULL,
    crashes bigint DEFAULT 0 NOT NULL,
    suspect bigint,
    accused bigint,
    done bigint DEFAULT 0 NOT NULL,
    inline bigint DEFAULT 0 NOT NULL,
    skipped bigint DEFAULT 0 NOT NULL,
    models bigint DEFAULT 0 NOT NULL,
    failures bigint DEFAULT 0 NOT NULL,
    runs bigint DEFAULT 0 NOT NULL,
    run_micros bigint DEFAULT 0 NOT NULL,
    pace bigint DEFAULT 0 NOT NULL,
    trouble text
)
WITH (fillfactor='30');


--
-- Name: _lanes_id_seq; Type: SEQUENCE; Schema: ensue; Owner: -
--

ALTER TABLE ensue._lanes ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME ensue._lanes_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: _leases; Type: TABLE; Schema: ensue; Owner: -
--

CREATE TABLE ensue._leases (
    lane bigint NOT NULL,
    lease bigint NOT NULL
);


--
-- Name: _migrations; Type: TABLE; Schema: ensue; Owner: -
--

CREATE TABLE ensue._migrations (
    version bigint NOT NULL
);


--
-- Name: _models_counts; Type: TABLE; Schema: ensue; Owner: -
--

CREATE TABLE ensue._models_counts (
    generation bigint NOT NULL,
    "position" bigint NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    model json NOT NULL
)
WITH (fillfactor='70');


--
-- Name: _observers; Type: TABLE; Schema: ensue; Owner: -
--

CREATE TABLE ensue._observers (
    name text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL,
    sequence text NOT NULL COLLATE pg_catalog."C",
    versions text NOT NULL,
    details text NOT NULL,
    lanes bigint NOT NULL,
    last_generation bigint DEFAULT 0 NOT NULL,
    paused boolean DEFAULT false NOT NULL,
    declared_mode text,
    sync_obstacle text,
    switch_mode text,
    switch_by text,
    switch_at bigint
);


--
-- Name: _operations; Type: TABLE; Schema: ensue; Owner: -
--

CREATE TABLE ensue._operations (
    id bigint NOT NULL,
    at bigint NOT NULL,
    total bigint NOT NULL,
    superseded bigint DEFAULT 0 NOT NULL,
    remedy text NOT NULL,
    who text NOT NULL,
    filter text NOT NULL
);


--
-- Name: _operations_id_seq; Type: SEQUENCE; Schema: ensue; Owner: -
--

ALTER TABLE ensue._operations ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME ensue._operations_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: _pollers; Type: TABLE; Schema: ensue; Owner: -
--

CREATE TABLE ensue._pollers (
    track bigint NOT NULL,
    source_table text NOT NULL,
    bookmark text DEFAULT '{}'::text NOT NULL,
    published bigint DEFAULT 0 NOT NULL,
    polls bigint DEFAULT 0 NOT NULL,
    sweeps bigint DEFAULT 0 NOT NULL,
    resends bigint DEFAULT 0 NOT NULL,
    resend_since bigint,
    error text
);


--
-- Name: _queue; Type: TABLE; Schema: ensue; Owner: -
--

CREATE TABLE ensue._queue (
    id bigint NOT NULL,
    track bigint NOT NULL,
    "position" bigint NOT NULL,
    hash bigint NOT NULL,
    attempts bigint NOT NULL,
    due_at bigint,
    state text NOT NULL,
    key text COLLATE pg_catalog."C",
    failed_at bigint,
    type text,
    class text,
    cause text,
    cluster bigint,
    operation bigint,
    edits bigint DEFAULT 0 NOT NULL
);


--
-- Name: _queue_id_seq; Type: SEQUENCE; Schema: ensue; Owner: -
--

ALTER TABLE ensue._queue ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME ensue._queue_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: _receipts; Type: TABLE; Schema: ensue; Owner: -
--

CREATE TABLE ensue._receipts (
    track bigint NOT NULL,
    serial bigint NOT NULL,
    inline boolean NOT NULL
);


--
-- Name: _revision; Type: TABLE; Schema: ensue; Owner: -
--

CREATE TABLE ensue._revision (
    revision bigint NOT NULL
);


--
-- Name: _row_hashes; Type: TABLE; Schema: ensue; Owner: -
--

CREATE TABLE ensue._row_hashes (
    track bigint NOT NULL,
    hash bigint NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    remains text
);


--
-- Name: _settings; Type: TABLE; Schema: ensue; Owner: -
--

CREATE TABLE ensue._settings (
    name text NOT NULL,
    value bigint NOT NULL
);


--
-- Name: _spans; Type: TABLE; Schema: ensue; Owner: -
--

CREATE TABLE ensue._spans (
    block bigint NOT NULL,
    first bigint NOT NULL,
    last bigint NOT NULL,
    earliest bigint NOT NULL,
    latest bigint NOT NULL,
    sequence text NOT NULL COLLATE pg_catalog."C",
    type text NOT NULL COLLATE pg_catalog."C"
);


--
-- Name: _streams; Type: TABLE; Schema: ensue; Owner: -
--

CREATE TABLE ensue._streams (
    sequence text NOT NULL COLLATE pg_catalog."C",
    stream text NOT NULL COLLATE pg_catalog."C",
    version bigint NOT NULL
)
WITH (fillfactor='70');


--
-- Name: _tracks; Type: TABLE; Schema: ensue; Owner: -
--

CREATE TABLE ensue._tracks (
    id bigint NOT NULL,
    observer text NOT NULL COLLATE pg_catalog."C",
    generation bigint NOT NULL,
    version bigint NOT NULL,
    role text NOT NULL,
    events text NOT NULL,
    starts_after bigint NOT NULL,
    ends_at bigint,
    started_at bigint NOT NULL,
    retired_at bigint,
    paused boolean DEFAULT false NOT NULL,
    rate bigint,
    promoted_by text,
    promotion_consent boolean DEFAULT false NOT NULL,
    held_until bigint,
    by_stream boolean NOT NULL,
    reindexing boolean DEFAULT false NOT NULL
);


--
-- Name: _tracks_id_seq; Type: SEQUENCE; Schema: ensue; Owner: -
--

ALTER TABLE ensue._tracks ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME ensue._tracks_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: _unsent; Type: TABLE; Schema: ensue; Owner: -
--

CREATE TABLE ensue._unsent (
    sink bigint NOT NULL,
    copy bigint NOT NULL,
    since bigint NOT NULL,
    touches bigint DEFAULT 0 NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    refusal text
);


--
-- Name: _workers; Type: TABLE; Schema: ensue; Owner: -
--

CREATE TABLE ensue._workers (
    id text NOT NULL COLLATE pg_catalog."C",
    abilities text NOT NULL,
    started_at bigint NOT NULL,
    beat_at bigint NOT NULL,
    expires_at bigint NOT NULL,
    process bigint NOT NULL,
    host text NOT NULL
);


--
-- Name: counts; Type: VIEW; Schema: ensue; Owner: -
--

CREATE VIEW ensue.counts AS
 SELECT _models_counts.key,
    _models_counts.model,
    _models_counts."position"
   FROM ensue._models_counts
  WHERE (_models_counts.generation = ( SELECT _tracks.generation
           FROM ensue._tracks
          WHERE ((_tracks.observer = 'counts'::text) AND (_tracks.role = 'live'::text))));


--
-- Name: effects; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.effects (
    n bigint NOT NULL,
    id text,
    stream text,
    version bigint,
    how text,
    correlation text,
    causation text
);


--
-- Name: effects_n_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.effects_n_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: effects_n_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.effects_n_seq OWNED BY public.effects.n;


--
-- Name: products; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.products (
    id bigint NOT NULL,
    name text,
    updated_at timestamp without time zone
);


--
-- Name: effects n; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.effects ALTER COLUMN n SET DEFAULT nextval('public.effects_n_seq'::regclass);


--
-- Data for Name: _activity; Type: TABLE DATA; Schema: ensue; Owner: -
--

COPY ensue._activity (minute, lane, done, failures, runs, run_micros, observer) FROM stdin;
29975284	1	2	2	4	63071	recorder
29975284	2	5	0	5	3178	counts
29975284	4	4	1	5	49613	billing
29975285	4	0	1	1	1169	billing
\.


--
-- Data for Name: _attempts; Type: TABLE DATA; Schema: ensue; Owner: -
--

COPY ensue._attempts (id, track, "position", at, micros, status, class, message, answer) FROM stdin;
1	1	2	1798517099845277	10474	\N	error	A2 is told to fail	\N
2	1	5	1798517099845277	20659	\N	error	C1 is told to fail	\N
3	3	4	1798517099855851	21756	400	refused	the receiver answered 400 Bad Request	
4	3	4	1798517100173334	1062	400	refused	the receiver answered 400 Bad Request	
\.


--
-- Data for Name: _audit; Type: TABLE DATA; Schema: ensue; Owner: -
--

COPY ensue._audit (id, at, is_swap, who, name, what) FROM stdin;
1	1798517099962056	f	the test	recorder	discarded 1 message of recorder with the key C
2	1798517099974415	f	the test	billing	edited message 4 of billing
3	1798517099979445	f	the test	billing	retried 1 message of billing with the id 4
4	1798517099984917	f	the test	counts	started a replay of counts, version 2
5	1798517100112558	t	the test	counts	swapped in generation 2 of counts
6	1798517100217595	f	the test	billing	paused billing
7	1798517100219292	f	the test	recorder	switched recorder to sync
\.


--
-- Data for Name: _copies; Type: TABLE DATA; Schema: ensue; Owner: -
--

COPY ensue._copies (sink, id, source, shown, seeded_to) FROM stdin;
5	1798517100178476	6	t	\N
\.


--
-- Data for Name: _counts; Type: TABLE DATA; Schema: ensue; Owner: -
--

COPY ensue._counts (cluster, track, count, merged, state, type, class, cause) FROM stdin;
0	1	1	t	held	\N	\N	\N
-7618538850708142139	1	1	t	failed	note.made	error	# is told to fail
0	3	1	t	waiting	\N	\N	\N
0	1	1	t	discarded	\N	\N	\N
0	1	1	t	failed	\N	\N	\N
0	1	-1	f	discarded	\N	\N	\N
0	3	-1	f	waiting	\N	\N	\N
0	3	1	f	running	\N	\N	\N
0	3	-1	f	running	\N	\N	\N
0	3	1	f	failed	\N	\N	\N
3008173499067528547	3	1	f	failed	note.made	refused	the receiver answered 400 Bad Request
\.


--
-- Data for Name: _discards; Type: TABLE DATA; Schema: ensue; Owner: -
--

COPY ensue._discards (track, "position") FROM stdin;
1	5
\.


--
-- Data for Name: _edits; Type: TABLE DATA; Schema: ensue; Owner: -
--

COPY ensue._edits (track, "position", number, at, who, data) FROM stdin;
3	4	1	1798517099973820	the test	{"stream":"edited"}
\.


--
-- Data for Name: _events; Type: TABLE DATA; Schema: ensue; Owner: -
--

COPY ensue._events (serial, "position", version, "time", recorded_at, writer, sequence, source, id, type, stream, correlation_id, causation_id, attributes, data) FROM stdin;
1	1	1	1798517099741317	1798517099741317	\N	main	ensue	A1	note.made	A	\N	\N	\N	{"stream":"A"}
2	2	2	1798517099741317	1798517099741317	\N	main	ensue	A2	note.made	A	\N	\N	\N	{"stream":"A"}
3	3	3	1798517099741317	1798517099741317	\N	main	ensue	A3	note.made	A	\N	\N	\N	{"stream":"A"}
4	4	1	1798517099741317	1798517099741317	\N	main	ensue	B1	note.made	B	\N	\N	\N	{"stream":"B"}
5	5	1	1798517099741317	1798517099741317	\N	main	ensue	C1	note.made	C	\N	\N	\N	{"stream":"C"}
6	6	\N	1798517099743008	1798517099743008	\N	main	ensue	exact	price.set	\N	\N	A1	{"till":7}	{"z":1.10,"a":[9007199254740993,"é\\u0000"]}
7	1	1	1798517099889276	1798517099889276	\N	catalogue	ensue	01a2bff9-0d65-77b4-924c-3c27a3169f05	products.changed	products-1	\N	\N	\N	{"id":1,"name":"mug","updated_at":"2020-01-01T00:00:00"}
8	2	1	1798517099889276	1798517099889276	\N	catalogue	ensue	01a2bff9-0d65-77b4-924c-3c28b9052991	products.changed	products-2	\N	\N	\N	{"id":2,"name":"pot","updated_at":"2020-01-01T00:00:00"}
9	1	1	1798517099909610	1798517099909610	\N	count-changes	ensue	01a2bff9-0d79-7396-bc27-d5dba6f84e4f	counts.changed	A	\N	\N	\N	3
10	2	1	1798517099909610	1798517099909610	\N	count-changes	ensue	01a2bff9-0d79-7396-bc27-d5dcb9a07823	counts.changed	B	\N	\N	\N	1
11	3	1	1798517099909610	1798517099909610	\N	count-changes	ensue	01a2bff9-0d79-7396-bc27-d5dd6ebc375b	counts.changed	C	\N	\N	\N	1
12	4	2	1798517100195796	1798517100195796	\N	count-changes	ensue	01a2bff9-0e9f-76f2-82be-3ce950f97169	counts.changed	A	\N	\N	\N	6
13	5	2	1798517100195796	1798517100195796	\N	count-changes	ensue	01a2bff9-0e9f-76f2-82be-3cea9277738d	counts.changed	B	\N	\N	\N	2
14	6	2	1798517100195796	1798517100195796	\N	count-changes	ensue	01a2bff9-0e9f-76f2-82be-3ceb6c570d37	counts.changed	C	\N	\N	\N	2
15	\N	1	1798517100221485	1798517100221485	812	main	ensue	D1	note.made	D	\N	\N	\N	{"stream":"D"}
16	\N	1	1798517100224301	1798517100224301	814	main	ensue	E1	note.made	E	\N	\N	\N	{"stream":"E"}
\.


--
-- Data for Name: _key_events; Type: TABLE DATA; Schema: ensue; Owner: -
--

COPY ensue._key_events (track, block, first, last, key, positions) FROM stdin;
\.


--
-- Data for Name: _lanes; Type: TABLE DATA; Schema: ensue; Owner: -
--

COPY ensue._lanes (id, track, number, out_of, cursor, caught_up, worker, lease, checkpoints, crashes, suspect, accused, done, inline, skipped, models, failures, runs, run_micros, pace, trouble) FROM stdin;
2	2	0	1	6	t	\N	2	1	0	\N	\N	5	0	0	3	0	5	3178	0	\N
3	3	0	2	6	t	\N	4	1	0	\N	\N	0	0	0	0	0	0	0	0	\N
1	1	0	1	6	t	\N	4	2	0	\N	\N	2	0	0	0	2	4	63071	0	\N
5	4	0	1	0	f	\N	4	0	0	\N	\N	0	0	0	0	0	0	0	0	\N
6	5	0	1	0	f	\N	4	1798517100186841	0	\N	\N	0	0	0	0	0	0	0	0	\N
4	3	1	2	6	t	\N	4	3	0	\N	\N	4	0	0	0	2	6	50782	0	\N
7	6	0	1	6	t	\N	4	1	0	\N	\N	5	0	0	3	0	5	2268	0	\N
\.


--
-- Data for Name: _leases; Type: TABLE DATA; Schema: ensue; Owner: -
--

COPY ensue._leases (lane, lease) FROM stdin;
2	2
5	4
6	4
4	4
3	4
7	4
1	4
\.


--
-- Data for Name: _migrations; Type: TABLE DATA; Schema: ensue; Owner: -
--

COPY ensue._migrations (version) FROM stdin;
1
\.


--
-- Data for Name: _models_counts; Type: TABLE DATA; Schema: ensue; Owner: -
--

COPY ensue._models_counts (generation, "position", key, model) FROM stdin;
1	3	A	3
1	4	B	1
1	5	C	1
2	3	A	6
2	4	B	2
2	5	C	2
\.


--
-- Data for Name: _observers; Type: TABLE DATA; Schema: ensue; Owner: -
--

COPY ensue._observers (name, kind, sequence, versions, details, lanes, last_generation, paused, declared_mode, sync_obstacle, switch_mode, switch_by, switch_at) FROM stdin;
products	poller	catalogue	[{"by_stream":false,"events":[],"number":1}]	{"appends_to":null,"indexes":[],"is_outbox":false,"keep_retired":0,"mirrors":null}	1	1	f	\N	\N	\N	\N	\N
sequence:count-changes	sink	main	[{"by_stream":false,"events":[],"number":1}]	{"appends_to":null,"indexes":[],"is_outbox":false,"keep_retired":0,"mirrors":"counts"}	1	1	f	\N	\N	\N	\N	\N
counts	reducer	main	[{"by_stream":true,"events":["note.made"],"number":1},{"by_stream":true,"events":["note.made"],"number":2}]	{"appends_to":null,"indexes":[],"is_outbox":false,"keep_retired":1,"mirrors":null}	1	2	f	\N	\N	\N	\N	\N
billing	destination	main	[{"by_stream":false,"events":["note.*"],"number":1}]	{"appends_to":null,"indexes":[],"is_outbox":false,"keep_retired":0,"mirrors":null}	2	1	t	\N	\N	\N	\N	\N
recorder	handler	main	[{"by_stream":false,"events":["note.made"],"number":1}]	{"appends_to":null,"indexes":[],"is_outbox":false,"keep_retired":0,"mirrors":null}	1	1	f	async	\N	sync	the test	1798517100219087
\.


--
-- Data for Name: _operations; Type: TABLE DATA; Schema: ensue; Owner: -
--

COPY ensue._operations (id, at, total, superseded, remedy, who, filter) FROM stdin;
1	1798517099954638	1	0	discard	the test	{"cause":null,"class":null,"event_type":null,"failed_until":null,"id":null,"key":"C","observer":"recorder"}
2	1798517099975381	1	0	retry	the test	{"cause":null,"class":null,"event_type":null,"failed_until":null,"id":4,"key":null,"observer":"billing"}
\.


--
-- Data for Name: _pollers; Type: TABLE DATA; Schema: ensue; Owner: -
--

COPY ensue._pollers (track, source_table, bookmark, published, polls, sweeps, resends, resend_since, error) FROM stdin;
4	products	{"key":["id"],"look_back":null,"obeyed":{"polls":0,"resends":0,"sweeps":0},"odd":{"future":0,"null":0,"unfit":0,"unreadable":0},"open":[],"polled":"2026-12-29T04:04:59.869166Z","settled":"2026-12-29T04:04:54.869166Z","stamps":["updated_at timestamp without time zone"],"sweep":null,"swept_at":"2026-12-29T04:04:59.877717Z","unfit":null,"warnings":[]}	2	0	0	0	\N	\N
\.


--
-- Data for Name: _queue; Type: TABLE DATA; Schema: ensue; Owner: -
--

COPY ensue._queue (id, track, "position", hash, attempts, due_at, state, key, failed_at, type, class, cause, cluster, operation, edits) FROM stdin;
1	1	2	3554254475	1	\N	failed	A	1798517099837041	note.made	error	# is told to fail	-7618538850708142139	\N	0
2	1	3	3554254475	0	\N	held	A	\N	\N	\N	\N	\N	\N	0
4	3	4	1255198513	1	\N	failed	B	1798517100169443	note.made	refused	the receiver answered 400 Bad Request	3008173499067528547	2	1
\.


--
-- Data for Name: _receipts; Type: TABLE DATA; Schema: ensue; Owner: -
--

COPY ensue._receipts (track, serial, inline) FROM stdin;
1	15	t
\.


--
-- Data for Name: _revision; Type: TABLE DATA; Schema: ensue; Owner: -
--

COPY ensue._revision (revision) FROM stdin;
31
\.


--
-- Data for Name: _row_hashes; Type: TABLE DATA; Schema: ensue; Owner: -
--

COPY ensue._row_hashes (track, hash, key, remains) FROM stdin;
4	-4321310846499570305	1	[["1"],"{\\"id\\":1}",null]
4	-4256398958288278482	2	[["2"],"{\\"id\\":2}",null]
5	-8821461821346478341	C	\N
5	-8821461821346478341	B	\N
5	8584421491436917593	A	\N
\.


--
-- Data for Name: _sequences; Type: TABLE DATA; Schema: ensue; Owner: -
--

COPY ensue._sequences (name, pruned_to) FROM stdin;
main	0
catalogue	0
count-changes	0
\.


--
-- Data for Name: _settings; Type: TABLE DATA; Schema: ensue; Owner: -
--

COPY ensue._settings (name, value) FROM stdin;
max_event_size	1048576
\.


--
-- Data for Name: _spans; Type: TABLE DATA; Schema: ensue; Owner: -
--

COPY ensue._spans (block, first, last, earliest, latest, sequence, type) FROM stdin;
\.


--
-- Data for Name: _streams; Type: TABLE DATA; Schema: ensue; Owner: -
--

COPY ensue._streams (sequence, stream, version) FROM stdin;
main	A	3
main	B	1
main	C	1
catalogue	products-1	1
catalogue	products-2	1
count-changes	A	2
count-changes	B	2
count-changes	C	2
main	D	1
main	E	1
\.


--
-- Data for Name: _tracks; Type: TABLE DATA; Schema: ensue; Owner: -
--

COPY ensue._tracks (id, observer, generation, version, role, events, starts_after, ends_at, started_at, retired_at, paused, rate, promoted_by, promotion_consent, held_until, by_stream, reindexing) FROM stdin;
1	recorder	1	1	live	["note.made"]	0	\N	1798517099718789	\N	f	\N	\N	f	\N	f	f
3	billing	1	1	live	["note.*"]	0	\N	1798517099729453	\N	f	\N	\N	f	\N	f	f
4	products	1	1	live	[]	0	\N	1798517099730788	\N	f	\N	\N	f	\N	f	f
5	sequence:count-changes	1	1	live	[]	0	\N	1798517099732638	\N	f	\N	\N	f	\N	f	f
2	counts	1	1	retired	["note.made"]	0	\N	1798517099721409	1798517100111576	f	\N	\N	f	\N	t	f
6	counts	2	2	live	["note.made"]	0	\N	1798517099982955	\N	f	\N	\N	f	\N	t	f
\.


--
-- Data for Name: _unsent; Type: TABLE DATA; Schema: ensue; Owner: -
--

COPY ensue._unsent (sink, copy, since, touches, key, refusal) FROM stdin;
\.


--
-- Data for Name: _workers; Type: TABLE DATA; Schema: ensue; Owner: -
--

COPY ensue._workers (id, abilities, started_at, beat_at, expires_at, process, host) FROM stdin;
\.


--
-- Data for Name: effects; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.effects (n, id, stream, version, how, correlation, causation) FROM stdin;
1	A1	A	1	async	A1	\N
4	B1	B	1	async	B1	\N
5	D1	D	1	sync	D1	\N
\.


--
-- Data for Name: products; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.products (id, name, updated_at) FROM stdin;
1	mug	2020-01-01 00:00:00
2	pot	2020-01-01 00:00:00
\.


--
-- Name: _attempts_id_seq; Type: SEQUENCE SET; Schema: ensue; Owner: -
--

SELECT pg_catalog.setval('ensue._attempts_id_seq', 4, true);


--
-- Name: _audit_id_seq; Type: SEQUENCE SET; Schema: ensue; Owner: -
--

SELECT pg_catalog.setval('ensue._audit_id_seq', 7, true);


--
-- Name: _events_serial_seq; Type: SEQUENCE SET; Schema: ensue; Owner: -
--

SELECT pg_catalog.setval('ensue._events_serial_seq', 16, true);


--
-- Name: _lanes_id_seq; Type: SEQUENCE SET; Schema: ensue; Owner: -
--

SELECT pg_catalog.setval('ensue._lanes_id_seq', 7, true);


--
-- Name: _operations_id_seq; Type: SEQUENCE SET; Schema: ensue; Owner: -
--

SELECT pg_catalog.setval('ensue._operations_id_seq', 2, true);


--
-- Name: _queue_id_seq; Type: SEQUENCE SET; Schema: ensue; Owner: -
--

SELECT pg_catalog.setval('ensue._queue_id_seq', 6, true);


--
-- Name: _tracks_id_seq; Type: SEQUENCE SET; Schema: ensue; Owner: -
--

SELECT pg_catalog.setval('ensue._tracks_id_seq', 6, true);


--
-- Name: effects_n_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.effects_n_seq', 5, true);


--
-- Name: _activity _activity_pkey; Type: CONSTRAINT; Schema: ensue; Owner: -
--

ALTER TABLE ONLY ensue._activity
    ADD CONSTRAINT _activity_pkey PRIMARY KEY (minute, lane);


--
-- Name: _attempts _attempts_pkey; Type: CONSTRAINT; Schema: ensue; Owner: -
--

ALTER TABLE ONLY ensue._attempts
    ADD CONSTRAINT _attempts_pkey PRIMARY KEY (id);


--
-- Name: _audit _audit_pkey; Type: CONSTRAINT; Schema: ensue; Owner: -
--

ALTER TABLE ONLY ensue._audit
    ADD CONSTRAINT _audit_pkey PRIMARY KEY (id);


--
-- Name: _copies _copies_pkey; Type: CONSTRAINT; Schema: ensue; Owner: -
--

ALTER TABLE ONLY ensue._copies
    ADD CONSTRAINT _copies_pkey PRIMARY KEY (sink, id);


--
-- Name: _discards _discards_pkey; Type: CONSTRAINT; Schema: ensue; Owner: -
--

ALTER TABLE ONLY ensue._discards
    ADD CONSTRAINT _discards_pkey PRIMARY KEY (track, "position");


--
-- Name: _edits _edits_pkey; Type: CONSTRAINT; Schema: ensue; Owner: -
--

ALTER TABLE ONLY ensue._edits
    ADD CONSTRAINT _edits_pkey PRIMARY KEY (track, "position", number);


--
-- Name: _events _events_pkey; Type: CONSTRAINT; Schema: ensue; Owner: -
--

ALTER TABLE ONLY ensue._events
    ADD CONSTRAINT _events_pkey PRIMARY KEY (id, source, sequence);


--
-- Name: _key_events _key_events_pkey; Type: CONSTRAINT; Schema: ensue; Owner: -
--

ALTER TABLE ONLY ensue._key_events
    ADD CONSTRAINT _key_events_pkey PRIMARY KEY (track, block, key, last, first);


--
-- Name: _models_counts _keys_counts; Type: CONSTRAINT; Schema: ensue; Owner: -
--

ALTER TABLE ONLY ensue._models_counts
    ADD CONSTRAINT _keys_counts PRIMARY KEY (generation, key);


--
-- Name: _lanes _lanes_pkey; Type: CONSTRAINT; Schema: ensue; Owner: -
--

ALTER TABLE ONLY ensue._lanes
    ADD CONSTRAINT _lanes_pkey PRIMARY KEY (id);


--
-- Name: _lanes _lanes_track_number_key; Type: CONSTRAINT; Schema: ensue; Owner: -
--

ALTER TABLE ONLY ensue._lanes
    ADD CONSTRAINT _lanes_track_number_key UNIQUE (track, number);


--
-- Name: _leases _leases_pkey; Type: CONSTRAINT; Schema: ensue; Owner: -
--

ALTER TABLE ONLY ensue._leases
    ADD CONSTRAINT _leases_pkey PRIMARY KEY (lane);


--
-- Name: _migrations _migrations_pkey; Type: CONSTRAINT; Schema: ensue; Owner: -
--

ALTER TABLE ONLY ensue._migrations
    ADD CONSTRAINT _migrations_pkey PRIMARY KEY (version);


--
-- Name: _observers _observers_pkey; Type: CONSTRAINT; Schema: ensue; Owner: -
--

ALTER TABLE ONLY ensue._observers
    ADD CONSTRAINT _observers_pkey PRIMARY KEY (name);


--
-- Name: _operations _operations_pkey; Type: CONSTRAINT; Schema: ensue; Owner: -
--

ALTER TABLE ONLY ensue._operations
    ADD CONSTRAINT _operations_pkey PRIMARY KEY (id);


--
-- Name: _pollers _pollers_pkey; Type: CONSTRAINT; Schema: ensue; Owner: -
--

ALTER TABLE ONLY ensue._pollers
    ADD CONSTRAINT _pollers_pkey PRIMARY KEY (track);


--
-- Name: _queue _queue_pkey; Type: CONSTRAINT; Schema: ensue; Owner: -
--

ALTER TABLE ONLY ensue._queue
    ADD CONSTRAINT _queue_pkey PRIMARY KEY (id);


--
-- Name: _queue _queue_track_position_key; Type: CONSTRAINT; Schema: ensue; Owner: -
--

ALTER TABLE ONLY ensue._queue
    ADD CONSTRAINT _queue_track_position_key UNIQUE (track, "position");


--
-- Name: _receipts _receipts_pkey; Type: CONSTRAINT; Schema: ensue; Owner: -
--

ALTER TABLE ONLY ensue._receipts
    ADD CONSTRAINT _receipts_pkey PRIMARY KEY (track, serial);


--
-- Name: _revision _revision_pkey; Type: CONSTRAINT; Schema: ensue; Owner: -
--

ALTER TABLE ONLY ensue._revision
    ADD CONSTRAINT _revision_pkey PRIMARY KEY (revision);


--
-- Name: _row_hashes _row_hashes_pkey; Type: CONSTRAINT; Schema: ensue; Owner: -
--

ALTER TABLE ONLY ensue._row_hashes
    ADD CONSTRAINT _row_hashes_pkey PRIMARY KEY (track, key);


--
-- Name: _sequences _sequences_pkey; Type: CONSTRAINT; Schema: ensue; Owner: -
--

ALTER TABLE ONLY ensue._sequences
    ADD CONSTRAINT _sequences_pkey PRIMARY KEY (name);


--
-- Name: _settings _settings_pkey; Type: CONSTRAINT; Schema: ensue; Owner: -
--

ALTER TABLE ONLY ensue._settings
    ADD CONSTRAINT _settings_pkey PRIMARY KEY (name);


--
-- Name: _spans _spans_pkey; Type: CONSTRAINT; Schema: ensue; Owner: -
--

ALTER TABLE ONLY ensue._spans
    ADD CONSTRAINT _spans_pkey PRIMARY KEY (sequence, block, type);


--
-- Name: _streams _streams_pkey; Type: CONSTRAINT; Schema: ensue; Owner: -
--

ALTER TABLE ONLY ensue._streams
    ADD CONSTRAINT _streams_pkey PRIMARY KEY (sequence, stream);


--
-- Name: _tracks _tracks_observer_generation_key; Type: CONSTRAINT; Schema: ensue; Owner: -
--

ALTER TABLE ONLY ensue._tracks
    ADD CONSTRAINT _tracks_observer_generation_key UNIQUE (observer, generation);


--
-- Name: _tracks _tracks_pkey; Type: CONSTRAINT; Schema: ensue; Owner: -
--

ALTER TABLE ONLY ensue._tracks
    ADD CONSTRAINT _tracks_pkey PRIMARY KEY (id);


--
-- Name: _unsent _unsent_pkey; Type: CONSTRAINT; Schema: ensue; Owner: -
--

ALTER TABLE ONLY ensue._unsent
    ADD CONSTRAINT _unsent_pkey PRIMARY KEY (sink, copy, key);


--
-- Name: _workers _workers_pkey; Type: CONSTRAINT; Schema: ensue; Owner: -
--

ALTER TABLE ONLY ensue._workers
    ADD CONSTRAINT _workers_pkey PRIMARY KEY (id);


--
-- Name: effects effects_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.effects
    ADD CONSTRAINT effects_pkey PRIMARY KEY (n);


--
-- Name: products products_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.products
    ADD CONSTRAINT products_pkey PRIMARY KEY (id);


--
-- Name: _attempts_by_message; Type: INDEX; Schema: ensue; Owner: -
--

CREATE INDEX _attempts_by_message ON ensue._attempts USING btree (track, "position", id);


--
-- Name: _audit_by_name; Type: INDEX; Schema: ensue; Owner: -
--

CREATE INDEX _audit_by_name ON ensue._audit USING btree (name, id);


--
-- Name: _counts_by_cluster; Type: INDEX; Schema: ensue; Owner: -
--

CREATE INDEX _counts_by_cluster ON ensue._counts USING btree (cluster);


--
-- Name: _counts_unmerged; Type: INDEX; Schema: ensue; Owner: -
--

CREATE INDEX _counts_unmerged ON ensue._counts USING btree (cluster) WHERE (NOT merged);


--
-- Name: _events_by_cause; Type: INDEX; Schema: ensue; Owner: -
--

CREATE INDEX _events_by_cause ON ensue._events USING btree (causation_id) WHERE (causation_id IS NOT NULL);


--
-- Name: _events_by_correlation; Type: INDEX; Schema: ensue; Owner: -
--

CREATE INDEX _events_by_correlation ON ensue._events USING btree (correlation_id) WHERE (correlation_id IS NOT NULL);


--
-- Name: _events_by_position; Type: INDEX; Schema: ensue; Owner: -
--

CREATE UNIQUE INDEX _events_by_position ON ensue._events USING btree (sequence, "position") WHERE ("position" IS NOT NULL);


--
-- Name: _events_by_stream; Type: INDEX; Schema: ensue; Owner: -
--

CREATE INDEX _events_by_stream ON ensue._events USING btree (sequence, stream, version) WHERE (stream IS NOT NULL);


--
-- Name: _events_by_writer; Type: INDEX; Schema: ensue; Owner: -
--

CREATE INDEX _events_by_writer ON ensue._events USING btree (writer) WHERE (writer IS NOT NULL);


--
-- Name: _events_staged; Type: INDEX; Schema: ensue; Owner: -
--

CREATE INDEX _events_staged ON ensue._events USING btree (sequence, serial) WHERE ("position" IS NULL);


--
-- Name: _queue_by_key; Type: INDEX; Schema: ensue; Owner: -
--

CREATE INDEX _queue_by_key ON ensue._queue USING btree (track, key, "position") WHERE (key IS NOT NULL);


--
-- Name: _queue_by_operation; Type: INDEX; Schema: ensue; Owner: -
--

CREATE INDEX _queue_by_operation ON ensue._queue USING btree (operation) WHERE (operation IS NOT NULL);


--
-- Name: _queue_by_state; Type: INDEX; Schema: ensue; Owner: -
--

CREATE INDEX _queue_by_state ON ensue._queue USING btree (state, track, id);


--
-- Name: _queue_due; Type: INDEX; Schema: ensue; Owner: -
--

CREATE INDEX _queue_due ON ensue._queue USING btree (track, due_at) WHERE (due_at IS NOT NULL);


--
-- Name: _queue_failed_by_id; Type: INDEX; Schema: ensue; Owner: -
--

CREATE INDEX _queue_failed_by_id ON ensue._queue USING btree (track, cluster, id) WHERE (state = 'failed'::text);


--
-- Name: _queue_failed_by_time; Type: INDEX; Schema: ensue; Owner: -
--

CREATE INDEX _queue_failed_by_time ON ensue._queue USING btree (track, cluster, failed_at) WHERE (state = 'failed'::text);


--
-- Name: _queue_held; Type: INDEX; Schema: ensue; Owner: -
--

CREATE INDEX _queue_held ON ensue._queue USING btree (track, "position") WHERE (state = 'held'::text);


--
-- Name: _tracks_one_of_a_role; Type: INDEX; Schema: ensue; Owner: -
--

CREATE UNIQUE INDEX _tracks_one_of_a_role ON ensue._tracks USING btree (observer, role) WHERE (role = ANY (ARRAY['live'::text, 'cold'::text, 'backfilling'::text]));


--
-- Name: _unsent_oldest; Type: INDEX; Schema: ensue; Owner: -
--

CREATE INDEX _unsent_oldest ON ensue._unsent USING btree (sink, copy, since) WHERE (refusal IS NULL);


--
-- Name: _unsent_refused; Type: INDEX; Schema: ensue; Owner: -
--

CREATE INDEX _unsent_refused ON ensue._unsent USING btree (sink, copy) WHERE (refusal IS NOT NULL);


--
-- Name: _lanes _copy_lease; Type: TRIGGER; Schema: ensue; Owner: -
--

CREATE TRIGGER _copy_lease AFTER DELETE OR UPDATE OF lease ON ensue._lanes FOR EACH ROW EXECUTE FUNCTION ensue._copy_lease();


--
-- Name: _queue _count_deleted; Type: TRIGGER; Schema: ensue; Owner: -
--

CREATE TRIGGER _count_deleted AFTER DELETE ON ensue._queue REFERENCING OLD TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION ensue._count('-1');


--
-- Name: _queue _count_inserted; Type: TRIGGER; Schema: ensue; Owner: -
--

CREATE TRIGGER _count_inserted AFTER INSERT ON ensue._queue REFERENCING NEW TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION ensue._count('1');


--
-- Name: _queue _count_replaced; Type: TRIGGER; Schema: ensue; Owner: -
--

CREATE TRIGGER _count_replaced AFTER UPDATE ON ensue._queue REFERENCING OLD TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION ensue._count('-1');


--
-- Name: _queue _count_updated; Type: TRIGGER; Schema: ensue; Owner: -
--

CREATE TRIGGER _count_updated AFTER UPDATE ON ensue._queue REFERENCING NEW TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION ensue._count('1');


--
-- Name: FUNCTION publish(type text, stream text, data anycompatible, id text, source text, sequence text, correlation_id text, causation_id text, expected_version bigint); Type: ACL; Schema: ensue; Owner: -
--

REVOKE ALL ON FUNCTION ensue.publish(type text, stream text, data anycompatible, id text, source text, sequence text, correlation_id text, causation_id text, expected_version bigint) FROM PUBLIC;


--
-- PostgreSQL database dump complete
--


