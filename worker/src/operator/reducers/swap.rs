//! Making a generation hot.

use std::time::{Duration, Instant};

use super::{Generations, mark_dropped};
use crate::{
    Error, Operator, Result,
    store::{
        Conn, counts, generations, lanes,
        tracks::{self, Promotion, Role, Track},
        undeployed, unsent, workers,
    },
};

/// How long a swap goes on trying while the gap to the hot generation does not narrow.
const PATIENCE: Duration = Duration::from_secs(10);
/// A generation that is slower than the hot one is never level with it under steady writes. So once it is this
/// close, and has had this long to get there by chance, the hot one waits for it for a moment.
const CLOSE: i64 = 5000;
const BY_CHANCE: Duration = Duration::from_millis(200);
const HOLD: Duration = Duration::from_secs(3);

impl Operator {
    /// Makes a reducer's cold generation hot, in one step that blocks no reader and moves none back in time.
    /// The hot one is retired.
    ///
    /// If the cold generation has failed messages, lacks pruned events, is empty while the hot one is not, has models that
    /// a sink refuses, or is of a version that is no longer deployed, it fails with [`Error::ConsentNeeded`] unless
    /// `consent` is given.
    pub async fn swap(&self, reducer: &str, consent: bool) -> Result<()> {
        let cold = Generations::of(&mut self.engine.store.connect().await?, reducer).await?.cold()?;
        self.feeding(&cold, self.promote(&cold, Some(consent))).await
    }

    /// Has a worker swap the cold generation in when it has caught up, or with `false` takes that order back.
    /// A swap that needs consent waits until it no longer does, or is made by hand.
    pub async fn swap_when_caught_up(&self, reducer: &str, wanted: bool) -> Result<()> {
        let mut action = self.begin().await?;
        let cold = Generations::of(&mut action.conn, reducer).await?.cold()?;
        let order = wanted.then(|| Promotion { by: self.who.to_string(), consent: false });
        generations::set_promotion(&mut action.conn, cold.id, order.as_ref()).await?;
        action
            .commit(reducer, format!("{} a swap of {reducer}", if wanted { "ordered" } else { "called off" }))
            .await
    }

    /// With no `consent` either way, it follows the stored order, if that still stands.
    pub(crate) async fn promote(&self, track: &Track, consent: Option<bool>) -> Result<()> {
        let (began, mut has_held) = (Instant::now(), false);
        let (mut narrowest, mut narrowed_at) = (i64::MAX, began);
        while let Some(gap) = self.try_promote(track, consent).await? {
            if gap.events < narrowest {
                (narrowest, narrowed_at) = (gap.events, Instant::now());
            } else if narrowed_at.elapsed() > PATIENCE {
                return Err(Error::Refused(format!(
                    "generation {} of `{}` stays behind the hot one; see that a worker is feeding it, and try again",
                    track.generation, track.observer
                )));
            }
            if !has_held && gap.is_closing && gap.events <= CLOSE && began.elapsed() > BY_CHANCE {
                let mut action = self.begin().await?;
                generations::hold(&mut action.conn, gap.hot, HOLD).await?;
                action.commit_unrecorded().await?;
                has_held = true;
            }
            tokio::time::sleep(Duration::from_millis(fastrand::u64(5..40))).await;
        }
        self.delete_dropped().await
    }

