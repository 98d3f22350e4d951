//! The first sweep of a poller that starts from now. It stores hashes and publishes nothing.
//!
//! It reads a snapshot. In the live table, nothing would tell whether a row that was written a moment ago has changed
//! a watched column, or whether it committed before the start or after.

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

    /// With what the rows are to be compared for.
    pub(super) async fn baseline_page(
        &mut self,
        shape: &Shape,
        after: Option<&[String]>,
    ) -> Result<(RowPage, Purpose)> {
        let (table, limit) = (&shape.table, self.poller.settings.batch);
        if after.is_none() {
            // A plain read says more of what is wrong than a copy that fails.
            table.by_key(&mut self.source, &[], None, 1).await?;
            self.snapshot = Snapshot::take(&mut self.source, &self.context.engine.store, table).await?;
        }
        if let Some(snapshot) = &mut self.snapshot {
            return Ok((snapshot.page(table, after, limit).await?, Purpose::Baseline(None)));
        }
        // There was no snapshot, or it went with its connection. No poll has run since the one at the start.
        let open = self.bookmark.unfinished.iter().filter_map(|one| Some(one.since? - self.overlap()));
        let doubtful_since = open.chain(self.bookmark.settled).min();
        Ok((table.by_key(&mut self.source, &[], after, limit).await?, Purpose::Baseline(doubtful_since)))
    }
}
