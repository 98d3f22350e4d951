use super::{
    Column, DELETED_AT, Flavor, OpenTransactions, Query, StampKind, Table, TriggerRights, table::list,
};

/// For one transaction, PostgreSQL's own defaults for all that changes how a value is spelled, and so its hash. The
/// search path stays, since it finds the table, and so does `lc_monetary`, which gives an amount of `money` its scale.
/// In `SQL_ASCII` the server would refuse a whole page for one byte that is not UTF-8.
pub(super) const SETTINGS: &str = "SELECT pg_catalog.set_config(name, value, TRUE) FROM (VALUES
    ('statement_timeout', '300s'), ('lock_timeout', '0'), ('idle_in_transaction_session_timeout', '0'),
    ('transaction_timeout', '0'), ('TimeZone', 'UTC'), ('DateStyle', 'ISO, MDY'), ('IntervalStyle', 'postgres'),
    ('extra_float_digits', '1'), ('bytea_output', 'hex'), ('standard_conforming_strings', 'on'), ('array_nulls', 'on'),
    ('quote_all_identifiers', 'off'),
    ('client_encoding', CASE pg_catalog.getdatabaseencoding() WHEN 'SQL_ASCII' THEN 'SQL_ASCII' ELSE 'UTF8' END)
) wanted (name, value) WHERE pg_catalog.current_setting(name, TRUE) <> value";

pub(super) struct Postgres;

