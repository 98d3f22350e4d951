//! Measures the erasure of one customer's descriptions, beside a replay of the same log.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use ensue::{
    Reducer,
    model::{ErasureOrder, ErasurePlace, EventSelection},
};
use rust_decimal::Decimal;

use super::{
    Db, Trial,
    replaying::{Sales, add, invoices, time_replay},
    until_caught_up, with_worker,
};
use crate::{
    events::{self, Cancelled, Line, Ordered},
    outcome::Outcome,
};

const REDUCERS: [&str; 3] = ["invoices", "products", "customers"];

impl<DB: Db> Trial<'_, DB> {
    /// Measures the time from the start of the preview until the receipt. The figure `replay` is the seconds that a
    /// replay of `customers` then takes.
    pub(super) async fn erase(&self) -> Result<Outcome> {
        let product = |line: &Line| (line.country.clone(), line.product.clone());
        let products = Reducer::<Sales>::new("products")
            .on_key(move |Ordered(line): &Ordered| product(line), add::<Ordered>)
            .on_key(move |Cancelled(line): &Cancelled| product(line), add::<Cancelled>);
        let customers = Reducer::<Sales>::new("customers")
            .on_key(|Ordered(line): &Ordered| line.customer, add::<Ordered>)
            .on_key(|Cancelled(line): &Cancelled| line.customer, add::<Cancelled>);
        let ensue = self.builder().reducer(invoices()).reducer(products).reducer(customers).build().await?;
        let operator = ensue.operator();
        for name in REDUCERS {
            with_worker(&ensue, until_caught_up(&operator, name, Duration::from_millis(200))).await?;
        }
        let ((customer, lines), before) = (self.best_customer()?, self.totals_of_each().await?);

        let selection = EventSelection::default().condition(format!("data.customer == {customer}"));
        let began = Instant::now();
        let plan = operator.plan_erasure(ErasureOrder::new(selection).field("description")).await?;
        let (previewed, confirmation) = (began.elapsed(), plan.preview().confirmation.clone());
        let started = plan.start(&confirmation.context("the erasure cannot start")?, false).await?;
        let (receipt, took) = (operator.finish_erasure(started.id).await?, began.elapsed());

        let erased = receipt.count(ErasurePlace::Events);
        ensure!(erased == lines, "it erased {erased} of the customer's {lines} descriptions");
        ensure!(self.totals_of_each().await? == before, "the erasure has changed a total");
        let (_, replayed) = time_replay(&ensue, "customers").await?;
        Ok(Outcome::new(took, DB::log_totals(&self.pool, 0).await?)
            .with("preview", previewed.as_secs_f64())
            .with("replay", replayed.as_secs_f64()))
    }

    /// Returns the customer who has spent the most, with the number of their lines that have a description.
    fn best_customer(&self) -> Result<(u64, u64)> {
        let mut all = HashMap::<u64, (Decimal, u64)>::new();
        for event in events::each(self.file)? {
            let Line { customer: Some(customer), quantity, unit_price, description, .. } = event?.data else {
                continue;
            };
            let (spent, lines) = all.entry(customer).or_default();
            *spent += unit_price * Decimal::from(quantity);
            *lines += u64::from(description.is_some());
        }
        let best = all.into_iter().max_by_key(|(customer, (spent, _))| (*spent, *customer));
        best.map(|(customer, (_, lines))| (customer, lines)).context("no event has a customer")
    }

    /// Returns each reducer's number of models, with the sum of their totals.
    async fn totals_of_each(&self) -> Result<Vec<(u64, i64)>> {
        let mut all = Vec::new();
        for name in REDUCERS {
            all.push(self.thousandths(&format!("ensue._models_{name}")).await?);
        }
        Ok(all)
    }
}
