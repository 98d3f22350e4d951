//! [`Ensue`], and what an application does with it: publish, read, import, wait for an observer and run a worker.

mod completion;
mod import;
mod publish;
mod timers;

use std::{
    ops::RangeBounds,
    sync::Arc,
    time::{Duration, Instant},
};

use chrono::{DateTime, Utc};
use ensue_model::{Kind, StoredModel};
use serde::{Serialize, de::DeserializeOwned};
use sqlx::{Pool, Transaction};
use tokio::io::AsyncBufRead;
use tokio_util::sync::CancellationToken;

use self::completion::Completion;
use crate::{
    Builder, Database, Error, Inbox, NewEvent, Operator, Read, Result, key,
    limits::MAX_PUBLISH_EVENTS,
    reducer::queries::models,
    runtime::{
        Engine,
        operator::find_in,
        worker::{self, Scope},
    },
};
pub use import::Import;
pub use publish::{Publish, Published};
pub use timers::Cancel;

/// A program's handle on its log and its observers. Clones are cheap, and share everything.
pub struct Ensue<DB: Database> {
    pub(crate) pool: Pool<DB>,
    pub(crate) engine: Arc<Engine>,
}

impl<DB: Database> Ensue<DB> {
    /// Starts putting a program together, on the application's own pool.
    pub fn builder(pool: Pool<DB>) -> Builder<DB> {
        Builder::new(pool)
    }

    /// The pool that this program was built on.
    pub fn pool(&self) -> &Pool<DB> {
        &self.pool
    }

