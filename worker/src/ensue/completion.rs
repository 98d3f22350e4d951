//! Tells whether an observer has finished the events of a publish.

use super::Published;
use crate::{
    PublishedEvent, Result,
    db::{Conn, Rows, Sql},
    filter::Filter,
    runtime::{Engine, operator::find, tracks},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Completion {
    Finished,
    Unfinished,
    InJournal,
    Uncommitted,
}

pub(super) async fn of(engine: &Engine, observer: &str, published: &Published) -> Result<Completion> {
    let conn = &mut engine.store.connect().await?;
    let registered = find(conn, observer, None).await?;
    let tracks = tracks::of(conn, observer).await?;
    let Some(track) = tracks.iter().find(|track| track.id == registered.live_track) else {
        return Ok(Completion::Unfinished);
    };
    let events: Vec<_> =
        published.events.iter().filter(|event| event.sequence == registered.declared.sequence).collect();
    on_track(conn, track.id, &track.events, &events).await
}

/// Returns how far a track has come with some published events. The event that is furthest from finished decides.
async fn on_track(
    conn: &mut Conn<'_>,
    track: i64,
    filter: &Filter,
    events: &[&PublishedEvent],
) -> Result<Completion> {
    let given = Rows::default()
        .texts("sequence", events.iter().map(|event| event.sequence.as_str()))
        .texts("source", events.iter().map(|event| event.source.as_str()))
        .texts("id", events.iter().map(|event| event.id.as_str()));
    // The query checks that the track is still live, because a generation that has just been swapped out may still fold
    // an event that the hot one lacks.
    let worst = Sql::new(
        "SELECT max(CASE
            WHEN e.serial IS NULL THEN 3
            WHEN NOT EXISTS (SELECT 1 FROM ensue._tracks WHERE id = {track} AND role = 'live') THEN 1
            WHEN r.serial IS NOT NULL THEN 0
            WHEN q.state = 'failed' AND q.class <> 'undeployed' THEN 2
            WHEN q.state IS NOT NULL THEN 1
            WHEN NOT {filter} OR e.position <= (SELECT min(cursor) FROM ensue._lanes WHERE track = {track}) THEN 0
            ELSE 1
        END)
        FROM {given} g
        LEFT JOIN ensue._events e ON e.id = g.id AND e.source = g.source AND e.sequence = g.sequence
        LEFT JOIN ensue._receipts r ON r.track = {track} AND r.serial = e.serial
        LEFT JOIN ensue._queue q ON q.track = {track} AND q.position = e.position",
    );
    let worst = worst.bind("track", track).filter(filter).rows("given", given);
    Ok(match worst.one(conn, |row| row.maybe::<u32>()).await? {
        None | Some(0) => Completion::Finished,
        Some(1) => Completion::Unfinished,
        Some(2) => Completion::InJournal,
        Some(_) => Completion::Uncommitted,
    })
}
