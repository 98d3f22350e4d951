//! Keeps the summaries that pages read up to date. Any worker may do it, and nothing waits for it.

use std::collections::HashMap;

use tokio::sync::watch;

use crate::{
    Result,
    log::{flows, numbering::LogHeads, spans},
    names::check_name,
    runtime::{Engine, history, queue::counts},
};

/// The most blocks of a sequence that one round summarises. This is enough to keep up with a bulk append.
const BLOCKS_IN_A_ROUND: usize = 30;

/// The most steps of counting a sequence's flows in one round, which cover as many events.
const FLOW_STEPS_IN_A_ROUND: usize = 15;

/// Merges the counts of messages, writes the times of runs and summarises the log, every five seconds for as long as the
/// worker runs. This never returns.
pub(super) async fn run(engine: &Engine, heads: watch::Receiver<LogHeads>) {
    let (mut summarised, mut counted) = (HashMap::new(), HashMap::new());
    let report =
        |outcome: Result<()>| _ = outcome.inspect_err(|error| engine.errors.report("tidying up", error));
    loop {
        report(merge_counts(engine).await);
        let tick = history::next_tick(&engine.store).await;
        report(engine.runs.write(&engine.store, tick).await);
        let heads = heads.borrow().by_sequence.clone();
        report(count_flows(engine, &heads, &mut counted).await);
        report(summarise(engine, heads, &mut summarised).await);
    }
}

/// Counts each sequence's new events. `counted` has the position up to which each is known to be counted.
async fn count_flows(
    engine: &Engine,
    heads: &HashMap<String, i64>,
    counted: &mut HashMap<String, i64>,
) -> Result<()> {
    // The private sequences of inbound sources and guards have names that no program can give.
    for (sequence, &head) in heads.iter().filter(|(sequence, _)| check_name(sequence).is_ok()) {
        let position = counted.entry(sequence.clone()).or_default();
        for _ in 0..FLOW_STEPS_IN_A_ROUND {
            // The head can also be below that position, if the database has gone back in time.
            if *position == head {
                break;
            }
            *position = flows::extend(&engine.store, sequence, head).await?.min(head);
        }
    }
    Ok(())
}

async fn merge_counts(engine: &Engine) -> Result<()> {
    counts::merge(&mut engine.store.connect_for_bookkeeping().await?).await
}

/// Writes the spans of each sequence's full blocks. `summarised` has the number of blocks that each sequence is known
/// to have spans for.
async fn summarise(
    engine: &Engine,
    heads: HashMap<String, i64>,
    summarised: &mut HashMap<String, i64>,
) -> Result<()> {
    for (sequence, head) in heads {
        for _ in 0..BLOCKS_IN_A_ROUND {
            let blocks = summarised.entry(sequence.clone()).or_default();
            if *blocks >= head / spans::BLOCK || !spans::extend(&engine.store, &sequence).await? {
                *blocks = head / spans::BLOCK;
                break;
            }
        }
    }
    Ok(())
}
