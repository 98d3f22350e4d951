use std::sync::OnceLock;

use parking_lot::Mutex;

use crate::{
    Error,
    names::excerpt,
    runtime::{LaneContext, lanes, stalls::StallWatch},
};

/// Keeps a lane's row saying what stops it, when that is no fault of an event.
#[derive(Default)]
pub(crate) struct LaneTrouble {
    recorded: Mutex<Option<String>>,
    /// Only for what the row cannot be made to say. It goes by the heartbeat, and so outlives its cause until the next.
    unrecorded: OnceLock<StallWatch>,
}

impl LaneTrouble {
    pub(crate) async fn note(&self, context: &LaneContext, error: Option<&Error>) {
        let error = error.filter(|error| !matches!(error, Error::LeaseLost));
        error.into_iter().for_each(|error| context.engine.errors.report(&context.track.observer, error));
        let unrecorded =
            self.unrecorded.get_or_init(|| context.engine.stalls.watch(Some(context.track.id), "go on"));
        let text = error.map(|error| excerpt(&error.to_string(), 2000));
        let is_recorded = *self.recorded.lock() == text;
        unrecorded.note(error.filter(|_| !is_recorded));
        // The database's own passing trouble could hardly be recorded under the lease.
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