    /// Opens a transaction to write and publish in. On SQLite it takes the write lock at once, because a plain
    /// `BEGIN` that has read fails at its first write if anyone else has written since.
    pub async fn begin(&self) -> Result<Transaction<'static, DB>> {
        self.engine.store.begin_typed(&self.pool).await
    }

    /// Publishes one event: in a transaction of its own, or [within](Publish::within) yours.
    pub fn publish(&self, event: impl Into<NewEvent>) -> Publish<'_, DB> {
        Publish::new(&self.engine, vec![event.into()])
    }

    /// Publishes up to a million events, in order, all or none.
    pub fn publish_all(&self, events: impl IntoIterator<Item = impl Into<NewEvent>>) -> Publish<'_, DB> {
        Publish::new(&self.engine, events.into_iter().take(MAX_PUBLISH_EVENTS + 1).map(Into::into).collect())
    }

    /// Cancels the timer with this name: in a transaction of its own, or [within](Cancel::within) yours.
    pub fn cancel(&self, timer: impl Into<String>) -> Cancel<'_, DB> {
        Cancel::new(&self.engine, timer.into())
    }

    /// The time on the database's clock, which timers go by and which tests can move. It takes no query.
    pub fn now(&self) -> DateTime<Utc> {
        self.engine.store.clock.now()
    }

    /// Reads a range of positions: `..` for all of them.
    pub fn read(&self, positions: impl RangeBounds<i64>) -> Read<'_> {
        Read::new(&self.engine.store, None, positions).with_upcasts(self.engine.program.upcasts.current())
    }

    /// Reads a range of one stream's versions: `..` for all of them.
    pub fn read_stream(&self, stream: impl Into<String>, versions: impl RangeBounds<i64>) -> Read<'_> {
        Read::new(&self.engine.store, Some(stream.into()), versions)
            .with_upcasts(self.engine.program.upcasts.current())
    }

    /// Imports CloudEvents, one a line.
    pub fn import<'a>(&'a self, lines: impl AsyncBufRead + Send + Unpin + 'a) -> Import<'a> {
        Import::new(&self.engine, lines)
    }

    /// Returns the model that a reducer's hot generation has under a key.
    pub async fn model<M: DeserializeOwned>(&self, reducer: &str, key: impl Serialize) -> Result<Option<M>> {
        let Some(key) = key::encode(&key).map_err(Error::InvalidArgument)? else { return Ok(None) };
        let page = self.stored_models(reducer, &key, 1).await?;
        page.iter().find(|stored| *stored.key == *key).map(|stored| decode(reducer, stored)).transpose()
    }

    /// Returns up to `limit` of the hot generation's keys and models, in the order of the keys' bytes. For the next
    /// page, give the last key as `after`.
    pub async fn models<M: DeserializeOwned>(
        &self,
        reducer: &str,
        after: Option<&str>,
        limit: u32,
    ) -> Result<Vec<(String, M)>> {
        // No key has a control character, so no key sorts between `after` and `from`.
        let from = after.map(|after| after.replace('\0', "") + "\u{1}").unwrap_or_default();
        let page = self.stored_models(reducer, &from, limit).await?;
        page.iter().map(|stored| Ok((stored.key.clone(), decode(reducer, stored)?))).collect()
    }

    /// Waits until an observer has finished the events of a publish, so that you can read what it wrote.
    /// If you published within a transaction, commit it first.
    ///
    /// It fails with [`Error::NotYetHandled`] when the time is up, and with [`Error::InJournal`] if the observer gives
    /// up on one of the events. Either way the events are stored. If the time is up and they are not stored, it fails
    /// with [`Error::NotCommitted`].
    pub async fn wait_for(&self, observer: &str, published: &Published, timeout: Duration) -> Result<()> {
        let began = Instant::now();
        let mut pause = Duration::from_millis(1);
        loop {
            let if_late = match completion::of(&self.engine, observer, published).await? {
                Completion::Finished => return Ok(()),
                Completion::InJournal => return Err(Error::InJournal { observer: observer.to_owned() }),
                Completion::Unfinished => Error::NotYetHandled { observer: observer.to_owned() },
                Completion::Uncommitted => Error::NotCommitted,
            };
            let left = timeout.checked_sub(began.elapsed()).ok_or(if_late)?;
            tokio::time::sleep(pause.min(left)).await;
            pause = (pause * 2).min(Duration::from_millis(50));
        }
    }

    /// Returns an [`Operator`], which has the status and actions such as retries, switches, replays and swaps.
    pub fn operator(&self) -> Operator {
        Operator::new(self.engine.clone())
    }

    /// Returns the [`Inbox`], which an HTTP server needs to serve this program's inbound routes.
    pub fn inbox(&self) -> Inbox {
        Inbox(self.engine.clone())
    }

    /// Runs a worker until `stop` completes. The worker runs this program's observers and pollers, sharing them with
    /// any other workers. When it is stopped, it lets running events finish, hands its lanes over, and returns.
    ///
    /// The worker survives an outage of the database, and any handler's error or panic. Dropping the future is as safe
    /// as a crash, but the worker's lanes then wait for their leases to run out.
    pub fn run_until<Stop>(&self, stop: Stop) -> impl Future<Output = ()> + Send + use<Stop, DB>
    where
        Stop: Future + Send,
    {
        let (engine, stopping) = (self.engine.clone(), CancellationToken::new());
        async move {
            let backfills = async {
                drop(stop.await);
                stopping.cancel();
                engine.background.stop().await;
            };
            tokio::join!(worker::run(engine.clone(), Scope::Everything, stopping.cancelled()), backfills);
        }
    }

    async fn stored_models(&self, reducer: &str, from: &str, limit: u32) -> Result<Vec<StoredModel>> {
        find_in(&self.engine.registered().await?, reducer, Some(Kind::Reducer))?;
        models::hot(&mut self.engine.store.connect().await?, reducer, from, limit).await
    }
}

impl<DB: Database> Clone for Ensue<DB> {
    fn clone(&self) -> Self {
        Self { pool: self.pool.clone(), engine: self.engine.clone() }
    }
}

fn decode<M: DeserializeOwned>(reducer: &str, StoredModel { key, json, .. }: &StoredModel) -> Result<M> {
    serde_json::from_str(json).map_err(|error| {
        Error::Decode(format!(
            "the model `{key}` of `{reducer}` does not fit {}: {error}",
            std::any::type_name::<M>()
        ))
    })
}
