//! Records which registered name has published an event, until [`flows`](super::flows) has counted the event.

use std::time::Duration;

use super::Draft;
use crate::{
    Result,
    db::{Conn, Rows, Sql},
};

/// Records the publishers of drafts that have just been appended to one sequence. An event whose source is its
/// publisher's name needs no record.
pub(super) async fn add(conn: &mut Conn<'_>, drafts: &[Draft]) -> Result<()> {
    let needs_record = |draft: &&Draft| {
        !draft.duplicate && draft.publisher.as_deref().is_some_and(|name| name != draft.event.meta.source())
    };
    let drafts = Vec::from_iter(drafts.iter().filter(needs_record));
    let Some(any) = drafts.first() else { return Ok(()) };
    let position = |draft: &Draft| draft.event.meta.position;
    let ranges = || {
        drafts.chunk_by(|one, next| {
            one.publisher == next.publisher
                && position(one).is_some_and(|last| position(next) == Some(last + 1))
        })
    };
    let rows = Rows::default()
        .ints("serial", ranges().map(|range| position(range[0]).is_none().then_some(range[0].event.serial)))
        .ints("first", ranges().map(|range| position(range[0])))
        .ints("last", ranges().map(|range| position(range[range.len() - 1])))
        .texts("publisher", ranges().map(|range| range[0].publisher.as_deref()));
    let sql = Sql::new(
        "INSERT INTO ensue._attributions (at, serial, first, last, sequence, publisher)
        SELECT {now}, g.serial, g.first, g.last, {sequence}, g.publisher FROM {ranges} g",
    );
    sql.bind("sequence", any.event.meta.sequence()).rows("ranges", rows).execute(conn).await.map(drop)
}

/// Deletes the records of the events with `after < position <= until`.
pub(super) async fn remove(conn: &mut Conn<'_>, sequence: &str, (after, until): (i64, i64)) -> Result<()> {
    Sql::new(
        "DELETE FROM ensue._attributions WHERE sequence = {sequence} AND last <= {until}
        {pg: OR serial = ANY(ARRAY(
            SELECT serial FROM ensue._events WHERE sequence = {sequence} AND position > {after} AND position <= {until}
        ))}",
    )
    .bind("sequence", sequence)
    .bind("after", after)
    .bind("until", until)
    .execute(conn)
    .await
    .map(drop)
}

/// Deletes the records of events that were pruned before they could be counted.
pub(crate) async fn prune(conn: &mut Conn<'_>, kept: Duration) -> Result<()> {
    let sql = Sql::new("DELETE FROM ensue._attributions WHERE at < {now} - {kept}");
    sql.bind("kept", kept).execute(conn).await.map(drop)
}
