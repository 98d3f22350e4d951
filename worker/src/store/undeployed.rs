//! Messages whose events only another release wants. They wait in the journal, under a class of their own.

use std::collections::HashMap;

use super::{Conn, Sql, lanes::Share};
use crate::{Result, filter::Filter};

/// By track, the types of such messages, each with their number.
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

/// Makes due those of a lane that its worker has the code for, and those that are no longer wanted and still hold a
/// key, so that the lane can free it.
pub(crate) async fn resume(
    conn: &mut Conn<'_>,
    (track, share): (i64, Share),
    own: &Filter,
    wanted: &Filter,
) -> Result<()> {
    Sql::new(
        "UPDATE ensue._queue AS e SET state = 'waiting', attempts = 0, due_at = {now}
        WHERE state = 'failed' AND track = {track} AND hash % {out_of} = {number} AND class = 'undeployed'
            AND ({own} OR key IS NOT NULL AND NOT {wanted})",
    )
    .lane(track, share)
    .filter_as("own", own)
    .filter_as("wanted", wanted)
    .execute(conn)
    .await
    .map(drop)
}
