//! Removes all that is stored for a name.

use ensue_model::{AuditAction, Kind};

use crate::{
    Error, Operator, Result,
    runtime::{
        history,
        operator::{audit, find_in},
        queue::counts,
        registry::{
            observers::{self, Registered},
            processes,
        },
        tracks::{self, TrackRole},
        worker::workers,
    },
};

impl Operator {
    /// Removes all that is stored for an observer, poller or sink that no worker has any more: its cursor, its
    /// queue and its journal, and a reducer's models, view and sinks. The events stay, and so does what a sink holds.
    ///
    /// To forget a guard lifts it, and deletes the timers that it has refused.
    pub async fn forget(&self, name: &str) -> Result<()> {
        let mut action = self.begin().await?;
        let conn = &mut action.conn;
        let (all, workers) = (observers::all(conn).await?, workers::alive(conn).await?);
        let dependents = all.iter().filter(|other| other.declared.details.parent.as_deref() == Some(name));
        let (queues, mut own) = (counts::by_track(conn).await?, tracks::all(conn).await?);
        own.retain(|track| {
            track.observer == name || dependents.clone().any(|other| other.declared.name == track.observer)
        });
        let mut live = processes::alive(conn).await?.into_iter().flat_map(|process| process.names);
        // A guard runs in publishers too, and so does the firing that fills its journal of timers.
        let details = &find_in(&all, name, None)?.declared.details;
        let guard = details.parent.as_deref().unwrap_or(name);
        if all.iter().any(|one| one.declared.name == guard && one.declared.details.guard.is_some())
            && live.any(|one| one.name == name)
        {
            return Err(Error::Refused(format!(
                "a process that has `{guard}` is alive, or was a few seconds ago; deploy without it, and then forget it"
            )));
        }
        let journals =
            own.iter().filter(|track| !matches!(track.role, TrackRole::Retired | TrackRole::Dropped));
        let failed = journals.filter_map(|track| queues.get(&track.id)).map(|queue| queue.failed).sum();
        self.check_count(failed, "failed message")?;

        for Registered { declared, .. } in [find_in(&all, name, None)?].into_iter().chain(dependents) {
            if workers.iter().any(|worker| worker.has(&declared.name)) {
                return Err(Error::Refused(format!(
                    "a live worker has `{name}`; deploy without it, and then forget it"
                )));
            }
            let ids = Vec::from_iter(tracks::of(conn, &declared.name).await?.iter().map(|track| track.id));
            for &track in &ids {
                tracks::delete(conn, track).await?;
            }
            self.engine.program.feature_of(declared.kind).forget(conn, &declared.name, &ids).await?;
            observers::delete(conn, &declared.name).await?;
            history::forget(conn, &declared.name).await?;
            // An erasure reads from the audit which sinks have left copies behind.
            if declared.kind == Kind::Sink && declared.name != name {
                let what = format!("forgot {}", declared.name);
                audit::add(conn, &self.who, AuditAction::Forgotten, Some(&declared.name), &what).await?;
            }
        }
        action.commit(AuditAction::Forgotten, name, format!("forgot {name}")).await
    }
}
