//! Backfills. A backfill is a further track of a handler or destination. It has an end, and the caller's process runs
//! it.

mod cancel;
mod plan;
pub(crate) mod queries;
mod spawning;
mod status;

use std::{
    future::pending,
    ops::{Bound, RangeBounds},
    time::Duration,
};

use chrono::{DateTime, TimeDelta, Utc};
use ensue_model::{AuditAction, Preview};
use futures_util::{
    FutureExt,
    future::{BoxFuture, MaybeDone, maybe_done},
};

use self::plan::{BackfillPart, BackfillPlan};
use crate::{
    Error, Operator, Result,
    db::Conn,
    log::after_and_until,
    runtime::{
        Engine, erased, lanes,
        operator::Action,
        queue::{counts, receipts},
        track_plan::BackfillRange,
        tracks::{self, NewTrack, TrackRole},
        worker::{self, Scope},
    },
};
pub(crate) use status::add_to_status;

/// How often a backfill, or a cancel that waits for one, reads the backfill's state from the database.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(50);

/// A run of a handler or a destination over past events, in this process, which happens when it is awaited.
///
/// By default a backfill covers what the handler has never seen: from the beginning to where the handler first started,
/// less what earlier backfills covered. If a backfill is interrupted, the same call goes on from there, and so does a
/// call with no range. The call returns when every event is done or in the journal.
#[must_use = "nothing runs until this is awaited"]
pub struct Backfill<'a> {
    operator: &'a Operator,
    handler: String,
    range: BackfillRange,
    consent: bool,
    on_progress: Box<dyn FnMut(BackfillProgress) + Send + 'a>,
    /// The future that was given to [`until`](Self::until). Each part of the backfill awaits it again, so it is wrapped
    /// to stay ready once it has ended.
    stop: MaybeDone<BoxFuture<'a, ()>>,
}

/// How far a backfill has come.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct BackfillProgress {
    /// How many events in the backfill's range the handler matches.
    pub total: u64,
    /// How many events are done, including those that were done before an interruption.
    pub done: u64,
    /// How many events the observer has left out, because its condition is false, an upcast has changed their type, or
    /// all of their data has been erased.
    pub filtered: u64,
    /// How many events are in the journal.
    pub failed: u64,
    /// How many events are held behind a failure.
    pub held: u64,
    /// Whether the backfill has reached its end.
    pub finished: bool,
}

impl Operator {
    /// Runs a handler over past events, or sends them to a destination, in this process.
    pub fn backfill(&self, observer: impl Into<String>) -> Backfill<'_> {
        Backfill::new(self, observer.into())
    }
}

impl<'a> Backfill<'a> {
    fn new(operator: &'a Operator, handler: String) -> Self {
        Self {
            operator,
            handler,
            range: BackfillRange::default(),
            consent: false,
            on_progress: Box::new(drop),
            stop: maybe_done(pending().boxed()),
        }
    }

    /// Covers these positions. An open end is where the handler first started, or now if the range begins after that.
    pub fn positions(mut self, range: impl RangeBounds<i64>) -> Self {
        self.range.positions = after_and_until(&range);
        self
    }

    /// Covers the events whose own time is in this range. An open end covers all the events that are stored by now.
    pub fn times(mut self, range: impl RangeBounds<DateTime<Utc>>) -> Self {
        let just_after = |time: &DateTime<Utc>| time.checked_add_signed(TimeDelta::microseconds(1));
        let since = match range.start_bound() {
            Bound::Included(time) => Some(*time),
            Bound::Excluded(time) => just_after(time).or(Some(*time)),
            Bound::Unbounded => None,
        };
        let before = match range.end_bound() {
            Bound::Included(time) => just_after(time),
            Bound::Excluded(time) => Some(*time),
            Bound::Unbounded => None,
        };
        self.range.times = (since, before);
        self
    }

    /// Agrees to run the handler again on events that it has had or will get, which repeats their effects.
    /// Without this, such a range fails with [`Error::ConsentNeeded`], which gives their count.
    pub fn consent(mut self, consent: bool) -> Self {
        self.consent = consent;
        self
    }

    /// Calls `report` now and then while the backfill runs.
    pub fn on_progress(self, report: impl FnMut(BackfillProgress) + Send + 'a) -> Self {
        Self { on_progress: Box::new(report), ..self }
    }

