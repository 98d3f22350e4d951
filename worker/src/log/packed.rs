//! On SQLite, reads a page of small events as one text. The driver copies each value and sends each row to
//! another thread, which costs several times as much as the read itself.

use chrono::DateTime;

use crate::{
    Metadata, RecordedEvent, Result,
    db::{Conn, Sql},
    event::Names,
};

/// The separator between events. Neither names nor JSON can hold it, or the separator between values.
const BETWEEN_EVENTS: char = '\x1e';
const BETWEEN_VALUES: char = '\x1f';

/// The query that packs the events of the slot `{range}` into one text. NULL becomes an empty text. A large event
/// becomes the word `large`, which cannot be unpacked, so that its page is read row by row.
pub(super) const QUERY: &str = "SELECT group_concat(event, char(30)) AS page FROM (
    SELECT CASE WHEN ifnull(octet_length(data), 0) + ifnull(octet_length(attributes), 0) > 2000 THEN 'large' ELSE format(
        '%d\x1f%d\x1f%s\x1f%d\x1f%d\x1f%s\x1f%s\x1f%s\x1f%s\x1f%s\x1f%s\x1f%s\x1f%s',
        serial, position, version, time, recorded_at, source, id, type, stream, correlation_id, causation_id,
        attributes, data
    ) END AS event {range}
)";

/// Reads a packed page. Returns `None` if the page must be read row by row, as it must to keep its size in bounds when
/// it has a large event.
pub(super) async fn read<'a>(
    conn: &mut Conn<'_>,
    sequence: &'a str,
    query: Sql<'a>,
) -> Result<Option<Vec<RecordedEvent>>> {
    let events = query.bind("sequence", sequence).one(conn, |row| {
        let [page] = row.next_texts(["page"])?;
        let events = page.iter().flat_map(|page| page.split(BETWEEN_EVENTS));
        Ok(events.map(|event| unpack(event, sequence)).collect::<Option<Vec<_>>>())
    });
    // SQLite keeps a subquery's order in an aggregate, but does not promise to.
    Ok(events.await?.filter(|events| events.is_sorted_by_key(RecordedEvent::position)))
}

fn unpack(event: &str, sequence: &str) -> Option<RecordedEvent> {
    let mut values = event.splitn(13, BETWEEN_VALUES);
    let mut next = || values.next().filter(|value| !value.is_empty());
    let [serial, position, version, time, recorded_at] = [(); 5].map(|()| next()?.parse::<i64>().ok());
    let (source, id, event_type) = (next()?, next()?, next()?);
    let (stream, correlation_id, causation_id) = (next(), next(), next());

    let mut meta =
        Metadata::new(Names { id, source, event_type, sequence, stream, correlation_id, causation_id });
    (meta.position, meta.version, meta.attributes) = (position, version, next().map(str::to_owned));
    meta.time = DateTime::from_timestamp_micros(time?)?;
    meta.recorded_at = DateTime::from_timestamp_micros(recorded_at?)?;
    Some(RecordedEvent { meta, data: next().map(str::to_owned), serial: serial? })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The packed text has no column names for a debug build to check, so this test ties `unpack` to the query.
    #[test]
    fn values_are_unpacked_in_the_order_that_the_query_packs_them() {
        let columns = QUERY.split_once("%s',").unwrap().1.split_once(')').unwrap().0;
        let numbers = ["serial", "position", "version", "time", "recorded_at"];
        let values = columns.split(',').map(str::trim).map(|column| {
            let number = numbers.iter().position(|name| *name == column);
            number.map_or(column.to_owned(), |number| number.to_string())
        });
        let packed = Vec::from_iter(values).join(&BETWEEN_VALUES.to_string());

        let RecordedEvent { meta, data, serial } = unpack(&packed, "main").unwrap();
        assert_eq!((serial, meta.position, meta.version), (0, Some(1), Some(2)));
        assert_eq!([meta.time, meta.recorded_at].map(|time| time.timestamp_micros()), [3, 4]);
        assert_eq!(
            [meta.source(), meta.id(), meta.event_type(), meta.correlation_id()],
            ["source", "id", "type", "correlation_id"]
        );
        assert_eq!(
            [meta.stream(), meta.causation_id(), meta.attributes.as_deref(), data.as_deref()],
            ["stream", "causation_id", "attributes", "data"].map(Some)
        );
    }
}
