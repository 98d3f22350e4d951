//! Pollers: they turn a table's changes into events.

mod pass;
mod shape;

use std::time::{Duration, Instant};

use ensue_model::Kind;
use tokio::sync::watch;

use crate::{
    Error, Result, Start,
    names::{DEFAULT_SEQUENCE, check_text},
    observer::Post,
    store::{Store, pollers},
    worker::Signals,
};

const MAX_BATCH: u32 = 10_000;

/// Watches a table in Ensue's database by its timestamp column.
///
/// For each row that is new, or whose watched columns have changed, it publishes `<name>.changed` on the
/// stream `<name>-<key>`, with the row as data.
///
/// ```
/// # use ensue::Poller;
/// let products = Poller::new("products").watch(["name", "price"]);
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Poller {
    pub(crate) name: String,
    pub(crate) table: String,
    pub(crate) sequence: String,
    column: String,
    key: Vec<String>,
    watch: Vec<String>,
    every: Duration,
    overlap: Duration,
    batch: u32,
    start: Start,
}

impl Poller {
    /// A poller of the table with the same name, by its column `updated_at`.
    pub fn new(name: impl Into<String>) -> Self {
        let name = name.into();
        Self {
            table: name.clone(),
            name,
            sequence: DEFAULT_SEQUENCE.to_owned(),
            column: "updated_at".to_owned(),
            key: Vec::new(),
            watch: Vec::new(),
            every: Duration::from_secs(1),
            overlap: Duration::from_secs(5),
            batch: 1000,
            start: Start::Beginning,
        }
    }

    /// The table or view to read. On PostgreSQL it may be `schema.table`.
    pub fn table(self, table: impl Into<String>) -> Self {
        Self { table: table.into(), ..self }
    }

    /// The column that says when a row last changed.
    pub fn column(self, column: impl Into<String>) -> Self {
        Self { column: column.into(), ..self }
    }

    /// The columns that tell rows apart, in place of the primary key.
    pub fn key(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { key: columns.into_iter().map(Into::into).collect(), ..self }
    }

    /// The columns whose changes make an event. The default is all but the timestamp.
    pub fn watch(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { watch: columns.into_iter().map(Into::into).collect(), ..self }
    }

    /// The pause between polls. The default is a second.
    pub fn every(self, every: Duration) -> Self {
        Self { every, ..self }
    }

    /// How far back each poll looks again, for transactions that committed late. The default is 5 seconds.
    pub fn overlap(self, overlap: Duration) -> Self {
        Self { overlap, ..self }
    }

    /// The most rows between two commits. The default is 1,000.
    pub fn batch_size(self, rows: u32) -> Self {
        Self { batch: rows, ..self }
    }

    /// Whether the rows that the first poll finds make events. By default they do.
    pub fn start(self, start: Start) -> Self {
        Self { start, ..self }
    }

    /// Publishes to this sequence in place of `main`.
    pub fn sequence(self, name: impl Into<String>) -> Self {
        Self { sequence: name.into(), ..self }
    }

    pub(crate) async fn try_table(&self, store: &Store) -> Result<()> {
        let conn = &mut store.connect().await?;
        shape::Shape::of(self, conn).await?.pager.page(conn, None, None, 0).await.map(drop)
    }

    pub(crate) fn wire(self) -> Result<Self> {
        let mistake = if !(1..=MAX_BATCH).contains(&self.batch) {
            Err(format!("its batch size must be 1 to {MAX_BATCH}, not {}", self.batch))
        } else if self.every.is_zero() {
            Err("`every` is zero; give it a pause".to_owned())
        } else {
            check_text("the table's name", &self.table)
        };
        mistake.map_err(|cause| Error::miswired(Kind::Poller, &self.name, cause))?;
        Ok(self)
    }
}

/// Polls until told to leave. Trouble with the table is this poller's alone, and it keeps trying.
pub(crate) async fn serve(
    poller: &Poller,
    post: &Post,
    mut signals: Signals,
    polled: Option<watch::Sender<Vec<i64>>>,
) -> Result<()> {
    let (mut reader, mut reported) = (None, None);
    loop {
        let orders = *signals.orders.borrow_and_update();
        if orders.leave.is_some() {
            return Ok(());
        }
        if !orders.paused {
            let outcome = pass::step(poller, post, &mut reader).await;
            let error = match &outcome {
                Ok(_) => None,
                Err(Error::LeaseLost) => return Err(Error::LeaseLost),
                Err(error) => {
                    post.engine.trouble.report(&poller.name, error);
                    Some(error.to_string())
                }
            };
            if reported.as_ref() != Some(&error) && report(poller, post, error.as_deref()).await.is_ok() {
                reported = Some(error);
            }
            if matches!(outcome, Ok(pass::Pass::Unfinished)) {
                continue;
            }
            polled.iter().for_each(|polled| polled.send_modify(|tracks| tracks.push(post.track.id)));
        }
        let next = Instant::now() + poller.every.min(Duration::from_secs(365 * 24 * 3600));
        let _ = tokio::time::timeout_at(next.into(), signals.orders.changed()).await;
    }
}

async fn report(poller: &Poller, post: &Post, error: Option<&str>) -> Result<()> {
    let mut transaction = post.engine.store.begin_chore(post.lease).await?;
    pollers::report(&mut transaction, post.track.id, &poller.table, error).await?;
    transaction.commit().await
}
