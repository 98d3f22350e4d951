//! All that one process shares, with the database's type erased.

pub(crate) mod generation;
mod indexes;
pub(crate) mod presence;
mod publish_times;
mod refusals;
mod register;
mod registry;
mod roster;
pub(crate) mod stalls;
mod trouble;
pub(crate) mod wants;
pub(crate) mod wiring;

use std::{
    any::{Any, TypeId},
    collections::HashMap,
    sync::Arc,
    time::Duration,
};

pub use register::Registration;
pub(crate) use register::vet;
use tokio::sync::{Mutex, watch};

use crate::{
    Error, NewEvent, Result, Retention, handler::HandlerCode, inbound::Entrance, limits::EventSize,
    log::Draft, observer::Observer, poller::Wired, rule::Rules, sink::Mirror, store::Store,
    store::tracks::Track,
};

pub(crate) struct Engine {
    pub(crate) store: Store,
    pub(crate) settings: Settings,
    pub(crate) program: Program,
    /// What the program declares.
    pub(crate) entries: Vec<wiring::Entry>,
    pub(crate) stalls: stalls::Stalls,
    pub(crate) trouble: trouble::Trouble,
    pub(crate) publish_times: publish_times::PublishTimes,
    /// Held by the one event in the process that is running alone, under suspicion of killing it.
    pub(crate) dock: Mutex<()>,
    pub(crate) seen_wants: wants::SeenWants,
    pub(crate) spawned_backfills: crate::handler::Spawned,
    presence: presence::Presence,
    refusals: refusals::RefusalCounts,
    roster: roster::Cache,
    wake: watch::Sender<()>,
}

#[derive(Debug, Clone)]
pub(crate) struct Settings {
    pub(crate) source: String,
    pub(crate) lease: Duration,
    pub(crate) drain_timeout: Duration,
    /// How long an event type stays wanted when no live process declares it.
    pub(crate) unwanted_after: Duration,
    /// Whether the process may change tables and indexes.
    pub(crate) migrates: bool,
    /// The program's own, if it gives one.
    pub(crate) declared_event_size: Option<EventSize>,
    /// That, or else the database's, as it was when the program was built.
    pub(crate) max_event_size: EventSize,
}

impl Settings {
    /// An event that the program itself publishes.
    pub(crate) fn draft(&self, event: NewEvent, sequence: &str) -> Result<Draft> {
        Draft::new(event, sequence, &self.source, self.max_event_size)
    }
}

/// The code that this process has.
#[derive(Default)]
pub(crate) struct Program {
    pub(crate) observers: Vec<Arc<Observer>>,
    /// The observers that can also run inline.
    pub(crate) handlers: Vec<Arc<HandlerCode>>,
    pub(crate) pollers: Vec<Wired>,
    pub(crate) mirrors: Vec<Mirror>,
    pub(crate) entrances: Vec<Arc<Entrance>>,
    /// The destinations that have rules.
    pub(crate) rules: Vec<(Arc<Observer>, Rules)>,
    pub(crate) retentions: Vec<Retention>,
    pub(crate) state: HashMap<TypeId, Box<dyn Any + Send + Sync>>,
}

impl Program {
    pub(crate) fn observer(&self, name: &str, version: u32) -> Option<&Arc<Observer>> {
        self.observers.iter().find(|observer| observer.name == name && observer.version == version)
    }

    /// The code for a track. Code that has its version under other keys would split its models.
    pub(crate) fn code_for(&self, track: &Track) -> Option<&Arc<Observer>> {
        self.observer(&track.observer, track.version)
            .filter(|code| code.as_version().by_stream == track.by_stream)
    }

    pub(crate) fn poller(&self, name: &str) -> Option<&Wired> {
        self.pollers.iter().find(|poller| poller.settings.name == name)
    }

    /// Refuses an event that a destination could only put in its journal.
    pub(crate) fn vet(&self, Draft { event, .. }: &Draft) -> Result<()> {
        let follows = |observer: &Observer| {
            observer.options.sequence == event.meta.sequence()
                && observer.filter.matches(event.meta.event_type())
        };
        self.rules.iter().filter(|(destination, _)| follows(destination)).try_for_each(
            |(destination, rules)| {
                let refusal = |failure| {
                    format!("it breaks a rule of the destination `{}`: {failure}", destination.name)
                };
                rules.check(event).map_err(|failure| Error::InvalidEvent(refusal(failure)))
            },
        )
    }

    /// Each version of each reducer.
    pub(crate) fn reducers(&self) -> impl Iterator<Item = &Arc<Observer>> {
        self.observers.iter().filter(|observer| observer.reduction.is_some())
    }
}

impl Engine {
    pub(crate) fn new(
        store: Store,
        settings: Settings,
        program: Program,
        entries: Vec<wiring::Entry>,
    ) -> Self {
        Self {
            store,
            settings,
            program,
            entries,
            stalls: Default::default(),
            seen_wants: Default::default(),
            spawned_backfills: Default::default(),
            presence: Default::default(),
            trouble: Default::default(),
            publish_times: Default::default(),
            dock: Mutex::default(),
            refusals: Default::default(),
            roster: Default::default(),
            wake: watch::Sender::default(),
        }
    }

    /// Refuses an event that the database cannot store, or that breaks a destination's rule.
    pub(crate) fn vet(&self, draft: &Draft) -> Result<()> {
        self.store.encoding().check_event(&draft.event).and_then(|()| self.program.vet(draft))
    }

    /// Hints to this process's workers that there is news, or soon will be. Polling is the guarantee.
    pub(crate) fn wake_worker(&self) {
        self.wake.send_replace(());
    }

    pub(crate) fn wakes(&self) -> watch::Receiver<()> {
        self.wake.subscribe()
    }
}
