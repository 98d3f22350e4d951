//! Measures apalis-postgres. Called as `PROGRAM WORK DATABASE_URL EVENTS_FILE`, on an empty database, it
//! prints one line of JSON.

use std::time::{Duration, Instant};
use std::{env, fs, process};

use apalis::prelude::*;
use apalis_postgres::queries::push_tasks;
use apalis_postgres::{Config, PgPool, PgTask, PostgresStorage};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sqlx::postgres::PgPoolOptions;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::sleep;

type Result<T> = std::result::Result<T, BoxDynError>;

/// As Ensue and the bare loops have.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const USAGE: &str = "usage: ensue-bench-apalis drain|insert|latency DATABASE_URL EVENTS_FILE";
const QUEUE: &str = "events";
const PUSHED_AT_ONCE: usize = 5000;

/// A worker fetches and writes results by turns, so a second one fills its waits. More gain nothing.
const WORKERS: usize = 2;

/// Tasks are fetched, and their results written, a batch at a time. The default is 10.
const BATCH: usize = 1000;

/// As many as graphile-worker's handlers get.
const CONNECTIONS: u32 = 24;

/// Only a fallback: a busy worker fetches again at once, and NOTIFY wakes an idle one. It is long, as in
/// the README, because a task that is pushed while a poll is under way can wait for the next poll.
const POLL: Duration = Duration::from_secs(5);

/// A task holds the whole event; this is the part that the handlers read.
#[derive(Deserialize, Serialize)]
struct CloudEvent {
    id: String,
    data: Line,
}

#[derive(Deserialize, Serialize)]
struct Line {
    quantity: i64,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    events: usize,
    quantity: i64,
}

impl Tally {
    fn add(&mut self, quantity: i64) {
        self.events += 1;
        self.quantity += quantity;
    }
}

#[tokio::main]
async fn main() {
    match measure().await {
        Ok(report) => println!("{report}"),
        Err(error) => fail(&error),
    }
}

async fn measure() -> Result<Value> {
    let [work, url, file] = env::args().skip(1).collect::<Vec<_>>().try_into().map_err(|_| USAGE)?;
    let tasks = read_tasks(&file).map_err(|error| format!("{file}: {error}"))?;
    match work.as_str() {
        "drain" => drain(&set_up(&url).await?, tasks).await,
        "insert" => insert(&set_up(&url).await?, tasks).await,
        "latency" => latency(&set_up(&url).await?, tasks).await,
        _ => Err(USAGE.into()),
    }
}

async fn drain(pool: &PgPool, tasks: Vec<PgTask>) -> Result<Value> {
    let (seconds, tally) = work_off(pool, tasks, |_, _| async { Ok(()) }).await?;
    Ok(json!({ "seconds": seconds, "events": tally.events, "quantity": tally.quantity }))
}

async fn insert(pool: &PgPool, tasks: Vec<PgTask>) -> Result<Value> {
    sqlx::query("CREATE TABLE handled (id text NOT NULL, quantity bigint NOT NULL)").execute(pool).await?;
    let (seconds, _) = work_off(pool, tasks, |pool, event| async move {
        let insert = sqlx::query("INSERT INTO handled VALUES ($1, $2)");
        insert.bind(event.id).bind(event.data.quantity).execute(&pool).await?;
        Ok(())
    })
    .await?;
    let (events, quantity): (i64, i64) =
        sqlx::query_as("SELECT count(*), sum(quantity)::bigint FROM handled").fetch_one(pool).await?;
    Ok(json!({ "seconds": seconds, "events": events, "quantity": quantity }))
}

