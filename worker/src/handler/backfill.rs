//! A backfill is a second track of a handler, with an end, that the caller's process runs.

use std::{
    future::pending,
    ops::{Bound, RangeBounds},
    time::Duration,
};

use chrono::{DateTime, TimeDelta, Utc};
use ensue_model::Kind;
use futures_util::{FutureExt, future::BoxFuture};

use crate::{
    Error, Operator, Result,
    log::after_and_until,
    store::{
        Conn, events, figures, lanes,
        observers::Registered,
        tracks::{self, NewTrack, Role, Track},
    },
    worker::{self, Scope},
};

/// Positions with `after < position <= until`.
type Span = (i64, i64);

/// A run of a handler over past events, in this process, which happens when it is awaited.
///
/// By default it covers what the handler has never seen: from the beginning to where it first started. If it
/// is interrupted, the same call goes on from there. It returns when every event is done or in the journal.
#[must_use = "nothing runs until this is awaited"]
pub struct Backfill<'a> {
    operator: &'a Operator,
    handler: String,
    positions: (Option<i64>, Option<i64>),
    times: (Option<DateTime<Utc>>, Option<DateTime<Utc>>),
    consent: bool,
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
        let (on_progress, stop) = (Box::new(drop), pending().boxed());
        Self {
            operator,
            handler,
            positions: (None, None),
            times: (None, None),
            consent: false,
            on_progress,
            stop,
        }
    }

    /// Covers these positions. An open end keeps its default.
    pub fn positions(self, range: impl RangeBounds<i64>) -> Self {
        Self { positions: after_and_until(&range), ..self }
    }

    /// Covers the log from the first to the last event whose own time is in this range. An open end keeps its
    /// default.
    pub fn times(self, range: impl RangeBounds<DateTime<Utc>>) -> Self {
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
        Self { times: (since, before), ..self }
    }

    /// Agrees to run the handler again on events that it has had or will get, which repeats their effects.
    /// Without this, such a range fails with [`Error::ConsentNeeded`], which gives their count.
    pub fn consent(self, consent: bool) -> Self {
        Self { consent, ..self }
    }

    /// Calls this now and then while it runs.
    pub fn on_progress(self, report: impl FnMut(BackfillProgress) + Send + 'a) -> Self {
        Self { on_progress: Box::new(report), ..self }
    }

    /// Returns early, unfinished, when `stop` does. Unlike dropping the future, this lets running events end.
    pub fn until(self, stop: impl Future<Output = ()> + Send + 'a) -> Self {
        Self { stop: stop.boxed(), ..self }
    }

    async fn run(mut self) -> Result<BackfillProgress> {
        let engine = &self.operator.engine;
        let (registered, track) = self.begin().await?;
        let Some(track) = track else { return Ok(BackfillProgress { finished: true, ..Default::default() }) };
        let span = span_of(&track);
        let total = figures::count(
            &mut engine.store.connect().await?,
            &registered.declared.sequence,
            &track.events,
            span,
        )
        .await?;

        let watch = async {
            loop {
                let progress = measure(&mut engine.store.connect().await?, &track, total).await?;
                (self.on_progress)(progress);
                if progress.finished
                    || tokio::time::timeout(Duration::from_millis(50), &mut self.stop).await.is_ok()
                {
                    return Ok::<_, Error>(());
                }
            }
        };
        worker::beside(engine, Scope::Track(track.id), watch).await?;

        let progress = measure(&mut engine.store.connect().await?, &track, total).await?;
        if progress.finished {
            let mut action = self.operator.begin().await?;
            tracks::set_role(&mut action.conn, track.id, Role::Backfilled).await?;
            action.commit(format!("finished the backfill of {}", self.handler)).await?;
        }
        Ok(progress)
    }

    /// The track to run: the interrupted one, a new one, or none if the range is empty.
    async fn begin(&mut self) -> Result<(Registered, Option<Track>)> {
        let (name, engine) = (self.handler.as_str(), &self.operator.engine);
        let mut conn = engine.store.connect().await?;
        let registered = crate::operator::find(&mut conn, name, Some(Kind::Handler)).await?;
        let (sequence, version) = (&registered.declared.sequence, &registered.declared.versions[0]);
        if engine.program.observer(name, version.number).is_none() {
            return Err(Error::Refused(format!(
                "this program does not have the handler `{name}`; run the one that does"
            )));
        }
        if registered.paused {
            return Err(Error::Refused(format!("`{name}` is paused; resume it first")));
        }

        let known = tracks::of(&mut conn, name).await?;
        let head = events::settled_head(&mut conn, sequence).await?;
        let (mut after, mut until) = self.positions;
        if self.times != (None, None) {
            let Some((first, last)) =
                events::positions_between(&mut conn, sequence, self.times.0, self.times.1).await?
            else {
                return Ok((registered, None));
            };
            after = after.max(self.times.0.map(|_| first - 1));
            until = until.into_iter().chain(self.times.1.map(|_| last)).min();
        }
        let until = until.map(|until| until.min(head));

        if let Some(interrupted) = known.iter().find(|track| track.role == Role::Backfilling) {
            let (from, to) = span_of(interrupted);
            // The log may have grown since, and the same open-ended request then reaches further.
            if after.is_none_or(|after| after == from)
                && until.is_none_or(|until| until == to || until == head)
            {
                return Ok((registered, Some(interrupted.clone())));
            }
            return Err(Error::Refused(format!(
                "`{name}` has an unfinished backfill of positions {} to {to}; run it with no range to finish that first",
                from + 1
            )));
        }

        let covered = merged(known.iter().map(span_of).collect());
        let until = until.unwrap_or(covered.last().map_or(0, |span| span.0));
        // Start where earlier backfills left off, unless that would be past the end that was asked for.
        let left_off = covered.first().filter(|span| span.0 == 0 && span.1 < until);
        let after = after.unwrap_or(left_off.map_or(0, |span| span.1));
        if after >= until {
            return Ok((registered, None));
        }
        let mut repeats = 0;
        for span in &covered {
            repeats +=
                figures::count(&mut conn, sequence, &version.events, (span.0.max(after), span.1.min(until)))
                    .await?;
        }
        if repeats > 0 && !self.consent {
            return Err(Error::ConsentNeeded(format!(
                "`{name}` has had, or will get, {repeats} of these events already; a backfill repeats their effects"
            )));
        }
        drop(conn);

        let mut action = self.operator.begin().await?;
        let new = NewTrack {
            observer: name,
            version,
            role: Role::Backfilling,
            starts_after: after,
            ends_at: Some(until),
            lanes: 1,
        };
        let (id, _) = tracks::create(&mut action.conn, new).await?;
        let track = tracks::of(&mut action.conn, name).await?.into_iter().find(|track| track.id == id);
        action
            .commit(format!("started a backfill of {name} over positions {} to {until}", after + 1))
            .await?;
        Ok((registered, track))
    }
}