    /// Makes the backfill return early, unfinished, when `stop` ends. Unlike dropping the future, this lets running
    /// events finish.
    pub fn until(self, stop: impl Future<Output = ()> + Send + 'a) -> Self {
        Self { stop: maybe_done(stop.boxed()), ..self }
    }

    /// Counts the backfill's events and lists its risks, and runs nothing. To run just what was previewed, give
    /// [`Preview::confirmed`] to [`Operator::expecting`].
    pub async fn preview(self) -> Result<Preview> {
        Ok(BackfillPlan::make(self.operator, &self.handler, self.range).await?.preview())
    }

    async fn run(mut self) -> Result<BackfillProgress> {
        let mut plan = BackfillPlan::make(self.operator, &self.handler, self.range).await?;
        self.operator.consent(self.consent).check(plan.preview())?;
        self.operator.check_count(plan.total(), "event")?;
        let mut progress = BackfillProgress { total: plan.total(), finished: true, ..Default::default() };
        let parts = std::mem::take(&mut plan.parts);
        let Some(first) = parts.first() else { return Ok(progress) };
        let mut track = match first.interrupted {
            Some(track) => {
                let what = format!("resumed a backfill of {}", self.handler);
                self.operator
                    .begin()
                    .await?
                    .commit(AuditAction::BackfillResumed, &self.handler, what)
                    .await?;
                track
            }
            None => {
                let mut action = self.operator.begin().await?;
                let track = self.add_track(&mut action.conn, &mut plan, first, progress.total).await?;
                let what = format!(
                    "started a backfill of {} over {}",
                    self.handler,
                    describe_range(&parts, self.range)
                );
                action.commit(AuditAction::BackfillStarted, &self.handler, what).await?;
                track
            }
        };
        for (index, part) in parts.iter().enumerate() {
            progress = self.run_part(track, part, progress).await?;
            if !progress.finished {
                break;
            }
            // One transaction ends this part and adds the next part's track, so that a backfill is never left looking
            // finished when it is not.
            let Some(mut action) = self.begin_when_released(track).await? else {
                return Ok(BackfillProgress { finished: false, ..progress });
            };
            let conn = &mut action.conn;
            let record = queries::all(conn).await?.remove(&track);
            match record.as_ref().filter(|record| record.ended_at.is_some()) {
                Some(record) if record.cancelled => return Err(cancelled()),
                Some(_) if index + 1 == parts.len() => break,
                Some(_) => {
                    return Err(Error::Refused("another process has gone on with this backfill".to_owned()));
                }
                None => tracks::set_role(conn, track, TrackRole::Backfilled).await?,
            }
            queries::end(conn, track, false).await?;
            if let Some(next) = parts.get(index + 1) {
                track = self
                    .add_track(conn, &mut plan, next, record.map_or(progress.total, |record| record.events))
                    .await?;
                action.commit_unrecorded().await?;
            } else {
                action
                    .commit(
                        AuditAction::BackfillFinished,
                        &self.handler,
                        format!("finished a backfill of {}", self.handler),
                    )
                    .await?;
            }
        }
        Ok(progress)
    }

