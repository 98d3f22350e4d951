//! A reducer's part of the status: its generations and its sinks.

use ensue_model::{Generation, GenerationState, Progress, ReducerStatus, SinkStatus, record};

use super::Tables;
use crate::{
    Result,
    operator::{
        confirmation::risks_in_words,
        reducers::{Generations, Standing},
    },
    store::{
        Conn, copies,
        observers::Registered,
        tracks::{Role, Track},
        unsent,
    },
};

impl Tables {
    pub(super) async fn reducer(&self, conn: &mut Conn<'_>, reducer: &Registered) -> Result<ReducerStatus> {
        let name = &reducer.declared.name;
        let mut sinks = Vec::new();
        for sink in self.observers.iter().filter(|sink| sink.declared.details.mirrors.as_ref() == Some(name))
        {
            sinks.extend(self.sink(conn, sink, reducer.live_track).await?);
        }
        let tracks = self.tracks.iter().filter(|track| track.observer == *name);
        Ok(record!(ReducerStatus {
            versions: reducer.declared.versions.iter().map(|version| version.number).collect(),
            generations: tracks.filter_map(|track| self.generation(reducer, track)).collect(),
            sinks,
        }))
    }

    pub(super) fn generation(&self, reducer: &Registered, track: &Track) -> Option<Generation> {
        let state = track.role.generation_state()?;
        let (lane, served, failed) =
            (self.lanes_of(track).next()?, self.is_served(track), self.queue(track).failed);

        let is_moving =
            served && lane.worker.is_some() && lane.trouble.is_none() && !track.paused && !reducer.paused;
        let rate = if is_moving { lane.pace } else { 0 };
        let [done, total] = [lane.cursor, self.head(reducer).max(lane.cursor)]
            .map(|position| (position - track.starts_after).max(0).unsigned_abs());
        let progress = record!(Progress {
            done,
            total,
            rate,
            seconds_left: (rate > 0).then(|| (total - done).div_ceil(rate))
        });

        let standing = Standing {
            all: &Generations::among(&reducer.declared, &self.tracks),
            next: track,
            lane,
            hot_lane: self.lanes_of(self.track(reducer.live_track)?).next()?,
            undeployed: self.undeployed.get(&track.id).cloned().unwrap_or_default(),
            failed,
            refused: self.refusals.beyond(track.id, reducer.live_track),
            is_served: served,
            has_code: self.own_tracks.contains(&track.id),
        };
        let consequences = if state == GenerationState::Hot { Vec::new() } else { standing.consequences() };
        let (risk, trouble) = (risks_in_words(&consequences), self.trouble(track));
        let is_rolling_back =
            self.tracks.iter().any(|other| other.observer == track.observer && other.role == Role::Returning);
        let is_fed = (served || lane.cursor >= standing.hot_lane.cursor) && !track.paused && !reducer.paused;
        Some(record!(Generation {
            number: track.generation,
            version: track.version,
            state,
            served,
            cursor: lane.cursor,
            head: self.head(reducer),
            caught_up: lane.caught_up,
            models: lane.tally.models.unsigned_abs(),
            failed,
            started_at: track.started_at,
            retired_at: track.retired_at,
            paused: track.paused,
            swapping: track.promotion.is_some(),
            ready: state == GenerationState::Cold
                && lane.caught_up
                && is_fed
                && !is_rolling_back
                && trouble.is_none()
                && risk.is_none(),
            risk,
            consequences,
            progress: (matches!(track.role, Role::Cold | Role::Returning) && !lane.caught_up)
                .then_some(progress),
            trouble,
        }))
    }

    async fn sink(&self, conn: &mut Conn<'_>, sink: &Registered, hot: i64) -> Result<Option<SinkStatus>> {
        let (Some(track), Some(hot)) = (self.track(sink.live_track), self.track(hot)) else {
            return Ok(None);
        };
        let copies = copies::of(conn, track.id).await?;
        let copy = copies.iter().find(|copy| copy.source == hot.id);
        let (mut waiting, failed, refusal) = match copy {
            Some(copy) => unsent::count(conn, copy).await?,
            None => (0, 0, None),
        };
        if copy.is_none_or(|copy| copy.seeded_to.is_some()) {
            waiting = waiting.max(self.tally(hot).models.unsigned_abs());
        }
        let shown = copies.iter().find(|copy| copy.shown).and_then(|copy| self.track(copy.source));
        Ok(Some(record!(SinkStatus {
            name: sink.declared.name.clone(),
            paused: sink.paused,
            served: self.is_served(track),
            generation: shown.map(|track| track.generation),
            waiting,
            waiting_since: copy.and_then(|copy| copy.oldest_unsent),
            failed,
            trouble: self.trouble(track).or(refusal),
        })))
    }
}
