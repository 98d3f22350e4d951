//! Tries a program's upcasts on the stored events.

use std::time::{Duration, Instant};

use ensue_model::{EventFailure, UpcastOutcome, UpcastsCheck, record};

use crate::{
    RecordedEvent, Result,
    db::{
        Dialect, Store,
        migrations::{self, SchemaState},
    },
    filter::Filter,
    log::{events, numbering},
    names::check_name,
    upcast::{ProgramUpcasts, UpcastChain},
};

const TIME_LIMIT: Duration = Duration::from_secs(10);
/// The log is tried in blocks of this many positions.
const BLOCK: i64 = 5000;

/// One step, with its types and its outcome so far.
struct StepTrial {
    step: UpcastChain,
    types: Filter,
    outcome: UpcastOutcome,
}

/// Applies the steps to the events of every sequence, until the time is up. It writes nothing.
pub(crate) async fn check(store: &Store, upcasts: &ProgramUpcasts) -> Result<UpcastsCheck> {
    let trials = upcasts.each_current().into_iter().map(|(number, step)| StepTrial {
        types: step.event_types(),
        step,
        outcome: record!(UpcastOutcome { number, ..UpcastOutcome::default().into() }),
    });
    let mut trials = Vec::from_iter(trials);
    if trials.is_empty() {
        return Ok(record!(UpcastsCheck { steps: Vec::new(), is_whole: true }));
    }
    let (conn, filter, began) =
        (&mut store.connect().await?, upcasts.current().event_types(), Instant::now());
    let (mut heads, mut with_staged) = (Vec::new(), Vec::new());
    if migrations::schema_state(conn).await? != SchemaState::Empty {
        heads.extend(numbering::heads(conn).await?);
        if conn.dialect() == Dialect::Postgres {
            with_staged = events::staged_sequences(conn).await?;
        }
    }
    // The private sequences of inbound sources have names that no program can give, and are never upcast.
    heads.retain(|(sequence, _)| check_name(sequence).is_ok());
    heads.sort_unstable();

    // The blocks are shuffled, so that a check which runs out of time has still seen events of every age.
    let blocks = heads
        .iter()
        .flat_map(|(sequence, head)| (0..*head).step_by(BLOCK as usize).map(move |after| (sequence, after)));
    let mut blocks = Vec::from_iter(blocks);
    fastrand::Rng::with_seed(0).shuffle(&mut blocks);
    while began.elapsed() < TIME_LIMIT
        && let Some((sequence, mut after)) = blocks.pop()
    {
        let end = after + BLOCK;
        while after < end {
            let page = events::range(conn, sequence, (after, end), &filter, BLOCK as u32).await?;
            after = page.events.last().filter(|_| page.cut).map_or(end, RecordedEvent::position);
            page.events.iter().for_each(|event| try_steps(&mut trials, event));
        }
    }
    // On PostgreSQL, the events that have no position yet are the newest, and may be all that there are.
    let mut is_whole = blocks.is_empty();
    for sequence in with_staged.iter().filter(|sequence| check_name(sequence).is_ok()) {
        let mut after = Some(0);
        while let Some(serial) = after {
            let staged = events::staged(conn, sequence, (serial, i64::MAX), BLOCK as u32).await?;
            staged.events.iter().for_each(|event| try_steps(&mut trials, event));
            let has_time = began.elapsed() < TIME_LIMIT;
            is_whole &= has_time || !staged.cut;
            after = staged.events.last().filter(|_| staged.cut && has_time).map(|last| last.serial);
        }
    }
    Ok(record!(UpcastsCheck { steps: trials.into_iter().map(|trial| trial.outcome).collect(), is_whole }))
}

fn try_steps(trials: &mut [StepTrial], stored: &RecordedEvent) {
    let mut event = stored.clone();
    for StepTrial { step, types, outcome } in trials {
        outcome.tried += u64::from(types.matches(event.meta.event_type()));
        match step.convert(event.clone()) {
            Ok(next) => {
                outcome.changed += u64::from(!next.has_shape_of(&event));
                event = next;
            }
            Err(failure) => {
                outcome.failed += 1;
                if outcome.failure.as_ref().is_none_or(|earlier| earlier.position > stored.position()) {
                    outcome.failure = Some(record!(EventFailure {
                        sequence: stored.meta.sequence().to_owned(),
                        position: stored.position(),
                        event_type: stored.meta.event_type().to_owned(),
                        key: None,
                        cause: failure.excerpt(),
                    }));
                }
                return;
            }
        }
    }
}
