-- The catalogue of event types ------------------------------------------------------------------------------

-- The position up to which each sequence's events are counted in _flows.
CREATE TABLE ensue._flow_cursors (sequence text COLLATE "C" PRIMARY KEY, position bigint NOT NULL);

-- How many events of each type have come from each publisher.
CREATE TABLE ensue._flows (
    total bigint NOT NULL,
    last_position bigint NOT NULL,
    last_at bigint NOT NULL,
    sequence text COLLATE "C" NOT NULL,
    -- A hash of the next three, which may be too long for an index.
    hash bigint NOT NULL,
    type text NOT NULL,
    -- A registered name, or else empty. Only one of this and the source is set.
    publisher text NOT NULL,
    source text NOT NULL,
    -- JSON: the counts of the latest minutes, hours and days.
    recent text NOT NULL,
    PRIMARY KEY (sequence, hash)
) WITH (fillfactor = 70);

-- Which handler, poller or other name has published an event, until the event has been counted for the catalogue. A
-- staged event is named by its serial, and any others by a range of positions. It is no column of _events, since adding
-- one would make publishers wait.
CREATE TABLE ensue._attributions (
    at bigint NOT NULL,
    serial bigint,
    first bigint,
    last bigint,
    sequence text COLLATE "C" NOT NULL,
    publisher text NOT NULL
);
CREATE INDEX _attributions_by_serial ON ensue._attributions (serial) WHERE serial IS NOT NULL;
CREATE INDEX _attributions_by_position ON ensue._attributions (sequence, last) WHERE last IS NOT NULL;

-- A client's publish now records the handler that it comes from.
CREATE OR REPLACE FUNCTION ensue._client_publish(_request jsonb) RETURNS json LANGUAGE plpgsql AS $$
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
        IF appended.new_serial IS NOT NULL THEN
            expected := NULL;
            INSERT INTO ensue._attributions (at, serial, sequence, publisher)
            SELECT ensue._now(), appended.new_serial, _sequence, _request ->> 'handler' WHERE _request ->> 'handler' <> '';
        END IF;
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

-- Charts -------------------------------------------------------------------------------------------------

-- What each observer did in each stretch of time. The empty name stands for all observers together.
CREATE TABLE ensue._history (
    -- The stretch's length in microseconds, or 0 for all time.
    step bigint NOT NULL,
    -- Stretches are numbered from the start of 1970.
    number bigint NOT NULL,
    observer text COLLATE "C" NOT NULL,
    -- JSON.
    figures text NOT NULL,
    PRIMARY KEY (step, number, observer)
) WITH (fillfactor = 70);

-- The lock on this one row is the right to change _history.
CREATE TABLE ensue._sampling (
    -- The number of the five seconds in which the last sample was taken.
    tick bigint NOT NULL,
    -- JSON: how much of _activity is in _history already.
    baseline text NOT NULL
);
INSERT INTO ensue._sampling VALUES (0, '{}');

-- Each start of a worker, and each change of a name's declaration.
CREATE TABLE ensue._deploys (at bigint NOT NULL, name text COLLATE "C", what text NOT NULL);
CREATE INDEX _deploys_by_time ON ensue._deploys (at);

-- The audit may also have an entry for each of many publishes, which a chart must not read.
CREATE INDEX _audit_marks ON ensue._audit (at) WHERE is_swap OR action = 'mode_switched';

-- When the runs that succeeded took place. A row has those of one lane in a few seconds, within one block of positions.
CREATE TABLE ensue._runs (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    track bigint NOT NULL,
    block bigint NOT NULL,
    first bigint NOT NULL,
    last bigint NOT NULL,
    began_at bigint NOT NULL,
    ended_at bigint NOT NULL,
    -- JSON: each run's position, start and length. It is NULL if there were too many to list.
    runs text
);
CREATE INDEX _runs_by_block ON ensue._runs (track, block);

-- Sessions -----------------------------------------------------------------------------------------------

-- The dashboard's signed-in users. Nothing here is enough to make a cookie from.
CREATE TABLE ensue._sessions (
    began_at bigint NOT NULL,
    expires_at bigint NOT NULL,
    -- A hash of the cookie's secret.
    id text COLLATE "C" PRIMARY KEY,
    name text NOT NULL,
    -- A hash of that secret together with the user's role and password hash.
    proof text NOT NULL
);

CALL ensue._inherit_rights(
    '{ensue._flow_cursors, ensue._flows, ensue._attributions, ensue._history, ensue._sampling, ensue._deploys, ensue._runs, ensue._sessions}',
    '{}'
);
