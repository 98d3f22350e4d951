//! Measures reducers that read the whole log. The log must have exactly the file's events.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use ensue::{Builder, Ensue, Event, Metadata, Projection, ProjectionRule, RecordedEvent, Reducer};
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use super::{Db, Trial, until_caught_up, with_worker};
use crate::{
    events::{Cancelled, Line, Ordered},
    outcome::Outcome,
};

/// The number of events for each key in the replay with many keys. It gives the largest log a million keys.
const EVENTS_TO_A_KEY: u64 = 5;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Sales {
    lines: u64,
    quantity: i64,
    total: Decimal,
}

pub(super) fn invoices() -> Reducer<Sales> {
    sales("invoices")
}

pub(super) fn sales(name: &str) -> Reducer<Sales> {
    Reducer::new(name).on(add::<Ordered>).on(add::<Cancelled>)
}

impl<DB: Db> Trial<'_, DB> {
    pub(super) async fn replay(&self) -> Result<Outcome> {
        self.replay_of(self.builder().reducer(invoices())).await
    }

    /// Replays a projection that makes the same models as [`invoices`].
    pub(super) async fn replay_projection(&self) -> Result<Outcome> {
        let rule = ProjectionRule::new([Ordered::TYPE, Cancelled::TYPE])
            .add("lines", "1")
            .add("quantity", "data.quantity")
            .add("total", "data.quantity * data.unit_price");
        self.replay_of(self.builder().projection(Projection::new("invoices").on(rule))).await
    }

    /// Replays with keys that come in no order. Each key's events lie far apart, so its model is read back for each
    /// event.
    pub(super) async fn replay_many_keys(&self) -> Result<Outcome> {
        let keys = (DB::head(&self.pool).await? as u64).div_ceil(EVENTS_TO_A_KEY);
        let key = move |event: &RecordedEvent| {
            (event.meta.position().unwrap_or_default() as u64 % keys).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        };
        let outcome = self.replay_of(self.builder().reducer(invoices().key(key))).await?;
        ensure!(outcome.models == Some(keys), "it made {:?} models of {keys} keys", outcome.models);
        Ok(Outcome { models: None, ..outcome })
    }

    /// Leaves a hot and a cold generation that have both folded the whole log.
    pub(super) async fn two_generations(&self) -> Result<Outcome> {
        let ensue = self.builder().reducer(invoices()).build().await?;
        with_worker(&ensue, until_caught_up(&ensue.operator(), "invoices", Duration::from_millis(200)))
            .await?;
        self.replay().await
    }

    /// Reads all of the events in order with one query, and does nothing with them.
    pub(super) async fn bare_read(&self) -> Result<Outcome> {
        let read = "SELECT * FROM ensue._events
            WHERE sequence = 'main' AND position > 0 ORDER BY position";
        let began = Instant::now();
        let (events, took) = (DB::read_all(&self.pool, read).await?, began.elapsed());
        Ok(Outcome::new(took, (events, DB::log_totals(&self.pool, 0).await?.1)))
    }

    /// Measures the time from the start of a replay until the cold generation has caught up. No worker runs the hot
    /// generation meanwhile.
    async fn replay_of(&self, program: Builder<DB>) -> Result<Outcome> {
        let ensue = program.build().await?;
        let (generation, took) = time_replay(&ensue, "invoices").await?;
        let models = format!("ensue._models_invoices WHERE generation = {generation}");
        let (count, quantity) = DB::totals(&self.pool, &DB::number_in("model", "quantity"), &models).await?;
        let (_, lines) = DB::totals(&self.pool, &DB::number_in("model", "lines"), &models).await?;
        let (_, thousandths) = self.thousandths(&models).await?;
        let outcome = Outcome::new(took, (lines as u64, quantity)).with("thousandths", thousandths as f64);
        Ok(Outcome { models: Some(count), ..outcome })
    }

    /// Returns how many of these models there are, and the sum of their totals in thousandths.
    pub(super) async fn thousandths(&self, models: &str) -> Result<(u64, i64)> {
        // A price has at most three places, so each total is a whole number of thousandths.
        let model = if DB::IS_POSTGRES { "model::json" } else { "model" };
        let total = format!("CAST(round(CAST({model} ->> 'total' AS numeric) * 1000) AS bigint)");
        DB::totals(&self.pool, &total, models).await
    }
}

/// Replays a reducer to the end of the log. Returns the new generation, and the time that the replay took.
pub(super) async fn time_replay<DB: Db>(ensue: &Ensue<DB>, name: &str) -> Result<(u32, Duration)> {
    let (operator, began) = (ensue.operator(), Instant::now());
    let generation = operator.replay(name).await?;
    operator.finish_replay(name).await?;
    Ok((generation, began.elapsed()))
}

pub(super) fn add<E: Into<Line>>(event: E, _: &Metadata, sales: Sales) -> Sales {
    let Line { quantity, unit_price, .. } = event.into();
    let total = sales.total + unit_price * Decimal::from(quantity);
    Sales { lines: sales.lines + 1, quantity: sales.quantity + quantity, total }
}
