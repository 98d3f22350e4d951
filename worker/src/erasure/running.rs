//! Takes an erasure through its steps. Any process may take a turn, and each does what it has the code for.

use std::{collections::HashMap, sync::Arc, time::Duration};

use chrono::{DateTime, Utc};
use ensue_model::{AuditAction, Erasure, ErasurePlace, ErasureStep};
use futures_util::FutureExt;
use tokio::task::{AbortHandle, JoinSet};

use super::{ListErasers, discovery, file, notice, quotes, rewriting};
use crate::{
    Error, Result,
    db::Sql,
    erasing::{ErasureOutcome, Hold, Turn, rows},
    runtime::{
        Engine,
        operator::{audit, confirmation::counted},
        tracks,
    },
};

/// How often a worker looks for unfinished erasures, and tries again one that waits.
const LOOK_INTERVAL: Duration = Duration::from_secs(3);
/// How often a worker tries to get its turn at an erasure that another process has.
const TRY_INTERVAL: Duration = Duration::from_millis(250);
/// A process that has had a turn rests for this long, so that one with the code which it lacks gets the next.
const REST: Duration = TRY_INTERVAL.saturating_mul(2);
/// A caller who waits for an erasure first looks again after this time. The pause then doubles.
const SHORTEST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Takes turns at every unfinished erasure. This never returns.
pub(crate) async fn work(engine: Arc<Engine>, erasers: ListErasers) {
    let (mut tasks, mut running) = (JoinSet::new(), HashMap::<i64, AbortHandle>::new());
    loop {
        tokio::time::sleep(LOOK_INTERVAL).await;
        while tasks.try_join_next().is_some() {}
        running.retain(|_, task| !task.is_finished());
        // An outage of the database is reported by the rest of the process.
        let unfinished = async { rows::unfinished(&mut engine.store.connect().await?).await };
        for id in unfinished.await.unwrap_or_default().into_iter().map(|erasure| erasure.id) {
            running.entry(id).or_insert_with(|| tasks.spawn(await_turn(engine.clone(), erasers, id)));
        }
    }
}

/// Takes one turn at an erasure as soon as no other process has it, unless it finishes first.
async fn await_turn(engine: Arc<Engine>, erasers: ListErasers, id: i64) {
    while !take_turn(&engine, erasers, id).await
        && find(&engine, id).await.is_ok_and(|one| one.finished_at.is_none())
    {
        tokio::time::sleep(TRY_INTERVAL).await;
    }
    tokio::time::sleep(REST).await;
}

