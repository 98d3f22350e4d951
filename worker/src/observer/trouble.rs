use std::sync::OnceLock;

use parking_lot::Mutex;

use super::Post;
use crate::{Error, engine::stalls::Watch, names::excerpt, store::lanes};

/// Keeps a lane's row saying what stops it, when that is no fault of an event.
#[derive(Default)]
pub(crate) struct Trouble {
    recorded: Mutex<Option<String>>,
    /// Only for what the row cannot be made to say. It goes by the heartbeat, and so outlives its cause until the next.
    unrecorded: OnceLock<Watch>,
}

impl Trouble {
    pub(crate) async fn note(&self, post: &Post, error: Option<&Error>) {
        let error = error.filter(|error| !matches!(error, Error::LeaseLost));
        error.into_iter().for_each(|error| post.engine.trouble.report(&post.track.observer, error));
        let unrecorded =
            self.unrecorded.get_or_init(|| post.engine.stalls.watch(Some(post.track.id), "go on"));
        let text = error.map(|error| excerpt(&error.to_string(), 2000));
        let is_recorded = *self.recorded.lock() == text;
        unrecorded.note(error.filter(|_| !is_recorded));
        // The database's own passing trouble could hardly be recorded under the lease.
        if is_recorded || error.is_some_and(Error::is_passing) {
            return;
        }
        let record = async {
            let mut transaction = post.engine.store.begin_chore(post.lease).await?;
            lanes::set_trouble(&mut transaction, post.lease, text.as_deref()).await?;
            transaction.commit().await
        };
        if Box::pin(record).await.is_ok() {
            *self.recorded.lock() = text;
            unrecorded.note(None);
        }
    }
}
