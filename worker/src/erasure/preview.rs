//! Gathers what an erasure would do, from the chosen events and from each feature.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use ensue_model::{ErasurePlace, ErasurePreview, FollowUpCount, Kind, record};

use super::{discovery, file, messages, quotes};
use crate::{
    RecordedEvent, Result,
    erasing::{ErasureScope, Findings, list_keys},
    json,
    log::events,
    runtime::{
        operator::confirmation::{counted, risk, side_effect},
        registry::observers,
    },
};

const MOST_FIELDS_NAMED: usize = 5;

/// Returns the preview, and the findings that the erasure's plan must keep.
pub(super) async fn make(scope: &mut ErasureScope, undecided: u64) -> Result<(ErasurePreview, Findings)> {
    let registered = observers::all(&mut scope.engine.store.connect().await?).await?;
    let reducers = registered.iter().map(|one| &one.declared).filter(|one| one.kind == Kind::Reducer);
    let folded = HashSet::<&str>::from_iter(reducers.map(|one| &*one.sequence));
    let count_folded =
        |scope: &ErasureScope| scope.chosen.iter().filter(|one| folded.contains(&*one.sequence)).count();
    // A sink's events that one pass chooses may have gone into further models, which the next pass finds.
    let mut findings = loop {
        let (mut findings, known) = (Findings::default(), count_folded(scope));
        for eraser in scope.erasers.clone() {
            eraser.preview(scope, &mut findings).await?;
        }
        if count_folded(scope) == known {
            break findings;
        }
    };
    for one in scope.chosen.iter().filter(|one| one.is_erased()) {
        match one.position {
            Some(_) => findings.places.add(one.place, Some(&one.sequence), 1),
            None => findings.places.add(ErasurePlace::Timers, None, 1),
        }
    }
    let own_texts = messages::preview(scope, &mut findings.places).await?;
    quotes::preview(scope, &own_texts, &mut findings.places).await?;
    note_the_order(scope, &mut findings);
    let follow_ups = follow_ups_left(scope).await?;
    note_what_stays(scope, &follow_ups, &mut findings).await?;
    file::preview(&scope.engine, &mut findings).await?;

    let Findings { places, consequences, out_of_reach, obstacles, deletions, keys, .. } = findings;
    let risks = BTreeSet::from_iter(
        consequences.iter().filter(|one| one.is_risk).filter_map(|one| one.code.split(':').next()),
    );
    let confirmation = obstacles.is_empty().then(|| confirmation(scope, &risks));
    let preview = record!(ErasurePreview {
        places: places.0,
        undecided,
        follow_ups,
        consequences,
        out_of_reach,
        obstacles,
        confirmation
    });
    Ok((preview, Findings { deletions, keys, ..Findings::default() }))
}

/// Shows the fields' new values, and each stream or id that chooses nothing, since a mistake in either would go unseen.
fn note_the_order(scope: &ErasureScope, findings: &mut Findings) {
    for field in scope.order.fields.iter().filter(|field| field.replacement != "null") {
        let text = format!("`{}` would become `{}`", field.name, field.replacement);
        findings.consequences.push(side_effect(format!("sets-{}", field.name), text));
    }
    let given = &scope.order.given.selection;
    let (mut streams, mut ids) = (BTreeSet::from_iter(&given.streams), BTreeSet::from_iter(&given.ids));
    for one in scope.chosen.iter() {
        ids.remove(&one.id);
        one.stream.as_ref().map(|stream| streams.remove(stream));
    }
    for (what, unused) in
        [("stream", streams), ("id", ids)].into_iter().filter(|(_, unused)| !unused.is_empty())
    {
        let text = format!("no chosen event has the {what} {}", list_keys(&unused));
        findings.consequences.push(risk(format!("unused-{what}:{}", unused.len()), text));
    }
}

