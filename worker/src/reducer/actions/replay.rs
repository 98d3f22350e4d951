//! The actions that start, control and wait for a replay, which builds a cold generation.

use ensue_model::{AuditAction, Generation, Kind};
use futures_util::{FutureExt, future::BoxFuture};

use super::{
    Generations, mark_dropped,
    waiting::{Waiting, waiting_setters},
};
use crate::{
    Error, Operator, Result,
    db::Conn,
    log::pruning,
    reducer::{Reducers, queries::generations},
    runtime::{
        Engine, Observer, definitions,
        operator::find,
        registry::{
            observers::{Declaration, Version},
            presence,
        },
        tracks::{self, NewTrack, TrackRole},
        wants::generation,
    },
};

/// The start of a replay, which happens when it is awaited. It gives the new generation's number.
#[must_use = "nothing is replayed until this is awaited"]
pub struct Replay<'a> {
    operator: &'a Operator,
    reducer: String,
    version: Option<u32>,
    rate: Option<u32>,
}

/// A wait for a cold generation, which happens when it is awaited. It gives the generation as it then stands.
#[must_use = "nothing happens until this is awaited"]
pub struct FinishReplay<'a> {
    waiting: Waiting<'a>,
    swaps: bool,
    consent: bool,
}

impl Operator {
    /// Starts a cold generation of a reducer, for workers to build beside the hot one.
    pub fn replay(&self, reducer: impl Into<String>) -> Replay<'_> {
        Replay { operator: self, reducer: reducer.into(), version: None, rate: None }
    }

    /// Waits until a reducer's cold generation has caught up. If this process has the generation's code and no worker
    /// does, this process builds the generation, so no worker need be running.
    pub fn finish_replay(&self, reducer: impl Into<String>) -> FinishReplay<'_> {
        FinishReplay { waiting: Waiting::new(self, reducer.into()), swaps: false, consent: false }
    }

    /// Pauses the replay of a reducer's cold generation. The hot generation goes on.
    pub async fn pause_replay(&self, reducer: &str) -> Result<()> {
        self.set_replay_paused(reducer, true).await
    }

    /// Lets a paused replay go on from its checkpoint.
    pub async fn resume_replay(&self, reducer: &str) -> Result<()> {
        self.set_replay_paused(reducer, false).await
    }

    /// Changes the limit, in events a second, of a replay that is under way. `None` is the rate that its code declares.
    pub async fn limit_replay(&self, reducer: &str, events_a_second: Option<u32>) -> Result<()> {
        let mut action = self.begin().await?;
        let cold = Generations::of(&mut action.conn, reducer).await?.cold(self)?;
        generations::set_rate(&mut action.conn, cold.id, check_rate(events_a_second)?).await?;
        let rate =
            events_a_second.map_or("its default rate".to_owned(), |rate| format!("{rate} events a second"));
        action
            .commit(AuditAction::ReplayLimited, reducer, format!("set the replay of {reducer} to {rate}"))
            .await
    }

    /// Drops a reducer's cold generation.
    pub async fn cancel_replay(&self, reducer: &str) -> Result<()> {
        let mut action = self.begin().await?;
        let cold = Generations::of(&mut action.conn, reducer).await?.cold(self)?;
        mark_dropped(&mut action.conn, &cold).await?;
        action
            .commit(AuditAction::ReplayCancelled, reducer, format!("cancelled the replay of {reducer}"))
            .await?;
        self.delete_dropped().await
    }

    async fn set_replay_paused(&self, reducer: &str, paused: bool) -> Result<()> {
        let mut action = self.begin().await?;
        let cold = Generations::of(&mut action.conn, reducer).await?.cold(self)?;
        generations::set_paused(&mut action.conn, cold.id, paused).await?;
        let (done, verb) = if paused {
            (AuditAction::ReplayPaused, "paused")
        } else {
            (AuditAction::ReplayResumed, "resumed")
        };
        action.commit(done, reducer, format!("{verb} the replay of {reducer}")).await
    }
}

