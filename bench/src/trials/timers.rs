//! Sets timers, and measures how fast and how punctually a worker fires them. Each timer has a name and a stream of its
//! own.

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use chrono::{DateTime, SecondsFormat, SubsecRound, TimeDelta, Utc};
use ensue::{Context, Failure, Handler, RecordedEvent};
use tokio::{sync::mpsc, time::sleep};

use super::{Db, Trial, minute, sql::Value, with_worker};
use crate::{
    events::{self, CloudEvent, Line},
    outcome::Outcome,
};

/// The columns that [`row`] gives and [`schedule_from`] reads.
const CREATE_GIVEN: &str =
    "CREATE TEMPORARY TABLE given (id text, source text, type text, stream text, data text, due text)";
const ONE_GIVEN: &str =
    "(SELECT $1 AS id, $2 AS source, $3 AS type, $4 AS stream, $5 AS data, $6 AS due) given";

/// When timers that are set in bulk are due.
#[derive(Clone, Copy)]
pub(super) enum Due {
    /// All are due at the same moment, which has passed by the time that they are set.
    Now,
    /// They are spread over a month that begins tomorrow.
    Later,
}

#[derive(Clone, Copy)]
pub(super) enum Setter {
    Library,
    /// Plain SQL, of which the worker gets no hint. To the worker, that is another process.
    Sql,
}

/// When a handler began, and its event.
type Arrival = (DateTime<Utc>, RecordedEvent);

impl<DB: Db> Trial<'_, DB> {
    /// Sets a timer for each of the file's events, in one statement.
    pub(super) async fn set_timers(&self, due: Due) -> Result<Outcome> {
        let (ensue, mut events, now) = (self.builder().build().await?, events::each(self.file)?, Utc::now());
        let due_at = || match due {
            Due::Now => now,
            Due::Later => now + TimeDelta::days(1) + TimeDelta::seconds(fastrand::i64(0..30 * 24 * 3600)),
        };
        let mut transaction = ensue.begin().await?;
        DB::execute(&mut transaction, CREATE_GIVEN, &[]).await?;
        loop {
            let some = events.by_ref().take(2000).map(|event| row(&event?.on_own_stream(), due_at()));
            let texts = some.collect::<Result<Vec<_>>>()?;
            if texts.is_empty() {
                break;
            }
            let rows: Vec<_> = texts.iter().map(|row| as_values(row)).collect();
            DB::insert_many(&mut transaction, "given", &rows).await?;
        }
        let began = Instant::now();
        DB::execute(&mut transaction, &schedule_from::<DB>("given"), &[]).await?;
        transaction.commit().await?;
        Ok(Outcome::new(began.elapsed(), self.timer_totals().await?))
    }

    /// Starts a worker on timers that are all due, which must be those of the file's events. The clock stops when the
    /// last of their events has its position.
    pub(super) async fn fire_timers(&self) -> Result<Outcome> {
        let (ensue, head) = (self.builder().build().await?, DB::head(&self.pool).await?);
        let (end, began) = (head + self.timer_totals().await?.0 as i64, Instant::now());
        let took = with_worker(&ensue, async {
            while DB::head(&self.pool).await? < end {
                sleep(Duration::from_millis(5)).await;
            }
            Ok(began.elapsed())
        })
        .await?;
        let (left, _) = self.timer_totals().await?;
        ensure!(left == 0, "{left} timers are still pending");
        Ok(Outcome::new(took, DB::log_totals(&self.pool, head).await?))
    }

    /// Sets one timer at a time, and measures from its due time to the start of its event's handler.
    pub(super) async fn timer_lateness(&self, setter: Setter) -> Result<Outcome> {
        let (sender, mut arrivals) = mpsc::unbounded_channel::<Arrival>();
        let handler = Handler::new("arrive").on_any(["shop.*"], arrive::<DB>);
        let ensue = self.builder().state(sender).handler(handler).build().await?;
        let (events, mut db) = (events::read(self.file)?, self.pool.acquire().await?);
        let millis = |count: u32| minute() * count / 60_000;
        with_worker(&ensue, async {
            let mut outcome = Outcome::default();
            // This gives the worker time to take its lanes.
            sleep(Duration::from_millis(200)).await;
            for event in events.into_iter().map(CloudEvent::on_own_stream) {
                // The rest lets the worker's poll slow down. The shorter delays end before that poll finds the timer,
                // which is the worst case for plain SQL.
                sleep(millis(fastrand::u32(160..320))).await;
                let due = (Utc::now() + millis(fastrand::u32(10..300))).trunc_subsecs(6);
                match setter {
                    Setter::Library => _ = ensue.publish(&event).at(due).timer(&event.subject).await?,
                    Setter::Sql => {
                        let (statement, texts) = (schedule_from::<DB>(ONE_GIVEN), row(&event, due)?);
                        DB::execute(&mut db, &statement, &as_values(&texts)).await?;
                    }
                }
                let arrival = tokio::time::timeout(Duration::from_secs(60), arrivals.recv()).await?;
                let (arrived, fired) = arrival.context("the handler is gone")?;
                let recorded_at = fired.meta.recorded_at();
                ensure!(recorded_at >= due, "a timer for {due} fired early, at {recorded_at}");
                outcome.millis.push((arrived - due).to_std()?.as_secs_f64() * 1000.0);
                outcome.events += 1;
                outcome.quantity += fired.decode::<Line>()?.quantity;
            }
            Ok(outcome)
        })
        .await
    }

    /// Returns the number and the total quantity of the timers that are pending.
    async fn timer_totals(&self) -> Result<(u64, i64)> {
        DB::totals(&self.pool, &DB::number_in("data", "quantity"), "ensue._timers").await
    }
}

/// Returns the statement by which a program in another language would set a timer for each row of a table.
fn schedule_from<DB: Db>(table: &str) -> String {
    match DB::IS_POSTGRES {
        true => format!(
            "SELECT count(ensue.schedule(
                type, stream, data, at => CAST(due AS timestamptz), timer => stream, id => id, source => source
            )) FROM {table}"
        ),
        false => format!(
            "INSERT INTO ensue_schedule (type, stream, data, at, timer, id, source)
            SELECT type, stream, data, due, stream, id, source FROM {table}"
        ),
    }
}

fn row(event: &CloudEvent, due: DateTime<Utc>) -> Result<Vec<String>> {
    let (data, due) = (serde_json::to_string(&event.data)?, due.to_rfc3339_opts(SecondsFormat::Micros, true));
    Ok(vec![
        event.id.clone(),
        event.source.clone(),
        event.event_type.clone(),
        event.subject.clone(),
        data,
        due,
    ])
}

fn as_values(texts: &[String]) -> Vec<Value<'_>> {
    texts.iter().map(|text| Value::Text(text)).collect()
}

async fn arrive<DB: Db>(event: RecordedEvent, cx: Context<'_, DB>) -> Result<(), Failure> {
    let sent = cx.state::<mpsc::UnboundedSender<Arrival>>()?.send((Utc::now(), event));
    sent.map_err(|_| Failure::permanent("the trial has ended"))
}
