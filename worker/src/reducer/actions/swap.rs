//! The swap, which makes a generation hot. A rollback ends with the same step.

use std::time::{Duration, Instant};

use ensue_model::AuditAction;

use super::{Generations, SwapCandidate, mark_dropped};
use crate::{
    Error, Operator, Result,
    reducer::queries::generations,
    reducer::view_changes,
    runtime::{
        lanes,
        operator::{Action, confirmation::Consent},
        queue::counts,
        tracks::{self, SwapOrder, Track, TrackRole},
    },
};

/// How long a swap goes on trying while the gap to the hot generation does not narrow.
const NO_PROGRESS_TIMEOUT: Duration = Duration::from_secs(10);
/// The hot generation is held still only for a generation that is at most this many events behind it.
const MAX_GAP_FOR_HOLD: i64 = 5000;
/// How long a generation gets to catch up by itself, before the hot one is held still for it.
const WAIT_BEFORE_HOLD: Duration = Duration::from_millis(200);
/// The longest that the hot generation is held still.
const HOLD_DURATION: Duration = Duration::from_secs(3);

impl Operator {
    /// Makes a reducer's cold generation hot, and retires the hot one. This is one step, which blocks no reader and
    /// gives none an older model than before.
    ///
    /// Without `consent`, it fails with [`Error::ConsentNeeded`] if the cold generation has failed messages, lacks
    /// pruned events, is empty while the hot one is not, has more models that a sink refuses than the hot one, or is of
    /// a version that is no longer deployed. The retired generations beyond the reducer's `keep_retired` are deleted.
    pub async fn swap(&self, reducer: &str, consent: bool) -> Result<()> {
        let cold = Generations::of(&mut self.engine.store.connect().await?, reducer).await?.cold(self)?;
        self.run_lane_during(&cold, self.promote(&cold, Some(&self.consent(consent)))).await
    }

    /// Orders a worker to swap the cold generation in when it has caught up, or with `false` cancels that order. A swap
    /// that needs consent waits until it no longer does, or until it is made by hand.
    pub async fn swap_when_caught_up(&self, reducer: &str, wanted: bool) -> Result<()> {
        let mut action = self.begin().await?;
        let all = Generations::of(&mut action.conn, reducer).await?;
        let cold = all.cold(self)?;
        if wanted {
            all.check_is_not_rolling_back()?;
            self.consent(false).check_generation(cold.generation, all.side_effects(&cold))?;
        }
        generations::set_accepted(&mut action.conn, cold.id, &[]).await?;
        let order = wanted.then(|| SwapOrder { by: self.who.to_string(), consent: false });
        generations::set_swap_order(&mut action.conn, cold.id, order.as_ref()).await?;
        let (done, verb) = if wanted {
            (AuditAction::SwapOrdered, "ordered")
        } else {
            (AuditAction::SwapCancelled, "called off")
        };
        action.commit(done, reducer, format!("{verb} a swap of {reducer}")).await
    }

    /// Makes a generation hot, at a moment when it has folded every event that the hot one has. If `consent` is `None`,
    /// it follows the stored order, and does nothing if that order no longer stands.
    ///
    /// Under steady writes, a generation that is slower than the hot one never draws level with it. So once the gap is
    /// small, and the generation has had some time to close it unaided, the hot one is held still for a moment. That is
    /// done at most once in a call.
    pub(crate) async fn promote(&self, track: &Track, consent: Option<&Consent>) -> Result<()> {
        let (began, mut has_held) = (Instant::now(), false);
        let (mut narrowest, mut narrowed_at) = (i64::MAX, began);
        while let Some(gap) = self.try_promote(track, consent).await? {
            if gap.events < narrowest {
                (narrowest, narrowed_at) = (gap.events, Instant::now());
            } else if narrowed_at.elapsed() > NO_PROGRESS_TIMEOUT {
                return Err(Error::Refused(format!(
                    "generation {} of `{}` stays behind the hot one; see that a worker is feeding it, and try again",
                    track.generation, track.observer
                )));
            }
            if !has_held
                && gap.is_closing
                && gap.events <= MAX_GAP_FOR_HOLD
                && began.elapsed() > WAIT_BEFORE_HOLD
            {
                let mut action = self.begin().await?;
                tracks::hold(&mut action.conn, gap.hot, HOLD_DURATION).await?;
                action.commit_unrecorded().await?;
                has_held = true;
            }
            tokio::time::sleep(Duration::from_millis(fastrand::u64(5..40))).await;
        }
        self.delete_dropped().await
    }

