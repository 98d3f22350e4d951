//! Wiring errors: what their messages say, and what their fields hold.

use std::time::Duration;

use ensue::{
    Builder, Context, Deletes, Destination, Ensue, Error, Event, Failure, Handler, Inbound, Metadata, Mode,
    Poller, Projection, ProjectionRule, RecordedEvent, Reducer, RemoteReducer, Retention, SequenceSink,
    Upcast, WiringError, WiringSubject, model::Kind, sqlx::Sqlite, testing,
};

type Wire = fn(Builder<Sqlite>) -> Builder<Sqlite>;

#[derive(serde::Serialize, serde::Deserialize)]
struct Tick;

impl Event for Tick {
    const TYPE: &str = "tick";
}

async fn ignore<T>(_: T, _: Context<'_, Sqlite>) -> Result<(), Failure> {
    Ok(())
}

async fn ignore_all(_: Vec<(Tick, Metadata)>, _: ensue::BatchContext<'_, Sqlite>) -> Result<(), Failure> {
    Ok(())
}

fn handler(name: &str) -> Handler<Sqlite> {
    Handler::new(name).on(ignore::<Tick>)
}

fn reducer(name: &str) -> Reducer<u8> {
    Reducer::new(name).on(|_: Tick, _: &Metadata, count: u8| count)
}

fn rule() -> ProjectionRule {
    ProjectionRule::new(["tick"])
}

fn projection(second: ProjectionRule) -> Projection {
    Projection::new("a").on(rule().add("n", "1")).on(second)
}

fn mirrored(builder: Builder<Sqlite>, name: &str, from: &str, to: &str) -> Builder<Sqlite> {
    let reducer = RemoteReducer::new(name, "http://localhost").events(["*"]).sequence(from);
    builder.remote_reducer(reducer).sink(name, SequenceSink::new(to))
}

fn destination(url: &str) -> Destination {
    Destination::new("out", url).events(["*"])
}

