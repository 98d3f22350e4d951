-- What lets several releases of a program share a database, and lets workers notice that it has gone back in time.
-- No table that a publisher reads is altered, since that would make publishers wait.

-- Gives new tables and functions the owner and the grants that Ensue's first ones have. Every migration that adds
-- any calls it, so that an upgrade needs no new grant, whichever role runs it.
CREATE PROCEDURE ensue._inherit_rights(_tables regclass[], _routines regprocedure[])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    command text;
BEGIN
    FOR command IN
        WITH objects (name, owner, rights) AS (
            SELECT 'TABLE ' || added, relowner, relacl
            FROM unnest(_tables) added, pg_class WHERE oid = 'ensue._observers'::regclass
            UNION ALL
            SELECT 'ROUTINE ' || added, proowner, proacl
            FROM unnest(_routines) added, pg_proc WHERE oid = 'ensue._now()'::regprocedure
        )
        SELECT format('ALTER %s OWNER TO %s', name, owner::regrole) FROM objects
        UNION ALL
        SELECT format(
            'GRANT %s ON %s TO %s %s', privilege_type, name,
            CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
            CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END
        ) FROM objects, aclexplode(rights) WHERE grantee <> owner
    LOOP
        EXECUTE command;
    END LOOP;
END $$;

-- Like an operator's action, this takes its turn with the workers' transactions.
UPDATE ensue._revision SET revision = revision + 1;

-- Releases -----------------------------------------------------------------------------------------------

-- Each distinct way in which a program has declared a name. One that was first seen later has a higher rank.
CREATE TABLE ensue._declarations (
    fingerprint bigint NOT NULL,
    rank bigint NOT NULL,
    -- Whether _observers holds this one.
    is_current boolean NOT NULL,
    name text COLLATE "C" NOT NULL,
    PRIMARY KEY (name, fingerprint)
);

-- The processes that have built a program, with a worker or without.
CREATE TABLE ensue._processes (
    id text COLLATE "C" PRIMARY KEY,
    expires_at bigint NOT NULL,
    -- JSON.
    declared text NOT NULL
);

-- The event patterns that any release wants of a track, or once did.
CREATE TABLE ensue._wants (
    track bigint NOT NULL,
    -- Events up to this position may have been passed over before the pattern was wanted.
    starts_after bigint NOT NULL,
    -- NULL while it is wanted.
    ends_at bigint,
    declared_at bigint NOT NULL,
    pattern text COLLATE "C" NOT NULL,
    PRIMARY KEY (track, pattern, starts_after)
);

CREATE FUNCTION ensue._want() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO ensue._wants
    SELECT NEW.id, NEW.starts_after, NULL, NEW.started_at, pg_catalog.json_array_elements_text(NEW.events::json);
    RETURN NULL;
END $$;
CREATE TRIGGER _want AFTER INSERT ON ensue._tracks FOR EACH ROW EXECUTE FUNCTION ensue._want();
INSERT INTO ensue._wants
SELECT id, starts_after, NULL, ensue._now(), json_array_elements_text(events::json) FROM ensue._tracks;

-- The patterns that releases want of a reducer's version. A new generation starts with them.
CREATE TABLE ensue._version_wants (
    version bigint NOT NULL,
    declared_at bigint NOT NULL,
    reducer text COLLATE "C" NOT NULL,
    pattern text COLLATE "C" NOT NULL,
    PRIMARY KEY (reducer, version, pattern)
);
INSERT INTO ensue._version_wants
SELECT (v ->> 'number')::bigint, ensue._now(), o.name, json_array_elements_text(v -> 'events')
FROM ensue._observers o, json_array_elements(o.versions::json) v WHERE o.kind = 'reducer' ON CONFLICT DO NOTHING;

-- How a track's lanes find an event's key. Lanes that disagreed would each leave some events to the other.
CREATE TABLE ensue._keyings (track bigint PRIMARY KEY, keying text NOT NULL);

-- Workers ------------------------------------------------------------------------------------------------

-- `filters` and `stalls` are JSON. `migrations` is the last one that the worker's release of Ensue knows.
ALTER TABLE ensue._workers ADD filters text, ADD stalls text, ADD migrations bigint;