impl Replay<'_> {
    /// Builds with this version of the reducer. The default, `None`, is the highest.
    pub fn version(self, version: impl Into<Option<u32>>) -> Self {
        Self { version: version.into(), ..self }
    }

    /// Limits the replay to this many events a second. The default, `None`, is the rate that the reducer's code
    /// declares.
    pub fn rate(self, events_a_second: impl Into<Option<u32>>) -> Self {
        Self { rate: events_a_second.into(), ..self }
    }

    async fn run(self) -> Result<u32> {
        let (observer, mut action) = (self.reducer.as_str(), self.operator.begin().await?);
        let conn = &mut action.conn;
        let (engine, declared) =
            (&self.operator.engine, find(conn, observer, Some(Kind::Reducer)).await?.declared);
        // A command alters no registration, so this program may have a version that no other has declared. But a replay
        // is built only under a definition that is in force, since it would otherwise be outdated from the start.
        let own = Reducers::observers(&engine.program).filter(|reducer| reducer.name == observer);
        let (mut versions, undeployed): (Vec<_>, Vec<_>) = own.map(Observer::as_version).partition(|own| {
            let in_force = declared.versions.iter().find(|other| other.number == own.number);
            in_force.map_or(own.definition.projection.is_none(), |other| other.definition == own.definition)
        });
        if !undeployed.is_empty() && !presence::is_release(engine) {
            return Err(Error::Refused(format!(
                "this program's definition of `{observer}` is not the deployed one; run `migrate` or restart `run`, \
                 which starts the replay of an edit"
            )));
        }
        versions.extend(declared.versions.clone());
        versions.sort_by_key(|version| version.number);
        versions.dedup_by_key(|version| version.number);
        let existing = Generations::of(conn, observer).await?;
        let Some(version) =
            versions.iter().rfind(|known| self.version.is_none_or(|wanted| known.number == wanted))
        else {
            if versions.iter().all(|known| known.definition.projection.is_some()) {
                return Err(existing.refuse("is a projection, and has no versions"));
            }
            let known: Vec<_> = versions.iter().map(|known| known.number.to_string()).collect();
            return Err(existing.refuse(&format!("has no such version; it has {}", known.join(", "))));
        };
        if existing.in_role(TrackRole::Cold).is_some() {
            return Err(existing.refuse("already has a cold generation; swap it in, or cancel it"));
        }
        let (track, generation) = start(engine, conn, &declared, version).await?;
        generations::set_rate(conn, track, check_rate(self.rate)?).await?;
        action.commit(AuditAction::ReplayStarted, observer, describe(observer, version)).await?;
        Ok(generation)
    }
}

/// Creates a cold generation of a version. Returns its track and its number.
pub(super) async fn start(
    engine: &Engine,
    conn: &mut Conn<'_>,
    reducer: &Declaration,
    version: &Version,
) -> Result<(i64, u32)> {
    let (observer, starts_after) = (&reducer.name, pruning::pruned_to(conn, &reducer.sequence).await?);
    let new = NewTrack { observer, version, role: TrackRole::Cold, starts_after, ends_at: None, lanes: 1 };
    let (track, generation) = tracks::create(conn, new).await?;
    definitions::set(conn, track, &version.definition).await?;
    generation::fit_to_releases(engine, conn, track).await?;
    Ok((track, generation))
}

/// Returns the audit's sentence for the start of a replay.
pub(super) fn describe(reducer: &str, version: &Version) -> String {
    match version.definition.projection {
        Some(_) => format!("started a replay of {reducer}"),
        None => format!("started a replay of {reducer}, version {}", version.number),
    }
}

impl<'a> IntoFuture for Replay<'a> {
    type Output = Result<u32>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.run().boxed()
    }
}

impl<'a> FinishReplay<'a> {
    /// Swaps the generation in when it has caught up, as [`Operator::swap`] does.
    pub fn then_swap(self) -> Self {
        Self { swaps: true, ..self }
    }

    /// Lets the swap that [`then_swap`](Self::then_swap) asks for go ahead despite a risk.
    pub fn consent(self, consent: bool) -> Self {
        Self { consent, ..self }
    }

    waiting_setters!();

    async fn run(self) -> Result<Generation> {
        let Waiting { operator, reducer, .. } = &self.waiting;
        let cold =
            Generations::of(&mut operator.engine.store.connect().await?, reducer).await?.cold(operator)?;
        let consent = self.swaps.then(|| operator.consent(self.consent));
        self.waiting.until_caught_up(&cold, consent).await
    }
}

impl<'a> IntoFuture for FinishReplay<'a> {
    type Output = Result<Generation>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.run().boxed()
    }
}

fn check_rate(rate: Option<u32>) -> Result<Option<u32>> {
    match rate {
        Some(0) => Err(Error::InvalidArgument(
            "at a rate of 0 a replay would never end; pause it instead".to_owned(),
        )),
        rate => Ok(rate),
    }
}
