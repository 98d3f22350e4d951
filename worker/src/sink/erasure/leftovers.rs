//! Finds the copies that no index leads to: those of a sink that has been forgotten, and those under the keys of a
//! generation that has been dropped.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};
use ensue_model::{AuditAction, ErasurePlace, Kind};

use super::{history::EVENTS_PER_PAGE, reducer_of};
use crate::{
    RecordedEvent, Result,
    db::{Conn, Row, Sql},
    erasing::{ErasureScope, Findings, Turn},
    filter::Filter,
    hashes,
    log::events,
    runtime::{
        StatusSnapshot,
        operator::confirmation::{counted, risk},
        registry::observers::Registered,
    },
    sink::{SequenceSink, sequence::PREFIX},
};

pub(super) async fn preview(
    conn: &mut Conn<'_>,
    scope: &mut ErasureScope,
    snapshot: &StatusSnapshot,
    findings: &mut Findings,
) -> Result<()> {
    let forgotten = forgotten(conn, snapshot, DateTime::UNIX_EPOCH).await?;
    let registered =
        snapshot.of_kind(Kind::Sink).into_iter().map(|(sink, _)| (&sink.declared.name, Some(sink)));
    for (name, sink) in Vec::from_iter(registered.chain(forgotten.iter().map(|name| (name, None)))) {
        match name.strip_prefix(PREFIX) {
            Some(sequence) => search(conn, scope, (sequence, sink), findings).await?,
            None => findings.out_of_reach.extend(sink.is_none().then(|| keeps_its_copies(name))),
        }
    }
    Ok(())
}

/// Adds to the receipt each sink that has been forgotten since the preview, as one may be to end a wait for it.
pub(super) async fn note_newly_forgotten(turn: &mut Turn<'_>, snapshot: &StatusSnapshot) -> Result<()> {
    let since = turn.scope.cutoff.unwrap_or(DateTime::UNIX_EPOCH);
    for name in forgotten(&mut turn.scope.engine.store.connect().await?, snapshot, since).await? {
        let (notes, note) = (&mut turn.hold.progress.out_of_reach, keeps_its_copies(&name));
        notes.extend((!notes.contains(&note)).then_some(note));
    }
    Ok(())
}

fn keeps_its_copies(sink: &str) -> String {
    format!("The sink `{sink}` has been forgotten, and keeps the models that it was sent.")
}

/// Returns the sinks that the audit has as forgotten since a time, and that have not come back. Only a sink's name has a colon.
async fn forgotten(
    conn: &mut Conn<'_>,
    snapshot: &StatusSnapshot,
    since: DateTime<Utc>,
) -> Result<BTreeSet<String>> {
    let sql = Sql::new(
        "SELECT name FROM ensue._audit WHERE action = {action} AND name LIKE '%:%' AND at >= {since}",
    )
    .bind("action", AuditAction::Forgotten.as_str());
    let mut names =
        BTreeSet::<String>::from_iter(sql.bind("since", since.timestamp_micros()).all(conn, Row::get).await?);
    snapshot.of_kind(Kind::Sink).iter().for_each(|(sink, _)| _ = names.remove(&sink.declared.name));
    Ok(names)
}

/// Searches a sink's sequence for the erased values, under the keys that the erasure does not fold again.
///
/// A key that still has a model is known not to be the person's, so its events stay. In the others the values are replaced.
async fn search(
    conn: &mut Conn<'_>,
    scope: &mut ErasureScope,
    (sequence, sink): (&str, Option<&Registered>),
    findings: &mut Findings,
) -> Result<()> {
    let [changed, _] = SequenceSink::event_types(sink.map_or("", reducer_of));
    let folded = sink.and_then(|sink| findings.keys.get(reducer_of(sink)));
    let (mut after, mut replaced, mut left) = (Some(0), 0, 0);
    while let Some(position) = after {
        let page =
            events::range(conn, sequence, (position, i64::MAX), &Filter::all(), EVENTS_PER_PAGE).await?;
        after = page.events.last().filter(|_| page.cut).map(RecordedEvent::position);
        let holders = Vec::from_iter(page.events.iter().filter_map(|event| {
            let (event_type, key) = (event.meta.event_type(), event.meta.stream()?);
            let is_own = if sink.is_some() { event_type == changed } else { event_type.ends_with(&changed) };
            let is_reached = folded.is_some_and(|keys| keys.contains_key(key))
                || scope.chosen.get(&event.meta).is_some_and(|known| known.place != ErasurePlace::Quotes);
            (is_own && !is_reached && scope.values.is_in(event.json()?)).then_some((key, event))
        }));
        let hashes = match sink.filter(|_| !holders.is_empty()) {
            Some(sink) => {
                hashes::of(conn, sink.live_track, holders.iter().map(|(key, _)| *key).collect()).await?
            }
            None => vec![None; holders.len()],
        };
        let orphans = holders.iter().zip(hashes).filter(|(_, hash)| hash.is_none());
        let orphans = Vec::from_iter(orphans.map(|((_, event), _)| (*event, ErasurePlace::Quotes)));
        (replaced, left) = (replaced + orphans.len(), left + holders.len() - orphans.len());
        scope.choose(&orphans)?;
    }
    if replaced > 0 {
        let text = format!(
            "an erased value is replaced in {} of `{sequence}` whose model no sink has any more, and which may be someone else's",
            counted(replaced as u64, "event")
        );
        findings.consequences.push(risk(format!("leftovers-{sequence}:{replaced}"), text));
    }
    if left > 0 {
        findings.out_of_reach.push(format!(
            "An erased value also stands in {} of `{sequence}`, for models that no chosen event goes into.",
            counted(left as u64, "event")
        ));
    }
    Ok(())
}
