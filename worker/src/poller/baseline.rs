//! The baseline, which is the first sweep of a poller that starts from now. It stores hashes and publishes nothing.
//!
//! The baseline reads a snapshot. In the live table, nothing would tell whether a row that was written a moment ago has
//! changed a watched column, or whether it committed before the poller's start or after.

use super::{
    bookmark::{Purpose, Sweep},
    reader::Reader,
    shape::Shape,
    source::{RowPage, Snapshot},
};
use crate::Result;

impl Reader<'_> {
    pub(super) fn is_taking_baseline(&self) -> bool {
        matches!(self.bookmark.sweep, Some(Sweep { purpose: Purpose::Baseline(_), .. }))
    }

    /// Reads the baseline's next page, and returns it with the purpose to compare its rows for.
    pub(super) async fn baseline_page(
        &mut self,
        shape: &Shape,
        after: Option<&[String]>,
    ) -> Result<(RowPage, Purpose)> {
        let (table, limit) = (&shape.table, self.poller.settings.batch);
        if after.is_none() {
            // One row is read first, because a plain read that fails gives a clearer error than a copy that fails.
            table.page_by_key(&mut self.source, &[], None, 1).await?;
            self.snapshot = Snapshot::take(&mut self.source, &self.context.engine.store, table).await?;
        }
        if let Some(snapshot) = &mut self.snapshot {
            return Ok((snapshot.page(table, after, limit).await?, Purpose::Baseline(None)));
        }
        // No snapshot could be taken, or it was lost with its connection, so stamps must tell which rows are old. No
        // poll has run since the first, so the bookmark still has the cursor and the open transactions from the
        // poller's start. A row that is stamped since the earliest of those may be a change, and is left to a poll.
        let open = self.bookmark.unfinished.iter().filter_map(|one| Some(one.since? - self.overlap()));
        let doubtful_since = open.chain(self.bookmark.settled).min();
        Ok((table.page_by_key(&mut self.source, &[], after, limit).await?, Purpose::Baseline(doubtful_since)))
    }
}
