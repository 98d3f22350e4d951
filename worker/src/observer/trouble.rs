use parking_lot::Mutex;

use super::Post;
use crate::{Error, names::excerpt, store::lanes};

/// Keeps a lane's row saying what stops it, when that is no fault of an event.
#[derive(Default)]
pub(crate) struct Trouble(Mutex<Option<String>>);

impl Trouble {
    pub(crate) async fn note(&self, post: &Post, error: Option<&Error>) {
        let error = error.filter(|error| !matches!(error, Error::LeaseLost));
        error.into_iter().for_each(|error| post.engine.trouble.report(&post.track.observer, error));
        // The database's own passing trouble is not this lane's, and could hardly be recorded.
        let text = error.map(|error| excerpt(&error.to_string(), 2000));
        if error.is_some_and(Error::is_passing) || *self.0.lock() == text {
            return;
        }
        let record = async {
            let mut transaction = post.engine.store.begin_chore(post.lease).await?;
            lanes::set_trouble(&mut transaction, post.lease, text.as_deref()).await?;
            transaction.commit().await
        };
        if Box::pin(record).await.is_ok() {
            *self.0.lock() = text;
        }
    }
}
