//! Keeps a sink's copies in step with its reducer's generations.

use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};

use super::{
    Mirror, SinkCall, SinkSwitch,
    queries::{
        copies::{self, Copy},
        unsent,
    },
    sending,
};
use crate::{
    Error, Result,
    log::events,
    reducer::{Index, queries::models::Collection},
    runtime::{
        LaneContext, Signals,
        lane::LaneTrouble,
        tracks::{self, Track, TrackRole},
    },
};

/// The first pause of an idle sink. A reducer's commit follows closely on the poll that found its events, so the pause
/// starts short after each signal. It then doubles up to [`LONGEST_PAUSE`].
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// How often a switch is repeated. A worker that has lost its lease may still switch the sink late, to the wrong copy,
/// and the repeat corrects that.
const REPEAT_SWITCH_AFTER: Duration = Duration::from_secs(30);

/// Runs a sink's lane until it is told to leave. An error affects only this lane, which shows it and keeps trying.
pub(crate) async fn serve(mirror: &Mirror, context: &LaneContext, mut signals: Signals) -> Result<()> {
    let mut driver = SinkDriver { mirror, context, awaited: None, switched_at: None };
    let (trouble, mut pause) = (LaneTrouble::default(), SHORTEST_PAUSE);
    loop {
        let orders = *signals.orders.borrow_and_update();
        if orders.leave.is_some() {
            return Ok(());
        }
        // New orders cancel a step, because a sink that is down must not hold up a handover. That is as safe as a
        // crash.
        let outcome = tokio::select! {
            outcome = driver.step(), if !orders.paused => outcome,
            _ = signals.orders.changed() => continue,
        };
        trouble.note(context, outcome.as_ref().err()).await;
        match outcome {
            Ok(SinkStep::Worked) => pause = SHORTEST_PAUSE,
            Ok(SinkStep::Idle) => {
                let was_signalled =
                    tokio::time::timeout(signals.clock.real(pause), signals.changed(None)).await.is_ok();
                pause = if was_signalled { SHORTEST_PAUSE } else { (pause * 2).min(LONGEST_PAUSE) };
            }
            Err(Error::LeaseLost) => return Err(Error::LeaseLost),
            Err(_) => _ = tokio::time::timeout(LONGEST_PAUSE, signals.orders.changed()).await,
        }
    }
}

enum SinkStep {
    Worked,
    Idle,
}

struct SinkDriver<'a> {
    mirror: &'a Mirror,
    context: &'a LaneContext,
    /// The id of the copy that is to be shown next, and the time up to which it must first have every change.
    awaited: Option<(i64, DateTime<Utc>)>,
    /// When the last switch succeeded. `None` makes the next switch due at once.
    switched_at: Option<Instant>,
}

