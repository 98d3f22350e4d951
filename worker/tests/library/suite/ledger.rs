//! The ledger of `examples/ledger`, under races, under every way into the log, and under the test clock.

#[path = "../../../examples/ledger/account.rs"]
mod account;
#[path = "../../../examples/ledger/observers.rs"]
mod observers;

use std::sync::Arc;

use ensue::{DecisionError, Inbound, chrono::DateTime, testing::given_aggregate};
use tokio::{sync::Barrier, task::JoinSet};

use self::account::{
    Account,
    AccountError::{self, *},
    AccountEvent::{self, Deposited, HoldCaptured, HoldExpired, HoldPlaced, Opened, Withdrawn},
    Decision,
};
use super::support::{
    Builder, Context, Db, Ensue, Error, Failure, HOUR, Handler, JournalFilter, MINUTE, Mode, Note,
    ON_POSTGRES, PATIENCE, Testing, Worker, World, begin_read_committed, note, pass, publish_by_sql, run,
    sqlx, timers,
};

tests![
    of_thirty_racing_decisions_the_ten_affordable_pass,
    of_thirty_racing_transactions_the_ten_affordable_pass,
    of_thirty_racing_publishes_the_ten_affordable_pass,
    no_publish_stores_an_overdraft,
    no_handler_stores_an_overdraft,
    no_way_that_lacks_the_guard_stores_an_overdraft,
    no_timer_stores_an_overdraft,
    no_operator_can_let_an_overdraft_in,
    a_hold_expires_by_its_timer,
    a_hold_that_is_closed_does_not_expire,
];

const GUARD: &str = "account-rules";
const STREAM: &str = "account-1";
const FUNDED: [AccountEvent; 2] = [Opened { account: 1 }, Deposited { account: 1, cents: 100 }];
const TENTH: AccountEvent = Withdrawn { account: 1, cents: 10 };
const OVERDRAFT: AccountEvent = Withdrawn { account: 1, cents: 101 };
const OVERDRAFT_JSON: &str = r#"{"specversion":"1.0","id":"1","source":"bank","type":"account.withdrawn","subject":"account-1","data":{"account":1,"cents":101}}"#;

/// Builds the ledger, with one account that has 100 cents.
async fn funded(builder: Builder<Db>) -> Ensue<Db> {
    let ensue = observers::add_to(builder).build().await.unwrap();
    decide(&ensue, |account| account.open(1)).await;
    decide(&ensue, |account| account.deposit(100)).await;
    ensue
}

async fn decide(ensue: &Ensue<Db>, decision: impl Fn(&Account) -> Decision + Send) -> Account {
    ensue.decide(Account::stream(1), decision).await.unwrap().state
}

/// Returns the ledger's events on any stream and in any sequence.
async fn stored(ensue: &Ensue<Db>) -> Vec<AccountEvent> {
    ensue.published().await.unwrap()
}

/// Returns the observer and the last error of each message in the journal.
async fn journal(ensue: &Ensue<Db>) -> Vec<(String, String)> {
    let failed = ensue.operator().failed(&JournalFilter::default(), None, 10).await.unwrap();
    failed.into_iter().map(|mut one| (one.observer, one.attempts.pop().unwrap().message)).collect()
}

fn refusal_of_decision(error: DecisionError<AccountError>) -> String {
    match error {
        DecisionError::Refused(refusal) => refusal.to_string(),
        DecisionError::Failed(error) => panic!("{error}"),
    }
}

/// Checks that the guard has refused a withdrawal when this much was available, and that none is stored.
async fn assert_refused(ensue: &Ensue<Db>, error: Error, available: i64) {
    assert!(matches!(&error, Error::Handler { handler, .. } if handler == GUARD), "{error}");
    assert_eq!(error.handler_error(), Some(&InsufficientFunds { available }));
    assert_eq!(stored(ensue).await, FUNDED);
}

