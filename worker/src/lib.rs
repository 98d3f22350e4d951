//! Ensue runs everything that should follow a write, on the SQLite or PostgreSQL that you already have.
//!
//! ```
//! use ensue::{Context, Ensue, Event, Failure, Handler, sqlx::Sqlite};
//! use serde::{Deserialize, Serialize};
//!
//! #[derive(Serialize, Deserialize, Event)]
//! #[event(type = "order.placed", stream = "order-{id}")]
//! struct OrderPlaced {
//!     id: u64,
//! }
//!
//! async fn send_receipt(order: OrderPlaced, _: Context<'_, Sqlite>) -> Result<(), Failure> {
//!     println!("thank you for order {}", order.id);
//!     Ok(())
//! }
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let (pool, shutdown) = (ensue::testing::memory().await?, std::future::pending::<()>());
//! let ensue = Ensue::builder(pool).handler(Handler::new("send-receipt").on(send_receipt)).build().await?;
//! tokio::spawn(ensue.run_until(shutdown));
//!
//! let mut transaction = ensue.begin().await?;
//! let published = ensue.publish(OrderPlaced { id: 42 }).within(&mut transaction).await?;
//! transaction.commit().await?;
//! # ensue.wait_for("send-receipt", &published, std::time::Duration::from_secs(60)).await?;
//! # Ok(())
//! # }
//! ```
//!
//! Events go into a log. Observers follow it: a [`Handler`] runs your code, a [`Reducer`] folds events into models, and
//! a [`Destination`] delivers them to another service. A [`Poller`] turns a table's changes into events, and an
//! [`Inbound`] source does that with other services' messages. A [`Projection`] is a reducer that is declared as rules,
//! and an [`Upcast`] gives old events today's shape. A timer publishes an event [later](Publish::at), a [`TimerRule`]
//! sets timers from events, and a [`Schedule`] publishes again and again. An [`Operator`] shows the state of all of
//! these, and can retry messages, replay and swap reducers, switch a handler's mode, and [erase](Operator::plan_erasure) a person's data.
//!
//! On the write side, [`Ensue::decide`] appends to a stream by the state of its [`Aggregate`], and a
//! [guard](Handler::guard) refuses the events that would break a rule.
//!
//! The API uses types from [`sqlx`] and [`chrono`], which are re-exported, and from tokio 1, serde 1 and http 1.

mod aggregate;
mod alert;
mod backfill;
mod backoff;
mod builder;
mod changes;
mod client;
mod db;
mod destination;
mod ensue;
mod erasing;
mod erasure;
mod error;
mod event;
mod expression;
mod filter;
mod handler;
mod hashes;
mod http;
mod inbound;
mod json;
mod key;
mod limits;
mod log;
#[cfg(doctest)]
mod manual;
mod names;
mod operator;
mod poller;
mod reducer;
mod route;
mod rule;
mod runtime;
mod schedule;
mod selector;
mod sink;
mod template;
pub mod testing;
mod timer;
mod trace;
mod transport;
mod upcast;

pub use chrono;
pub use ensue_derive::Event;
pub use ensue_model::{self as model, Missed, Mode};
pub use sqlx;

#[doc(hidden)]
pub use self::client::{Client, ClientDatabase, ClientEnd};
#[doc(hidden)]
pub use self::event::variants as __derive;
#[doc(hidden)]
pub use self::operator::StoredSession;
#[doc(hidden)]
pub use self::runtime::Registration;
#[cfg(feature = "mongodb")]
pub use self::sink::MongoSink;
pub use self::{
    aggregate::{Aggregate, Loaded},
    alert::{AlertFormat, Alerting, Thresholds},
    backfill::{Backfill, BackfillProgress},
    backoff::Backoff,
    builder::Builder,
    db::Database,
    destination::Destination,
    ensue::{
        Cancel, Decide, Decided, Ensue, GetModel, Import, ListModels, Load, Publish, PublishToken, Published,
    },
    erasure::ErasurePlan,
    error::{DecisionError, DeferralReason, Error, Failure, Result, WiringError, WiringSubject},
    event::{Event, EventSet, IntoEvent, Metadata, NewEvent, RecordedEvent},
    handler::{BatchContext, Context, Deferral, FollowUp, Handler, HandlerFn, InlineRun},
    http::OAuth2,
    inbound::{
        Inbound, Inbox, Provider, Received, Refusal, Signature, SignatureAlgorithm, SignatureEncoding,
    },
    log::{Imported, PublishedEvent, Read},
    poller::{Deletes, Poller, RowChange},
    reducer::{
        ColumnType, CurrentModel, FinishReplay, NextModel, PreviewReducer, Projection, ProjectionRule,
        Reducer, RemoteReducer, Replay, Rollback,
    },
    runtime::{ConnectionCheck, Operator, Retention, Start},
    schedule::Schedule,
    sink::{SequenceSink, Sink, SinkBatch, SinkChange, SinkSwitch},
    timer::{Delayed, Scheduled, TimerRule},
    transport::{Outgoing, Transport},
    upcast::Upcast,
};