impl<'a> IntoFuture for Backfill<'a> {
    type Output = Result<BackfillProgress>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.run().boxed()
    }
}

async fn measure(conn: &mut Conn<'_>, track: &Track, total: u64) -> Result<BackfillProgress> {
    // The cursor first: once it is at the end, the queue can only empty.
    let lane = lanes::all(conn).await?.into_iter().find(|lane| lane.track == track.id);
    let lane = lane
        .ok_or_else(|| Error::Refused(format!("`{}` was forgotten during its backfill", track.observer)))?;
    let queue = figures::queue_counts(conn).await?.remove(&track.id).unwrap_or_default();
    let finished = Some(lane.cursor) >= track.ends_at && queue.waiting + queue.running + queue.retrying == 0;
    let done = if finished {
        total.saturating_sub(queue.failed + queue.held)
    } else {
        lane.tally.done.unsigned_abs()
    };
    Ok(BackfillProgress { total, done, failed: queue.failed, held: queue.held, finished })
}

fn span_of(track: &Track) -> Span {
    (track.starts_after, track.ends_at.unwrap_or(i64::MAX))
}

/// The same positions, as spans that are in order and do not touch.
fn merged(mut spans: Vec<Span>) -> Vec<Span> {
    spans.sort_unstable();
    spans.dedup_by(|later, earlier| {
        let touches = later.0 <= earlier.1;
        if touches {
            earlier.1 = earlier.1.max(later.1);
        }
        touches
    });
    spans
}
