//! Registers a program when it is built, and keeps it registered for as long as its process lives.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use tokio::sync::Notify;
use uuid::Uuid;

use super::{
    Entry, Registration, Registry,
    processes::{self, DeclaredName, ProcessDeclaration},
    register::{Extent, register, require_registered},
};
use crate::{
    Error, Result,
    db::settings,
    limits::EventSize,
    log::events,
    runtime::{Engine, RegisterReason, stalls::StallWatch, wants::upkeep},
};

const MAX_HEARTBEAT_INTERVAL: Duration = Duration::from_secs(5);
/// A process counts as live until it has missed this many heartbeats.
const BEATS_TO_MISS: u32 = 3;
/// An older release puts its definition of a reducer back in force only when the newer one has been gone for this many
/// leases. The newer may only be restarting, and each change of definition can start a replay.
const LEASES_BEFORE_REDEFINING: u32 = 6;

/// The state behind this process's heartbeat, which tells other processes that its release is live.
pub(crate) struct Presence {
    id: String,
    workers: Mutex<WorkerCounts>,
    /// This lock is held while the heartbeat's row is written, so that a late heartbeat cannot put the row back after
    /// the process has signed off.
    write_lock: tokio::sync::Mutex<()>,
    /// Notifying this makes the next heartbeat happen at once.
    wake: Arc<Notify>,
}

#[derive(Default)]
struct WorkerCounts {
    /// Whether the process has registered its whole program. Only such a process has a heartbeat.
    is_registered: bool,
    running: usize,
    has_run: bool,
}

/// A guard that counts one of the process's workers as running.
pub(crate) struct RunningWorker<'a>(&'a Engine);

/// The task that sends the process's heartbeats, with the state that it keeps from one to the next.
struct ProcessHeartbeat {
    built_at: DateTime<Utc>,
    /// The names whose declarations by this release are put in force once no newer release is live. Those are the names
    /// that could not take effect at the start, and those on whose guard another release has differed since. Each has
    /// the time at which it began to wait, or at which a newer release was last seen.
    deferred: HashMap<String, Instant>,
    /// Whether this program's limit on the size of events is waiting to be stored, because a live process needs a
    /// higher one.
    is_size_deferred: bool,
    /// The names that could not be registered again, each with the watch that shows the error in the status.
    refused: HashMap<String, StallWatch>,
    /// The time since which the database has answered every heartbeat.
    steady_since: Instant,
    beat_at: Instant,
}

impl Default for Presence {
    fn default() -> Self {
        Self {
            id: Uuid::now_v7().to_string(),
            workers: Mutex::default(),
            write_lock: Default::default(),
            wake: Arc::default(),
        }
    }
}

/// Registers as much of the program as `registration` allows. If that is all of it, this also starts the heartbeat.
pub(crate) async fn start(engine: &Arc<Engine>, registration: &Registration) -> Result<()> {
    let covered = engine.entries.iter().filter(|entry| registration.covers(&entry.declared.name));
    let entries: Vec<_> = covered.collect();
    if !registration.is_whole() {
        register(engine, &entries, Extent::Name, None).await?;
        return match registration {
            Registration::Only(name) | Registration::Existing(Some(name)) => {
                require_registered(engine, name).await
            }
            // The events that an import stores may be as large as its own limit allows.
            Registration::Missing => {
                let stored = settings::max_event_size(&mut engine.store.connect().await?).await?;
                store_event_size(engine, stored.0).await.map(drop)
            }
            _ => Ok(()),
        };
    }
    let mut conn = engine.store.connect().await?;
    let asked_at = Utc::now();
    engine.store.clock.note(asked_at, events::real_now(&mut conn).await?);
    let (built_at, before) = (events::now(&mut conn).await?, Registry::read(&mut conn).await?);
    drop(conn);
    // The wants are renewed before registering, so that no other process ends a want that registering has found open.
    upkeep::renew_and_expire(engine, &before, |_| false).await?;
    register(engine, &entries, Extent::SettingsAtStart, None).await?;

    let registry = Registry::read(&mut engine.store.connect().await?).await?;
    let keeps_no_dropped_types =
        |entry: &Entry| entry.declared.details.unwanted_after == Some(Duration::ZERO);
    upkeep::renew_and_expire(engine, &registry, keeps_no_dropped_types).await?;

    let deferred = entries.iter().filter(|entry| !registry.is_in_force(entry));
    let heartbeat = ProcessHeartbeat {
        built_at,
        deferred: deferred.map(|entry| (entry.declared.name.clone(), Instant::now())).collect(),
        is_size_deferred: !store_event_size(engine, registry.needed_event_size()).await?,
        refused: HashMap::new(),
        steady_since: Instant::now(),
        beat_at: Instant::now(),
    };
    if !entries.is_empty() || engine.settings.declared_event_size.is_some() {
        engine.presence.workers.lock().is_registered = true;
        tokio::spawn(heartbeat.run(
            Arc::downgrade(engine),
            heartbeat_interval(engine),
            engine.presence.wake.clone(),
        ));
    }
    // A release that has a guard, or lifts one, counts as live at once, so that an older release does not undo that.
    let involves_guard = entries.iter().any(|entry| before.involves_guard(entry));
    if *registration == Registration::Run || involves_guard && *registration == Registration::All {
        beat(engine).await?;
    }
    let reason =
        if *registration == Registration::Migrate { RegisterReason::Migrate } else { RegisterReason::Start };
    tell_features(engine, &registry, reason).await
}

