//! Measures imports, bulk appends and single publishes.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::{
    Db, Trial, among_clients,
    sql::Value::{Number, Text},
    with_worker,
};
use crate::{
    events::{self, CloudEvent},
    outcome::Outcome,
};

/// The number of events in one transaction of a bulk append.
const EVENTS_PER_APPEND: usize = 2000;

impl<DB: Db> Trial<'_, DB> {
    pub(super) async fn import(&self) -> Result<Outcome> {
        let ensue = self.builder().build().await?;
        let (head, began) = (DB::head(&self.pool).await?, Instant::now());
        self.load(&ensue).await?;
        Ok(Outcome::new(began.elapsed(), DB::log_totals(&self.pool, head).await?))
    }

    pub(super) async fn append(&self) -> Result<Outcome> {
        self.append_all(events::read(self.file)?).await
    }

    /// Appends events that each start a stream, as the events of the benchmarks' timers do.
    pub(super) async fn append_to_own_streams(&self) -> Result<Outcome> {
        self.append_all(events::read(self.file)?.into_iter().map(CloudEvent::on_own_stream).collect()).await
    }

    async fn append_all(&self, events: Vec<CloudEvent>) -> Result<Outcome> {
        let ensue = self.builder().build().await?;
        let (head, began) = (DB::head(&self.pool).await?, Instant::now());
        for events in events.chunks(EVENTS_PER_APPEND) {
            ensue.publish_all(events).await?;
        }
        Ok(Outcome::new(began.elapsed(), DB::log_totals(&self.pool, head).await?))
    }

    /// Inserts the same rows as a bulk append does, straight into Ensue's own table, so that the indexes and their
    /// sizes are the same.
    pub(super) async fn bare_append(&self) -> Result<Outcome> {
        const INTO: &str =
            "ensue._events (position, version, time, recorded_at, sequence, source, id, type, stream, data)";
        let (events, mut last) = (events::read(self.file)?, DB::head(&self.pool).await?);
        let (head, began) = (last, Instant::now());
        for events in events.chunks(EVENTS_PER_APPEND) {
            let data = events.iter().map(|event| serde_json::to_string(&event.data));
            let data = data.collect::<Result<Vec<_>, _>>()?;
            let rows = events.iter().zip(&data).map(|(event, data)| {
                let time = event.time.timestamp_micros();
                last += 1;
                let texts = ["main", &event.source, &event.id, &event.event_type, &event.subject, data];
                [last, last, time, time].map(Number).into_iter().chain(texts.map(Text)).collect()
            });
            let mut transaction = self.pool.begin().await?;
            DB::insert_many(&mut transaction, INTO, &rows.collect::<Vec<_>>()).await?;
            transaction.commit().await?;
        }
        Ok(Outcome::new(began.elapsed(), DB::log_totals(&self.pool, head).await?))
    }

    /// Publishes each event in a caller's transaction. The clock stops when a worker has given the last event its
    /// position.
    pub(super) async fn publish(&self) -> Result<Outcome> {
        let (ensue, events) = (self.builder().build().await?, events::read(self.file)?);
        let head = DB::head(&self.pool).await?;
        let (end, began) = (head + events.len() as i64, Instant::now());
        let publishing = among_clients(events, |share| {
            let ensue = ensue.clone();
            async move {
                for event in share {
                    let mut transaction = ensue.begin().await?;
                    ensue.publish(&*event).within(&mut transaction).await?;
                    transaction.commit().await?;
                }
                Ok(())
            }
        });
        let (committed, numbered) = with_worker(&ensue, async {
            publishing.await?;
            let committed = began.elapsed();
            while DB::head(&self.pool).await? < end {
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
            Ok((committed, began.elapsed()))
        })
        .await?;
        let outcome = Outcome::new(numbered, DB::log_totals(&self.pool, head).await?);
        Ok(outcome.with("lag", (numbered - committed).as_secs_f64() * 1000.0))
    }

    pub(super) async fn bare_publish(&self) -> Result<Outcome> {
        let id = if DB::IS_POSTGRES { "bigserial" } else { "integer" };
        let table = format!("CREATE TABLE bare (id {id} PRIMARY KEY, type text, stream text, data text)");
        DB::script(&self.pool, &table).await?;
        // Ensue is used only for its `begin`, which on SQLite makes writers wait their turn.
        let (ensue, events) = (self.builder().build().await?, events::read(self.file)?);
        let began = Instant::now();
        among_clients(events, |share| {
            let ensue = ensue.clone();
            async move {
                for event in share {
                    let (mut transaction, data) = (ensue.begin().await?, serde_json::to_string(&event.data)?);
                    let values = [Text(&event.event_type), Text(&event.subject), Text(&data)];
                    let insert = "INSERT INTO bare (type, stream, data) VALUES ($1, $2, $3)";
                    DB::execute(&mut transaction, insert, &values).await?;
                    transaction.commit().await?;
                }
                Ok(())
            }
        })
        .await?;
        Ok(Outcome::new(
            began.elapsed(),
            DB::totals(&self.pool, &DB::number_in("data", "quantity"), "bare").await?,
        ))
    }
}
