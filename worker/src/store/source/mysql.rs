//! MySQL and MariaDB. sqlx puts each connection in UTC.

use std::time::Duration;

use sqlx::{
    ConnectOptions, Executor, MySqlConnection,
    mysql::{MySqlConnectOptions, MySqlDatabaseError},
};

use super::{Column, DELETED_AT, Flavor, OpenTransactions, Query, Right, StampKind, Table, TriggerRights};

/// The errors for want of a right to a database, a table and a column.
const DENIALS: [u16; 3] = [1044, 1142, 1143];

pub(super) struct MySql;

enum Family {
    Integer,
    Fraction,
    /// Its own text has only six digits.
    Float,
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
            "decimal" | "double" => Self::Fraction,
            "float" => Self::Float,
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
            ), (SELECT '' FROM information_schema.tables WHERE {this} AND table_type <> 'VIEW')
            FROM information_schema.columns c WHERE {this} ORDER BY c.ordinal_position"
        );
        let parameters = self.names(table, text.matches(this).count());
        Query::new(text, parameters)
    }

    fn indexes(&self, table: &str) -> Query {
        let text = "SELECT index_name, column_name, NULL, CASE WHEN non_unique = 0 THEN '' END, NULL, ''
            FROM information_schema.statistics
            WHERE table_schema = coalesce(nullif(?, ''), database()) AND table_name = ?
            ORDER BY index_name, seq_in_index";
        Query::new(text, self.names(table, 1))
    }

    /// MariaDB's JSON is text with a check. MySQL has a type, and fails this query.
    fn json_columns(&self, table: &str) -> Option<Query> {
        let text = "SELECT constraint_name FROM information_schema.check_constraints
            WHERE constraint_schema = coalesce(nullif(?, ''), database()) AND table_name = ?
                AND check_clause = concat('json_valid(`', replace(constraint_name, '`', '``'), '`)')";
        Some(Query::new(text, self.names(table, 1)))
    }

    fn json(&self, column: &Column) -> String {
        let (sql, text) = (&column.sql, format!("CAST({} AS char)", column.sql));
        match Family::of(column) {
            Family::Integer if column.sql_type.starts_with("tinyint(1)") => {
                format!("CASE {sql} WHEN 0 THEN 'false' WHEN 1 THEN 'true' ELSE CAST({sql} + 0 AS char) END")
            }
            Family::Float => self.place(column),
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

    /// A float comes with a double's digits, and keeps the fewest that tell it from other floats.
    fn tidy(&self, column: &Column, json: String) -> String {
        if !matches!(Family::of(column), Family::Float) {
            return json;
        }
        match json.parse::<f64>().map(|double| double as f32) {
            Ok(float) if float == 0.0 || (1e-7..1e16).contains(&float.abs()) => float.to_string(),
            Ok(float) => format!("{float:e}"),
            Err(_) => json,
        }
    }

    fn place(&self, column: &Column) -> String {
        match Family::of(column) {
            Family::Float => format!("CAST({} + 0e0 AS char)", column.sql),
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
            Family::Float => "(? + 0e0)",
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

    /// MySQL cannot prepare `START TRANSACTION`.
    fn begin_snapshot(&self) -> Option<&'static [&'static str]> {
        Some(&["SET autocommit = 0"])
    }

    fn identity(&self) -> Option<&'static str> {
        Some("SELECT current_user(), database()")
    }

    fn grant(&self, right: Right, table: &str, user: &str, database: Option<&str>) -> String {
        let ((schema, name), (user, host)) =
            (self.split(table), user.rsplit_once('@').unwrap_or((user, "%")));
        let table =
            Vec::from_iter(schema.or(database).into_iter().chain([name]).map(|part| self.quote(part)));
        format!("GRANT {} ON {} TO {}@{};", right.sql(), table.join("."), self.quote(user), self.quote(host))
    }

    fn triggers(&self, table: &Table, _: &TriggerRights) -> String {
        let (names, old, new) = (table.key_names(), table.key_of("OLD"), table.key_of("NEW"));
        let schema = self.split(&table.name).0.map(|schema| self.quote(schema) + ".").unwrap_or_default();
        let [deleted, rekeyed] = ["deleted", "rekeyed"].map(|purpose| table.own_name(purpose));
        // As bytes, since a collation may take two spellings for one.
        let is_same = |column: &Column| {
            format!("CAST(OLD.{0} AS binary) <=> CAST(NEW.{0} AS binary)", self.quote(&column.name))
        };
        let is_same = Vec::from_iter(table.key.iter().map(is_same)).join(" AND ");
        let (record, table) = (self.quote_table(&table.record_name()), table.sql());
        format!(
            "CREATE TABLE {record} (
    {DELETED_AT} timestamp(6) NOT NULL DEFAULT current_timestamp(6), INDEX ({DELETED_AT}, {names})
) SELECT {names} FROM {table} LIMIT 0;
CREATE TRIGGER {schema}{deleted} AFTER DELETE ON {table} FOR EACH ROW INSERT INTO {record} ({names}) VALUES ({old});
CREATE TRIGGER {schema}{rekeyed} AFTER UPDATE ON {table} FOR EACH ROW INSERT INTO {record} ({names})
    SELECT {old} FROM DUAL WHERE NOT ({is_same})
    UNION ALL SELECT {new} FROM DUAL WHERE NOT ({is_same});"
        )
    }

    fn outbox(&self, table: &str) -> String {
        include_str!("mysql-outbox.sql").trim_end().replace("ensue_outbox", &self.quote_table(table))
    }
}

impl MySql {
    fn names(&self, table: &str, times: usize) -> Vec<String> {
        let (schema, name) = self.split(table);
        [schema.unwrap_or_default(), name].repeat(times).into_iter().map(str::to_owned).collect()
    }
}

/// The connection is the poller's own, so the settings that it needs are made for the session.
pub(super) async fn connect(options: MySqlConnectOptions) -> sqlx::Result<MySqlConnection> {
    // Each server reads only its own comment, with its own name for a statement's time-out.
    const SETTINGS: &str =
        "SET SESSION autocommit = 1, sql_select_limit = 18446744073709551615, sql_safe_updates = 0,
        wait_timeout = 2147483 /*M! , max_statement_time = 0 */ /*!50708 , max_execution_time = 0 */";
    let mut connection = options.disable_statement_logging().connect().await?;
    connection.execute(SETTINGS).await?;
    connection.execute("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ").await?;
    Ok(connection)
}

pub(super) fn is_denial(error: &sqlx::Error) -> bool {
    let error = error.as_database_error().and_then(|error| error.try_downcast_ref::<MySqlDatabaseError>());
    error.is_some_and(|error| DENIALS.contains(&error.number()))
}

/// With no connection, only the error tells whose account it is: `… user 'name'@'host' …`.
pub(super) fn grant_for_denial(
    words: &str,
    right: Right,
    table: &str,
    database: Option<&str>,
) -> Option<String> {
    let (before, after) = words.split_once("'@'")?;
    let (user, host) = (before.split_once('\'')?.1, after.split_once('\'')?.0);
    Some(MySql.grant(right, table, &format!("{user}@{host}"), database))
}

fn base_type(column: &Column) -> &str {
    column.sql_type.split(['(', ' ']).next().unwrap_or_default()
}
