//! [`Ensue`], and what an application does with it: publish, decide, read, import, wait for an observer and run a worker.

mod completion;
mod decide;
mod import;
mod in_handlers;
mod load;
mod models;
mod publish;
mod timers;
mod token;

use std::{ops::RangeBounds, sync::Arc, time::Duration};

use chrono::{DateTime, Utc};

use serde::{Serialize, de::DeserializeOwned};
use sqlx::{Pool, Transaction};
use tokio::io::AsyncBufRead;
use tokio_util::sync::CancellationToken;

use self::models::ModelSource;
use crate::{
    Aggregate, Builder, Database, Inbox, IntoEvent, Operator, Read, Result,
    alert::{self, Watcher},
    limits::MAX_PUBLISH_EVENTS,
    runtime::{
        Engine,
        worker::{self, Scope},
    },
};
pub use decide::{Decide, Decided};
pub use import::Import;
pub use load::Load;
pub use models::{GetModel, ListModels};
pub use publish::{Publish, Published};
pub use timers::Cancel;
pub use token::PublishToken;

/// A program's handle on its log and its observers. Clones are cheap, and share everything.
pub struct Ensue<DB: Database> {
    pub(crate) pool: Pool<DB>,
    pub(crate) engine: Arc<Engine>,
    pub(crate) watcher: Arc<Watcher>,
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
    pub fn publish(&self, event: impl IntoEvent) -> Publish<'_, DB> {
        Publish::new(&self.engine, vec![event.into_event()])
    }

    /// Publishes up to a million events, in order, all or none.
    pub fn publish_all(&self, events: impl IntoIterator<Item = impl IntoEvent>) -> Publish<'_, DB> {
        Publish::new(
            &self.engine,
            events.into_iter().take(MAX_PUBLISH_EVENTS + 1).map(IntoEvent::into_event).collect(),
        )
    }

    /// Loads a stream's aggregate, asks your function which events follow, and appends them if the stream is still as it
    /// was. If it is not, the function is asked again with the newer state, so it should have no side effects.
    ///
    /// ```
    /// # use ensue::{Aggregate, DecisionError, Ensue, Metadata, sqlx::Sqlite};
    /// # #[derive(serde::Serialize, serde::Deserialize, ensue::Event)]
    /// # #[event(type = "seat.taken")]
    /// # struct SeatTaken {}
    /// # #[derive(Default)]
    /// # struct Flight { taken: u32 }
    /// # impl Aggregate for Flight {
    /// #     type Event = SeatTaken;
    /// #     fn apply(&mut self, _: SeatTaken, _: &Metadata) { self.taken += 1 }
    /// # }
    /// struct SoldOut;
    ///
    /// # async fn example(ensue: &Ensue<Sqlite>) -> ensue::Result<()> {
    /// let book = |flight: &Flight| if flight.taken < 180 { Ok([SeatTaken {}]) } else { Err(SoldOut) };
    /// match ensue.decide("flight-7", book).await {
    ///     Ok(decided) => println!("you have seat {}", decided.state.taken),
    ///     Err(DecisionError::Refused(SoldOut)) => println!("the flight is full"),
    ///     Err(DecisionError::Failed(error)) => return Err(error),
    /// }
    /// # Ok(())
    /// # }
    /// ```
    pub fn decide<'a, A: Aggregate, Events: IntoIterator<Item = A::Event>, E>(
        &'a self,
        stream: impl Into<String>,
        function: impl FnMut(&A) -> Result<Events, E> + Send + 'a,
    ) -> Decide<'a, DB, A, E> {
        Decide::new(&self.engine, stream.into(), function)
    }

    /// Loads a stream's aggregate, with all of the stream's events so far.
    pub fn load<A: Aggregate>(&self, stream: impl Into<String>) -> Load<'_, A> {
        Load::new(&self.engine, None, stream.into())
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

    /// Reads the model that a reducer's hot generation has under a key.
    pub fn model<M: DeserializeOwned>(&self, reducer: &str, key: impl Serialize) -> GetModel<'_, M> {
        ModelSource::new(&self.engine, None, reducer).get(key)
    }

    /// Reads up to `limit` of the hot generation's keys and models, in the order of the keys' bytes. For the next
    /// page, give the last key as `after`.
    pub fn models<M: DeserializeOwned>(
        &self,
        reducer: &str,
        after: Option<&str>,
        limit: u32,
    ) -> ListModels<'_, M> {
        ModelSource::new(&self.engine, None, reducer).list(after, limit)
    }

    /// Waits until an observer has finished the events of a publish, so that you can read what it wrote.
    /// Give it the [`Published`], or that one's [token](Published::token). If you published within a transaction, commit
    /// it first.
    ///
    /// It fails with [`NotYetHandled`](crate::Error::NotYetHandled) when the time is up, and with
    /// [`InJournal`](crate::Error::InJournal) if the observer gives up on one of the events. Either way the events are
    /// stored. If the time is up and they are not stored, it fails with [`NotCommitted`](crate::Error::NotCommitted).
    pub async fn wait_for(
        &self,
        observer: &str,
        published: impl Into<PublishToken>,
        timeout: Duration,
    ) -> Result<()> {
        self.operator().wait_for(observer, &published.into(), timeout).await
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
    /// any other workers, raises alerts, and carries out erasures. When it is stopped, it lets running events finish, hands its lanes over, and
    /// returns.
    ///
    /// The worker survives an outage of the database, and any handler's error or panic. Dropping the future is as safe
    /// as a crash, but the worker's lanes then wait for their leases to run out.
    pub fn run_until<Stop>(&self, stop: Stop) -> impl Future<Output = ()> + Send + use<Stop, DB>
    where
        Stop: Future + Send,
    {
        let (engine, watcher, stopping) =
            (self.engine.clone(), self.watcher.clone(), CancellationToken::new());
        async move {
            let backfills = async {
                drop(stop.await);
                stopping.cancel();
                engine.background.stop().await;
            };
            let worker = worker::run(engine.clone(), Scope::Everything, stopping.cancelled());
            tokio::join!(worker, erase(&engine, &stopping), watch(&watcher, &engine, &stopping), backfills);
        }
    }

    /// Raises and delivers alerts until `stop` completes, in a process that runs no worker. Only such a process can say
    /// that no worker is alive. It also carries out erasures.
    pub fn watch_until<Stop>(&self, stop: Stop) -> impl Future<Output = ()> + Send + use<Stop, DB>
    where
        Stop: Future + Send,
    {
        let (engine, watcher, stopping) =
            (self.engine.clone(), self.watcher.clone(), CancellationToken::new());
        async move {
            let stopped = async {
                drop(stop.await);
                stopping.cancel();
            };
            let deliveries = Box::pin(alert::deliver_without_worker(&engine, &stopping));
            tokio::join!(watch(&watcher, &engine, &stopping), erase(&engine, &stopping), deliveries, stopped);
        }
    }
}

impl<DB: Database> Clone for Ensue<DB> {
    fn clone(&self) -> Self {
        Self { pool: self.pool.clone(), engine: self.engine.clone(), watcher: self.watcher.clone() }
    }
}

/// Carries out unfinished erasures until `stop`.
async fn erase(engine: &Arc<Engine>, stop: &CancellationToken) {
    stop.run_until_cancelled(crate::erasure::running::work(engine.clone(), crate::builder::erasers)).await;
}

/// Raises and resolves alerts, and takes samples for the charts, until `stop`.
async fn watch(watcher: &Watcher, engine: &Arc<Engine>, stop: &CancellationToken) {
    let alerts = watcher.run(engine, |operator| Box::pin(operator.status()));
    let samples = crate::operator::charts::sample_in_turns(engine);
    stop.run_until_cancelled(Box::pin(futures_util::future::join(alerts, samples))).await;
}
