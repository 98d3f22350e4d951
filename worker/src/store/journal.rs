//! The operator's view of failed messages.

use ensue_model::{Attempt, FailedMessage, FailureClass, JournalFilter, Kind};

use super::{Conn, Sql};
use crate::{Result, filter::Filter};

const PREVIEW_CHARS: i64 = 2000;
const ATTEMPTS_SHOWN: u32 = 50;

/// Selects from the failed messages that match. A retired generation's are of no use to anyone.
macro_rules! matching {
    ($before:literal, $after:literal) => {
        concat!(
            $before,
            " FROM ensue._queue q
            CROSS JOIN ensue._tracks t CROSS JOIN ensue._observers o CROSS JOIN ensue._events e
            WHERE q.state = 'failed' AND t.id = q.track AND t.role NOT IN ('retired', 'dropped')
                AND o.name = t.observer AND e.sequence = o.sequence AND e.position = q.position AND {filter}
                AND ({observer} IS NULL OR o.name = {observer})
                AND q.id BETWEEN coalesce({id}, 0) AND coalesce({id}, 9223372036854775807)
                AND ({key} IS NULL OR q.key = {key})
                AND ({class} IS NULL OR {class} = (
                    SELECT class FROM ensue._attempts a WHERE a.track = q.track AND a.position = q.position
                    ORDER BY a.id DESC LIMIT 1
                )) ",
            $after
        )
    };
}

/// Newest first.
pub(crate) async fn list(
    conn: &mut Conn<'_>,
    filter: &JournalFilter,
    before: Option<i64>,
    limit: u32,
) -> Result<Vec<FailedMessage>> {
    let found = Sql::new(matching!(
        "SELECT q.track, o.kind, t.generation, q.id, o.name, q.position, q.key, e.id, e.type,
            substr(e.data, 1, CAST({preview} AS integer)), coalesce(length(e.data) > {preview}, FALSE),
            (SELECT count(*) FROM ensue._queue h
            WHERE h.track = q.track AND h.key = q.key AND h.position > q.position)",
        "AND q.id < {before} ORDER BY q.id DESC LIMIT {limit}"
    ))
    .matching(filter, &types(filter))
    .bind("preview", PREVIEW_CHARS)
    .bind("before", before.unwrap_or(i64::MAX))
    .bind("limit", limit)
    .all(conn, |row| {
        let (track, kind, generation) = (row.get::<i64>()?, row.get::<Kind>()?, row.get()?);
        let message = FailedMessage {
            generation: (kind == Kind::Reducer).then_some(generation),
            id: row.get()?,
            observer: row.get()?,
            position: row.get()?,
            key: row.maybe()?,
            event_id: row.get()?,
            event_type: row.get()?,
            data: row.maybe()?,
            data_cut: row.get()?,
            held: row.get()?,
            attempts: Vec::new(),
        };
        Ok((track, message))
    })
    .await?;

    let mut messages = Vec::with_capacity(found.len());
    for (track, message) in found {
        messages.push(FailedMessage { attempts: attempts(conn, track, message.position).await?, ..message });
    }
    Ok(messages)
}

/// Makes the matching messages due, with a fresh allowance of attempts.
pub(crate) async fn retry(conn: &mut Conn<'_>, filter: &JournalFilter) -> Result<u64> {
    hand_to_lane(conn, filter, "waiting").await
}

/// Marks the matching messages. Their lanes remove them, since only a lane can free what is held behind.
pub(crate) async fn discard(conn: &mut Conn<'_>, filter: &JournalFilter) -> Result<u64> {
    hand_to_lane(conn, filter, "discarded").await
}

async fn hand_to_lane(conn: &mut Conn<'_>, filter: &JournalFilter, state: &str) -> Result<u64> {
    Sql::new(matching!(
        "UPDATE ensue._queue SET state = {state}, attempts = 0, due_at = {now}
        WHERE state = 'failed' AND id IN (SELECT q.id",
        ")"
    ))
    .matching(filter, &types(filter))
    .bind("state", state)
    .execute(conn)
    .await
}

async fn attempts(conn: &mut Conn<'_>, track: i64, position: i64) -> Result<Vec<Attempt>> {
    let mut attempts = Sql::new(
        "SELECT at, micros, class, message, status, answer FROM ensue._attempts
        WHERE track = {track} AND position = {position} ORDER BY id DESC LIMIT {limit}",
    )
    .bind("track", track)
    .bind("position", position)
    .bind("limit", ATTEMPTS_SHOWN)
    .all(conn, |row| {
        Ok(Attempt {
            at: row.get()?,
            micros: row.get()?,
            class: row.get()?,
            message: row.get()?,
            status: row.maybe()?,
            answer: row.maybe()?,
        })
    })
    .await?;
    attempts.reverse();
    Ok(attempts)
}

fn types(filter: &JournalFilter) -> Filter {
    filter.event_type.as_ref().map_or_else(Filter::all, |pattern| Filter::new([pattern]))
}

impl<'a> Sql<'a> {
    fn matching(self, filter: &'a JournalFilter, types: &'a Filter) -> Self {
        self.filter(types)
            .bind("observer", filter.observer.as_deref())
            .bind("id", filter.id)
            .bind("key", filter.key.as_deref())
            .bind("class", filter.class.map(FailureClass::as_str))
    }
}
