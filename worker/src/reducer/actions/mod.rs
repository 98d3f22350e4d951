//! An operator's actions on reducers. A replay is a second track that starts at the oldest event that is kept, and a
//! swap changes which track is live.

mod consequences;
mod diff;
pub(super) mod edits;
mod keys;
mod preview;
mod replay;
mod replay_key;
mod rollback;
mod swap;
mod waiting;

use ensue_model::{AuditAction, Kind, StoredModel};

use super::{
    declaring::ReducerDetails,
    queries::{generations, key_events, models},
};
use crate::{
    Error, Operator, Result,
    db::Conn,
    runtime::{
        lanes,
        operator::{MAX_PAGE, find},
        registry::observers::Declaration,
        tracks::{self, Track, TrackRole},
    },
};
pub(super) use consequences::SwapCandidate;
pub use preview::PreviewReducer;
pub use replay::{FinishReplay, Replay};
pub use rollback::Rollback;

/// The size of its models never cuts a page below this many, so that a page which a person reads is not cut short.
const MIN_PAGE_MODELS: usize = 10;

impl Operator {
    /// Returns a page of a reducer's models in key order, starting at `from`. They are the hot generation's, unless
    /// another is named.
    ///
    /// Past its tenth model, a page also ends at 8 MiB. So a page that is shorter than `limit` is sure to be the last
    /// only if it has fewer than ten models.
    pub async fn models(
        &self,
        reducer: &str,
        generation: Option<u32>,
        from: Option<&str>,
        limit: u32,
    ) -> Result<Vec<StoredModel>> {
        let conn = &mut self.engine.store.connect().await?;
        let track = Generations::of(conn, reducer).await?.numbered(generation)?;
        let from = from.unwrap_or_default().replace('\0', "");
        models::page(conn, &models::Collection::of(&track), &from, (MIN_PAGE_MODELS, limit.min(MAX_PAGE)))
            .await
    }

    /// Deletes a reducer's retired generations, after which it cannot be rolled back. Returns how many there were.
    pub async fn drop_retired(&self, reducer: &str) -> Result<u32> {
        let mut action = self.begin().await?;
        let all = Generations::of(&mut action.conn, reducer).await?;
        let retired = all.retired();
        if self.expected.generation.is_some() {
            all.expected(self, retired.first().cloned(), "has no retired generation")?;
        }
        for track in &retired {
            mark_dropped(&mut action.conn, track).await?;
        }
        action
            .commit(
                AuditAction::RetiredDropped,
                reducer,
                format!("dropped the retired generations of {reducer}"),
            )
            .await?;
        self.delete_dropped().await?;
        Ok(retired.len() as u32)
    }

    /// Deletes the rows of every dropped generation, in short transactions. If it is interrupted, the next call deletes
    /// the rest.
    pub(super) async fn delete_dropped(&self) -> Result<()> {
        let store = &self.engine.store;
        let all = tracks::all(&mut store.connect().await?).await?;
        for track in all.iter().filter(|track| track.role == TrackRole::Dropped) {
            let mut more = true;
            while more {
                let mut transaction = store.begin().await?;
                more = generations::delete_models(&mut transaction, track).await?
                    || key_events::delete_some(&mut transaction, track.id, i64::MAX).await?;
                if !more {
                    tracks::delete_rows(&mut transaction, &["consents"], "track", &[track.id]).await?;
                    tracks::delete(&mut transaction, track.id).await?;
                }
                transaction.commit().await?;
            }
        }
        Ok(())
    }
}

/// One reducer's generations.
pub(super) struct Generations {
    reducer: String,
    sequence: String,
    keep_retired: u32,
    versions: Vec<u32>,
    tracks: Vec<Track>,
}

impl Generations {
    async fn of(conn: &mut Conn<'_>, reducer: &str) -> Result<Self> {
        let declared = find(conn, reducer, Some(Kind::Reducer)).await?.declared;
        Self::among(&declared, &tracks::all(conn).await?)
    }

