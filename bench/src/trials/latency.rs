//! Measures the time from the call that publishes an event to the start of its handler.

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use ensue::{Builder, Context, Ensue, Failure, Handler, RecordedEvent, model::GenerationState};
use tokio::sync::mpsc;

use super::{
    Db, Trial,
    replaying::{invoices, time_replay},
    until_caught_up, with_worker,
};
use crate::{
    events::{self, CloudEvent, Line},
    outcome::Outcome,
};

#[derive(Clone, Copy)]
pub(super) enum Publisher {
    Library,
    /// The library, in a transaction of the caller's, whose commit it cannot see.
    Within,
    /// Plain SQL, of which the worker gets no hint. To the worker, that is another process.
    Sql,
}

/// When a handler began, and its event's quantity.
type Arrival = (Instant, i64);

struct Stopwatch<DB: Db> {
    ensue: Ensue<DB>,
    arrivals: mpsc::UnboundedReceiver<Arrival>,
}

impl<DB: Db> Trial<'_, DB> {
    pub(super) async fn latency(&self, publisher: Publisher) -> Result<Outcome> {
        let (mut stopwatch, events) = (Stopwatch::build(self.builder()).await?, events::read(self.file)?);
        with_worker(&stopwatch.ensue.clone(), stopwatch.time(&events, publisher)).await
    }

    /// Times half of the events with nothing else running, and half while replays of the whole log follow one another.
    pub(super) async fn latency_beside_replay(&self) -> Result<Outcome> {
        let mut stopwatch = Stopwatch::build(self.builder().reducer(invoices())).await?;
        let (ensue, events) = (stopwatch.ensue.clone(), events::read(self.file)?);
        let (first, second) = events.split_at(events.len() / 2);
        with_worker(&ensue, async {
            until_caught_up(&ensue.operator(), "invoices", Duration::from_millis(200)).await?;
            let quiet = stopwatch.time(first, Publisher::Library).await?;
            let (began, mut finished) = (Instant::now(), 0);
            let replays = async {
                loop {
                    time_replay(&ensue, "invoices").await?;
                    finished += 1;
                    ensue.operator().cancel_replay("invoices").await?;
                }
            };
            let busy = tokio::select! {
                busy = stopwatch.time(second, Publisher::Library) => busy,
                failed = replays => failed,
            }?;
            let status = ensue.operator().status().await?;
            let generations = status.observer("invoices").and_then(|observer| observer.reducer.as_ref());
            let cold = generations
                .and_then(|all| all.generation(GenerationState::Cold))
                .filter(|cold| !cold.caught_up);
            let folded = finished * DB::head(&self.pool).await? + cold.map_or(0, |cold| cold.cursor);
            ensure!(folded > 0, "the replay stood still");
            let (events, quantity) = (quiet.events + busy.events, quiet.quantity + busy.quantity);
            let outcome = Outcome { events, quantity, ..busy }.with("quiet", quiet.latency(50));
            Ok(outcome.with("replay", folded as f64 / began.elapsed().as_secs_f64()))
        })
        .await
    }
}

impl<DB: Db> Stopwatch<DB> {
    async fn build(builder: Builder<DB>) -> Result<Self> {
        let (sender, arrivals) = mpsc::unbounded_channel::<Arrival>();
        let handler = Handler::new("arrive").on_any(["shop.*"], arrive::<DB>);
        Ok(Self { ensue: builder.state(sender).handler(handler).build().await?, arrivals })
    }

    async fn time(&mut self, events: &[CloudEvent], publisher: Publisher) -> Result<Outcome> {
        let (mut outcome, mut db) = (Outcome::default(), self.ensue.pool().acquire().await?);
        // This gives the worker time to take its lanes.
        tokio::time::sleep(Duration::from_millis(200)).await;
        for event in events {
            // A worker polls more often just after an event, so a short wait would make plain SQL look faster than it
            // is. The width of its range is a whole number of the worker's longest pauses.
            let rest = if matches!(publisher, Publisher::Sql) { 160..320 } else { 20..120 };
            tokio::time::sleep(Duration::from_millis(fastrand::u64(rest))).await;
            let began = Instant::now();
            match publisher {
                Publisher::Library => _ = self.ensue.publish(event).await?,
                Publisher::Within => {
                    let mut transaction = self.ensue.begin().await?;
                    self.ensue.publish(event).within(&mut transaction).await?;
                    transaction.commit().await?;
                }
                Publisher::Sql => DB::publish_in_sql(&mut db, event).await?,
            }
            let arrival = tokio::time::timeout(Duration::from_secs(60), self.arrivals.recv()).await?;
            let (arrived, quantity) = arrival.context("the handler is gone")?;
            outcome.millis.push((arrived - began).as_secs_f64() * 1000.0);
            outcome.events += 1;
            outcome.quantity += quantity;
        }
        Ok(outcome)
    }
}

async fn arrive<DB: Db>(event: RecordedEvent, cx: Context<'_, DB>) -> Result<(), Failure> {
    let arrival = (Instant::now(), event.decode::<Line>()?.quantity);
    Ok(cx.state::<mpsc::UnboundedSender<Arrival>>()?.send(arrival)?)
}
