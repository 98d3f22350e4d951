//! The SQL for undeployed messages, whose events only another release wants. They wait in the journal, under a class of
//! their own.

use std::collections::HashMap;

use crate::{
    Result,
    db::{Conn, Sql},
    filter::Filter,
    runtime::lanes::Share,
};

/// The SQL test of whether a retry may make the failed message `q` due. An undeployed message may be behind others of
/// its key, and would then run out of turn. It needs no retry, since a lane that has its code resumes it.
pub(crate) const MAY_BE_RETRIED: &str = "(q.class <> 'undeployed' OR (
    SELECT TRUE FROM ensue._queue f WHERE f.track = q.track AND f.key = q.key AND f.position < q.position LIMIT 1
) IS NULL)";

/// A subquery that is true if the message `e` is behind another of its key, and otherwise NULL.
const IS_BEHIND_ANOTHER: &str = "(SELECT TRUE FROM ensue._queue q WHERE q.track = e.track AND q.key = e.key AND q.position < e.position LIMIT 1)";

/// Returns, for each track, the event types of its undeployed messages, each with their count.
pub(crate) async fn by_track(conn: &mut Conn<'_>) -> Result<HashMap<i64, Vec<(String, u64)>>> {
    let counts = Sql::new(
        "SELECT track, type, CAST(sum(count) AS bigint) FROM ensue._counts WHERE class = 'undeployed'
        GROUP BY track, type HAVING sum(count) > 0 ORDER BY type",
    );
    let mut tracks = HashMap::<_, Vec<_>>::new();
    for (track, count) in counts.all(conn, |row| Ok((row.get()?, (row.get()?, row.get()?)))).await? {
        tracks.entry(track).or_default().push(count);
    }
    Ok(tracks)
}

/// Returns, for each lane, the event types of the undeployed messages that are the first of their key.
pub(crate) async fn by_lane(conn: &mut Conn<'_>) -> Result<HashMap<i64, Vec<String>>> {
    let types = Sql::new(
        "SELECT DISTINCT l.id, e.type FROM ensue._queue e
        JOIN ensue._lanes l ON l.track = e.track AND e.hash % l.out_of = l.number
        WHERE e.state = 'failed' AND e.class = 'undeployed' AND {earlier} IS NULL",
    );
    let mut lanes = HashMap::<_, Vec<_>>::new();
    for (lane, event_type) in types
        .nested("earlier", IS_BEHIND_ANOTHER)
        .all_by_index(conn, |row| Ok((row.get()?, row.get()?)))
        .await?
    {
        lanes.entry(lane).or_default().push(event_type);
    }
    Ok(lanes)
}

/// Hands undeployed messages back to a lane: those that its worker has the code for, which are in `own`, and those that
/// are no longer `wanted` but still hold a key, so that the lane can free that key. A message that is behind another of
/// its key becomes held, as any other would.
pub(crate) async fn resume(
    conn: &mut Conn<'_>,
    (track, share): (i64, Share),
    own: &Filter,
    wanted: &Filter,
) -> Result<()> {
    Sql::new(
        "UPDATE ensue._queue AS e SET attempts = 0, state = CASE WHEN {earlier} THEN 'held' ELSE 'waiting' END,
            due_at = CASE WHEN {earlier} IS NULL THEN {now} END
        WHERE state = 'failed' AND track = {track} AND hash % {out_of} = {number} AND class = 'undeployed'
            AND ({own} OR key IS NOT NULL AND NOT {wanted})",
    )
    .lane(track, share)
    .nested("earlier", IS_BEHIND_ANOTHER)
    .filter_as("own", own)
    .filter_as("wanted", wanted)
    .execute(conn)
    .await
    .map(drop)
}