    pub(super) fn among(declared: &Declaration, tracks: &[Track]) -> Result<Self> {
        let own =
            tracks.iter().filter(|track| track.observer == declared.name && track.role != TrackRole::Dropped);
        Ok(Self {
            reducer: declared.name.clone(),
            sequence: declared.sequence.clone(),
            keep_retired: ReducerDetails::of(declared)?.keep_retired,
            versions: declared.versions.iter().map(|version| version.number).collect(),
            tracks: own.cloned().collect(),
        })
    }

    pub(super) fn is_rolling_back(&self) -> bool {
        self.in_role(TrackRole::Returning).is_some()
    }

    fn in_role(&self, role: TrackRole) -> Option<Track> {
        self.tracks.iter().find(|track| track.role == role).cloned()
    }

    fn hot(&self) -> Result<Track> {
        self.in_role(TrackRole::Live).ok_or_else(|| self.refuse("has just been forgotten"))
    }

    fn cold(&self, operator: &Operator) -> Result<Track> {
        self.expected(operator, self.in_role(TrackRole::Cold), "has no cold generation; start a replay first")
    }

    /// Returns the generation that an action has found. It fails if the operator expected another generation, and with
    /// the text `if_none` if none was found or expected.
    fn expected(&self, operator: &Operator, found: Option<Track>, if_none: &str) -> Result<Track> {
        match (found, operator.expected.generation) {
            (Some(found), number) => self.check_is(number, &found).map(|()| found),
            (None, Some(number)) => Err(self.changed(number, "")),
            (None, None) => Err(self.refuse(if_none)),
        }
    }

    fn check_is(&self, number: Option<u32>, found: &Track) -> Result<()> {
        match number.filter(|number| *number != found.generation) {
            Some(number) => {
                Err(self.changed(number, &format!(", and this would act on generation {}", found.generation)))
            }
            None => Ok(()),
        }
    }

    fn changed(&self, number: u32, instead: &str) -> Error {
        let state = self.numbered(Some(number)).ok().and_then(|track| track.role.generation_state());
        let state = state.map_or("does not exist".to_owned(), |state| format!("is {state}"));
        Error::Refused(format!(
            "nothing was done, since generation {number} of `{}` {state} now{instead}; look again",
            self.reducer
        ))
    }

    /// Returns the generations that would be deleted if `next` were made hot.
    fn surplus(&self, next: &Track) -> Vec<Track> {
        let retired = self
            .in_role(TrackRole::Live)
            .into_iter()
            .chain(self.retired())
            .filter(|track| track.id != next.id);
        retired.skip(self.keep_retired as usize).collect()
    }

    /// Returns the retired generations, with the most recently retired first.
    fn retired(&self) -> Vec<Track> {
        let mut retired: Vec<_> =
            self.tracks.iter().filter(|track| track.role == TrackRole::Retired).cloned().collect();
        retired.sort_by_key(|track| std::cmp::Reverse(track.retired_at));
        retired
    }

    /// Returns the generation with this number, or the hot one if no number is given.
    fn numbered(&self, number: Option<u32>) -> Result<Track> {
        let Some(number) = number else { return self.hot() };
        let found = self.tracks.iter().find(|track| track.generation == number).cloned();
        found.ok_or_else(|| Error::NotFound(format!("`{}` has no generation {number}", self.reducer)))
    }

    fn refuse(&self, why: &str) -> Error {
        Error::Refused(format!("`{}` {why}", self.reducer))
    }
}

/// Marks a generation for deletion. Its lane is deleted at once, so that no worker can add to it.
pub(super) async fn mark_dropped(conn: &mut Conn<'_>, track: &Track) -> Result<()> {
    lanes::delete(conn, track.id).await?;
    tracks::set_role(conn, track.id, TrackRole::Dropped).await
}
