//! Publishes a schedule's ticks, on its leased lane, and its event when an operator asks for that.

use std::time::Duration;

use chrono::{DateTime, SecondsFormat, Utc};
use ensue_model::{AuditAction, Kind};

use super::{ScheduleDetails, queries, ticks::Ticks};
use crate::{
    Error, Operator, PublishedEvent, Result,
    db::{Conn, statement_limit::limit_lock_waits},
    log::{Draft, Numbering, append, events},
    runtime::{LaneContext, Signals, lane::LaneTrouble, operator::find},
};

/// The lane looks at the database's clock at least this often, in case that has been set.
const LONGEST_SLEEP: Duration = Duration::from_secs(20);
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(1);
/// A tick holds its schedule's row, which a deploy may need. So it waits only briefly for its stream, and tries again.
const LOCK_WAIT: Duration = Duration::from_millis(400);

/// Publishes ticks until the lane is told to leave, or loses its lease.
pub(super) async fn serve(context: &LaneContext, mut signals: Signals) -> Result<()> {
    let trouble = LaneTrouble::default();
    loop {
        let (orders, revision) =
            (*signals.orders.borrow_and_update(), signals.heads.borrow_and_update().revision);
        if orders.leave.is_some() {
            return Ok(());
        }
        let outcome = if orders.paused { Ok(LONGEST_SLEEP) } else { step(context).await };
        trouble.note(context, outcome.as_ref().err()).await;
        let sleep = match outcome {
            Ok(sleep) => sleep,
            Err(Error::LeaseLost) => return Err(Error::LeaseLost),
            Err(_) => PAUSE_AFTER_ERROR,
        };
        tokio::select! {
            () = tokio::time::sleep(sleep) => {}
            _ = signals.orders.changed() => {}
            _ = async { signals.heads.wait_for(|heads| heads.revision != revision).await.is_ok() } => {}
        }
    }
}

/// Publishes a batch of ticks if any is due. Returns how long the lane may then sleep.
async fn step(context: &LaneContext) -> Result<Duration> {
    let LaneContext { engine, track, lease } = context;
    let next_in = queries::next_tick_in(&mut engine.store.connect_for_bookkeeping().await?, track.id).await?;
    if next_in != Some(Duration::ZERO) {
        return Ok(next_in.map_or(LONGEST_SLEEP, |next_in| next_in.min(LONGEST_SLEEP)));
    }

    let mut transaction = engine.store.begin_under_lease(*lease).await?;
    let conn = &mut transaction;
    // A deploy changes the row and the declaration together, so the row is locked before the declaration is read.
    let mut row = queries::lock(conn, track.id).await?;
    let (registered, now) = (find(conn, &track.observer, None).await?, events::now(conn).await?);
    let Some(first) = row.next_tick.filter(|_| !registered.paused) else { return Ok(PAUSE_AFTER_ERROR) };
    let details: ScheduleDetails = registered.declared.details.get()?;
    let ticks = Ticks::of(&details).map_err(|mistake| mistake.into_unprefixed_error(Kind::Schedule, None))?;
    let plan = ticks.since(row.changed_at).plan(&details, first, now);

    // With this id, a tick that is published again after a failover is known as a repeat.
    let draft = |tick: &DateTime<Utc>| {
        let id = format!("{}@{}", track.observer, tick.to_rfc3339_opts(SecondsFormat::Secs, true));
        let draft =
            engine.settings.draft(details.event().id(id).time(*tick), &registered.declared.sequence)?;
        Ok(draft.published_by(&track.observer))
    };
    let mut drafts = plan.publish.iter().map(draft).collect::<Result<Vec<_>>>()?;
    publish(conn, &mut drafts).await?;
    row.published += drafts.iter().filter(|draft| !draft.duplicate).count() as u64;
    row.last_tick = plan.publish.last().copied().or(row.last_tick);
    row.advance(plan.next, plan.skipped, now);
    queries::put(conn, track.id, &row).await?;
    transaction.commit().await?;
    engine.wake_worker();
    if plan.skipped > 0 {
        tracing::warn!(
            schedule = track.observer,
            "skipped {} of the ticks that it missed since {first}",
            plan.skipped
        );
    }
    Ok(Duration::ZERO)
}

async fn publish(conn: &mut Conn<'_>, drafts: &mut [Draft]) -> Result<()> {
    limit_lock_waits(conn, LOCK_WAIT).await?;
    append(conn, drafts, None, Numbering::AfterCommit).await.map_err(|error| match error {
        Error::Conflict(_) => {
            Error::Refused("an open transaction has locked the schedule's stream".to_owned())
        }
        other => other,
    })
}

impl Operator {
    /// Publishes a schedule's event now, even if the schedule is paused. Its ticks stay as they are.
    pub async fn fire_schedule(&self, name: &str) -> Result<PublishedEvent> {
        let mut action = self.begin().await?;
        let conn = &mut action.conn;
        let registered = find(conn, name, Some(Kind::Schedule)).await?;
        let event = registered.declared.details.get::<ScheduleDetails>()?.event();
        let mut drafts =
            [self.engine.settings.draft(event, &registered.declared.sequence)?.published_by(name)];
        let mut row = queries::lock(conn, registered.live_track).await?;
        publish(conn, &mut drafts).await?;
        row.published += 1;
        queries::put(conn, registered.live_track, &row).await?;
        action.commit(AuditAction::ScheduleFired, name, format!("fired {name}")).await?;
        Ok(PublishedEvent::from_draft(&drafts[0]))
    }
}
