//! Mistakes that `build` finds before it touches the database.

use ensue::{
    Builder, Context, Destination, Ensue, Event, Failure, Handler, Inbound, Metadata, Mode, Poller,
    RecordedEvent, Reducer, RemoteReducer, SequenceSink, sqlx::Sqlite, testing,
};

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

fn mirrored(builder: Builder<Sqlite>, name: &str, from: &str, to: &str) -> Builder<Sqlite> {
    let reducer = RemoteReducer::new(name, "http://localhost").events(["*"]).sequence(from);
    builder.remote_reducer(reducer).sink(name, SequenceSink::new(to))
}

fn destination(url: &str) -> Destination {
    Destination::new("out", url).events(["*"])
}

#[tokio::test]
async fn each_wiring_mistake_is_named_with_its_remedy() {
    type Wire = fn(Builder<Sqlite>) -> Builder<Sqlite>;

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