/// Returns a hash of the order, of the events that its selection chooses, and of the kinds of risk. The other counts are
/// left out, since live traffic changes them.
fn confirmation(scope: &ErasureScope, risks: &BTreeSet<&str>) -> String {
    let selected = scope.chosen.iter().filter(|one| one.place == ErasurePlace::Events);
    let selected = BTreeSet::from_iter(selected.map(|one| [&one.sequence, &one.source, &one.id]));
    let all = serde_json::json!([scope.order.given, selected, risks]).to_string();
    format!("{:016x}", json::hash_parts([&*all].into_iter()))
}

/// Counts the events that the chosen ones have led to, in any number of steps, and that are not chosen themselves.
async fn follow_ups_left(scope: &ErasureScope) -> Result<Vec<FollowUpCount>> {
    let (mut counts, mut lineage) = (BTreeMap::<String, (u64, u64)>::new(), scope.chosen.clone());
    let mut ids = Vec::from_iter(lineage.iter().filter(|one| one.has_follow_ups()).map(|one| one.id.clone()));
    while !ids.is_empty() {
        let causes = std::mem::take(&mut ids);
        let count = |page: Vec<RecordedEvent>| {
            for event in page {
                if lineage.get(&event.meta).is_none() && lineage.has_cause_of(&event.meta) {
                    lineage.put(&event.meta, ErasurePlace::FollowUps, false);
                    ids.push(event.meta.id().to_owned());
                    let Some(json) = event.json() else { continue };
                    let (all, with_copies) = counts.entry(event.meta.event_type().to_owned()).or_default();
                    (*all, *with_copies) = (*all + 1, *with_copies + u64::from(scope.values.is_in(json)));
                }
            }
            Ok(())
        };
        discovery::effects(&scope.engine, &causes, count).await?;
    }
    Ok(counts
        .into_iter()
        .map(|(event_type, (count, with_copies))| record!(FollowUpCount { event_type, count, with_copies }))
        .collect())
}

/// Says where the chosen events and their follow-ups would still have an erased value.
async fn note_what_stays(
    scope: &ErasureScope,
    follow_ups: &[FollowUpCount],
    findings: &mut Findings,
) -> Result<()> {
    for FollowUpCount { event_type, with_copies, .. } in follow_ups.iter().filter(|one| one.with_copies > 0) {
        findings.out_of_reach.push(format!(
            "An erased value stays in {} of `{event_type}`. A later erasure will not know the value, and must choose those by themselves.",
            counted(*with_copies, "follow-up event")
        ));
    }
    if scope.order.fields.iter().any(|field| field.name.contains(['\'', '"'])) {
        findings
            .out_of_reach
            .push("A field's name stays. To erase that too, erase the field that it is in.".to_owned());
    }
    for (sequence, chosen) in scope.chosen.by_sequence() {
        let selected = chosen
            .iter()
            .filter(|(_, one)| one.place == ErasurePlace::Events && !scope.order.fields.is_empty());
        let positions = Vec::from_iter(selected.map(|(position, _)| *position));
        let mut rest = &positions[..];
        while !rest.is_empty() {
            for stored in
                events::next_of(&mut scope.engine.store.connect().await?, sequence, &mut rest).await?
            {
                findings.note_holders(scope, stored)?;
            }
        }
    }
    // A sink's streams are its models' keys, which the sink names itself.
    let named = scope.chosen.iter().filter(|one| one.is_erased() && one.place != ErasurePlace::SinkEvents);
    let in_names = named.filter(|one| one.names().any(|name| scope.values.is_in(name))).count();
    findings.out_of_reach.push(match in_names {
        0 => "Ids and streams' names are not erased.".to_owned(),
        count => format!(
            "Ids and streams' names are not erased, and an erased value is part of those of {}.",
            counted(count as u64, "event")
        ),
    });
    let named = Vec::from_iter(findings.holders.iter().take(MOST_FIELDS_NAMED).map(String::as_str));
    if !named.is_empty() {
        findings.out_of_reach.push(format!(
            "An erased value also stands in {} of the chosen events, and stays there.",
            named.join(" and ")
        ));
    }
    Ok(())
}
