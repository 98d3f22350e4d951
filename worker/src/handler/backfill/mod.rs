//! A backfill is a second track of a handler or destination, with an end, that the caller's process runs.

mod plan;

use std::{
    future::pending,
    ops::{Bound, RangeBounds},
    time::Duration,
};

use chrono::{DateTime, TimeDelta, Utc};
use futures_util::{FutureExt, future::BoxFuture};
use plan::{Leg, Plan, Request};
use tokio::sync::oneshot;

use crate::{
    Error, Operator, Result,
    engine::Engine,
    log::after_and_until,
    operator::find,
    store::{
        counts, lanes, receipts,
        tracks::{self, NewTrack, Role},
    },
    worker::{self, Scope},
};

const LOOK_EVERY: Duration = Duration::from_millis(50);

/// A run of a handler or a destination over past events, in this process, which happens when it is awaited.
///
/// By default it covers what the handler has never seen: from the beginning to where it first started, less
/// what earlier backfills covered. If it is interrupted, the same call goes on from there.
/// It returns when every event is done or in the journal.
#[must_use = "nothing runs until this is awaited"]
pub struct Backfill<'a> {
    operator: &'a Operator,
    handler: String,
    request: Request,
    on_progress: Box<dyn FnMut(BackfillProgress) + Send + 'a>,
    stop: BoxFuture<'a, ()>,
}

/// How far a backfill has come.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct BackfillProgress {
    /// The events in its range that the handler matches.
    pub total: u64,
    /// Those that are done, before an interruption too.
    pub done: u64,
    /// Those that are in the journal.
    pub failed: u64,
    /// Those that are held behind a failure.
    pub held: u64,
    /// Whether it has reached its end.
    pub finished: bool,
}

impl<'a> Backfill<'a> {
    pub(crate) fn new(operator: &'a Operator, handler: String) -> Self {
        Self {
            operator,
            handler,
            request: Request::default(),
            on_progress: Box::new(drop),
            stop: pending().boxed(),
        }
    }

    /// Covers these positions. An open end is where the handler first started.
    pub fn positions(mut self, range: impl RangeBounds<i64>) -> Self {
        self.request.positions = after_and_until(&range);
        self
    }

    /// Covers the log from the first to the last event whose own time is in this range. An open end is where the
    /// handler first started.
    pub fn times(mut self, range: impl RangeBounds<DateTime<Utc>>) -> Self {
        let just_after = |time: &DateTime<Utc>| time.checked_add_signed(TimeDelta::microseconds(1));
        let since = match range.start_bound() {
            Bound::Included(time) => Some(*time),
            Bound::Excluded(time) => just_after(time),
            Bound::Unbounded => None,
        };
        let before = match range.end_bound() {
            Bound::Included(time) => just_after(time),
            Bound::Excluded(time) => Some(*time),
            Bound::Unbounded => None,
        };
        self.request.times = (since, before);
        self
    }

    /// Agrees to run the handler again on events that it has had or will get, which repeats their effects.
    /// Without this, such a range fails with [`Error::ConsentNeeded`], which gives their count.
    pub fn consent(mut self, consent: bool) -> Self {
        self.request.consent = consent;
        self
    }

    /// Calls this now and then while it runs.
    pub fn on_progress(self, report: impl FnMut(BackfillProgress) + Send + 'a) -> Self {
        Self { on_progress: Box::new(report), ..self }
    }

    /// Returns early, unfinished, when `stop` does. Unlike dropping the future, this lets running events end.
    pub fn until(self, stop: impl Future<Output = ()> + Send + 'a) -> Self {
        Self { stop: stop.boxed(), ..self }
    }

    /// Runs it in a task of its own, which lasts until the backfill ends or the process does. Returns how many
    /// events it covers, once it is under way. The status shows its progress, so `on_progress` and `until` are unused.
    pub async fn spawn(self) -> Result<u64> {
        let (operator, handler, request) = (self.operator.clone(), self.handler, self.request);
        let (tell, begun) = oneshot::channel();
        let running = tokio::spawn(async move {
            let mut tell = Some(tell);
            let outcome = Backfill { request, ..operator.backfill(&handler) }
                .on_progress(|progress| _ = tell.take().map(|tell| tell.send(progress.total)))
                .await;
            if let (Err(error), None) = (&outcome, &tell) {
                tracing::warn!(observer = handler, "a backfill has stopped: {error}");
            }
            outcome
        });
        match begun.await {
            Ok(total) => Ok(total),
            Err(_) => Ok(running
                .await
                .map_err(|error| Error::Unavailable(format!("the backfill ended early: {error}")))??
                .total),
        }
    }

