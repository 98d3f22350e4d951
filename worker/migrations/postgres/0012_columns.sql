-- The functions behind the typed columns of reducers' views. Each gives NULL for a value that does not fit, and never
-- raises an error, so no model can fail a reader's query or the build of an index. They test a value before they
-- convert it, because catching an error takes a subtransaction, which a parallel query cannot have.
--
-- A body that follows RETURN is parsed here, once. So it does not depend on the search path or the settings of a
-- reader, or of a restore. Indexes hold these functions' results, so a later migration must not change what they give.

-- Returns the JSON with each string emptied, so that no text in a string is taken for a bracket or a number.
CREATE FUNCTION ensue._without_strings(document text) RETURNS text LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN regexp_replace(replace(replace(document, E'\\\\', ''), E'\\"', ''), '"[^"]*"', '""', 'g');

-- Returns how many levels of arrays and objects the JSON has. The depth peaks just before a closing bracket.
CREATE FUNCTION ensue._depth(document text) RETURNS bigint LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN (
    SELECT max(depth) FROM (
        SELECT sum(length(part) - length(replace(part, '[', ''))) OVER (ORDER BY n) - (n - 1) AS depth
        FROM string_to_table(translate(ensue._without_strings(document), '{}', '[]'), ']')
            WITH ORDINALITY AS parts (part, n)
    ) depths
);

-- Returns the model, or NULL if PostgreSQL could not look into it. The type `json` stores any \u escape, but `->` fails
-- on a NUL, on half of a surrogate pair, and on a character that the database's encoding lacks, wherever they are. The
-- limit on depth is SQLite's, and is well within PostgreSQL's stack.
CREATE FUNCTION ensue._checked(model json) RETURNS json LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN CASE
    WHEN CASE
        WHEN strpos(model::text, E'\\u') = 0 THEN FALSE
        WHEN getdatabaseencoding() = 'UTF8' THEN
            regexp_replace(replace(model::text, E'\\\\', '_'), E'\\\\ud[89ab]..\\\\ud[c-f]', '', 'gi')
                ~* E'\\\\u(0000|d[89a-f])'
        ELSE replace(model::text, E'\\\\', '_') ~ E'\\\\u(0000|(?!00[0-7]))'
    END THEN NULL
    -- Few models have enough brackets for their depth to need measuring.
    WHEN octet_length(model::text) - octet_length(replace(replace(model::text, '[', ''), '{', '')) <= 1000 THEN model
    WHEN ensue._depth(model::text) <= 1000 THEN model
END;

-- Gives what `_checked` gives. PostgreSQL inlines this function, so a short model with no escape costs no call.
CREATE FUNCTION ensue._readable(model json) RETURNS json LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE
    WHEN octet_length(model::text) <= 2000 AND strpos(model::text, E'\\u') = 0 THEN model ELSE ensue._checked(model)
END;

CREATE FUNCTION ensue._as_text(value json) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN json_typeof(value) = 'string' THEN value #>> '{}' END;

