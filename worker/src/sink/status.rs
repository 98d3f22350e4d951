//! A sink's part of its reducer's status.

use ensue_model::{SinkStatus, record};

use super::queries::{copies, unsent};
use crate::{
    Result,
    db::Conn,
    runtime::{StatusSnapshot, registry::observers::Registered},
};

pub(super) async fn of(
    snapshot: &StatusSnapshot,
    conn: &mut Conn<'_>,
    sink: &Registered,
    hot: i64,
) -> Result<Option<SinkStatus>> {
    let (Some(track), Some(hot)) = (snapshot.track(sink.live_track), snapshot.track(hot)) else {
        return Ok(None);
    };
    let copies = copies::of(conn, track.id).await?;
    let copy = copies.iter().find(|copy| copy.source == hot.id);
    let (mut waiting, failed, refusal) = match copy {
        Some(copy) => unsent::count(conn, copy).await?,
        None => (0, 0, None),
    };
    if copy.is_none_or(|copy| copy.seeded_to.is_some()) {
        waiting = waiting.max(snapshot.tally(hot).models.unsigned_abs());
    }
    let shown = copies.iter().find(|copy| copy.shown).and_then(|copy| snapshot.track(copy.source));
    Ok(Some(record!(SinkStatus {
        name: sink.declared.name.clone(),
        paused: sink.paused,
        served: snapshot.is_served(track),
        generation: shown.map(|track| track.generation),
        waiting,
        waiting_since: copy.and_then(|copy| copy.oldest_unsent),
        failed,
        trouble: snapshot.trouble(track).or(refusal),
    })))
}
