//! Registers a program when it is built, and keeps it registered for as long as its process lives.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use tokio::sync::Notify;
use uuid::Uuid;

use super::{
    Registration, Registry,
    processes::{self, DeclaredName, ProcessDeclaration},
    register::{Extent, register, require},
};
use crate::{
    Error, Result,
    db::settings,
    limits::EventSize,
    log::events,
    runtime::{Engine, Occasion, stalls::StallWatch, wants::upkeep},
};

const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// A process counts as live until it has missed so many heartbeats.
const BEATS_TO_MISS: u32 = 3;

pub(crate) struct Presence {
    id: String,
    workers: Mutex<Workers>,
    /// Held while the heartbeat's row is written, so that a late beat cannot follow the signing off.
    turn: tokio::sync::Mutex<()>,
    hurry: Arc<Notify>,
}

#[derive(Default)]
struct Workers {
    /// Unset in a process that has not registered its whole program, and so has no heartbeat.
    is_registered: bool,
    running: usize,
    has_run: bool,
}

/// Counts one of the process's workers as running.
pub(crate) struct Working<'a>(&'a Engine);

/// What one heartbeat passes on to the next.
struct Renewal {
    built_at: DateTime<Utc>,
    /// The names that a newer release was live for when this one started. They are put in force when it has gone.
    deferred: HashSet<String>,
    /// The same for a lower limit on the size of events.
    is_size_deferred: bool,
    /// The names that could not be registered again, which the status then shows.
    refused: HashMap<String, StallWatch>,
    /// Since when the database has answered every heartbeat.
    steady_since: Instant,
    beat_at: Instant,
}

impl Default for Presence {
    fn default() -> Self {
        Self {
            id: Uuid::now_v7().to_string(),
            workers: Mutex::default(),
            turn: Default::default(),
            hurry: Arc::default(),
        }
    }
}

pub(crate) async fn start(engine: &Arc<Engine>, registration: &Registration) -> Result<()> {
    let covered = engine.entries.iter().filter(|entry| registration.covers(&entry.declared.name));
    let entries: Vec<_> = covered.collect();
    if !registration.is_whole() {
        register(engine, &entries, Extent::Name, None).await?;
        return match registration {
            Registration::Only(name) | Registration::Existing(Some(name)) => require(engine, name).await,
            // The events that an import stores may be as large as its own limit allows.
            Registration::Missing => {
                let stored = settings::max_event_size(&mut engine.store.connect().await?).await?;
                store_size(engine, stored.0).await.map(drop)
            }
            _ => Ok(()),
        };
    }
    let mut conn = engine.store.connect().await?;
    let (built_at, before) = (events::now(&mut conn).await?, Registry::read(&mut conn).await?);
    drop(conn);
    // Renewing comes first, so that no other process ends a want that registering has found open.
    upkeep::keep_up(engine, &before, false).await?;
    register(engine, &entries, Extent::Settings, None).await?;

    let registry = Registry::read(&mut engine.store.connect().await?).await?;
    upkeep::keep_up(engine, &registry, engine.settings.unwanted_after.is_zero()).await?;

    let deferred = entries.iter().filter(|entry| !registry.is_in_force(entry));
    let renewal = Renewal {
        built_at,
        deferred: deferred.map(|entry| entry.declared.name.clone()).collect(),
        is_size_deferred: !store_size(engine, registry.needed_event_size()).await?,
        refused: HashMap::new(),
        steady_since: Instant::now(),
        beat_at: Instant::now(),
    };
    if !entries.is_empty() || engine.settings.declared_event_size.is_some() {
        engine.presence.workers.lock().is_registered = true;
        tokio::spawn(renewal.keep(Arc::downgrade(engine), pause(engine), engine.presence.hurry.clone()));
    }
    if *registration == Registration::Run {
        beat(engine).await?;
    }
    let occasion = if *registration == Registration::Migrate { Occasion::Migrate } else { Occasion::Start };
    tell_features(engine, &registry, occasion).await
}

