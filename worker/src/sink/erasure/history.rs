//! Chooses the events that a sequence sink has appended for the keys that an erasure folds again.
//!
//! Each of those events is an earlier state of a model, and may hold anything that was folded from an erased field. So it
//! loses all of its data, unless the preview has shown that the erasure changes no state of that model.

use std::collections::{BTreeSet, HashMap};

use ensue_model::{ErasurePlace, Kind};

use super::reducer_of;
use crate::{
    RecordedEvent, Result,
    db::Conn,
    erasing::{ErasureScope, Findings, Turn, list_keys},
    hashes,
    key::Key,
    log::events,
    runtime::{
        operator::confirmation::{counted, risk},
        registry::observers::{self, Registered},
    },
    sink::{SequenceSink, sequence::PREFIX},
};

pub(super) const EVENTS_PER_PAGE: u32 = 1000;

pub(super) async fn preview(
    conn: &mut Conn<'_>,
    scope: &mut ErasureScope,
    sink: &Registered,
    findings: &mut Findings,
) -> Result<()> {
    let (name, reducer) = (&sink.declared.name, reducer_of(sink));
    let (Some(sequence), Some(keys)) = (name.strip_prefix(PREFIX), findings.keys.get(reducer)) else {
        return Ok(());
    };
    let (mut shared, mut has_events, mut in_names) = (BTreeSet::new(), false, 0);
    for (key, effect) in keys {
        if scope.values.is_in(key) {
            in_names += u64::from(events::stream_version(conn, sequence, key).await? > 0);
        }
        let mut older = to_erase(conn, scope, sink, key, effect.changes_a_state).await?;
        // The newest event stands for the one that the sink will append, so that its followers' models stay.
        let Some(newest) = older.pop() else { continue };
        has_events = true;
        findings.places.add(
            ErasurePlace::SinkEvents,
            Some(sequence),
            scope.chosen.get(&newest.meta).is_none().into(),
        );
        shared.extend((effect.has_other_events && !older.is_empty()).then(|| key.clone()));
        choose(scope, &older)?;
    }
    if in_names > 0 {
        findings.out_of_reach.push(format!(
            "An erased value stays in the name of {} of `{sequence}`, since it is a key of `{reducer}`.",
            counted(in_names, "stream")
        ));
    }
    if !shared.is_empty() {
        let (models, keys) = (counted(shared.len() as u64, "model"), list_keys(&shared));
        let text = format!(
            "`{sequence}` would lose the earlier states of {models} of `{reducer}` ({keys}), which other events have also gone into"
        );
        findings.consequences.push(risk(format!("history-{}:{}", sink.live_track, shared.len()), text));
    }
    for follower in observers::all(conn).await?.into_iter().map(|one| one.declared) {
        if has_events && follower.kind == Kind::Destination && follower.sequence == sequence {
            findings.name_destination(&follower.name, &format!("models of `{reducer}`"));
        }
    }
    Ok(())
}

/// Chooses the events of these keys, and has their models sent again.
pub(super) async fn choose_all(
    conn: &mut Conn<'_>,
    turn: &mut Turn<'_>,
    sink: &Registered,
    keys: BTreeSet<&str>,
) -> Result<()> {
    let (mut emptied, unchanged) = (Vec::new(), turn.plan.unchanged_keys.get(reducer_of(sink)));
    for key in keys {
        let changes_a_state = unchanged.is_none_or(|keys| !keys.contains(key));
        let sent = to_erase(conn, &turn.scope, sink, key, changes_a_state).await?;
        emptied.extend((changes_a_state || !sent.is_empty()).then_some(key));
        choose(&mut turn.scope, &sent)?;
    }
    // A follower may not have read the newest event yet, so the model is sent again even if it is the same.
    let sent = emptied.iter().zip(hashes::of(conn, sink.live_track, emptied.clone()).await?);
    let unknown = sent.filter(|(_, hash)| hash.is_some()).map(|(key, _)| (Key::from(*key), hashes::UNKNOWN));
    hashes::put(conn, sink.live_track, &HashMap::from_iter(unknown)).await
}

/// Returns a key's events that are to lose their data, oldest first. Those of an unchanged model still go if one has an
/// erased value, as it may if a generation that is gone made it.
async fn to_erase(
    conn: &mut Conn<'_>,
    scope: &ErasureScope,
    sink: &Registered,
    key: &str,
    changes_a_state: bool,
) -> Result<Vec<RecordedEvent>> {
    let sequence = sink.declared.name.strip_prefix(PREFIX).unwrap_or_default();
    let ([changed, _], mut found, mut after) =
        (SequenceSink::event_types(reducer_of(sink)), Vec::new(), Some(0));
    while let Some(version) = after {
        let page = events::stream(conn, sequence, key, (version, i64::MAX), EVENTS_PER_PAGE).await?;
        after = page.events.last().and_then(|last| last.meta.version()).filter(|_| page.cut);
        found.extend(
            page.events.into_iter().filter(|one| one.meta.event_type() == changed && one.json().is_some()),
        );
    }
    let has_value = || found.iter().filter_map(RecordedEvent::json).any(|json| scope.values.is_in(json));
    Ok(if changes_a_state || has_value() { found } else { Vec::new() })
}

fn choose(scope: &mut ErasureScope, sent: &[RecordedEvent]) -> Result<()> {
    let is_new = |event: &&RecordedEvent| {
        scope.chosen.get(&event.meta).is_none_or(|known| known.place != ErasurePlace::SinkEvents)
    };
    let new = Vec::from_iter(sent.iter().filter(is_new).map(|event| (event, ErasurePlace::SinkEvents)));
    scope.choose(&new)
}