async fn latency(pool: &PgPool, tasks: Vec<PgTask>) -> Result<Value> {
    let (started, mut starts) = mpsc::unbounded_channel();
    let worker = WorkerBuilder::new("worker")
        .backend(storage(pool).with_pubsub().poll_with_interval(POLL))
        .build(move |event: CloudEvent| {
            let sent = started.send((Instant::now(), event.data.quantity));
            async move { sent }
        });
    let mut worker = tokio::spawn(worker.run());
    // Pushing on a bare connection saves the BEGIN and COMMIT that the storage's own `push` adds.
    let mut connection = pool.acquire().await?;
    // Time to connect, listen and fall idle.
    sleep(Duration::from_millis(500)).await;

    let mut millis = Vec::new();
    let mut tally = Tally::default();
    for task in tasks {
        let before = Instant::now();
        push_tasks(&mut *connection, QUEUE, vec![task]).await?;
        let (start, quantity) = tokio::select! {
            Some(start) = starts.recv() => start,
            end = &mut worker => return Err(format!("the worker stopped early: {end:?}").into()),
        };
        millis.push((start - before).as_secs_f64() * 1000.0);
        tally.add(quantity);
        // Random, so that pushing cannot fall into step with a poll.
        sleep(Duration::from_millis(fastrand::u64(20..=120))).await;
    }
    Ok(json!({ "millis": millis, "events": tally.events, "quantity": tally.quantity }))
}

/// Pushes a backlog, then times the workers from their start until the database has every task as done.
async fn work_off<F>(
    pool: &PgPool,
    tasks: Vec<PgTask>,
    handler: fn(PgPool, CloudEvent) -> F,
) -> Result<(f64, Tally)>
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    for chunk in tasks.chunks(PUSHED_AT_ONCE) {
        push_tasks(&mut *pool.acquire().await?, QUEUE, chunk.to_vec()).await?;
    }
    sqlx::query("VACUUM ANALYZE").execute(pool).await?;

    let backlog = tasks.len();
    let tally = watch::Sender::new(Tally::default());
    let start = Instant::now();
    let mut workers = JoinSet::new();
    for number in 0..WORKERS {
        let mut progress = tally.subscribe();
        let (pool, tally) = (pool.clone(), tally.clone());
        let worker = WorkerBuilder::new(format!("worker-{number}"))
            .backend(storage(&pool).poll_with_interval(POLL))
            .concurrency(BATCH)
            .build(move |event: CloudEvent| {
                let (tally, quantity) = (tally.clone(), event.data.quantity);
                let handled = handler(pool.clone(), event);
                async move {
                    // A failed task would be tried again and again, and spoil the run.
                    if let Err(error) = handled.await {
                        fail(&error);
                    }
                    // Only the last task wakes the watchers.
                    tally.send_if_modified(|tally| {
                        tally.add(quantity);
                        tally.events == backlog
                    });
                }
            });
        // A worker writes its outstanding results before it stops.
        workers
            .spawn(worker.run_until(async move { progress.changed().await.map_err(std::io::Error::other) }));
    }
    while let Some(end) = workers.join_next().await {
        end??;
    }
    let seconds = start.elapsed().as_secs_f64();

    let left: i64 =
        sqlx::query_scalar("SELECT count(*) FROM apalis.jobs WHERE status <> 'Done'").fetch_one(pool).await?;
    if left > 0 {
        return Err(format!("{left} tasks are not done, though the workers have stopped").into());
    }
    Ok((seconds, *tally.borrow()))
}

fn storage(pool: &PgPool) -> PostgresStorage<CloudEvent> {
    // Fetching already claims a task for its worker; locking is a second write, which marks it as running.
    let config = Config::default().queue(QUEUE).batch_size(BATCH).lock_tasks(false);
    PostgresStorage::new(pool).with_config(config)
}

async fn set_up(url: &str) -> Result<PgPool> {
    // By default sqlx pings a connection before each use.
    let pool =
        PgPoolOptions::new().max_connections(CONNECTIONS).test_before_acquire(false).connect(url).await?;
    PostgresStorage::setup(&pool).await?;
    Ok(pool)
}

fn read_tasks(file: &str) -> Result<Vec<PgTask>> {
    let mut tasks = Vec::new();
    for line in fs::read_to_string(file)?.lines().filter(|line| !line.is_empty()) {
        // A task that cannot be decoded never reaches a handler, so the run would not end.
        serde_json::from_str::<CloudEvent>(line)?;
        tasks.push(TaskBuilder::new(line.as_bytes().to_vec()).build());
    }
    if tasks.is_empty() {
        return Err("it holds no events".into());
    }
    Ok(tasks)
}

/// Exits at once, from wherever the failure is found.
fn fail(error: &BoxDynError) -> ! {
    eprintln!("{error}");
    process::exit(1)
}
