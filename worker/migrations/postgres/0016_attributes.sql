-- `ensue.publish` takes further attributes, such as a trace's.

-- Checks an event's further attributes, and returns them as they are stored. Those that are null are left out.
-- Each variable's type names its schema, for the reason that `ensue._publish` gives.
CREATE FUNCTION ensue._attributes(_given jsonb, _caller text) RETURNS text LANGUAGE plpgsql STRICT
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stored pg_catalog.text;
    problem pg_catalog.text := 'attributes must be a JSON object';
BEGIN
    IF jsonb_typeof(_given) = 'null' THEN RETURN NULL; END IF;
    IF jsonb_typeof(_given) = 'object' THEN
        SELECT '{' || string_agg(to_jsonb(key)::text || ':' || value::text, ',') || '}', coalesce(min(CASE
            WHEN key COLLATE "C" !~ '^[a-z0-9]+$' THEN format(
                '%s is not an attribute: their names have only a-z and 0-9, and your own fields go inside data',
                to_jsonb(left(key, 40))
            )
            WHEN key IN (
                'specversion', 'id', 'source', 'type', 'subject', 'time', 'correlationid', 'causationid', 'data', 'timerrule'
            ) THEN format('%s cannot be given among the attributes', key)
            WHEN key = 'datacontenttype' AND (jsonb_typeof(value) <> 'string' OR value::text NOT LIKE '%/%')
                THEN 'datacontenttype must be a media type, such as application/json'
            WHEN key = 'dataschema' AND (jsonb_typeof(value) <> 'string' OR value = '""') THEN 'dataschema must be a URI'
            WHEN jsonb_typeof(value) IN ('string', 'boolean') THEN NULL
            WHEN value::text !~ '^-?[0-9]+$' OR value NOT BETWEEN '-2147483648' AND '2147483647'
                THEN format('the attribute %s must be a string, a boolean or a 32-bit integer', left(key, 40))
        END), CASE WHEN count(*) > 50 OR sum(octet_length(key) + octet_length(value::text)) > 8192
            THEN 'an event may have at most 50 further attributes, of 8192 bytes in all'
        END) INTO stored, problem FROM jsonb_each(_given) WHERE value <> 'null';
    END IF;
    IF problem IS NOT NULL THEN RAISE invalid_parameter_value USING MESSAGE = _caller || ': ' || problem; END IF;
    RETURN stored;
END $$;

-- Checks and stages one event that comes by SQL. `new_serial` is NULL for a duplicate.
-- Each variable's type names its schema, for the reason that `ensue._publish` gives.
CREATE FUNCTION ensue._append(
    type text, stream text, json_text text, INOUT id text, source text, sequence text, correlation_id text,
    causation_id text, expected_version bigint, attributes jsonb, OUT new_serial bigint
) LANGUAGE plpgsql AS $$
DECLARE
    now pg_catalog.int8 := ensue._now();
    problem pg_catalog.text;
    staged pg_catalog.record;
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
        causation_id, ensue._attributes(attributes, 'ensue.publish'), json_text, expected_version);
    IF staged.new_serial IS NULL AND staged.stream_version IS NOT NULL THEN
        RAISE 'ensue.publish: stream % is at version %, not the expected %',
            stream, staged.stream_version, expected_version USING ERRCODE = 'EN001';
    END IF;
    new_serial := staged.new_serial;
END $$;

