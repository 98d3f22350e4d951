//! Measures a poller's first pass over a table that has a row for each of the file's events.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use ensue::Poller;

use super::{
    Db, Trial,
    sql::Value::{Number, Text},
    with_worker,
};
use crate::{events, outcome::Outcome};

const TABLE: &str = "CREATE TABLE lines (
    id bigint PRIMARY KEY, invoice text, product text, description text, quantity bigint, unit_price text,
    country text, updated_at timestamptz NOT NULL DEFAULT '2020-01-01 00:00:00Z'
)";
const INTO: &str = "lines (id, invoice, product, description, quantity, unit_price, country)";

impl<DB: Db> Trial<'_, DB> {
    pub(super) async fn poll(&self) -> Result<Outcome> {
        let rows = self.fill_table().await?;
        let ensue = self.builder().poller(Poller::new("lines")).build().await?;
        let (head, began) = (DB::head(&self.pool).await?, Instant::now());
        let took = with_worker(&ensue, async {
            loop {
                tokio::time::sleep(Duration::from_millis(100)).await;
                for poller in ensue.operator().status().await?.pollers {
                    match poller.trouble {
                        Some(error) => bail!("the poller failed: {error}"),
                        None if poller.published >= rows => return Ok(began.elapsed()),
                        None => {}
                    }
                }
            }
        })
        .await?;
        Ok(Outcome::new(took, DB::log_totals(&self.pool, head).await?))
    }

    async fn fill_table(&self) -> Result<u64> {
        DB::script(&self.pool, TABLE).await?;
        let (mut events, mut count, mut transaction) =
            (events::each(self.file)?, 0, self.pool.begin().await?);
        while let some @ [_, ..] = &events.by_ref().take(2000).collect::<Result<Vec<_>>>()?[..] {
            let prices: Vec<_> = some.iter().map(|event| event.data.unit_price.to_string()).collect();
            let rows = some.iter().map(|event| &event.data).zip(&prices).map(|(line, price)| {
                count += 1;
                let description = line.description.as_deref().unwrap_or_default();
                let (invoice, product, country) =
                    (Text(&line.invoice), Text(&line.product), Text(&line.country));
                vec![
                    Number(count),
                    invoice,
                    product,
                    Text(description),
                    Number(line.quantity),
                    Text(price),
                    country,
                ]
            });
            DB::insert_many(&mut transaction, INTO, &rows.collect::<Vec<_>>()).await?;
        }
        transaction.commit().await?;
        DB::script(&self.pool, "CREATE INDEX lines_by_time ON lines (updated_at, id)").await?;
        if DB::IS_POSTGRES {
            DB::script(&self.pool, "VACUUM ANALYZE lines").await?;
            DB::script(&self.pool, "CHECKPOINT").await?;
        }
        Ok(count as u64)
    }
}
