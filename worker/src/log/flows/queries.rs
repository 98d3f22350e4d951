//! The SQL that groups events into flows, and that stores the flows.

use std::collections::BTreeMap;

use super::{Flow, FlowOrigin, Flows, Group};
use crate::{
    Result,
    db::{Conn, Row, Rows, Sql},
    json,
};

/// Returns the position up to which a sequence is counted, and its last position.
pub(super) async fn cursor_and_head(conn: &mut Conn<'_>, sequence: &str) -> Result<(i64, i64)> {
    Sql::new(
        "SELECT coalesce((SELECT position FROM ensue._flow_cursors WHERE sequence = {sequence}), 0),
            coalesce((SELECT head FROM ensue._heads WHERE name = {sequence}), 0)",
    )
    .bind("sequence", sequence)
    .one(conn, |row| Ok((row.get()?, row.get()?)))
    .await
}

/// Moves the cursor, unless another process has moved it since it was read.
pub(super) async fn move_cursor(conn: &mut Conn<'_>, sequence: &str, (from, to): (i64, i64)) -> Result<bool> {
    let sql = Sql::new(
        "INSERT INTO ensue._flow_cursors AS c (sequence, position) VALUES ({sequence}, {to})
        ON CONFLICT (sequence) DO UPDATE SET position = excluded.position WHERE c.position = {from}",
    );
    Ok(sql.bind("sequence", sequence).bind("from", from).bind("to", to).execute(conn).await? == 1)
}

/// Groups the events with `after < position <= until`, and returns the groups in order of position.
pub(super) async fn groups(
    conn: &mut Conn<'_>,
    sequence: &str,
    (after, until): (i64, i64),
) -> Result<Vec<Group>> {
    const FIGURES: &str =
        "{text: e.type} AS event_type, {text: e.source} AS source, e.recorded_at / 60000000 AS minute,
        count(*) AS events, max(e.position) AS last_position, max(e.recorded_at) AS last_at";
    const ALL: &str = "SELECT {figures}, {pg: a.publisher} {sqlite: NULL} AS publisher
        FROM ensue._events e {pg: LEFT JOIN ensue._attributions a ON a.serial = e.serial}
        WHERE e.sequence = {sequence} AND e.position > {after} AND e.position <= {until}
        GROUP BY e.type, e.source, e.recorded_at / 60000000 {pg:, a.publisher}";
    const IN_RANGES: &str = "SELECT {figures}, a.publisher FROM ensue._attributions a
        {pg: CROSS JOIN LATERAL (SELECT * FROM ensue._events e WHERE {in_range} OFFSET 0) e WHERE}
        {sqlite: CROSS JOIN ensue._events e WHERE {in_range} AND}
        a.sequence = {sequence} AND a.last > {after} AND a.first <= {until}
        GROUP BY e.type, e.source, e.recorded_at / 60000000, a.publisher";
    const IN_RANGE: &str =
        "e.sequence = {sequence} AND e.position >= {pg: greatest}{sqlite: max}(a.first, {after} + 1)
        AND e.position <= {pg: least}{sqlite: min}(a.last, {until})";
    let select = |text| {
        let sql = Sql::new(text).nested("figures", FIGURES).nested("in_range", IN_RANGE);
        sql.bind("sequence", sequence).bind("after", after).bind("until", until)
    };
    let read = |row: &mut Row| {
        let (event_type, source): (String, String) = (row.named("event_type")?, row.named("source")?);
        let origin = row
            .maybe_named("publisher")?
            .map_or_else(|| FlowOrigin::Source(source.clone()), FlowOrigin::Name);
        let key = (event_type.clone(), row.named::<i64>("minute")?, source);
        let (count, last_position, last_at) =
            (row.named("events")?, row.named("last_position")?, row.named("last_at")?);
        Ok((key, Group { event_type, origin, count, last_position, last_at }))
    };

    // A join of every event with every range would be slow. So the events in ranges are first counted with those of
    // their sources, and then taken away from them.
    let (mut named, mut by_source) = (Vec::new(), BTreeMap::<_, Group>::new());
    for (key, group) in select(ALL).all(conn, read).await? {
        match (&group.origin, by_source.get_mut(&key)) {
            (FlowOrigin::Name(_), _) => named.push(group),
            // Two stored texts can be read as the same one, if neither is valid UTF-8.
            (FlowOrigin::Source(_), Some(same)) => same.count += group.count,
            (FlowOrigin::Source(_), None) => _ = by_source.insert(key, group),
        }
    }
    for (key, group) in select(IN_RANGES).all(conn, read).await? {
        by_source.entry(key).and_modify(|all| all.count = all.count.saturating_sub(group.count));
        named.push(group);
    }
    named.extend(by_source.into_values().filter(|group| group.count > 0));
    named.sort_by_key(|group| group.last_position);
    Ok(named)
}

pub(super) async fn stored(conn: &mut Conn<'_>, sequence: &str) -> Result<Flows> {
    let rows = Sql::new(
        "SELECT type, publisher, source, total, last_position, last_at, recent FROM ensue._flows
        WHERE sequence = {sequence}",
    )
    .bind("sequence", sequence)
    .all(conn, |row| {
        let origin = match row.named::<String>("publisher")? {
            name if name.is_empty() => FlowOrigin::Source(row.named("source")?),
            name => FlowOrigin::Name(name),
        };
        let flow = Flow {
            total: row.named("total")?,
            last_position: row.named("last_position")?,
            last_at: row.named("last_at")?,
            recent: row.json_named("recent")?,
        };
        Ok((row.named::<String>("type")?, origin, flow))
    });
    let mut flows = Flows::default();
    for (event_type, origin, flow) in rows.await? {
        flows.0.entry(event_type).or_default().insert(origin, flow);
    }
    Ok(flows)
}

pub(super) async fn put<'a>(
    conn: &mut Conn<'_>,
    sequence: &str,
    flows: impl Iterator<Item = (&'a str, &'a FlowOrigin, &'a Flow)>,
) -> Result<()> {
    let flows = Vec::from_iter(flows.map(|(event_type, origin, flow)| {
        let names = match origin {
            FlowOrigin::Name(name) => [event_type, name, ""],
            FlowOrigin::Source(source) => [event_type, "", source],
        };
        (names, flow, serde_json::json!(flow.recent).to_string())
    }));
    let rows = Rows::default()
        .ints("hash", flows.iter().map(|(names, ..)| json::hash_parts(names.iter().copied())))
        .texts("type", flows.iter().map(|(names, ..)| names[0]))
        .texts("publisher", flows.iter().map(|(names, ..)| names[1]))
        .texts("source", flows.iter().map(|(names, ..)| names[2]))
        .ints("total", flows.iter().map(|(_, flow, _)| flow.total.cast_signed()))
        .ints("last_position", flows.iter().map(|(_, flow, _)| flow.last_position))
        .ints("last_at", flows.iter().map(|(_, flow, _)| flow.last_at.timestamp_micros()))
        .texts("recent", flows.iter().map(|(.., recent)| recent.as_str()));
    Sql::new(
        "INSERT INTO ensue._flows (sequence, hash, type, publisher, source, total, last_position, last_at, recent)
        SELECT {sequence}, hash, type, publisher, source, total, last_position, last_at, recent FROM {flows} g WHERE TRUE
        ON CONFLICT (sequence, hash) DO UPDATE SET
            total = excluded.total, last_position = excluded.last_position, last_at = excluded.last_at, recent = excluded.recent",
    )
    .bind("sequence", sequence)
    .rows("flows", rows)
    .execute(conn)
    .await
    .map(drop)
}
