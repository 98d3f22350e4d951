//! Caches what is registered, so that a publish needs no query to learn the handlers' modes.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::observers::{self, Registered};
use crate::{Result, db::Conn, runtime::Engine};

/// How long the cached names may be used. This is half of the second within which a switch must reach every process.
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
    /// Returns the registered names, from the cache if that is fresh.
    pub(crate) async fn registered(&self) -> Result<RegisteredNames> {
        match self.fresh_copy() {
            Some(names) => Ok(names),
            None => self.registered_via(&mut self.store.connect().await?).await,
        }
    }

    /// Returns the registered names to a caller who already holds a connection. To wait for a second connection could
    /// deadlock the pool.
    pub(crate) async fn registered_via(&self, conn: &mut Conn<'_>) -> Result<RegisteredNames> {
        if let Some(names) = self.fresh_copy() {
            return Ok(names);
        }
        let began = Instant::now();
        let read: RegisteredNames = observers::all(conn).await?.into();
        let current = observers::sees_latest_commits(conn).await?;

        let revision = |names: &RegisteredNames| names.first().map(|registered| registered.revision);
        let mut cached = self.registry_cache.0.lock();
        // A read from a transaction's old snapshot replaces the cache only if its revision is no lower. The newest read
        // of the current state wins even with a lower revision, since the database may have gone back in time.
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
