//! A poller's SQL for SQLite.

use super::{
    Address, Column, DELETED_AT, SourceQuery, StampForm, StampKind, Table, TableIndex, TriggerRights,
    catalog::IndexPart,
    flavor::{AddParameter, Flavor},
    time::TransactionList,
};

pub(super) struct Sqlite;

impl Flavor for Sqlite {
    fn split<'a>(&self, table: &'a str) -> (Option<&'a str>, &'a str) {
        (None, table)
    }

    fn columns(&self, table: &str) -> SourceQuery {
        let text = "SELECT c.name, upper(c.type), CAST(nullif(c.pk, 0) AS text),
                json_object('is_not_null', json(CASE WHEN c.\"notnull\" THEN 'true' ELSE 'false' END)),
                (SELECT '' FROM sqlite_master m WHERE m.type = 'table' AND m.name = $1 COLLATE NOCASE)
            FROM pragma_table_xinfo($1) c WHERE c.hidden <> 1 ORDER BY c.cid";
        SourceQuery::new(text, vec![table.to_owned()])
    }

    /// An index ends with the row id, which is the primary key unless that key has an index of its own. In a table
    /// `WITHOUT ROWID`, an index ends with the primary key's columns.
    fn indexes(&self, table: &str) -> SourceQuery {
        let text = r#"SELECT l.name, i.name, i.coll, CASE WHEN l."unique" THEN '' END, CASE WHEN l.partial THEN '' END,
                CASE WHEN NOT EXISTS (SELECT 1 FROM pragma_index_list($1) WHERE origin = 'pk')
                    OR NOT EXISTS (SELECT 1 FROM pragma_index_xinfo(l.name) WHERE cid = -1) THEN '' END
            FROM pragma_index_list($1) l, pragma_index_xinfo(l.name) i WHERE i.key ORDER BY l.name, i.seqno"#;
        SourceQuery::new(text, vec![table.to_owned()])
    }

    /// An `INTEGER PRIMARY KEY` has no index.
    fn lists_primary_index(&self) -> bool {
        false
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

    /// A place is the value as JSON, which keeps the value's type. A blob is given in hex, inside an array. Text that
    /// is not plain ASCII is also given in hex, inside an object, since SQLite stores any bytes as text.
    fn place(&self, Column { sql, .. }: &Column) -> String {
        format!(
            "CASE WHEN typeof({sql}) = 'text' AND ({sql} GLOB '*[^ -~]*' OR length({sql}) <> octet_length({sql}))
                THEN json_object('text', hex({sql})) {} END",
            any_value(sql, &format!("json_array(hex({sql}))"))
        )
    }

    fn value_of_place(&self, _: &Column, place: &str, add: AddParameter) -> String {
        let json = add(place);
        format!(
            "coalesce(unhex({json} ->> '$[0]'), CAST(unhex({json} ->> '$.text') AS text), {json} ->> '$')"
        )
    }

    fn stamp_kind(&self, Column { sql_type, .. }: &Column) -> Option<StampKind> {
        let holds_only_text =
            !sql_type.contains("INT") && ["CHAR", "CLOB", "TEXT"].iter().any(|word| sql_type.contains(word));
        Some(if holds_only_text { StampKind::Text } else { StampKind::Either })
    }

    fn bound(&self, kind: StampKind, placeholder: &str) -> String {
        if kind == StampKind::Number { format!("({placeholder} + 0)") } else { placeholder.to_owned() }
    }

    fn clock(&self) -> Option<String> {
        None
    }

    /// A SQLite file's writers are on this machine, so `localtime` means the same zone to them as to the poller.
    fn zone_offsets(&self, times: [i64; 2]) -> SourceQuery {
        let offset = |time| format!("CAST(unixepoch({time} + 0, 'unixepoch', 'localtime') - {time} AS text)");
        let text = format!("SELECT {}, {}", offset("$1"), offset("$2"));
        SourceQuery::new(text, Vec::from(times.map(|time| time.to_string())))
    }

    fn open_transactions(&self, _: &[&str]) -> Option<TransactionList> {
        None
    }

    /// The table is copied, because outside WAL mode a transaction that has read keeps all writers out for as long as
    /// it lasts.
    fn begin_snapshot(&self, _: &Address) -> Option<Vec<String>> {
        None
    }

    fn identity(&self) -> Option<&'static str> {
        None
    }

    fn triggers(&self, table: &Table, _: &TriggerRights) -> String {
        let (names, old, new) = (table.key_names(), table.key_of("OLD"), table.key_of("NEW"));
        let (record, index, target) =
            (self.quote(&table.trigger_table_name()), table.derived_name("by_time"), table.sql());
        let trigger = |purpose, moment: &str, condition: &str, keys: String| {
            format!(
                "CREATE TRIGGER {} {moment} ON {target}{condition} BEGIN\n    INSERT INTO {record} ({names}) {keys};\nEND;",
                table.derived_name(purpose)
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
        // `OR REPLACE` deletes the rows that conflict with the new one, and fires no trigger for that. So those rows
        // are noted before each insert or update.
        let conflicts: Vec<_> =
            table.indexes.iter().flatten().filter_map(|index| conflict_condition(index, table)).collect();
        if !conflicts.is_empty() {
            let in_the_way = format!("SELECT {names} FROM {target} WHERE ({})", conflicts.join(" OR "));
            let others = format!("{in_the_way} AND ({names}) IS NOT ({old})");
            statements.push(trigger("inserting", "BEFORE INSERT", "", in_the_way));
            statements.push(trigger("updating", "BEFORE UPDATE", "", others));
        }
        statements.join("\n")
    }

    fn stamps_updates(&self, table: &str, column: &Column) -> SourceQuery {
        let text = "SELECT '' FROM sqlite_master WHERE type = 'trigger' AND tbl_name = $1 COLLATE NOCASE
                AND sql LIKE '%UPDATE%BEGIN%UPDATE%SET%' AND instr(lower(sql), lower($2))
            UNION ALL SELECT '' FROM pragma_table_xinfo($1) WHERE name = $2 AND hidden > 1";
        SourceQuery::new(text, vec![table.to_owned(), column.name.clone()])
    }

    /// SQLite knows no zone by name.
    fn stamp_zone(&self, _: &Column, zone: Option<&str>) -> String {
        match zone.filter(|zone| *zone != "UTC") {
            Some(zone) => format!("the zone of the process that updates, which must be {zone}"),
            None => "UTC".to_owned(),
        }
    }

    /// The trigger's last condition keeps it from firing itself for ever, on a connection that has recursive triggers
    /// on.
    fn stamp_trigger(&self, table: &Table, column: &Column, form: &StampForm, _: &TriggerRights) -> String {
        let now = match form {
            StampForm::Number(1) => "CAST(strftime('%s', 'now') AS integer)".to_owned(),
            StampForm::Number(per_second) => {
                format!(
                    "CAST(round((julianday('now') - 2440587.5) * 86400000) AS integer) * {}",
                    per_second / 1000
                )
            }
            StampForm::JulianDay => "julianday('now')".to_owned(),
            StampForm::Text { format, is_local: true } => format!("strftime('{format}', 'now', 'localtime')"),
            StampForm::Text { format, .. } => format!("strftime('{format}', 'now')"),
            StampForm::Date => "date('now')".to_owned(),
            StampForm::Instant | StampForm::Local(_) => "datetime('now')".to_owned(),
        };
        let (name, target, column) = (table.derived_name("stamp"), table.sql(), self.quote(&column.name));
        format!(
            "CREATE TRIGGER {name} AFTER UPDATE ON {target} WHEN OLD.{column} IS NEW.{column} BEGIN
    UPDATE {target} SET {column} = {now}
    WHERE ({}) = ({}) AND {column} IS NOT {now};
END;",
            table.key_names(),
            table.key_of("NEW")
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

/// Returns the condition that a row conflicts with a trigger's `NEW` row in this index. Returns `None` if the index is
/// not unique, if it has an expression, or if a conflicting row would have the same key.
fn conflict_condition(index: &TableIndex, table: &Table) -> Option<String> {
    let is_exact =
        |part: &IndexPart| part.collation.as_ref().is_none_or(|name| name.eq_ignore_ascii_case("BINARY"));
    let has = |column: &Column| {
        index.parts.iter().any(|part| part.column.as_ref() == Some(&column.name) && is_exact(part))
    };
    if !index.is_unique || table.key.iter().all(has) {
        return None;
    }
    let equal = |part: &IndexPart| {
        let collation = part.collation.as_ref().map(|name| format!(" COLLATE {}", Sqlite.quote(name)));
        Some(format!("{0} = NEW.{0}{1}", Sqlite.quote(part.column.as_ref()?), collation.unwrap_or_default()))
    };
    Some(index.parts.iter().map(equal).collect::<Option<Vec<_>>>()?.join(" AND "))
}

/// Returns the last branches of a `CASE` that writes a value of any type as JSON. A real goes through `quote`, which
/// gives all of its digits.
fn any_value(sql: &str, blob: &str) -> String {
    format!(
        "WHEN typeof({sql}) = 'blob' THEN {blob} WHEN typeof({sql}) = 'real' THEN quote({sql}) ELSE json_quote({sql})"
    )
}
