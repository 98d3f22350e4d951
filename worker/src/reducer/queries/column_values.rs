//! The SQL that computes a typed column from a model. It gives NULL for a model that does not fit, and never fails.
//!
//! A column and its index have the same expression, which is why a query of the view can use the index.

use crate::{
    db::Dialect,
    reducer::{
        ColumnType,
        column::{Conversion, steps},
        index::MAX_VALUE_BYTES,
        misfits::MAX_NUMBER_LENGTH,
    },
};

const DATE_PATTERN: &str = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]";

/// Returns a column's expression. The field has been checked, and needs no escaping.
pub(super) fn expression(dialect: Dialect, field: &str, conversion: Conversion) -> String {
    match dialect {
        Dialect::Postgres => {
            let path = String::from_iter(steps(field).map(|name| format!(" -> '{name}'")));
            format!("ensue._as_{}(ensue._readable(model){path})", conversion.as_str())
        }
        Dialect::Sqlite => on_sqlite(field, conversion),
    }
}

/// The application's own SQLite evaluates this, and has none of Ensue's code. So the expression uses only what SQLite
/// 3.31 has built in. An index allows no subquery, so it cannot name a value, and must repeat it.
fn on_sqlite(field: &str, conversion: Conversion) -> String {
    let path = format!("'${}'", String::from_iter(steps(field).map(|name| format!(".{name}"))));
    let (kind, value) = (format!("json_type(model, {path})"), format!("json_extract(model, {path})"));
    // With two paths, `json_extract` gives an array of the values as they are written, so no number is rounded.
    let twice = format!("json_extract(model, {path}, {path})");
    let written = format!("substr({twice}, 2, (length({twice}) - 3) / 2)");
    let number = format!("trim({written}, '\"')");

    let (fits, result, affinity) = match conversion {
        Conversion::To(ColumnType::Text) => (format!("{kind} = 'text'"), value, "TEXT"),
        Conversion::ToShortText => {
            (format!("{kind} = 'text' AND length(CAST({value} AS BLOB)) <= {MAX_VALUE_BYTES}"), value, "TEXT")
        }
        Conversion::To(ColumnType::Integer) => (is_integer(&number), number, "INTEGER"),
        Conversion::To(ColumnType::Numeric) => (is_numeric(&number), number, "NUMERIC"),
        Conversion::To(ColumnType::Boolean) => (format!("{kind} IN ('true', 'false')"), value, "INTEGER"),
        Conversion::To(ColumnType::Timestamp) => {
            let (fits, in_utc) = timestamp(&value);
            (fits, in_utc, "TEXT")
        }
        Conversion::To(ColumnType::Date) => (is_date(&value), value, "TEXT"),
        Conversion::To(ColumnType::Jsonb) => (format!("{kind} <> 'null'"), written, "TEXT"),
    };
    // The cast gives the column an affinity. Without one, a decimal that an ORM binds as text would compare as text.
    format!("CAST(CASE WHEN {} THEN NULL WHEN {fits} THEN {result} END AS {affinity})", is_unreadable())
}

/// Returns the test for a model that is nested too deeply, or has a NUL or half of a surrogate pair. SQLite would fail
/// on the first, and give a shortened text or invalid UTF-8 for the others.
fn is_unreadable() -> String {
    // In this text, a capital U marks each escape that begins with `\ud`. The first half of a pair goes on with one of
    // `89ab`, and the second half with one of `cdef`.
    let marked = r"replace(lower(replace('    ' || model, '\\', '_')), '\ud', 'U')";
    let patterns =
        [r"*\u0000*", "*U[89ab]??[^U]*", "*U[89ab]??U[^c-f]*", "*[^U]???U[c-f]*", "*U[^89ab]??U[c-f]*"];
    let tests = patterns.map(|pattern| format!("{marked} GLOB '{pattern}'")).join(" OR ");
    format!(r"NOT json_valid(model) OR instr(model, '\u') > 0 AND ({tests})")
}

/// A cast stops at the first character that is no digit, and clamps what is out of range. So a text is an integer if
/// the cast gives its digits back, and only zeros follow the point.
fn is_integer(number: &str) -> String {
    let whole = format!("CAST({number} AS INTEGER)");
    format!("{whole} || '' = {number} OR {whole} || '.' = rtrim({number}, '0') AND {number} GLOB '*0'")
}

fn is_numeric(number: &str) -> String {
    format!(
        "{number} NOT GLOB '*[^0-9.eE+-]*' AND length({number}) <= {MAX_NUMBER_LENGTH} AND json_valid({number}) \
         AND {number} NOT GLOB '*[eE]*[0-9][0-9][0-9]'"
    )
}

/// The modifier makes SQLite move a day such as February 30 into the next month.
fn is_date(text: &str) -> String {
    format!("{text} GLOB '{DATE_PATTERN}' AND {text} >= '0001' AND date({text}, '+0 days') = {text}")
}

/// Returns the test for a timestamp, and its value. The value is in UTC, and has six decimals unless they are all zero.
/// Django and Rails write times in that form, so their parameters compare rightly with it as text.
fn timestamp(text: &str) -> (String, String) {
    let zone = format!("ltrim(substr({text}, 20), '.0123456789')");
    let fraction = format!("replace(substr({text}, 20), {zone}, '')");
    // SQLite keeps only milliseconds, so the fraction stays out of its arithmetic.
    let seconds = format!("datetime(substr({text}, 1, 19) || {zone})");
    let fits = format!(
        "{} AND substr({text}, 11) GLOB '[T ][0-2][0-9]:[0-5][0-9]:[0-5][0-9]*' AND substr({text}, 12, 2) < '24' \
         AND ({zone} = 'Z' OR {zone} GLOB '[+-][01][0-9]:[0-5][0-9]') \
         AND {fraction} <> '.' AND {fraction} NOT GLOB '[0-9]*' AND {fraction} NOT GLOB '.*.*' AND {seconds} >= '0001'",
        is_date(&format!("substr({text}, 1, 10)"))
    );
    (
        fits,
        format!(
            "{seconds} || replace('.' || substr(substr({fraction}, 2) || '000000', 1, 6), '.000000', '')"
        ),
    )
}
