-- `ensue_publish` takes further attributes, such as a trace's. A view cannot gain a column, so it is made anew.

-- An INSERT into this view checks an event's further attributes.
CREATE VIEW ensue__attributes (given) AS SELECT NULL WHERE 0;

CREATE TRIGGER ensue__check_attributes INSTEAD OF INSERT ON ensue__attributes BEGIN
    SELECT CASE
        WHEN instr(CAST(NEW.given AS BLOB), x'00') OR NOT json_valid(NEW.given)
            THEN RAISE(ABORT, 'ensue_publish: attributes must be a JSON object')
        WHEN json_type(NEW.given) NOT IN ('object', 'null') THEN RAISE(ABORT, 'ensue_publish: attributes must be a JSON object')
        WHEN instr(replace(NEW.given, '\\', ''), '\u0000') THEN RAISE(ABORT, 'ensue_publish: attributes must have no NUL')
    END;
    SELECT CASE
        WHEN key = '' OR key GLOB '*[^a-z0-9]*' THEN RAISE(
            ABORT, 'ensue_publish: the names of attributes have only a-z and 0-9, and your own fields go inside data'
        )
        WHEN key IN (
            'specversion', 'id', 'source', 'type', 'subject', 'time', 'correlationid', 'causationid', 'data', 'timerrule'
        ) THEN RAISE(
            ABORT,
            'ensue_publish: specversion, id, source, type, subject, time, correlationid, causationid, data and timerrule cannot be given among the attributes'
        )
        WHEN key = 'datacontenttype' AND (type <> 'text' OR value NOT LIKE '%/%')
            THEN RAISE(ABORT, 'ensue_publish: datacontenttype must be a media type, such as application/json')
        WHEN key = 'dataschema' AND (type <> 'text' OR value = '') THEN RAISE(ABORT, 'ensue_publish: dataschema must be a URI')
        WHEN type IN ('text', 'true', 'false') THEN NULL
        WHEN type <> 'integer' OR value NOT BETWEEN -2147483648 AND 2147483647
            THEN RAISE(ABORT, 'ensue_publish: an attribute must be a string, a boolean or a 32-bit integer')
    END FROM json_each(NEW.given) WHERE type <> 'null';
    SELECT RAISE(ABORT, 'ensue_publish: an event may have at most 50 further attributes, of 8192 bytes in all')
    FROM (
        SELECT count(*) AS given, sum(length(key) + length(CAST(json_quote(value) AS BLOB))) AS bytes
        FROM json_each(NEW.given) WHERE type <> 'null'
    ) WHERE given > 50 OR bytes > 8192;
END;

-- An INSERT into this view publishes an event in the caller's transaction.
DROP VIEW ensue_publish;
CREATE VIEW ensue_publish (
    type, stream, data, id, source, sequence, correlation_id, causation_id, expected_version, attributes
) AS SELECT NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL WHERE 0;

