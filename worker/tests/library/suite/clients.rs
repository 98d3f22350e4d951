//! What the engine and the database hold a client to, even one that does not keep to the protocol. The conformance suite
//! in `clients/` tests the real clients.

use ensue::{Client, ClientEnd};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, Lines};

use super::support::*;

tests![
    the_database_refuses_a_run_that_has_timed_out,
    a_run_that_commits_as_it_times_out_is_not_repeated,
    a_client_that_does_not_fit_is_refused,
    a_client_that_breaks_the_protocol_must_end,
];

/// The client's ends of the pipes.
struct Pipes {
    input: Lines<BufReader<DuplexStream>>,
    output: DuplexStream,
}

impl Pipes {
    async fn connect(protocol: u32, handler: Value) -> (Self, Result<Client, String>) {
        let ((input, engine_writes), (engine_reads, output)) =
            (tokio::io::duplex(1 << 16), tokio::io::duplex(1 << 16));
        let mut pipes = Self { input: BufReader::new(input).lines(), output };
        let database = json!({ "sqlite": "unused" });
        let hello = json!({ "protocol": protocol, "database": database, "threads": 2, "handlers": [handler], "reducers": [] });
        pipes.send(hello).await;
        let client = Client::connect(engine_reads, engine_writes).await;
        pipes.expect("hello").await;
        (pipes, client)
    }

    async fn send(&mut self, message: Value) {
        self.output.write_all(format!("{message}\n").as_bytes()).await.unwrap();
    }

    async fn expect(&mut self, op: &str) -> Value {
        let message: Value = serde_json::from_str(&self.input.next_line().await.unwrap().unwrap()).unwrap();
        assert_eq!(message["op"], op, "{message}");
        message
    }
}

/// Starts a worker with one event for a handler that soon times out. Returns the engine's request for its run.
async fn begin_run(world: &World) -> (Pipes, Client, Ensue<Db>, Worker, Value) {
    let handler = json!({ "name": "brief", "events": ["a"], "timeout": 0.2, "retries": 0 });
    let (mut pipes, client) = Pipes::connect(1, handler).await;
    let client = client.unwrap();
    let ensue = world.builder().client(&client).build().await.unwrap();
    ensue.publish(NewEvent::new("a")).await.unwrap();
    let worker = Worker::start(&ensue);
    let run = pipes.expect("run").await;
    (pipes, client, ensue, worker, run)
}

/// Commits a transaction that has only the run's opening statement.
async fn open_and_commit(world: &World, run: &Value) -> Result<(), String> {
    let values = run["values"].as_array().unwrap().iter().map(Value::to_string);
    let open =
        values.fold(run["open"].as_str().unwrap().to_owned(), |sql, value| sql.replacen('?', &value, 1));
    sqlx::raw_sql(AssertSqlSafe(open)).execute(&world.pool).await.map(drop).map_err(|error| error.to_string())
}

async fn the_database_refuses_a_run_that_has_timed_out(world: World) {
    let (mut pipes, _client, ensue, worker, stale) = begin_run(&world).await;
    pipes.expect("cancel").await;
    pipes.send(json!({ "op": "cancelled", "id": stale["id"] })).await;
    until(1, async || status(&ensue, "brief").await.failed).await;

    // An operator's retry starts the count of attempts again, so the number of the attempt could not tell the two apart.
    ensue.operator().retry(&JournalFilter::default()).await.unwrap();
    let retry = pipes.expect("run").await;
    assert_eq!(retry["attempt"], stale["attempt"]);
    assert!(open_and_commit(&world, &stale).await.unwrap_err().contains("outlived its time-out"));
    open_and_commit(&world, &retry).await.unwrap();
    pipes.send(json!({ "op": "done", "id": retry["id"], "opened": true })).await;
    until((1, 0), async || {
        (status(&ensue, "brief").await.done, world.number("SELECT count(*) FROM ensue._receipts").await)
    })
    .await;
    assert!(open_and_commit(&world, &stale).await.unwrap_err().contains("outlived its time-out"));

    worker.stop().await;
    assert!(open_and_commit(&world, &retry).await.unwrap_err().contains("was taken by another worker"));
}

async fn a_run_that_commits_as_it_times_out_is_not_repeated(world: World) {
    let (mut pipes, _client, ensue, worker, run) = begin_run(&world).await;
    pipes.expect("cancel").await;
    open_and_commit(&world, &run).await.unwrap();
    pipes.send(json!({ "op": "cancelled", "id": run["id"] })).await;
    until(1, async || status(&ensue, "brief").await.done).await;
    assert_eq!(world.number("SELECT count(*) FROM ensue._attempts").await, 0);
    worker.stop().await;
}

async fn a_client_that_does_not_fit_is_refused(world: World) {
    let refusal = Pipes::connect(2, json!({})).await.1.err().unwrap();
    assert!(refusal.contains("the client speaks protocol 2, and this engine"), "{refusal}");

    let to_old = || ensue::Upcast::new(["old"]).remove("field");
    for (options, cause) in [
        (json!({ "events": [] }), "handler `one`: it has no events"),
        (json!({ "retry": 1 }), "unknown field `retry`, expected one of"),
        (json!({ "timeout": "5s" }), "timeout: expected a duration or a number of seconds"),
        (json!({ "lanes": 0 }), "lanes must be 1 to 256"),
        (json!({ "mode": "sync", "key": ["customer"] }), "it cannot be sync: it orders by a key of its own"),
        (json!({ "mode": "sync", "events": ["old"] }), "it cannot be sync: upcasts reach its events"),
    ] {
        let mut handler = json!({ "name": "one", "events": ["a"] });
        handler.as_object_mut().unwrap().extend(options.as_object().unwrap().clone());
        let client = Pipes::connect(1, handler).await.1.unwrap();
        let refusal =
            world.builder().upcast(to_old()).client(&client).build().await.err().unwrap().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
    let as_stored = json!({ "name": "one", "events": ["old"], "mode": "sync", "upcasts": false });
    let client = Pipes::connect(1, as_stored).await.1.unwrap();
    world.builder().upcast(to_old()).client(&client).build().await.unwrap();
}

async fn a_client_that_breaks_the_protocol_must_end(world: World) {
    let (mut pipes, client, ensue, worker, run) = begin_run(&world).await;
    pipes.send(json!({ "op": "finished", "id": run["id"] })).await;
    assert!(
        matches!(client.ended().await, ClientEnd::Faulty(cause) if cause.contains("unknown variant `finished`"))
    );
    assert_eq!(status(&ensue, "brief").await.done, 0);
    worker.crash().await;
}
