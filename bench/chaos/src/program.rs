//! The application under test: one of each kind of observer, a poller and a schedule.

use std::time::Duration;

use ensue::{
    Backoff, BatchContext, Builder, Context, Deletes, Destination, Ensue, Event, Failure, Handler, Metadata,
    Mode, NewEvent, Poller, RecordedEvent, Reducer, sqlx::Pool,
};
use ensue_server::{BoxError, Program};
use serde::{Deserialize, Serialize};

use crate::{
    events, people,
    release::{self, Startup},
    sql::Db,
    timers,
};

pub(crate) const LEASE: Duration = Duration::from_secs(2);
/// How long a type stays wanted after its last release has gone. The checker assumes that a type which was once wanted
/// is wanted until the end.
const LONGER_THAN_A_RUN: Duration = Duration::from_secs(30 * 24 * 3600);
/// The error with which `audit` fails on a poison event.
pub(crate) const POISON: &str = "an event that is meant to stay in the journal";
pub(crate) const RECEIVER_VARIABLE: &str = "ENSUE_CHAOS_RECEIVER";

/// The application's tables. None has a unique key on what handlers write, so that a repeat shows.
pub(crate) const TABLES: &str = "
    CREATE TABLE writes (id text NOT NULL);
    CREATE TABLE booked (
        n bigserial PRIMARY KEY, id text, data text, correlation text, mode text, process text, lease_holder text
    );
    CREATE TABLE audited (n bigserial PRIMARY KEY, id text);
    CREATE TABLE copied (n bigserial PRIMARY KEY, id text, data text);
    CREATE TABLE products (code text PRIMARY KEY, label text NOT NULL, updated_at timestamptz NOT NULL);
    CREATE INDEX products_by_time ON products (updated_at, code)";

/// The program that the workers and the dashboard run.
#[derive(Default)]
pub(crate) struct Bank {
    startup: Option<Startup>,
}

#[derive(Serialize, Deserialize)]
struct Changed {
    id: String,
}

impl Event for Changed {
    const TYPE: &str = events::CHANGED;
}

#[derive(Serialize, Deserialize)]
struct Adjusted {
    id: String,
}

impl Event for Adjusted {
    const TYPE: &str = events::ADJUSTED;
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Balance {
    pub(crate) version: u32,
    pub(crate) events: u64,
    pub(crate) chain: u32,
}

impl<DB: Db> Program<DB> for Bank {
    async fn builder(&mut self, pool: Pool<DB>) -> Result<Builder<DB>, BoxError> {
        let startup = self.startup.insert(Startup::begin(&pool).await?);
        Ok(builder(pool, startup.release)?)
    }

    async fn beside(&mut self, ensue: &Ensue<DB>) -> Result<(), BoxError> {
        Ok(self.startup.as_ref().ok_or("the program was never built")?.announce(ensue.pool()).await?)
    }
}

pub(crate) fn builder<DB: Db>(pool: Pool<DB>, release: u32) -> Result<Builder<DB>, std::env::VarError> {
    let quickly = || Backoff::exponential(Duration::from_millis(50), Duration::from_secs(1));
    let types = || release::wanted_types(release);
    let destination = Destination::new("notify", std::env::var(RECEIVER_VARIABLE)?).events(types());
    let poller = Poller::new("products").every(Duration::from_millis(200)).deletes(Deletes::Sweep);
    Ok(people::observe(Ensue::builder(pool))
        .lease(LEASE)
        .drain_timeout(LEASE)
        .unwanted_after(LONGER_THAN_A_RUN)
        .handler(Handler::new("book").on_any(types(), book::<DB>).backoff(quickly()))
        .handler(Handler::new("audit").on_any_batch(types(), audit::<DB>).lanes(3).backoff(quickly()))
        .reducer(balances(1, release).hot_at_first())
        .reducer(balances(2, release).key(|event| event.meta.stream().map(str::to_owned)))
        .destination(destination.lanes(2).timeout(LEASE).backoff(quickly()))
        .timer(timers::rule())
        .schedule(timers::schedule())
        .poller(poller.overlap(Duration::from_secs(1)).sweep(Duration::from_secs(10))))
}

async fn book<DB: Db>(event: RecordedEvent, mut cx: Context<'_, DB>) -> Result<(), Failure> {
    const INSERT: &str = "INSERT INTO booked (id, data, correlation, mode, process, lease_holder)
        VALUES ($1, $2, $3, $4, $5, (
            SELECT CAST(w.process AS text) FROM ensue._tracks t
            JOIN ensue._lanes l ON l.track = t.id JOIN ensue._workers w ON w.id = l.worker WHERE t.observer = 'book'
        ))";
    let (id, data, mode) = (event.meta.id(), event.json().unwrap_or_default(), cx.mode());
    let values = [id, data, event.meta.correlation_id(), mode.as_str(), &std::process::id().to_string()];
    DB::execute(cx.db().await?, INSERT, &values).await?;
    if events::has_follow_up(id) {
        cx.publish(NewEvent::new(events::BOOKED)).await?;
    }
    if events::has_reminder(id) {
        let due = cx.now() + timers::REMINDED_AFTER;
        cx.publish(NewEvent::new(timers::REMINDED).data(&due.timestamp_micros())).at(due).await?;
    }
    match events::is_flaky(id) && mode == Mode::Async && cx.attempt() == 1 {
        true => Err("a first attempt that is meant to fail".into()),
        false => Ok(()),
    }
}

async fn audit<DB: Db>(batch: Vec<RecordedEvent>, mut cx: BatchContext<'_, DB>) -> Result<(), Failure> {
    let ids: Vec<_> = batch.iter().map(|event| event.meta.id()).collect();
    let rows: Vec<_> = (1..=ids.len()).map(|number| format!("(${number})")).collect();
    DB::execute(cx.db().await?, &format!("INSERT INTO audited (id) VALUES {}", rows.join(", ")), &ids)
        .await?;
    match ids.iter().any(|id| events::is_poison(id)) {
        true => Err(Failure::permanent(POISON)),
        false => Ok(()),
    }
}

fn balances(version: u32, release: u32) -> Reducer<Balance> {
    let add = move |id: &str, so_far: Balance| Balance {
        version,
        events: so_far.events + 1,
        chain: events::chain(so_far.chain, version, id),
    };
    let reducer = Reducer::new("balances")
        .version(version)
        .on(move |changed: Changed, _: &Metadata, so_far: Balance| add(&changed.id, so_far));
    match release::has_adjustments(release) {
        true => {
            reducer.on(move |adjusted: Adjusted, _: &Metadata, so_far: Balance| add(&adjusted.id, so_far))
        }
        false => reducer,
    }
}
