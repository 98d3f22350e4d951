//! Counts refused inbound requests in memory, and adds them to the database's counts once a second. So a flood of
//! refusals costs one small write a second, and the refusals that a database outage causes are kept until it is over.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use ensue_model::RefusalCause;
use parking_lot::Mutex;

use super::{
    InboundSources,
    queries::refusals::{self, NewRefusals},
};
use crate::{Result, db::Store, runtime::Engine};

const SAVE_EVERY: Duration = Duration::from_secs(1);
const LOG_EVERY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct RefusalCounts {
    state: Mutex<Counters>,
    /// A lock that is held during a save, so that no count is added twice.
    save_lock: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Counters {
    /// The count for each route and cause. All unknown routes share `None`, so senders cannot make this map grow.
    counts: HashMap<(Option<String>, RefusalCause), RefusalCount>,
    /// Whether a task is running [`save_until_quiet`].
    has_saver: bool,
}

struct RefusalCount {
    unsaved: u64,
    /// When the latest request was refused.
    last: Instant,
    /// When a refusal was last logged.
    logged: Option<Instant>,
}

impl RefusalCounts {
    pub(super) fn of(engine: &Engine) -> &Self {
        &InboundSources::of(engine).refusals
    }

    pub(super) fn count(&self, engine: &Arc<Engine>, route: Option<&str>, cause: RefusalCause) {
        let (mut state, now) = (self.state.lock(), Instant::now());
        let count = state.counts.entry((route.map(str::to_owned), cause));
        let count = count.or_insert(RefusalCount { unsaved: 0, last: now, logged: None });
        (count.unsaved, count.last) = (count.unsaved + 1, now);
        let should_log = count.logged.is_none_or(|at| now - at > LOG_EVERY);
        if should_log {
            count.logged = Some(now);
        }
        let needs_saver = !std::mem::replace(&mut state.has_saver, true);
        drop(state);
        if should_log {
            // The log has nothing from the request itself, because a request may hold a secret.
            let route = route.unwrap_or("inbound");
            tracing::warn!("{route}: refused a request for {}; `status` counts these", cause.description());
        }
        if needs_saver {
            tokio::spawn(save_until_quiet(Arc::downgrade(engine)));
        }
    }

    pub(super) async fn save(&self, store: &Store) -> Result<()> {
        let _saving = self.save_lock.lock().await;
        if !self.state.lock().has_unsaved() {
            return Ok(());
        }
        let mut transaction = store.begin().await?;
        let unsaved = self.state.lock().unsaved();
        refusals::add(&mut transaction, &unsaved).await?;
        transaction.commit().await?;
        let mut state = self.state.lock();
        for saved in unsaved {
            state.counts.entry((saved.route, saved.cause)).and_modify(|count| count.unsaved -= saved.count);
        }
        Ok(())
    }
}

impl Counters {
    fn has_unsaved(&self) -> bool {
        self.counts.values().any(|count| count.unsaved > 0)
    }

    fn unsaved(&self) -> Vec<NewRefusals> {
        let counts = self.counts.iter().filter(|(_, count)| count.unsaved > 0);
        let new = |((route, cause), count): (&(Option<String>, RefusalCause), &RefusalCount)| NewRefusals {
            route: route.clone(),
            cause: *cause,
            count: count.unsaved,
            since_last: count.last.elapsed(),
        };
        counts.map(new).collect()
    }
}

/// Saves the counts at once, and then at intervals. Ends after an interval in which nothing was refused, or when the
/// engine is dropped.
async fn save_until_quiet(engine: Weak<Engine>) {
    while let Some(engine) = engine.upgrade() {
        {
            let mut state = RefusalCounts::of(&engine).state.lock();
            state.has_saver = state.has_unsaved();
            if !state.has_saver {
                return;
            }
        }
        if let Err(error) = RefusalCounts::of(&engine).save(&engine.store).await {
            engine.errors.report("counting refused requests", &error);
        }
        drop(engine);
        tokio::time::sleep(SAVE_EVERY).await;
    }
}