    async fn run(mut self) -> Result<BackfillProgress> {
        let plan = Plan::make(&self.operator.engine, &self.handler, &self.request).await?;
        let mut progress = BackfillProgress { total: plan.total(), finished: true, ..Default::default() };
        for leg in &plan.legs {
            let track = match leg.interrupted {
                Some(track) => track,
                None => self.start(&plan, leg).await?,
            };
            progress = self.run_leg(track, leg, progress).await?;
            if !progress.finished {
                break;
            }
            let mut action = self.operator.begin().await?;
            tracks::set_role(&mut action.conn, track, Role::Backfilled).await?;
            action.commit(&self.handler, format!("finished a backfill of {}", self.handler)).await?;
        }
        Ok(progress)
    }

    async fn start(&mut self, plan: &Plan, leg: &Leg) -> Result<i64> {
        let (observer, (starts_after, until)) = (self.handler.as_str(), leg.span);
        let mut action = self.operator.begin().await?;
        let known = tracks::of(&mut action.conn, observer).await?;
        if known.iter().any(|track| track.role == Role::Backfilling) {
            return Err(Error::Refused(format!("someone else has just started a backfill of `{observer}`")));
        }
        let (version, role) = (&plan.version, Role::Backfilling);
        let new = NewTrack { observer, version, role, starts_after, ends_at: Some(until), lanes: 1 };
        let (track, _) = tracks::create(&mut action.conn, new).await?;
        // One that was cancelled may have finished events beyond its end.
        for earlier in
            known.iter().filter(|earlier| earlier.role == Role::Backfilled && !self.request.consent)
        {
            receipts::inherit(&mut action.conn, track, earlier.id).await?;
        }
        let first = starts_after + 1;
        action
            .commit(observer, format!("started a backfill of {observer} over positions {first} to {until}"))
            .await?;
        Ok(track)
    }

    async fn run_leg(&mut self, track: i64, leg: &Leg, before: BackfillProgress) -> Result<BackfillProgress> {
        let engine = &self.operator.engine;
        let watch = async {
            let mut done = 0;
            loop {
                let progress = measure(engine, track, leg, before).await?;
                // A checkpoint between its two reads makes a measure too low.
                done = progress.done.max(done);
                (self.on_progress)(BackfillProgress { finished: false, done, ..progress });
                if progress.finished || tokio::time::timeout(LOOK_EVERY, &mut self.stop).await.is_ok() {
                    return Ok::<_, Error>(());
                }
            }
        };
        worker::beside(engine, Scope::Track(track), watch).await?;
        measure(engine, track, leg, before).await
    }
}

impl Operator {
    /// Ends an unfinished backfill where it stands. What it has done stays done, and its failed messages stay in
    /// the journal.
    pub async fn cancel_backfill(&self, observer: &str) -> Result<()> {
        let mut action = self.begin().await?;
        let conn = &mut action.conn;
        find(conn, observer, None).await?;
        let track =
            tracks::of(conn, observer).await?.into_iter().find(|track| track.role == Role::Backfilling);
        let track =
            track.ok_or_else(|| Error::Refused(format!("`{observer}` has no unfinished backfill")))?.id;
        lanes::evict(conn, track).await?;
        let lane = lanes::lock_only(conn, track).await?;
        lanes::revoke(conn, &lane).await?;
        tracks::cut_short(conn, track, lane.cursor).await?;
        action
            .commit(observer, format!("cancelled a backfill of {observer} at position {}", lane.cursor))
            .await
    }
}

impl<'a> IntoFuture for Backfill<'a> {
    type Output = Result<BackfillProgress>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.run().boxed()
    }
}

/// The progress before this leg, with the leg's own added.
async fn measure(
    engine: &Engine,
    track: i64,
    leg: &Leg,
    before: BackfillProgress,
) -> Result<BackfillProgress> {
    let conn = &mut engine.store.connect().await?;
    // The cursor first: once it is at the end, the queue can only empty.
    let lane = lanes::all(conn).await?.into_iter().find(|lane| lane.track == track);
    let lane =
        lane.ok_or_else(|| Error::Refused("the handler was forgotten during its backfill".to_owned()))?;
    if tracks::all(conn).await?.iter().any(|one| one.id == track && one.ends_at != Some(leg.span.1)) {
        return Err(Error::Refused("the backfill was cancelled".to_owned()));
    }
    let queue = counts::by_track(conn).await?.remove(&track).unwrap_or_default();
    let finished = lane.cursor >= leg.span.1 && queue.waiting + queue.running + queue.retrying == 0;
    let done = match finished {
        true => leg.events.saturating_sub(queue.failed + queue.held),
        false => (lane.tally.done.unsigned_abs() + receipts::count(conn, track).await?).min(leg.events),
    };
    let (done, failed, held) = (before.done + done, before.failed + queue.failed, before.held + queue.held);
    Ok(BackfillProgress { total: before.total, done, failed, held, finished })
}
