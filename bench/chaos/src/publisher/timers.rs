//! A publisher's clients for timers. Some race cancels and replacements against named timers, and one publishes the
//! events that the timer rule follows.

use std::{path::Path, time::Duration};

use anyhow::Result;
use ensue::{
    Ensue, NewEvent,
    chrono::{DateTime, SecondsFormat, SubsecRound, Utc},
};
use fastrand::Rng;
use futures_util::future::{try_join, try_join_all};
use sqlx::Transaction;
use tokio::time::sleep;

use crate::{
    events,
    record::{CartCommit, Record, TimerRequest},
    sql::Db,
    timers::{CHECKED_OUT, EXPIRED, REQUESTED, UPDATED},
};

const RACING_CLIENTS: u32 = 2;
const MOST_REQUESTS_FOR_A_NAME: u32 = 4;
/// With so many carts, the usual gap between a cart's events is close to the rule's delay.
const CARTS: u32 = 8;

/// On SQLite, this is how a transaction learns whether its next request will be in time.
const FIND_IN_SQLITE: &str = "SELECT 1 FROM ensue_schedule WHERE timer = $1";

struct TimerClient<'a, DB: Db> {
    ensue: &'a Ensue<DB>,
    name: String,
    rng: Rng,
}

/// Runs the clients until the process is killed.
pub(super) async fn run<DB: Db>(ensue: &Ensue<DB>, folder: &Path, release: u32, seed: u64) -> Result<()> {
    let (requests, commits) = (Record::<TimerRequest>::open(folder)?, Record::<CartCommit>::open(folder)?);
    let mut rng = Rng::with_seed(seed);
    let mut client = |number: u32| TimerClient {
        ensue,
        name: events::client_name(release, seed, number),
        rng: rng.fork(),
    };
    let racing: Vec<_> = (0..RACING_CLIENTS).map(|number| client(number).keep_racing(&requests)).collect();
    try_join(try_join_all(racing), client(RACING_CLIENTS).keep_changing_carts(&commits)).await?;
    Ok(())
}

