//! The event patterns that releases want of each track. A lane passes over no event that one of them reaches.

pub(crate) mod generation;
pub(crate) mod upkeep;
pub(crate) mod version_wants;

use std::time::Duration;

use super::tracks::Track;
use crate::{
    Result,
    db::{Conn, Row, Rows, Sql},
    filter::{self, Filter},
};

/// A pattern of event types that a release has declared for a track, with the positions that it covers.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Want {
    pub(crate) track: i64,
    pub(crate) pattern: String,
    /// The position up to which events may have been passed over before the pattern was wanted.
    pub(crate) starts_after: i64,
    /// The last position at which the pattern was wanted. It is set once no release wants the pattern any more.
    pub(crate) ends_at: Option<i64>,
}

/// The wants of one track.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Wants(Vec<Want>);

impl Wants {
    /// Picks one track's wants from those that [`all`] returns.
    pub(crate) fn among(all: &[(Want, Duration)], track: i64) -> Self {
        Self(all.iter().map(|(want, _)| want).filter(|want| want.track == track).cloned().collect())
    }

    /// The patterns that are wanted now.
    pub(crate) fn open(&self) -> Filter {
        self.beyond(i64::MAX)
    }

    /// The patterns that are wanted of any event after a position.
    pub(crate) fn beyond(&self, position: i64) -> Filter {
        let wanted = self.0.iter().filter(|want| want.ends_at.is_none_or(|end| end > position));
        Filter::default().with(wanted.map(|want| &want.pattern))
    }

    /// Whether a lane that reads such an event must not pass over it.
    pub(crate) fn reach(&self, event_type: &str, position: i64) -> bool {
        self.reaching(event_type, position).next().is_some()
    }

    /// Whether such an event is sure to have been run, or queued, by the time that the cursor has passed it.
    pub(crate) fn cover(&self, event_type: &str, position: i64) -> bool {
        self.reaching(event_type, position).any(|want| want.starts_after < position)
    }

    fn reaching(&self, event_type: &str, position: i64) -> impl Iterator<Item = &Want> {
        self.0.iter().filter(move |want| {
            want.ends_at.is_none_or(|end| position <= end) && filter::matches(&want.pattern, event_type)
        })
    }
}

/// The SQL test of whether the want `w` reaches the event `e`, which may have no position yet.
pub(crate) const REACHES: &str = "(w.ends_at IS NULL OR e.position <= w.ends_at)
    AND (w.pattern = e.type OR w.pattern = substr(e.type, 1, length(w.pattern) - 1) || '*')";

const COLUMNS: &str = "track, pattern, starts_after, ends_at";

pub(crate) async fn of(conn: &mut Conn<'_>, track: i64) -> Result<Wants> {
    let sql =
        Sql::new("SELECT {columns} FROM ensue._wants WHERE track = {track} ORDER BY starts_after, pattern");
    sql.verbatim("columns", COLUMNS).bind("track", track).all(conn, read).await.map(Wants)
}

/// Returns every track's wants, each with how long ago a process last declared it.
pub(crate) async fn all(conn: &mut Conn<'_>) -> Result<Vec<(Want, Duration)>> {
    Sql::new("SELECT {columns}, {now} - declared_at AS age FROM ensue._wants ORDER BY starts_after, pattern")
        .verbatim("columns", COLUMNS)
        .all(conn, |row| Ok((read(row)?, row.named("age")?)))
        .await
}

pub(crate) async fn open(
    conn: &mut Conn<'_>,
    track: i64,
    patterns: &Filter,
    starts_after: i64,
) -> Result<()> {
    Sql::new(
        "INSERT INTO ensue._wants (track, pattern, starts_after, declared_at)
        SELECT {track}, name, {starts_after}, {now} FROM {patterns} p WHERE TRUE
        ON CONFLICT (track, pattern, starts_after) DO UPDATE SET ends_at = NULL, declared_at = excluded.declared_at",
    )
    .bind("track", track)
    .bind("starts_after", starts_after)
    .rows("patterns", Rows::default().texts("name", patterns.0.iter().map(String::as_str)))
    .execute(conn)
    .await
    .map(drop)
}

/// Records that these wants are still declared.
pub(crate) async fn renew(conn: &mut Conn<'_>, wants: &[&Want]) -> Result<()> {
    let given = Rows::default()
        .ints("track", wants.iter().map(|want| want.track))
        .texts("pattern", wants.iter().map(|want| want.pattern.as_str()));
    let sql = Sql::new(
        "UPDATE ensue._wants SET declared_at = {now}
        WHERE ends_at IS NULL AND (track, pattern) IN (SELECT g.track, g.pattern FROM {given} g)",
    );
    sql.rows("given", given).execute(conn).await.map(drop)
}

pub(crate) async fn end(conn: &mut Conn<'_>, want: &Want, position: i64) -> Result<()> {
    let sql = Sql::new(
        "UPDATE ensue._wants SET ends_at = {position} WHERE track = {track} AND pattern = {pattern} AND ends_at IS NULL",
    );
    let sql = sql.bind("track", want.track).bind("pattern", &want.pattern);
    sql.bind("position", position).execute(conn).await.map(drop)
}

/// Gives a new track the patterns that it lacks, each with how long ago a process declared it.
pub(crate) async fn inherit(
    conn: &mut Conn<'_>,
    track: &Track,
    patterns: &[(&String, Duration)],
) -> Result<()> {
    let given = Rows::default()
        .texts("pattern", patterns.iter().map(|(pattern, _)| pattern.as_str()))
        .ints("age", patterns.iter().map(|(_, age)| age.as_micros() as i64));
    Sql::new(
        "INSERT INTO ensue._wants (track, pattern, starts_after, declared_at)
        SELECT {track}, g.pattern, {starts_after}, {now} - min(g.age) FROM {given} g GROUP BY g.pattern
        ON CONFLICT DO NOTHING",
    )
    .bind("track", track.id)
    .bind("starts_after", track.starts_after)
    .rows("given", given)
    .execute(conn)
    .await
    .map(drop)
}

/// Finds the first event with `after < position <= until` that matches the filter and that the track has left out,
/// because no want reaches it or because it was discarded. Returns its position and type.
pub(crate) async fn first_uncovered(
    conn: &mut Conn<'_>,
    (sequence, track, Wants(wants)): (&str, i64, &Wants),
    filter: &Filter,
    (after, until): (i64, i64),
) -> Result<Option<(i64, String)>> {
    Sql::new(
        "SELECT e.position, e.type FROM ensue._events e
        WHERE e.sequence = {sequence} AND e.position > {after} AND e.position <= {until} AND {filter} AND (
            NOT EXISTS (SELECT 1 FROM {wants} w WHERE {reaches})
            OR EXISTS (SELECT 1 FROM ensue._discards d WHERE d.track = {track} AND d.position = e.position)
        ) ORDER BY e.position LIMIT 1",
    )
    .bind("sequence", sequence)
    .bind("track", track)
    .nested("reaches", REACHES)
    .rows(
        "wants",
        Rows::default()
            .texts("pattern", wants.iter().map(|want| want.pattern.as_str()))
            .ints("ends_at", wants.iter().map(|want| want.ends_at)),
    )
    .bind("after", after)
    .bind("until", until)
    .filter(filter)
    .first(conn, |row| Ok((row.get()?, row.get()?)))
    .await
}

fn read(row: &mut Row) -> Result<Want> {
    Ok(Want {
        track: row.named("track")?,
        pattern: row.named("pattern")?,
        starts_after: row.named("starts_after")?,
        ends_at: row.maybe_named("ends_at")?,
    })
}
