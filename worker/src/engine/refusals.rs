//! Counts refused inbound requests in memory, and adds them to the database's counts now and then. So a flood of them
//! costs one small write a second, and those that the database itself has caused are kept until it is back.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use ensue_model::RefusalCause;
use parking_lot::Mutex;

use super::Engine;
use crate::{
    Result,
    store::refusals::{self, NewRefusals},
};

const SAVE_EVERY: Duration = Duration::from_secs(1);
const LOG_EVERY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct RefusalCounts {
    state: Mutex<State>,
    /// Held during a save, so that no count is added twice.
    turn: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    /// By route and cause. A route is one of the program's own or none, so senders cannot make this grow.
    counts: HashMap<(Option<String>, RefusalCause), Count>,
    has_saver: bool,
}

struct Count {
    unsaved: u64,
    last: Instant,
    logged: Option<Instant>,
}

impl Engine {
    pub(crate) fn count_refusal(self: &Arc<Self>, route: Option<&str>, cause: RefusalCause) {
        let (mut state, now) = (self.refusals.state.lock(), Instant::now());
        let count = state.counts.entry((route.map(str::to_owned), cause));
        let count = count.or_insert(Count { unsaved: 0, last: now, logged: None });
        (count.unsaved, count.last) = (count.unsaved + 1, now);
        let logs = count.logged.is_none_or(|at| now - at > LOG_EVERY);
        if logs {
            count.logged = Some(now);
        }
        let needs_saver = !std::mem::replace(&mut state.has_saver, true);
        drop(state);
        if logs {
            // The sender's own words are left out, since they may hold a secret.
            let route = route.unwrap_or("inbound");
            tracing::warn!("{route}: refused a request for {}; `status` counts these", cause.description());
        }
        if needs_saver {
            tokio::spawn(save_until_quiet(Arc::downgrade(self)));
        }
    }

    pub(crate) async fn save_refusals(&self) -> Result<()> {
        let _turn = self.refusals.turn.lock().await;
        if !self.refusals.state.lock().has_unsaved() {
            return Ok(());
        }
        let mut transaction = self.store.begin().await?;
        let unsaved = self.refusals.state.lock().unsaved();
        refusals::add(&mut transaction, &unsaved).await?;
        transaction.commit().await?;
        let mut state = self.refusals.state.lock();
        for saved in unsaved {
            state.counts.entry((saved.route, saved.cause)).and_modify(|count| count.unsaved -= saved.count);
        }
        Ok(())
    }
}

impl State {
    fn has_unsaved(&self) -> bool {
        self.counts.values().any(|count| count.unsaved > 0)
    }

    fn unsaved(&self) -> Vec<NewRefusals> {
        let counts = self.counts.iter().filter(|(_, count)| count.unsaved > 0);
        let new = |((route, cause), count): (&(Option<String>, RefusalCause), &Count)| NewRefusals {
            route: route.clone(),
            cause: *cause,
            count: count.unsaved,
            since_last: count.last.elapsed(),
        };
        counts.map(new).collect()
    }
}

/// It saves at once, and ends after a pause in which nothing was refused, or with the program.
async fn save_until_quiet(engine: Weak<Engine>) {
    while let Some(engine) = engine.upgrade() {
        {
            let mut state = engine.refusals.state.lock();
            state.has_saver = state.has_unsaved();
            if !state.has_saver {
                return;
            }
        }
        if let Err(error) = engine.save_refusals().await {
            engine.trouble.report("counting refused requests", &error);
        }
        drop(engine);
        tokio::time::sleep(SAVE_EVERY).await;
    }
}
