//! Measures handlers that work through a backlog, with the default settings.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use ensue::{BatchContext, Context, Ensue, Failure, Handler, Metadata, RecordedEvent, Start};
use sqlx::Connection;

use super::{
    Db, Trial, among_clients,
    sql::Value::{Number, Text},
    tally::Tally,
    until_caught_up, with_worker,
};
use crate::{
    events::{self, Cancelled, Line, Ordered},
    outcome::Outcome,
};

pub(super) const CREATE_HANDLED: &str = "CREATE TABLE handled (id text NOT NULL, quantity bigint NOT NULL)";
const INSERT: &str = "INSERT INTO handled VALUES ($1, $2)";

impl<DB: Db> Trial<'_, DB> {
    /// Runs a handler over the whole log, which must have exactly the file's events.
    pub(super) async fn drain(&self) -> Result<Outcome> {
        let handler = Handler::new("drain").on(count::<Ordered, DB>).on(count::<Cancelled, DB>);
        let (ensue, tally) = self.program(handler.start(Start::Beginning)).await?;
        let took = time_drain(&ensue, "drain", &tally, DB::head(&self.pool).await? as u64).await?;
        ensue.operator().forget("drain").await?;
        Ok(Outcome::new(took, tally.totals()?))
    }

    /// Runs a handler that inserts a row for each event. The pool is sized so that handlers get as many connections as
    /// the bare clients have.
    pub(super) async fn insert(&self) -> Result<Outcome> {
        let options = self.pool.options().clone().max_connections(36);
        let pool = options.connect_lazy_with((*self.pool.connect_options()).clone());
        Self { pool, ..*self }.insert_with(inserting()).await
    }

    pub(super) async fn insert_batch(&self) -> Result<Outcome> {
        self.insert_with(Handler::new("insert").on_any_batch(["shop.*"], insert_all::<DB>)).await
    }

    /// Does the least that any handler must do to write exactly once: it inserts its own row, and a record that it did
    /// so.
    pub(super) async fn bare_insert(&self) -> Result<Outcome> {
        DB::script(&self.pool, &format!("{CREATE_HANDLED}; CREATE TABLE done (id bigint PRIMARY KEY)"))
            .await?;
        let (events, began) = (events::read(self.file)?, Instant::now());
        // SQLite has one writer, and more clients would only wait for it.
        let turn = Arc::new(tokio::sync::Semaphore::new(if DB::IS_POSTGRES { super::CLIENTS } else { 1 }));
        among_clients(events, |share| {
            let (pool, turn) = (self.pool.clone(), turn.clone());
            async move {
                let (_turn, mut db) = (turn.acquire().await?, pool.acquire().await?);
                for event in share {
                    let mut transaction = db.begin().await?;
                    DB::execute(&mut transaction, INSERT, &[Text(&event.id), Number(event.data.quantity)])
                        .await?;
                    DB::execute(
                        &mut transaction,
                        "INSERT INTO done VALUES ($1)",
                        &[Number(event.id.parse()?)],
                    )
                    .await?;
                    transaction.commit().await?;
                }
                Ok(())
            }
        })
        .await?;
        Ok(Outcome::new(began.elapsed(), DB::totals(&self.pool, "quantity", "handled").await?))
    }

    /// Puts every 20th event of the log in the journal. It also leaves a handler with all cancellations held behind
    /// the first, and one with the whole log still to do.
    pub(super) async fn fail(&self) -> Result<Outcome> {
        let handler = Handler::new("ship").on(ship::<Ordered, DB>).on(ship::<Cancelled, DB>);
        let (ensue, tally) = self.program(handler.start(Start::Beginning).retries(0).key(own_key)).await?;
        let took = time_drain(&ensue, "ship", &tally, DB::head(&self.pool).await? as u64).await?;

        let refuse = async |_: Cancelled, _: Context<'_, DB>| Err(Failure::permanent("refunds are closed"));
        let refund = Handler::new("refund").on(refuse).key(|_| "till").start(Start::Beginning);
        let (ensue, _) = self.program(refund).await?;
        with_worker(&ensue, until_caught_up(&ensue.operator(), "refund", Duration::from_millis(200))).await?;
        self.program(Handler::new("late").on(count::<Ordered, DB>).start(Start::Beginning)).await?;
        Ok(Outcome::new(took, tally.totals()?))
    }

    pub(super) async fn program(&self, handler: Handler<DB>) -> Result<(Ensue<DB>, Arc<Tally>)> {
        let tally = Arc::new(Tally::new());
        Ok((self.builder().state(tally.clone()).handler(handler).build().await?, tally))
    }

    async fn insert_with(&self, handler: Handler<DB>) -> Result<Outcome> {
        DB::script(&self.pool, CREATE_HANDLED).await?;
        let (ensue, tally) = self.program(handler).await?;
        let took = time_drain(&ensue, "insert", &tally, self.load(&ensue).await?).await?;
        tally.totals()?;
        Ok(Outcome::new(took, DB::totals(&self.pool, "quantity", "handled").await?))
    }
}

