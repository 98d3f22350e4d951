//! A publisher's process. It publishes by every method until it is killed, and records how each transaction ended.

mod timers;

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use ensue::{Ensue, NewEvent};
use fastrand::Rng;
use futures_util::future::{try_join, try_join_all};
use sqlx::Transaction;
use tokio::time::{Instant, sleep, sleep_until};

use crate::{
    events, program,
    record::{Publication, Record},
    release::Startup,
    sql::Db,
};

const CLIENTS: u32 = 3;
const PRODUCTS: u32 = 300;

#[derive(clap::Args)]
pub(crate) struct Options {
    pub(crate) database: String,
    folder: PathBuf,
    /// Events a second
    rate: u32,
    /// Different at each start
    seed: u64,
}

/// How a client publishes: from Rust or from SQL in its own transaction, or in bulk in a transaction of Ensue's.
#[derive(Clone, Copy, PartialEq)]
enum PublishMethod {
    Rust,
    Sql,
    Bulk,
}

/// One of a publisher's concurrent clients.
struct Client<'a, DB: Db> {
    ensue: &'a Ensue<DB>,
    rng: Rng,
}

pub(crate) async fn run<DB: Db>(options: Options) -> Result<()> {
    let (pool, record) = (DB::open(&options.database).await?, Record::open(&options.folder)?);
    let startup = Startup::begin(&pool).await?;
    let ensue = program::builder(pool, startup.release)?.build().await?;
    startup.announce(ensue.pool()).await?;
    let clients = (0..CLIENTS).map(async |number| {
        let (name, mut next) = (events::client_name(startup.release, options.seed, number), 0);
        let mut client = Client { ensue: &ensue, rng: Rng::with_seed(options.seed ^ u64::from(number)) };
        loop {
            let (began, (method, count)) = (Instant::now(), client.choose());
            let numbers = next..next + count;
            let ids: Vec<_> = numbers.clone().map(|number| events::id(&name, number)).collect();
            let entry = Publication {
                hand: name.clone(),
                numbers,
                is_witnessed: method != PublishMethod::Bulk,
                committed: None,
            };
            record.add(&entry)?;
            record.add(&Publication { committed: client.publish(method, &ids).await, ..entry })?;
            next += count;
            sleep_until(began + Duration::from_secs(count) * CLIENTS / options.rate).await;
        }
    });
    let timer_clients = timers::run(&ensue, &options.folder, startup.release, options.seed);
    try_join(try_join_all(clients), timer_clients).await.map(|_: (Vec<()>, ())| ())
}

impl<DB: Db> Client<'_, DB> {
    fn choose(&mut self) -> (PublishMethod, u64) {
        match self.rng.u8(0..10) {
            0..4 => (PublishMethod::Rust, self.rng.u64(1..10)),
            4..8 => (PublishMethod::Sql, self.rng.u64(1..4)),
            _ => (PublishMethod::Bulk, self.rng.u64(1..120)),
        }
    }

    /// Publishes the events. Returns whether they were committed, or `None` if that is not known.
    async fn publish(&mut self, method: PublishMethod, ids: &[String]) -> Option<bool> {
        if method == PublishMethod::Bulk {
            return self.ensue.publish_all(ids.iter().map(|id| event(id))).await.ok().map(|_| true);
        }
        let Ok(transaction) = self.write(method, ids).await else { return Some(false) };
        match self.rng.u16(0..300) {
            // The transaction is dropped, and so rolled back.
            0..15 => return Some(false),
            // A slow commit lets later transactions commit first, and may outlast the poller's overlap.
            15 => sleep(Duration::from_millis(self.rng.u64(100..1500))).await,
            _ => {}
        }
        transaction.commit().await.ok().map(|()| true)
    }

    async fn write(&mut self, method: PublishMethod, ids: &[String]) -> Result<Transaction<'static, DB>> {
        let mut transaction = self.ensue.begin().await?;
        DB::execute(&mut transaction, "INSERT INTO writes VALUES ($1)", &[&ids[0]]).await?;
        let code = self.rng.u32(0..PRODUCTS).to_string();
        match self.rng.u8(0..20) {
            0 => _ = DB::execute(&mut transaction, "DELETE FROM products WHERE code = $1", &[&code]).await?,
            1..5 => {
                let upsert = "INSERT INTO products VALUES ($1, $2, CURRENT_TIMESTAMP)
                    ON CONFLICT (code) DO UPDATE SET label = excluded.label, updated_at = excluded.updated_at";
                DB::execute(&mut transaction, upsert, &[&code, &ids[0]]).await?;
            }
            _ => {}
        }
        if method == PublishMethod::Rust {
            self.ensue.publish_all(ids.iter().map(|id| event(id))).within(&mut transaction).await?;
            return Ok(transaction);
        }
        let statement = match DB::IS_POSTGRES {
            true => "SELECT ensue.publish($1, $2, $3, id => $4, correlation_id => $5)",
            false => {
                "INSERT INTO ensue_publish (type, stream, data, id, correlation_id) VALUES ($1, $2, $3, $4, $5)"
            }
        };
        for id in ids {
            let values = [
                &*events::event_type(id),
                &events::stream(id),
                &events::data(id),
                id,
                &events::correlation(id),
            ];
            DB::execute(&mut transaction, statement, &values).await?;
        }
        Ok(transaction)
    }
}

fn event(id: &str) -> NewEvent {
    let event = NewEvent::new(events::event_type(id)).id(id).stream(events::stream(id));
    event.json(events::data(id)).correlation_id(events::correlation(id))
}