#[tokio::test]
async fn each_wiring_mistake_is_named_with_its_remedy() {
    let mistakes: &[(Wire, &str)] = &[
        (|b| b.handler(Handler::new("a")), "handler `a`: it has no events; add one with `.on(…)`"),
        (|b| b.handler(handler("Send Mail")), "the handler `Send Mail` is not a valid name: start with a-z"),
        (|b| b.handler(handler("a")).handler(handler("a")), "a handler has the same name; rename one"),
        (|b| b.reducer(reducer("a")).poller(Poller::new("a")), "poller `a`: a reducer has the same name"),
        (|b| b.handler(handler("a").on(ignore::<Tick>)), "`tick` is given twice; keep one"),
        (|b| b.handler(handler("a").on_any(["*.x"], ignore::<RecordedEvent>)), "`*` can only come last"),
        (|b| b.handler(handler("a").on_batch(ignore_all)), "a batch function must be its only one"),
        (|b| b.handler(handler("a").lanes(0)), "lanes must be 1 to 256, not 0"),
        (|b| b.handler(handler("a").concurrency(0)), "concurrency must be 1 to 1000, not 0"),
        (|b| b.handler(handler("a").sequence("")), "handler `a`: the sequence `` is not a valid name"),
        (
            |b| b.handler(handler("a").key(|_| 1).mode(Mode::Sync)),
            "it cannot be sync: it orders by a key of its own",
        ),
        (|b| b.reducer(Reducer::<u8>::new("a")), "reducer `a`: it has no events; add a function"),
        (|b| b.reducer(reducer("a")).reducer(reducer("a")), "version 1 is registered twice"),
        (|b| b.reducer(reducer("a-b")).reducer(reducer("a_b")), "it would share a view with `a-b`"),
        (|b| b.reducer(reducer("publish")), "the name that events are published by"),
        (
            |b| b.reducer(reducer("a").hot_at_first()).reducer(reducer("a").version(2).hot_at_first()),
            "mark one",
        ),
        (
            |b| b.reducer(reducer("a").on(|_: Tick, _: &Metadata, count: u8| count)),
            "it has two functions for `tick`; keep one",
        ),
        (|b| b.handler(handler("a").when("data.n >")), "handler `a`: when: "),
        (|b| b.projection(Projection::new("a")), "a projection must have 1 to 1000 rules"),
        (|b| b.projection(projection(rule())), "reducer `a`: on.2: the rule does nothing"),
        (|b| b.projection(projection(rule().add("n", "1 +"))), "reducer `a`: on.2.add.n: "),
        (|b| b.projection(projection(rule().add("n.m", "1").add("n['m']", "2"))), "`n.m` is given twice"),
        (|b| b.projection(projection(rule().add("n", "1").delete())), "make two rules"),
        (|b| b.projection(projection(rule().delete().key_fields(["time | day"]))), "as \"{{ time | day }}\""),
        (
            |b| b.projection(projection(rule().delete())).reducer(reducer("a")),
            "a projection and another reducer",
        ),
        (|b| b.upcast(Upcast::new(["a"])), "upcast 1: it changes nothing"),
        (
            |b| b.upcast(Upcast::new(["a"]).remove("n")).upcast(Upcast::new(["a"]).set("n", "model.n")),
            "upcast 2: set.n: ",
        ),
        (
            |b| b.upcast(Upcast::new(["a"]).rename("x", "y").rename("y", "z")),
            "`y` is both an old and a new name",
        ),
        (|b| b.upcast(Upcast::new(["a"]).event_type("b.*")), "not a pattern"),
        (|b| b.reducer(reducer("a").index("a'b")), "cannot be indexed"),
        (|b| b.remote_reducer(RemoteReducer::new("a", "http://localhost")), "list them in `events`"),
        (|b| b.sink("a", SequenceSink::new("out")), "this program has no reducer `a`"),
        (
            |b| b.reducer(reducer("a")).sink("a", SequenceSink::new("main")),
            "`a` follows that sequence itself",
        ),
        (
            |b| mirrored(mirrored(b, "a", "main", "out"), "b", "main", "out"),
            "sink `sequence:out`: it already mirrors `a`",
        ),
        (|b| mirrored(mirrored(b, "a", "main", "out"), "b", "out", "main"), "break the loop"),
        (|b| b.destination(Destination::new("out", "http://localhost")), "list them in `events`"),
        (|b| b.destination(destination("localhost/hunter2")), "its URL must start with"),
        (
            |b| b.destination(destination("ftp://me:hunter2@localhost")),
            "must start with http://, https://, amqp://",
        ),
        (|b| b.destination(destination("http://localhost").secret("hunter2!")), "its secret is not Base64"),
        (|b| b.destination(destination("http://me:hunter2@localhost:port")), "its URL is not valid"),
        (
            |b| b.destination(destination("http://localhost").queue("q")),
            "it has a queue, which only RabbitMQ",
        ),
        (|b| b.destination(destination("http://localhost").method("FETCH")), "its method must be POST, PUT"),
        (|b| b.destination(destination("amqp://localhost").ca("ca.pem")), "no URL with TLS"),
        (
            |b| b.destination(destination("http://localhost").header("Idempotency-Key", "a")),
            "which Ensue sets",
        ),
        (|b| b.destination(destination("http://localhost").rate(0)), "at a rate of 0"),
        (
            |b| b.destination(destination("http://localhost").header("Key: hunter2", "")),
            "a name with a space",
        ),
        (
            |b| b.destination(destination("http://localhost").header("key", "hunter2\r\nx: y")),
            "a control character",
        ),
        (
            |b| b.destination(destination("http://localhost").template("{{ hunter2")),
            "its template is not valid",
        ),
        (
            |b| b.destination(destination("http://localhost").schema("absent.json")),
            "its schema `absent.json`",
        ),
        (|b| b.destination(destination("https://localhost").ca("Cargo.toml")), "no certificate in PEM form"),
        (|b| b.destination(destination("http://{{ data.host }}/")), "only in the path and the query"),
        (|b| b.destination(destination("http://localhost/{{ id }}").batch_size(2)), "a batch has one URL"),
        #[cfg(not(feature = "rabbitmq"))]
        (|b| b.destination(destination("amqp://localhost").queue("q")), "build with `--features rabbitmq`"),
        #[cfg(feature = "rabbitmq")]
        (
            |b| b.destination(destination("amqp://me:hunter2@localhost")),
            "needs either a queue, or an exchange",
        ),
        #[cfg(not(feature = "kafka"))]
        (
            |b| b.inbound(Inbound::broker("in", "kafka://localhost").topic("t")),
            "build with `--features kafka`",
        ),
        #[cfg(feature = "kafka")]
        (
            |b| b.destination(destination("kafka://localhost").topic("t").kafka_option("acks", "0")),
            "which Ensue sets",
        ),
        #[cfg(feature = "kafka")]
        (
            |b| b.destination(destination("kafka://localhost").topic("t").kafka_option("pass", "hunter2")),
            "is unknown",
        ),
        (|b| b.inbound(Inbound::http("in")), "give it a secret or a token, or set unsigned to true"),
        (|b| b.inbound(Inbound::http("in").token(" ")), "its token is empty"),
        (|b| b.inbound(Inbound::http("in").token("hunter2").unsigned(true)), "remove one or the other"),
        (|b| b.poller(Poller::new("a").batch_size(0)), "poller `a`: its batch size must be 1 to 10000"),
    ];
    for (wire, expected) in mistakes {
        let program = wire(Ensue::builder(testing::memory().await.unwrap()));
        let error = program.build().await.err().map(|error| error.to_string()).unwrap_or_default();
        assert!(error.contains(expected) && !error.contains("hunter2"), "expected {expected:?} in {error:?}");
    }
}

