//! What has come of one stream's events: its models and its failures.

use ensue_model::{JournalFilter, Kind, StreamModel, StreamStory, record};

use crate::{
    Error, Operator, RecordedEvent, Result,
    db::{Conn, Row, Sql},
    log::events,
    reducer::{ReducerCode, queries::models},
    runtime::{
        journal::{self, Selection},
        operator::refuse_nul,
        registry::observers,
        tracks::{self, Track},
    },
};

/// How many of the stream's latest events are asked for their reducers' keys, and how many for their failures.
const EVENTS_FOR_KEYS: i64 = 20;
const EVENTS_FOR_FAILURES: i64 = 500;

const MOST_KEYS_OF_A_REDUCER: usize = 5;
const MOST_FAILURES: u32 = 50;

impl Operator {
    /// Returns the models that a stream has had a part in, and its failed messages. [`events`](Self::events) and
    /// [`timers`](Self::timers) list its events and its timers.
    pub async fn stream(&self, sequence: &str, stream: &str) -> Result<StreamStory> {
        refuse_nul([Some(sequence), Some(stream)])?;
        let conn = &mut self.engine.store.connect().await?;
        let version = events::stream_version(conn, sequence, stream).await?;
        if version == 0 {
            return Err(Error::NotFound(format!("the sequence `{sequence}` has no stream `{stream}`")));
        }
        let latest = positions_after(conn, (sequence, stream), version - EVENTS_FOR_KEYS).await?;
        let latest = events::at(conn, sequence, latest).await?.events;
        let (tracks, mut found) = (tracks::all(conn).await?, Vec::new());
        for reducer in observers::all(conn).await? {
            let is_own = reducer.declared.kind == Kind::Reducer && reducer.declared.sequence == sequence;
            let Some(track) = tracks.iter().find(|track| is_own && track.id == reducer.live_track) else {
                continue;
            };
            for key in self.keys_of(track, stream, &latest) {
                let model = models::of_key(conn, &track.observer, &key).await?;
                found.extend(
                    model.map(|model| record!(StreamModel { reducer: track.observer.clone(), model })),
                );
            }
        }

        let mut ids = failed_after(conn, (sequence, stream), version - EVENTS_FOR_FAILURES).await?;
        let keyed =
            journal::candidates(conn, &JournalFilter::default().key(stream), None, MOST_FAILURES).await?;
        ids.extend(keyed.iter().filter(|one| one.sequence == sequence).map(|one| one.id));
        let (filter, page) = (JournalFilter::default().ids(ids), (None, MOST_FAILURES));
        let failed =
            journal::list(conn, &self.engine.program, Selection::Failed(&filter), page, journal::PREVIEW)
                .await?;
        Ok(record!(StreamStory { version, models: found, failed }))
    }

    /// Returns the stream's name, and then the keys that a reducer's code gives its events, from the latest back.
    fn keys_of(&self, track: &Track, stream: &str, events: &[RecordedEvent]) -> Vec<String> {
        let mut keys = vec![stream.to_owned()];
        let Some(code) = self.engine.program.code_for(track) else { return keys };
        let followed = events.iter().rev().filter(|event| code.filter.matches(event.meta.event_type()));
        for event in followed.filter_map(|event| code.selector.select(event).ok()?) {
            for key in ReducerCode::of(&code).fold.keys(&event).unwrap_or_default() {
                if keys.len() <= MOST_KEYS_OF_A_REDUCER && keys.iter().all(|known| *known != *key) {
                    keys.push(key.to_string());
                }
            }
        }
        keys
    }
}

const EVENTS_AFTER: &str = "SELECT position FROM ensue._events
    WHERE sequence = {sequence} AND stream = {stream} AND version > {version} AND position + 0 > 0";

async fn positions_after(
    conn: &mut Conn<'_>,
    (sequence, stream): (&str, &str),
    version: i64,
) -> Result<Vec<i64>> {
    let sql = Sql::new(EVENTS_AFTER).bind("sequence", sequence).bind("stream", stream);
    sql.bind("version", version).all(conn, Row::get).await
}

/// Returns the ids of the newest failed messages among a stream's events after a version.
async fn failed_after(
    conn: &mut Conn<'_>,
    (sequence, stream): (&str, &str),
    version: i64,
) -> Result<Vec<i64>> {
    Sql::new(
        "WITH own AS MATERIALIZED ({events}), troubled AS MATERIALIZED (
            SELECT t.id FROM ensue._tracks t JOIN ensue._observers o ON o.name = t.observer
            WHERE o.sequence = {sequence} AND (SELECT TRUE FROM ensue._queue q WHERE q.state = 'failed' AND q.track = t.id LIMIT 1)
        ), found AS MATERIALIZED (
            SELECT (
                SELECT q.id FROM ensue._queue q WHERE q.track = t.id AND q.position = own.position AND q.state || '' = 'failed'
            ) AS id FROM troubled t CROSS JOIN own
        )
        SELECT id FROM found WHERE id IS NOT NULL ORDER BY id DESC LIMIT {limit}",
    )
    .nested("events", EVENTS_AFTER)
    .bind("sequence", sequence)
    .bind("stream", stream)
    .bind("version", version)
    .bind("limit", MOST_FAILURES)
    .all_by_index(conn, Row::get)
    .await
}