/// Works on an erasure, or waits for the process that does, until it has finished.
pub(crate) async fn finish(engine: &Arc<Engine>, erasers: ListErasers, id: i64) -> Result<Erasure> {
    let mut pause = SHORTEST_PAUSE;
    loop {
        let had_turn = take_turn(engine, erasers, id).await;
        match find(engine, id).await? {
            erasure if erasure.finished_at.is_some() => return Ok(erasure),
            _ => tokio::time::sleep(if had_turn { pause.max(REST) } else { pause }).await,
        }
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

pub(crate) async fn find(engine: &Engine, id: i64) -> Result<Erasure> {
    let found = rows::latest(&mut engine.store.connect().await?, id, 1).await?.pop();
    found
        .filter(|erasure| erasure.id == id)
        .ok_or_else(|| Error::NotFound(format!("there is no erasure {id}")))
}

/// Takes an erasure as far as this process can now, unless another has it. An error becomes what the erasure waits for.
/// Returns false if there was no turn to take.
async fn take_turn(engine: &Arc<Engine>, erasers: ListErasers, id: i64) -> bool {
    let turn = async {
        let Some((mut hold, plan)) = Hold::take(engine, id).await? else { return Ok(false) };
        let outcome = tokio::select! {
            outcome = advance(&mut hold, plan, erasers).boxed() => outcome,
            () = Hold::keep(engine, id) => Err(Error::LeaseLost),
        };
        match outcome {
            Ok(ErasureOutcome::Done) | Err(Error::LeaseLost) => Ok(()),
            Ok(ErasureOutcome::Waits(cause)) => hold.release(&cause).await,
            Err(error) => hold.release(&error.to_string()).await.and(Err(error)),
        }
        .map(|()| true)
    };
    turn.await.inspect_err(|error| engine.errors.report("erasing", error)).unwrap_or(true)
}

async fn advance(hold: &mut Hold, plan: Option<rows::Plan>, erasers: ListErasers) -> Result<ErasureOutcome> {
    if let Some(plan) = plan {
        let mut turn = Turn::begin(hold, plan, erasers()).await?;
        if let ErasureOutcome::Waits(cause) = erase_copies(&mut turn).await? {
            return Ok(ErasureOutcome::Waits(turn.scope.values.scrub(&cause).unwrap_or(cause)));
        }
        announce(&mut turn).await?;
    }
    match file::clean(hold).await? {
        ErasureOutcome::Done => record_finish(hold).await.map(|()| ErasureOutcome::Done),
        waits => Ok(waits),
    }
}

/// Erases in rounds, until a search that follows all of the features' work finds nothing more. A round can lead to
/// another, as when a timer has fired meanwhile, or a sink's older events are found to have a model.
async fn erase_copies(turn: &mut Turn<'_>) -> Result<ErasureOutcome> {
    let mut is_clean = false;
    loop {
        let has_rejected =
            turn.scope.chosen.iter().any(|one| one.place == ErasurePlace::Rejected && one.round.is_none());
        turn.scope.late_cutoff =
            if has_rejected { Some(DateTime::<Utc>::MAX_UTC) } else { turn.hold.progress.rejected_erased_at };
        discovery::discover(&mut turn.scope, &mut turn.hold.progress.searched).await?;
        if turn.hold.progress.round == 0 || turn.scope.chosen.iter().any(|one| one.round.is_none()) {
            turn.hold.progress.step = ErasureStep::Events;
            if let waits @ ErasureOutcome::Waits(_) = rewriting::rewrite_pending(turn).await? {
                return Ok(waits);
            }
        } else if is_clean {
            return Ok(ErasureOutcome::Done);
        }
        turn.enter(ErasureStep::Copies).await?;
        // A feature that must wait holds up none of the others, so that as much as possible is gone at once.
        let mut outcome = ErasureOutcome::Done;
        for eraser in turn.scope.erasers.clone() {
            outcome = outcome.and(eraser.erase(turn).await?);
        }
        quotes::erase(turn).await?;
        is_clean = outcome == ErasureOutcome::Done;
        if !is_clean && turn.scope.chosen.iter().all(|one| one.round.is_some()) {
            return Ok(outcome);
        }
    }
}

/// Publishes the `ensue.erased` events, and deletes the erasure's own records of what it has erased.
async fn announce(turn: &mut Turn<'_>) -> Result<()> {
    let (mut conn, id) = (turn.hold.begin().await?, turn.hold.erasure);
    notice::publish(turn, &mut conn).await?;
    tracks::delete_rows(&mut conn, &["erasure_events", "erasure_values", "erasure_keys"], "erasure", &[id])
        .await?;
    Sql::new("UPDATE ensue._erasures SET plan = NULL WHERE id = {id}")
        .bind("id", id)
        .execute(&mut conn)
        .await?;
    let progress = &mut turn.hold.progress;
    (progress.step, progress.searched, progress.by_track) =
        (ErasureStep::File, Default::default(), Default::default());
    turn.hold.commit(conn).await?;
    turn.scope.engine.wake_worker();
    Ok(())
}

async fn record_finish(hold: &mut Hold) -> Result<()> {
    let (mut conn, id) = (hold.begin().await?, hold.erasure);
    Sql::new("UPDATE ensue._erasures SET finished_at = {now} WHERE id = {id}")
        .bind("id", id)
        .execute(&mut conn)
        .await?;
    let count = |place| -> u64 {
        hold.progress.places.0.iter().filter(|one| one.place == place).map(|one| one.count).sum()
    };
    let events = counted(count(ErasurePlace::Events) + count(ErasurePlace::FollowUps), "event");
    let what =
        format!("finished erasure {id}, of {events} and {}", counted(count(ErasurePlace::Models), "model"));
    audit::add(&mut conn, &hold.who, AuditAction::ErasureFinished, None, &what).await?;
    hold.progress.step = ErasureStep::Finished;
    hold.commit(conn).await
}
