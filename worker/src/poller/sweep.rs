//! A sweep, which compares the whole table with the stored hashes, a page at a time. It first reads the table's rows,
//! and then looks up the stored keys to find those that are gone. A poller's first reading of a table is a sweep.

use chrono::Utc;

use super::{
    Deletes,
    bookmark::{Purpose, Stage, Sweep},
    changes::Changes,
    reader::Reader,
    shape::Shape,
};
use crate::{Result, hashes, log::events};

impl Reader<'_> {
    /// Reads one page of the sweep under way, and moves the bookmark past it.
    pub(super) async fn sweep_page(&mut self, shape: &Shape, mut sweep: Sweep) -> Result<Changes> {
        let (settings, store) = (&self.poller.settings, &self.context.engine.store);
        let (limit, is_baseline) = (settings.batch, matches!(sweep.purpose, Purpose::Baseline(_)));
        let (mut changes, next) = match &sweep.stage {
            Stage::Rows(after) => {
                let (page, purpose) = match is_baseline {
                    true => self.baseline_page(shape, after.as_deref()).await?,
                    false => (
                        shape.table.page_by_key(&mut self.source, &[], after.as_deref(), limit).await?,
                        sweep.purpose,
                    ),
                };
                let now = if page.rows.is_empty() { Utc::now() } else { self.source.clock().await? };
                let last = page.next();
                let mut changes = self.comparison(shape).rows(page, purpose, now).await?;
                if last.is_none() {
                    self.note_keyless(shape, &mut changes).await?;
                }
                // Even a poller that publishes no deletes must remove the hash of a row that is gone. Otherwise the row
                // would make no event if it came back.
                let seeks_deletes = !is_baseline
                    && (settings.deletes != Some(Deletes::None) || self.bookmark.swept_at.is_some());
                let next = last.map(|last| Stage::Rows(Some(last)));
                (changes, next.or(seeks_deletes.then_some(Stage::Hashes(None))))
            }
            Stage::Hashes(after) => {
                let known = hashes::page(
                    &mut store.connect_for_bookkeeping().await?,
                    self.context.track.id,
                    after.as_deref(),
                    limit,
                )
                .await?;
                let last = known.last().filter(|_| known.len() == limit as usize).map(|(key, _)| key.clone());
                (self.comparison(shape).stored_keys(known).await?, last.map(|key| Stage::Hashes(Some(key))))
            }
        };

        sweep.odd = sweep.odd + changes.odd;
        sweep.withheld += std::mem::take(&mut changes.withheld);
        sweep.refused_key = changes.refused_key.take().or(sweep.refused_key);
        match next {
            Some(stage) => self.bookmark.sweep = Some(Sweep { stage, ..sweep }),
            None => self.end_sweep(sweep).await?,
        }
        Ok(changes)
    }

    /// Counts the rows with a NULL in their key as unfit. No page has them, so they need a query of their own.
    async fn note_keyless(&mut self, shape: &Shape, changes: &mut Changes) -> Result<()> {
        let count = shape.table.count_keyless(&mut self.source).await?;
        if count > 0 {
            changes.odd.unfit += count;
            changes.unfit.get_or_insert_with(|| "rows with a NULL in their key make no event".to_owned());
        }
        Ok(())
    }

    async fn end_sweep(&mut self, sweep: Sweep) -> Result<()> {
        let now = events::now(&mut self.context.engine.store.connect_for_bookkeeping().await?).await?;
        let bookmark = &mut self.bookmark;
        (bookmark.sweep, bookmark.swept_at, self.snapshot) = (None, Some(now), None);
        (bookmark.odd, bookmark.refused_key) = (sweep.odd, sweep.refused_key);
        bookmark.unfit.take_if(|_| sweep.odd.unfit == 0);
        if sweep.edit == bookmark.edits.number {
            bookmark.owes_sweep |= bookmark.edits.note_sweep(sweep.withheld);
        }
        Ok(())
    }
}
