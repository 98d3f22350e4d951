//! The state that all parts of one process share, with the database's type erased.

use std::time::Duration;

use tokio::sync::{Mutex, watch};

use super::{
    Entry, ProgramCode,
    background::Background,
    error_log::ErrorLog,
    history::recorder::RunRecorder,
    publish_times::PublishTimes,
    registry::{cache::RegistryCache, presence::Presence},
    stalls::Stalls,
    wants::upkeep::SeenWants,
};
use crate::{
    Error, NewEvent, Result,
    db::Store,
    limits::{EventSize, MAX_PUBLISH_BYTES, MAX_PUBLISH_EVENTS},
    log::Draft,
};

pub(crate) struct Engine {
    pub(crate) store: Store,
    pub(crate) settings: Settings,
    pub(crate) program: ProgramCode,
    /// What the program declares, with one entry for each name.
    pub(crate) entries: Vec<Entry>,
    pub(crate) stalls: Stalls,
    pub(crate) errors: ErrorLog,
    pub(crate) publish_times: PublishTimes,
    pub(super) runs: RunRecorder,
    pub(crate) background: Background,
    /// A lane that is looking for an event which kills its workers holds this lock during each run, so that no two such
    /// runs overlap.
    pub(super) isolation: Mutex<()>,
    pub(super) seen_wants: SeenWants,
    pub(super) presence: Presence,
    pub(super) registry_cache: RegistryCache,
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
    /// The limit on the size of events that the program has set, if it has set one.
    pub(crate) declared_event_size: Option<EventSize>,
    /// The limit on the size of events that applies: the program's own, or else the one that the database had when the
    /// program was built.
    pub(crate) max_event_size: EventSize,
}

impl Settings {
    /// Makes the draft of an event that the program itself publishes.
    pub(crate) fn draft(&self, event: NewEvent, sequence: &str) -> Result<Draft> {
        Draft::new(event, sequence, &self.source, self.max_event_size)
    }
}

impl Engine {
    pub(crate) fn new(store: Store, settings: Settings, program: ProgramCode, entries: Vec<Entry>) -> Self {
        Self {
            store,
            settings,
            program,
            entries,
            stalls: Stalls::default(),
            errors: ErrorLog::default(),
            publish_times: PublishTimes::default(),
            runs: RunRecorder::default(),
            background: Background::default(),
            isolation: Mutex::default(),
            seen_wants: SeenWants::default(),
            presence: Presence::default(),
            registry_cache: RegistryCache::default(),
            wake: watch::Sender::default(),
        }
    }

    /// Checks the events of one publish, and returns their drafts.
    pub(crate) fn drafts(&self, events: Vec<NewEvent>, sequence: &str) -> Result<Vec<Draft>> {
        let too_much = || {
            Error::InvalidEvent(format!(
                "one publish may have at most {MAX_PUBLISH_EVENTS} events and {} MiB of data; split it",
                MAX_PUBLISH_BYTES >> 20
            ))
        };
        if events.len() > MAX_PUBLISH_EVENTS {
            return Err(too_much());
        }
        let mut bytes = 0;
        let draft = |event| {
            let draft = self.settings.draft(event, sequence)?;
            self.check_event(&draft)?;
            bytes += draft.event.json().map_or(0, str::len);
            if bytes > MAX_PUBLISH_BYTES { Err(too_much()) } else { Ok(draft) }
        };
        events.into_iter().map(draft).collect()
    }

    /// Refuses an event that the database cannot store, or that a feature does not allow to be published.
    fn check_event(&self, draft: &Draft) -> Result<()> {
        self.store.encoding().check_event(&draft.event)?;
        self.program.features().try_for_each(|feature| feature.check_event(&self.program, &draft.event))
    }

    /// Hints to this process's workers that the database has changed, or soon will. The hint only makes them poll
    /// sooner, and polling is what guarantees that they see the change.
    pub(crate) fn wake_worker(&self) {
        self.wake.send_replace(());
    }

    pub(crate) fn wakes(&self) -> watch::Receiver<()> {
        self.wake.subscribe()
    }
}
