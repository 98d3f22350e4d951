//! Fires the due timers of one rule, or of none, in batches. A batch deletes its timers and appends their events in one
//! transaction.
//!
//! An application may hold a stream's lock and then cancel that stream's timer, while a batch holds the timer and wants
//! the stream. So a batch never waits long for a lock. It gives way, and goes on without the timers that are in its way.
//!
//! A timer whose event has a guard is a batch of its own, so that the user's code runs under no other timer's lock.

use std::time::{Duration, Instant};

use super::{
    NO_RULE,
    locked_streams::LockedStreams,
    queries::due::{self, BEFORE_ALL, DueTimer, TimerPlace},
    running_rules::RunningRules,
};
use crate::{
    Error, Result,
    db::{Conn, PAGE_BYTES, statement_limit::limit_lock_waits},
    handler::{
        guard,
        refused_timers::{self, TimerRefusal},
    },
    log::{Draft, Numbering, append, guards},
    runtime::Engine,
};

const MOST_IN_A_BATCH: usize = 5000;
/// This is far below PostgreSQL's `deadlock_timeout`, so that a batch gives way before a deadlock is looked for.
const LOCK_WAIT: Duration = Duration::from_millis(25);

/// One pass through the timers of a rule that are due by `until`.
pub(super) struct FiringPass<'a> {
    engine: &'a Engine,
    running: &'a mut RunningRules,
    locked: &'a mut LockedStreams,
    rule: i64,
    until: i64,
    /// The place of the last timer that the pass has fired or passed over.
    after: TimerPlace,
    /// The most timers in the next batch.
    limit: usize,
    /// Whether the last try has met a lock, so that the next must first find the streams that are locked. A first try
    /// waits for its streams, since a busy stream may never be found free.
    has_met_lock: bool,
    next: NextBatch,
    fired: usize,
}

/// What the pass expects its next batch to be.
enum NextBatch {
    Unguarded,
    /// The next timer has a guard, and so needs a transaction that a handler can run in.
    Guarded,
    /// A guard has refused the timer at this place, which has this event's id. The guard's transaction is rolled
    /// back, so the timer must be locked again to be put in the journal.
    Refused {
        refusal: TimerRefusal,
        place: TimerPlace,
        id: String,
    },
}

