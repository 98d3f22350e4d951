//! One event, and what observers did with it.

use ensue_model::{EventStory, Handling, Kind, LoggedEvent, Outcome, record};

use super::{
    causation::tree_of,
    queries::{browsing, outcomes},
};
use crate::{
    Error, Operator, Result, backfill,
    db::Conn,
    log::{events, numbering},
    reducer::{Reducers, queries::key_events},
    runtime::{
        journal::attempts,
        operator::refuse_nul,
        registry::observers,
        tracks::{self, Track, TrackRole},
        wants::{self, Wants},
    },
};

impl Operator {
    /// Returns the event at a position, with what each observer did with it, and its causes and effects.
    pub async fn event(&self, sequence: &str, position: i64) -> Result<EventStory> {
        refuse_nul([Some(sequence)])?;
        let conn = &mut self.engine.store.connect().await?;
        numbering::number_all(conn).await?;
        let (event, attributes) = browsing::whole(conn, sequence, position).await?.ok_or_else(|| {
            Error::NotFound(format!("the sequence `{sequence}` has no event at position {position}"))
        })?;
        let outcomes = self.outcomes_of(conn, &event).await?;
        let (tree, tree_cut) = tree_of(conn, &event, attributes.as_deref()).await?;
        Ok(record!(EventStory { event, attributes, outcomes, tree, tree_cut }))
    }

    async fn outcomes_of(&self, conn: &mut Conn<'_>, event: &LoggedEvent) -> Result<Vec<Outcome>> {
        let (mut tracks, wants) = (tracks::all(conn).await?, wants::all(conn).await?);
        let (backfills, mut found) = (backfill::queries::all(conn).await?, Vec::new());
        tracks.retain(|track| !matches!(track.role, TrackRole::Retired | TrackRole::Dropped));
        tracks.sort_by_key(|track| track.role != TrackRole::Live);
        for observer in observers::all(conn).await? {
            let (name, kind) = (observer.declared.name, observer.declared.kind);
            let has_generations = self.engine.program.feature_of(kind).has_generations();
            let mut own = Vec::new();
            for track in tracks
                .iter()
                .filter(|track| track.observer == name && observer.declared.sequence == event.sequence)
            {
                let (wants, backfill) = (Wants::among(&wants, track.id), backfills.get(&track.id));
                // A backfill that was cancelled may have finished events beyond its end.
                let is_past_end = track.ends_at.is_some_and(|end| event.position > end);
                let is_in_range = track.starts_after < event.position
                    && (!is_past_end
                        || backfill.is_some_and(|backfill| backfill.cancelled)
                            && outcomes::of(conn, track.id, event).await?.0 == Handling::Done)
                    && backfill.is_none_or(|backfill| backfill.plan.has(event.position, event.time));
                if !wants.reach(&event.event_type, event.position)
                    || !is_in_range && track.role != TrackRole::Live
                {
                    continue;
                }
                let mut outcome = record!(Outcome {
                    observer: name.clone(),
                    kind,
                    generation: has_generations.then_some(track.generation),
                    generation_state: track.role.generation_state().filter(|_| has_generations),
                    backfill: track.ends_at.map(|_| backfill::queries::number(&backfills, track)),
                    edit: None,
                    handling: Handling::Earlier,
                    message: None,
                    attempts: Vec::new(),
                });
                if is_in_range {
                    self.fill_in(conn, &mut outcome, (track, &wants), event).await?;
                }
                own.push(outcome);
            }
            // Once a backfill has covered the event, there is no need to show that the live track began after it.
            let is_backfilled = own.iter().any(|outcome| outcome.backfill.is_some());
            found.extend(
                own.into_iter().filter(|outcome| !is_backfilled || outcome.handling != Handling::Earlier),
            );
        }
        Ok(found)
    }

    async fn fill_in(
        &self,
        conn: &mut Conn<'_>,
        outcome: &mut Outcome,
        (track, wants): (&Track, &Wants),
        event: &LoggedEvent,
    ) -> Result<()> {
        let (handling, message) = outcomes::of(conn, track.id, event).await?;
        outcome.handling = match handling {
            // The cursor may have passed the event before any release wanted its type.
            Handling::Done if !wants.cover(&event.event_type, event.position) => Handling::Earlier,
            Handling::Done if outcome.kind == Kind::Reducer && !self.has_key(conn, track, event).await? => {
                Handling::Skipped
            }
            other => other,
        };
        outcome.message = message.filter(|_| matches!(handling, Handling::Failed | Handling::Retrying));
        outcome.attempts = attempts::of(conn, track.id, event.position).await?;
        outcome.edit = outcomes::last_edit(conn, track.id, event.position).await?;
        Ok(())
    }

    /// Returns whether a reducer finds a key for the event. The index from keys to events is slow to read by position,
    /// so the reducer's code is asked instead if this process has it.
    async fn has_key(&self, conn: &mut Conn<'_>, track: &Track, event: &LoggedEvent) -> Result<bool> {
        if track.by_stream {
            return Ok(event.stream.is_some());
        }
        if let Some(code) = Reducers::code_for(&self.engine, track)
            && let Some(whole) = events::at(conn, &event.sequence, vec![event.position]).await?.events.pop()
            && let Ok(key) = code.fold.key(&whole)
        {
            return Ok(key.is_some());
        }
        key_events::has(conn, track.id, event.position).await
    }
}