fn wiring(error: Option<Error>) -> WiringError {
    match error {
        Some(Error::Wiring(error)) => *error,
        other => panic!("expected a wiring error, not {other:?}"),
    }
}

async fn refusal(wire: impl FnOnce(Builder<Sqlite>) -> Builder<Sqlite>) -> WiringError {
    wiring(wire(Ensue::builder(testing::memory().await.unwrap())).build().await.err())
}

#[track_caller]
fn assert_blames(error: &WiringError, kind: Kind, name: &str, setting: Option<&str>) {
    let found = (error.subject, error.name.as_deref(), error.setting);
    assert_eq!(found, (WiringSubject::Kind(kind), Some(name), setting), "{error}");
}

#[tokio::test]
async fn an_error_in_a_destination_has_the_setting_at_fault() {
    let http = || destination("http://localhost");
    for (declared, setting) in [
        (destination("localhost"), "url"),
        (destination("http://{{ data.host }}/"), "url"),
        (destination("http://localhost/{{ id }}").batch_size(2), "batch"),
        (Destination::new("out", "http://localhost"), "events"),
        (http().events(["a*b"]), "events"),
        (http().batch_size(0), "batch"),
        (http().lanes(0), "lanes"),
        (http().concurrency(0), "concurrency"),
        (http().rate(0), "rate"),
        (http().timeout(Duration::ZERO), "timeout"),
        (http().sequence("Not valid"), "sequence"),
        (http().secret("!"), "secret"),
        (http().method("FETCH"), "method"),
        (http().header("a b", "c"), "headers"),
        (http().template("{{ data."), "template"),
        (http().schema("absent.json"), "schema"),
        (http().ca("ca.pem"), "ca"),
        (http().routing_key("a"), "routing_key"),
        (http().kafka_option("a", "b"), "options"),
        #[cfg(feature = "rabbitmq")]
        (destination("amqp://localhost").exchange(""), "exchange"),
        #[cfg(feature = "rabbitmq")]
        (destination("amqp://localhost").queue("q").routing_key("a"), "routing_key"),
        #[cfg(feature = "kafka")]
        (destination("kafka://localhost"), "topic"),
        #[cfg(feature = "kafka")]
        (destination("kafka://localhost").topic("t").kafka_option("acks", "0"), "options"),
    ] {
        let error = refusal(|b| b.destination(declared)).await;
        assert_blames(&error, Kind::Destination, "out", Some(setting));
        assert_eq!(error.to_string(), format!("destination `out`: {}", error.cause));
    }
}