impl<'a> FiringPass<'a> {
    pub(super) fn new(
        engine: &'a Engine,
        (running, locked): (&'a mut RunningRules, &'a mut LockedStreams),
        rule: i64,
        until: i64,
    ) -> Self {
        let (after, limit) = (BEFORE_ALL, MOST_IN_A_BATCH);
        Self {
            engine,
            running,
            locked,
            rule,
            until,
            after,
            limit,
            has_met_lock: false,
            next: NextBatch::Unguarded,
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
        if !matches!(self.next, NextBatch::Unguarded) {
            self.limit = 1;
        }
        let mut transaction = match self.next {
            NextBatch::Guarded => self.engine.store.begin_for_handlers().await?,
            _ => self.engine.store.begin().await?,
        };
        limit_lock_waits(&mut transaction, LOCK_WAIT).await?;
        self.running.update_cursors(&mut transaction).await?;
        let small = if self.limit == 1 { u32::MAX as usize } else { PAGE_BYTES / self.limit };
        let (range, sizes) = ((self.after, self.until), (self.limit, small));
        let mut timers = due::lock(&mut transaction, (self.rule, self.running), range, sizes).await?;
        let (found, largest) = (timers.len(), timers.iter().map(|timer| timer.size).max().unwrap_or(0));
        let Some(last) = timers.last().map(|timer| timer.place) else {
            return transaction.commit().await.map(|()| false);
        };
        let fitting = (PAGE_BYTES / largest.max(1)).clamp(1, MOST_IN_A_BATCH);
        if largest > small {
            self.limit = fitting;
            return transaction.commit().await.map(|()| true);
        }

        let has_more = found == self.limit;
        let outcome = async {
            self.keep_ready(&mut transaction, &mut timers).await?;
            self.fire_ready(&mut transaction, timers).await
        };
        let outcome = outcome.await;
        match transaction.settle(outcome).await {
            Ok((count, stopped_at)) => {
                self.fired += count;
                self.after = stopped_at.map_or(last, |(due_at, serial)| (due_at, serial - 1));
                (self.limit, self.has_met_lock) = ((self.limit * 2).min(fitting), false);
                if count > 0 {
                    self.engine.wake_worker();
                }
                return Ok(has_more || stopped_at.is_some());
            }
            Err(Error::Handler { .. } | Error::Deferred { .. } | Error::TooDeep { .. }) => {}
            Err(Error::Conflict(_)) if !self.has_met_lock => self.has_met_lock = true,
            // The lock is not a stream's, but that of an event with the same id. Halving the batch finds its timer.
            Err(Error::Conflict(_)) if found > 1 => self.limit = found / 2,
            Err(Error::Conflict(_)) => self.after = last,
            Err(error) => return Err(error),
        }
        Ok(true)
    }

    /// Fires the timers up to the first that has a guard, or else that one alone. Returns how many have fired, and the
    /// place of the timer that the pass must come back to, if there is one.
    async fn fire_ready(
        &mut self,
        conn: &mut Conn<'_>,
        mut timers: Vec<DueTimer>,
    ) -> Result<(usize, Option<TimerPlace>)> {
        let Some(index) = timers.iter().position(|timer| !timer.draft.guards.is_empty()) else {
            self.next = NextBatch::Unguarded;
            return Ok((fire(conn, timers).await?, None));
        };
        let DueTimer { place, mut draft, .. } = timers.swap_remove(index);
        timers.truncate(index);
        match std::mem::replace(&mut self.next, NextBatch::Guarded) {
            NextBatch::Guarded => {
                due::delete(conn, [place.1]).await?;
                let outcome = guard::append_and_run(self.engine, conn, &mut draft).await;
                if let Some(refusal) =
                    outcome.as_ref().err().and_then(|error| TimerRefusal::of(error, &draft.guards))
                {
                    self.next = NextBatch::Refused { refusal, place, id: draft.event.meta.id().to_owned() };
                }
                warn_of_duplicates(std::slice::from_ref(&draft));
                outcome.map(|()| (1, None))
            }
            NextBatch::Refused { refusal, place: refused, id }
                if (refused, &*id) == (place, draft.event.meta.id()) =>
            {
                due::delete(conn, [place.1]).await?;
                refused_timers::keep(conn, &refusal, place.1, draft).await.map(|()| (1, None))
            }
            _ => Ok((fire(conn, timers).await?, Some(place))),
        }
    }

    /// Keeps the timers that can fire now. A timer can fire only if the one before it in its stream has, or does so in
    /// the same batch. That keeps a stream's timers in order, whatever keeps one of them waiting.
    async fn keep_ready(&mut self, conn: &mut Conn<'_>, timers: &mut Vec<DueTimer>) -> Result<()> {
        let now = Instant::now();
        guard::assign(&self.engine.program, timers.iter_mut().map(|timer| &mut timer.draft));
        let guarded = guards::all(conn).await?;
        timers.retain(|timer| !guarded.iter().any(|one| one.is_missed_by(&timer.draft)));
        timers.retain(|timer| !timer.is_queued && !self.locked.has(&timer.draft.event.meta, now));
        if self.has_met_lock {
            let places = due::lock_streams(conn, timers).await?;
            let now = Instant::now();
            places.into_iter().for_each(|place| self.locked.note(&timers[place].draft.event.meta, now));
            timers.retain(|timer| !self.locked.has(&timer.draft.event.meta, now));
        }
        if self.rule != NO_RULE {
            // A cancel that commits while the batch waits for its stream must be seen, so the wait comes first.
            due::wait_for_streams(conn, timers).await?;
        }
        let in_streams = Vec::from_iter(timers.iter().map(DueTimer::in_stream));
        let mut unread_by = self.running.unread_by(conn, self.rule, &in_streams).await?.into_iter();
        let mut leaders = foldhash::HashSet::default();
        timers.retain(|timer| {
            let is_read = unread_by.next().flatten().is_none();
            let is_ready = is_read && timer.previous.is_none_or(|previous| leaders.contains(&previous));
            // A rule that acts on the fired event must read it before the stream's next timer fires.
            if is_ready && !(self.rule != NO_RULE && self.running.follow(&timer.draft.event.meta)) {
                leaders.insert(timer.place.1);
            }
            is_ready
        });
        Ok(())
    }
}

/// Fires timers that have no guards, and returns how many there were.
async fn fire(conn: &mut Conn<'_>, timers: Vec<DueTimer>) -> Result<usize> {
    if timers.is_empty() {
        return Ok(0);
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
    warn_of_duplicates(&drafts);
    Ok(total)
}

fn warn_of_duplicates(drafts: &[Draft]) {
    let mut duplicates = drafts.iter().filter(|draft| draft.duplicate);
    if let Some(first) = duplicates.next() {
        let (id, others) = (first.event.meta.id(), duplicates.count());
        tracing::warn!(
            id,
            others,
            "a timer published nothing, since its sequence has an event with its source and id"
        );
    }
}
