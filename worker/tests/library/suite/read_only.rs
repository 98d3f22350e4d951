//! A database that refuses writes for a while, under a pool that the application made itself.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use ensue::sqlx::{Executor, pool::PoolOptions};

use super::support::*;

tests![
    publishing_and_work_go_on_unaided_when_writes_are_taken_again,
    sessions_that_only_the_application_has_used_are_replaced_too,
    a_ping_does_not_wait_for_a_writer,
];

const SESSIONS: u32 = 6;

/// A session keeps the state that the database had when it was opened.
struct Database {
    pool: Pool<Db>,
    is_read_only: Arc<AtomicBool>,
}

impl Database {
    async fn of(world: &World) -> Self {
        let is_read_only = Arc::new(AtomicBool::new(false));
        let state = is_read_only.clone();
        let options = PoolOptions::<Db>::new().max_connections(SESSIONS).after_connect(move |session, _| {
            let is_read_only = !ON_POSTGRES && state.load(Ordering::SeqCst);
            Box::pin(async move {
                if is_read_only {
                    session.execute("PRAGMA query_only = TRUE").await.map(drop)
                } else {
                    Ok(())
                }
            })
        });
        Self { pool: options.connect(&world.url).await.unwrap(), is_read_only }
    }

    async fn set_read_only(&self, world: &World, is_read_only: bool) {
        self.is_read_only.store(is_read_only, Ordering::SeqCst);
        if ON_POSTGRES {
            set_default(&world.url, &format!("default_transaction_read_only = {is_read_only}")).await;
        }
    }

    /// Fills the pool with new sessions, as after a restart of the server.
    async fn reconnect(&self) {
        for is_closing in [true, false] {
            let mut sessions = Vec::new();
            for _ in 0..SESSIONS {
                sessions.push(self.pool.acquire().await.unwrap());
            }
            sessions.iter_mut().filter(|_| is_closing).for_each(|session| session.close_on_drop());
        }
    }
}

async fn publishing_and_work_go_on_unaided_when_writes_are_taken_again(world: World) {
    let database = Database::of(&world).await;
    let program = Ensue::builder(database.pool.clone()).state(world.script.clone());
    let ensue = program.handler(recorder()).build().await.unwrap();
    publish(&ensue, &["A0"]).await;
    assert_eq!(ids(&ensue).await, ["A0"]);
    ensue.operator().ping().await.unwrap();

    database.set_read_only(&world, true).await;
    database.reconnect().await;
    let worker = Worker::start(&ensue);
    let refusal = ensue.operator().ping().await.unwrap_err().to_string();
    assert_eq!(refusal, "the database is read-only");
    ensue.publish(note("B1")).await.unwrap_err();
    assert_eq!(ids(&ensue).await, ["A0"]);

    database.set_read_only(&world, false).await;
    for number in 1..20 {
        ensue.publish(note(&format!("A{number}"))).await.unwrap();
        ensue.operator().ping().await.unwrap();
    }
    until(20, async || status(&ensue, "recorder").await.done).await;
    worker.stop().await;
    world.assert_each_note_had_one_effect_in_order(&ensue).await;
}

async fn sessions_that_only_the_application_has_used_are_replaced_too(world: World) {
    let database = Database::of(&world).await;
    let ensue = Ensue::builder(database.pool.clone()).build().await.unwrap();
    let outage = async || {
        database.set_read_only(&world, true).await;
        database.reconnect().await;
        database.set_read_only(&world, false).await;
    };
    outage().await;
    ensue.publish(note("A1")).await.unwrap();
    outage().await;
    ensue.operator().ping().await.unwrap();

    outage().await;
    let mut in_a_row = 0;
    until(2 * SESSIONS, async || {
        let mut transaction = database.pool.begin().await.unwrap();
        let is_taken = ensue.publish(NewEvent::new("tick")).within(&mut transaction).await.is_ok();
        in_a_row = if is_taken { in_a_row + 1 } else { 0 };
        in_a_row
    })
    .await;
}

async fn a_ping_does_not_wait_for_a_writer(world: World) {
    let ensue = world.bare().await;
    let mut transaction = ensue.begin().await.unwrap();
    ensue.publish(note("A1")).within(&mut transaction).await.unwrap();
    // SQLite's wait for its write lock is longer than this.
    tokio::time::timeout(Duration::from_secs(25), ensue.operator().ping()).await.unwrap().unwrap();
}