-- A worker of 0.1.0 would pass over the events that only another release wants. Without a heartbeat it gets no lane.
CREATE FUNCTION ensue._refuse_worker() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'a newer release of Ensue has migrated the database, so this worker takes no lanes; upgrade it';
END $$;
CREATE TRIGGER _refuse_worker BEFORE INSERT ON ensue._workers
FOR EACH ROW WHEN (NEW.migrations IS NULL) EXECUTE FUNCTION ensue._refuse_worker();
DELETE FROM ensue._workers;
UPDATE ensue._lanes SET worker = NULL, suspect = NULL, trouble = NULL, pace = 0, lease = lease + 1,
    checkpoints = checkpoints + 1;

-- Going back in time -------------------------------------------------------------------------------------

-- This changes with every start of a server, and with a restore into a running one.
-- A handler's transaction calls it under the application's search path, so each name has its schema.
CREATE FUNCTION ensue._location() RETURNS text LANGUAGE sql STABLE AS $$
    SELECT pg_catalog.concat(
        extract(epoch FROM pg_catalog.pg_postmaster_start_time()), ':', pg_catalog.pg_relation_filepath('ensue._events')
    )
$$;

-- Where the leases were given out. The table is unlogged, so a crash empties it even if the server does not start
-- anew. While it lacks the present location, commits may have been lost, and no lease holds.
CREATE UNLOGGED TABLE ensue._servers (location text PRIMARY KEY, since bigint NOT NULL);
INSERT INTO ensue._servers VALUES (ensue._location(), ensue._now());

-- Transaction ids mean nothing on another server, after a restore, or after a crash that lost the latest ones.
-- It ends in a colon while no lease holds.
CREATE OR REPLACE FUNCTION ensue._whereabouts() RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    -- A standby cannot read an unlogged table.
    IF pg_catalog.pg_is_in_recovery() THEN RETURN ensue._location() || ':'; END IF;
    RETURN pg_catalog.concat(
        ensue._location(), ':', (SELECT since FROM ensue._servers WHERE location = ensue._location())
    );
END $$;

-- Opens every transaction made under a lease. The shared lock lasts until that transaction ends, and a lane
-- changes hands only under the exclusive one, so a lease that holds here still holds at the commit.
-- The lock's first key spells "ensu".
CREATE OR REPLACE FUNCTION ensue._fence(_lane bigint, _lease bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_catalog.pg_advisory_xact_lock_shared(1701737333, _lane::int);
    IF NOT EXISTS (
        SELECT FROM ensue._leases, ensue._servers WHERE lane = _lane AND lease = _lease AND location = ensue._location()
    ) THEN
        RAISE 'the lease on lane % was taken by another worker', _lane USING ERRCODE = 'EN002';
    END IF;
END $$;

-- Opens a handler's transaction: its time-outs, its fence and its receipts, none of which may exist yet.
-- Every run pays for this, so it is a procedure, whose call needs no plan, and it takes one query.
-- The handler's timeout replaces all of the server's. The search path stays the application's, for the handler's SQL.
CREATE OR REPLACE PROCEDURE ensue._open_run(_lane bigint, _lease bigint, _millis text, _track bigint, _serials bigint[])
LANGUAGE plpgsql AS $$
DECLARE
    done pg_catalog.text := pg_catalog.concat(
        pg_catalog.set_config('statement_timeout', _millis, TRUE),
        pg_catalog.set_config('idle_in_transaction_session_timeout', _millis, TRUE),
        pg_catalog.set_config('lock_timeout', '0', TRUE),
        CASE WHEN pg_catalog.current_setting('transaction_timeout', TRUE) IS NOT NULL
            THEN pg_catalog.set_config('transaction_timeout', '0', TRUE) END,
        pg_catalog.pg_advisory_xact_lock_shared(1701737333, _lane::int)
    );
BEGIN
    INSERT INTO ensue._receipts
    SELECT _track, pg_catalog.unnest(_serials), FALSE FROM ensue._leases, ensue._servers
    WHERE lane = _lane AND lease = _lease AND location = ensue._location();
    IF NOT FOUND THEN PERFORM ensue._fence(_lane, _lease); END IF;
END $$;

CALL ensue._inherit_rights(
    '{ensue._declarations, ensue._processes, ensue._wants, ensue._version_wants, ensue._keyings, ensue._servers}',
    ARRAY[
        'ensue._inherit_rights'::regproc, 'ensue._want'::regproc, 'ensue._refuse_worker'::regproc,
        'ensue._location'::regproc, 'ensue._publish'::regproc
    ]::regprocedure[]
);
