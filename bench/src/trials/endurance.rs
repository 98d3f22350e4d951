//! Measures a worker over a longer time: with nothing to do, and beside a transaction that stays open.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use ensue::{Destination, Handler, NewEvent};
use tokio::{task::JoinSet, time::sleep};

use super::{
    CLIENTS, Db, Trial,
    draining::{CREATE_HANDLED, count, inserting},
    http::receiver,
    minute,
    replaying::sales,
    statements,
    tally::Tally,
    until_caught_up,
    usage::processor_time,
    with_worker,
};
use crate::{
    events::{self, Cancelled, CloudEvent, Ordered},
    outcome::Outcome,
};

/// How far publishers may get ahead of the handler, so that the rate is that of the whole path.
const MOST_EVENTS_AHEAD: u64 = 2000;

impl<DB: Db> Trial<'_, DB> {
    /// Measures an idle worker with so many observers, which are handlers, reducers and destinations in turn. The
    /// handlers first count the file's events, to show that the worker runs.
    pub(super) async fn idle(&self, observers: u64) -> Result<Outcome> {
        let (tally, (url, _)) = (Arc::new(Tally::new()), receiver().await?);
        let builder = (0..observers).fold(self.builder().state(tally.clone()), |builder, number| {
            let name = format!("idle-{number}");
            match number % 3 {
                0 => builder.handler(Handler::new(name).on(count::<Ordered, DB>).on(count::<Cancelled, DB>)),
                1 => builder.reducer(sales(&name)),
                _ => builder.destination(Destination::new(name, &url).events(["shop.closed"])),
            }
        });
        let (ensue, handlers) = (builder.build().await?, observers.div_ceil(3));
        let events = self.load(&ensue).await?;
        with_worker(&ensue, async {
            tally.reaches(events * handlers).await?;
            // This waits until PostgreSQL's counters include that work. An idle connection can put off its report for
            // 10 s.
            sleep(minute() / 5).await;
            let (before, began) = (self.usage().await?, Instant::now());
            sleep(minute() / 3).await;
            let (after, seconds) = (self.usage().await?, began.elapsed().as_secs_f64());
            let [worker, server, queries, counted] =
                [0, 1, 2, 3].map(|index| (after[index] - before[index]) / seconds);
            ensure!(tally.events() == events * handlers, "its handlers ran {} times", tally.events());
            let outcome = Outcome::new(began.elapsed(), DB::log_totals(&self.pool, 0).await?);
            let outcome = outcome.with("worker", worker).with("server", server);
            Ok(outcome.with("queries", queries).with("statements", counted))
        })
        .await
    }

    /// Measures an idle worker with one observer, and also counts its statements. The counting takes processor time, so
    /// the other idle trials do without it.
    pub(super) async fn idle_counting_statements(&self) -> Result<Outcome> {
        let counted = Self { pool: statements::counted(&self.pool)?, file: self.file };
        let outcome = counted.idle(1).await?;
        ensure!(statements::count() > 0, "the driver logged no statement");
        Ok(outcome)
    }

    /// Measures the rate at which clients publish single events and a handler inserts a row for each. After a minute,
    /// another transaction writes, takes a snapshot, and stays open for five minutes.
    pub(super) async fn open_transaction(&self) -> Result<Outcome> {
        DB::script(&self.pool, &format!("{CREATE_HANDLED}; CREATE TABLE unrelated (id bigint)")).await?;
        let (ensue, tally) = self.program(inserting()).await?;
        let (events, published) = (Arc::new(events::read(self.file)?), Arc::new(AtomicU64::new(0)));
        let rate = async |time: Duration| {
            let (before, began) = (tally.events(), Instant::now());
            sleep(time).await;
            (tally.events() - before) as f64 / began.elapsed().as_secs_f64()
        };
        let (before, after) = with_worker(&ensue, async {
            let mut open = self.pool.acquire().await?.detach();
            let mut clients = JoinSet::<Result<()>>::new();
            for client in 0..CLIENTS / 4 {
                let (ensue, events, published, tally) =
                    (ensue.clone(), events.clone(), published.clone(), tally.clone());
                clients.spawn(async move {
                    loop {
                        while published.load(Relaxed) > tally.events() + MOST_EVENTS_AHEAD {
                            sleep(Duration::from_millis(5)).await;
                        }
                        let mut transaction = ensue.begin().await?;
                        ensue
                            .publish(nth(&events, client, published.fetch_add(1, Relaxed)))
                            .within(&mut transaction)
                            .await?;
                        transaction.commit().await?;
                    }
                });
            }
            sleep(minute() / 4).await;
            let before = rate(minute() * 3 / 4).await;
            for statement in ["BEGIN ISOLATION LEVEL REPEATABLE READ", "INSERT INTO unrelated VALUES (1)"] {
                DB::execute(&mut open, statement, &[]).await?;
            }
            sleep(minute() * 17 / 4).await;
            let after = rate(minute() * 3 / 4).await;
            clients.try_join_next().transpose()?.transpose()?;
            clients.shutdown().await;
            // This waits for any commit that was already on its way.
            sleep(Duration::from_millis(200)).await;
            until_caught_up(&ensue.operator(), "insert", Duration::from_millis(100)).await?;
            Ok((before, after))
        })
        .await?;

        tally.totals()?;
        let (handled, logged) =
            (DB::totals(&self.pool, "quantity", "handled").await?, DB::log_totals(&self.pool, 0).await?);
        ensure!(handled == logged && handled.0 > 0, "it handled {handled:?} of {logged:?}");
        // Each client may have been stopped within a publish.
        let begun = published.load(Relaxed);
        ensure!(begun - logged.0 <= CLIENTS as u64 / 4, "the log has {} of {begun} events", logged.0);
        // The number of events varies with the rate, so the totals were checked against the log above. The file's
        // totals are reported only to pass the session's check.
        let given = (events.len() as u64, events.iter().map(|event| event.data.quantity).sum());
        Ok(Outcome::new(minute() * 6, given).with("before", before).with("after", after))
    }

    /// Returns four running totals: the worker's seconds on a core, the same for the server's connections, the number
    /// of transactions that the server has seen, and the number of statements if those are counted.
    async fn usage(&self) -> Result<[f64; 4]> {
        let mut usage = [0.0; 4];
        if DB::IS_POSTGRES {
            let connections = "SELECT pid::bigint, d.xact_commit + d.xact_rollback
                FROM pg_stat_activity JOIN pg_stat_database d USING (datname) WHERE datname = current_database()";
            for (process, transactions) in DB::pairs(&self.pool, connections).await? {
                usage = [0.0, usage[1] + processor_time(process).as_secs_f64(), transactions as f64, 0.0];
            }
        }
        usage[0] = processor_time(std::process::id().into()).as_secs_f64();
        usage[3] = statements::count() as f64;
        Ok(usage)
    }
}

/// Returns an event of an endless repetition of the file, which has new streams each time. Clients share no stream, and
/// so do not wait for each other.
fn nth(events: &[CloudEvent], client: usize, number: u64) -> NewEvent {
    let (round, event) = (number as usize / events.len(), &events[number as usize % events.len()]);
    NewEvent::new(&event.event_type).stream(format!("{}-{round}-{client}", event.subject)).data(&event.data)
}
