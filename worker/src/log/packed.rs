//! On SQLite, reads a page of small events as one text. The driver copies each value and sends each row to
//! another thread, which costs several times as much as the read itself.

use chrono::DateTime;

use crate::{
    Metadata, RecordedEvent, Result,
    db::{Conn, Sql},
    event::Names,
};

/// Neither names nor JSON can hold these.
const BETWEEN_EVENTS: char = '\x1e';
const BETWEEN_VALUES: char = '\x1f';

/// Needs a `{range}`. NULL becomes an empty text, and a large event a word that cannot be unpacked.
pub(super) const QUERY: &str = "SELECT group_concat(event, char(30)) FROM (
    SELECT CASE WHEN ifnull(octet_length(data), 0) + ifnull(octet_length(attributes), 0) > 2000 THEN 'large' ELSE format(
        '%d\x1f%d\x1f%s\x1f%d\x1f%d\x1f%s\x1f%s\x1f%s\x1f%s\x1f%s\x1f%s\x1f%s\x1f%s',
        serial, position, version, time, recorded_at, source, id, type, stream, correlation_id, causation_id,
        attributes, data
    ) END AS event {range}
)";

/// `None` if the page must be read row by row, to keep its weight in bounds.
pub(super) async fn read<'a>(
    conn: &mut Conn<'_>,
    sequence: &'a str,
    query: Sql<'a>,
) -> Result<Option<Vec<RecordedEvent>>> {
    let events = query.bind("sequence", sequence).one(conn, |row| {
        let [page] = row.texts()?;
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
