//! Fires the due timers of one rule, or of none, in batches. A batch deletes its timers and appends their events in one
//! transaction.
//!
//! An application may hold a stream's lock and then cancel that stream's timer, while a batch holds the timer and wants
//! the stream. So a batch never waits long for a lock. It gives way, and goes on without the timers that are in its way.

use std::{collections::HashSet, time::Duration};

use super::{
    queries::due::{self, BEFORE_ALL, DueTimer, TimerPlace},
    rule_progress::RuleProgress,
};
use crate::{
    Error, Result,
    db::{Conn, Dialect, PAGE_BYTES, statement_limit::limit_lock_waits},
    log::{Numbering, append, inserts},
    runtime::Engine,
};

const MOST_IN_A_BATCH: usize = 5000;
/// This is well below PostgreSQL's `deadlock_timeout`, so that it is never the application's transaction that fails.
const LOCK_WAIT: Duration = Duration::from_millis(50);

/// One pass through the timers of a rule that are due by `until`.
pub(super) struct FiringPass<'a> {
    engine: &'a Engine,
    progress: &'a RuleProgress,
    rule: i64,
    until: i64,
    /// The place of the last timer that the pass has fired or passed over.
    after: TimerPlace,
    /// The most timers in the next batch.
    limit: usize,
    /// Whether to leave out the timers whose streams are locked. The first try waits for them, since a busy stream may
    /// never be found free.
    avoids_locked_streams: bool,
    fired: usize,
}

impl<'a> FiringPass<'a> {
    pub(super) fn new(engine: &'a Engine, progress: &'a RuleProgress, rule: i64, until: i64) -> Self {
        let limit = MOST_IN_A_BATCH;
        Self {
            engine,
            progress,
            rule,
            until,
            after: BEFORE_ALL,
            limit,
            avoids_locked_streams: false,
            fired: 0,
        }
    }

    /// Runs the pass, and returns how many timers it has fired.
    pub(super) async fn run(mut self) -> Result<usize> {
        while self.batch().await? {}
        Ok(self.fired)
    }

    /// Tries one batch. Returns whether the pass has more to do.
    async fn batch(&mut self) -> Result<bool> {
        let mut transaction = self.engine.store.begin().await?;
        limit_lock_waits(&mut transaction, LOCK_WAIT).await?;
        let small = if self.limit == 1 { u32::MAX as usize } else { PAGE_BYTES / self.limit };
        let mut timers =
            due::lock(&mut transaction, self.rule, (self.after, self.until), (self.limit, small)).await?;
        let (found, largest) = (timers.len(), timers.iter().map(|timer| timer.size).max().unwrap_or(0));
        let Some(last) = timers.last().map(|timer| timer.place) else {
            return transaction.commit().await.map(|()| false);
        };
        let fitting = (PAGE_BYTES / largest.max(1)).clamp(1, MOST_IN_A_BATCH);
        if largest > small {
            self.limit = fitting;
            return transaction.commit().await.map(|()| true);
        }

        self.keep_ready(&mut transaction, &mut timers).await?;
        let (count, has_more) = (timers.len(), found == self.limit);
        let outcome = fire(&mut transaction, timers).await;
        match transaction.settle(outcome).await {
            Ok(()) => {
                self.fired += count;
                (self.after, self.limit) = (last, (self.limit * 2).min(fitting));
                self.engine.wake_worker();
                return Ok(has_more);
            }
            Err(Error::Conflict(_)) if !self.avoids_locked_streams => self.avoids_locked_streams = true,
            // A row that an open transaction has inserted cannot be seen, so only a wait for it can find it.
            Err(Error::Conflict(_)) if found > 1 => self.limit = found / 2,
            Err(Error::Conflict(_)) => self.after = last,
            Err(error) => return Err(error),
        }
        Ok(true)
    }

    /// Keeps the timers that can fire now. A timer can fire only if the one before it in its stream has, or does so in
    /// the same batch. That keeps a stream's timers in order, whatever keeps one of them waiting.
    async fn keep_ready(&self, conn: &mut Conn<'_>, timers: &mut Vec<DueTimer>) -> Result<()> {
        let mut locked = HashSet::new();
        if self.avoids_locked_streams && conn.dialect() == Dialect::Postgres {
            locked = inserts::on_locked_streams(conn, timers.iter().map(|timer| &timer.draft)).await?;
        }
        let (mut ready, mut places) = (foldhash::HashSet::default(), 0..);
        timers.retain(|DueTimer { place: (due_at, serial), previous, is_held, draft, .. }| {
            let (meta, is_locked) =
                (&draft.event.meta, places.next().is_some_and(|place| locked.contains(&place)));
            let may_be_overtaken =
                meta.stream().is_some() && self.progress.behind(meta.sequence(), *due_at).is_some();
            let is_next = previous.is_none_or(|previous| ready.contains(&previous));
            is_next && !(is_locked || *is_held || may_be_overtaken) && ready.insert(*serial)
        });
        Ok(())
    }
}

async fn fire(conn: &mut Conn<'_>, timers: Vec<DueTimer>) -> Result<()> {
    if timers.is_empty() {
        return Ok(());
    }
    due::delete(conn, timers.iter().map(|timer| timer.place.1)).await?;
    let mut drafts = Vec::from_iter(timers.into_iter().map(|timer| timer.draft));
    drafts.sort_by(|one, other| one.event.meta.sequence().cmp(other.event.meta.sequence()));
    let total = drafts.len();
    for drafts in drafts.chunk_by_mut(|one, next| one.event.meta.sequence() == next.event.meta.sequence()) {
        // Only a transaction's last step may number its events.
        let numbering = if drafts.len() == total { Numbering::Now } else { Numbering::AfterCommit };
        append(conn, drafts, None, numbering).await?;
    }
    Ok(())
}
