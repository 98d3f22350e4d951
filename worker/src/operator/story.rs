//! One event: what observers did with it, and its causes and effects.

use ensue_model::{EventStory, Handling, Kind, LoggedEvent, Outcome, Relative, record};

use super::{Operator, refuse_nul};
use crate::{
    Error, Result,
    store::{
        Conn, browsing, journal, numbering, observers, outcomes,
        tracks::{self, Role, Track},
        wants::{self, Wants},
    },
};

const MOST_CAUSES: usize = 50;
const MOST_EFFECTS: usize = 100;

impl Operator {
    /// The event at a position, and all that came of it.
    pub async fn event(&self, sequence: &str, position: i64) -> Result<EventStory> {
        refuse_nul([Some(sequence)])?;
        let conn = &mut self.engine.store.connect().await?;
        numbering::number_all(conn).await?;
        let (event, attributes) = browsing::whole(conn, sequence, position).await?.ok_or_else(|| {
            Error::NotFound(format!("the sequence `{sequence}` has no event at position {position}"))
        })?;
        let outcomes = outcomes_of(conn, &event).await?;
        let (tree, tree_cut) = tree_of(conn, &event).await?;
        Ok(record!(EventStory { event, attributes, outcomes, tree, tree_cut }))
    }
}

async fn outcomes_of(conn: &mut Conn<'_>, event: &LoggedEvent) -> Result<Vec<Outcome>> {
    let (tracks, mut found) = (tracks::all(conn).await?, Vec::new());
    let wants = wants::all(conn).await?;
    let wants_of = |track: &Track| Wants::among(&wants, track.id);
    for observer in observers::all(conn).await? {
        let (name, kind) = (observer.declared.name, observer.declared.kind);
        let Some(live) = tracks.iter().find(|track| track.id == observer.live_track) else { continue };
        if observer.declared.sequence != event.sequence
            || !wants_of(live).reach(&event.event_type, event.position)
        {
            continue;
        }
        // The latest pass over it counts: a backfill may repeat what the live track did.
        let covering = tracks.iter().rfind(|track| {
            track.observer == name
                && matches!(track.role, Role::Live | Role::Backfilling | Role::Backfilled)
                && track.starts_after < event.position
                && track.ends_at.is_none_or(|end| event.position <= end)
                && wants_of(track).reach(&event.event_type, event.position)
        });
        let mut outcome = record!(Outcome {
            observer: name,
            kind,
            handling: Handling::Earlier,
            message: None,
            attempts: Vec::new(),
        });
        if let Some(track) = covering {
            let (handling, message) = outcomes::of(conn, track.id, event).await?;
            let has_no_key = kind == Kind::Reducer && track.by_stream && event.stream.is_none();
            outcome.handling = match handling {
                // The cursor may have passed it before any release wanted its type.
                Handling::Done if !wants_of(track).cover(&event.event_type, event.position) => {
                    Handling::Earlier
                }
                Handling::Done if has_no_key => Handling::Skipped,
                other => other,
            };
            outcome.message = message.filter(|_| matches!(handling, Handling::Failed | Handling::Retrying));
            outcome.attempts = journal::attempts(conn, track.id, event.position).await?;
        }
        found.push(outcome);
    }
    Ok(found)
}

/// Publishers choose causation ids, so they may form a ring. Each event is listed once.
async fn tree_of(conn: &mut Conn<'_>, event: &LoggedEvent) -> Result<(Vec<Relative>, bool)> {
    let is_among = |events: &[LoggedEvent], one: &LoggedEvent| {
        events.iter().any(|other| (&other.sequence, other.position) == (&one.sequence, one.position))
    };
    let mut line =
        vec![record!(LoggedEvent { data: None, data_cut: event.data.is_some(), ..event.clone().into() })];
    let mut cut = false;
    while let Some(cause) = browsing::cause_of(conn, &line[0]).await?.filter(|cause| !is_among(&line, cause))
    {
        cut = line.len() > MOST_CAUSES;
        if cut {
            break;
        }
        line.insert(0, cause);
    }

    let (mut effects, mut latest) = (Vec::new(), line[line.len() - 1..].to_vec());
    while !latest.is_empty() && effects.len() <= MOST_EFFECTS {
        latest = browsing::effects_of(conn, &latest, (MOST_EFFECTS + 1 - effects.len()) as u32).await?;
        latest.retain(|effect| !is_among(&line, effect) && !is_among(&effects, effect));
        effects.extend(latest.iter().cloned());
    }
    cut |= effects.len() > MOST_EFFECTS;
    effects.truncate(MOST_EFFECTS);

    let depth = line.len() as u32;
    let mut tree: Vec<_> =
        line.into_iter().zip(0..).map(|(event, depth)| record!(Relative { depth, event })).collect();
    descend(&event.id, depth, &mut effects, &mut tree);
    Ok((tree, cut))
}

fn descend(cause: &str, depth: u32, unplaced: &mut Vec<LoggedEvent>, tree: &mut Vec<Relative>) {
    let own: Vec<_> =
        unplaced.extract_if(.., |effect| effect.causation_id.as_deref() == Some(cause)).collect();
    for event in own {
        let id = event.id.clone();
        tree.push(record!(Relative { depth, event }));
        descend(&id, depth + 1, unplaced, tree);
    }
}
