//! A handler's timeout ends its run, and whatever statement that has under way.

use std::sync::Arc;

use ensue::{BatchContext, sqlx::Acquire};
use parking_lot::Mutex;

use super::{promises::letters, support::*};

tests![
    a_batch_that_times_out_shows_its_failure_at_once,
    only_the_event_that_hangs_its_batch_is_given_up,
    a_sync_handlers_timeout_ends_its_statement_and_spares_the_transaction,
    a_sync_handlers_timeout_ends_a_write_and_commits_no_half,
    a_write_that_times_out_in_a_savepoint_commits_no_half,
    an_async_handlers_timeout_ends_its_statement,
    a_statement_that_would_outlast_its_time_out_is_ended_too,
];

const TIMEOUT: Duration = Duration::from_millis(300);
/// It would outlast any test.
const ENDLESS: &str = "WITH RECURSIVE c (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c) SELECT max(n) FROM c";

type Sizes = Arc<Mutex<Vec<usize>>>;

async fn call_dependency(notes: Vec<(Note, Metadata)>, cx: BatchContext<'_, Db>) -> Result<(), Failure> {
    cx.state::<Sizes>()?.lock().push(notes.len());
    for (_, meta) in &notes {
        cx.state::<Script>()?.begin(meta.id()).await;
    }
    Ok(())
}

async fn batch_program(world: &World, options: fn(Handler<Db>) -> Handler<Db>) -> (Ensue<Db>, Sizes) {
    let (sizes, handler) =
        (Sizes::default(), Handler::new("bulk").on_batch(call_dependency).timeout(TIMEOUT));
    (world.builder().state(sizes.clone()).handler(options(handler)).build().await.unwrap(), sizes)
}

async fn a_batch_that_times_out_shows_its_failure_at_once(world: World) {
    let (ensue, sizes) = batch_program(&world, |handler| handler.backoff(Backoff::fixed(HOUR))).await;
    let names: Vec<_> = (0..20).map(|n| format!("{}{n}", letters(n % 10))).collect();
    names.iter().for_each(|name| world.script.stall(name));
    ensue.publish_all(names.iter().map(|name| note(name))).await.unwrap();
    let worker = Worker::start(&ensue);
    until([0, 0, 10, 10, 0], async || queue(&ensue, "bulk").await).await;
    assert_eq!(*sizes.lock(), [20]);
    let retrying = ensue.operator().retrying(&JournalFilter::default(), None, 100).await.unwrap();
    assert!(retrying.iter().all(|message| message.attempts[0].class == FailureClass::Timeout));

    names.iter().for_each(|name| world.script.release(name));
    ensue.operator().retry_now(&JournalFilter::default()).await.unwrap();
    until(20, async || status(&ensue, "bulk").await.done).await;
    worker.stop().await;
}

async fn only_the_event_that_hangs_its_batch_is_given_up(world: World) {
    let (ensue, _) = batch_program(&world, |handler| handler.retries(0)).await;
    world.script.stall("B2");
    publish(&ensue, &["A1", "B1", "C1", "A2", "B2", "C2", "A3", "B3", "C3"]).await;
    let worker = Worker::start(&ensue);
    until((7, [0, 0, 0, 1, 1]), async || (status(&ensue, "bulk").await.done, queue(&ensue, "bulk").await))
        .await;
    worker.stop().await;
    assert_eq!(journal(&ensue).await, ["B: still running after 300ms"]);
}

/// The event's stream says which statement it gets stuck in, if any.
async fn get_stuck(note: Note, mut cx: Context<'_, Db>) -> Result<(), Failure> {
    let meta = cx.meta();
    write_effect(cx.db().await?, meta, "before").await?;
    let read = if ON_POSTGRES { "SELECT 1 FROM pg_sleep(3600)" } else { ENDLESS };
    let statement = match note.stream.as_str() {
        "read" => read.to_owned(),
        "write" => format!("INSERT INTO effects (version) {read}"),
        _ => return Ok(()),
    };
    sqlx::query(AssertSqlSafe(statement)).execute(cx.db().await?).await?;
    Ok(())
}

fn stuck(mode: Mode) -> Handler<Db> {
    Handler::new("stuck").on(get_stuck).mode(mode).timeout(Duration::from_secs(1)).retries(0)
}

fn timeout_of(outcome: ensue::Result<ensue::Published>) -> String {
    match outcome {
        Err(Error::Handler { failure, .. }) if failure.class() == FailureClass::Timeout => {
            failure.to_string()
        }
        other => panic!("expected a timeout, and got {other:?}"),
    }
}

async fn run_sql(transaction: &mut sqlx::Transaction<'_, Db>, sql: &'static str) {
    sqlx::query(sql).execute(&mut **transaction).await.unwrap();
}