async fn tell_features(engine: &Arc<Engine>, registry: &Registry, occasion: Occasion) -> Result<()> {
    for feature in Vec::from_iter(engine.program.features()) {
        feature.after_registering(engine, registry, occasion).await?;
    }
    Ok(())
}

/// For when the database may have lost some of what the process has registered.
pub(crate) fn renew_now(engine: &Engine) {
    engine.presence.hurry.notify_one();
}

impl<'a> Working<'a> {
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

    /// With its last worker the process stops being live, so that a rollback need not wait for its heartbeat to lapse.
    pub(crate) async fn finish(self) -> Result<()> {
        let engine = self.0;
        drop(self);
        let _turn = engine.presence.turn.lock().await;
        if matches!(
            *engine.presence.workers.lock(),
            Workers { running: 1.., .. } | Workers { is_registered: false, .. }
        ) {
            return Ok(());
        }
        let mut conn = engine.store.connect_to_write().await?;
        processes::retire(&mut conn, Some(&engine.presence.id)).await?;
        conn.commit().await
    }
}

impl Drop for Working<'_> {
    fn drop(&mut self) {
        self.0.presence.workers.lock().running -= 1;
    }
}

impl Renewal {
    /// Ends with the last handle on the program, or with its pool.
    async fn keep(mut self, engine: Weak<Engine>, pause: Duration, hurry: Arc<Notify>) {
        loop {
            let _ = tokio::time::timeout(pause, hurry.notified()).await;
            let Some(engine) = engine.upgrade() else { return };
            match self.renew(&engine).await {
                Ok(()) => {}
                Err(Error::Database(sqlx::Error::PoolClosed)) => return,
                Err(error) => engine.errors.report("registering", &error),
            }
        }
    }

    async fn renew(&mut self, engine: &Arc<Engine>) -> Result<()> {
        if !beat(engine).await? {
            return Ok(());
        }
        // After an outage every process looks silent, so the others get time to show that they are not.
        let lapse = pause(engine) * BEATS_TO_MISS;
        if std::mem::replace(&mut self.beat_at, Instant::now()).elapsed() > lapse {
            self.steady_since = Instant::now();
        }
        let registry = Registry::read(&mut engine.store.connect().await?).await?;
        upkeep::keep_up(engine, &registry, self.steady_since.elapsed() >= lapse).await?;
        if self.is_size_deferred {
            self.is_size_deferred = !store_size(engine, registry.needed_event_size()).await?;
        }

        let (mut has_changed_settings, mut refused) = (false, std::mem::take(&mut self.refused));
        for entry in &engine.entries {
            let name = &entry.declared.name;
            let extent = match (registry.seen(entry), registry.registered(entry)) {
                // The database has lost the commit that registered it.
                (None, _) => Extent::Settings,
                // An operator has forgotten it.
                (Some(_), None) => continue,
                _ if self.deferred.contains(name) && !registry.is_outranked(entry) => Extent::Settings,
                _ if registry.has_gains(entry) => Extent::Events,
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
            tell_features(engine, &registry, Occasion::Heartbeat).await?;
        }
        Ok(())
    }
}

fn pause(engine: &Engine) -> Duration {
    (engine.settings.lease / 2).min(LONGEST_PAUSE)
}

/// Returns whether the process is live. One whose workers have all stopped is on its way out.
async fn beat(engine: &Engine) -> Result<bool> {
    let _turn = engine.presence.turn.lock().await;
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
    processes::beat(&mut conn, &engine.presence.id, &declared, pause(engine) * BEATS_TO_MISS).await?;
    conn.commit().await.map(|()| true)
}

/// Stores the program's limit on the size of events, if it has one. Returns false if `needed` is more, and stays.
async fn store_size(engine: &Engine, needed: usize) -> Result<bool> {
    let Some(own) = engine.settings.declared_event_size else { return Ok(true) };
    let size = EventSize(needed.max(own.0));
    if settings::max_event_size(&mut engine.store.connect().await?).await? != size {
        let mut conn = engine.store.connect_to_write().await?;
        settings::set_max_event_size(&mut conn, size).await?;
        conn.commit().await?;
    }
    Ok(size == own)
}