CREATE TRIGGER ensue__publish INSTEAD OF INSERT ON ensue_publish
WHEN NOT EXISTS (
    SELECT 1 FROM ensue__events WHERE id = CAST(NEW.id AS TEXT)
        AND source = coalesce(CAST(NEW.source AS TEXT), 'ensue') AND sequence = coalesce(NEW.sequence, 'main')
)
BEGIN
    SELECT CASE
        WHEN NEW.type IS NULL THEN RAISE(ABORT, 'ensue_publish: type is required')
        WHEN length(CAST(NEW.type AS BLOB)) NOT BETWEEN 1 AND 1000
            THEN RAISE(ABORT, 'ensue_publish: type must be 1 to 1000 bytes long')
        WHEN length(CAST(NEW.stream AS BLOB)) NOT BETWEEN 1 AND 1000
            THEN RAISE(ABORT, 'ensue_publish: stream must be 1 to 1000 bytes long, or NULL')
        WHEN length(CAST(NEW.id AS BLOB)) NOT BETWEEN 1 AND 1000
            THEN RAISE(ABORT, 'ensue_publish: id must be 1 to 1000 bytes long')
        WHEN length(CAST(NEW.source AS BLOB)) NOT BETWEEN 1 AND 1000
            THEN RAISE(ABORT, 'ensue_publish: source must be 1 to 1000 bytes long')
        WHEN length(CAST(NEW.correlation_id AS BLOB)) NOT BETWEEN 1 AND 1000
            THEN RAISE(ABORT, 'ensue_publish: correlation_id must be 1 to 1000 bytes long')
        WHEN length(CAST(NEW.causation_id AS BLOB)) NOT BETWEEN 1 AND 1000
            THEN RAISE(ABORT, 'ensue_publish: causation_id must be 1 to 1000 bytes long')
        WHEN instr(CAST(texts AS BLOB), x'00') OR texts GLOB '*[' || char(1, 45, 31, 127) || ']*'
            THEN RAISE(ABORT, 'ensue_publish: type, stream, source and ids must have no control characters')
        WHEN typeof(NEW.sequence) = 'blob' OR NEW.sequence NOT GLOB '[a-z]*' OR NEW.sequence GLOB '*[^a-z0-9_-]*'
            OR length(NEW.sequence) > 48
            THEN RAISE(ABORT, 'ensue_publish: sequence must start with a-z and go on with up to 47 of a-z, 0-9, - and _')
        WHEN length(CAST(NEW.data AS BLOB)) > (SELECT value FROM ensue__settings WHERE name = 'max_event_size')
            THEN RAISE(ABORT, 'ensue_publish: data may be at most 1 MiB, or what max_event_size is set to')
        WHEN NEW.data IS NOT NULL AND (instr(CAST(NEW.data AS BLOB), x'00') OR NOT json_valid(CAST(NEW.data AS TEXT)))
            THEN RAISE(ABORT, 'ensue_publish: data must be JSON, nested at most 64 levels deep')
        WHEN length(CAST(NEW.data AS TEXT)) - length(replace(replace(NEW.data, '[', ''), '{', '')) > 64 AND EXISTS (
            WITH RECURSIVE levels (inside, depth) AS (
                SELECT CAST(NEW.data AS TEXT), 1
                UNION ALL
                SELECT part.value, depth + 1 FROM levels, json_each(inside) part WHERE part.type IN ('array', 'object')
            )
            SELECT 1 FROM levels WHERE depth > 64
        ) THEN RAISE(ABORT, 'ensue_publish: data may be nested at most 64 levels deep')
        WHEN NEW.expected_version IS NOT NULL AND NEW.stream IS NULL
            THEN RAISE(ABORT, 'ensue_publish: expected_version needs a stream')
        WHEN CAST(NEW.expected_version AS INTEGER) <> coalesce((
            SELECT version FROM ensue__streams
            WHERE sequence = coalesce(NEW.sequence, 'main') AND stream = CAST(NEW.stream AS TEXT)
        ), 0) THEN RAISE(ABORT, 'ensue_publish: the stream is not at the expected version')
    END
    FROM (
        SELECT NEW.type || coalesce(NEW.stream, '') || coalesce(NEW.id, '') || coalesce(NEW.source, '')
            || coalesce(NEW.correlation_id, '') || coalesce(NEW.causation_id, '') AS texts
    );

    INSERT INTO ensue__attributes SELECT CAST(NEW.attributes AS TEXT) WHERE NEW.attributes IS NOT NULL;

    INSERT INTO ensue__sequences (name, head) VALUES (coalesce(NEW.sequence, 'main'), 1)
    ON CONFLICT (name) DO UPDATE SET head = head + 1;

    INSERT INTO ensue__streams SELECT coalesce(NEW.sequence, 'main'), CAST(NEW.stream AS TEXT), 1
    WHERE NEW.stream IS NOT NULL
    ON CONFLICT (sequence, stream) DO UPDATE SET version = version + 1;

    INSERT INTO ensue__events (
        position, version, time, recorded_at, sequence, source, id, type, stream,
        correlation_id, causation_id, attributes, data
    )
    SELECT
        head,
        (SELECT version FROM ensue__streams WHERE sequence = name AND stream = CAST(NEW.stream AS TEXT)),
        millis * 1000,
        millis * 1000,
        name,
        coalesce(CAST(NEW.source AS TEXT), 'ensue'),
        -- A version 7 UUID: ids in time order keep inserts at one end of the index.
        coalesce(CAST(NEW.id AS TEXT), printf(
            '%08x-%04x-7%03x-%04x-%012x',
            millis >> 16, millis & 65535, random() & 4095, 32768 | (random() & 16383), random() & 281474976710655
        )),
        CAST(NEW.type AS TEXT),
        CAST(NEW.stream AS TEXT),
        nullif(CAST(NEW.correlation_id AS TEXT), CAST(NEW.id AS TEXT)),
        CAST(NEW.causation_id AS TEXT),
        -- A patch leaves out the attributes that are null.
        nullif(json_patch('{}', nullif(CAST(NEW.attributes AS TEXT), 'null')), '{}'),
        CAST(NEW.data AS TEXT)
    FROM ensue__sequences, (SELECT CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER) AS millis)
    WHERE name = coalesce(NEW.sequence, 'main');
END;

-- SQLite does not say in which order a view's triggers run. That does not matter here, since the error undoes the whole
-- statement. The message cannot name the guard, because before SQLite 3.47 it must be a constant.
CREATE TRIGGER ensue__refuse_unguarded INSTEAD OF INSERT ON ensue_publish
WHEN EXISTS (
    SELECT 1 FROM ensue__guards
    WHERE sequence = coalesce(NEW.sequence, 'main') AND is_strict
        AND pattern IN (CAST(NEW.type AS TEXT), substr(CAST(NEW.type AS TEXT), 1, length(pattern) - 1) || '*')
)
BEGIN
    SELECT RAISE(ABORT, 'ensue_publish: this type must pass a guard, which cannot run on an event from SQL; publish it from a program that has the guard. `ensue status` lists the guards. If one is no longer deployed, lift it with `ensue forget NAME`');
END;
