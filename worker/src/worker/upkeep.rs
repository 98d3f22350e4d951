//! Tidying that any worker may do, and that nothing waits for.

use std::{collections::HashMap, time::Duration};

use tokio::sync::watch;

use crate::{
    Result,
    engine::Engine,
    store::{activity, counts, numbering::Pulse, spans},
};

const EVERY: Duration = Duration::from_secs(5);
const ROUNDS_TO_A_PRUNING: u32 = 12;
/// Enough to keep up with a bulk append.
const BLOCKS_IN_A_ROUND: usize = 30;

/// Never ends.
pub(super) async fn keep(engine: &Engine, pulse: watch::Receiver<Pulse>) {
    let mut summarised = HashMap::new();
    for round in (0..ROUNDS_TO_A_PRUNING).cycle() {
        if let Err(error) = tidy(engine, round == 0).await {
            engine.trouble.report("tidying up", &error);
        }
        tokio::time::sleep(EVERY).await;
        let heads = pulse.borrow().heads.clone();
        if let Err(error) = summarise(engine, heads, &mut summarised).await {
            engine.trouble.report("tidying up", &error);
        }
    }
}

async fn tidy(engine: &Engine, prunes: bool) -> Result<()> {
    counts::merge(&mut engine.store.connect_for_chore().await?).await?;
    if prunes {
        let mut conn = engine.store.connect_to_write().await?;
        activity::prune(&mut conn).await?;
        conn.commit().await?;
    }
    Ok(())
}

/// `summarised` has the blocks that each sequence is known to have summaries of.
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
