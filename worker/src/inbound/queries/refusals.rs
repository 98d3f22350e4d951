//! The counts of refused inbound requests: one row for each route and cause.

use std::{collections::HashMap, time::Duration};

use ensue_model::{RefusalCause, RefusedRequests, record};

use crate::{
    Result,
    db::{Conn, Rows, Sql, sql::micros},
};

/// The track id under which requests for unknown routes are counted. Real tracks count from 1.
pub(crate) const NO_ROUTE: i64 = 0;

pub(crate) struct NewRefusals {
    pub(crate) route: Option<String>,
    pub(crate) cause: RefusalCause,
    pub(crate) count: u64,
    /// How long ago the latest refusal was. This is an age and not a time, so that the stored time is by the database's
    /// clock.
    pub(crate) since_last: Duration,
}

/// Adds to the counts, and drops the refusals of a route that is not registered. The rows are locked in sorted order,
/// because several servers may add at once.
pub(crate) async fn add(conn: &mut Conn<'_>, new: &[NewRefusals]) -> Result<()> {
    let rows = Rows::default()
        .texts("route", new.iter().map(|one| one.route.as_deref()))
        .texts("cause", new.iter().map(|one| one.cause.as_str()))
        .ints("added", new.iter().map(|one| one.count as i64))
        .ints("age", new.iter().map(|one| micros(one.since_last)));
    Sql::new(
        "INSERT INTO ensue._refusals AS r (track, cause, count, last_at)
        SELECT coalesce(t.id, {no_route}), g.cause, g.added, {now} - g.age
        FROM {rows} g LEFT JOIN ensue._tracks t ON t.observer = g.route AND t.role = 'live'
        WHERE g.route IS NULL OR t.id IS NOT NULL ORDER BY 1, 2
        ON CONFLICT (track, cause) DO UPDATE
        SET count = r.count + excluded.count, last_at = {pg: greatest}{sqlite: max}(r.last_at, excluded.last_at)",
    )
    .bind("no_route", NO_ROUTE)
    .rows("rows", rows)
    .execute(conn)
    .await
    .map(drop)
}

/// Returns each track's counts, with the latest refusal first. A cause that only a later release knows is left out.
pub(crate) async fn by_track(conn: &mut Conn<'_>) -> Result<HashMap<i64, Vec<RefusedRequests>>> {
    let rows =
        Sql::new("SELECT track, cause, count, last_at FROM ensue._refusals ORDER BY last_at DESC, cause");
    let rows = rows.all(conn, |row| {
        let (count, last) = (row.named("count")?, row.named("last_at")?);
        let cause = row.named::<String>("cause")?.parse().ok();
        Ok((row.named("track")?, cause.map(|cause| record!(RefusedRequests { cause, count, last }))))
    });
    let mut tracks = HashMap::<i64, Vec<_>>::new();
    for (track, known) in rows.await? {
        tracks.entry(track).or_default().extend(known);
    }
    Ok(tracks)
}
