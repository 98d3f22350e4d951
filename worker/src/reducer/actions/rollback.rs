//! The action that makes the most recently retired generation hot again.

use ensue_model::{AuditAction, Generation};
use futures_util::{FutureExt, future::BoxFuture};

use super::{
    Generations, SwapCandidate,
    swap::make_hot,
    waiting::{Waiting, waiting_setters},
};
use crate::{
    Error, Operator, Result,
    log::pruning,
    reducer::queries::generations,
    runtime::{
        lanes,
        operator::{confirmation::Consent, find},
        queue,
        tracks::{self, SwapOrder, Track, TrackRole},
    },
};

/// A rollback, which happens when it is awaited. It gives the generation as it then stands.
///
/// The order to roll back is stored, so if the wait is cut short, workers finish the rollback.
#[must_use = "nothing is rolled back until this is awaited"]
pub struct Rollback<'a> {
    waiting: Waiting<'a>,
    consent: bool,
}

impl Operator {
    /// Brings a reducer's most recently retired generation up to date, and makes it hot again. The hot generation is
    /// retired, so a second rollback undoes the first. An order to swap in the cold generation is called off.
    pub fn rollback(&self, reducer: impl Into<String>) -> Rollback<'_> {
        Rollback { waiting: Waiting::new(self, reducer.into()), consent: false }
    }

    /// Calls off a rollback that is still catching up.
    pub async fn cancel_rollback(&self, reducer: &str) -> Result<()> {
        let mut action = self.begin().await?;
        let all = Generations::of(&mut action.conn, reducer).await?;
        let returning = all.expected(self, all.in_role(TrackRole::Returning), "is not being rolled back")?;
        tracks::set_role(&mut action.conn, returning.id, TrackRole::Retired).await?;
        action
            .commit(AuditAction::RollbackCancelled, reducer, format!("cancelled the rollback of {reducer}"))
            .await
    }
}

impl<'a> Rollback<'a> {
    /// Agrees to go back to a generation despite a risk: any that [`Operator::swap`] needs consent for, or that the
    /// generation cannot catch up because its version is no longer deployed. Without this, such a rollback fails with
    /// [`Error::ConsentNeeded`].
    pub fn consent(self, consent: bool) -> Self {
        Self { consent, ..self }
    }

    waiting_setters!();

    async fn run(self) -> Result<Generation> {
        let (operator, reducer) = (self.waiting.operator, self.waiting.reducer.clone());
        let consent = operator.consent(self.consent);
        let track = order_rollback(operator, &reducer, &consent).await?;
        let outcome = self.waiting.until_caught_up(&track, Some(consent)).await;
        // The caller is told that the rollback did not happen, so the stored order is cancelled. Otherwise a worker
        // could carry it out later, by surprise.
        if let Err(Error::ConsentNeeded(_) | Error::Unconfirmed(_) | Error::Refused(_)) = outcome {
            let _ = operator.cancel_rollback(&reducer).await;
        }
        outcome
    }
}

impl<'a> IntoFuture for Rollback<'a> {
    type Output = Result<Generation>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.run().boxed()
    }
}

/// Stores the order to roll back, and returns the generation that is to catch up. A generation that cannot catch up is
/// made hot at once.
async fn order_rollback(operator: &Operator, reducer: &str, consent: &Consent) -> Result<Track> {
    let mut action = operator.begin().await?;
    let conn = &mut action.conn;
    let all = Generations::of(conn, reducer).await?;
    let track = all.in_role(TrackRole::Returning).or(all.retired().into_iter().next());
    let track =
        all.expected(operator, track, "has no retired generation; replay the version that you want")?;
    let hot_lane = lanes::lock_single(conn, all.hot()?.id).await?;
    let lane = lanes::lock_single(conn, track.id).await?;

    if lane.cursor < pruning::pruned_to(conn, &all.sequence).await? {
        return Err(all.refuse(&format!(
            "cannot go back to generation {}: events that it has yet to fold have been pruned",
            track.generation
        )));
    }
    let candidate =
        SwapCandidate::read(conn, (&all, &track), (&hot_lane, &lane), operator.has_code(&track)).await?;
    consent.check_generation(track.generation, candidate.consequences())?;
    if candidate.cannot_catch_up() {
        make_hot(action, &all, &track).await?;
        return operator.delete_dropped().await.map(|()| track);
    }
    if find(conn, reducer, None).await?.paused {
        return Err(
            all.refuse(&format!("is paused, so generation {} cannot catch up; resume it", track.generation))
        );
    }
    // The generation's last worker may still hold its lane, and believe that it has caught up.
    lanes::revoke(conn, &lane).await?;
    generations::mark_behind(conn, track.id).await?;
    // Nobody could retry the generation's failed messages while it was retired, and their cause may have been fixed
    // since.
    if track.role == TrackRole::Retired {
        queue::retry_all(conn, track.id).await?;
    }
    tracks::set_role(conn, track.id, TrackRole::Returning).await?;
    let order = SwapOrder { by: operator.who.to_string(), consent: matches!(consent, Consent::All) };
    generations::set_swap_order(conn, track.id, Some(&order)).await?;
    generations::set_accepted(conn, track.id, operator.expected.accept.as_deref().unwrap_or_default())
        .await?;
    action
        .commit(AuditAction::RollbackStarted, reducer, format!("started a rollback of {reducer}"))
        .await
        .map(|()| track)
}