/// Starts a worker, and returns the time until the observer's cursor is committed at the end of the log.
pub(super) async fn time_drain<DB: Db>(
    ensue: &Ensue<DB>,
    name: &str,
    tally: &Tally,
    events: u64,
) -> Result<Duration> {
    let began = Instant::now();
    with_worker(ensue, async {
        tally.reaches(events).await?;
        until_caught_up(&ensue.operator(), name, Duration::from_millis(5)).await?;
        Ok(began.elapsed())
    })
    .await
}

pub(super) fn inserting<DB: Db>() -> Handler<DB> {
    Handler::new("insert").on(insert::<Ordered, DB>).on(insert::<Cancelled, DB>)
}

pub(super) async fn count<E: Into<Line>, DB: Db>(event: E, cx: Context<'_, DB>) -> Result<(), Failure> {
    note(cx.state()?, cx.meta(), &event.into());
    Ok(())
}

async fn insert<E: Into<Line>, DB: Db>(event: E, mut cx: Context<'_, DB>) -> Result<(), Failure> {
    let (line, meta) = (event.into(), cx.meta());
    DB::execute(cx.db().await?, INSERT, &[Text(meta.id()), Number(line.quantity)]).await?;
    note(cx.state()?, meta, &line);
    Ok(())
}

async fn insert_all<DB: Db>(events: Vec<RecordedEvent>, mut cx: BatchContext<'_, DB>) -> Result<(), Failure> {
    let mut rows = Vec::new();
    for event in &events {
        let line: Line = event.decode()?;
        note(cx.state()?, &event.meta, &line);
        rows.push(vec![Text(event.meta.id()), Number(line.quantity)]);
    }
    Ok(DB::insert_many(cx.db().await?, "handled", &rows).await?)
}

async fn ship<E: Into<Line>, DB: Db>(event: E, cx: Context<'_, DB>) -> Result<(), Failure> {
    const CAUSES: [&str; 5] = ["no address", "out of stock", "too heavy", "card refused", "no carrier"];
    let (line, position) = (event.into(), cx.meta().position().unwrap_or_default() as usize);
    cx.state::<Arc<Tally>>()?.note(cx.meta().id(), 0, line.quantity);
    match position % 20 {
        0 => Err(format!("cannot ship invoice {}: {}", line.invoice, CAUSES[position / 20 % 5]).into()),
        _ => Ok(()),
    }
}

/// Gives each event a key of its own, so that a failure holds no other event behind it.
fn own_key(event: &RecordedEvent) -> String {
    format!("line-{}", event.meta.id())
}

fn note(tally: &Arc<Tally>, meta: &Metadata, line: &Line) {
    tally.note(meta.stream().unwrap_or_default(), meta.version().unwrap_or_default() as u32, line.quantity);
}
