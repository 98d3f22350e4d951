//! A worker's loop for timers. It sleeps until the first is due, and looks again when something has been committed.

use std::time::{Duration, Instant};

use super::{
    NO_RULE, firing::FiringPass, locked_streams::LockedStreams, queries::due, running_rules::RunningRules,
};
use crate::{
    Result,
    runtime::{Engine, StatusSnapshot, WorkerSignals},
};

/// The least time between two looks that commits cause. A timer that is due sooner than this after it was set may be
/// late by as much.
const PAUSE_BETWEEN_LOOKS: Duration = Duration::from_millis(50);
/// The least time between two rounds, so that timers which are due close together share a batch.
const PAUSE_BETWEEN_ROUNDS: Duration = Duration::from_millis(10);
/// While a due timer cannot fire, the pause before each further try doubles, up to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// The pause between looks grows with it, up to this. On PostgreSQL a try is itself a commit, and so causes a look.
const LONGEST_PAUSE_BETWEEN_LOOKS: Duration = Duration::from_millis(250);
/// A round that fires nothing is followed by a rest of this many times its length. Such a round is slow if it passes
/// over many timers that must wait, or over the dead rows that an old transaction pins. The shorter of the last two
/// rounds counts, so that one which had to open a connection delays no timer.
const REST_FACTOR: u32 = 4;

/// What a round has found.
#[derive(Default)]
struct FiringRound {
    has_fired: bool,
    /// Whether any timer was due.
    had_due: bool,
    /// When the first timer that was not yet due will be.
    next_due: Option<Instant>,
}

/// Fires timers for as long as the worker runs. This never returns.
pub(super) async fn run(engine: &Engine, mut signals: WorkerSignals) {
    let (watch, mut retry) = (engine.stalls.watch(Some(NO_RULE), "fire timers"), PAUSE_BETWEEN_ROUNDS);
    let (mut locked, mut last_took) = (LockedStreams::default(), Duration::ZERO);
    loop {
        let began = Instant::now();
        locked.forget_old(began);
        signals.mark_seen();
        let outcome = round(engine, &mut locked).await;
        watch.note(outcome.as_ref().err());
        let FiringRound { has_fired, had_due, next_due } = outcome.unwrap_or_else(|error| {
            engine.errors.report("firing timers", &error);
            FiringRound { had_due: true, ..FiringRound::default() }
        });
        retry = if had_due && !has_fired { (retry * 2).min(LONGEST_PAUSE) } else { PAUSE_BETWEEN_ROUNDS };

        let took = if has_fired { Duration::ZERO } else { began.elapsed() };
        let (clock, rest) = (signals.clock, std::mem::replace(&mut last_took, took).min(took) * REST_FACTOR);
        let not_before = |pause: Duration| began + clock.real(pause.max(rest.min(LONGEST_PAUSE)));
        let next_round = began + clock.real(PAUSE_BETWEEN_ROUNDS);
        let next_look = not_before(retry.clamp(PAUSE_BETWEEN_LOOKS, LONGEST_PAUSE_BETWEEN_LOOKS));
        let sleep_until = |time: Option<Instant>| async move {
            match time {
                Some(time) => tokio::time::sleep_until(time.into()).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            () = sleep_until(next_due.map(|due| due.max(next_round))) => retry = PAUSE_BETWEEN_ROUNDS,
            () = sleep_until(had_due.then(|| not_before(retry))) => {}
            () = async { tokio::join!(signals.committed(), sleep_until(Some(next_look))); } => {}
        }
    }
}

/// Fires what can be fired now. If nothing is due, that takes one query.
async fn round(engine: &Engine, locked: &mut LockedStreams) -> Result<FiringRound> {
    let mut conn = engine.store.connect_for_bookkeeping().await?;
    let asked_at = chrono::Utc::now();
    let (now, real_now, all) = due::times(&mut conn).await?;
    engine.store.clock.note(asked_at, real_now);
    let next = all.iter().filter_map(|times| times.next).min();
    let next_due =
        next.and_then(|next| Instant::now().checked_add(Duration::from_micros(next.abs_diff(now))));
    let had_due = all.iter().any(|times| times.first.is_some_and(|first| first <= now));

    let mut running = RunningRules::default();
    if had_due && all.iter().any(|times| times.rule != NO_RULE) {
        running = RunningRules::of(engine, &StatusSnapshot::read(&mut conn).await?)?;
    }
    drop(conn);

    let mut fired = 0;
    for times in all {
        if times.first.is_some_and(|first| first <= now) && (times.rule == NO_RULE || running.has(times.rule))
        {
            fired += FiringPass::new(engine, (&mut running, locked), times.rule, now).run().await?;
        }
    }
    Ok(FiringRound { has_fired: fired > 0, had_due, next_due })
}
