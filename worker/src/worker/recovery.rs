//! Starts afresh from what the database has, after it may have gone back in time: in a failover, a restore, or a
//! crash that lost commits.
//!
//! All that a lane has in memory may then be wrong, and its positions may be given to other events. So every lease is
//! revoked. Whatever is in the database went back with it, but a sink outside did not, and gets every model again.

use ensue_model::Kind;

use crate::{
    Result,
    engine::{Engine, presence},
    sink,
    store::{Dialect, copies, hashes, history, lanes, numbering::Pulse, observers},
};

/// Compares a poll with the one before.
pub(super) fn is_needed(before: Option<&Pulse>, latest: &Pulse) -> bool {
    latest.server.is_none()
        || before.is_some_and(|before| before.server != latest.server || latest.is_behind(before))
}

pub(super) async fn recover(engine: &Engine, before: Option<&Pulse>, latest: &Pulse) -> Result<()> {
    // Only a change of PostgreSQL's server is on record for all workers. Any other loss this one alone may have seen.
    let has_seen_loss = engine.store.dialect() == Dialect::Sqlite
        || before.is_some_and(|before| before.server == latest.server);
    let mut transaction = engine.store.begin().await?;
    let conn = &mut transaction;
    observers::revise(conn).await?;
    // On PostgreSQL the first worker to notice does this for all.
    let is_first = history::accept_server(conn).await? || has_seen_loss;
    if is_first {
        lanes::revoke_all(conn).await?;
    }
    engine.seen_wants.restore(conn).await?;
    for registered in observers::all(conn).await? {
        let (name, track) = (&registered.declared.name, registered.live_track);
        let mirror = engine.program.mirrors.iter().find(|mirror| mirror.name == *name);
        let added = mirror.map(|mirror| mirror.added_keys()).unwrap_or_default();
        if registered.declared.kind != Kind::Sink
            || sink::is_in_database(name)
            || !is_first && added.is_empty()
        {
            continue;
        }
        copies::start_again(conn, track).await?;
        // The database may have lost all record of these, and the sink must then be told to delete them.
        hashes::put(conn, track, &added.into_iter().map(|key| (key, hashes::UNKNOWN)).collect()).await?;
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
