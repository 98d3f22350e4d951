//! Faults after which PostgreSQL lacks its last commits, and the record of what each one lost.

use std::{collections::HashMap, mem, time::Duration};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use sqlx::{PgPool, Postgres as Pg};

use super::{Server, Testbed, network::Link, postgres::Postgres, until, witnesses};
use crate::{
    record::{Loss, Reading, Record},
    sql::Db,
};

/// How long running workers may take to get past a failover. It allows for a machine that is very busy.
const RECOVERY: Duration = Duration::from_secs(120);

/// Observers' cursors, by name.
type Cursors = HashMap<String, i64>;

impl<DB: Db> Testbed<DB> {
    /// Promotes a streaming standby that was cut off while the publishers and the workers went on. Returns how
    /// far the observers had come on the old server.
    pub(super) async fn fail_over(&self, rng: &mut Rng) -> Result<Cursors> {
        let Server { postgres, link } = &mut *self.server()?.lock().await;
        let mut replication = Link::to(postgres.socket())?;
        let mut standby = postgres.start_standby(replication.address).await?;
        replication.close().await;
        let safe_head = head(&standby.connect().await?).await?;

        let at_cut = self.cursors().await?;
        self.until_more_writes(rng.u64(1..20)).await?;
        until("an observer gets further than the standby knows", async || {
            Ok(self.cursors().await?.iter().any(|(name, cursor)| at_cut.get(name) < Some(cursor)))
        })
        .await?;
        let reached = self.cursors().await?;

        link.close().await;
        let before = events_after(&postgres.connect().await?, safe_head).await?;
        postgres.stop("QUIT").await?;
        standby.promote().await?;
        let loss = self.record_loss(&standby, safe_head, before).await?;
        ensure!(loss.lost().next().is_some(), "the failover lost no event, so it tested nothing");
        let _old = mem::replace(postgres, standby);
        link.open_to(postgres.socket())?;
        Ok(reached)
    }

    /// Fails over with no other fault under way, so that no worker is helped by a restart.
    pub(super) async fn fail_over_alone(&self, rng: &mut Rng) -> Result<()> {
        self.until_healthy().await?;
        let before = self.snapshot_workers().await?;
        let (reached, promoted) = (self.fail_over(rng).await?, self.cursors().await?);
        let mut stuck = Vec::new();
        let recovery = until("every observer gets past the failover", async || {
            let mut cursors = self.cursors().await?;
            cursors.retain(|name, cursor| Some(&*cursor) <= reached.get(name).max(promoted.get(name)));
            stuck = Vec::from_iter(cursors);
            Ok(stuck.is_empty())
        });
        let outcome = tokio::time::timeout(RECOVERY, recovery).await;
        outcome.with_context(|| format!("after a failover these cursors stand still: {stuck:?}"))??;

        let after = self.snapshot_workers().await?;
        ensure!(
            before.iter().zip(&after).all(|(was, is)| was.process == is.process),
            "a worker did not outlast the failover"
        );
        println!("After a failover that lost commits, every observer went on without a restart.");
        Ok(())
    }

    /// Crashes the server while it answers commits before it has written them. That loses only the last page of
    /// its write-ahead log, which may hold no event.
    pub(super) async fn crash_unflushed(&self, rng: &mut Rng) -> Result<()> {
        let Server { postgres, link } = &mut *self.server()?.lock().await;
        let pool = postgres.connect().await?;
        let safe_head = head(&pool).await?;
        Pg::script(&pool, "ALTER SYSTEM SET synchronous_commit = off").await?;
        Pg::script(&pool, "ALTER SYSTEM SET wal_writer_delay = '10s'").await?;
        Pg::script(&pool, "SELECT pg_reload_conf()").await?;
        self.until_more_writes(rng.u64(1..10)).await?;

        link.down(async {
            let before = events_after(&pool, safe_head).await?;
            // The settings are not reloaded, so this reset takes effect only at the restart.
            Pg::script(&pool, "ALTER SYSTEM RESET ALL").await?;
            postgres.restart("QUIT").await?;
            self.record_loss(postgres, safe_head, before).await.map(drop)
        })
        .await
    }

    /// Records what the server holds now. No process may have reached it since it lost the commits.
    async fn record_loss(&self, server: &Postgres, safe_head: i64, before: Vec<String>) -> Result<Loss> {
        let pool = server.connect().await?;
        let loss = Loss { before, after: events_after(&pool, safe_head).await? };
        Record::open(&self.folder)?.add(&loss)?;
        Record::open(&self.folder)?.add(&Reading::AfterLoss(witnesses::count_models(&pool).await?))?;
        Ok(loss)
    }

    async fn cursors(&self) -> Result<Cursors> {
        let mut cursors = Cursors::new();
        until("the status can be read", async || {
            let Ok(status) = self.ensue.operator().status().await else { return Ok(false) };
            cursors.extend(status.observers.into_iter().map(|observer| (observer.name, observer.cursor)));
            Ok(true)
        })
        .await?;
        Ok(cursors)
    }
}

async fn head(pool: &PgPool) -> Result<i64> {
    let rows =
        Pg::rows(pool, ["coalesce(max(position), 0)"], "ensue._events WHERE sequence = 'main'").await?;
    Ok(rows[0][0].parse()?)
}

/// Returns the ids of the events that may be lost: those past `safe_head`, and those with no position yet.
async fn events_after(pool: &PgPool, safe_head: i64) -> Result<Vec<String>> {
    let from =
        format!("ensue._events WHERE sequence = 'main' AND (position > {safe_head} OR position IS NULL)");
    Ok(Pg::rows(pool, ["id"], &from).await?.into_flattened())
}
