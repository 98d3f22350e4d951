//! MySQL and MariaDB. sqlx puts each connection in UTC.

use std::time::Duration;

use super::{Column, DELETED_AT, Flavor, OpenTransactions, Query, StampKind, table::list};

pub(super) struct MySql;

enum Family {
    Integer,
    Fraction,
    /// It sorts by its number, and compares to text by its name.
    Choice,
    Bits,
    Time,
    Binary,
    Json,
    Text,
}

impl Family {
    fn of(column: &Column) -> Self {
        match base_type(column) {
            "tinyint" | "smallint" | "mediumint" | "int" | "bigint" | "year" => Self::Integer,
            "decimal" | "float" | "double" => Self::Fraction,
            "enum" | "set" => Self::Choice,
            "bit" => Self::Bits,
            "datetime" | "timestamp" => Self::Time,
            "json" => Self::Json,
            "char" | "varchar" | "date" | "time" | "uuid" | "inet4" | "inet6" => Self::Text,
            other if other.ends_with("text") => Self::Text,
            _ => Self::Binary,
        }
    }
}

impl Flavor for MySql {
    fn placeholder(&self, _: usize) -> String {
        "?".to_owned()
    }

    fn quote(&self, name: &str) -> String {
        format!("`{}`", name.replace('`', "``"))
    }

