//! Starts afresh from what the database has, after it may have gone back in time: in a failover, a restore, or a
//! crash that lost commits.
//!
//! All that a lane has in memory may then be wrong, and its positions may be given to other events. So every lease is
//! revoked. Whatever is stored in the database went back in time together, and needs no repair. Each feature makes up
//! for what it keeps elsewhere.

use crate::{
    Result,
    db::{Dialect, history},
    log::numbering::LogHeads,
    runtime::{
        Engine, lanes,
        registry::{observers, presence},
    },
};

/// Whether the database may have lost commits, judging by the latest poll and the one before.
pub(super) fn is_needed(before: Option<&LogHeads>, latest: &LogHeads) -> bool {
    latest.server.is_none()
        || before.is_some_and(|before| before.server != latest.server || latest.is_behind(before))
}

/// Revokes every lease unless another worker has done so for this loss, puts back the wants that this process has seen,
/// and lets each feature recover.
pub(super) async fn recover(engine: &Engine, before: Option<&LogHeads>, latest: &LogHeads) -> Result<()> {
    // Only a change of PostgreSQL's server is recorded where all workers can see it. This worker may be the only one
    // that has seen any other loss.
    let has_seen_loss = engine.store.dialect() == Dialect::Sqlite
        || before.is_some_and(|before| before.server == latest.server);
    let mut transaction = engine.store.begin().await?;
    let conn = &mut transaction;
    observers::raise_revision(conn).await?;
    // After a change of PostgreSQL's server, the first worker to notice revokes the leases for all.
    let is_first = history::accept_server(conn).await? || has_seen_loss;
    if is_first {
        lanes::revoke_all(conn).await?;
    }
    engine.seen_wants.restore(conn).await?;
    for feature in Vec::from_iter(engine.program.features()) {
        feature.recover(conn, is_first).await?;
    }
    transaction.commit().await?;
    history::forget(&engine.store.connect().await?);
    engine.note_change();
    presence::renew_now(engine);
    tracing::warn!(
        "the database has restarted or gone back in time, so each lane starts again from its last checkpoint there"
    );
    Ok(())
}
