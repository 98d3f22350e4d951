//! All of an event follows from its id, so a record of ids says exactly what was published.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::release;

/// Every observer of every release wants this type.
pub(crate) const CHANGED: &str = "account.changed";
/// The reducer gains this type in the first deploy. Only releases that fold it publish it, since a reducer may not
/// gain a type that it has passed.
pub(crate) const ADJUSTED: &str = "account.adjusted";
pub(crate) const BOOKED: &str = "account.booked";
/// A process has built. The data is the number of its release.
pub(crate) const BUILT: &str = "release.built";
const NOTED: &str = "account.noted.";
const ACCOUNTS: u64 = 2000;

/// A hand of the publisher is one of its concurrent clients. Its name starts with the publisher's release.
pub(crate) fn hand(release: u32, seed: u64, number: u32) -> String {
    format!("{release}.{seed:x}.{number}")
}

/// A hand's events count up.
pub(crate) fn id(hand: &str, number: u64) -> String {
    format!("{hand}-{number}")
}

/// A publisher also publishes the types of the next two releases, so a deploy finds its new type already in the log.
pub(crate) fn event_type(id: &str) -> String {
    let release = id.split('.').next().and_then(|number| number.parse().ok()).unwrap_or(release::FIRST);
    match (hash((id, "type")) % 20) as u32 {
        ahead @ 0..3 => noted(release + ahead),
        3 if release::has_adjustments(release) => ADJUSTED.to_owned(),
        _ => CHANGED.to_owned(),
    }
}

/// The type that the handlers and the destination want from this release on.
pub(crate) fn noted(release: u32) -> String {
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

/// With what a parser would round, reorder or respell.
pub(crate) fn data(id: &str) -> String {
    format!(r#"{{"z":9007199254740993,"id":"{id}", "a":1.10,"text":"\u00e9 é \"{}\""}}"#, hash(id) % 1000)
}

pub(crate) fn correlation(id: &str) -> String {
    format!("request-{}", hash(id) % 100_000)
}

/// `book` fails on its first attempt, after it has written.
pub(crate) fn is_flaky(id: &str) -> bool {
    hash((id, "flaky")).is_multiple_of(100)
}

/// `audit` always fails on it. Such events are on few streams, so that most keys go on.
pub(crate) fn is_poison(id: &str) -> bool {
    hash(id) % ACCOUNTS < 10 && hash((id, "poison")).is_multiple_of(3) && event_type(id) == CHANGED
}

/// `book` publishes an event of its own.
pub(crate) fn has_follow_up(id: &str) -> bool {
    hash((id, "follow-up")).is_multiple_of(10)
}

/// Depends on every event of a stream, and on their order.
pub(crate) fn chain(so_far: u32, version: u32, id: &str) -> u32 {
    hash((so_far, version, id)) as u32
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
