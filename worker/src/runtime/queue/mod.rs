//! The SQL with which a lane reads its queue.
//!
//! Only the first of a key's messages can run. The rest are held, or wait for another release. Only the lane's worker
//! adds or removes rows, except for an event that is [sent again](add_again). An operator changes only the rows that no worker has in memory: failed ones, and ones that no
//! lane has [claimed](crate::runtime::queue::claims).

pub(crate) mod backlog;
pub(crate) mod checkpoint;
pub(crate) mod claims;
pub(crate) mod counts;
pub(crate) mod receipts;
pub(crate) mod undeployed;

use std::{collections::HashSet, time::Duration};

use self::undeployed::MAY_BE_RETRIED;
use super::lanes::Share;
use crate::{
    Result,
    db::{Conn, Row, Rows, Sql},
    key::Key,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum RowState {
    Waiting,
    Running,
    Retrying(Duration),
    Held,
    Failed,
}

/// A message as it is stored in its queue row.
#[derive(Debug)]
pub(crate) struct Queued {
    pub(crate) position: i64,
    pub(crate) key: Option<Key>,
    pub(crate) attempts: u32,
    state: String,
    pub(crate) edits: u32,
}

impl Queued {
    pub(crate) fn is_discarded(&self) -> bool {
        self.state == "discarded"
    }
}

/// Returns up to `limit` messages that are due, in order of position. The first few messages that are held behind each
/// come too, up to `most_followers` in all.
///
/// `read` is the position up to which the lane has read the log. Rows beyond it are left for later.
pub(crate) async fn due(
    conn: &mut Conn<'_>,
    track: i64,
    share: Share,
    read: i64,
    (limit, most_followers): (u32, u32),
) -> Result<Vec<Queued>> {
    let mut due = Sql::new(
        "SELECT position, key, attempts, state, edits FROM ensue._queue
        WHERE track = {track} AND due_at <= {now} AND position <= {read} AND hash % {out_of} = {number}
        ORDER BY due_at LIMIT {limit}",
    )
    .lane(track, share)
    .bind("read", read)
    .bind("limit", limit)
    .all(conn, read_queued)
    .await?;

    // The messages behind an automatic retry are not loaded, since that retry may well fail again.
    let leaders: Vec<_> = due.iter().filter(|row| row.state == "waiting" && row.key.is_some()).collect();
    if let Some(each @ 1..) = most_followers.checked_div(leaders.len() as u32) {
        let followers = followers(conn, track, &leaders, each).await?;
        due.extend(followers);
    }
    due.sort_unstable_by_key(|row| row.position);
    due.dedup_by_key(|row| row.position);
    Ok(due)
}

/// Returns the messages that an operator has discarded, and that the lane has yet to remove.
pub(crate) async fn discarded(
    conn: &mut Conn<'_>,
    track: i64,
    share: Share,
    read: i64,
    limit: u32,
) -> Result<Vec<Queued>> {
    Sql::new(
        "SELECT position, key, attempts, state, edits FROM ensue._queue
        WHERE state = 'discarded' AND track = {track} AND position + 0 <= {read} AND hash % {out_of} = {number}
        ORDER BY id LIMIT {limit}",
    )
    .lane(track, share)
    .bind("read", read)
    .bind("limit", limit)
    .all(conn, read_queued)
    .await
}

/// Returns up to `each` of the messages that are held directly behind each of the `leaders`.
async fn followers(conn: &mut Conn<'_>, track: i64, leaders: &[&Queued], each: u32) -> Result<Vec<Queued>> {
    const BEHIND_LEADER: &str =
        "FROM ensue._queue f WHERE f.track = {track} AND f.key = l.key AND f.position > l.position
        ORDER BY f.position LIMIT {each}";
    let leaders = Rows::default()
        .texts("key", leaders.iter().map(|row| row.key.as_deref()))
        .ints("position", leaders.iter().map(|row| row.position));
    let mut rows = Sql::new(
        "SELECT q.position, q.key, q.attempts, q.state, q.edits FROM {leaders} l
        {pg: CROSS JOIN LATERAL (SELECT * {behind_leader}) q}
        {sqlite: CROSS JOIN ensue._queue q WHERE q.id IN (SELECT id {behind_leader})}
        ORDER BY q.position",
    )
    .nested("behind_leader", BEHIND_LEADER)
    .bind("track", track)
    .bind("each", each)
    .rows("leaders", leaders)
    .all(conn, read_queued)
    .await?;

    // An event that is run again after a crash can get a row before a failed message of its key. Nothing may pass that
    // failure, so each key's list ends at its first message that is not held.
    let mut stopped = HashSet::new();
    rows.retain(|row| {
        if row.state != "held" {
            stopped.insert(row.key.clone());
        }
        !stopped.contains(&row.key)
    });
    Ok(rows)
}

/// Returns the data that an operator has put in place of a message's own.
pub(crate) async fn edited_data(conn: &mut Conn<'_>, track: i64, message: &Queued) -> Result<String> {
    let sql = Sql::new(
        "SELECT data FROM ensue._edits WHERE track = {track} AND position = {position} AND number = {number}",
    );
    sql.bind("track", track)
        .bind("position", message.position)
        .bind("number", message.edits)
        .value(conn)
        .await
}

/// Whether a track's queue has any rows, and how soon a lane's next message is due.
pub(crate) struct QueueOutlook {
    pub(crate) has_rows: bool,
    pub(crate) next_due_in: Option<Duration>,
}

pub(crate) async fn outlook(
    conn: &mut Conn<'_>,
    track: i64,
    share: Share,
    read: i64,
) -> Result<QueueOutlook> {
    Sql::new(
        "SELECT (SELECT min(position) FROM ensue._queue WHERE track = {track}) IS NOT NULL AS has_rows, (
            SELECT due_at FROM ensue._queue
            WHERE track = {track} AND due_at IS NOT NULL AND position <= {read} AND hash % {out_of} = {number}
            ORDER BY due_at LIMIT 1
        ) - {now} AS next_due_in",
    )
    .lane(track, share)
    .bind("read", read)
    .one(conn, |row| {
        Ok(QueueOutlook { has_rows: row.named("has_rows")?, next_due_in: row.maybe_named("next_due_in")? })
    })
    .await
}

