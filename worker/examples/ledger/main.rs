//! A small bank ledger, with decisions, a guard and holds that expire.
//!
//! Run it with `cargo run --example ledger [DATABASE_URL]`. With no URL, it uses SQLite in memory.

mod account;
mod observers;

use std::time::Duration;

use ensue::{
    Database, DecisionError, Ensue,
    chrono::TimeDelta,
    sqlx::{Pool, Postgres, Sqlite},
};
use tokio::sync::oneshot;

use self::account::{Account, AccountError, AccountEvent, Decision};

#[tokio::main]
async fn main() -> ensue::Result<()> {
    match std::env::args().nth(1) {
        Some(url) if url.starts_with("postgres") => run(Postgres::open(&url).await?).await,
        Some(url) => run(Sqlite::open(&url).await?).await,
        None => run(ensue::testing::memory().await?).await,
    }
}

async fn run<DB: Database>(pool: Pool<DB>) -> ensue::Result<()> {
    let ensue = observers::add_to(Ensue::builder(pool)).build().await?;
    // The worker fires the timers, and keeps the read model up to date.
    let (stop, stopped) = oneshot::channel::<()>();
    let story = async {
        let outcome = tell_story(&ensue).await;
        drop(stop);
        outcome
    };
    tokio::join!(story, ensue.run_until(stopped)).0
}

async fn tell_story<DB: Database>(ensue: &Ensue<DB>) -> ensue::Result<()> {
    // Each run opens a new account, so the story is the same on a database that has heard it before.
    let id = ensue.now().timestamp_millis();
    let stream = &Account::stream(id);
    request(ensue, stream, "Open an account", |account| account.open(id)).await?;
    request(ensue, stream, "Deposit 100", |account| account.deposit(100)).await?;
    request(ensue, stream, "Withdraw 30", |account| account.withdraw(30)).await?;
    request(ensue, stream, "Withdraw 500", |account| account.withdraw(500)).await?;

    // This publish goes around the decisions, but it cannot go around the guard.
    if let Err(error) = ensue.publish(AccountEvent::Withdrawn { account: id, cents: 500 }).await {
        let Some(refusal) = error.handler_error::<AccountError>() else { return Err(error) };
        println!("Publish a withdrawal of 500: the guard refuses, since {refusal}");
    }

    let tomorrow = ensue.now() + TimeDelta::days(1);
    request(ensue, stream, "Hold 20 for fuel", |account| account.place_hold("fuel", 20, tomorrow)).await?;
    request(ensue, stream, "Capture it", |account| account.capture("fuel")).await?;
    request(ensue, stream, "Hold 10 for a taxi", |account| account.place_hold("taxi", 10, tomorrow)).await?;
    request(ensue, stream, "Release it", |account| account.release("taxi")).await?;

    let soon = ensue.now() + TimeDelta::seconds(1);
    request(ensue, stream, "Hold 40 for a second", |account| account.place_hold("hotel", 40, soon)).await?;
    while !ensue.load::<Account>(stream).await?.state.holds.is_empty() {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    request(ensue, stream, "Capture it after it has expired", |account| account.capture("hotel")).await?;

    if let Some(account) = ensue.model::<Account>("accounts", stream).await? {
        println!("The read model has a balance of {} cents", account.balance);
    }
    Ok(())
}

/// Makes one decision, and prints what came of it. A web server would answer a refusal with the status 422.
async fn request<DB: Database>(
    ensue: &Ensue<DB>,
    stream: &str,
    what: &str,
    decision: impl Fn(&Account) -> Decision + Send,
) -> ensue::Result<()> {
    match ensue.decide(stream, decision).await {
        Ok(decided) => println!("{what}: {} cents are available", decided.state.available()),
        Err(DecisionError::Refused(refusal)) => println!("{what}: refused, since {refusal}"),
        Err(DecisionError::Failed(error)) => return Err(error),
    }
    Ok(())
}
