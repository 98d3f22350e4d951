//! Deletes old events and records, to keep the database from growing for ever. Any worker may do this, and nothing
//! waits for it.

use std::time::{Duration, Instant};

use super::{deletions, workers};
use crate::{
    Result,
    log::{attributions, pruning},
    runtime::{
        Engine, Retention, activity,
        history::{deploys, runs},
        registry::{observers, processes},
        tracks,
    },
};

const ROUND_INTERVAL: Duration = Duration::from_secs(60);
/// One round in this many is thorough. Only such a round looks again at the old events that were kept because they were
/// in a queue, since there may be many of them.
const ROUNDS_TO_A_THOROUGH_ONE: u32 = 60;
/// How long the attempts of finished messages are kept, and any such record of a feature.
pub(crate) const RECORDS_KEPT: Duration = Duration::from_secs(30 * 24 * 3600);

/// Prunes in rounds for as long as the worker runs. This never returns.
pub(super) async fn run(engine: &Engine) {
    for round in (0..ROUNDS_TO_A_THOROUGH_ONE).cycle() {
        let pruner = Pruner { engine, is_thorough: round == 0 };
        if let Err(error) = pruner.bookkeeping().await {
            engine.errors.report("pruning", &error);
        }
        for retention in &engine.program.retentions {
            if let Err(error) = pruner.sequence(retention).await {
                engine.errors.report("pruning", &error);
            }
        }
        for feature in Vec::from_iter(engine.program.features().filter(|_| pruner.is_thorough)) {
            if let Err(error) = feature.prune(&pruner).await {
                engine.errors.report("pruning", &error);
            }
        }
        tokio::time::sleep(ROUND_INTERVAL).await;
    }
}

pub(crate) struct Pruner<'a> {
    pub(crate) engine: &'a Engine,
    is_thorough: bool,
}

impl Pruner<'_> {
    /// In a thorough round, deletes old activity, deploys and runs, dead workers and processes, and the old attempts of finished
    /// messages.
    async fn bookkeeping(&self) -> Result<()> {
        if !self.is_thorough {
            return Ok(());
        }
        let store = &self.engine.store;
        let mut conn = store.connect_to_write().await?;
        activity::prune(&mut conn).await?;
        deploys::prune(&mut conn).await?;
        attributions::prune(&mut conn, RECORDS_KEPT).await?;
        workers::prune(&mut conn).await?;
        processes::retire(&mut conn, None).await?;
        conn.commit().await?;

        let mut next = Some(0);
        while let Some(after) = next {
            let (began, mut transaction) = (Instant::now(), store.begin().await?);
            next = deletions::attempts(&mut transaction, after, RECORDS_KEPT).await?;
            transaction.commit().await?;
            rest_after(began).await;
        }
        let mut has_more = true;
        while has_more {
            let (began, mut conn) = (Instant::now(), store.connect_to_write().await?);
            has_more = runs::prune(&mut conn).await?;
            conn.commit().await?;
            rest_after(began).await;
        }
        Ok(())
    }

    /// Deletes the events that a retention no longer keeps, in small batches.
    pub(crate) async fn sequence(&self, retention: &Retention) -> Result<()> {
        let mut next = Some(match self.is_thorough {
            true => 0,
            false => pruning::pruned_to(&mut self.engine.store.connect().await?, &retention.sequence).await?,
        });
        while let Some(after) = next {
            let began = Instant::now();
            next = self.batch(retention, after).await?;
            rest_after(began).await;
        }
        Ok(())
    }

    /// Deletes one batch of old events after the position `after`. Returns where to go on from, if there may be more.
    async fn batch(&self, retention: &Retention, after: i64) -> Result<Option<i64>> {
        let (store, Retention { sequence, keep, .. }) = (&self.engine.store, retention);
        let Some(old) = pruning::end_of_batch(&mut store.connect().await?, sequence, after, *keep).await?
        else {
            return Ok(None);
        };
        let mut transaction = store.begin().await?;
        tracks::block_additions(&mut transaction).await?;
        if crate::runtime::erased::is_under_way(&mut transaction).await? {
            return Ok(None);
        }
        // Another program may have registered a reducer on the sequence since this program was built.
        retention.check_generations(
            &self.engine.program,
            observers::all(&mut transaction).await?.iter().map(|known| &known.declared),
        )?;
        let others = self.engine.program.features().filter(|feature| !feature.follows_log());
        let exempt = Vec::from_iter(others.map(|feature| feature.kind()));
        let behind = deletions::slowest(&mut transaction, sequence, &exempt)
            .await?
            .filter(|(_, cursor)| *cursor < old);
        let until = behind.as_ref().map_or(old, |(_, cursor)| *cursor);
        if until > after {
            deletions::events(&mut transaction, sequence, (after, until)).await?;
        }
        transaction.commit().await?;

        if let Some((observer, _)) = behind.as_ref().filter(|_| self.is_thorough) {
            tracing::warn!("old events of `{sequence}` are kept, since `{observer}` has yet to read them");
        }
        Ok(behind.is_none().then_some(until))
    }
}

/// Sleeps for twice as long as the work since `began` took, which leaves the database to others for two thirds of the
/// time.
pub(crate) async fn rest_after(began: Instant) {
    tokio::time::sleep(began.elapsed() * 2).await;
}
