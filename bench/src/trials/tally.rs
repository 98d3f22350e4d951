//! Counts the events that a handler or a receiver has seen, and checks their order.

use std::{
    hash::{BuildHasher, RandomState},
    sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use anyhow::{Result, ensure};

/// The number of slots for recent streams, which is far more than the streams that are under way at once.
const SLOTS: usize = 1 << 16;

pub(super) struct Tally {
    events: AtomicU64,
    quantity: AtomicI64,
    /// Each slot has a recent stream's hash in its upper half, and the number of that stream's last event in its lower
    /// half. A map of all streams would add to the time and the memory that are being measured.
    recent: Box<[AtomicU64]>,
    hasher: RandomState,
    is_out_of_order: AtomicBool,
}

impl Tally {
    pub(super) fn new() -> Self {
        Self {
            events: AtomicU64::new(0),
            quantity: AtomicI64::new(0),
            recent: (0..SLOTS).map(|_| AtomicU64::new(0)).collect(),
            hasher: RandomState::new(),
            is_out_of_order: AtomicBool::new(false),
        }
    }

    /// Counts an event. `number` must rise within a stream, or the events count as out of order.
    pub(super) fn note(&self, stream: &str, number: u32, quantity: i64) {
        let hash = self.hasher.hash_one(stream);
        let now = hash >> 32 << 32 | u64::from(number);
        let before = self.recent[hash as usize % SLOTS].swap(now, Relaxed);
        if before >> 32 == now >> 32 && before >= now {
            self.is_out_of_order.store(true, Relaxed);
        }
        self.quantity.fetch_add(quantity, Relaxed);
        self.events.fetch_add(1, Relaxed);
    }

    pub(super) fn events(&self) -> u64 {
        self.events.load(Relaxed)
    }

    /// Waits until so many events have been counted. Fails if none comes for a minute.
    pub(super) async fn reaches(&self, events: u64) -> Result<()> {
        let (mut seen, mut idle) = (0, 0);
        while seen < events {
            tokio::time::sleep(Duration::from_millis(5)).await;
            idle = if std::mem::replace(&mut seen, self.events()) == seen { idle + 1 } else { 0 };
            ensure!(idle < 12_000, "only {seen} of {events} events came");
        }
        Ok(())
    }

    pub(super) fn totals(&self) -> Result<(u64, i64)> {
        ensure!(!self.is_out_of_order.load(Relaxed), "a stream's events came out of order");
        Ok((self.events(), self.quantity.load(Relaxed)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_notices_disorder_within_a_stream_only() {
        let tally = Tally::new();
        tally.note("a", 2, 10);
        tally.note("b", 1, -3);
        assert_eq!(tally.totals().ok(), Some((2, 7)));
        tally.note("b", 1, 0);
        assert!(tally.totals().is_err());
    }
}
