//! Lists the workers, and the audit of what operators have done.

use ensue_model::{AuditEntry, AuditFilter, LaneStatus, WorkerStatus, record};

use crate::{
    Operator, Result,
    log::numbering,
    runtime::{
        lanes,
        operator::{MAX_PAGE, audit, find_in, refuse_nul},
        registry::observers,
        tracks::{self, TrackRole},
        worker::workers,
    },
};

impl Operator {
    /// Returns the live workers with their lanes, and then any workers that fell silent in the last day.
    pub async fn workers(&self) -> Result<Vec<WorkerStatus>> {
        let conn = &mut self.engine.store.connect().await?;
        let mut workers = workers::listed(conn).await?;
        let (registered, tracks) = (observers::all(conn).await?, tracks::all(conn).await?);
        let (lanes, heads) = (lanes::all(conn).await?, numbering::heads(conn).await?);
        for lane in lanes {
            let worker = workers.iter_mut().find(|worker| Some(&worker.id) == lane.worker.as_ref());
            let Some((worker, track)) = worker.zip(tracks.iter().find(|track| track.id == lane.track)) else {
                continue;
            };
            let Ok(observer) = find_in(&registered, &track.observer, None) else { continue };
            let kind = observer.declared.kind;
            let feature = self.engine.program.feature_of(kind);
            // A cursor in a private sequence says nothing of how far its owner is behind.
            let has_lag = feature.follows_log() && observer.declared.details.appends_to.is_none();
            let end = track.ends_at.or(heads.get(&observer.declared.sequence).copied()).unwrap_or(0);
            worker.lanes.push(record!(LaneStatus {
                name: track.observer.clone(),
                kind,
                generation: feature.has_generations().then_some(track.generation),
                backfill: matches!(track.role, TrackRole::Backfilling | TrackRole::Backfilled),
                number: lane.share.number as u32,
                out_of: lane.share.out_of as u32,
                behind: has_lag.then(|| (end - lane.cursor).max(0).unsigned_abs()),
            }));
        }
        workers.iter_mut().for_each(|worker| worker.lanes.sort_by(|a, b| a.name.cmp(&b.name)));
        Ok(workers)
    }

    /// Returns a page of what operators have done, newest first. For the next page, give the id of the last entry as
    /// `before`.
    pub async fn audit(
        &self,
        filter: &AuditFilter,
        before: Option<i64>,
        limit: u32,
    ) -> Result<Vec<AuditEntry>> {
        refuse_nul([filter.name.as_deref(), filter.by.as_deref()])?;
        let conn = &mut self.engine.store.connect().await?;
        audit::list(conn, filter, before.unwrap_or(i64::MAX), limit.min(MAX_PAGE)).await
    }
}
