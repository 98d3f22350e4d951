//! Shows in a lane's status what is stopping it, when no event is at fault.

use std::sync::OnceLock;

use parking_lot::Mutex;

use crate::{
    Error,
    names::excerpt,
    runtime::{LaneContext, lanes, stalls::StallWatch},
};

/// Keeps the `trouble` column of a lane's row up to date.
#[derive(Default)]
pub(crate) struct LaneTrouble {
    /// The text that the row has now.
    recorded: Mutex<Option<String>>,
    /// Reports an error that could not be written to the row. The worker's heartbeat carries it, so it still shows
    /// after its cause has gone, until the next heartbeat.
    unrecorded: OnceLock<StallWatch>,
}

impl LaneTrouble {
    /// Records the error that is stopping the lane, or with `None`, that nothing is.
    pub(crate) async fn note(&self, context: &LaneContext, error: Option<&Error>) {
        let error = error.filter(|error| !matches!(error, Error::LeaseLost));
        error.into_iter().for_each(|error| context.engine.errors.report(&context.track.observer, error));
        let unrecorded =
            self.unrecorded.get_or_init(|| context.engine.stalls.watch(Some(context.track.id), "go on"));
        let text = error.map(|error| excerpt(&error.to_string(), 2000));
        let is_recorded = *self.recorded.lock() == text;
        unrecorded.note(error.filter(|_| !is_recorded));
        // A transient error of the database is not written to the row, since that write would most likely fail too.
        if is_recorded || error.is_some_and(Error::is_transient) {
            return;
        }
        let record = async {
            let mut transaction = context.engine.store.begin_under_lease(context.lease).await?;
            lanes::set_trouble(&mut transaction, context.lease, text.as_deref()).await?;
            transaction.commit().await
        };
        if Box::pin(record).await.is_ok() {
            *self.recorded.lock() = text;
            unrecorded.note(None);
        }
    }
}
