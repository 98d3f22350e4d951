//! Has each sink take the models that an erasure has folded again, and erases the older events of a sequence sink.
//!
//! The sink's own worker does the writing. The erasure asks for that, and waits until the tables show that it is done.

mod history;
mod leftovers;

use std::{collections::BTreeSet, time::Duration};

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use ensue_model::{ErasurePlace, Kind};
use serde::{Deserialize, Serialize};

use super::{
    Sinks,
    queries::copies::{self, Copy},
};
use crate::{
    Result,
    db::{Conn, PAGE_BYTES},
    erasing::{Erasable, Eraser, ErasureOutcome, ErasureScope, Findings, QuotingColumn, Turn},
    key::Key,
    log::events,
    reducer::{
        self,
        queries::{
            erasure_keys::{self, KeyState},
            mirrors,
            models::{self, Collection},
        },
    },
    runtime::{
        Engine, StatusSnapshot, lanes,
        operator::confirmation::side_effect,
        registry::observers::Registered,
        tracks::{self, Track, TrackRole},
        worker,
    },
};

const POLL_INTERVAL: Duration = Duration::from_millis(40);

struct SinkEraser;

impl Erasable for Sinks {
    const ERASER: Option<&'static dyn Eraser> = Some(&SinkEraser);
}

/// How far an erasure has come with one sink.
#[derive(Default, Serialize, Deserialize)]
struct SinkProgress {
    /// The sink has all that the rounds up to this one have changed.
    done: i64,
    /// The latest round for which the sink has been made to start again.
    restarted: i64,
    asked: Option<SinkRequest>,
}

/// A request to a sink to take the models of a round.
#[derive(Serialize, Deserialize)]
struct SinkRequest {
    round: i64,
    at: DateTime<Utc>,
    /// The copy of the generation that was hot.
    copy: i64,
}

#[async_trait]
impl Eraser for SinkEraser {
    fn quoting_columns(&self) -> &'static [QuotingColumn] {
        const { &[QuotingColumn::new("unsent", "refusal")] }
    }

    async fn preview(&self, scope: &mut ErasureScope, findings: &mut Findings) -> Result<()> {
        let engine = scope.engine.clone();
        let conn = &mut engine.store.connect().await?;
        let snapshot = StatusSnapshot::read(conn).await?;
        for (sink, track) in snapshot.of_kind(Kind::Sink) {
            let (name, reducer) = (&sink.declared.name, reducer_of(sink));
            let Some(keys) = findings.keys.get(reducer) else { continue };
            findings.places.add(ErasurePlace::SinkModels, Some(name), keys.len() as u64);
            history::preview(conn, scope, sink, findings).await?;
            if let Some(obstacle) = obstacle(&engine, &snapshot, sink, track) {
                findings.consequences.push(side_effect(
                    format!("waits-{}", track.id),
                    format!("the erasure would not finish while {obstacle}"),
                ));
            }
        }
        leftovers::preview(conn, scope, &snapshot, findings).await
    }

    async fn erase(&self, turn: &mut Turn<'_>) -> Result<ErasureOutcome> {
        let (engine, mut outcome) = (turn.scope.engine.clone(), ErasureOutcome::Done);
        let snapshot = StatusSnapshot::read(&mut engine.store.connect().await?).await?;
        leftovers::note_newly_forgotten(turn, &snapshot).await?;
        for (sink, track) in snapshot.of_kind(Kind::Sink) {
            let (reducer, done) = (reducer_of(sink), turn.noted::<SinkProgress>(track.id).done);
            if !snapshot
                .tracks
                .iter()
                .filter(|one| one.observer == reducer)
                .all(|one| reducer::erasure::is_done(turn, one))
            {
                outcome = outcome
                    .and(ErasureOutcome::Waits(format!("`{reducer}` has yet to fold its models again")));
                continue;
            }
            let keys =
                erasure_keys::since(&mut engine.store.connect().await?, turn.hold.erasure, reducer, done)
                    .await?;
            let Some(round) = keys.iter().map(|(.., state)| state.round).max() else { continue };
            let update = SinkUpdate { engine: &engine, sink, keys, round }.run(turn);
            outcome = outcome.and(match !snapshot.is_served(track) && has_sink(&engine, sink) {
                true => Box::pin(worker::run_during(&engine, worker::Scope::Track(track.id), update)).await?,
                false => update.await?,
            });
        }
        Ok(outcome)
    }
}

struct SinkUpdate<'a> {
    engine: &'a Engine,
    sink: &'a Registered,
    /// The keys that the sink must take again, each with its generation's track.
    keys: Vec<(i64, Key, KeyState)>,
    round: i64,
}