/// Checks that an error names the missing guard, and says how to lift it, and that no withdrawal is stored.
async fn assert_unguarded(ensue: &Ensue<Db>, error: String) {
    assert!(
        error.contains("must pass the guard") && error.contains("`ensue forget account-rules`"),
        "{error}"
    );
    assert_eq!(stored(ensue).await, FUNDED);
}

/// Starts 30 withdrawals of a tenth of the money at once, on a pool of five that a worker also uses.
async fn race<Outcome>(world: &World, withdraw: impl Fn(Ensue<Db>) -> Outcome)
where
    Outcome: Future<Output = Result<(), String>> + Send + 'static,
{
    let options = world.pool.options().clone().max_connections(5).acquire_timeout(PATIENCE);
    let ensue =
        funded(Ensue::builder(options.connect_lazy_with((*world.pool.connect_options()).clone()))).await;
    let (worker, start, mut requests) = (Worker::start(&ensue), Arc::new(Barrier::new(30)), JoinSet::new());
    for _ in 0..30 {
        let (start, request) = (start.clone(), withdraw(ensue.clone()));
        requests.spawn(async move {
            start.wait().await;
            request.await
        });
    }
    let refusals = Vec::from_iter(requests.join_all().await.into_iter().filter_map(Result::err));
    worker.stop().await;

    assert_eq!(refusals, ["only 0 cents are available"; 20]);
    assert_eq!(stored(&ensue).await, [&FUNDED[..], &[TENTH; 10]].concat());
    ensue.drain().await.unwrap();
    assert_eq!(ensue.model::<Account>("accounts", STREAM).await.unwrap().unwrap().balance, 0);
}

async fn of_thirty_racing_decisions_the_ten_affordable_pass(world: World) {
    race(&world, async |ensue| {
        let outcome = ensue.decide(STREAM, |account: &Account| account.withdraw(10)).await;
        outcome.map(drop).map_err(refusal_of_decision)
    })
    .await;
}

async fn of_thirty_racing_transactions_the_ten_affordable_pass(world: World) {
    race(&world, async |ensue| {
        let mut transaction = begin_read_committed(&ensue).await;
        let outcome =
            ensue.decide(STREAM, |account: &Account| account.withdraw(10)).within(&mut transaction).await;
        transaction.commit().await.unwrap();
        outcome.map(drop).map_err(refusal_of_decision)
    })
    .await;
}

async fn of_thirty_racing_publishes_the_ten_affordable_pass(world: World) {
    race(&world, async |ensue| {
        ensue.publish(TENTH).await.map(drop).map_err(|error| {
            error.handler_error::<AccountError>().unwrap_or_else(|| panic!("{error}")).to_string()
        })
    })
    .await;
}

async fn no_publish_stores_an_overdraft(world: World) {
    let ensue = funded(world.builder()).await;
    assert_refused(&ensue, ensue.publish(OVERDRAFT).await.unwrap_err(), 100).await;
    assert_refused(&ensue, ensue.publish(OVERDRAFT).mode(Mode::Async).await.unwrap_err(), 100).await;
    // Each of these is affordable alone, and the last takes the first ten with it.
    assert_refused(&ensue, ensue.publish_all([TENTH; 11]).await.unwrap_err(), 0).await;
    let operator = ensue.operator();
    assert_refused(&ensue, operator.publish_json(OVERDRAFT_JSON).unwrap().await.unwrap_err(), 100).await;

    // A caller that ignores the refusal, and commits, still stores nothing.
    let mut transaction = ensue.begin().await.unwrap();
    let error = ensue.publish(OVERDRAFT).within(&mut transaction).await.unwrap_err();
    transaction.commit().await.unwrap();
    assert_refused(&ensue, error, 100).await;

    let error = ensue.publish(OVERDRAFT).mode_of(GUARD, Mode::Async).await.unwrap_err();
    assert_eq!(error.to_string(), "`account-rules` is a guard, so it cannot run async");
    assert_eq!(stored(&ensue).await, FUNDED);
}

