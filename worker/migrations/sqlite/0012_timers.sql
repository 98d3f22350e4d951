-- Timers and schedules. PostgreSQL's migration explains the columns.

-- A count that goes up when workers should look at something other than the log. PostgreSQL needs none, since its
-- snapshot tells a worker whether anything has been committed.
CREATE TABLE ensue__hints (count INTEGER NOT NULL);
INSERT INTO ensue__hints VALUES (0);

CREATE TABLE ensue__timers (
    serial INTEGER PRIMARY KEY AUTOINCREMENT,
    rule INTEGER NOT NULL,
    due_at INTEGER NOT NULL,
    latest INTEGER,
    started_at INTEGER,
    set_at INTEGER NOT NULL,
    replacements INTEGER NOT NULL DEFAULT 0,
    time INTEGER,
    name TEXT,
    sequence TEXT NOT NULL,
    source TEXT NOT NULL,
    id TEXT NOT NULL,
    type TEXT NOT NULL,
    stream TEXT,
    correlation_id TEXT,
    causation_id TEXT,
    attributes TEXT,
    data TEXT
);
CREATE INDEX ensue__timers_by_time ON ensue__timers (rule, due_at);
CREATE UNIQUE INDEX ensue__timers_by_name ON ensue__timers (name) WHERE name IS NOT NULL;
CREATE INDEX ensue__timers_by_stream ON ensue__timers (stream, sequence, due_at) WHERE stream IS NOT NULL;

-- A SELECT from this view gives the timers that applications have set, and an INSERT sets one. The view
-- `ensue_schedule` passes both on to it. That view is not made here, because a reducer may have its name.
CREATE VIEW ensue__schedule (
    type, stream, data, at, after, timer, keep_earlier, latest, id, source, sequence, correlation_id, causation_id
) AS SELECT
    type, stream, data, strftime('%Y-%m-%d %H:%M:%f', due_at / 1000000.0, 'unixepoch'), NULL, name, NULL,
    strftime('%Y-%m-%d %H:%M:%f', latest / 1000000.0, 'unixepoch'), id, source, sequence, correlation_id, causation_id
FROM ensue__timers WHERE rule = 0;