    async fn try_promote(&self, wanted: &Track, consent: Option<bool>) -> Result<Option<Gap>> {
        let mut action = self.begin().await?;
        let conn = &mut action.conn;
        let all = Generations::of(conn, &wanted.observer).await?;
        let (hot, next) = (all.hot()?, all.numbered(Some(wanted.generation))?);
        let consent = consent.or(next.promotion.as_ref().map(|order| order.consent));
        let Some(consent) = consent.filter(|_| next.role != Role::Live) else { return Ok(None) };
        match next.role {
            Role::Cold if all.in_role(Role::Returning).is_some() => {
                return Err(all.refuse("is being rolled back; let that finish, or cancel it"));
            }
            Role::Cold | Role::Returning => {}
            _ => return Err(all.refuse("has had another swap or rollback meanwhile; look again")),
        }

        // Locked, the hot generation cannot move ahead between this look and the commit.
        let (hot_lane, lane) =
            (lanes::lock_only(conn, hot.id).await?, lanes::lock_only(conn, next.id).await?);
        if !lane.caught_up {
            let reducer = &wanted.observer;
            return Err(Error::Refused(format!(
                "the replay of `{reducer}` has not caught up yet; swap when it has"
            )));
        }
        let queue = counts::by_track(conn).await?.remove(&next.id).unwrap_or_default();
        let events = (hot_lane.cursor - lane.cursor).max(0) + (queue.waiting + queue.running) as i64;
        let (refusals, workers) = (unsent::refusals(conn).await?, workers::alive(conn).await?);
        let waiting = undeployed::by_track(conn).await?;
        let standing = Standing {
            undeployed: waiting.get(&next.id).map_or(&[], Vec::as_slice),
            failed: queue.failed,
            would_empty: lane.tally.models == 0 && hot_lane.tally.models > 0,
            lacks_pruned: next.starts_after > hot.starts_after,
            refused: refusals.beyond(next.id, hot.id),
            is_deployed: all.versions.contains(&next.version)
                || workers.iter().any(|worker| worker.can_run(&next)),
        };
        if let Some(risk) = standing.risk(&next)
            && !consent
            && (events == 0 || queue.failed > 0)
        {
            return Err(Error::ConsentNeeded(risk));
        }
        if events > 0 {
            if next.paused {
                return Err(all.refuse("has a paused replay that is behind the hot generation; resume it"));
            }
            let is_closing = lane.worker.is_some() && lane.trouble.is_none();
            return Ok(Some(Gap { events, is_closing, hot: hot.id }));
        }
        let what = make_hot(conn, &all, &next).await?;
        action.commit_swap(&wanted.observer, what).await.map(|()| None)
    }
}

/// How far a generation is behind the hot one.
struct Gap {
    events: i64,
    is_closing: bool,
    hot: i64,
}

/// How a generation stands beside the hot one.
pub(in crate::operator) struct Standing<'a> {
    /// The types of the failed messages that wait for another release.
    pub(in crate::operator) undeployed: &'a [(String, u64)],
    pub(in crate::operator) failed: u64,
    pub(in crate::operator) would_empty: bool,
    /// Whether the hot one has folded events that were pruned before this one began.
    pub(in crate::operator) lacks_pruned: bool,
    /// How many more of its models the sinks have refused.
    pub(in crate::operator) refused: u64,
    pub(in crate::operator) is_deployed: bool,
}

impl Standing<'_> {
    /// Why making it hot needs consent, if it does.
    pub(in crate::operator) fn risk(&self, track: &Track) -> Option<String> {
        let why = match *self {
            Self { undeployed: waiting @ [_, ..], failed, .. } => {
                let types: Vec<_> = waiting.iter().map(|(event_type, _)| event_type.as_str()).collect();
                let has_failures = failed > waiting.iter().map(|(_, count)| count).sum();
                format!(
                    "{}waits for a release that handles {}, so some models are out of date",
                    if has_failures { "has failed events and " } else { "" },
                    types.join(", ")
                )
            }
            Self { failed: 1, .. } => "failed on an event, so that key's model is out of date".to_owned(),
            Self { failed: failed @ 2.., .. } => {
                format!("failed on {failed} events, so those keys' models are out of date")
            }
            Self { lacks_pruned: true, .. } => {
                format!("lacks the events up to position {}, which have been pruned", track.starts_after)
            }
            Self { would_empty: true, .. } => "is empty, and the hot one is not".to_owned(),
            Self { refused: refused @ 1.., .. } => {
                format!("has models that a sink refuses, {refused} more than the hot one")
            }
            Self { is_deployed: false, .. } => {
                format!("would stand still, since version {} is no longer deployed", track.version)
            }
            _ => return None,
        };
        Some(format!("generation {} of `{}` {why}", track.generation, track.observer))
    }
}

/// Returns what it did, for the record.
pub(super) async fn make_hot(conn: &mut Conn<'_>, all: &Generations, next: &Track) -> Result<String> {
    let hot = all.hot()?;
    tracks::set_role(conn, hot.id, Role::Retired).await?;
    tracks::set_role(conn, next.id, Role::Live).await?;
    let retired = [hot].into_iter().chain(all.retired()).filter(|track| track.id != next.id);
    for surplus in retired.skip(all.keep_retired as usize) {
        mark_dropped(conn, &surplus).await?;
    }
    let verb = if next.role == Role::Cold { "swapped in" } else { "rolled back to" };
    Ok(format!("{verb} generation {} of {}", next.generation, all.reducer))
}
