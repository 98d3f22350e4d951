//! All of an event follows from its id, so a record of ids says exactly what was published.

use std::hash::{DefaultHasher, Hash, Hasher};

pub(crate) const CHANGED: &str = "account.changed";
pub(crate) const BOOKED: &str = "account.booked";
const ACCOUNTS: u64 = 2000;

/// A hand of the publisher is one of its concurrent clients. Its events count up.
pub(crate) fn id(hand: &str, number: u64) -> String {
    format!("{hand}-{number}")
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
    hash(id) % ACCOUNTS < 10 && hash((id, "poison")).is_multiple_of(3)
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