impl SinkDriver<'_> {
    /// Does the next piece of work. It deletes one copy whose generation is no longer mirrored, or else creates one for
    /// a generation that has none. Otherwise it goes through the copies: it shows the hot one if that is due, and seeds
    /// or sends one batch for each. That includes a retired generation's copy, since an erasure changes its models too.
    async fn step(&mut self) -> Result<SinkStep> {
        let (store, sink, lease) = (&self.context.engine.store, self.context.track.id, self.context.lease);
        let mut conn = store.connect_for_bookkeeping().await?;
        let mut sources = tracks::of(&mut conn, &self.mirror.reducer).await?;
        sources.retain(|track| {
            track.role == TrackRole::Live || self.mirror.switches && track.role != TrackRole::Dropped
        });
        let copies = copies::of(&mut conn, sink).await?;
        drop(conn);
        let source_of = |copy: &Copy| sources.iter().find(|track| track.id == copy.source);
        let is_fed = |track: &&Track| track.role != TrackRole::Retired;

        // The copy that readers see is kept until there is another to show them, even if its generation is gone.
        let is_read = |copy: &Copy| copy.shown && self.mirror.switches;
        if let Some(obsolete) = copies.iter().find(|copy| source_of(copy).is_none() && !is_read(copy)) {
            let mut transaction = store.begin_under_lease(lease).await?;
            copies::delete(&mut transaction, obsolete).await?;
            self.switched_at = None;
            return transaction.commit().await.map(|()| SinkStep::Worked);
        }
        if let Some(new) = sources.iter().filter(is_fed).find(|new| copies.iter().all(|c| c.source != new.id))
        {
            let mut transaction = store.begin_under_lease(lease).await?;
            copies::create(&mut transaction, sink, new.id).await?;
            return transaction.commit().await.map(|()| SinkStep::Worked);
        }

        let (mut step, mut obstacle) = (SinkStep::Idle, None);
        for (copy, source) in copies.iter().filter_map(|copy| Some((copy, source_of(copy)?))) {
            if source.role == TrackRole::Live && self.is_time_to_show(copy).await? {
                obstacle = self.obstacle(copy, &copies).await?;
                if obstacle.is_none() {
                    self.show(copy, &copies).await?;
                    step = SinkStep::Worked;
                }
            }
            if copy.seeded_to.is_some() {
                let mut transaction = store.begin_under_lease(lease).await?;
                unsent::seed(&mut transaction, copy, &Collection::of(source)).await?;
                transaction.commit().await?;
                step = SinkStep::Worked;
            } else if copy.oldest_unsent.is_some() {
                sending::send(self.mirror, self.context, copy, &Collection::of(source)).await?;
                step = SinkStep::Worked;
            }
        }
        obstacle.filter(|_| matches!(step, SinkStep::Idle)).map_or(Ok(step), Err)
    }

    /// Returns the reason not to switch readers to this copy, if the sink has refused more of its models than of the
    /// copy that they now see.
    async fn obstacle(&self, copy: &Copy, all: &[Copy]) -> Result<Option<Error>> {
        let Some(shown) = all.iter().find(|other| other.shown && other.id != copy.id && self.mirror.switches)
        else {
            return Ok(None);
        };
        let conn = &mut self.context.engine.store.connect_for_bookkeeping().await?;
        let ((_, refused, example), (_, before, _)) =
            (unsent::count(conn, copy).await?, unsent::count(conn, shown).await?);
        Ok(example.filter(|_| refused > before).map(|example| {
            Error::Unavailable(format!(
                "its readers stay on the old generation, since {example}; roll back, retry, or discard"
            ))
        }))
    }

    /// Whether to switch readers to this copy now.
    ///
    /// The copy must first have every change that was folded before the switch became due, so that no reader gets older
    /// models than before. That time is fixed in `awaited`, since under steady writes the backlog may never be empty.
    /// The rule also holds for a copy that is on record as shown, because a switch away from it may have gone through
    /// without being recorded.
    async fn is_time_to_show(&mut self, copy: &Copy) -> Result<bool> {
        if copy.shown
            && (!self.mirror.switches
                || self.switched_at.is_some_and(|at| at.elapsed() < REPEAT_SWITCH_AFTER))
        {
            self.awaited = None;
            return Ok(false);
        }
        if copy.seeded_to.is_some() {
            return Ok(false);
        }
        if let Some((_, time)) = self.awaited.filter(|(id, _)| *id == copy.id) {
            return Ok(copy.is_caught_up_at(time));
        }
        let now = events::real_now(&mut self.context.engine.store.connect_for_bookkeeping().await?).await?;
        self.awaited = Some((copy.id, now));
        Ok(copy.is_caught_up_at(now))
    }

    async fn show(&mut self, copy: &Copy, all: &[Copy]) -> Result<()> {
        self.awaited = None;
        let (engine, lease) = (&self.context.engine, self.context.lease);
        if self.mirror.switches {
            let mut transaction = engine.store.begin_under_lease(lease).await?;
            let revision = copies::next_revision(&mut transaction, copy.sink).await?;
            let indexes =
                Index::fields(&engine.registered_via(&mut transaction).await?, &self.mirror.reducer)?;
            transaction.commit().await?;

            let switch =
                SinkSwitch { copy: copy.id, indexes, kept: all.iter().map(|c| c.id).collect(), revision };
            self.switched_at = None;
            self.mirror.call(SinkCall::Switch(&switch)).await.map_err(Error::unavailable)?;
            self.switched_at = Some(Instant::now());
        }
        let mut transaction = engine.store.begin_under_lease(lease).await?;
        copies::mark_shown(&mut transaction, copy).await?;
        transaction.commit().await
    }
}
