//! An event's tree of causes and effects.

use ensue_model::{LoggedEvent, Relative, record};

use super::queries::causation;
use crate::{
    Result,
    db::Conn,
    event::CAUSATION_SOURCE,
    json::{self, Fields},
};

const MOST_CAUSES: usize = 50;
const MOST_EFFECTS: usize = 100;
/// How many events one query reads, of which some may belong to another event with the same id.
const MOST_CANDIDATES: u32 = 1000;

type WithAttributes = (LoggedEvent, Option<String>);

/// Returns the event's chain of causes, the event itself and its effects, and whether that tree was cut short.
/// Publishers choose causation ids, so these may form a cycle. Each event is listed only once.
pub(super) async fn tree_of(
    conn: &mut Conn<'_>,
    event: &LoggedEvent,
    attributes: Option<&str>,
) -> Result<(Vec<Relative>, bool)> {
    let this = record!(LoggedEvent { data: None, data_cut: event.data.is_some(), ..event.clone().into() });
    let (mut lineage, mut earliest, mut is_cut) =
        (vec![this.clone()], (this, attributes.map(str::to_owned)), false);
    while let Some(id) = earliest.0.causation_id.clone() {
        let candidates = causation::with_ids(conn, vec![&id], MOST_CANDIDATES).await?;
        let cause = cause_among(&candidates, &earliest)
            .filter(|(cause, _)| !lineage.iter().any(|one| is_same(one, cause)));
        let Some(cause) = cause.cloned() else { break };
        is_cut = lineage.len() > MOST_CAUSES;
        if is_cut {
            break;
        }
        lineage.insert(0, cause.0.clone());
        earliest = cause;
    }

    // The effects are found one level at a time. Each is kept as a pair of its cause and itself.
    let (mut effects, mut latest) = (Vec::<(LoggedEvent, LoggedEvent)>::new(), vec![event.clone()]);
    while !latest.is_empty() && effects.len() <= MOST_EFFECTS {
        let ids: Vec<_> = latest.iter().map(|cause| cause.id.as_str()).collect();
        let found = causation::with_causation_ids(conn, ids.clone(), MOST_CANDIDATES).await?;
        let candidates = causation::with_ids(conn, ids, MOST_CANDIDATES).await?;
        is_cut |= found.len().max(candidates.len()) == MOST_CANDIDATES as usize;
        let known = effects.len();
        for effect in &found {
            let is_listed =
                lineage.iter().chain(effects.iter().map(|(_, one)| one)).any(|one| is_same(one, &effect.0));
            if let Some((cause, _)) = cause_among(&candidates, effect)
                && latest.iter().any(|one| is_same(one, cause))
                && !is_listed
                && effects.len() <= MOST_EFFECTS
            {
                effects.push((cause.clone(), effect.0.clone()));
            }
        }
        latest = effects[known..].iter().map(|(_, effect)| effect.clone()).collect();
    }
    is_cut |= effects.len() > MOST_EFFECTS;
    effects.truncate(MOST_EFFECTS);

    let depth = lineage.len() as u32;
    let mut tree: Vec<_> =
        lineage.into_iter().zip(0..).map(|(event, depth)| record!(Relative { depth, event })).collect();
    push_effects(event, depth, &mut effects, &mut tree);
    Ok((tree, is_cut))
}

/// Picks an effect's cause among the candidates. Several sources may use one id, so an effect that does not name its
/// cause's source gets the likeliest candidate. What counts most is that the candidate was stored before the effect,
/// then that it has the same correlation id, then the same source, and then the same sequence. Of equal candidates, the
/// latest wins.
fn cause_among<'a>(
    candidates: &'a [WithAttributes],
    (effect, attributes): &WithAttributes,
) -> Option<&'a WithAttributes> {
    let fields = attributes.as_deref().and_then(|attributes| Fields::parse(attributes).ok());
    let source = fields.and_then(|fields| fields.get(CAUSATION_SOURCE).map(json::text));
    let named = candidates.iter().filter(|(one, _)| {
        Some(&one.id) == effect.causation_id.as_ref()
            && source.as_ref().is_none_or(|source| *source == one.source)
    });
    named.max_by_key(|(one, _)| {
        let is_earlier = one.recorded_at <= effect.recorded_at;
        let shares = [one.correlation_id == effect.correlation_id, one.source == effect.source];
        (is_earlier, shares, one.sequence == effect.sequence)
    })
}

fn is_same(one: &LoggedEvent, other: &LoggedEvent) -> bool {
    (one.position, &one.sequence) == (other.position, &other.sequence)
}

fn push_effects(
    cause: &LoggedEvent,
    depth: u32,
    unplaced: &mut Vec<(LoggedEvent, LoggedEvent)>,
    tree: &mut Vec<Relative>,
) {
    let own: Vec<_> = unplaced.extract_if(.., |(its_cause, _)| is_same(its_cause, cause)).collect();
    for (_, event) in own {
        tree.push(record!(Relative { depth, event: event.clone() }));
        push_effects(&event, depth + 1, unplaced, tree);
    }
}
