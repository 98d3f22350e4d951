//! The events that publishers send. Everything about an event follows from its id, so a record of ids says exactly what
//! was published.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::release;

/// Every observer of every release wants this type.
pub(crate) const CHANGED: &str = "account.changed";
/// The reducer gains this type in the first deploy. Only releases that fold it publish it, since a reducer may not
/// gain a type that it has passed.
pub(crate) const ADJUSTED: &str = "account.adjusted";
/// The handler `book` publishes this type.
pub(crate) const BOOKED: &str = "account.booked";
/// A process publishes this type when it has finished `build`. The data is the number of its release.
pub(crate) const BUILT: &str = "release.built";
/// The types of an alert's events, in the order in which they must come.
pub(crate) const OF_AN_ALERT: [&str; 2] = ["ensue.alert.raised", "ensue.alert.resolved"];
const NOTED: &str = "account.noted.";
const ACCOUNTS: u64 = 2000;

/// Returns the name of one of a publisher's concurrent clients. The name starts with the publisher's release.
pub(crate) fn client_name(release: u32, seed: u64, number: u32) -> String {
    format!("{release}.{seed:x}.{number}")
}

/// Returns the id of a client's event. Each client numbers its events from 0.
pub(crate) fn id(client: &str, number: u64) -> String {
    format!("{client}-{number}")
}

/// Returns the event's type. A publisher also publishes the types of the next two releases, so a deploy finds its new
/// type already in the log.
pub(crate) fn event_type(id: &str) -> String {
    let release = id.split('.').next().and_then(|number| number.parse().ok()).unwrap_or(release::FIRST);
    match (hash((id, "type")) % 20) as u32 {
        ahead @ 0..3 => noted_type(release + ahead),
        3 if release::has_adjustments(release) => ADJUSTED.to_owned(),
        _ => CHANGED.to_owned(),
    }
}

/// The type that the handlers and the destination want from this release on.
pub(crate) fn noted_type(release: u32) -> String {
    format!("{NOTED}{release}")
}

/// The first release whose handlers and destination want this type, if any does.
pub(crate) fn wanted_from(event_type: &str) -> Option<u32> {
    match event_type {
        CHANGED => Some(release::FIRST),
        other => other.strip_prefix(NOTED)?.parse().ok(),
    }
}

pub(crate) fn is_folded(event_type: &str) -> bool {
    [CHANGED, ADJUSTED].contains(&event_type)
}

pub(crate) fn is_from_publisher(event_type: &str) -> bool {
    is_folded(event_type) || event_type.starts_with(NOTED)
}

pub(crate) fn stream(id: &str) -> String {
    format!("account-{}", hash(id) % ACCOUNTS)
}

/// Returns the event's data. It has numbers, fields and escapes that a JSON parser would round, reorder or respell.
pub(crate) fn data(id: &str) -> String {
    format!(r#"{{"z":9007199254740993,"id":"{id}", "a":1.10,"text":"\u00e9 é \"{}\""}}"#, hash(id) % 1000)
}

pub(crate) fn correlation(id: &str) -> String {
    format!("request-{}", hash(id) % 100_000)
}

/// Whether `book` fails its first async attempt at the event, after it has written.
pub(crate) fn is_flaky(id: &str) -> bool {
    hash((id, "flaky")).is_multiple_of(100)
}

/// Whether `audit` always fails on the event. Such events are on few streams, so that most keys go on.
pub(crate) fn is_poison(id: &str) -> bool {
    hash(id) % ACCOUNTS < 10 && hash((id, "poison")).is_multiple_of(3) && event_type(id) == CHANGED
}

/// Whether `book` publishes an event of its own for this event.
pub(crate) fn has_follow_up(id: &str) -> bool {
    hash((id, "follow-up")).is_multiple_of(10)
}

/// Whether `book` sets a timer for this event. It does for every flaky event, so that some of its timers are rolled
/// back.
pub(crate) fn has_reminder(id: &str) -> bool {
    is_flaky(id) || hash((id, "reminder")).is_multiple_of(50)
}

/// Adds an event to a running hash, which therefore depends on every event of a stream, and on their order.
pub(crate) fn chain(so_far: u32, version: u32, id: &str) -> u32 {
    hash((so_far, version, id)) as u32
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
