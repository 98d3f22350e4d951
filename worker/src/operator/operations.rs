//! Reports how far retries and discards have come.

use ensue_model::{Kind, Operation, Remedy};

use crate::{
    Error, Operator, Result,
    db::Conn,
    runtime::{
        journal::operations,
        operator::{MAX_PAGE, find_in},
        registry::observers,
        tracks,
        worker::workers,
    },
    sink::queries::unsent,
};

impl Operator {
    /// Returns how far a retry or a discard has come. The latest 1,000 operations are kept.
    pub async fn operation(&self, id: i64) -> Result<Operation> {
        operation(&mut self.engine.store.connect().await?, id).await
    }

    /// Returns the latest retries and discards, newest first.
    pub async fn operations(&self, limit: u32) -> Result<Vec<Operation>> {
        latest(&mut self.engine.store.connect().await?, i64::MAX, limit.min(MAX_PAGE)).await
    }
}

pub(super) async fn operation(conn: &mut Conn<'_>, id: i64) -> Result<Operation> {
    let found = latest(conn, id, 1).await?.pop().filter(|operation| operation.id == id);
    found.ok_or_else(|| Error::NotFound(format!("there is no operation {id}")))
}

async fn latest(conn: &mut Conn<'_>, from: i64, limit: u32) -> Result<Vec<Operation>> {
    let mut all = operations::latest(conn, from, limit).await?;
    let (registered, tracks) = (observers::all(conn).await?, tracks::all(conn).await?);
    let workers = workers::alive(conn).await?;
    for operation in &mut all {
        let is_retry = operation.remedy == Remedy::Retry;
        let named = operation.filter.observer.as_deref();
        let unfinished = match named.and_then(|name| find_in(&registered, name, Some(Kind::Sink)).ok()) {
            // A sink's models are in no queue, so its retry is judged by what the sink still lacks.
            Some(sink) if is_retry => {
                let (waiting, refused) = unsent::count_since(conn, sink.live_track, operation.at).await?;
                operation.failed_again = refused.min(operation.total);
                let waiting = waiting.min(operation.total - operation.failed_again);
                operation.done = operation.total - operation.failed_again - waiting;
                vec![(sink.live_track, waiting)]
            }
            _ if operation.is_finished() => continue,
            _ => operations::unfinished(conn, operation.id).await?,
        };
        // A pause stops only a retry, since a paused lane still removes what is discarded.
        let is_moving = |id: i64| {
            tracks.iter().filter(|track| track.id == id).any(|track| {
                let is_paused =
                    track.paused || find_in(&registered, &track.observer, None).is_ok_and(|one| one.paused);
                !(is_retry && is_paused) && workers.iter().any(|worker| worker.can_run(track))
            })
        };
        operation.stopped =
            unfinished.into_iter().filter(|(track, _)| !is_moving(*track)).map(|(_, count)| count).sum();
    }
    Ok(all)
}
