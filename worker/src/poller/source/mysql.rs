//! A poller's SQL for MySQL and MariaDB.

use std::time::Duration;

use super::{
    Address, Column, DELETED_AT, SourceQuery, StampForm, StampKind, Table, TriggerRights,
    fault::Right,
    flavor::{AddParameter, Flavor, SESSIONS_ZONE},
    time::TransactionList,
};
use crate::db::UNREADABLE;

/// [`UNREADABLE`] in SQL.
const UNREADABLE_SQL: &str = "char(26 USING utf8mb4)";

pub(super) struct MySql;

/// A group of column types that are written and compared alike.
enum Family {
    Integer,
    Decimal,
    Double,
    /// A `float`, whose own text has only six digits.
    Float,
    /// An `enum` or a `set`, which sorts by its number, but compares to text by its name.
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
            "decimal" => Self::Decimal,
            "double" => Self::Double,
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

    fn columns(&self, table: &str) -> SourceQuery {
        // Each subquery names the table itself, since a join of these views reads every table on the server.
        let this = "table_schema = coalesce(nullif(?, ''), database()) AND table_name = ?";
        let text = format!(
            "SELECT c.column_name, c.column_type, (
                SELECT CAST(seq_in_index AS char) FROM information_schema.statistics s
                WHERE {this} AND index_name = 'PRIMARY' AND s.column_name = c.column_name
            ), concat(
                '{{\"is_not_null\":', if(c.is_nullable = 'NO', 'true', 'false'),
                ',\"defaults_to_now\":', if(lower(c.column_default) LIKE 'current_timestamp%', 'true', 'false'),
                coalesce(concat(',\"charset\":\"', c.character_set_name, '\",\"collation\":\"', c.collation_name, '\"'), ''), '}}'
            ), (SELECT '' FROM information_schema.tables WHERE {this} AND table_type <> 'VIEW')
            FROM information_schema.columns c WHERE {this} ORDER BY c.ordinal_position"
        );
        let parameters = self.names(table, text.matches(this).count());
        SourceQuery::new(text, parameters)
    }

    fn indexes(&self, table: &str) -> SourceQuery {
        let text = "SELECT index_name, column_name, NULL, CASE WHEN non_unique = 0 THEN '' END, NULL, ''
            FROM information_schema.statistics
            WHERE table_schema = coalesce(nullif(?, ''), database()) AND table_name = ?
            ORDER BY index_name, seq_in_index";
        SourceQuery::new(text, self.names(table, 1))
    }

    /// MariaDB's JSON is text with a check constraint. MySQL has a JSON type, and refuses this query.
    fn json_columns(&self, table: &str) -> Option<SourceQuery> {
        let text = "SELECT constraint_name FROM information_schema.check_constraints
            WHERE constraint_schema = coalesce(nullif(?, ''), database()) AND table_name = ?
                AND check_clause = concat('json_valid(`', replace(constraint_name, '`', '``'), '`)')";
        Some(SourceQuery::new(text, self.names(table, 1)))
    }

    /// A function whose result would be over `max_allowed_packet` gives NULL, with only a warning. Such a value is
    /// replaced with the mark [`UNREADABLE`], so that it is not taken for a real NULL.
    fn json(&self, column: &Column) -> String {
        let (sql, text) = (&column.sql, format!("CAST({} AS char)", column.sql));
        let unless_too_large =
            |json: String| format!("CASE WHEN {sql} IS NOT NULL THEN coalesce({json}, {UNREADABLE_SQL}) END");
        match Family::of(column) {
            Family::Integer if column.is_boolean() => {
                format!("CASE {sql} WHEN 0 THEN 'false' WHEN 1 THEN 'true' ELSE CAST({sql} + 0 AS char) END")
            }
            Family::Float => self.place(column),
            Family::Double => with_all_digits(&format!("{sql} + 0")),
            Family::Integer | Family::Decimal | Family::Bits => format!("CAST({sql} + 0 AS char)"),
            Family::Time => {
                let zone = if base_type(column) == "timestamp" { "+00:00" } else { "" };
                format!("json_quote(concat(replace({text}, ' ', 'T'), '{zone}'))")
            }
            Family::Binary => unless_too_large(format!(
                "json_quote(concat(char(92 USING utf8mb4), 'x', lower(hex({sql}))))"
            )),
            Family::Json => unless_too_large(text),
            // Bytes that stand for no character in their character set come out as question marks.
            Family::Text if column.details.charset.as_ref().is_some_and(|name| !is_complete(name)) => {
                let mark = format!(
                    "if(locate('?', CAST(replace({sql}, '?', '') AS char)) > 0, {UNREADABLE_SQL}, '')"
                );
                unless_too_large(format!("concat(json_quote({text}), {mark})"))
            }
            Family::Choice | Family::Text => unless_too_large(format!("json_quote({text})")),
        }
    }

    /// A float arrives with a double's digits. This keeps the fewest digits that tell it from other floats.
    fn finish_json(&self, column: &Column, json: String) -> String {
        if !matches!(Family::of(column), Family::Float) {
            return json;
        }
        match json.parse::<f64>().map(|double| double as f32) {
            Ok(float) if float == 0.0 || (1e-7..1e16).contains(&float.abs()) => float.to_string(),
            Ok(float) => format!("{float:e}"),
            Err(_) => json,
        }
    }

    /// JSON sorts in another order than it compares in, so the bytes of its text are used for both.
    fn operand(&self, column: &Column) -> String {
        match Family::of(column) {
            Family::Json => format!("CAST({} AS binary)", column.sql),
            _ => column.sql.clone(),
        }
    }

    fn place(&self, column: &Column) -> String {
        let (sql, text) = (&column.sql, format!("CAST({} AS char)", column.sql));
        match (Family::of(column), &column.details.charset) {
            (Family::Float | Family::Double, _) => with_all_digits(&format!("{sql} + 0e0")),
            (Family::Integer | Family::Decimal | Family::Bits, _) => format!("CAST({sql} + 0 AS char)"),
            (Family::Choice, _) => format!("concat(CAST({sql} AS unsigned), ':', {text})"),
            (Family::Binary | Family::Json, _) => format!("hex({})", self.operand(column)),
            // Text that might not come back the same is marked, and given in hex. In UTF-8 a surrogate, which some
            // servers store and which is no character, begins with the byte ED.
            (Family::Text, Some(charset)) => format!(
                "CASE WHEN CAST(CONVERT({text} USING {charset}) AS binary) = CAST({sql} AS binary)
                    AND ascii({text}) <> 26 AND locate(x'ED', CAST({text} AS binary)) = 0
                THEN {text} ELSE concat({UNREADABLE_SQL}, hex({sql})) END"
            ),
            (Family::Time | Family::Text, _) => text,
        }
    }

    /// A place is cast to its column's type, because text and a number would be compared as doubles. The parameter is
    /// cast to text first, because MySQL gives a bare parameter the type of the cast around it, and so would cut it to
    /// a signed integer.
    fn value_of_place(&self, column: &Column, place: &str, add: AddParameter) -> String {
        let mut cast = |text: &str, to: &str| format!("CAST(CAST({} AS char) AS {to})", add(text));
        let Column { sql_type, details, .. } = column;
        match Family::of(column) {
            Family::Integer if !sql_type.contains("unsigned") => cast(place, "signed"),
            Family::Integer | Family::Bits => cast(place, "unsigned"),
            Family::Choice => cast(place.split(':').next().unwrap_or_default(), "unsigned"),
            Family::Decimal => cast(place, sql_type.split(' ').next().unwrap_or_default()),
            Family::Float | Family::Double => format!("(CAST({} AS char) + 0e0)", add(place)),
            Family::Binary | Family::Json => format!("unhex({})", add(place)),
            Family::Time => cast(place, "datetime(6)"),
            Family::Text => {
                match (details.charset.as_ref().zip(details.collation.as_ref()), base_type(column)) {
                    (Some((charset, collation)), _) => match place.strip_prefix(UNREADABLE) {
                        Some(hex) if hex.bytes().all(|digit| digit.is_ascii_hexdigit()) => {
                            format!("_{charset} x'{hex}' COLLATE {collation}")
                        }
                        _ => format!("CONVERT({} USING {charset}) COLLATE {collation}", add(place)),
                    },
                    (None, "date") => cast(place, "date"),
                    // In an `IN` list, MySQL finds no time that has another precision than its column.
                    (None, "time") => cast(place, sql_type.split(' ').next().unwrap_or_default()),
                    (None, _) => add(place),
                }
            }
        }
    }

    /// An `enum` or a `set` is looked up by its name, because its number changes when the type's list of values does.
    fn value_of_stored_place(&self, column: &Column, place: &str, add: AddParameter) -> String {
        match (Family::of(column), place.split_once(':')) {
            (Family::Choice, Some((_, name))) => add(name),
            _ => self.value_of_place(column, place, add),
        }
    }

    fn compares_rows(&self) -> bool {
        false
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

    fn clock(&self) -> Option<String> {
        Some("SELECT CAST(timestampdiff(microsecond, '1970-01-01', utc_timestamp(6)) AS char)".to_owned())
    }

    fn zone_offsets(&self, times: [i64; 2]) -> SourceQuery {
        let offset = |time| {
            format!(
                "CAST(timestampdiff(second, {time}, convert_tz({time}, '+00:00', @@global.time_zone)) AS char)"
            )
        };
        let time = "from_unixtime(CAST(? AS signed))";
        let text = format!(
            "SELECT {}, {} FROM (SELECT {time} AS one, {time} AS other) times",
            offset("one"),
            offset("other")
        );
        SourceQuery::new(text, Vec::from(times.map(|time| time.to_string())))
    }

    fn open_transactions(&self, _: &[&str]) -> Option<TransactionList> {
        Some(TransactionList {
            query: include_str!("mysql-transactions.sql").into(),
            grant: "GRANT PROCESS ON *.* TO its_user",
            // InnoDB refreshes its list of transactions only when nobody has read the list for 100 ms, so all pollers
            // read it at the same moments.
            align_to: Some(Duration::from_millis(250)),
        })
    }

    /// The transaction is begun by turning autocommit off, because MySQL cannot prepare `START TRANSACTION`.
    fn begin_snapshot(&self, _: &Address) -> Option<Vec<String>> {
        Some(vec!["SET autocommit = 0".to_owned()])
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
        let schema = self.schema_prefix(table);
        let [deleted, rekeyed] = ["deleted", "rekeyed"].map(|purpose| table.derived_name(purpose));
        // The keys are compared as bytes, since a collation may take two spellings as equal.
        let is_same = |column: &Column| {
            format!("CAST(OLD.{0} AS binary) <=> CAST(NEW.{0} AS binary)", self.quote(&column.name))
        };
        let is_same = Vec::from_iter(table.key.iter().map(is_same)).join(" AND ");
        let (record, table) = (self.quote_table(&table.trigger_table_name()), table.sql());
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

    /// Only a user with the right `TRIGGER` sees a table's triggers.
    fn stamps_updates(&self, table: &str, column: &Column) -> SourceQuery {
        let text = "SELECT '' FROM information_schema.columns
            WHERE table_schema = coalesce(nullif(?, ''), database()) AND table_name = ? AND column_name = ?
                AND (lower(extra) LIKE '%on update%' OR generation_expression <> '')
            UNION ALL SELECT '' FROM information_schema.triggers
            WHERE event_object_schema = coalesce(nullif(?, ''), database()) AND event_object_table = ?
                AND event_manipulation = 'UPDATE' AND action_timing = 'BEFORE' AND locate(?, action_statement) > 0";
        let names = [self.names(table, 1), vec![column.name.clone()]].concat();
        SourceQuery::new(text, [names.clone(), names].concat())
    }

    /// A zone's name means something to the server only if its tables of zones are loaded.
    fn knows_zone(&self, zone: &str) -> Option<SourceQuery> {
        let text =
            "SELECT '' FROM (SELECT convert_tz(now(), '+00:00', ?) AS time) one WHERE time IS NOT NULL";
        (zone != "UTC").then(|| SourceQuery::new(text, vec![zone.to_owned()]))
    }

    fn stamp_zone(&self, column: &Column, zone: Option<&str>) -> String {
        let usual = if column.details.defaults_to_now { SESSIONS_ZONE } else { "UTC" };
        zone.unwrap_or(usual).to_owned()
    }

    /// A stamp without a zone is written in UTC, unless the poller's zone or the column's default says otherwise. That
    /// is what Rails and Django write, although their sessions have the server's zone.
    fn stamp_trigger(&self, table: &Table, column: &Column, form: &StampForm, _: &TriggerRights) -> String {
        let now = match form {
            StampForm::Local(Some(zone)) if zone != "UTC" => {
                format!("convert_tz(utc_timestamp(6), '+00:00', '{zone}')")
            }
            StampForm::Local(zone) if zone.is_some() || !column.details.defaults_to_now => {
                "utc_timestamp(6)".to_owned()
            }
            StampForm::Number(per_second) => format!("floor(unix_timestamp(now(6)) * {per_second})"),
            StampForm::JulianDay => "to_days(curdate()) + 1721060".to_owned(),
            StampForm::Date => "curdate()".to_owned(),
            _ => "now(6)".to_owned(),
        };
        let (name, column) =
            (self.schema_prefix(table) + &table.derived_name("stamp"), self.quote(&column.name));
        format!(
            "CREATE TRIGGER {name} BEFORE UPDATE ON {} FOR EACH ROW
    SET NEW.{column} = if(OLD.{column} <=> NEW.{column}, {now}, NEW.{column});",
            table.sql()
        )
    }

    fn outbox(&self, table: &str) -> String {
        include_str!("mysql-outbox.sql").trim_end().replace("ensue_outbox", &self.quote_table(table))
    }
}

impl MySql {
    fn schema_prefix(&self, table: &Table) -> String {
        self.split(&table.name).0.map(|schema| self.quote(schema) + ".").unwrap_or_default()
    }

    fn names(&self, table: &str, times: usize) -> Vec<String> {
        let (schema, name) = self.split(table);
        [schema.unwrap_or_default(), name].repeat(times).into_iter().map(str::to_owned).collect()
    }
}

/// Returns an expression for a double as text, with all its digits. MySQL rounds a computed double to fit 22
/// characters, except in JSON.
fn with_all_digits(double: &str) -> String {
    format!(
        "CASE WHEN CAST({double} AS char) + 0e0 <> {double}
        THEN CAST(json_extract(json_array({double}), '$[0]') AS char) ELSE CAST({double} AS char) END"
    )
}

/// Returns whether everything that a character set can store has a form in Unicode.
fn is_complete(charset: &str) -> bool {
    charset.starts_with("utf") || matches!(charset, "latin1" | "ucs2")
}

fn base_type(column: &Column) -> &str {
    column.sql_type.split(['(', ' ']).next().unwrap_or_default()
}
