-- `ensue.publish` runs with its owner's rights, so none of its caller's code may run inside it.

-- Does the work of `ensue.publish`, with no rights of its own.
-- Each variable's type names its schema. A session compiles a function once, and a caller could have it do so under
-- a search path on which `text` is a domain of the caller's, whose check would later run as the owner.
CREATE FUNCTION ensue._publish(
    type text, stream text, data_type regtype, json_text text, id text, source text, sequence text,
    correlation_id text, causation_id text, expected_version bigint
) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    now pg_catalog.int8 := ensue._now();
    problem pg_catalog.text;
    staged pg_catalog.record;
BEGIN
    IF data_type NOT IN ('text'::regtype, 'json'::regtype, 'jsonb'::regtype) THEN
        IF (SELECT typnamespace FROM pg_type WHERE oid = data_type) <> 'pg_catalog'::regnamespace THEN
            problem := format('data has the type %s, which is not built in; cast it to text, json or jsonb', data_type);
        ELSIF data_type = 'boolean'::regtype THEN
            -- A boolean is written as `t` or `f`, and only its cast spells it as JSON does.
            json_text := json_text::boolean::text;
        ELSIF data_type = 'bpchar'::regtype THEN
            -- The padding of a `char(n)` is no part of its value.
            json_text := rtrim(json_text);
        END IF;
    END IF;

    -- A version 7 UUID: ids in time order keep inserts at one end of the index.
    id := coalesce(id, (lpad(to_hex(now / 1000), 12, '0') || '7' || substr(gen_random_uuid()::text, 16))::uuid::text);
    source := coalesce(source, 'ensue');
    sequence := coalesce(sequence, 'main');

    problem := CASE
        WHEN problem IS NOT NULL THEN problem
        WHEN type IS NULL THEN 'type is required'
        WHEN octet_length(type) NOT BETWEEN 1 AND 1000 THEN 'type must be 1 to 1000 bytes long'
        WHEN octet_length(stream) NOT BETWEEN 1 AND 1000 THEN 'stream must be 1 to 1000 bytes long, or NULL'
        WHEN octet_length(id) NOT BETWEEN 1 AND 1000 THEN 'id must be 1 to 1000 bytes long'
        WHEN octet_length(source) NOT BETWEEN 1 AND 1000 THEN 'source must be 1 to 1000 bytes long'
        WHEN octet_length(correlation_id) NOT BETWEEN 1 AND 1000 THEN 'correlation_id must be 1 to 1000 bytes long'
        WHEN octet_length(causation_id) NOT BETWEEN 1 AND 1000 THEN 'causation_id must be 1 to 1000 bytes long'
        WHEN concat(type, stream, id, source, correlation_id, causation_id) ~ E'[\\x01-\\x1f\\x7f]'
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
-- The owner of `ensue.publish` must be able to call it, whoever runs this and whatever the default privileges are.
GRANT EXECUTE ON FUNCTION ensue._publish TO PUBLIC;

-- Publishes one event in the caller's transaction, and returns its id.
-- It runs with its owner's rights, so that an application's role needs none on the tables.
--
-- The data is never cast, since a cast can be the caller's function. `concat` uses the type's output function, which
-- only a superuser can define. It is not PL/pgSQL, which runs the check of a domain over a row type as it takes the
-- argument, before any statement could refuse it. The `coalesce` gives a domain's base type.
CREATE OR REPLACE FUNCTION ensue.publish(
    type text, stream text DEFAULT NULL, data anycompatible DEFAULT NULL::text,
    id text DEFAULT NULL, source text DEFAULT NULL, sequence text DEFAULT NULL,
    correlation_id text DEFAULT NULL, causation_id text DEFAULT NULL, expected_version bigint DEFAULT NULL
) RETURNS text LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT ensue._publish(
        type, stream, pg_typeof(coalesce(data, NULL)), CASE WHEN num_nonnulls(data) = 1 THEN concat(data) END,
        id, source, sequence, correlation_id, causation_id, expected_version
    )
$$;