async fn tell_features(engine: &Arc<Engine>, registry: &Registry, reason: RegisterReason) -> Result<()> {
    for feature in Vec::from_iter(engine.program.features()) {
        feature.after_registering(engine, registry, reason).await?;
    }
    Ok(())
}

/// Whether the process has registered its whole program, as a release does and a command does not.
pub(crate) fn is_release(engine: &Engine) -> bool {
    engine.presence.workers.lock().is_registered
}

/// Brings the next heartbeat forward, because the database may have lost some of what the process has registered.
pub(crate) fn renew_now(engine: &Engine) {
    engine.presence.wake.notify_one();
}

impl<'a> RunningWorker<'a> {
    pub(crate) fn begin(engine: &'a Engine) -> Self {
        let mut workers = engine.presence.workers.lock();
        (workers.running, workers.has_run) = (workers.running + 1, true);
        Self(engine)
    }

    /// Makes the process live without waiting for its first heartbeat.
    pub(crate) async fn announce(&self) {
        if let Err(error) = beat(self.0).await {
            self.0.errors.report("registering", &error);
        }
    }

    /// Counts the worker as stopped. With its last worker the process stops being live, so that a rollback need not
    /// wait for its heartbeat to lapse.
    pub(crate) async fn finish(self) -> Result<()> {
        let engine = self.0;
        drop(self);
        let _writing = engine.presence.write_lock.lock().await;
        if matches!(
            *engine.presence.workers.lock(),
            WorkerCounts { running: 1.., .. } | WorkerCounts { is_registered: false, .. }
        ) {
            return Ok(());
        }
        let mut conn = engine.store.connect_to_write().await?;
        processes::retire(&mut conn, Some(&engine.presence.id)).await?;
        conn.commit().await
    }
}

impl Drop for RunningWorker<'_> {
    fn drop(&mut self) {
        self.0.presence.workers.lock().running -= 1;
    }
}

impl ProcessHeartbeat {
    /// Sends heartbeats until the last handle on the program is dropped, or its pool is closed.
    async fn run(mut self, engine: Weak<Engine>, interval: Duration, wake: Arc<Notify>) {
        loop {
            let _ = tokio::time::timeout(interval, wake.notified()).await;
            let Some(engine) = engine.upgrade() else { return };
            match self.renew(&engine).await {
                Ok(()) => {}
                Err(Error::Database(sqlx::Error::PoolClosed)) => return,
                Err(error) => engine.errors.report("registering", &error),
            }
        }
    }

