//! Waits until an observer has finished the events of a publish.

use std::time::{Duration, Instant};

use ensue_model::Kind;

use super::token::PublishToken;
use crate::{
    Error, Operator, Result,
    db::{Conn, Rows, Sql},
    log::numbering,
    runtime::{
        Engine,
        operator::find,
        tracks::{self, Track},
    },
};

/// How far an observer has come with some events. The event that is furthest from finished decides.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Completion {
    Finished,
    Unfinished,
    InJournal,
    Uncommitted,
}

impl Operator {
    /// Waits until an observer has finished the events of a publish, as [`Ensue::wait_for`](crate::Ensue::wait_for)
    /// does.
    pub async fn wait_for(&self, observer: &str, token: &PublishToken, timeout: Duration) -> Result<()> {
        let began = Instant::now();
        let mut pause = Duration::from_millis(1);
        loop {
            let if_late = match of(&self.engine, observer, token).await? {
                Completion::Finished => return Ok(()),
                Completion::InJournal => return Err(Error::InJournal { observer: observer.to_owned() }),
                Completion::Unfinished => Error::NotYetHandled { observer: observer.to_owned() },
                Completion::Uncommitted => Error::NotCommitted,
            };
            let left = timeout.checked_sub(began.elapsed()).ok_or(if_late)?;
            tokio::time::sleep(pause.min(left)).await;
            pause = (pause * 2).min(Duration::from_millis(50));
        }
    }
}

async fn of(engine: &Engine, observer: &str, token: &PublishToken) -> Result<Completion> {
    let conn = &mut engine.store.connect().await?;
    let registered = find(conn, observer, None).await?;
    let kind = registered.declared.kind;
    if !engine.program.feature_of(kind).follows_log() || kind == Kind::Inbound {
        return Err(Error::Refused(format!(
            "the {} `{observer}` follows no published events, so it cannot be waited for",
            kind.noun()
        )));
    }
    let tracks = tracks::of(conn, observer).await?;
    let Some(track) = tracks.iter().find(|track| track.id == registered.live_track) else {
        return Ok(Completion::Unfinished);
    };
    if token.sequence != registered.declared.sequence {
        return Ok(Completion::Finished);
    }

    const NAMED: &str = "{given} g LEFT JOIN ensue._events e ON e.id = g.id AND e.source = g.source AND e.sequence = {sequence}";
    const BETWEEN: &str = "(
            SELECT min(n.position + 0) AS first, max(n.position + 0) AS last
            FROM {given} g CROSS JOIN ensue._events n WHERE n.id = g.id AND n.source = g.source AND n.sequence = {sequence}
        ) ends CROSS JOIN ensue._events e";
    const IS_BETWEEN: &str = "e.sequence = {sequence} AND e.position > ends.first AND e.position < ends.last";
    let named = on_track(conn, track, (NAMED, "TRUE"), token, token.events.len()).await?;
    if !token.is_range || matches!(named, Completion::InJournal | Completion::Uncommitted) {
        return Ok(named);
    }
    // The range's ends are committed by now, but a sync handler has finished them before they had positions.
    numbering::number_all(conn).await?;
    match on_track(conn, track, (BETWEEN, IS_BETWEEN), token, 2).await? {
        Completion::Finished => Ok(named),
        between => Ok(between),
    }
}

/// Returns how far a track has come with the events `e` that a table and a condition give. They may use the first
/// `count` of the token's events.
async fn on_track(
    conn: &mut Conn<'_>,
    track: &Track,
    (events, condition): (&'static str, &'static str),
    token: &PublishToken,
    count: usize,
) -> Result<Completion> {
    let named = || token.events.iter().take(count);
    let given = Rows::default()
        .texts("source", named().map(|(source, _)| source.as_str()))
        .texts("id", named().map(|(_, id)| id.as_str()));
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
        FROM {events}
        LEFT JOIN ensue._receipts r ON r.track = {track} AND r.serial = e.serial
        LEFT JOIN ensue._queue q ON q.track = {track} AND q.position = e.position
        WHERE {condition}",
    );
    let worst = worst.nested("events", events).nested("condition", condition).rows("given", given);
    let worst = worst.bind("track", track.id).bind("sequence", &token.sequence).filter(&track.events);
    Ok(match worst.one(conn, |row| row.maybe::<u32>()).await? {
        None | Some(0) => Completion::Finished,
        Some(1) => Completion::Unfinished,
        Some(2) => Completion::InJournal,
        Some(_) => Completion::Uncommitted,
    })
}
