//! An operator's erasures, which concern every feature.

use ensue_model::{Erasure, ErasureOrder, EventSelection};
use futures_util::FutureExt;
use tokio::io::AsyncWrite;

use crate::{
    ErasurePlan, Operator, Result,
    builder::erasers,
    erasing::rows,
    erasure::{self, running},
    runtime::operator::MAX_PAGE,
};

impl Operator {
    /// Finds what an erasure would do, and changes nothing. It fails if no event matches, if no chosen event has one of
    /// the fields, or if a field cannot be followed back through the upcasts.
    ///
    /// ```
    /// # use ensue::{Operator, model::{ErasureOrder, EventSelection}};
    /// # async fn forget(operator: Operator) -> ensue::Result<()> {
    /// let order = ErasureOrder::new(EventSelection::default().stream("customer-14646")).field("email");
    /// let plan = operator.plan_erasure(order).await?;
    /// let confirmation = plan.preview().confirmation.clone().unwrap_or_default();
    /// let erasure = plan.start(&confirmation, false).await?;
    /// let receipt = operator.finish_erasure(erasure.id).await?;
    /// # Ok(())
    /// # }
    /// ```
    pub async fn plan_erasure(&self, order: ErasureOrder) -> Result<ErasurePlan> {
        ErasurePlan::new(self, erasers, order).boxed().await
    }

    /// Works on an erasure until no copy is left, and returns its receipt. No worker need be running, if this program has
    /// the reducers and sinks.
    ///
    /// It goes on for as long as the erasure [waits for](Erasure::waits_for) something, such as a sink that is down. If you
    /// stop waiting, workers finish the erasure.
    pub async fn finish_erasure(&self, id: i64) -> Result<Erasure> {
        running::finish(&self.engine, erasers, id).boxed().await
    }

    /// Returns an erasure's progress, or its receipt.
    pub async fn erasure(&self, id: i64) -> Result<Erasure> {
        running::find(&self.engine, id).await
    }

    /// Returns a page of erasures, newest first. For the next page, give the id of the last as `before`.
    pub async fn erasures(&self, before: Option<i64>, limit: u32) -> Result<Vec<Erasure>> {
        let from = before.map_or(i64::MAX, |id| id.saturating_sub(1));
        rows::latest(&mut self.engine.store.connect().await?, from, limit.min(MAX_PAGE)).await
    }

    /// Writes the chosen events as CloudEvents, one a line and as they are stored, and returns how many there were. It
    /// fails if no event matches.
    pub async fn export_selection(
        &self,
        selection: EventSelection,
        to: impl AsyncWrite + Unpin,
    ) -> Result<u64> {
        erasure::export(self, selection, to).await
    }
}
