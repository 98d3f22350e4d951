//! The `[pollers.*]` sections.

use std::time::Duration;

use ensue::{Deletes, Poller, Start};
use serde::Deserialize;

use super::{
    Maybe, TextMistake,
    fields::{FromText, ParsedText},
    keys::Group,
    section::Section,
    shapes::TextOrTable,
};

pub(super) const GROUP: Group = Group::of::<PollerKeys>("pollers");

#[derive(Deserialize)]
struct PollerKeys {
    source: Option<String>,
    table: Option<String>,
    outbox: Option<bool>,
    column: Option<String>,
    fallback: Option<String>,
    zone: Option<String>,
    key: Option<Vec<String>>,
    columns: Option<Vec<String>>,
    watch: Option<Vec<String>>,
    filter: Option<String>,
    row_security: Option<bool>,
    deletes: Option<DeleteDetection>,
    r#type: Option<String>,
    deleted_type: Option<String>,
    stream: Option<String>,
    every: ParsedText<Duration>,
    overlap: ParsedText<Duration>,
    sweep: ParsedText<SweepInterval>,
    batch: Option<u32>,
    start: ParsedText<Start>,
    sequence: Option<String>,
}

pub(super) fn poller(name: &str, section: &Section) -> Result<Poller, TextMistake> {
    let keys: PollerKeys = section.read()?;
    Ok(Poller::new(name)
        .maybe(keys.source, Poller::source)
        .maybe(keys.table, Poller::table)
        .maybe(keys.outbox, Poller::outbox)
        .maybe(keys.column, Poller::column)
        .maybe(keys.fallback, Poller::fallback)
        .maybe(keys.zone, Poller::zone)
        .maybe(keys.key, Poller::key)
        .maybe(keys.columns, Poller::columns)
        .maybe(keys.watch, Poller::watch)
        .maybe(keys.filter, Poller::filter)
        .maybe(keys.row_security, Poller::row_security)
        .maybe(keys.deletes.map(|deletes| deletes.0), Poller::deletes)
        .maybe(keys.r#type, Poller::changed_type)
        .maybe(keys.deleted_type, Poller::deleted_type)
        .maybe(keys.stream, Poller::stream)
        .maybe(keys.every, Poller::every)
        .maybe(keys.overlap, Poller::overlap)
        .maybe(keys.sweep.0.map(|interval| interval.0), Poller::sweep)
        .maybe(keys.batch, Poller::batch_size)
        .maybe(keys.start, Poller::start)
        .maybe(keys.sequence, Poller::sequence))
}

/// A duration, or `None` for "never".
struct SweepInterval(Option<Duration>);

impl FromText for SweepInterval {
    fn from_text(text: &str) -> Result<Self, String> {
        (text != "never").then(|| Duration::from_text(text)).transpose().map(Self)
    }
}

#[derive(Deserialize)]
#[serde(try_from = "TextOrTable")]
struct DeleteDetection(Deletes);

impl TryFrom<TextOrTable> for DeleteDetection {
    type Error = &'static str;

    fn try_from(written: TextOrTable) -> Result<Self, Self::Error> {
        const EXPECTED: &str =
            r#"expected "sweep", "trigger", "none", or a soft-delete column as { column = "deleted_at" }"#;
        match written {
            TextOrTable::Text(text) => match text.as_str() {
                "sweep" => Ok(Self(Deletes::Sweep)),
                "trigger" => Ok(Self(Deletes::Trigger)),
                "none" => Ok(Self(Deletes::None)),
                _ => Err(EXPECTED),
            },
            TextOrTable::Table(pairs) => match &pairs.0[..] {
                [(key, column)] if key == "column" => Ok(Self(Deletes::Soft(column.clone()))),
                _ => Err(EXPECTED),
            },
        }
    }
}
