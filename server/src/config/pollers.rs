//! The `[pollers.*]` sections.

use ensue::Poller;

use super::{
    Maybe,
    section::Section,
    values::{duration, start},
};

pub(super) const POLLER_KEYS: &[&str] =
    &["table", "column", "key", "watch", "every", "overlap", "batch", "start", "sequence"];

pub(super) fn poller(name: &str, section: &Section) -> Result<Poller, String> {
    Ok(Poller::new(name)
        .maybe(section.text("table")?, Poller::table)
        .maybe(section.text("column")?, Poller::column)
        .maybe(section.list("key")?, Poller::key)
        .maybe(section.list("watch")?, Poller::watch)
        .maybe(section.parsed("every", duration)?, Poller::every)
        .maybe(section.parsed("overlap", duration)?, Poller::overlap)
        .maybe(section.number("batch")?, Poller::batch_size)
        .maybe(section.parsed("start", start)?, Poller::start)
        .maybe(section.text("sequence")?, Poller::sequence))
}