/// Returns those of the keys that have a message in the queue.
pub(crate) async fn blocked_keys(
    conn: &mut Conn<'_>,
    track: i64,
    keys: HashSet<&str>,
) -> Result<HashSet<Key>> {
    if keys.is_empty() {
        return Ok(HashSet::new());
    }
    let blocked = Sql::new(
        "SELECT k.name FROM {keys} k
        WHERE (SELECT TRUE FROM ensue._queue q WHERE q.track = {track} AND q.key = k.name LIMIT 1)",
    );
    let blocked = blocked.bind("track", track).rows("keys", Rows::default().texts("name", keys));
    Ok(blocked.all_by_index(conn, Row::get).await?.into_iter().collect())
}

pub(crate) async fn has_earlier(conn: &mut Conn<'_>, track: i64, key: &str, position: i64) -> Result<bool> {
    let sql = Sql::new(
        "SELECT EXISTS (SELECT 1 FROM ensue._queue WHERE track = {track} AND key = {key} AND position < {position})",
    );
    sql.bind("track", track).bind("key", key).bind("position", position).value(conn).await
}

/// How many of a key's messages are in the journal, and how many others are unfinished.
pub(crate) async fn count_of_key(conn: &mut Conn<'_>, track: i64, key: &str) -> Result<(u64, u64)> {
    Sql::new(
        "SELECT count(*) FILTER (WHERE state = 'failed'), count(*) FILTER (WHERE state NOT IN ('failed', 'discarded'))
        FROM ensue._queue WHERE track = {track} AND key = {key}",
    )
    .bind("track", track)
    .bind("key", key)
    .one(conn, |row| Ok((row.get()?, row.get()?)))
    .await
}

/// Deletes the records that these events were discarded, because they have been run after all.
pub(crate) async fn forget_discards(conn: &mut Conn<'_>, track: i64, positions: Vec<i64>) -> Result<()> {
    let sql = Sql::delete_each("discards", "track = {track}", "position").bind("track", track);
    sql.rows("given", Rows::default().ints("wanted", positions)).execute(conn).await.map(drop)
}

/// Adds a due row for an event that every lane's cursor has passed, unless it has a row. Returns whether it did.
///
/// The row has no key. A lane may have events of that key in memory, and a key that has rows must get its slots only from
/// them.
pub(crate) async fn add_again(conn: &mut Conn<'_>, track: i64, position: i64) -> Result<bool> {
    let sql = Sql::new(
        "INSERT INTO ensue._queue (track, position, hash, attempts, due_at, state, edits)
        SELECT {track}, {position}, {position}, 0, {now}, 'waiting', coalesce(max(number), 0)
        FROM ensue._edits WHERE track = {track} AND position = {position} ON CONFLICT DO NOTHING",
    );
    let is_added = sql.bind("track", track).bind("position", position).execute(conn).await? == 1;
    if is_added {
        forget_discards(conn, track, vec![position]).await?;
    }
    Ok(is_added)
}

/// Gives all of a track's failed messages another try.
pub(crate) async fn retry_all(conn: &mut Conn<'_>, track: i64) -> Result<()> {
    let sql = Sql::new(
        "UPDATE ensue._queue AS q SET state = 'waiting', attempts = 0, due_at = {now}
        WHERE state = 'failed' AND track = {track} AND {may_be_retried}",
    );
    sql.nested("may_be_retried", MAY_BE_RETRIED).bind("track", track).execute(conn).await.map(drop)
}

/// Returns the positions of the messages with `after < position <= until`.
pub(crate) async fn positions(
    conn: &mut Conn<'_>,
    track: i64,
    (after, until): (i64, i64),
) -> Result<HashSet<i64>> {
    let sql = Sql::new(
        "SELECT position FROM ensue._queue WHERE track = {track} AND position > {after} AND position <= {until}",
    );
    let sql = sql.bind("track", track).bind("after", after).bind("until", until);
    Ok(sql.all(conn, Row::get).await?.into_iter().collect())
}

/// Makes due again the messages that a lane's last worker left running.
pub(super) async fn requeue_running(conn: &mut Conn<'_>, track: i64, share: Share) -> Result<()> {
    Sql::new(
        "UPDATE ensue._queue SET state = 'waiting', due_at = {now}
        WHERE state = 'running' AND track = {track} AND hash % {out_of} = {number}",
    )
    .lane(track, share)
    .execute(conn)
    .await
    .map(drop)
}

impl Sql<'_> {
    pub(super) fn lane(self, track: i64, share: Share) -> Self {
        self.bind("track", track).bind("out_of", share.out_of).bind("number", share.number)
    }
}

fn read_queued(row: &mut Row) -> Result<Queued> {
    Ok(Queued {
        position: row.named("position")?,
        key: row.maybe_named("key")?,
        attempts: row.named("attempts")?,
        state: row.named("state")?,
        edits: row.named("edits")?,
    })
}