-- This one is for an indexed column, since PostgreSQL refuses a row whose index entry is too long.
CREATE FUNCTION ensue._as_short_text(value json) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN json_typeof(value) = 'string' AND octet_length(value #>> '{}') <= 2000 THEN value #>> '{}' END;

-- The limits on the length and the exponent keep a number within the range of SQLite's floats.
CREATE FUNCTION ensue._as_numeric(value json) RETURNS numeric LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE
    WHEN value::text !~ '^"?-?(0|[1-9][0-9]*)([.][0-9]+)?([eE][-+]?[0-9][0-9]?)?"?$' THEN NULL
    WHEN length(btrim(value::text, '"')) <= 200 THEN btrim(value::text, '"')::numeric
END;

CREATE FUNCTION ensue._as_integer(value json) RETURNS bigint LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE
    WHEN value::text !~ '^"?(0|-?[1-9][0-9]{0,18})([.]0+)?"?$' THEN NULL
    WHEN split_part(btrim(value::text, '"'), '.', 1)::numeric BETWEEN -9223372036854775808 AND 9223372036854775807
        THEN split_part(btrim(value::text, '"'), '.', 1)::bigint
END;

CREATE FUNCTION ensue._as_boolean(value json) RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE value::text WHEN 'true' THEN TRUE WHEN 'false' THEN FALSE END;

-- A cast from text would depend on the session's DateStyle, so the date is made from its parts.
CREATE FUNCTION ensue._parse_date(written text) RETURNS date LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE
    WHEN written !~ '^[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])$' OR left(written, 4) = '0000' THEN NULL
    WHEN right(written, 2)::int = extract(
        day FROM make_date(left(written, 4)::int, substr(written, 6, 2)::int, 1) + (right(written, 2)::int - 1)
    ) THEN make_date(left(written, 4)::int, substr(written, 6, 2)::int, right(written, 2)::int)
END;

CREATE FUNCTION ensue._as_date(value json) RETURNS date LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ensue._parse_date(value #>> '{}');

-- Returns a time with an offset as the time in UTC. Digits beyond the microsecond are cut off, as they are on SQLite.
CREATE FUNCTION ensue._parse_time(written text) RETURNS timestamp LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE
    WHEN written ~ '^.{10}[T ]([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]+)?(Z|[-+](0[0-9]|1[0-4]):[0-5][0-9])$'
    THEN ensue._parse_date(left(written, 10))
        + left(substr(written, 12, length(written) - CASE right(written, 1) WHEN 'Z' THEN 12 ELSE 17 END), 15)::time
        - CASE right(written, 1) WHEN 'Z' THEN interval '0' ELSE make_interval(
            hours => left(right(written, 6), 3)::int, mins => (left(right(written, 6), 1) || right(written, 2))::int
        ) END
END;

-- An offset can move a time out of the years that clients can represent.
CREATE FUNCTION ensue._instant(utc timestamp) RETURNS timestamptz LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN utc >= '0001-01-01' AND utc < '10000-01-01' THEN utc AT TIME ZONE interval '0' END;

CREATE FUNCTION ensue._as_timestamp(value json) RETURNS timestamptz LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ensue._instant(ensue._parse_time(value #>> '{}'));

-- The type `jsonb` holds each number as a `numeric`, and refuses one that is out of that range.
CREATE FUNCTION ensue._as_jsonb(value json) RETURNS jsonb LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE
    WHEN json_typeof(value) = 'null' THEN NULL
    WHEN value::text !~ '[0-9][eE][-+]?[0-9]{4}|[0-9]{201}' THEN value::jsonb
    WHEN ensue._without_strings(value::text) !~ '[0-9][eE][-+]?[0-9]{4}|[0-9]{201}' THEN value::jsonb
END;

-- Gives a view a query whose columns have other types, which CREATE OR REPLACE VIEW refuses. The view is dropped and
-- made again, with the owner, grants, options and comments that it had. If anything depends on it, the drop fails.
CREATE PROCEDURE ensue._recreate_view(_view regclass, _query text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    full_name text := _view::text;
    restoring text[];
    command text;
BEGIN
    WITH parts (column_name, rights, remark) AS (
        SELECT NULL, coalesce(relacl, acldefault('r', relowner)), obj_description(oid, 'pg_class')
        FROM pg_class WHERE oid = _view
        UNION ALL
        SELECT quote_ident(attname), attacl, col_description(_view, attnum) FROM pg_attribute WHERE attrelid = _view
    )
    SELECT ARRAY(
        SELECT format('ALTER VIEW %s OWNER TO %s', full_name, relowner::regrole) FROM pg_class WHERE oid = _view
    ) || ARRAY(
        SELECT format('ALTER VIEW %s SET (%s)', full_name, unnest(reloptions)) FROM pg_class WHERE oid = _view
    ) || ARRAY(
        SELECT format(
            'GRANT %s %s ON %s TO %s %s', privilege_type, '(' || column_name || ')', full_name,
            CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
            CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END
        ) FROM parts, aclexplode(rights)
    ) || ARRAY(
        SELECT format(
            'COMMENT ON %s IS %L', coalesce('COLUMN ' || full_name || '.' || column_name, 'VIEW ' || full_name), remark
        ) FROM parts WHERE remark IS NOT NULL
    ) INTO restoring;

    EXECUTE format('DROP VIEW %s', full_name);
    EXECUTE format('CREATE VIEW %s AS %s', full_name, _query);
    -- Default privileges may have given the new view grants that the old one did not have.
    FOR command IN
        SELECT DISTINCT format(
            'REVOKE ALL ON %s FROM %s', full_name, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
        ) FROM pg_class, aclexplode(relacl) WHERE oid = full_name::regclass
    LOOP
        EXECUTE command;
    END LOOP;
    FOREACH command IN ARRAY restoring LOOP
        EXECUTE command;
    END LOOP;
END $$;

CALL ensue._inherit_rights('{}', '{
    ensue._without_strings(text), ensue._depth(text), ensue._checked(json), ensue._readable(json), ensue._as_text(json),
    ensue._as_short_text(json), ensue._as_numeric(json), ensue._as_integer(json), ensue._as_boolean(json),
    ensue._parse_date(text), ensue._as_date(json), ensue._parse_time(text), ensue._instant(timestamp),
    ensue._as_timestamp(json), ensue._as_jsonb(json), "ensue._recreate_view(regclass, text)"
}');

-- A view's functions run with its reader's rights, and a reader should need no grant but SELECT. They read no table.
GRANT EXECUTE ON FUNCTION
    ensue._without_strings, ensue._depth, ensue._checked, ensue._readable, ensue._as_text, ensue._as_short_text,
    ensue._as_numeric, ensue._as_integer, ensue._as_boolean, ensue._parse_date, ensue._as_date, ensue._parse_time,
    ensue._instant, ensue._as_timestamp, ensue._as_jsonb
TO PUBLIC;
