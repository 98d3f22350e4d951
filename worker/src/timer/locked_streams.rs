//! Remembers the streams that applications' open transactions have locked, so that each round need not wait for them
//! again.

use std::time::{Duration, Instant};

use crate::Metadata;

/// A stream is left alone for a quarter of the time that it has been locked, within these bounds.
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// A stream is forgotten if it has not been found locked again by this long after its pause.
const KEPT_FOR: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct LockedStreams(foldhash::HashMap<(String, String), LockedStream>);

struct LockedStream {
    since: Instant,
    try_at: Instant,
}

impl LockedStreams {
    /// Notes that an event's stream has just been found locked.
    pub(super) fn note(&mut self, event: &Metadata, now: Instant) {
        let Some(key) = key_of(event) else { return };
        let locked = self.0.entry(key).or_insert(LockedStream { since: now, try_at: now });
        // The pause is partly random, so that a stream which is only busy is not always tried with one that is stuck.
        let pause = ((now - locked.since) / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        locked.try_at = now + pause.mul_f32(0.5 + fastrand::f32());
    }

    /// Whether to leave an event's stream alone for now.
    pub(super) fn has(&self, event: &Metadata, now: Instant) -> bool {
        !self.0.is_empty()
            && key_of(event).and_then(|key| self.0.get(&key)).is_some_and(|locked| now < locked.try_at)
    }

    pub(super) fn forget_old(&mut self, now: Instant) {
        self.0.retain(|_, locked| now < locked.try_at + KEPT_FOR);
    }
}

fn key_of(event: &Metadata) -> Option<(String, String)> {
    Some((event.sequence().to_owned(), event.stream()?.to_owned()))
}
