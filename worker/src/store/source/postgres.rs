use super::{Column, DELETED_AT, Flavor, OpenTransactions, Query, StampKind, table::list};

pub(super) struct Postgres;

impl Flavor for Postgres {
    fn columns(&self, table: &str) -> Query {
        let text = "SELECT a.attname::text, format_type(a.atttypid, a.atttypmod), (
                SELECT k.place::text FROM pg_constraint c, unnest(c.conkey) WITH ORDINALITY k (number, place)
                WHERE c.conrelid = a.attrelid AND c.contype = 'p' AND k.number = a.attnum
            ), (
                SELECT count(*)::text FROM pg_index i WHERE i.indrelid = a.attrelid AND i.indkey[0] = a.attnum
                HAVING t.relkind IN ('r', 'p', 'm')
            )
            FROM pg_attribute a JOIN pg_class t ON t.oid = a.attrelid
            WHERE a.attrelid = to_regclass($1) AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum";
        Query { text: text.to_owned(), parameters: vec![self.quote_table(table)] }
    }

    fn json(&self, column: &Column) -> String {
        format!("to_json({})::text", column.sql)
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

    fn trigger(&self, table: &str, record: &str, key: &[Column]) -> String {
        let (table, name, record) =
            (self.quote_table(table), self.quote(self.split(record).1), self.quote_table(record));
        let names = list(key, |column| self.quote(&column.name));
        let columns = list(key, |column| format!("{} {}", self.quote(&column.name), column.sql_type));
        let old = list(key, |column| format!("OLD.{}", self.quote(&column.name)));
        format!(
            "CREATE TABLE {record} ({columns}, {DELETED_AT} timestamptz NOT NULL DEFAULT clock_timestamp());
CREATE INDEX ON {record} ({DELETED_AT}, {names});
CREATE FUNCTION {record}() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT
    AS $ensue$ BEGIN INSERT INTO {record} ({names}) VALUES ({old}); RETURN NULL; END $ensue$;
CREATE TRIGGER {name} AFTER DELETE ON {table} FOR EACH ROW EXECUTE FUNCTION {record}();"
        )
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