    fn columns(&self, table: &str) -> Query {
        // Each part names the table itself, since a join of these views reads every table on the server.
        let this = "table_schema = coalesce(nullif(?, ''), database()) AND table_name = ?";
        let text = format!(
            "SELECT c.column_name, c.column_type, (
                SELECT CAST(seq_in_index AS char) FROM information_schema.statistics s
                WHERE {this} AND index_name = 'PRIMARY' AND s.column_name = c.column_name
            ), (
                SELECT CAST(count(*) AS char) FROM information_schema.statistics s
                WHERE {this} AND seq_in_index = 1 AND s.column_name = c.column_name
                HAVING (SELECT table_type FROM information_schema.tables WHERE {this}) <> 'VIEW'
            )
            FROM information_schema.columns c WHERE {this} ORDER BY c.ordinal_position"
        );
        Query { parameters: self.names(table, text.matches(this).count()), text }
    }

    /// MariaDB's JSON is text with a check. MySQL has a type, and fails this query.
    fn json_columns(&self, table: &str) -> Option<Query> {
        let text = "SELECT constraint_name FROM information_schema.check_constraints
            WHERE constraint_schema = coalesce(nullif(?, ''), database()) AND table_name = ?
                AND check_clause = concat('json_valid(`', replace(constraint_name, '`', '``'), '`)')";
        Some(Query { text: text.to_owned(), parameters: self.names(table, 1) })
    }

    fn json(&self, column: &Column) -> String {
        let (sql, text) = (&column.sql, format!("CAST({} AS char)", column.sql));
        match Family::of(column) {
            Family::Integer if column.sql_type.starts_with("tinyint(1)") => {
                format!("CASE {sql} WHEN 0 THEN 'false' WHEN 1 THEN 'true' ELSE CAST({sql} + 0 AS char) END")
            }
            // Adding a float would give it a double's digits.
            Family::Fraction if base_type(column) == "float" && !column.sql_type.contains("zerofill") => text,
            Family::Integer | Family::Fraction | Family::Bits => format!("CAST({sql} + 0 AS char)"),
            Family::Time => {
                let zone = if base_type(column) == "timestamp" { "+00:00" } else { "" };
                format!("json_quote(concat(replace({text}, ' ', 'T'), '{zone}'))")
            }
            Family::Binary => format!("json_quote(concat(char(92 USING utf8mb4), 'x', lower(hex({sql}))))"),
            Family::Json => text,
            Family::Choice | Family::Text => format!("json_quote({text})"),
        }
    }

    fn place(&self, column: &Column) -> String {
        match Family::of(column) {
            Family::Integer | Family::Fraction | Family::Choice | Family::Bits => {
                format!("CAST({} + 0 AS char)", column.sql)
            }
            Family::Binary => format!("hex({})", column.sql),
            Family::Time | Family::Json | Family::Text => format!("CAST({} AS char)", column.sql),
        }
    }

    /// Text and a number would be compared as doubles.
    fn unplace(&self, column: &Column, _: &str) -> String {
        match Family::of(column) {
            Family::Integer if !column.sql_type.contains("unsigned") => "CAST(? AS signed)",
            Family::Integer | Family::Choice | Family::Bits => "CAST(? AS unsigned)",
            Family::Fraction => "CAST(? AS decimal(65, 30))",
            Family::Binary => "unhex(?)",
            Family::Time | Family::Json | Family::Text => "?",
        }
        .to_owned()
    }

    fn after(&self, key: &[Column], value: &mut dyn FnMut(usize) -> String) -> String {
        let differs_at = |last: usize| {
            let part = |index: usize| {
                format!("{} {} {}", key[index].sql, if index < last { "=" } else { ">" }, value(index))
            };
            (0..=last).map(part).collect::<Vec<_>>().join(" AND ")
        };
        (0..key.len()).map(differs_at).collect::<Vec<_>>().join(" OR ")
    }

    fn stamp_kind(&self, column: &Column) -> Option<StampKind> {
        match base_type(column) {
            "timestamp" => Some(StampKind::Instant),
            "datetime" => Some(StampKind::Local),
            "date" => Some(StampKind::Date),
            "int" | "bigint" | "decimal" | "double" => Some(StampKind::Number),
            _ => None,
        }
    }

    fn bound(&self, kind: StampKind, _: &str) -> String {
        if kind == StampKind::Number { "CAST(? AS signed)" } else { "CAST(? AS datetime(6))" }.to_owned()
    }

    fn clock(&self) -> Option<&'static str> {
        Some("SELECT CAST(timestampdiff(microsecond, '1970-01-01', utc_timestamp(6)) AS char)")
    }

    fn open_transactions(&self) -> Option<OpenTransactions> {
        Some(OpenTransactions {
            // That column is in the server's own zone, whatever the connection's.
            query: "SELECT DISTINCT CAST(timestampdiff(microsecond, '1970-01-01', convert_tz(trx_started, 'SYSTEM', '+00:00')) AS char)
                FROM information_schema.innodb_trx",
            right: "SELECT CAST(count(*) AS char) FROM information_schema.innodb_trx",
            grant: "GRANT PROCESS ON *.* TO its_user",
            // InnoDB renews that list only when nobody has read it for 100 ms, so pollers read it together.
            beat: Some(Duration::from_millis(250)),
        })
    }

    fn trigger(&self, table: &str, record: &str, key: &[Column]) -> String {
        let (table, record) = (self.quote_table(table), self.quote_table(record));
        let names = list(key, |column| self.quote(&column.name));
        let old = list(key, |column| format!("OLD.{}", self.quote(&column.name)));
        format!(
            "CREATE TABLE {record} (
    {DELETED_AT} timestamp(6) NOT NULL DEFAULT current_timestamp(6), INDEX ({DELETED_AT}, {names})
) SELECT {names} FROM {table} LIMIT 0;
CREATE TRIGGER {record} AFTER DELETE ON {table} FOR EACH ROW INSERT INTO {record} ({names}) VALUES ({old});"
        )
    }

    fn outbox(&self, table: &str) -> String {
        include_str!("../../../../docs/examples/mysql-outbox.sql")
            .trim_end()
            .replace("ensue_outbox", &self.quote_table(table))
    }
}

impl MySql {
    fn names(&self, table: &str, times: usize) -> Vec<String> {
        let (schema, name) = self.split(table);
        [schema.unwrap_or_default(), name].repeat(times).into_iter().map(str::to_owned).collect()
    }
}

fn base_type(column: &Column) -> &str {
    column.sql_type.split(['(', ' ']).next().unwrap_or_default()
}
