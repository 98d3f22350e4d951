//! Makes sure that a run which has outlived its time-out commits nothing afterwards.
//!
//! A receipt cannot do that alone. The run may live on in the client, and open its transaction only when its retry has
//! finished and the retry's receipt has been deleted. So the run is recorded as revoked before it counts as failed, and
//! the opening statement refuses a revoked run.

use std::time::Duration;

use ensue_model::Mode;

use crate::{
    Result,
    client::ClientLink,
    db::Sql,
    runtime::{LaneContext, queue::receipts},
};

/// Revokes a run. Returns whether it had committed already.
pub(super) async fn revoke(context: &LaneContext, link: &ClientLink, run: u64, serial: i64) -> Result<bool> {
    loop {
        match try_to_revoke(context, link, run, serial).await {
            Err(error) if error.is_transient() => context.engine.errors.report("revoking a run", &error),
            outcome => return outcome,
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

async fn try_to_revoke(context: &LaneContext, link: &ClientLink, run: u64, serial: i64) -> Result<bool> {
    let mut transaction = context.engine.store.begin_under_lease(context.lease).await?;
    // Writing the run's receipt waits for its transaction, if that is open, and shows whether it has committed.
    let has_committed = !receipts::add(&mut transaction, context.track.id, &[serial], Mode::Async).await?;
    if !has_committed {
        receipts::remove(&mut transaction, context.track.id, &[serial]).await?;
    }
    let delete_spent = Sql::new(
        "DELETE FROM ensue._revoked_runs WHERE (lane = {lane} AND run < {oldest})
            OR (lane, lease) NOT IN (SELECT id, lease FROM ensue._lanes)",
    );
    let oldest = link.oldest_unfinished().unwrap_or(run) as i64;
    delete_spent.bind("lane", context.lease.lane).bind("oldest", oldest).execute(&mut transaction).await?;
    let add =
        Sql::new("INSERT INTO ensue._revoked_runs VALUES ({lane}, {lease}, {run}) ON CONFLICT DO NOTHING");
    add.lease(context.lease).bind("run", run as i64).execute(&mut transaction).await?;
    transaction.commit().await.map(|()| has_committed)
}
