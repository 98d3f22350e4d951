//! Keeps the summaries that pages read up to date. Any worker may do it, and nothing waits for it.

use std::{collections::HashMap, time::Duration};

use tokio::sync::watch;

use crate::{
    Result,
    log::{numbering::LogHeads, spans},
    runtime::{Engine, queue::counts},
};

const ROUND_INTERVAL: Duration = Duration::from_secs(5);
/// The most blocks of a sequence that one round summarises. This is enough to keep up with a bulk append.
const BLOCKS_IN_A_ROUND: usize = 30;

/// Merges the counts of messages and summarises the log, in rounds, for as long as the worker runs. This never returns.
pub(super) async fn run(engine: &Engine, heads: watch::Receiver<LogHeads>) {
    let mut summarised = HashMap::new();
    loop {
        if let Err(error) = merge_counts(engine).await {
            engine.errors.report("tidying up", &error);
        }
        tokio::time::sleep(ROUND_INTERVAL).await;
        let heads = heads.borrow().by_sequence.clone();
        if let Err(error) = summarise(engine, heads, &mut summarised).await {
            engine.errors.report("tidying up", &error);
        }
    }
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