async fn no_handler_stores_an_overdraft(world: World) {
    async fn charge(_: Note, mut cx: Context<'_, Db>) -> Result<(), Failure> {
        cx.publish(OVERDRAFT).await?;
        Ok(())
    }
    let ensue = funded(world.builder().handler(Handler::new("fees").on(charge).retries(0))).await;
    assert_refused(&ensue, ensue.publish(note("A1")).mode(Mode::Sync).await.unwrap_err(), 100).await;
    ensue.assert_not_published(|_: &Note| true).await;

    ensue.publish(note("A2")).await.unwrap();
    ensue.drain().await.unwrap();
    let [(observer, error)] = journal(&ensue).await.try_into().unwrap();
    assert_eq!(observer, "fees");
    assert!(error.contains(GUARD) && error.ends_with("only 100 cents are available"), "{error}");
    assert_eq!(stored(&ensue).await, FUNDED);
}

async fn no_way_that_lacks_the_guard_stores_an_overdraft(world: World) {
    let ensue = funded(world.builder().inbound(Inbound::http("bank").unsigned(true))).await;

    let data = r#"'{"account":1,"cents":101}'"#;
    let sql = publish_by_sql(&[("type", "'account.withdrawn'"), ("stream", "'account-1'"), ("data", data)]);
    let error = sqlx::query(sql).execute(&world.pool).await.unwrap_err().to_string();
    if ON_POSTGRES {
        assert_unguarded(&ensue, error).await;
    } else {
        // SQLite's message is a constant, so it cannot name the guard.
        assert!(error.contains("must pass a guard") && error.contains("`ensue forget NAME`"), "{error}");
        assert_eq!(stored(&ensue).await, FUNDED);
    }

    let error = ensue.import(OVERDRAFT_JSON.as_bytes()).await.unwrap_err();
    assert!(matches!(error, Error::Import { line: 1, stored: 0, .. }), "{error}");
    assert_unguarded(&ensue, error.to_string()).await;

    let header = ("content-type".parse().unwrap(), "application/cloudevents+json".parse().unwrap());
    let headers = axum::http::HeaderMap::from_iter([header]);
    let refusal = ensue.inbox().receive("bank", &headers, OVERDRAFT_JSON.as_bytes()).await.unwrap_err();
    assert_eq!(refusal.status, 422);
    assert_unguarded(&ensue, refusal.to_string()).await;

    let other_program = world.bare().await;
    let error = other_program.publish(OVERDRAFT).await.unwrap_err();
    assert!(matches!(error, Error::Unguarded { .. }), "{error}");
    assert_unguarded(&ensue, error.to_string()).await;
}

async fn no_timer_stores_an_overdraft(world: World) {
    let (ensue, other_program) = (funded(world.builder()).await, world.bare().await);
    other_program.publish(OVERDRAFT).after(HOUR).await.unwrap();
    let id = timers(&ensue).await[0].id;

    assert_refused(&ensue, ensue.operator().fire_timer(id).await.unwrap_err(), 100).await;
    assert_unguarded(&ensue, other_program.operator().fire_timer(id).await.unwrap_err().to_string()).await;
    pass(&other_program, HOUR + MINUTE).await;
    assert_eq!((timers(&ensue).await.len(), stored(&ensue).await), (1, FUNDED.to_vec()));

    pass(&ensue, HOUR + MINUTE).await;
    let [(observer, error)] = journal(&ensue).await.try_into().unwrap();
    assert_eq!(observer, "account-rules.timers");
    assert!(error.ends_with("only 100 cents are available"), "{error}");
    assert_eq!((timers(&ensue).await.len(), stored(&ensue).await), (0, FUNDED.to_vec()));
}

