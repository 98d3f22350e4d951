//! A publisher's copy of what is registered, so that learning the modes costs a publish no query.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::Engine;
use crate::{
    Result,
    store::{
        Conn,
        observers::{self, Registered},
    },
};

/// Half of the second within which a switch must reach every process.
const FRESH_FOR: Duration = Duration::from_millis(500);

pub(crate) type Roster = Arc<[Registered]>;

#[derive(Default)]
pub(super) struct Cache(Mutex<Cached>);

#[derive(Default)]
struct Cached {
    roster: Roster,
    read_at: Option<Instant>,
    /// When this process last made a change. A read that began earlier may have missed it.
    changed_at: Option<Instant>,
}

impl Engine {
    pub(crate) async fn roster(&self) -> Result<Roster> {
        match self.fresh_roster() {
            Some(roster) => Ok(roster),
            None => self.roster_via(&mut self.store.connect().await?).await,
        }
    }

    /// For a caller who holds a connection: to wait for a second one could deadlock the pool.
    pub(crate) async fn roster_via(&self, conn: &mut Conn<'_>) -> Result<Roster> {
        if let Some(roster) = self.fresh_roster() {
            return Ok(roster);
        }
        let began = Instant::now();
        let read: Roster = observers::all(conn).await?.into();
        let current = observers::sees_the_present(conn).await?;

        let revision = |roster: &Roster| roster.first().map(|registered| registered.revision);
        let mut cached = self.roster.0.lock();
        // The latest look at the present wins even with a lower revision, since the database may have gone back.
        if current && cached.read_at < Some(began) || revision(&read) >= revision(&cached.roster) {
            cached.roster = read;
        }
        if current {
            cached.read_at = cached.read_at.max(Some(began));
        }
        Ok(cached.roster.clone())
    }

    /// Makes this process see at once a change that it has just committed.
    pub(crate) fn note_change(&self) {
        self.roster.0.lock().changed_at = Some(Instant::now());
        self.wake_worker();
    }

    fn fresh_roster(&self) -> Option<Roster> {
        let cached = self.roster.0.lock();
        let fresh = cached.read_at?.elapsed() < FRESH_FOR && cached.read_at > cached.changed_at;
        fresh.then(|| cached.roster.clone())
    }
}
