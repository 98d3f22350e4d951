//! A reducer's part of the status: its generations.

use ensue_model::{Generation, GenerationState, Progress, ReducerStatus, record};

use super::{
    actions::{Generations, SwapCandidate},
    queries::mirrors::{self, RefusedModels},
};
use crate::{
    Error, Operator, Result,
    runtime::{
        Engine, StatusSnapshot,
        operator::confirmation::risks_in_words,
        registry::observers::Registered,
        tracks::{Track, TrackRole},
    },
};

pub(super) struct ReducerFigures<'a> {
    pub(super) engine: &'a Engine,
    pub(super) snapshot: &'a StatusSnapshot,
    pub(super) refused: RefusedModels,
}

impl Operator {
    /// Returns one generation's status, and whether its reducer is paused.
    pub(super) async fn generation(&self, wanted: &Track) -> Result<(Generation, bool)> {
        let conn = &mut self.engine.store.connect().await?;
        let snapshot = &StatusSnapshot::read(conn).await?;
        let all = ReducerFigures { engine: &self.engine, snapshot, refused: mirrors::refused(conn).await? };
        if let Some(reducer) = snapshot.observers.iter().find(|one| one.declared.name == wanted.observer)
            && let Some(found) =
                all.reducer(reducer)?.generations.into_iter().find(|one| one.number == wanted.generation)
            && snapshot.track(wanted.id).is_some()
        {
            return Ok((found, reducer.paused));
        }
        Err(Error::Refused(format!("generation {} of `{}` was dropped", wanted.generation, wanted.observer)))
    }
}

impl ReducerFigures<'_> {
    /// Returns a reducer's status. Its list of sinks is left empty, for the sinks' feature to fill.
    pub(super) fn reducer(&self, reducer: &Registered) -> Result<ReducerStatus> {
        let all = Generations::among(&reducer.declared, &self.snapshot.tracks)?;
        let tracks = self.snapshot.tracks.iter().filter(|track| track.observer == reducer.declared.name);
        Ok(record!(ReducerStatus {
            versions: reducer.declared.versions.iter().map(|version| version.number).collect(),
            definition: reducer
                .declared
                .versions
                .last()
                .map(|version| version.definition.clone())
                .unwrap_or_default(),
            generations: tracks.filter_map(|track| self.generation(reducer, &all, track)).collect(),
            sinks: Vec::new(),
        }))
    }

    fn generation(&self, reducer: &Registered, all: &Generations, track: &Track) -> Option<Generation> {
        let state = track.role.generation_state()?;
        let (lane, served, failed) = (
            self.snapshot.lanes_of(track).next()?,
            self.snapshot.is_served(track),
            self.snapshot.queue(track).failed,
        );

        let is_moving =
            served && lane.worker.is_some() && lane.trouble.is_none() && !track.paused && !reducer.paused;
        let rate = if is_moving { lane.pace } else { 0 };
        let [done, total] = [lane.cursor, self.snapshot.head(reducer).max(lane.cursor)]
            .map(|position| (position - track.starts_after).max(0).unsigned_abs());
        let progress = record!(Progress {
            done,
            total,
            rate,
            seconds_left: (rate > 0).then(|| (total - done).div_ceil(rate))
        });

        let candidate = SwapCandidate {
            all,
            next: track,
            lane,
            hot_lane: self.snapshot.lanes_of(self.snapshot.track(reducer.live_track)?).next()?,
            undeployed: self.snapshot.undeployed.get(&track.id).cloned().unwrap_or_default(),
            failed,
            refused: self.refused.excess_over(track.id, reducer.live_track),
            is_served: served,
            has_code: self.engine.program.code_for(track).is_some(),
        };
        let consequences = if state == GenerationState::Hot { Vec::new() } else { candidate.consequences() };
        let (risk, trouble) = (risks_in_words(&consequences), self.snapshot.trouble(track));

        let is_fed = (served || lane.cursor >= candidate.hot_lane.cursor) && !track.paused && !reducer.paused;
        Some(record!(Generation {
            number: track.generation,
            version: track.version,
            definition: track.definition.clone(),
            outdated: reducer.declared.has_outdated(track),
            state,
            served,
            cursor: lane.cursor,
            head: self.snapshot.head(reducer),
            caught_up: lane.caught_up,
            models: lane.tally.models.unsigned_abs(),
            failed,
            started_at: track.started_at,
            retired_at: track.retired_at,
            paused: track.paused,
            swapping: track.swap_order.is_some(),
            ready: state == GenerationState::Cold
                && lane.caught_up
                && is_fed
                && !all.is_rolling_back()
                && trouble.is_none()
                && risk.is_none(),
            risk,
            consequences,
            progress: (matches!(track.role, TrackRole::Cold | TrackRole::Returning) && !lane.caught_up)
                .then_some(progress),
            trouble,
        }))
    }
}
