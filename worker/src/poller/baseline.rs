//! The first sweep of a poller that starts from now. It stores hashes and publishes nothing.
//!
//! It reads a snapshot. In the live table, nothing would tell whether a row that was written a moment ago has changed
//! a watched column, or whether it committed before the start or after.

use super::{
    bookmark::{Purpose, Sweep},
    reader::Reader,
    shape::Shape,
};
use crate::{
    Result,
    store::source::{Page, Snapshot},
};

impl Reader<'_> {
    pub(super) fn is_taking_baseline(&self) -> bool {
        matches!(self.bookmark.sweep, Some(Sweep { purpose: Purpose::Baseline(_), .. }))
    }

    /// With what the rows are to be compared for.
    pub(super) async fn baseline_page(
        &mut self,
        shape: &Shape,
        after: Option<&[String]>,
    ) -> Result<(Page, Purpose)> {
        let (table, limit) = (&shape.table, self.poller.settings.batch);
        if after.is_none() {
            // Outside a transaction, an error can be traced to its cause.
            table.by_key(&mut self.source, &[], None, 1).await?;
            self.snapshot = Some(Snapshot::take(&self.poller.address, &self.post.engine.store, table).await?);
        }
        if let Some(snapshot) = &mut self.snapshot {
            return Ok((snapshot.page(table, after, limit).await?, Purpose::Baseline(None)));
        }
        // It was cut short, and the snapshot went with its connection. No poll has run since the one at the start.
        let open = self.bookmark.open.iter().map(|start| *start - self.overlap());
        let doubtful_since = open.chain(self.bookmark.settled).min();
        Ok((table.by_key(&mut self.source, &[], after, limit).await?, Purpose::Baseline(doubtful_since)))
    }
}
