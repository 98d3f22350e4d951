//! The right to work on an erasure, which one process has at a time.
//!
//! Each of an erasure's transactions raises the count of commits in its row, and goes ahead only if it finds the count
//! that it expects. So a process that another has taken over from commits nothing. Nor does one whose earlier commits
//! the database has lost, and whose memory is therefore ahead of the tables.

use std::sync::Arc;

use super::rows::{ErasureProgress, Plan};
use crate::{
    Error, Result,
    db::{Conn, Sql},
    names::excerpt,
    runtime::{Engine, tracks},
};

const RENEWALS_PER_LEASE: u32 = 4;

pub(crate) struct Hold {
    pub(crate) engine: Arc<Engine>,
    pub(crate) erasure: i64,
    pub(crate) who: String,
    pub(crate) progress: ErasureProgress,
    commits: i64,
}

impl Hold {
    /// Takes an unfinished erasure, unless another process has it. It comes with its plan, if it still has one.
    pub(crate) async fn take(engine: &Arc<Engine>, erasure: i64) -> Result<Option<(Self, Option<Plan>)>> {
        let mut conn = engine.store.connect_to_write().await?;
        let sql = Sql::new(
            "UPDATE ensue._erasures SET commits = commits + 1, held_until = {real_now} + {lease}
            WHERE id = {erasure} AND finished_at IS NULL AND held_until < {real_now}
            RETURNING commits, who, coalesce(plan, 'null') AS plan, progress",
        );
        let taken =
            sql.bind("erasure", erasure).bind("lease", engine.settings.lease).first(&mut conn, |row| {
                let (who, progress, commits) =
                    (row.named("who")?, row.json_named("progress")?, row.named("commits")?);
                Ok((
                    Self { engine: engine.clone(), erasure, who, progress, commits },
                    row.json_named("plan")?,
                ))
            });
        let taken = taken.await?;
        conn.commit().await.map(|()| taken)
    }

    /// Keeps other processes from an erasure for as long as it is polled. This never returns.
    pub(crate) async fn keep(engine: &Engine, erasure: i64) {
        loop {
            tokio::time::sleep(engine.settings.lease / RENEWALS_PER_LEASE).await;
            let renew = async {
                let mut conn = engine.store.connect_to_write().await?;
                let sql = Sql::new(
                    "UPDATE ensue._erasures SET held_until = {real_now} + {lease} WHERE id = {erasure} AND held_until > 0",
                );
                sql.bind("erasure", erasure).bind("lease", engine.settings.lease).execute(&mut conn).await?;
                conn.commit().await
            };
            // If renewals keep failing, another process takes over, which is safe.
            let _ = renew.await;
        }
    }

    /// Begins one of the erasure's transactions. It takes turns with operators' actions, and so with other erasures.
    pub(crate) async fn begin(&self) -> Result<Conn<'static>> {
        let mut conn = self.engine.store.begin().await?;
        tracks::block_additions(&mut conn).await?;
        let sql = Sql::new(
            "UPDATE ensue._erasures SET commits = commits + 1 WHERE id = {erasure} AND commits = {commits}",
        );
        match sql.bind("erasure", self.erasure).bind("commits", self.commits).execute(&mut conn).await? {
            0 => Err(Error::LeaseLost),
            _ => Ok(conn),
        }
    }

    /// Commits such a transaction, together with the progress.
    pub(crate) async fn commit(&mut self, mut conn: Conn<'static>) -> Result<()> {
        Sql::new("UPDATE ensue._erasures SET progress = {progress}, advanced_at = {now}, waits_for = NULL WHERE id = {erasure}")
            .bind("erasure", self.erasure)
            .bind("progress", &serde_json::json!(self.progress).to_string())
            .execute(&mut conn)
            .await?;
        conn.commit().await?;
        self.commits += 1;
        Ok(())
    }

    /// Lets any process take the erasure, and records what it waits for.
    pub(crate) async fn release(self, waits_for: &str) -> Result<()> {
        let mut conn = self.engine.store.connect_to_write().await?;
        Sql::new(
            "UPDATE ensue._erasures SET held_until = 0, waits_for = {waits_for}
            WHERE id = {erasure} AND commits = {commits} AND finished_at IS NULL",
        )
        .bind("erasure", self.erasure)
        .bind("commits", self.commits)
        .bind("waits_for", &excerpt(waits_for, 1000))
        .execute(&mut conn)
        .await?;
        conn.commit().await
    }
}
