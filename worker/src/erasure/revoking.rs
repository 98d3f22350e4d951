//! Takes from their workers the lanes that may have an event's old data in memory.
//!
//! A lane whose cursor has passed an event, and which has no queue row for it, will never touch it again. So an erasure
//! of old events disturbs no lane.

use std::time::{Duration, Instant};

use super::{messages, rewriting::Rewrite};
use crate::{
    Result,
    db::Conn,
    erasing::ErasureOutcome,
    runtime::{
        Engine, OtherSelector, keyings,
        lanes::{self, Lane},
        observer::keying,
        registry::observers,
        tracks::Track,
        worker::workers,
    },
};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// The lanes that have been revoked, each as its id and the worker that had it.
#[derive(Default)]
pub(super) struct Revoked(Vec<(i64, String)>);

impl Revoked {
    /// Revokes the lanes of those `tracks` that have not finished with the batch's events.
    pub(super) async fn revoke(
        &mut self,
        engine: &Engine,
        conn: &mut Conn<'_>,
        tracks: &[Track],
        batch: &[Rewrite],
    ) -> Result<ErasureOutcome> {
        // Cursors are read before queues, so that an event is not missed if a checkpoint moves it into a queue meanwhile.
        let all = lanes::all(conn).await?;
        let queued = messages::queued(conn, tracks, batch).await?;
        let mut revoked = Vec::new();
        for track in tracks {
            let taken =
                Vec::from_iter(batch.iter().filter(|one| track.events.matches(one.before.meta.event_type())));
            let last = taken.last().map_or(0, |one| one.before.position());
            let is_behind = all.iter().any(|lane| lane.track == track.id && lane.cursor < last);
            if !is_behind && queued.iter().all(|row| row.track != track.id) {
                continue;
            }
            lanes::evict(conn, track.id).await?;
            let own = lanes::lock(conn, track.id).await?;
            if may_change_lanes(engine, conn, (track, &own), &taken).await? {
                let name = &track.observer;
                return Ok(ErasureOutcome::Waits(format!(
                    "it may change the key of an event that only some lanes of `{name}` have passed, and waits for the rest"
                )));
            }
            for lane in own {
                let Some(worker) = lane.worker.clone() else { continue };
                lanes::revoke(conn, &lane).await?;
                revoked.push((lane.lease.lane, worker));
            }
        }
        if !revoked.is_empty() {
            observers::raise_revision(conn).await?;
        }
        self.0.extend(revoked);
        Ok(ErasureOutcome::Done)
    }

    /// Waits until each worker has let go of what it had in memory, which shows in its lane being taken again. Until then
    /// it could still send the old data. One that has not done so within a lease counts as gone.
    pub(super) async fn wait_until_noticed(mut self, engine: &Engine) -> Result<()> {
        let began = Instant::now();
        while !self.0.is_empty() && began.elapsed() < engine.settings.lease {
            tokio::time::sleep(POLL_INTERVAL).await;
            let conn = &mut engine.store.connect().await?;
            let (lanes, alive) = (lanes::all(conn).await?, workers::alive(conn).await?);
            self.0.retain(|(id, worker)| {
                lanes.iter().any(|lane| lane.lease.lane == *id && lane.worker.is_none())
                    && alive.iter().any(|one| one.id == *worker)
            });
        }
        Ok(())
    }
}

/// Whether an event could move between a lane that has passed it and one that has not. It would be lost, or run twice.
async fn may_change_lanes(
    engine: &Engine,
    conn: &mut Conn<'_>,
    (track, lanes): (&Track, &[Lane]),
    events: &[&Rewrite],
) -> Result<bool> {
    let is_passed_by_some = |one: &&&Rewrite| {
        (1..lanes.len()).contains(&lanes.iter().filter(|lane| lane.cursor >= one.before.position()).count())
    };
    let exposed =
        Vec::from_iter(events.iter().filter(is_passed_by_some).filter(|one| !one.after.is_wholly_erased()));
    if exposed.is_empty() {
        return Ok(false);
    }
    let stored = keyings::all(conn).await?.remove(&track.id);
    Ok(
        match engine
            .program
            .code_for(track)
            .filter(|code| stored.as_ref().is_none_or(|own| *own == code.keying()))
        {
            Some(code) => exposed.iter().any(|one| {
                let [before, after] = [&one.before, &one.after]
                    .map(|event| code.message(event.clone(), &OtherSelector::Same).key);
                before != after
            }),
            None => stored.is_none_or(|keying| keying::reads_data(&keying)),
        },
    )
}
