use super::{
    Column, DELETED_AT, Flavor, Index, OpenTransactions, Query, StampKind, Table, TriggerRights,
    catalog::Part,
};

pub(super) struct Sqlite;

impl Flavor for Sqlite {
    fn split<'a>(&self, table: &'a str) -> (Option<&'a str>, &'a str) {
        (None, table)
    }

    fn columns(&self, table: &str) -> Query {
        let text = "SELECT c.name, upper(c.type), CAST(nullif(c.pk, 0) AS text),
                (SELECT '' FROM sqlite_master m WHERE m.type = 'table' AND m.name = $1 COLLATE NOCASE)
            FROM pragma_table_xinfo($1) c WHERE c.hidden <> 1 ORDER BY c.cid";
        Query::new(text, vec![table.to_owned()])
    }

    /// An index ends with the row id, which is the primary key unless that has an index too; or, in a table
    /// `WITHOUT ROWID`, with that key's columns.
    fn indexes(&self, table: &str) -> Query {
        let text = r#"SELECT l.name, i.name, i.coll, CASE WHEN l."unique" THEN '' END, CASE WHEN l.partial THEN '' END,
                CASE WHEN NOT EXISTS (SELECT 1 FROM pragma_index_list($1) WHERE origin = 'pk')
                    OR NOT EXISTS (SELECT 1 FROM pragma_index_xinfo(l.name) WHERE cid = -1) THEN '' END
            FROM pragma_index_list($1) l, pragma_index_xinfo(l.name) i WHERE i.key ORDER BY l.name, i.seqno"#;
        Query::new(text, vec![table.to_owned()])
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

    /// Outside WAL mode, a transaction that has read would keep all writers out for as long as it lasts.
    fn begin_snapshot(&self) -> Option<&'static [&'static str]> {
        None
    }

    fn identity(&self) -> Option<&'static str> {
        None
    }

    fn triggers(&self, table: &Table, _: &TriggerRights) -> String {
        let (names, old, new) = (table.key_names(), table.key_of("OLD"), table.key_of("NEW"));
        let (record, index, target) =
            (self.quote(&table.record_name()), table.own_name("by_time"), table.sql());
        let trigger = |purpose, moment: &str, condition: &str, keys: String| {
            format!(
                "CREATE TRIGGER {} {moment} ON {target}{condition} BEGIN\n    INSERT INTO {record} ({names}) {keys};\nEND;",
                table.own_name(purpose)
            )
        };
        let differs =
            |column: &Column| format!("OLD.{0} IS NOT NEW.{0} COLLATE BINARY", self.quote(&column.name));
        let is_rekeyed = format!(" WHEN {}", Vec::from_iter(table.key.iter().map(differs)).join(" OR "));
        let mut statements = vec![
            format!(
                "CREATE TABLE {record} ({names}, {DELETED_AT} INTEGER NOT NULL DEFAULT (strftime('%s', 'now')));"
            ),
            format!("CREATE INDEX {index} ON {record} ({DELETED_AT}, {names});"),
            trigger("deleted", "AFTER DELETE", "", format!("VALUES ({old})")),
            trigger("rekeyed", "AFTER UPDATE", &is_rekeyed, format!("VALUES ({old}), ({new})")),
        ];
        // `OR REPLACE` deletes the rows in its way and fires no trigger for that, so they are noted beforehand.
        let clashes: Vec<_> =
            table.indexes.iter().flatten().filter_map(|index| clash(index, table)).collect();
        if !clashes.is_empty() {
            let in_the_way = format!("SELECT {names} FROM {target} WHERE ({})", clashes.join(" OR "));
            let others = format!("{in_the_way} AND ({names}) IS NOT ({old})");
            statements.push(trigger("inserting", "BEFORE INSERT", "", in_the_way));
            statements.push(trigger("updating", "BEFORE UPDATE", "", others));
        }
        statements.join("\n")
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

/// Whether a row is in the way of a trigger's `NEW` row. None if such a row would have the same key.
fn clash(index: &Index, table: &Table) -> Option<String> {
    let is_exact =
        |part: &Part| part.collation.as_ref().is_none_or(|name| name.eq_ignore_ascii_case("BINARY"));
    let has = |column: &Column| {
        index.parts.iter().any(|part| part.column.as_ref() == Some(&column.name) && is_exact(part))
    };
    if !index.is_unique || table.key.iter().all(has) {
        return None;
    }
    let equal = |part: &Part| {
        let collation = part.collation.as_ref().map(|name| format!(" COLLATE {}", Sqlite.quote(name)));
        Some(format!("{0} = NEW.{0}{1}", Sqlite.quote(part.column.as_ref()?), collation.unwrap_or_default()))
    };
    Some(index.parts.iter().map(equal).collect::<Option<Vec<_>>>()?.join(" AND "))
}

/// The end of a `CASE`. `quote` gives a real all of its digits.
fn any_value(sql: &str, blob: &str) -> String {
    format!(
        "WHEN typeof({sql}) = 'blob' THEN {blob} WHEN typeof({sql}) = 'real' THEN quote({sql}) ELSE json_quote({sql})"
    )
}