impl Flavor for Postgres {
    fn columns(&self, table: &str) -> Query {
        // A domain counts as the type that it is over.
        let text = "SELECT a.attname::text, (
                WITH RECURSIVE layer (type, modifier, depth) AS (
                    SELECT a.atttypid, a.atttypmod, 0
                    UNION ALL
                    SELECT d.typbasetype, d.typtypmod, depth + 1
                    FROM layer JOIN pg_type d ON d.oid = layer.type AND d.typtype = 'd'
                )
                SELECT format_type(type, modifier) FROM layer ORDER BY depth DESC LIMIT 1
            ), (
                SELECT k.place::text FROM pg_constraint c, unnest(c.conkey) WITH ORDINALITY k (number, place)
                WHERE c.conrelid = a.attrelid AND c.contype = 'p' AND k.number = a.attnum
            ), CASE WHEN t.relkind IN ('r', 'p', 'm') THEN '' END
            FROM pg_attribute a JOIN pg_class t ON t.oid = a.attrelid
            WHERE a.attrelid = to_regclass($1) AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum";
        Query::new(text, vec![self.quote_table(table)])
    }

    fn indexes(&self, table: &str) -> Query {
        let text =
            "SELECT i.indexrelid::text, a.attname::text, NULL::text, CASE WHEN i.indisunique THEN '' END,
                CASE WHEN i.indpred IS NOT NULL THEN '' END, NULL::text
            FROM pg_index i CROSS JOIN unnest(i.indkey::smallint[]) WITH ORDINALITY k (number, place)
            LEFT JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = k.number
            WHERE i.indrelid = to_regclass($1) AND i.indisvalid AND k.place <= i.indnkeyatts
                AND pg_index_column_has_property(i.indexrelid, 1, 'orderable')
            ORDER BY i.indexrelid, k.place";
        Query::new(text, vec![self.quote_table(table)])
    }

    fn json(&self, column: &Column) -> String {
        format!("to_json({})::text", column.sql)
    }

    /// PostgreSQL puts off a volatile expression until after the sort.
    fn after_sorting(&self, cell: String) -> String {
        format!("CASE WHEN pg_catalog.clock_timestamp() IS NOT NULL THEN {cell} END")
    }

    fn place(&self, column: &Column) -> String {
        format!("{}::text", column.sql)
    }

    fn unplace(&self, column: &Column, placeholder: &str) -> String {
        format!("{placeholder}::text::{}", column.sql_type)
    }

    fn stamp_kind(&self, column: &Column) -> Option<StampKind> {
        match column.sql_type.split(['(', ' ']).next()? {
            _ if column.sql_type.ends_with("[]") => None,
            "timestamp" if column.sql_type.ends_with("with time zone") => Some(StampKind::Instant),
            "timestamp" => Some(StampKind::Local),
            "date" => Some(StampKind::Date),
            "integer" | "bigint" | "numeric" | "double" => Some(StampKind::Number),
            _ => None,
        }
    }

    fn bound(&self, kind: StampKind, placeholder: &str) -> String {
        match kind {
            StampKind::Instant => format!("({placeholder}::text::timestamp AT TIME ZONE 'UTC')"),
            StampKind::Number => format!("{placeholder}::text::bigint"),
            _ => format!("{placeholder}::text::timestamp"),
        }
    }

    fn clock(&self) -> Option<&'static str> {
        Some("SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint::text")
    }

    fn open_transactions(&self) -> Option<OpenTransactions> {
        Some(OpenTransactions {
            query: "SELECT DISTINCT (extract(epoch FROM xact_start) * 1000000)::bigint::text FROM pg_stat_activity
                WHERE datname = current_database() AND usesysid IS NOT NULL AND pid <> pg_backend_pid()
                    AND (xact_start IS NOT NULL OR query = '<insufficient privilege>')",
            right: "SELECT '' WHERE pg_has_role('pg_read_all_stats', 'USAGE')",
            grant: "GRANT pg_read_all_stats TO its_role",
            beat: None,
        })
    }

    fn begin_snapshot(&self) -> Option<&'static [&'static str]> {
        Some(&["BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", SETTINGS])
    }

    fn identity(&self) -> Option<&'static str> {
        Some("SELECT current_user::text, current_database()::text")
    }

    fn triggers(&self, table: &Table, rights: &TriggerRights) -> String {
        let (names, old, new) = (table.key_names(), table.key_of("OLD"), table.key_of("NEW"));
        let columns = list(&table.key, |column| format!("{} {}", self.quote(&column.name), column.sql_type));
        let [deleted, rekeyed] = ["deleted", "rekeyed"].map(|purpose| table.own_name(purpose));
        let record = format!("{}.{deleted}", self.quote(&rights.schema));
        let function = trigger_function(table, &record, &record, &rights.owner);
        let table = table.sql();
        format!(
            "CREATE TABLE {record} ({columns}, {DELETED_AT} timestamptz NOT NULL DEFAULT clock_timestamp());
CREATE INDEX ON {record} ({DELETED_AT}, {names});
{function}
CREATE TRIGGER {deleted} AFTER DELETE ON {table} FOR EACH ROW EXECUTE FUNCTION {record}();
CREATE TRIGGER {rekeyed} AFTER UPDATE ON {table} FOR EACH ROW
    WHEN (ROW({old})::text <> ROW({new})::text) EXECUTE FUNCTION {record}();"
        )
    }

    fn trigger_rights(&self, table: &Table) -> Option<Query> {
        // The record is where the poller finds it, or else beside the function.
        let text = "SELECT n.nspname::text, pg_get_userbyid(t.relowner)::text, f.nspname::text, coalesce((
                SELECT nspname FROM pg_class r JOIN pg_namespace ON pg_namespace.oid = r.relnamespace
                WHERE r.oid = to_regclass($2)
            ), f.nspname)::text
            FROM pg_class t JOIN pg_namespace n ON n.oid = t.relnamespace LEFT JOIN LATERAL (
                SELECT nspname FROM pg_trigger g JOIN pg_proc p ON p.oid = g.tgfoid
                JOIN pg_namespace ON pg_namespace.oid = p.pronamespace
                WHERE g.tgrelid = t.oid AND p.proname::text = $3 AND p.prosecdef AND (
                    replace(p.proconfig[1], '\"', '') IS DISTINCT FROM 'search_path=pg_catalog, pg_temp'
                    OR has_function_privilege('public', p.oid, 'EXECUTE')
                ) LIMIT 1
            ) f ON TRUE WHERE t.oid = to_regclass($1)";
        let record = table.record_name();
        let parameters = vec![table.sql(), self.quote_table(&record), self.split(&record).1.to_owned()];
        Some(Query::new(text, parameters))
    }

    fn outbox(&self, table: &str) -> String {
        format!(
            "CREATE TABLE {} (
    position bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id text NOT NULL DEFAULT gen_random_uuid(),
    type text NOT NULL,
    stream text,
    data json,
    correlation_id text,
    causation_id text
);",
            self.quote_table(table)
        )
    }
}

/// It runs with its owner's rights, so that a role which deletes needs none on the record. There would be three ways to
/// borrow them, which this closes: a temporary table with the record's name, a trigger that calls the function for
/// another table, and a type of the table's owner in the key.
pub(super) fn trigger_function(table: &Table, function: &str, record: &str, owner: &str) -> String {
    let (names, old, new, owner) =
        (table.key_names(), table.key_of("OLD"), table.key_of("NEW"), Postgres.quote(owner));
    format!(
        "CREATE OR REPLACE FUNCTION {function}() RETURNS trigger LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $ensue$
BEGIN
    INSERT INTO {record} ({names}) VALUES ({old});
    IF TG_OP = 'UPDATE' THEN INSERT INTO {record} ({names}) VALUES ({new}); END IF;
    RETURN NULL;
END $ensue$;
REVOKE ALL ON FUNCTION {function}() FROM PUBLIC;
ALTER FUNCTION {function}() OWNER TO {owner};
ALTER TABLE {record} OWNER TO {owner};"
    )
}

pub(super) fn was_idle_too_long(error: &sqlx::Error) -> bool {
    error.as_database_error().and_then(|error| error.code()).as_deref() == Some("57P05")
}
