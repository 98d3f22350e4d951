//! A program with one of everything.

use std::{sync::Arc, time::Duration};

use ensue::{
    Backoff, Builder, Context, Destination, Ensue, Event, Failure, Handler, Metadata, Poller, RecordedEvent,
    Reducer, SequenceSink,
    sqlx::{self, Sqlite, SqlitePool},
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// The data of each event that the handler `checker` has finished.
#[derive(Clone, Default)]
pub(super) struct Handled(pub(super) Arc<Mutex<Vec<String>>>);

#[derive(Serialize, Deserialize)]
struct Paid {
    customer: String,
    amount: i64,
}

impl Event for Paid {
    const TYPE: &str = "paid";
}

/// Declares the program. No test publishes what `billing` matches while a worker runs, so nothing is ever sent to its
/// address.
pub(super) async fn builder(pool: SqlitePool, url: &str, handled: Handled) -> Builder<Sqlite> {
    let products = "CREATE TABLE products (code text PRIMARY KEY, name text, updated_at timestamptz)";
    sqlx::raw_sql(products).execute(&pool).await.unwrap();
    let hour = Duration::from_hours(1);
    Ensue::builder(pool)
        .state(handled)
        .destination(Destination::new("billing", url).events(["invoice.*"]))
        .handler(Handler::new("checker").on_any(["order.*"], check).backoff(Backoff::fixed(hour)))
        .reducer(totals(1).hot_at_first())
        .reducer(totals(2))
        .sink("totals", SequenceSink::new("changes"))
        .poller(Poller::new("products").every(hour))
}

/// Gives up on data that says `bad`, and tries again in an hour if it says `busy`.
async fn check(event: RecordedEvent, cx: Context<'_, Sqlite>) -> Result<(), Failure> {
    match event.json().unwrap_or_default() {
        data if data.contains("bad") => Err(Failure::permanent("it is bad")),
        data if data.contains("busy") => Err(std::io::Error::other("it is busy").into()),
        data => {
            cx.state::<Handled>()?.0.lock().push(data.to_owned());
            Ok(())
        }
    }
}

/// A reducer that sums each customer's payments. Version 2 counts each amount twice, and fails on a refund.
fn totals(version: u32) -> Reducer<i64> {
    let add = move |paid: Paid, _: &Metadata, total: Option<i64>| match paid.amount {
        ..0 if version == 2 => Err(Failure::permanent("a refund")),
        amount => Ok(total.unwrap_or(0) + amount * i64::from(version)),
    };
    Reducer::new("totals").version(version).on_key(|paid: &Paid| paid.customer.clone(), add)
}
