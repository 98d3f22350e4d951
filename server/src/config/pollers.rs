//! The `[pollers.*]` sections.

use ensue::{Deletes, Poller};
use toml::de::DeValue;

use super::{
    Maybe,
    section::Section,
    values::{duration, start},
};

pub(super) const POLLER_KEYS: &[&str] = &[
    "source",
    "table",
    "outbox",
    "column",
    "fallback",
    "zone",
    "key",
    "columns",
    "watch",
    "filter",
    "row_security",
    "deletes",
    "type",
    "deleted_type",
    "stream",
    "every",
    "overlap",
    "sweep",
    "batch",
    "start",
    "sequence",
];

pub(super) fn poller(name: &str, section: &Section) -> Result<Poller, String> {
    Ok(Poller::new(name)
        .maybe(section.text("source")?, Poller::source)
        .maybe(section.text("table")?, Poller::table)
        .maybe(section.flag("outbox")?, Poller::outbox)
        .maybe(section.text("column")?, Poller::column)
        .maybe(section.text("fallback")?, Poller::fallback)
        .maybe(section.text("zone")?, Poller::zone)
        .maybe(section.list("key")?, Poller::key)
        .maybe(section.list("columns")?, Poller::columns)
        .maybe(section.list("watch")?, Poller::watch)
        .maybe(section.text("filter")?, Poller::filter)
        .maybe(section.flag("row_security")?, Poller::row_security)
        .maybe(deletes(section)?, Poller::deletes)
        .maybe(section.text("type")?, Poller::changed_type)
        .maybe(section.text("deleted_type")?, Poller::deleted_type)
        .maybe(section.text("stream")?, Poller::stream)
        .maybe(section.parsed("every", duration)?, Poller::every)
        .maybe(section.parsed("overlap", duration)?, Poller::overlap)
        .maybe(
            section.parsed("sweep", |text| (text != "never").then(|| duration(text)).transpose())?,
            Poller::sweep,
        )
        .maybe(section.number("batch")?, Poller::batch_size)
        .maybe(section.parsed("start", start)?, Poller::start)
        .maybe(section.text("sequence")?, Poller::sequence))
}

fn deletes(section: &Section) -> Result<Option<Deletes>, String> {
    const EXPECTED: &str =
        r#"expected "sweep", "trigger", "none", or a soft-delete column as { column = "deleted_at" }"#;
    if section.is("deletes", DeValue::is_table) {
        return match &section.pairs("deletes")?[..] {
            [(key, column)] if key == "column" => Ok(Some(Deletes::Soft(column.clone()))),
            _ => Err(section.mistake("deletes", EXPECTED)),
        };
    }
    section.parsed("deletes", |text| match text {
        "sweep" => Ok(Deletes::Sweep),
        "trigger" => Ok(Deletes::Trigger),
        "none" => Ok(Deletes::None),
        _ => Err(EXPECTED.to_owned()),
    })
}
