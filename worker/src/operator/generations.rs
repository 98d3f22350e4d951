//! Replays and swaps. A replay is a second track that starts at zero; a swap changes which track is live.

use std::time::{Duration, Instant};

use ensue_model::{Kind, StoredModel};

use super::{FinishReplay, MAX_PAGE, Operator, find};
use crate::{
    Error, Result,
    store::{
        Conn, figures,
        lanes::{self, Lane},
        models::{self, Collection},
        tracks::{self, NewTrack, Role, Track},
    },
};

/// How long a swap waits for a moment when the cold generation is level with the hot one.
const SWAP_PATIENCE: Duration = Duration::from_secs(10);

impl Operator {
    /// Starts a cold generation of a reducer, for workers to build beside the hot one, and returns its number.
    /// It is fed by the given version, or else the highest.
    pub async fn replay(&self, reducer: &str, version: Option<u32>) -> Result<u32> {
        let mut action = self.begin().await?;
        let conn = &mut action.conn;
        let versions = find(conn, reducer, Some(Kind::Reducer)).await?.declared.versions;
        let Some(version) =
            versions.iter().rfind(|known| version.is_none_or(|wanted| known.number == wanted))
        else {
            let known: Vec<_> = versions.iter().map(|known| known.number.to_string()).collect();
            return Err(Error::Refused(format!(
                "`{reducer}` has no such version; it has {}",
                known.join(", ")
            )));
        };
        if track_in(conn, reducer, Role::Cold).await?.is_some() {
            return Err(Error::Refused(format!(
                "`{reducer}` already has a cold generation; swap it in, or cancel it"
            )));
        }
        let new = NewTrack {
            observer: reducer,
            version,
            role: Role::Cold,
            starts_after: 0,
            ends_at: None,
            lanes: 1,
        };
        let (_, generation) = tracks::create(conn, new).await?;
        action.commit(format!("started a replay of {reducer}, version {}", version.number)).await?;
        Ok(generation)
    }

    /// Waits until a reducer's cold generation has caught up. If this process has the code it builds it, so no
    /// worker need be running.
    pub fn finish_replay(&self, reducer: impl Into<String>) -> FinishReplay<'_> {
        FinishReplay::new(self, reducer.into())
    }

    /// Drops a reducer's cold generation.
    pub async fn cancel_replay(&self, reducer: &str) -> Result<()> {
        let mut action = self.begin().await?;
        let track = cold(&mut action.conn, reducer).await?;
        drop_generation(&mut action.conn, &track).await?;
        action.commit(format!("cancelled the replay of {reducer}")).await
    }

    /// Makes a reducer's cold generation hot, in one step that blocks no reader and moves none back in time.
    /// The hot one is retired, in place of any that was retired before.
    ///
    /// If the cold generation has failed messages, or is empty while the hot one is not, it fails with
    /// [`Error::ConsentNeeded`] unless `consent` is given.
    pub async fn swap(&self, reducer: &str, consent: bool) -> Result<()> {
        let track = cold(&mut self.engine.store.connect().await?, reducer).await?;
        let began = Instant::now();
        while let Some(behind) = self.try_swap(&track, consent).await? {
            if began.elapsed() > SWAP_PATIENCE {
                return Err(Error::Refused(format!(
                    "the cold generation of `{reducer}` stays {behind} events behind the hot one; \
                     see that a worker has version {}, and try again",
                    track.version
                )));
            }
            tokio::time::sleep(Duration::from_millis(fastrand::u64(2..30))).await;
        }
        Ok(())
    }

    /// A page of a reducer's models in key order, starting at `from`: the hot generation's, unless another
    /// is named.
    pub async fn models(
        &self,
        reducer: &str,
        generation: Option<u32>,
        from: Option<&str>,
        limit: u32,
    ) -> Result<Vec<StoredModel>> {
        let conn = &mut self.engine.store.connect().await?;
        find(conn, reducer, Some(Kind::Reducer)).await?;
        let from = from.unwrap_or_default().replace('\0', "");
        models::page(conn, reducer, generation, &from, limit.min(MAX_PAGE)).await
    }

    /// Swaps, or returns how far the cold generation is behind.
    async fn try_swap(&self, wanted: &Track, consent: bool) -> Result<Option<i64>> {
        let reducer = wanted.observer.as_str();
        let mut action = self.begin().await?;
        let conn = &mut action.conn;
        let hot = find(conn, reducer, Some(Kind::Reducer)).await?.live_track;
        if cold(conn, reducer).await?.id != wanted.id {
            return Err(Error::Refused(format!(
                "`{reducer}` has a different cold generation by now; look again"
            )));
        }
        // Locked, the hot generation cannot move ahead between this look and the commit.
        let (hot_lane, cold_lane) = (only_lane(conn, hot).await?, only_lane(conn, wanted.id).await?);
        if !cold_lane.caught_up {
            return Err(Error::Refused(format!(
                "the replay of `{reducer}` has not caught up yet; swap when it has"
            )));
        }
        let queue = figures::queue_counts(conn).await?.remove(&wanted.id).unwrap_or_default();
        let behind = (hot_lane.cursor - cold_lane.cursor).max(0) + (queue.waiting + queue.running) as i64;
        if behind > 0 {
            return Ok(Some(behind));
        }
        if !consent && queue.failed > 0 {
            return Err(Error::ConsentNeeded(format!(
                "the cold generation of `{reducer}` failed on {} events, so their models are out of date",
                queue.failed
            )));
        }
        if !consent && cold_lane.tally.models == 0 && hot_lane.tally.models > 0 {
            return Err(Error::ConsentNeeded(format!(
                "the cold generation of `{reducer}` is empty, and the hot one has {} models",
                hot_lane.tally.models
            )));
        }

        if let Some(retired) = track_in(conn, reducer, Role::Retired).await? {
            drop_generation(conn, &retired).await?;
        }
        tracks::set_role(conn, hot, Role::Retired).await?;
        tracks::set_role(conn, wanted.id, Role::Live).await?;
        action.commit(format!("swapped in generation {} of {reducer}", wanted.generation)).await?;
        Ok(None)
    }
}

async fn track_in(conn: &mut Conn<'_>, reducer: &str, role: Role) -> Result<Option<Track>> {
    Ok(tracks::of(conn, reducer).await?.into_iter().find(|track| track.role == role))
}

pub(super) async fn cold(conn: &mut Conn<'_>, reducer: &str) -> Result<Track> {
    find(conn, reducer, Some(Kind::Reducer)).await?;
    let cold = track_in(conn, reducer, Role::Cold).await?;
    cold.ok_or_else(|| Error::Refused(format!("`{reducer}` has no cold generation; start a replay first")))
}

async fn only_lane(conn: &mut Conn<'_>, track: i64) -> Result<Lane> {
    Ok(lanes::lock(conn, track).await?.pop().ok_or(sqlx::Error::RowNotFound)?)
}

async fn drop_generation(conn: &mut Conn<'_>, track: &Track) -> Result<()> {
    tracks::delete(conn, track.id).await?;
    models::clear(conn, &Collection::new(&track.observer, track.generation)).await
}