impl SinkUpdate<'_> {
    async fn run(self, turn: &mut Turn<'_>) -> Result<ErasureOutcome> {
        let (id, store) = (self.sink.live_track, &self.engine.store);
        let mut progress: SinkProgress = turn.noted(id);
        if progress.restarted < self.round && self.must_start_again().await? {
            let mut conn = turn.hold.begin().await?;
            copies::start_again(&mut conn, id).await?;
            progress.restarted = self.round;
            turn.note(id, &progress);
            turn.commit(conn).await?;
        }
        loop {
            let mut conn = store.connect().await?;
            let (snapshot, copies) =
                (StatusSnapshot::read(&mut conn).await?, copies::of(&mut conn, id).await?);
            drop(conn);
            let Some((sink, track)) =
                snapshot.of_kind(Kind::Sink).into_iter().find(|(_, track)| track.id == id)
            else {
                return Ok(ErasureOutcome::Done);
            };
            match (hot_copy(&copies, &snapshot), &progress.asked) {
                (Some(hot), Some(asked)) if (asked.round, asked.copy) == (self.round, hot.id) => {
                    if copies.iter().all(|copy| copy.is_caught_up_at(asked.at)) {
                        turn.note(id, SinkProgress { done: self.round, asked: None, ..progress });
                        let keys = BTreeSet::from_iter(self.keys.iter().map(|(_, key, _)| key));
                        turn.count(ErasurePlace::SinkModels, Some(&sink.declared.name), keys.len() as u64);
                        return turn.save().await.map(|()| ErasureOutcome::Done);
                    }
                }
                (Some(hot), _) => {
                    let mut conn = turn.hold.begin().await?;
                    let at = self.ask(&mut conn, turn).await?;
                    progress.asked = Some(SinkRequest { round: self.round, at, copy: hot.id });
                    turn.note(id, &progress);
                    turn.commit(conn).await?;
                    self.engine.note_change();
                    continue;
                }
                (None, _) => {}
            }
            if let Some(obstacle) = obstacle(self.engine, &snapshot, sink, track) {
                return Ok(ErasureOutcome::Waits(obstacle));
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Whether a key that may be an erased value has lost its model. A sink that switches remembers the keys of deleted
    /// models, and so must then be given a new copy.
    async fn must_start_again(&self) -> Result<bool> {
        let (name, conn) = (&self.sink.declared.name, &mut self.engine.store.connect().await?);
        if super::is_in_database(name)
            || self.engine.program.feature::<Sinks>().get(name).is_some_and(|own| !own.switches)
        {
            return Ok(false);
        }
        let tracks = tracks::of(conn, reducer_of(self.sink)).await?;
        for (track, key, _) in self.keys.iter().filter(|(.., state)| state.has_lost_events) {
            let Some(track) = tracks.iter().find(|one| one.id == *track) else { continue };
            if models::load(conn, &Collection::of(track), &[key], PAGE_BYTES).await?.pop().flatten().is_none()
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Asks for the models to be sent, and returns the time of that. The sink's lane is revoked, so that no batch which has
    /// read an old model can be recorded as sent. The switch that is asked for deletes the copies of dropped generations.
    async fn ask(&self, conn: &mut Conn<'_>, turn: &mut Turn<'_>) -> Result<DateTime<Utc>> {
        let (id, is_sequence) = (self.sink.live_track, super::is_in_database(&self.sink.declared.name));
        lanes::revoke_track(conn, id).await?;
        copies::ask_for_switch(conn, id).await?;
        let all = BTreeSet::from_iter(self.keys.iter().map(|(_, key, _)| &**key));
        for track in tracks::of(conn, reducer_of(self.sink)).await? {
            lanes::lock(conn, track.id).await?;
            // The fold has already noted a key that has lost events, if that was needed. To send such a key to a new copy
            // would leave the key there.
            let own = self
                .keys
                .iter()
                .filter(|(own, _, state)| *own == track.id && (is_sequence || !state.has_lost_events));
            mirrors::note_changed(conn, track.id, own.map(|(_, key, _)| &**key).collect()).await?;
        }
        if is_sequence {
            history::choose_all(conn, turn, self.sink, all).await?;
        }
        events::real_now(conn).await
    }
}

fn reducer_of(sink: &Registered) -> &str {
    sink.declared.details.parent.as_deref().unwrap_or_default()
}

fn has_sink(engine: &Engine, sink: &Registered) -> bool {
    engine.program.feature::<Sinks>().get(&sink.declared.name).is_some()
}

/// Returns the copy of the hot generation, if the sink shows it, has seeded every copy, and has none that is obsolete.
fn hot_copy<'a>(copies: &'a [Copy], snapshot: &StatusSnapshot) -> Option<&'a Copy> {
    let role = |copy: &Copy| {
        snapshot.track(copy.source).map(|track| track.role).filter(|role| *role != TrackRole::Dropped)
    };
    let is_steady = copies.iter().all(|copy| copy.seeded_to.is_none() && role(copy).is_some());
    copies.iter().find(|copy| is_steady && copy.shown && role(copy) == Some(TrackRole::Live))
}

/// Says what keeps a sink from taking models, if anything does.
fn obstacle(engine: &Engine, snapshot: &StatusSnapshot, sink: &Registered, track: &Track) -> Option<String> {
    let name = &sink.declared.name;
    match snapshot.trouble(track) {
        _ if sink.paused => Some(format!("the sink `{name}` is paused")),
        _ if !snapshot.is_served(track) && !has_sink(engine, sink) => {
            Some(format!("no worker has the sink `{name}`"))
        }
        trouble => trouble.map(|trouble| format!("the sink `{name}` cannot go on ({trouble})")),
    }
}
