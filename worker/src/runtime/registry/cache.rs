//! A publisher's copy of what is registered, so that learning the modes costs a publish no query.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::observers::{self, Registered};
use crate::{Result, db::Conn, runtime::Engine};

/// Half of the second within which a switch must reach every process.
const FRESH_FOR: Duration = Duration::from_millis(500);

pub(crate) type RegisteredNames = Arc<[Registered]>;

#[derive(Default)]
pub(crate) struct RegistryCache(Mutex<CacheState>);

#[derive(Default)]
struct CacheState {
    names: RegisteredNames,
    read_at: Option<Instant>,
    /// When this process last made a change. A read that began earlier may have missed it.
    changed_at: Option<Instant>,
}

impl Engine {
    pub(crate) async fn registered(&self) -> Result<RegisteredNames> {
        match self.fresh_copy() {
            Some(names) => Ok(names),
            None => self.registered_via(&mut self.store.connect().await?).await,
        }
    }

    /// For a caller who holds a connection: to wait for a second one could deadlock the pool.
    pub(crate) async fn registered_via(&self, conn: &mut Conn<'_>) -> Result<RegisteredNames> {
        if let Some(names) = self.fresh_copy() {
            return Ok(names);
        }
        let began = Instant::now();
        let read: RegisteredNames = observers::all(conn).await?.into();
        let current = observers::sees_the_present(conn).await?;

        let revision = |names: &RegisteredNames| names.first().map(|registered| registered.revision);
        let mut cached = self.registry_cache.0.lock();
        // The latest look at the present wins even with a lower revision, since the database may have gone back.
        if current && cached.read_at < Some(began) || revision(&read) >= revision(&cached.names) {
            cached.names = read;
        }
        if current {
            cached.read_at = cached.read_at.max(Some(began));
        }
        Ok(cached.names.clone())
    }

    /// Makes this process see at once a change that it has just committed.
    pub(crate) fn note_change(&self) {
        self.registry_cache.0.lock().changed_at = Some(Instant::now());
        self.wake_worker();
    }

    fn fresh_copy(&self) -> Option<RegisteredNames> {
        let cached = self.registry_cache.0.lock();
        let fresh = cached.read_at?.elapsed() < FRESH_FOR && cached.read_at > cached.changed_at;
        fresh.then(|| cached.names.clone())
    }
}