CREATE TRIGGER ensue__set_timer INSTEAD OF INSERT ON ensue__schedule BEGIN
    SELECT CASE
        WHEN length(CAST(NEW.timer AS BLOB)) NOT BETWEEN 1 AND 1000
            THEN RAISE(ABORT, 'ensue_schedule: timer must be 1 to 1000 bytes long')
        WHEN instr(CAST(NEW.timer AS BLOB), x'00') OR CAST(NEW.timer AS TEXT) GLOB '*[' || char(1, 45, 31, 127) || ']*'
            THEN RAISE(ABORT, 'ensue_schedule: timer must have no control characters')
        WHEN (NEW.at IS NULL) = (NEW.after IS NULL) THEN RAISE(ABORT, 'ensue_schedule: give either at or after')
        WHEN CAST(NEW.after AS NUMERIC) <> NEW.after
            THEN RAISE(ABORT, 'ensue_schedule: after must be a number of seconds')
        WHEN NEW.keep_earlier NOT IN (0, 1) THEN RAISE(ABORT, 'ensue_schedule: keep_earlier must be 0 or 1')
        WHEN NEW.timer IS NULL AND (NEW.keep_earlier OR NEW.latest IS NOT NULL) THEN RAISE(
            ABORT, 'ensue_schedule: keep_earlier and latest are for replacing a timer, so give it a name with timer'
        )
        WHEN NEW.type IS NULL THEN RAISE(ABORT, 'ensue_schedule: type is required')
        WHEN length(CAST(NEW.type AS BLOB)) NOT BETWEEN 1 AND 1000
            THEN RAISE(ABORT, 'ensue_schedule: type must be 1 to 1000 bytes long')
        WHEN length(CAST(NEW.stream AS BLOB)) NOT BETWEEN 1 AND 1000
            THEN RAISE(ABORT, 'ensue_schedule: stream must be 1 to 1000 bytes long, or NULL')
        WHEN length(CAST(NEW.id AS BLOB)) NOT BETWEEN 1 AND 1000
            THEN RAISE(ABORT, 'ensue_schedule: id must be 1 to 1000 bytes long')
        WHEN length(CAST(NEW.source AS BLOB)) NOT BETWEEN 1 AND 1000
            THEN RAISE(ABORT, 'ensue_schedule: source must be 1 to 1000 bytes long')
        WHEN length(CAST(NEW.correlation_id AS BLOB)) NOT BETWEEN 1 AND 1000
            THEN RAISE(ABORT, 'ensue_schedule: correlation_id must be 1 to 1000 bytes long')
        WHEN length(CAST(NEW.causation_id AS BLOB)) NOT BETWEEN 1 AND 1000
            THEN RAISE(ABORT, 'ensue_schedule: causation_id must be 1 to 1000 bytes long')
        WHEN instr(CAST(texts AS BLOB), x'00') OR texts GLOB '*[' || char(1, 45, 31, 127) || ']*'
            THEN RAISE(ABORT, 'ensue_schedule: type, stream, source and ids must have no control characters')
        WHEN typeof(NEW.sequence) = 'blob' OR NEW.sequence NOT GLOB '[a-z]*' OR NEW.sequence GLOB '*[^a-z0-9_-]*'
            OR length(NEW.sequence) > 48
            THEN RAISE(ABORT, 'ensue_schedule: sequence must start with a-z and go on with up to 47 of a-z, 0-9, - and _')
        WHEN length(CAST(NEW.data AS BLOB)) > (SELECT value FROM ensue__settings WHERE name = 'max_event_size')
            THEN RAISE(ABORT, 'ensue_schedule: data may be at most 1 MiB, or what max_event_size is set to')
        WHEN NEW.data IS NOT NULL AND (instr(CAST(NEW.data AS BLOB), x'00') OR NOT json_valid(CAST(NEW.data AS TEXT)))
            THEN RAISE(ABORT, 'ensue_schedule: data must be JSON, nested at most 64 levels deep')
        WHEN length(CAST(NEW.data AS TEXT)) - length(replace(replace(NEW.data, '[', ''), '{', '')) > 64 AND EXISTS (
            WITH RECURSIVE levels (inside, depth) AS (
                SELECT CAST(NEW.data AS TEXT), 1
                UNION ALL
                SELECT part.value, depth + 1 FROM levels, json_each(inside) part WHERE part.type IN ('array', 'object')
            )
            SELECT 1 FROM levels WHERE depth > 64
        ) THEN RAISE(ABORT, 'ensue_schedule: data may be nested at most 64 levels deep')
    END
    FROM (
        SELECT NEW.type || coalesce(NEW.stream, '') || coalesce(NEW.id, '') || coalesce(NEW.source, '')
            || coalesce(NEW.correlation_id, '') || coalesce(NEW.causation_id, '') AS texts
    );

    INSERT INTO ensue__timers (
        rule, due_at, latest, set_at, name, sequence, source, id, type, stream, correlation_id, causation_id, data
    )
    SELECT
        0,
        due_at,
        latest,
        millis * 1000,
        CAST(NEW.timer AS TEXT),
        coalesce(NEW.sequence, 'main'),
        coalesce(CAST(NEW.source AS TEXT), 'ensue'),
        coalesce(CAST(NEW.id AS TEXT), printf(
            '%08x-%04x-7%03x-%04x-%012x',
            millis >> 16, millis & 65535, random() & 4095, 32768 | (random() & 16383), random() & 281474976710655
        )),
        CAST(NEW.type AS TEXT),
        CAST(NEW.stream AS TEXT),
        CAST(NEW.correlation_id AS TEXT),
        CAST(NEW.causation_id AS TEXT),
        CAST(NEW.data AS TEXT)
    FROM (
        -- Each time that was given is one row here. The timer is due at the earliest of them.
        SELECT max(millis) AS millis, max(CASE WHEN part = 'latest' THEN micros END) AS latest, min(CASE
            WHEN micros IS NULL THEN RAISE(
                ABORT, 'ensue_schedule: a time must be a real date and time, like 2026-01-31 09:30:00 or 2026-01-31T10:30:00+01:00'
            )
            WHEN micros NOT BETWEEN -62135596800000000 AND 253402300799999999
                THEN RAISE(ABORT, 'ensue_schedule: a time must be in the years 1 to 9999')
            ELSE micros
        END) AS due_at
        FROM (
            SELECT part, millis, CASE
                -- SQLite's clock is cut to milliseconds, so a delay counts from the end of the present one.
                WHEN part = 'after' THEN millis * 1000 + 999 * (given + 0 > 0) + CAST(round(given * 1000000) AS INTEGER)
                -- SQLite would take a number for a Julian day, and February 30 for a day in March.
                WHEN date(substr(given, 1, 10), '+0 days') IS NOT substr(given, 1, 10) THEN NULL
                -- SQLite keeps only milliseconds, so a fraction stays out of its arithmetic.
                WHEN substr(given, 20, 1) = '.'
                    THEN strftime('%s', substr(given, 1, 19) || ltrim(substr(given, 21), '0123456789')) * 1000000
                        + CAST(round(CAST(substr(given, 20) AS REAL) * 1000000) AS INTEGER)
                ELSE strftime('%s', given) * 1000000
            END AS micros
            FROM (
                -- Ruby writes a zone as UTC or as +0100, and SQLite reads only Z and +01:00.
                SELECT part, CASE
                    WHEN part = 'after' THEN written
                    WHEN written GLOB '*:??*[+-][0-9][0-9][0-9][0-9]'
                        THEN substr(written, 1, length(written) - 2) || ':' || substr(written, -2)
                    ELSE replace(written, ' UTC', 'Z')
                END AS given
                FROM (
                    SELECT 'at' AS part, CAST(NEW.at AS TEXT) AS written
                    UNION ALL SELECT 'latest', CAST(NEW.latest AS TEXT)
                    UNION ALL SELECT 'after', NEW.after
                )
            ), (SELECT CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER) AS millis)
            WHERE given IS NOT NULL
        )
    )
    WHERE TRUE
    ON CONFLICT (name) WHERE name IS NOT NULL DO UPDATE SET
        due_at = CASE
            WHEN NEW.keep_earlier AND due_at < excluded.due_at THEN due_at
            WHEN excluded.latest IS NOT NULL AND latest < excluded.due_at THEN latest
            ELSE excluded.due_at
        END,
        latest = CASE WHEN latest < excluded.latest THEN latest ELSE excluded.latest END,
        replacements = replacements + 1, time = NULL, sequence = excluded.sequence, source = excluded.source,
        id = excluded.id, type = excluded.type, stream = excluded.stream, correlation_id = excluded.correlation_id,
        causation_id = excluded.causation_id, attributes = NULL, data = excluded.data;

    UPDATE ensue__hints SET count = count + 1;
END;

-- An INSERT into this view cancels a timer. The view `ensue_cancel` passes one on to it.
CREATE VIEW ensue__cancel (timer) AS SELECT NULL WHERE 0;

CREATE TRIGGER ensue__cancel_timer INSTEAD OF INSERT ON ensue__cancel BEGIN
    SELECT CASE
        WHEN NEW.timer IS NULL THEN RAISE(ABORT, 'ensue_cancel: timer is required')
        WHEN length(CAST(NEW.timer AS BLOB)) NOT BETWEEN 1 AND 1000
            THEN RAISE(ABORT, 'ensue_cancel: timer must be 1 to 1000 bytes long')
    END;
    DELETE FROM ensue__timers WHERE name = CAST(NEW.timer AS TEXT);
END;

CREATE TABLE ensue__schedules (
    track INTEGER PRIMARY KEY,
    next_tick INTEGER,
    changed_at INTEGER,
    last_tick INTEGER,
    published INTEGER NOT NULL DEFAULT 0,
    skipped INTEGER NOT NULL DEFAULT 0,
    last_skip TEXT
);