async fn no_operator_can_let_an_overdraft_in(world: World) {
    let ensue = funded(world.builder()).await;
    let error = ensue.operator().pause(GUARD).await.unwrap_err();
    assert!(error.to_string().ends_with("so it cannot be paused"), "{error}");
    assert_refused(&ensue, ensue.publish(OVERDRAFT).await.unwrap_err(), 100).await;

    let error = ensue.operator().switch_mode(GUARD, Some(Mode::Async)).await.unwrap_err();
    assert!(error.to_string().ends_with("so it cannot be switched"), "{error}");
    assert_refused(&ensue, ensue.publish(OVERDRAFT).await.unwrap_err(), 100).await;
}

async fn a_hold_expires_by_its_timer(world: World) {
    let ensue = funded(world.builder()).await;
    let expires_at = ensue.now() + HOUR;
    assert_eq!(decide(&ensue, |account| account.place_hold("hotel", 70, expires_at)).await.available(), 30);

    pass(&ensue, HOUR - 10 * MINUTE).await;
    let error = ensue.decide(STREAM, |account: &Account| account.withdraw(100)).await.unwrap_err();
    assert_eq!(refusal_of_decision(error), "only 30 cents are available");

    pass(&ensue, 11 * MINUTE).await;
    assert_eq!(stored(&ensue).await[3..], [HoldExpired { account: 1, hold: "hotel".into() }]);
    assert_eq!(ensue.model::<Account>("accounts", STREAM).await.unwrap().unwrap().available(), 100);
    assert_eq!(decide(&ensue, |account| account.withdraw(100)).await.balance, 0);
}

async fn a_hold_that_is_closed_does_not_expire(world: World) {
    let ensue = funded(world.builder()).await;
    let expires_at = ensue.now() + HOUR;
    for hold in ["fuel", "taxi", "hotel"] {
        decide(&ensue, |account| account.place_hold(hold, 20, expires_at)).await;
    }
    decide(&ensue, |account| account.capture("fuel")).await;
    decide(&ensue, |account| account.release("taxi")).await;
    let [timer] = timers(&ensue).await.try_into().unwrap();
    assert_eq!(timer.name.as_deref(), Some("hold/1/hotel"));

    // The pause keeps the last timer from being cancelled, so only the guard can stop its event.
    ensue.operator().pause("hold-timers").await.unwrap();
    decide(&ensue, |account| account.capture("hotel")).await;
    pass(&ensue, HOUR + MINUTE).await;
    let [(_, error)] = journal(&ensue).await.try_into().unwrap();
    assert!(error.ends_with("the hold `hotel` is not open"), "{error}");
    ensue.assert_not_published(|event| matches!(event, HoldExpired { .. })).await;
    assert_eq!(ensue.load::<Account>(STREAM).await.unwrap().state.available(), 60);
}

#[test]
fn only_an_open_account_takes_money_and_only_a_valid_amount() {
    given_aggregate::<Account>([])
        .when(|account| account.deposit(100))
        .then_refused(NotOpen)
        .when(|account| account.open(1))
        .then([Opened { account: 1 }])
        .when(|account| account.open(1))
        .then_refused(AlreadyOpen);
    given_aggregate::<Account>(FUNDED)
        .when(|account| account.withdraw(-5))
        .then_refused(InvalidAmount(-5))
        .when(|account| account.deposit(i64::MAX))
        .then_refused(InvalidAmount(i64::MAX));
}

#[test]
fn held_money_cannot_be_withdrawn_and_is_captured_once() {
    let expires_at = DateTime::UNIX_EPOCH;
    given_aggregate::<Account>(FUNDED)
        .when(|account| account.place_hold("hotel", 70, expires_at))
        .then([HoldPlaced { account: 1, hold: "hotel".into(), cents: 70, expires_at }])
        .when(|account| account.place_hold("hotel", 10, expires_at))
        .then_refused(HoldAlreadyOpen("hotel".into()))
        .when(|account| account.withdraw(31))
        .then_refused(InsufficientFunds { available: 30 })
        .when(|account| account.capture("hotel"))
        .then([HoldCaptured { account: 1, hold: "hotel".into() }])
        .when(|account| account.capture("hotel"))
        .then_refused(HoldNotOpen("hotel".into()));
}
