//! A sweep compares the whole table with the stored hashes, a page at a time. The first reading of a table is one.

use chrono::Utc;

use super::{
    bookmark::{Purpose, Stage, Sweep},
    changes::{Changes, Comparison},
    reader::Reader,
    shape::Shape,
};
use crate::{
    Result,
    store::{events, hashes},
};

impl Reader<'_> {
    /// Reads one page of the sweep under way, and moves the bookmark past it.
    pub(super) async fn sweep_page(&mut self, shape: &Shape, sweep: Sweep) -> Result<Changes> {
        let (settings, store) = (&self.poller.settings, &self.post.engine.store);
        let (limit, comparison) =
            (settings.batch, Comparison { poller: self.poller, post: self.post, shape });
        let (changes, next) = match sweep.stage {
            Stage::Rows(after) => {
                let is_baseline = matches!(sweep.purpose, Purpose::Baseline(_));
                let (page, purpose) = match is_baseline {
                    true => self.baseline_page(shape, after.as_deref()).await?,
                    false => (
                        shape.table.by_key(&mut self.source, &[], after.as_deref(), limit).await?,
                        sweep.purpose,
                    ),
                };
                let now = if page.rows.is_empty() { Utc::now() } else { self.clock().await? };
                // Even where a delete makes no event its hash must go, or the row's return would make none.
                let seeks_deletes =
                    !is_baseline && (settings.deletes.is_some() || self.bookmark.swept_at.is_some());
                let next = match page.next() {
                    Some(last) => Some(Stage::Rows(Some(last))),
                    None => seeks_deletes.then_some(Stage::Hashes(None)),
                };
                (comparison.rows(&mut self.source, page.rows, purpose, now).await?, next)
            }
            Stage::Hashes(after) => {
                let known = hashes::page(
                    &mut store.connect_for_chore().await?,
                    self.post.track.id,
                    after.as_deref(),
                    limit,
                )
                .await?;
                let last = known.last().filter(|_| known.len() == limit as usize).map(|(key, _)| key.clone());
                (
                    comparison.absences(&mut self.source, known).await?,
                    last.map(|key| Stage::Hashes(Some(key))),
                )
            }
        };

        let odd = sweep.odd + changes.odd;
        self.bookmark.sweep = next.map(|stage| Sweep { stage, odd, ..sweep });
        if self.bookmark.sweep.is_none() {
            self.bookmark.swept_at = Some(events::now(&mut store.connect_for_chore().await?).await?);
            (self.bookmark.odd, self.snapshot) = (odd, None);
            self.bookmark.unfit.take_if(|_| odd.unfit == 0);
        }
        Ok(changes)
    }
}
