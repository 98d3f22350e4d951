use super::{Column, DELETED_AT, Flavor, OpenTransactions, Query, StampKind, table::list};

pub(super) struct Sqlite;

impl Flavor for Sqlite {
    fn split<'a>(&self, table: &'a str) -> (Option<&'a str>, &'a str) {
        (None, table)
    }

    fn columns(&self, table: &str) -> Query {
        let text = "SELECT c.name, upper(c.type), CAST(nullif(c.pk, 0) AS text), (
                SELECT CAST((
                    SELECT count(*) FROM pragma_index_list($1) l, pragma_index_info(l.name) i
                    WHERE i.seqno = 0 AND i.name = c.name
                ) AS text) FROM sqlite_master m WHERE m.type = 'table' AND m.name = $1 COLLATE NOCASE
            )
            FROM pragma_table_xinfo($1) c WHERE c.hidden <> 1 ORDER BY c.cid";
        Query { text: text.to_owned(), parameters: vec![table.to_owned()] }
    }

    /// Only the declared type tells a boolean from a number, or JSON from text.
    fn json(&self, Column { sql, sql_type, .. }: &Column) -> String {
        let declared = match &**sql_type {
            "BOOL" | "BOOLEAN" => format!("WHEN {sql} = 0 THEN 'false' WHEN {sql} = 1 THEN 'true'"),
            "JSON" | "JSONB" => format!("WHEN typeof({sql}) = 'text' AND json_valid({sql}) THEN {sql}"),
            _ => String::new(),
        };
        format!("CASE {declared} {} END", any_value(sql, &format!(r"json_quote('\x' || lower(hex({sql})))")))
    }

    /// As JSON, which keeps its type. A blob is wrapped in an array.
    fn place(&self, Column { sql, .. }: &Column) -> String {
        format!("CASE {} END", any_value(sql, &format!("json_array(hex({sql}))")))
    }

    fn unplace(&self, _: &Column, placeholder: &str) -> String {
        format!("coalesce(unhex({placeholder} ->> '$[0]'), {placeholder} ->> '$')")
    }

    fn stamp_kind(&self, Column { sql_type, .. }: &Column) -> Option<StampKind> {
        let holds_only_text =
            !sql_type.contains("INT") && ["CHAR", "CLOB", "TEXT"].iter().any(|word| sql_type.contains(word));
        Some(if holds_only_text { StampKind::Text } else { StampKind::Either })
    }

    fn bound(&self, kind: StampKind, placeholder: &str) -> String {
        if kind == StampKind::Number { format!("({placeholder} + 0)") } else { placeholder.to_owned() }
    }

    fn clock(&self) -> Option<&'static str> {
        None
    }

    fn open_transactions(&self) -> Option<OpenTransactions> {
        None
    }

    fn trigger(&self, table: &str, record: &str, key: &[Column]) -> String {
        let (table, index, record) =
            (self.quote(table), self.quote(&format!("{record}_by_time")), self.quote(record));
        let names = list(key, |column| self.quote(&column.name));
        let old = list(key, |column| format!("OLD.{}", self.quote(&column.name)));
        format!(
            "CREATE TABLE {record} ({names}, {DELETED_AT} INTEGER NOT NULL DEFAULT (strftime('%s', 'now')));
CREATE INDEX {index} ON {record} ({DELETED_AT}, {names});
CREATE TRIGGER {record} AFTER DELETE ON {table} BEGIN INSERT INTO {record} ({names}) VALUES ({old}); END;"
        )
    }

    fn outbox(&self, table: &str) -> String {
        format!(
            "CREATE TABLE {} (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL DEFAULT (lower(hex(randomblob(16)))),
    type TEXT NOT NULL,
    stream TEXT,
    data TEXT CHECK (data IS NULL OR json_valid(data)),
    correlation_id TEXT,
    causation_id TEXT
);",
            self.quote(table)
        )
    }
}

/// The end of a `CASE`. `quote` gives a real all of its digits.
fn any_value(sql: &str, blob: &str) -> String {
    format!(
        "WHEN typeof({sql}) = 'blob' THEN {blob} WHEN typeof({sql}) = 'real' THEN quote({sql}) ELSE json_quote({sql})"
    )
}