#[tokio::test]
async fn an_error_in_any_other_kind_has_its_name_and_the_setting_at_fault() {
    let mistakes: &[(Wire, Kind, &str, Option<&str>)] = &[
        (|b| b.handler(Handler::new("a")), Kind::Handler, "a", Some("events")),
        (|b| b.handler(handler("a").on_batch(ignore_all)), Kind::Handler, "a", Some("on_batch")),
        (|b| b.handler(handler("a").key(|_| 1).mode(Mode::Sync)), Kind::Handler, "a", Some("mode")),
        (|b| b.handler(handler("Send Mail")), Kind::Handler, "Send Mail", None),
        (|b| b.reducer(reducer("a")).poller(Poller::new("a")), Kind::Poller, "a", None),
        (|b| b.poller(Poller::new("a").deleted_type("")), Kind::Poller, "a", Some("deleted_type")),
        (|b| b.poller(Poller::new("a").sweep(Duration::ZERO)), Kind::Poller, "a", Some("sweep")),
        (|b| b.poller(Poller::new("a").source("ftp://localhost")), Kind::Poller, "a", Some("source")),
        (|b| b.poller(Poller::new("a").zone("Nowhere")), Kind::Poller, "a", Some("zone")),
        (|b| b.poller(Poller::new("a").outbox(true)), Kind::Poller, "a", Some("outbox")),
        (|b| b.inbound(Inbound::http("a")), Kind::Inbound, "a", None),
        (|b| b.inbound(Inbound::http("a").token(" ")), Kind::Inbound, "a", Some("token")),
        (|b| b.inbound(Inbound::http("a").plain_json("")), Kind::Inbound, "a", Some("type")),
        (|b| b.inbound(Inbound::http("a").stream_fields(["id"])), Kind::Inbound, "a", Some("stream")),
        (|b| b.sink("a", SequenceSink::new("out")), Kind::Sink, "sequence:out", None),
        (|b| mirrored(b, "a", "main", "main"), Kind::Sink, "sequence:main", Some("sequence")),
    ];
    for (wire, kind, name, setting) in mistakes {
        let error = refusal(*wire).await;
        assert_blames(&error, *kind, name, *setting);
        assert_eq!(error.version, None, "{error}");
    }
}

#[tokio::test]
async fn an_error_in_a_reducer_has_a_version_only_if_one_is_at_fault() {
    let second = || reducer("a").version(2);
    for (declared, setting, version) in [
        (second().replay_rate(0_u32), "replay_rate", Some(2)),
        (second().index("a b"), "indexes", Some(2)),
        (second().index_number("a b"), "number_indexes", Some(2)),
        (Reducer::<u8>::new("a").version(3), "events", Some(3)),
        (reducer("a"), "version", Some(1)),
        (second().sequence("other"), "sequence", None),
        (second().hot_at_first(), "hot_at_first", None),
    ] {
        let error = refusal(|b| b.reducer(reducer("a").hot_at_first()).reducer(declared)).await;
        assert_blames(&error, Kind::Reducer, "a", Some(setting));
        assert_eq!(error.version, version, "{error}");
    }
    let error = refusal(|b| b.remote_reducer(RemoteReducer::new("a", "localhost").version(4))).await;
    assert_blames(&error, Kind::Reducer, "a", Some("url"));
    assert_eq!(error.version, Some(4));
}

