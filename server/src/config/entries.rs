//! The `[destinations.*]` and `[pollers.*]` sections.

use std::time::Duration;

use ensue::{Backoff, Destination, Poller};

use super::{
    Maybe,
    section::Section,
    values::{duration, start},
};

const LONGEST_BACKOFF: Duration = Duration::from_secs(3600);

pub(super) const DESTINATION_KEYS: &[&str] = &[
    "url",
    "events",
    "start",
    "retries",
    "backoff",
    "timeout",
    "secret",
    "sequence",
    "ordered",
    "concurrency",
    "lanes",
];

pub(super) const POLLER_KEYS: &[&str] =
    &["table", "column", "key", "watch", "every", "overlap", "batch", "start", "sequence"];

pub(super) fn destination(name: &str, section: &Section) -> Result<Destination, String> {
    let url = section.text("url")?.ok_or_else(|| section.missing("url", r#""http://host/path""#))?;
    let events = section.list("events")?;
    let events = events.ok_or_else(|| section.missing("events", r#"["order.*"], or ["*"] for all"#))?;
    Ok(Destination::new(name, url)
        .events(events)
        .maybe(section.parsed("start", start)?, Destination::start)
        .maybe(section.number("retries")?, Destination::retries)
        .maybe(section.parsed("backoff", backoff)?, Destination::backoff)
        .maybe(section.parsed("timeout", duration)?, Destination::timeout)
        .maybe(section.text("secret")?, Destination::secret)
        .maybe(section.text("sequence")?, Destination::sequence)
        .maybe(section.flag("ordered")?, Destination::ordered)
        .maybe(section.number("concurrency")?, Destination::concurrency)
        .maybe(section.number("lanes")?, Destination::lanes))
}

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

fn backoff(text: &str) -> Result<Backoff, String> {
    match duration(text)? {
        first if first > LONGEST_BACKOFF => Err("the first wait may be at most \"1h\"".to_owned()),
        first => Ok(Backoff::exponential(first, LONGEST_BACKOFF)),
    }
}
