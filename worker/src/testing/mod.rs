//! Helpers for your own tests. They run the real engine, on your pool or in memory.
//!
//! ```
//! # use std::time::Duration;
//! use ensue::{Context, Ensue, Event, Failure, Handler, sqlx::Sqlite, testing::{self, Testing}};
//! # #[derive(serde::Serialize, serde::Deserialize)]
//! # struct OrderPlaced { id: u64 }
//! # impl Event for OrderPlaced { const TYPE: &str = "order.placed"; }
//! # #[derive(serde::Serialize, serde::Deserialize)]
//! # struct ReminderDue { order: u64 }
//! # impl Event for ReminderDue { const TYPE: &str = "reminder.due"; }
//!
//! async fn remind(order: OrderPlaced, mut cx: Context<'_, Sqlite>) -> Result<(), Failure> {
//!     if cx.attempt() == 1 {
//!         return Err("the mail server is down".into());
//!     }
//!     cx.publish(ReminderDue { order: order.id }).await?;
//!     Ok(())
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> ensue::Result<()> {
//! let ensue = Ensue::builder(testing::memory().await?).handler(Handler::new("remind").on(remind)).build().await?;
//! ensue.publish(OrderPlaced { id: 7 }).await?;
//! ensue.drain().await?;
//! ensue.assert_not_published(|_: &ReminderDue| true).await;
//!
//! ensue.advance(Duration::from_secs(5)).await?;
//! ensue.drain().await?;
//! ensue.assert_published(|reminder: &ReminderDue| reminder.order == 7).await;
//! # Ok(())
//! # }
//! ```

mod clients;
mod decisions;
mod drain;
mod given;
mod sink_suite;
mod timers;

use std::time::Duration;

use chrono::{DateTime, Utc};
use ensue_model::Timer;
use sqlx::{SqlitePool, sqlite::SqlitePoolOptions};

use crate::{
    Database, Ensue, EventSet, Operator, Read, RecordedEvent, Result,
    log::numbering,
    names::{check_name, excerpt},
};
pub use clients::prepare_for_clients;
pub use decisions::{GivenAggregate, WhenDecided, given_aggregate};
pub use given::{Given, given, given_projection};
pub use sink_suite::check_sink;

/// How many events a failed assertion lists.
const MAX_LISTED_EVENTS: usize = 20;

/// Opens a pool on a new SQLite database in memory. The pool has one connection, so commit before you drain.
pub async fn memory() -> Result<SqlitePool> {
    // The database lives only as long as its one connection, so the pool must never retire it.
    let options = SqlitePoolOptions::new().max_connections(1).idle_timeout(None).max_lifetime(None);
    Ok(options.test_before_acquire(false).connect("sqlite::memory:").await?)
}

/// What tests can do with an [`Ensue`].
pub trait Testing: sealed::Sealed {
    /// Runs a worker until nothing is left that could be done now. By then every poller has been through its table, and
    /// every sink is up to date or down. Every event is finished, held, in the journal, or waiting for a retry, for a
    /// receiver that is down or for an observer that is paused. The timers and ticks that are due have been published.
    fn drain(&self) -> impl Future<Output = Result<()>> + Send {
        drain::drain(self.operator())
    }

    /// Moves the clock that timers, schedules, retries and new events go by, for this program only. Leases and handlers'
    /// timeouts keep real time.
    fn advance(&self, by: Duration) -> impl Future<Output = Result<()>> + Send {
        advance(self.operator(), by)
    }

    /// Returns the events of this type in every sequence, oldest first.
    fn published<E: EventSet>(&self) -> impl Future<Output = Result<Vec<E>>> + Send {
        let all = all_events(self.operator());
        async {
            all.await?
                .iter()
                .filter(|event| E::TYPES.contains(&event.meta.event_type()))
                .map(RecordedEvent::decode_event)
                .collect()
        }
    }

    /// Returns the first event of this type that matches. Panics if there is none, listing what there is.
    fn assert_published<E: EventSet>(
        &self,
        matches: impl Fn(&E) -> bool + Send,
    ) -> impl Future<Output = RecordedEvent> + Send {
        let all = all_events(self.operator());
        async {
            let all = all.await.unwrap_or_else(|error| panic!("cannot read the log: {error}"));
            let first = matching(&all, matches).into_iter().next();
            first.unwrap_or_else(|| {
                panic!(
                    "no `{}` that matches was published. The log has:{}",
                    E::TYPES.join("` or `"),
                    list(&all)
                )
            })
        }
    }

    /// Panics if any event of this type matches, listing those that do.
    fn assert_not_published<E: EventSet>(
        &self,
        matches: impl Fn(&E) -> bool + Send,
    ) -> impl Future<Output = ()> + Send {
        let all = all_events(self.operator());
        async {
            let all = all.await.unwrap_or_else(|error| panic!("cannot read the log: {error}"));
            let found = matching(&all, matches);
            assert!(
                found.is_empty(),
                "a `{}` that matches was published:{}",
                E::TYPES.join("` or `"),
                list(&found)
            );
        }
    }

    /// Returns the events of this type that timers have yet to publish, each with its time, the earliest first.
    fn scheduled<E: EventSet>(&self) -> impl Future<Output = Result<Vec<(DateTime<Utc>, E)>>> + Send {
        let all = timers::all(self.operator());
        async {
            let own = all.await?.into_iter().filter(|timer| E::TYPES.contains(&&*timer.event_type));
            own.map(|timer| Ok((timer.due_at, timers::decode(&timer)?))).collect()
        }
    }

    /// Returns the first timer whose event has this type and matches. Panics if there is none, listing what there is.
    fn assert_scheduled<E: EventSet>(
        &self,
        matches: impl Fn(&E) -> bool + Send,
    ) -> impl Future<Output = Timer> + Send {
        let all = timers::all(self.operator());
        async {
            let all = all.await.unwrap_or_else(|error| panic!("cannot read the timers: {error}"));
            let first = timers::matching(&all, matches).into_iter().next();
            first.unwrap_or_else(|| {
                panic!(
                    "no `{}` that matches is scheduled. The timers are:{}",
                    E::TYPES.join("` or `"),
                    timers::list(&all)
                )
            })
        }
    }

    /// Panics if any timer's event has this type and matches, listing those that do.
    fn assert_not_scheduled<E: EventSet>(
        &self,
        matches: impl Fn(&E) -> bool + Send,
    ) -> impl Future<Output = ()> + Send {
        let all = timers::all(self.operator());
        async {
            let all = all.await.unwrap_or_else(|error| panic!("cannot read the timers: {error}"));
            let found = timers::matching(&all, matches);
            assert!(
                found.is_empty(),
                "a `{}` that matches is scheduled:{}",
                E::TYPES.join("` or `"),
                timers::list(&found)
            );
        }
    }
}

impl<DB: Database> Testing for Ensue<DB> {}

mod sealed {
    use crate::{Database, Ensue, Operator};

    pub trait Sealed {
        fn operator(&self) -> Operator;
    }

    impl<DB: Database> Sealed for Ensue<DB> {
        fn operator(&self) -> Operator {
            Ensue::operator(self)
        }
    }
}

async fn advance(operator: Operator, by: Duration) -> Result<()> {
    operator.engine.store.clock.advance(by);
    // An empty action raises the revision, which makes the lanes that are running look at their queues again.
    operator.begin().await?.commit_unrecorded().await
}

async fn all_events(Operator { engine, .. }: Operator) -> Result<Vec<RecordedEvent>> {
    let mut conn = engine.store.connect().await?;
    numbering::number_all(&mut conn).await?;
    let sequences = numbering::heads(&mut conn).await?.into_keys().filter(|name| check_name(name).is_ok());
    drop(conn);

    let mut all = Vec::new();
    for sequence in sequences {
        all.extend(Read::new(&engine.store, None, ..).sequence(sequence).await?);
    }
    all.sort_by_key(|event| event.serial);
    Ok(all)
}

fn matching<E: EventSet>(all: &[RecordedEvent], matches: impl Fn(&E) -> bool) -> Vec<RecordedEvent> {
    let decode = |event: &RecordedEvent| event.decode_event().unwrap_or_else(|error| panic!("{error}"));
    all.iter()
        .filter(|event| E::TYPES.contains(&event.meta.event_type()) && matches(&decode(event)))
        .cloned()
        .collect()
}

fn list(events: &[RecordedEvent]) -> String {
    let earlier = events.len().saturating_sub(MAX_LISTED_EVENTS);
    let mut text = match earlier {
        _ if events.is_empty() => " nothing".to_owned(),
        0 => String::new(),
        _ => format!("\n  {earlier} earlier events, and then"),
    };
    for RecordedEvent { meta, data, .. } in &events[earlier..] {
        let (stream, data) = (meta.stream().unwrap_or("no stream"), data.as_deref().unwrap_or("no data"));
        text += &format!("\n  {} on {stream}: {}", meta.event_type(), excerpt(data, 200));
    }
    text
}
