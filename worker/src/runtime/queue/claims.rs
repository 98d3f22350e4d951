//! Records which messages of the queue each lane has in memory.
//!
//! A lane starts a message before a checkpoint says so, and loads held messages together with the first message of
//! their key. So a row's state does not tell an operator whether it is safe to discard. A lane therefore records what
//! it takes before it runs any of it. Both sides lock the lane's row first, so either the claim sees the discard, or
//! the discard sees the claim.

use std::collections::BTreeSet;

use crate::{
    Result,
    db::{Conn, Sql},
    runtime::lanes::Lane,
};

/// A claimed message.
pub(crate) struct Claim {
    pub(crate) track: i64,
    pub(crate) position: i64,
}

/// Keeps operators from the lane's messages until the transaction ends. A checkpoint gets the same lock by updating the
/// lane's row.
pub(crate) async fn lock_lane(conn: &mut Conn<'_>, lane: &Lane) -> Result<()> {
    let sql = Sql::new("SELECT id FROM ensue._lanes WHERE id = {lane} {pg: FOR UPDATE}");
    sql.bind("lane", lane.lease.lane).execute(conn).await.map(drop)
}

/// Replaces the lane's claims.
pub(crate) async fn set(conn: &mut Conn<'_>, lane: &Lane, positions: &BTreeSet<i64>) -> Result<()> {
    Sql::new(
        "INSERT INTO ensue._claims (track, number, lease, positions) VALUES ({track}, {number}, {lease}, {positions})
        ON CONFLICT (track, number) DO UPDATE SET lease = excluded.lease, positions = excluded.positions",
    )
    .bind("track", lane.track)
    .bind("number", lane.share.number)
    .bind("lease", lane.lease.number)
    .bind("positions", &serde_json::json!(positions).to_string())
    .execute(conn)
    .await
    .map(drop)
}

/// Returns the claims of one observer's lanes, or of all lanes, and locks those lanes. No lane can then change its
/// claims or its messages until the transaction ends.
pub(crate) async fn lock(conn: &mut Conn<'_>, observer: Option<&str>) -> Result<Vec<Claim>> {
    const LANES: &str =
        "l.track IN (SELECT id FROM ensue._tracks WHERE {observer} IS NULL OR observer = {observer})";
    let of_lanes = |text| Sql::new(text).nested("lanes", LANES).bind("observer", observer);
    of_lanes("SELECT id FROM ensue._lanes l WHERE {lanes} ORDER BY track, number {pg: FOR UPDATE}")
        .execute(conn)
        .await?;
    // The claims are read in a statement of their own, so that the read sees what was committed while the locks were
    // awaited.
    let lists = of_lanes(
        "SELECT c.track, c.positions FROM ensue._lanes l
        JOIN ensue._claims c ON c.track = l.track AND c.number = l.number AND c.lease = l.lease WHERE {lanes}",
    );
    let lists: Vec<(i64, Vec<i64>)> = lists.all(conn, |row| Ok((row.get()?, row.json()?))).await?;
    let claims = |(track, positions): (i64, Vec<i64>)| {
        positions.into_iter().map(move |position| Claim { track, position })
    };
    Ok(lists.into_iter().flat_map(claims).collect())
}
