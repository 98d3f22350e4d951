//! Finds events by their ids, and by the ids of their causes.

use ensue_model::LoggedEvent;

use super::browsing::read_preview;
use crate::{
    Result,
    db::{Conn, Rows, Sql},
};

/// Events with their further attributes, oldest first.
type EventsWithAttributes = Vec<(LoggedEvent, Option<String>)>;

pub(crate) async fn with_ids(
    conn: &mut Conn<'_>,
    ids: Vec<&str>,
    limit: u32,
) -> Result<EventsWithAttributes> {
    find(conn, "id", ids, limit).await
}

pub(crate) async fn with_causation_ids(
    conn: &mut Conn<'_>,
    ids: Vec<&str>,
    limit: u32,
) -> Result<EventsWithAttributes> {
    find(conn, "causation_id", ids, limit).await
}

async fn find(conn: &mut Conn<'_>, column: &str, ids: Vec<&str>, limit: u32) -> Result<EventsWithAttributes> {
    // Large attributes are left out. They are read only for the source of an event's cause. They can be large only with
    // binary data, and no event that a handler publishes has both.
    Sql::new(
        "SELECT {columns}, {start_of_data},
            CASE WHEN octet_length(e.attributes) < 65536 THEN {text: e.attributes} END AS attributes
        FROM ensue._events e
        WHERE e.{column} {pg: = ANY(ARRAY({wanted}))} {sqlite: IN ({wanted})} AND e.position + 0 > 0
        ORDER BY e.serial + 0 LIMIT {limit}",
    )
    .event_columns()
    .verbatim("column", column)
    .nested("wanted", "SELECT id FROM {ids} g")
    .rows("ids", Rows::default().texts("id", ids))
    .bind("limit", limit)
    .all(conn, |row| Ok((read_preview(row)?, row.maybe_named("attributes")?)))
    .await
}
