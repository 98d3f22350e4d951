//! Ends a backfill before it has covered its range.

use std::time::Instant;

use ensue_model::AuditAction;

use super::{PROGRESS_INTERVAL, plan, queries};
use crate::{
    Error, Operator, Result,
    db::Conn,
    runtime::{
        lanes,
        operator::find,
        queue::checkpoint,
        tracks::{self, Track, TrackRole},
        worker::{LAST_CHECKPOINTS_TIMEOUT, workers},
    },
};

impl Operator {
    /// Ends an unfinished backfill where it stands. Its running events first get the drain timeout to finish, as at a
    /// stop. What it has done stays done. The messages that wait for another attempt go to the journal, so that nothing
    /// more is run unless an operator asks.
    pub async fn cancel_backfill(&self, observer: &str) -> Result<()> {
        let (began, time_limit) =
            (Instant::now(), self.engine.settings.drain_timeout + LAST_CHECKPOINTS_TIMEOUT);
        loop {
            let mut action = self.begin().await?;
            let conn = &mut action.conn;
            let sequence = find(conn, observer, None).await?.declared.sequence;
            let track = self.unfinished_backfill(conn, observer).await?;
            if began.elapsed() > time_limit || !is_being_run(conn, track.id).await? {
                let position = cut_short(conn, &sequence, track.id).await?;
                let what = format!("cancelled a backfill of {observer} at position {position}");
                return action.commit(AuditAction::BackfillCancelled, observer, what).await;
            }
            // Only the backfill's worker knows which events it has finished. Holding the track makes that worker give
            // up the lane, and it records those events as it does so.
            if track.held {
                drop(action);
            } else {
                tracks::hold(conn, track.id, time_limit).await?;
                action.commit_unrecorded().await?;
            }
            tokio::time::sleep(PROGRESS_INTERVAL).await;
        }
    }

    async fn unfinished_backfill(&self, conn: &mut Conn<'_>, observer: &str) -> Result<Track> {
        let track =
            tracks::of(conn, observer).await?.into_iter().find(|track| track.role == TrackRole::Backfilling);
        let records = queries::all(conn).await?;
        let number = track.as_ref().map(|track| queries::number(&records, track));
        plan::check_is_unfinished(self, observer, number)?;
        track.ok_or_else(|| Error::Refused(format!("`{observer}` has no unfinished backfill")))
    }
}

/// Whether a live worker holds the track's lane.
async fn is_being_run(conn: &mut Conn<'_>, track: i64) -> Result<bool> {
    let holder =
        lanes::all(conn).await?.into_iter().find(|lane| lane.track == track).and_then(|lane| lane.worker);
    Ok(workers::alive(conn).await?.iter().any(|worker| Some(&worker.id) == holder.as_ref()))
}

/// Ends a backfill's track at its cursor, and sends its unfinished messages to the journal. Returns the position at
/// which the backfill now ends.
async fn cut_short(conn: &mut Conn<'_>, sequence: &str, track: i64) -> Result<i64> {
    lanes::evict(conn, track).await?;
    let lane = lanes::lock_single(conn, track).await?;
    lanes::revoke(conn, &lane).await?;
    tracks::cut_short(conn, track, lane.cursor).await?;
    queries::end(conn, track, true).await?;
    checkpoint::fail_unfinished(conn, sequence, track, "its backfill was cancelled").await?;
    Ok(lane.cursor)
}