    /// Begins an action once no cancel holds the track. `None` says that the caller has asked to stop first.
    ///
    /// A cancel holds a track while its running events finish, and those may be the part's last. The cancel will either
    /// record the cancellation, or die and let its hold run out.
    async fn begin_when_released(&mut self, track: i64) -> Result<Option<Action<'a>>> {
        loop {
            let mut action = self.operator.begin().await?;
            let known = tracks::of(&mut action.conn, &self.handler).await?;
            if !known.iter().any(|one| one.id == track && one.held) {
                return Ok(Some(action));
            }
            drop(action);
            if tokio::time::timeout(PROGRESS_INTERVAL, &mut self.stop).await.is_ok() {
                return Ok(None);
            }
        }
    }

    /// Creates the track and the record for one part of the backfill. Returns the track's id.
    async fn add_track(
        &mut self,
        conn: &mut Conn<'_>,
        plan: &mut BackfillPlan,
        part: &BackfillPart,
        total: u64,
    ) -> Result<i64> {
        let (observer, (starts_after, until)) = (self.handler.as_str(), part.span);
        let known = tracks::of(conn, observer).await?;
        if known.iter().any(|track| track.role == TrackRole::Backfilling) {
            return Err(Error::Refused(format!("someone else has just started a backfill of `{observer}`")));
        }
        let (version, role) = (&plan.version, TrackRole::Backfilling);
        let new = NewTrack { observer, version, role, starts_after, ends_at: Some(until), lanes: 1 };
        let (track, generation) = tracks::create(conn, new).await?;
        // A cancelled backfill may have finished events beyond its end. A backfill with no range must repeat nothing,
        // so it takes over their receipts. For a backfill with a range, those events are repeats like any other.
        let mut own = part.plan.clone();
        for earlier in known
            .iter()
            .filter(|earlier| earlier.role == TrackRole::Backfilled && self.range == BackfillRange::default())
        {
            own.inherited += receipts::inherit(conn, track, earlier.id).await?;
        }
        queries::add(conn, track, *plan.resumes.get_or_insert(generation), &own, total).await?;
        Ok(track)
    }

    /// Runs a worker on one part's track, and reports progress, until the part is finished or the caller asks to stop.
    async fn run_part(
        &mut self,
        track: i64,
        part: &BackfillPart,
        before: BackfillProgress,
    ) -> Result<BackfillProgress> {
        let engine = &self.operator.engine;
        let watch = async {
            let mut done = 0;
            loop {
                let progress = measure_progress(engine, track, part, before).await?;
                // `measure_progress` reads the lane and the receipts separately. A checkpoint between those two reads
                // makes its count too low, so the highest count so far is reported.
                done = progress.done.max(done);
                (self.on_progress)(BackfillProgress { finished: false, done, ..progress });
                if progress.finished || tokio::time::timeout(PROGRESS_INTERVAL, &mut self.stop).await.is_ok()
                {
                    return Ok::<_, Error>(());
                }
            }
        };
        worker::run_during(engine, Scope::Track(track), watch).await?;
        measure_progress(engine, track, part, before).await
    }
}

impl<'a> IntoFuture for Backfill<'a> {
    type Output = Result<BackfillProgress>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.run().boxed()
    }
}

fn cancelled() -> Error {
    Error::Refused("the backfill was cancelled".to_owned())
}

/// Puts the backfill's range into words, for its entry in the audit.
fn describe_range(
    parts: &[BackfillPart],
    BackfillRange { times: (since, before), .. }: BackfillRange,
) -> String {
    let ends = parts.first().zip(parts.last()).map(|(first, last)| (first.span.0 + 1, last.span.1));
    let (first, last) = ends.unwrap_or_default();
    let times = [since.map(|time| format!(", from {time}")), before.map(|time| format!(", before {time}"))];
    format!("positions {first} to {last}{}", times.into_iter().flatten().collect::<String>())
}

/// Returns the progress `before` this part, with the part's own progress added.
async fn measure_progress(
    engine: &Engine,
    track: i64,
    part: &BackfillPart,
    before: BackfillProgress,
) -> Result<BackfillProgress> {
    let conn = &mut engine.store.connect().await?;
    // The cursor is read before the queue, because the queue can only get shorter once the cursor is at the end.
    let lane = lanes::all(conn).await?.into_iter().find(|lane| lane.track == track);
    let lane =
        lane.ok_or_else(|| Error::Refused("the handler was forgotten during its backfill".to_owned()))?;
    let record = queries::all(conn).await?.remove(&track);
    let is_cut =
        tracks::all(conn).await?.iter().any(|one| one.id == track && one.ends_at != Some(part.span.1));
    if is_cut || record.as_ref().is_some_and(|record| record.cancelled) {
        return Err(cancelled());
    }
    let queue = counts::by_track(conn).await?.remove(&track).unwrap_or_default();
    let finished = lane.cursor >= part.span.1 && queue.waiting + queue.running + queue.retrying == 0;
    let filtered =
        lane.tally.skipped.unsigned_abs() + erased::by_track(conn).await?.remove(&track).unwrap_or(0);
    let done = match finished {
        true => part.events.saturating_sub(queue.failed + queue.held + filtered),
        false => record
            .map_or(lane.tally.done.unsigned_abs(), |record| record.done(lane.tally.done))
            .min(part.events),
    };
    let (done, failed, held) = (before.done + done, before.failed + queue.failed, before.held + queue.held);
    Ok(BackfillProgress {
        total: before.total,
        done,
        filtered: before.filtered + filtered,
        failed,
        held,
        finished,
    })
}
