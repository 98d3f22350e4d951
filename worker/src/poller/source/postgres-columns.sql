SELECT a.attname::text, format_type(base.type, base.modifier), (
    SELECT k.place::text FROM pg_constraint c, unnest(c.conkey) WITH ORDINALITY k (number, place)
    WHERE c.conrelid = a.attrelid AND c.contype = 'p' AND k.number = a.attnum
), json_build_object(
    'is_not_null', a.attnotnull,
    'schema', (SELECT nspname FROM pg_namespace WHERE oid = t.relnamespace),
    'is_denied', NOT has_column_privilege(a.attrelid, a.attnum, 'SELECT'),
    'charset', nullif(getdatabaseencoding(), 'UTF8'),
    -- A domain over an enum has no operators.
    'needs_cast', y.typtype = 'e' AND y.oid <> a.atttypid,
    'closed_schema', (SELECT nspname FROM pg_namespace WHERE oid = y.typnamespace AND NOT has_schema_privilege(oid, 'USAGE')),
    -- ORDER BY always takes the type's default operator class, while `>` is whatever the search path finds.
    'operators', (
        SELECT json_agg(format('OPERATOR(%I.%s)', n.nspname, o.oprname) ORDER BY m.amopstrategy)
        FROM pg_opclass c
        JOIN pg_am ON pg_am.oid = c.opcmethod AND amname = 'btree'
        JOIN pg_amop m ON m.amopfamily = c.opcfamily AND m.amoplefttype = y.oid AND m.amoprighttype = y.oid
        JOIN pg_operator o ON o.oid = m.amopopr
        JOIN pg_namespace n ON n.oid = o.oprnamespace
        WHERE y.typnamespace <> 'pg_catalog'::regnamespace AND c.opcintype = y.oid AND c.opcdefault AND m.amopstrategy >= 3
        HAVING bool_or(NOT pg_operator_is_visible(o.oid) OR o.oprname NOT IN ('=', '>=', '>'))
    )
)::text, CASE WHEN t.relkind IN ('r', 'p', 'm') THEN '' END
FROM pg_attribute a
JOIN pg_class t ON t.oid = a.attrelid
-- A domain counts as the type that it is over.
CROSS JOIN LATERAL (
    WITH RECURSIVE layer (type, modifier, depth) AS (
        SELECT a.atttypid, a.atttypmod, 0
        UNION ALL
        SELECT d.typbasetype, d.typtypmod, depth + 1 FROM layer JOIN pg_type d ON d.oid = layer.type AND d.typtype = 'd'
    )
    SELECT type, modifier FROM layer ORDER BY depth DESC LIMIT 1
) base
JOIN pg_type y ON y.oid = base.type
WHERE a.attrelid = to_regclass($1) AND a.attnum > 0 AND NOT a.attisdropped
ORDER BY a.attnum
