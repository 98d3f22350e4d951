//! Gives a client's runs their turns to write to SQLite.
//!
//! The runs wait in a queue of their own, and only the first of them joins this process's queue of writers. So a
//! heartbeat waits for at most one run. Other processes are in neither queue. They sleep and try again, and between
//! slow runs the lock is free for too short a time for them to find it so. The runs therefore rest now and then.

use std::time::{Duration, Instant};

use tokio::sync::{MutexGuard, OwnedSemaphorePermit};

use crate::{Result, client::ClientLink, db::Store};

/// Between runs as quick as this, the lock is free for enough of the time. Only the rest of a run counts.
const QUICK_RUN: Duration = Duration::from_millis(1);
const HELD_BETWEEN_RESTS: Duration = Duration::from_millis(500);
/// SQLite sleeps for at most 100 ms between two tries for a lock, so every waiting process tries during a rest.
const REST: Duration = Duration::from_millis(110);

/// One run's turn, which ends when this is dropped.
pub(super) struct WriteTurn<'a> {
    _writer: OwnedSemaphorePermit,
    held: MutexGuard<'a, Duration>,
    since: Instant,
}

impl<'a> WriteTurn<'a> {
    pub(super) async fn take(store: &Store, link: &'a ClientLink) -> Result<Self> {
        let mut held = link.sqlite_turn.lock().await;
        if *held >= HELD_BETWEEN_RESTS {
            tokio::time::sleep(REST).await;
            *held = Duration::ZERO;
        }
        Ok(Self { _writer: store.lend_turn_to_write().await?, held, since: Instant::now() })
    }
}

impl Drop for WriteTurn<'_> {
    fn drop(&mut self) {
        *self.held += self.since.elapsed().saturating_sub(QUICK_RUN);
    }
}