#[tokio::test]
async fn an_error_in_a_timer_rule_or_a_schedule_has_its_setting_and_cause() {
    let (hour, event) = (Duration::from_secs(3600), || ensue::NewEvent::new("due"));
    let rule = |after, event_type| ensue::TimerRule::new("a", after, event_type).events(["set"]);
    for (declared, setting, cause) in [
        (ensue::TimerRule::new("a", hour, "due"), "events", "it has no events"),
        (rule(hour, "due").cancel(["a*b"]), "cancel", "is not a pattern"),
        (rule(hour, "due").cancel(["set"]), "cancel", "in both `events` and `cancel`"),
        (rule(hour, ""), "type", "its type is empty"),
        (rule(hour, "due.*"), "type", "is a pattern"),
        (rule(Duration::ZERO, "due"), "after", "more than zero"),
        (rule(Duration::MAX, "due"), "after", "at most 100 years"),
    ] {
        let error = refusal(|b| b.timer(declared)).await;
        assert_blames(&error, Kind::Timer, "a", Some(setting));
        assert!(error.cause.contains(cause), "{error}");
    }
    let cron = |text| ensue::Schedule::new("a", text, event());
    for (declared, setting, cause) in [
        (cron(""), Some("cron"), "give five fields"),
        (cron("0 3 * *"), Some("cron"), "give five fields"),
        (cron("0 0 3 * * * 2030"), Some("cron"), "give five fields"),
        (cron("0 25 * * *"), Some("cron"), "its hour is `25`, and must be within 0 to 23"),
        (cron("0 0 0 * * FRI-MON"), Some("cron"), "its day of the week is `FRI-MON`"),
        (cron("*/90 * * * *"), Some("cron"), "its minute has a step of 90"),
        (cron("0 3 * * * Europe/Berlin"), Some("cron"), "give the time zone by itself"),
        (cron("@daily").zone("berlin"), Some("zone"), "did you mean `Europe/Berlin`?"),
        (cron("@daily").zone("UTC+1"), Some("zone"), "name one like Europe/Berlin"),
        (cron("*/0 * * * *"), Some("cron"), "is not a cron expression"),
        (cron("é ü * * ß"), Some("cron"), "is not a cron expression"),
        (cron("@sometimes"), Some("cron"), "is not a cron expression"),
        (cron("0 3 30 2 *"), Some("cron"), "never comes"),
        (cron("@daily").zone("Europe/Berln"), Some("zone"), "did you mean `Europe/Berlin`?"),
        (cron("@daily").zone("+01:00"), Some("zone"), "name one like Europe/Berlin"),
        (cron("@daily").grace(Duration::ZERO), Some("grace"), "at least a second"),
        (cron("@daily").sequence("Main"), Some("sequence"), "is not a valid name"),
        (ensue::Schedule::new("a", "@daily", event().stream("")), Some("stream"), "its stream is empty"),
        (ensue::Schedule::new("a", "@daily", event().json("{")), Some("data"), "data is not JSON"),
        (ensue::Schedule::new("a", "@daily", event().id("1")), None, "only a type, a stream and data"),
    ] {
        let error = refusal(|b| b.schedule(declared)).await;
        assert_blames(&error, Kind::Schedule, "a", setting);
        assert!(error.cause.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn an_error_in_a_retention_has_its_sequence_as_the_name() {
    let error = refusal(|b| b.retention(Retention::new("main", Duration::ZERO))).await;
    let found = (error.subject, error.name.as_deref(), error.setting);
    assert_eq!(found, (WiringSubject::Retention, Some("main"), Some("keep")));
    assert_eq!(error.to_string(), "retention `main`: it must keep events for at least a minute");
}

#[tokio::test]
async fn an_error_in_a_setting_of_the_program_has_no_name() {
    let mistakes: &[(Wire, &str)] = &[
        (|b| b.source(""), "source"),
        (|b| b.lease(Duration::ZERO), "lease"),
        (|b| b.drain_timeout(Duration::MAX), "drain_timeout"),
        (|b| b.unwanted_after(Duration::MAX), "unwanted_after"),
        (|b| b.max_event_size(1), "max_event_size"),
    ];
    for (wire, setting) in mistakes {
        let error = refusal(*wire).await;
        let found = (error.subject, error.name.as_deref(), error.setting);
        assert_eq!(found, (WiringSubject::Program, None, Some(*setting)));
        assert_eq!(error.to_string(), error.cause);
    }
}

#[tokio::test]
async fn a_check_of_a_table_blames_the_setting_that_named_what_is_missing() {
    let pool = testing::memory().await.unwrap();
    let table = "CREATE TABLE products (id INTEGER PRIMARY KEY, name TEXT, updated_at TIMESTAMP)";
    ensue::sqlx::query(table).execute(&pool).await.unwrap();
    let products = || Poller::new("products");
    for (poller, setting) in [
        (products().table("absent"), "table"),
        (products().key(["absent"]), "key"),
        (products().column("absent"), "column"),
        (products().fallback("absent"), "fallback"),
        (products().columns(["absent"]), "columns"),
        (products().columns(["name"]).watch(["absent"]), "watch"),
        (products().deletes(Deletes::Soft("absent".to_owned())), "deletes"),
        (products().filter("absent = 1"), "filter"),
    ] {
        let mut checks = Ensue::builder(pool.clone()).poller(poller).check_connections().await;
        let error = wiring(checks.remove(0).outcome.err());
        assert_blames(&error, Kind::Poller, "products", Some(setting));
        assert!(error.cause.contains("absent"), "{error}");
        assert_eq!(error.to_string(), error.cause);
    }
}