    /// Makes one attempt at a swap, in one transaction. Returns the lag if the generation is still behind, and `None`
    /// if it is now hot or there is no order to follow.
    async fn try_promote(&self, wanted: &Track, consent: Option<&Consent>) -> Result<Option<Lag>> {
        let mut action = self.begin().await?;
        let conn = &mut action.conn;
        let all = Generations::of(conn, &wanted.observer).await?;
        let (hot, next) = (all.hot()?, all.numbered(Some(wanted.generation))?);
        let consent = match (consent, &next.swap_order) {
            _ if next.role == TrackRole::Live => return Ok(None),
            (Some(given), _) => given.clone(),
            // An ordered swap waits during a rollback. It is called off if the rollback goes through, and stands if the
            // rollback is cancelled.
            (None, _) if next.role == TrackRole::Cold && all.is_rolling_back() => {
                return Ok(None);
            }
            (None, Some(SwapOrder { consent: true, .. })) => Consent::All,
            // The swap's side effects count as accepted, since they were checked when the order was given.
            (None, Some(_)) => {
                let side_effects = all.side_effects(&next).into_iter().map(|one| one.code);
                Consent::Only(
                    generations::accepted(conn, next.id).await?.into_iter().chain(side_effects).collect(),
                )
            }
            (None, None) => return Ok(None),
        };
        match next.role {
            TrackRole::Cold => all.check_is_not_rolling_back()?,
            TrackRole::Returning => {}
            _ => return Err(all.refuse("has had another swap or rollback meanwhile; look again")),
        }

        // Both lanes are locked, so that the hot generation cannot move ahead between this comparison and the commit.
        let (hot_lane, lane) =
            (lanes::lock_single(conn, hot.id).await?, lanes::lock_single(conn, next.id).await?);
        if !lane.caught_up {
            let reducer = &wanted.observer;
            return Err(Error::Refused(format!(
                "the replay of `{reducer}` has not caught up yet; swap when it has"
            )));
        }
        let queue = counts::by_track(conn).await?.remove(&next.id).unwrap_or_default();
        let events = (hot_lane.cursor - lane.cursor).max(0) + (queue.waiting + queue.running) as i64;
        let candidate =
            SwapCandidate::read(conn, (&all, &next), (&hot_lane, &lane), self.has_code(&next)).await?;
        // A generation that is behind may be empty only for the moment. So consent is checked only once it has drawn
        // level, unless it has failed messages.
        if events == 0 || queue.failed > 0 {
            consent.check_generation(next.generation, candidate.consequences())?;
        }
        if events > 0 {
            if next.paused {
                return Err(all.refuse("has a paused replay that is behind the hot generation; resume it"));
            }
            let is_closing = lane.worker.is_some() && lane.trouble.is_none();
            return Ok(Some(Lag { events, is_closing, hot: hot.id }));
        }
        make_hot(action, &all, &next).await.map(|()| None)
    }
}

impl Generations {
    fn check_is_not_rolling_back(&self) -> Result<()> {
        match self.is_rolling_back() {
            true => Err(self.refuse("is being rolled back; let that finish, or cancel it")),
            false => Ok(()),
        }
    }
}

/// How far a generation is behind the hot one.
struct Lag {
    events: i64,
    /// Whether a worker is running the generation's lane without trouble, so that the gap can close.
    is_closing: bool,
    /// The hot generation's track.
    hot: i64,
}

/// Changes the generations' roles, and commits the action.
pub(super) async fn make_hot(mut action: Action<'_>, all: &Generations, next: &Track) -> Result<()> {
    let conn = &mut action.conn;
    let hot = all.hot()?;
    tracks::set_role(conn, hot.id, TrackRole::Retired).await?;
    tracks::set_role(conn, next.id, TrackRole::Live).await?;
    // Any ordered swap is called off, since it would undo a rollback at once.
    if let Some(cold) = all.in_role(TrackRole::Cold) {
        generations::set_swap_order(conn, cold.id, None).await?;
    }
    for surplus in all.surplus(next) {
        mark_dropped(conn, &surplus).await?;
    }
    let (done, verb) = match next.role {
        TrackRole::Cold => (AuditAction::Swapped, "swapped in"),
        _ => (AuditAction::RolledBack, "rolled back to"),
    };
    let engine = &action.operator.engine;
    action
        .commit(done, &all.reducer, format!("{verb} generation {} of {}", next.generation, all.reducer))
        .await?;
    Box::pin(view_changes::follow_swap(engine, &all.reducer)).await;
    Ok(())
}
