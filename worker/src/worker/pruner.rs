//! Keeps the database from growing for ever. Any worker may do it, and nothing waits for it.

use std::time::{Duration, Instant};

use ensue_model::Kind;

use crate::{
    Result, Retention,
    engine::Engine,
    store::{activity, key_events, observers, processes, pruning, tracks, workers},
};

const EVERY: Duration = Duration::from_secs(60);
/// What a queue has kept is looked at again only so often, since there may be much of it.
const ROUNDS_TO_A_THOROUGH_ONE: u32 = 60;
/// For the attempts of finished messages, and the messages that inbound sources rejected.
const RECORDS_KEPT: Duration = Duration::from_secs(30 * 24 * 3600);

/// Never ends.
pub(super) async fn keep(engine: &Engine) {
    for round in (0..ROUNDS_TO_A_THOROUGH_ONE).cycle() {
        let pruner = Pruner { engine, is_thorough: round == 0 };
        if let Err(error) = pruner.bookkeeping().await {
            engine.trouble.report("pruning", &error);
        }
        for retention in &engine.program.retentions {
            if let Err(error) = pruner.sequence(retention).await {
                engine.trouble.report("pruning", &error);
            }
        }
        tokio::time::sleep(EVERY).await;
    }
}

struct Pruner<'a> {
    engine: &'a Engine,
    is_thorough: bool,
}

impl Pruner<'_> {
    async fn bookkeeping(&self) -> Result<()> {
        if !self.is_thorough {
            return Ok(());
        }
        let store = &self.engine.store;
        let mut conn = store.connect_to_write().await?;
        activity::prune(&mut conn).await?;
        workers::prune(&mut conn).await?;
        processes::retire(&mut conn, None).await?;
        conn.commit().await?;

        let mut next = Some(0);
        while let Some(after) = next {
            let (began, mut transaction) = (Instant::now(), store.begin().await?);
            next = pruning::attempts(&mut transaction, after, RECORDS_KEPT).await?;
            transaction.commit().await?;
            rest_after(began).await;
        }
        for inbound in self.engine.program.observers.iter().filter(|observer| observer.kind == Kind::Inbound)
        {
            self.sequence(&Retention::new(&inbound.options.sequence, RECORDS_KEPT)).await?;
        }
        Ok(())
    }

    async fn sequence(&self, retention: &Retention) -> Result<()> {
        let mut next = Some(match self.is_thorough {
            true => 0,
            false => pruning::pruned_to(&mut self.engine.store.connect().await?, &retention.sequence).await?,
        });
        while let Some(after) = next {
            let began = Instant::now();
            next = self.batch(retention, after).await?;
            rest_after(began).await;
        }
        if self.is_thorough { self.key_indexes(&retention.sequence).await } else { Ok(()) }
    }

    /// Returns where to go on from, if there may be more.
    async fn batch(&self, retention: &Retention, after: i64) -> Result<Option<i64>> {
        let (store, Retention { sequence, keep, .. }) = (&self.engine.store, retention);
        let Some(old) = pruning::end_of_batch(&mut store.connect().await?, sequence, after, *keep).await?
        else {
            return Ok(None);
        };
        let mut transaction = store.begin().await?;
        pruning::hold_tracks_still(&mut transaction).await?;
        // Another program may have registered one since this was built.
        retention
            .check_reducers(observers::all(&mut transaction).await?.iter().map(|known| &known.declared))?;
        let behind = pruning::slowest(&mut transaction, sequence).await?.filter(|(_, cursor)| *cursor < old);
        let until = behind.as_ref().map_or(old, |(_, cursor)| *cursor);
        if until > after {
            pruning::events(&mut transaction, sequence, (after, until)).await?;
        }
        transaction.commit().await?;

        if let Some((observer, _)) = behind.as_ref().filter(|_| self.is_thorough) {
            tracing::warn!("old events of `{sequence}` are kept, since `{observer}` has yet to read them");
        }
        Ok(behind.is_none().then_some(until))
    }

    async fn key_indexes(&self, sequence: &str) -> Result<()> {
        let (store, mut conn) = (&self.engine.store, self.engine.store.connect().await?);
        let (pruned_to, known) =
            (pruning::pruned_to(&mut conn, sequence).await?, observers::all(&mut conn).await?);
        let mut indexed = tracks::all(&mut conn).await?;
        drop(conn);
        indexed.retain(|track| {
            known.iter().map(|known| &known.declared).any(|declared| {
                (declared.kind, &*declared.sequence, &declared.name)
                    == (Kind::Reducer, sequence, &track.observer)
            })
        });
        for track in indexed.iter().filter(|_| pruned_to > 0) {
            let mut more = true;
            while more {
                let (began, mut transaction) = (Instant::now(), store.begin().await?);
                more = key_events::delete_some(&mut transaction, track.id, pruned_to).await?;
                transaction.commit().await?;
                rest_after(began).await;
            }
        }
        Ok(())
    }
}

/// Leaves the database to others for two thirds of the time.
async fn rest_after(began: Instant) {
    tokio::time::sleep(began.elapsed() * 2).await;
}