-- Does the work of `ensue.publish`, with no rights of its own.
-- Each variable's type names its schema. A session compiles a function once, and a caller could have it do so under
-- a search path on which `text` is a domain of the caller's, whose check would later run as the owner.
DROP FUNCTION ensue._publish;
CREATE FUNCTION ensue._publish(
    type text, stream text, data_type regtype, json_text text, id text, source text, sequence text,
    correlation_id text, causation_id text, expected_version bigint, attributes jsonb DEFAULT NULL
) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    appended pg_catalog.record;
BEGIN
    IF data_type NOT IN ('text'::regtype, 'json'::regtype, 'jsonb'::regtype) THEN
        IF (SELECT typnamespace FROM pg_type WHERE oid = data_type) <> 'pg_catalog'::regnamespace THEN
            RAISE invalid_parameter_value USING MESSAGE = format(
                'ensue.publish: data has the type %s, which is not built in; cast it to text, json or jsonb', data_type
            );
        ELSIF data_type = 'boolean'::regtype THEN
            -- A boolean is written as `t` or `f`, and only its cast spells it as JSON does.
            json_text := json_text::boolean::text;
        ELSIF data_type = 'bpchar'::regtype THEN
            -- The padding of a `char(n)` is no part of its value.
            json_text := rtrim(json_text);
        END IF;
    END IF;
    appended := ensue._append(
        type, stream, json_text, id, source, sequence, correlation_id, causation_id, expected_version, attributes
    );
    RETURN appended.id;
END $$;

CALL ensue._inherit_rights(
    '{}', ARRAY['ensue._attributes'::regproc, 'ensue._append'::regproc, 'ensue._publish'::regproc]::regprocedure[]
);
-- The owner of `ensue.publish` must be able to call them, whoever runs this and whatever the default privileges are.
GRANT EXECUTE ON FUNCTION ensue._attributes, ensue._append, ensue._publish TO PUBLIC;

-- A function cannot gain a parameter, and a second one of the same name would make calls and grants ambiguous.
ALTER FUNCTION ensue.publish RENAME TO _publish_without_attributes;

-- Publishes one event in the caller's transaction, and returns its id.
-- It runs with its owner's rights, so that an application's role needs none on the tables.
--
-- The data is never cast, since a cast can be the caller's function. `concat` uses the type's output function, which
-- only a superuser can define. It is not PL/pgSQL, which runs the check of a domain over a row type as it takes the
-- argument, before any statement could refuse it. The `coalesce` gives a domain's base type.
CREATE FUNCTION ensue.publish(
    type text, stream text DEFAULT NULL, data anycompatible DEFAULT NULL::text,
    id text DEFAULT NULL, source text DEFAULT NULL, sequence text DEFAULT NULL,
    correlation_id text DEFAULT NULL, causation_id text DEFAULT NULL, expected_version bigint DEFAULT NULL,
    attributes jsonb DEFAULT NULL
) RETURNS text LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT ensue._publish(
        type, stream, pg_typeof(coalesce(data, NULL)), CASE WHEN num_nonnulls(data) = 1 THEN concat(data) END,
        id, source, sequence, correlation_id, causation_id, expected_version, attributes
    )
$$;

-- The new function gets the old one's owner, and exactly its grants.
DO $$
DECLARE
    command text;
BEGIN
    FOR command IN
        SELECT format(template, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END) FROM (
            SELECT 1, 'REVOKE ALL ON FUNCTION ensue.publish FROM %s', grantee
            FROM pg_proc, aclexplode(coalesce(proacl, acldefault('f', proowner))) WHERE oid = 'ensue.publish'::regproc
            UNION ALL
            SELECT 2, 'ALTER FUNCTION ensue.publish OWNER TO %s', proowner
            FROM pg_proc WHERE oid = 'ensue._publish_without_attributes'::regproc
            UNION ALL
            SELECT 3, concat('GRANT EXECUTE ON FUNCTION ensue.publish TO %s', CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END),
                grantee
            FROM pg_proc, aclexplode(coalesce(proacl, acldefault('f', proowner)))
            WHERE oid = 'ensue._publish_without_attributes'::regproc
        ) commands (step, template, grantee) ORDER BY step
    LOOP
        EXECUTE command;
    END LOOP;
    BEGIN
        DROP FUNCTION ensue._publish_without_attributes;
    EXCEPTION WHEN dependent_objects_still_exist THEN
        -- A view, a rule or a function of the application's is bound to the old function, and goes on calling it.
        NULL;
    END;
END $$;
