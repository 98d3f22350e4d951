//! Warns when a model does not fit a typed column, where the view will show NULL.
//!
//! The database decides what a column shows. These rules repeat its own, so that a warning costs no query, and a test
//! holds them to what both databases do.

use std::sync::atomic::{AtomicBool, Ordering};

use chrono::{DateTime, Datelike, NaiveDate};

use super::{
    ColumnType,
    column::{self, Conversion, TypedColumn},
    index::MAX_VALUE_BYTES,
};
use crate::{
    db::{Dialect, Encoding},
    json::{self, Fields},
    runtime::LaneContext,
};

/// The most levels of arrays and objects that SQLite reads.
const MAX_DEPTH: usize = 1000;
/// With an exponent of two digits, a number of this length is still within the range of SQLite's floats.
pub(super) const MAX_NUMBER_LENGTH: usize = 200;

/// One version's columns, each with whether this process has warned of it.
pub(super) struct VersionColumns {
    columns: Vec<TypedColumn>,
    has_warned: Vec<AtomicBool>,
}

impl VersionColumns {
    pub(super) fn new(columns: Vec<TypedColumn>) -> Self {
        Self { has_warned: columns.iter().map(|_| AtomicBool::new(false)).collect(), columns }
    }

    pub(super) fn list(&self) -> &[TypedColumn] {
        &self.columns
    }

    /// Warns of each column that the model is the first not to fit. The value is left out, as it may be personal.
    pub(super) fn warn_of_misfits(&self, context: &LaneContext, key: &str, model: Option<&str>) {
        let Some(model) = model.filter(|_| !self.columns.is_empty()) else { return };
        let (reducer, store) = (&context.track.observer, &context.engine.store);
        let (obstacle, fields) =
            (obstacle(model, store.encoding()), Fields::parse(model).unwrap_or_default());
        for (column, has_warned) in self.columns.iter().zip(&self.has_warned) {
            let mut steps = column::steps(&column.field);
            let value = steps.next().map_or(Some(model), |name| fields.get(name));
            let value = value.and_then(|value| steps.try_fold(value, json::field));
            let is_unfit = value
                .is_some_and(|value| value != "null" && !fits(store.dialect(), column.conversion(), value));
            if (obstacle.is_some() || is_unfit) && !has_warned.swap(true, Ordering::Relaxed) {
                let TypedColumn { name, field, kind, .. } = column;
                let cause = obstacle
                    .map_or_else(|| format!("`{field}` does not fit as {}", kind.as_str()), str::to_owned);
                tracing::warn!(
                    "the column `{name}` of `{reducer}` is NULL for the key {key:?}, since {cause}; \
                     further models that do not fit this column are not logged"
                );
            }
        }
    }
}

/// Returns why no column can show any part of this model, if that is so.
fn obstacle(model: &str, encoding: &Encoding) -> Option<&'static str> {
    if model.contains(r"\u") && !has_readable_escapes(model, encoding) {
        Some(r"the model has a \u escape that the database cannot read")
    } else if model.len() > 2 * MAX_DEPTH && depth(model) > MAX_DEPTH {
        Some("the model is nested too deeply")
    } else {
        None
    }
}

fn has_readable_escapes(model: &str, encoding: &Encoding) -> bool {
    let is_readable = |c: char| c != '\0' && (c.is_ascii() || matches!(encoding, Encoding::Utf8));
    let model = model.replace(r"\\", "_");
    let mut units = Vec::new();
    for rest in model.split(r"\u").skip(1) {
        units.extend(rest.get(..4).and_then(|hex| u16::from_str_radix(hex, 16).ok()));
        // Two escapes are a surrogate pair only if nothing stands between them.
        units.extend((rest.len() > 4).then_some(u16::from(b' ')));
    }
    char::decode_utf16(units).all(|decoded| decoded.is_ok_and(is_readable))
}

fn without_strings(json: &str) -> String {
    json.replace(r"\\", "").replace(r#"\""#, "").split('"').step_by(2).collect()
}

fn depth(json: &str) -> usize {
    let (mut depth, mut deepest) = (0_usize, 0);
    for byte in without_strings(json).bytes() {
        match byte {
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

fn fits(dialect: Dialect, conversion: Conversion, value: &str) -> bool {
    let text = || serde_json::from_str::<String>(value).ok();
    match conversion {
        Conversion::ToShortText => text().is_some_and(|text| text.len() <= MAX_VALUE_BYTES),
        Conversion::To(ColumnType::Text) => value.starts_with('"'),
        Conversion::To(ColumnType::Integer) => is_integer(value.trim_matches('"')),
        Conversion::To(ColumnType::Numeric) => is_numeric(value.trim_matches('"')),
        Conversion::To(ColumnType::Boolean) => value == "true" || value == "false",
        Conversion::To(ColumnType::Timestamp) => text().is_some_and(|text| is_timestamp(&text)),
        Conversion::To(ColumnType::Date) => text().is_some_and(|text| is_date(&text)),
        Conversion::To(ColumnType::Jsonb) => {
            dialect == Dialect::Sqlite || !has_huge_number(&without_strings(value))
        }
    }
}

fn is_integer(text: &str) -> bool {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    !fraction.is_empty()
        && fraction.bytes().all(|digit| digit == b'0')
        && whole.parse::<i64>().is_ok_and(|number| number.to_string() == whole)
}

fn is_numeric(text: &str) -> bool {
    text.len() <= MAX_NUMBER_LENGTH
        && text.trim() == text
        && exponent_length(text) <= 2
        && serde_json::from_str::<f64>(text).is_ok()
}

fn exponent_length(number: &str) -> usize {
    number.split_once(['e', 'E']).map_or(0, |(_, exponent)| exponent.trim_start_matches(['+', '-']).len())
}

/// Whether JSON that has no strings has a number that may be out of the range of PostgreSQL's `jsonb`.
fn has_huge_number(json: &str) -> bool {
    let mut words = json.split(|c: char| !c.is_ascii_alphanumeric() && !"+-.".contains(c));
    words.any(|word| {
        exponent_length(word) > 3
            || word.split(|c: char| !c.is_ascii_digit()).any(|run| run.len() > MAX_NUMBER_LENGTH)
    })
}

fn is_date(text: &str) -> bool {
    text.len() == 10
        && text.parse::<NaiveDate>().is_ok_and(|date| date.year() > 0 && date.to_string() == text)
}

/// The databases are stricter than chrono, which also takes lower case, a leap second, and a larger offset.
fn is_timestamp(text: &str) -> bool {
    const MAX_OFFSET_SECONDS: i32 = 15 * 3600 - 1;

    DateTime::parse_from_rfc3339(text).is_ok_and(|time| {
        text.is_ascii()
            && !text.contains(['t', 'z'])
            && time.timestamp_subsec_nanos() < 1_000_000_000
            && time.offset().local_minus_utc().abs() <= MAX_OFFSET_SECONDS
            && time.year() > 0
            && (1..=9999).contains(&time.naive_utc().year())
    })
}