    /// Sends one heartbeat and renews the program's wants. It then registers again whatever the database has lost, and
    /// puts in force whatever was waiting for a newer release to go.
    async fn renew(&mut self, engine: &Arc<Engine>) -> Result<()> {
        if !beat(engine).await? {
            return Ok(());
        }
        // After an outage every process looks silent. So no want is ended until the others have had time to show that
        // they are live.
        let lapse = heartbeat_lifetime(engine);
        if std::mem::replace(&mut self.beat_at, Instant::now()).elapsed() > lapse {
            self.steady_since = Instant::now();
        }
        let registry = Registry::read(&mut engine.store.connect().await?).await?;
        let is_steady = self.steady_since.elapsed() >= lapse;
        upkeep::renew_and_expire(engine, &registry, |_| is_steady).await?;
        if self.is_size_deferred {
            self.is_size_deferred = !store_event_size(engine, registry.needed_event_size()).await?;
        }

        let (mut has_changed_settings, mut refused) = (false, std::mem::take(&mut self.refused));
        for entry in &engine.entries {
            let name = &entry.declared.name;
            let is_due = self.is_due(engine, &registry, entry);
            let extent = match (registry.seen(entry), registry.registered(entry)) {
                // The database has lost the commit that registered this declaration.
                (None, _) => Extent::Settings,
                // An operator has forgotten the name.
                (Some(_), None) => continue,
                _ if is_due => Extent::Settings,
                _ if registry.has_gained_patterns(entry) => Extent::Events,
                _ => continue,
            };
            let outcome = register(engine, &[entry], extent, Some(self.built_at)).await;
            if let (Err(error), Some(registered)) = (&outcome, registry.registered(entry)) {
                let new = || engine.stalls.watch(Some(registered.live_track), "register its release");
                let watch = refused.remove(name).unwrap_or_else(new);
                watch.note(Some(error));
                self.refused.insert(name.clone(), watch);
            }
            match outcome {
                Ok(()) if extent == Extent::Settings => {
                    self.deferred.remove(name);
                    has_changed_settings = true;
                }
                Ok(()) => {}
                Err(error) => engine.errors.report("registering", &error),
            }
        }
        if has_changed_settings {
            tell_features(engine, &registry, RegisterReason::Heartbeat).await?;
        }
        Ok(())
    }

    /// Whether a declaration has been waiting for a newer release to go, and need wait no longer.
    fn is_due(&mut self, engine: &Engine, registry: &Registry, entry: &Entry) -> bool {
        // Other settings stay with the last release to register. A guard follows the newest live release instead, or it
        // could stay lifted under processes that have it, or stay in force when none can run it.
        if registry.involves_guard(entry) && !registry.is_in_force(entry) {
            self.deferred.entry(entry.declared.name.clone()).or_insert_with(Instant::now);
        }
        let Some(last_seen) = self.deferred.get_mut(&entry.declared.name) else { return false };
        if registry.is_outranked(entry) {
            *last_seen = Instant::now();
            return false;
        }
        // The guard's processes may only be restarting, or recovering from an outage, so they get time to return.
        if registry.would_weaken_newer_guard(entry) {
            return self.steady_since.max(*last_seen).elapsed() >= heartbeat_lifetime(engine);
        }
        !registry.is_redefined_by(entry)
            || last_seen.elapsed() >= engine.settings.lease * LEASES_BEFORE_REDEFINING
    }
}

fn heartbeat_interval(engine: &Engine) -> Duration {
    (engine.settings.lease / 2).min(MAX_HEARTBEAT_INTERVAL)
}

/// Returns how long a process counts as live after a heartbeat.
fn heartbeat_lifetime(engine: &Engine) -> Duration {
    heartbeat_interval(engine) * BEATS_TO_MISS
}

/// Writes the process's heartbeat if the process is live, and returns whether it is. A process whose workers have all
/// stopped is shutting down, and so is not live.
async fn beat(engine: &Engine) -> Result<bool> {
    let _writing = engine.presence.write_lock.lock().await;
    let is_live = {
        let workers = engine.presence.workers.lock();
        workers.is_registered && (workers.running > 0 || !workers.has_run)
    };
    if !is_live {
        return Ok(false);
    }
    let names = engine.entries.iter().map(|entry| DeclaredName {
        name: entry.declared.name.clone(),
        fingerprint: entry.fingerprint(),
        versions: entry.declared.versions.clone(),
    });
    let max_event_size = engine.settings.declared_event_size.map(|size| size.0);
    let declared = ProcessDeclaration { names: names.collect(), max_event_size };
    let mut conn = engine.store.connect_to_write().await?;
    processes::beat(&mut conn, &engine.presence.id, &declared, heartbeat_lifetime(engine)).await?;
    conn.commit().await.map(|()| true)
}

/// Stores the program's limit on the size of events, if it has one. If `needed` is higher, that is stored instead, and
/// the result is false.
async fn store_event_size(engine: &Engine, needed: usize) -> Result<bool> {
    let Some(own) = engine.settings.declared_event_size else { return Ok(true) };
    let size = EventSize(needed.max(own.0));
    if settings::max_event_size(&mut engine.store.connect().await?).await? != size {
        let mut conn = engine.store.connect_to_write().await?;
        settings::set_max_event_size(&mut conn, size).await?;
        conn.commit().await?;
    }
    Ok(size == own)
}