async fn a_sync_handlers_timeout_ends_its_statement_and_spares_the_transaction(world: World) {
    let ensue = world.with(stuck(Mode::Sync)).await;
    timeout_of(ensue.publish(note("read1")).await);

    let mut transaction = ensue.begin().await.unwrap();
    run_sql(&mut transaction, "INSERT INTO effects (id) VALUES ('own')").await;
    if ON_POSTGRES {
        run_sql(&mut transaction, "SET LOCAL statement_timeout = '2h'").await;
    }
    timeout_of(ensue.publish(note("read2")).within(&mut transaction).await);
    ensue.publish(note("A1")).within(&mut transaction).await.unwrap();
    if ON_POSTGRES {
        let setting = sqlx::query_scalar::<_, String>("SHOW statement_timeout");
        assert_eq!(setting.fetch_one(&mut *transaction).await.unwrap(), "2h");
    }
    let long = "WITH RECURSIVE c (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < 100000) SELECT max(n) FROM c";
    run_sql(&mut transaction, long).await;
    transaction.commit().await.unwrap();
    assert_eq!(world.effects().await, ["own", "A1"]);
    assert_eq!(ids(&ensue).await, ["A1"]);
}

/// SQLite can end a write only by rolling back its whole transaction.
async fn a_sync_handlers_timeout_ends_a_write_and_commits_no_half(world: World) {
    let pool = sqlx::pool::PoolOptions::<Db>::new().max_connections(1).connect(&world.url).await.unwrap();
    let ensue = Ensue::builder(pool).handler(stuck(Mode::Sync)).build().await.unwrap();
    timeout_of(ensue.publish(note("write1")).await);

    for commits in [false, true] {
        let mut transaction = ensue.begin().await.unwrap();
        run_sql(&mut transaction, "INSERT INTO effects (id) VALUES ('first half')").await;
        let said = timeout_of(ensue.publish(note("write2")).within(&mut transaction).await);
        assert_eq!(said.contains("SQLite has rolled back the whole transaction"), !ON_POSTGRES, "{said}");
        run_sql(&mut transaction, "INSERT INTO effects (id) VALUES ('second half')").await;
        if commits {
            assert_eq!(transaction.commit().await.is_ok(), ON_POSTGRES);
        } else {
            transaction.rollback().await.unwrap();
        }
        ensue.publish(note(if commits { "A2" } else { "A1" })).await.unwrap();
    }
    let expected: &[&str] =
        if ON_POSTGRES { &["A1", "first half", "second half", "A2"] } else { &["A1", "A2"] };
    assert_eq!(world.effects().await, expected);
}

async fn a_write_that_times_out_in_a_savepoint_commits_no_half(world: World) {
    let pool = sqlx::pool::PoolOptions::<Db>::new().max_connections(1).connect(&world.url).await.unwrap();
    let ensue = Ensue::builder(pool).handler(stuck(Mode::Sync)).build().await.unwrap();
    for (releases, next) in [(false, "A1"), (true, "A2")] {
        let mut transaction = ensue.begin().await.unwrap();
        run_sql(&mut transaction, "INSERT INTO effects (id) VALUES ('first half')").await;
        let mut savepoint = transaction.begin().await.unwrap();
        timeout_of(ensue.publish(note("write1")).within(&mut savepoint).await);
        if releases {
            savepoint.commit().await.unwrap()
        } else {
            savepoint.rollback().await.unwrap()
        }
        run_sql(&mut transaction, "INSERT INTO effects (id) VALUES ('second half')").await;
        assert_eq!(transaction.commit().await.is_ok(), ON_POSTGRES);
        ensue.publish(note(next)).await.unwrap();
    }
    let halves: &[&str] = if ON_POSTGRES { &["first half", "second half"] } else { &[] };
    assert_eq!(world.effects().await, [halves, &["A1"], halves, &["A2"]].concat());
}

async fn an_async_handlers_timeout_ends_its_statement(world: World) {
    let ensue = world.with(stuck(Mode::Async)).await;
    publish(&ensue, &["read1", "write1", "A1"]).await;
    ensue.drain().await.unwrap();
    assert_eq!(journal(&ensue).await, ["read: still running after 1s", "write: still running after 1s"]);
    assert_eq!(world.effects().await, ["A1"]);
    if ON_POSTGRES {
        let asleep = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
        until(0, async || world.number(asleep).await).await;
    }
}

async fn a_statement_that_would_outlast_its_time_out_is_ended_too(world: World) {
    async fn evade(_: Note, mut cx: Context<'_, Db>) -> Result<(), Failure> {
        let db = cx.db().await?;
        if ON_POSTGRES {
            sqlx::query("SET LOCAL statement_timeout = 0").execute(&mut *db).await?;
        }
        sqlx::query(if ON_POSTGRES { "SELECT pg_sleep(3600)" } else { ENDLESS }).execute(db).await?;
        Ok(())
    }
    let ensue = world.with(Handler::new("evader").on(evade).mode(Mode::Sync).timeout(TIMEOUT)).await;
    let mut transaction = ensue.begin().await.unwrap();
    timeout_of(ensue.publish(note("A1")).within(&mut transaction).await);
    ensue.publish(NewEvent::new("tick").id("next")).within(&mut transaction).await.unwrap();
    transaction.commit().await.unwrap();
    assert_eq!(ids(&ensue).await, ["next"]);
}
