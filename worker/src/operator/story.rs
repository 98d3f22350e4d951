//! One event, and what observers did with it.

use std::borrow::Cow;

use ensue_model::{EventStory, Handling, LoggedEvent, Outcome, UpcastEvent, record};

use super::{
    causation::tree_of,
    queries::{browsing, outcomes},
};
use crate::{
    Error, Operator, RecordedEvent, Result, backfill,
    db::Conn,
    log::{events, numbering},
    names::check_name,
    reducer::{ReducerCode, queries::key_events},
    runtime::{
        definitions,
        history::runs,
        journal::attempts,
        lanes,
        operator::refuse_nul,
        registry::observers::{self, Declaration},
        tracks::{self, Track, TrackRole},
        wants::{self, Wants},
    },
    selector::Selector,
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
        let stored =
            events::at(conn, sequence, vec![position]).await?.events.pop().ok_or(sqlx::Error::RowNotFound)?;
        let outcomes = self.outcomes_of(conn, (&event, &stored)).await?;
        let (tree, tree_cut) = tree_of(conn, &event, attributes.as_deref()).await?;
        Ok(record!(EventStory { event, attributes, upcast: self.upcast(&stored), outcomes, tree, tree_cut }))
    }

    /// Returns the event as this program's upcasts give it, unless they leave it as it is.
    fn upcast(&self, stored: &RecordedEvent) -> Option<UpcastEvent> {
        // The private sequences of inbound sources have names that no program can give, and are never upcast.
        check_name(stored.meta.sequence()).ok()?;
        let (event, error) = match self.engine.program.upcasts.current().apply(stored) {
            Ok(event) if event.has_shape_of(stored) => return None,
            Ok(event) => (event, None),
            Err(failure) => (Cow::Borrowed(stored), Some(failure.to_string())),
        };
        Some(record!(UpcastEvent {
            event_type: event.meta.event_type().to_owned(),
            data: event.json().map(str::to_owned),
            error
        }))
    }

    async fn outcomes_of(
        &self,
        conn: &mut Conn<'_>,
        (event, stored): (&LoggedEvent, &RecordedEvent),
    ) -> Result<Vec<Outcome>> {
        let (mut tracks, wants) = (tracks::all(conn).await?, wants::all(conn).await?);
        let (backfills, mut found) = (backfill::queries::all(conn).await?, Vec::new());
        tracks.retain(|track| !matches!(track.role, TrackRole::Retired | TrackRole::Dropped));
        tracks.sort_by_key(|track| track.role != TrackRole::Live);
        for observer in observers::all(conn).await? {
            let (name, kind) = (&observer.declared.name, observer.declared.kind);
            let has_generations = self.engine.program.feature_of(kind).has_generations();
            let mut own = Vec::new();
            for track in tracks
                .iter()
                .filter(|track| track.observer == *name && observer.declared.sequence == event.sequence)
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
                    runs: Vec::new(),
                });
                if is_in_range {
                    self.fill_in(conn, &mut outcome, (track, &wants), event).await?;
                }
                if outcome.handling == Handling::Done && stored.is_wholly_erased() {
                    outcome.handling = Handling::Erased;
                } else if outcome.handling == Handling::Done {
                    let mut read = Cow::Borrowed(stored);
                    if let Some(edit) = &outcome.edit {
                        read.to_mut().replace_data(edit.data.clone());
                    }
                    outcome.handling = match has_generations {
                        true => self.how_folded(conn, track, &read).await?,
                        false => self.how_handled(conn, (&observer.declared, track), &outcome, &read).await?,
                    };
                }
                if is_in_range || track.role == TrackRole::Live {
                    outcome.runs =
                        runs::of(conn, track.id, event, outcome.handling == Handling::Done).await?;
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

            other => other,
        };
        outcome.message = message.filter(|_| matches!(handling, Handling::Failed | Handling::Retrying));
        outcome.attempts = attempts::of(conn, track.id, event.position).await?;
        outcome.edit = outcomes::last_edit(conn, track.id, event.position).await?;
        Ok(())
    }

    /// Says whether a reducer has folded a finished event, or has left it out. The index from keys to events is slow to
    /// read by position, so the reducer's code is asked instead if this process has it.
    async fn how_folded(
        &self,
        conn: &mut Conn<'_>,
        track: &Track,
        stored: &RecordedEvent,
    ) -> Result<Handling> {
        let mut has_key = track.by_stream.then(|| stored.meta.stream().is_some());
        if let Some(code) = self.engine.program.code_for(track)
            && let Ok(selected) = code.selector.select(stored)
        {
            let Some(event) = selected else { return Ok(Handling::Filtered) };
            has_key = ReducerCode::of(&code).fold.keys(&event).ok().map(|keys| !keys.is_empty()).or(has_key);
        }
        let has_key = match has_key {
            Some(has_key) => has_key,
            None => key_events::has(conn, track.id, stored.position()).await?,
        };
        Ok(if has_key { Handling::Done } else { Handling::Skipped })
    }

    /// Says whether a handler or a destination has run a finished event, or has left it out.
    ///
    /// An event that is left out has no row, so the selector that the track had at that position is asked again. An
    /// event that may have met another selector, in the queue or ahead of the cursor, can have a record of its own.
    /// For one that a publisher has finished ahead of the cursor, the selector in force is asked.
    async fn how_handled(
        &self,
        conn: &mut Conn<'_>,
        (declared, track): (&Declaration, &Track),
        outcome: &Outcome,
        stored: &RecordedEvent,
    ) -> Result<Handling> {
        let position = stored.position();
        if let Some(&is_left_out) =
            definitions::decisions(conn, track.id, (position - 1, position)).await?.get(&position)
        {
            return Ok(if is_left_out { Handling::Filtered } else { Handling::Done });
        }
        if !outcome.attempts.is_empty() {
            return Ok(Handling::Done);
        }
        let is_passed = lanes::all(conn)
            .await?
            .iter()
            .any(|lane| lane.track == track.id && lane.cursor >= stored.position());
        let version = match is_passed {
            true => definitions::selector_at(conn, track.id, stored.position()).await?,
            false => declared.versions.first().cloned(),
        };
        let upcasts = &self.engine.program.upcasts;
        let version = version.filter(|version| version.events.matches(stored.meta.event_type()));
        let selector =
            version.and_then(|version| Selector::restore(version.types(), &version.definition, upcasts));
        Ok(if selector.is_some_and(|selector| selector.rules_out(stored)) {
            Handling::Filtered
        } else {
            Handling::Done
        })
    }
}
