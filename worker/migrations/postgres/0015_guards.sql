-- Guards -------------------------------------------------------------------------------------------------

-- The event types of each guard, as its declaration in force has them. Every append reads this table.
CREATE TABLE ensue._guards (
    -- Whether an event that the guard cannot run on is refused.
    is_strict boolean NOT NULL,
    guard text COLLATE "C" NOT NULL,
    sequence text COLLATE "C" NOT NULL,
    pattern text COLLATE "C" NOT NULL,
    PRIMARY KEY (sequence, guard, pattern)
);

-- Stages one event, for a publisher that will run the guards in `_guards_run`. That is NULL for a publisher that knows
-- nothing of guards. It raises no error, so the caller's transaction stays usable.
--
-- | Outcome | new_serial | stream_version | Also |
-- | Stored | The event's | The event's | |
-- | A duplicate | NULL | The stored event's | is_duplicate |
-- | A wrong expectation | NULL | The stream's | |
-- | A guard would not run | NULL | NULL | missed_guard |
CREATE FUNCTION ensue._stage_guarded(
    _sequence text, _source text, _id text, _type text, _stream text, _time bigint, _recorded_at bigint,
    _correlation_id text, _causation_id text, _attributes text, _data text, _expected bigint, _guards_run text[],
    OUT new_serial bigint, OUT stream_version bigint, OUT is_duplicate boolean, OUT missed_guard text
) LANGUAGE plpgsql AS $$
DECLARE
    stored_version pg_catalog.int8;
BEGIN
    is_duplicate := FALSE;
    SELECT g.guard INTO missed_guard FROM ensue._guards g
    WHERE g.sequence = _sequence AND g.is_strict AND (g.guard = ANY(_guards_run)) IS NOT TRUE
        AND (g.pattern = _type OR g.pattern = pg_catalog.substr(_type, 1, pg_catalog.length(g.pattern) - 1) || '*')
    LIMIT 1;

    IF missed_guard IS NULL THEN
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
                _recorded_at, pg_catalog.pg_current_xact_id(), _correlation_id, _causation_id, _attributes, _data
            ) ON CONFLICT DO NOTHING RETURNING e.serial INTO new_serial;
            IF FOUND THEN RETURN; END IF;
            is_duplicate := TRUE;
        END IF;

        UPDATE ensue._streams s SET version = s.version - 1 WHERE s.sequence = _sequence AND s.stream = _stream
        RETURNING s.version INTO stream_version;
    ELSIF _guards_run IS NULL THEN
        RETURN;
    END IF;

    -- A repeat of a publish that went through is a duplicate, whatever has changed since.
    SELECT e.version INTO stored_version FROM ensue._events e
    WHERE e.id = _id AND e.source = _source AND e.sequence = _sequence;
    IF FOUND OR is_duplicate THEN
        stream_version := stored_version;
        is_duplicate := TRUE;
        missed_guard := NULL;
    END IF;
END $$;

-- Stages one event for `ensue.publish`, which can run no guard. A duplicate gives two NULLs, and a wrong expectation
-- gives only the stream's real version.
CREATE OR REPLACE FUNCTION ensue._stage(
    _sequence text, _source text, _id text, _type text, _stream text, _time bigint, _recorded_at bigint,
    _correlation_id text, _causation_id text, _attributes text, _data text, _expected bigint,
    OUT new_serial bigint, OUT stream_version bigint
) LANGUAGE plpgsql AS $$
DECLARE
    staged pg_catalog.record;
BEGIN
    staged := ensue._stage_guarded(_sequence, _source, _id, _type, _stream, _time, _recorded_at,
        _correlation_id, _causation_id, _attributes, _data, _expected, NULL);
    IF staged.missed_guard IS NOT NULL THEN
        RAISE 'ensue.publish: % must pass the guard %, which cannot run on an event from SQL; publish it from a program that has the guard. If the guard is no longer deployed, lift it with `ensue forget %`',
            _type, staged.missed_guard, staged.missed_guard USING ERRCODE = 'EN003';
    END IF;
    new_serial := staged.new_serial;
    IF NOT staged.is_duplicate THEN stream_version := staged.stream_version; END IF;
END $$;

CALL ensue._inherit_rights('{ensue._guards}', ARRAY['ensue._stage_guarded'::regproc]::regprocedure[]);