impl<DB: Db> TimerClient<'_, DB> {
    async fn keep_racing(mut self, record: &Record<TimerRequest>) -> Result<()> {
        for number in 0u64.. {
            let timer = format!("hold-{}-{number}", self.name);
            self.race(&timer, record).await?;
            sleep(Duration::from_millis(self.rng.u64(50..250))).await;
        }
        Ok(())
    }

    /// Sets a timer, and may then cancel or replace it a few times. Each request has a transaction of its own.
    async fn race(&mut self, timer: &str, record: &Record<TimerRequest>) -> Result<()> {
        let mut due = None;
        for step in 0..self.rng.u32(1..=MOST_REQUESTS_FOR_A_NAME) {
            if let Some(due) = due {
                sleep(self.time_until_request(due)).await;
            }
            let outcome = self.request(timer, step).await;
            let Ok((transaction, mut request)) = outcome.inspect_err(|error| eprintln!("{timer}: {error:#}"))
            else {
                break;
            };
            record.add(&request)?;
            request.committed = self.finish(transaction).await;
            record.add(&request)?;
            match request.committed {
                Some(true) => due = request.not_before,
                Some(false) => {}
                // A commit that was never answered may land after the next request, and their order would be unknown.
                None => break,
            }
        }
        Ok(())
    }

    /// Chooses when to cancel or replace a timer. Half of the requests come just as a worker fires it. The others come
    /// well before or after that, so that each side wins some races on a machine of any speed.
    fn time_until_request(&mut self, due: i64) -> Duration {
        let millis_after_due = match self.rng.u8(0..4) {
            0 => return Duration::ZERO,
            1 => self.rng.i64(100..600),
            _ => self.rng.i64(-10..30),
        };
        let micros = due + millis_after_due * 1000 - Utc::now().timestamp_micros();
        Duration::from_micros(u64::try_from(micros).unwrap_or(0))
    }

    /// Sets or cancels a timer, in a transaction that it leaves open.
    async fn request(&mut self, timer: &str, step: u32) -> Result<(Transaction<'static, DB>, TimerRequest)> {
        let mut request = TimerRequest {
            timer: timer.to_owned(),
            step,
            is_sql: self.rng.bool(),
            not_before: None,
            was_pending: false,
            committed: None,
        };
        let witness = NewEvent::new(REQUESTED).id(request.id()).stream(timer);
        // A firing locks its timer and then the stream. Half of the requests take those locks in the other order.
        let (before, after) = if self.rng.bool() { (Some(witness), None) } else { (None, Some(witness)) };

        let mut transaction = self.ensue.begin().await?;
        if let Some(witness) = before {
            self.ensue.publish(witness).within(&mut transaction).await?;
        }
        if step > 0 && self.rng.bool() {
            request.was_pending = self.cancel(&mut transaction, &request).await?;
        } else {
            let delay = Duration::from_millis(self.rng.u64(20..400));
            // The clock that SQL reads on SQLite has only milliseconds.
            let due = Utc::now().trunc_subsecs(3) + delay;
            request.not_before = Some(due.timestamp_micros());
            request.was_pending = self.set(&mut transaction, &request, due, delay).await?;
        }
        if let Some(witness) = after {
            self.ensue.publish(witness).within(&mut transaction).await?;
        }
        Ok((transaction, request))
    }

    /// Sets a timer, by either its time or its delay. Returns whether it has replaced one.
    async fn set(
        &mut self,
        transaction: &mut Transaction<'static, DB>,
        request: &TimerRequest,
        due: DateTime<Utc>,
        delay: Duration,
    ) -> Result<bool> {
        let (timer, cause, is_by_delay) = (request.timer.as_str(), request.id(), self.rng.bool());
        if !request.is_sql {
            let publish = self.ensue.publish(NewEvent::new(EXPIRED).stream(timer).causation_id(cause));
            let delayed = if is_by_delay { publish.after(delay) } else { publish.at(due) };
            return Ok(delayed.timer(timer).within(transaction).await?.replaced);
        }

        let (argument, sql_type, when) = match is_by_delay {
            true => ("after", "interval", format!("{:.3}", delay.as_secs_f64())),
            false => ("at", "timestamptz", due.to_rfc3339_opts(SecondsFormat::Millis, true)),
        };
        let values = [EXPIRED, timer, cause.as_str(), when.as_str()];
        if DB::IS_POSTGRES {
            let schedule = format!(
                "SELECT 1 WHERE 'replaced' =
                    ensue.schedule($1, $2, timer => $2, causation_id => $3, {argument} => CAST($4 AS {sql_type}))"
            );
            return Ok(DB::finds(transaction, &schedule, &values).await?);
        }
        let was_pending = DB::finds(transaction, FIND_IN_SQLITE, &[timer]).await?;
        let schedule = format!(
            "INSERT INTO ensue_schedule (type, stream, timer, causation_id, {argument}) VALUES ($1, $2, $2, $3, $4)"
        );
        DB::execute(transaction, &schedule, &values).await?;
        Ok(was_pending)
    }

    /// Cancels a timer, and returns whether that was in time.
    async fn cancel(
        &self,
        transaction: &mut Transaction<'static, DB>,
        request: &TimerRequest,
    ) -> Result<bool> {
        let timer = request.timer.as_str();
        if !request.is_sql {
            return Ok(self.ensue.cancel(timer).within(transaction).await?);
        }
        if DB::IS_POSTGRES {
            return Ok(DB::finds(transaction, "SELECT 1 WHERE ensue.cancel($1)", &[timer]).await?);
        }
        let was_pending = DB::finds(transaction, FIND_IN_SQLITE, &[timer]).await?;
        DB::execute(transaction, "INSERT INTO ensue_cancel (timer) VALUES ($1)", &[timer]).await?;
        Ok(was_pending)
    }

    async fn keep_changing_carts(mut self, record: &Record<CartCommit>) -> Result<()> {
        for number in 0u64.. {
            let id = format!("cart-{}-{number}", self.name);
            if let Ok(Some(true)) = self.change_cart(&id).await {
                record.add(&CartCommit { id, answered_at: Utc::now().timestamp_micros() })?;
            }
            sleep(Duration::from_millis(self.rng.u64(0..400))).await;
        }
        Ok(())
    }

    async fn change_cart(&mut self, id: &str) -> Result<Option<bool>> {
        let event_type = if self.rng.u8(0..3) == 0 { CHECKED_OUT } else { UPDATED };
        let cart = format!("cart-{}", self.rng.u32(0..CARTS));
        let event = NewEvent::new(event_type).id(id).stream(cart).json(events::data(id));
        let mut transaction = self.ensue.begin().await?;
        self.ensue.publish(event).within(&mut transaction).await?;
        Ok(self.finish(transaction).await)
    }

    /// Ends a transaction. Returns whether it was committed, or `None` if that is not known.
    async fn finish(&mut self, transaction: Transaction<'static, DB>) -> Option<bool> {
        let roll = self.rng.u8(0..80);
        // A slow transaction may still be open when a timer is due. Such ones are rare, since on SQLite they stop all
        // other writers.
        if roll.is_multiple_of(40) {
            sleep(Duration::from_millis(self.rng.u64(50..300))).await;
        }
        if roll < 10 {
            // The transaction is dropped, and so rolled back.
            return Some(false);
        }
        transaction.commit().await.ok().map(|()| true)
    }
}
