//! The helpers for users' tests, used as users would.

use ensue::{
    Context, Database, Ensue, Event, Failure, Handler,
    sqlx::{self, PgPool, Pool, SqlitePool},
    testing::{self, Testing},
};

#[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
struct Countdown(u8);

impl Event for Countdown {
    const TYPE: &str = "countdown";
}

async fn counted_down<DB: Database>(pool: Pool<DB>) -> Ensue<DB> {
    async fn next<DB: Database>(Countdown(left): Countdown, mut cx: Context<'_, DB>) -> Result<(), Failure> {
        if left > 0 {
            cx.publish(Countdown(left - 1)).await?;
        }
        Ok(())
    }
    let ensue = Ensue::builder(pool).handler(Handler::new("count").on(next)).build().await.unwrap();
    ensue.publish(Countdown(3)).await.unwrap();
    ensue.drain().await.unwrap();
    assert_eq!(ensue.published::<Countdown>().await.unwrap(), [3, 2, 1, 0].map(Countdown));
    ensue
}

#[sqlx::test(migrations = false)]
async fn drain_follows_a_chain_on_sqlite(pool: SqlitePool) {
    counted_down(pool).await;
}

#[sqlx::test(migrations = false)]
#[ignore = "needs PostgreSQL: make test-servers"]
async fn drain_follows_a_chain_on_postgres(pool: PgPool) {
    counted_down(pool).await;
}

#[tokio::test]
#[should_panic = "no `countdown` that matches was published. The log has:\n  countdown on no stream: 3\n"]
async fn a_missing_event_lists_what_there_is() {
    counted_down(testing::memory().await.unwrap())
        .await
        .assert_published(|event: &Countdown| event.0 == 9)
        .await;
}

#[tokio::test]
#[should_panic = "a `countdown` that matches was published:\n  countdown on no stream: 1"]
async fn an_unwanted_event_is_listed() {
    counted_down(testing::memory().await.unwrap())
        .await
        .assert_not_published(|event: &Countdown| event.0 == 1)
        .await;
}
