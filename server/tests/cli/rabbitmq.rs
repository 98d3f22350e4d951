//! Against a real RabbitMQ.

use std::env;

use lapin::{
    BasicProperties, Channel, Connection, ConnectionProperties, ExchangeKind,
    options::{BasicGetOptions, QueueDeclareOptions},
    types::FieldTable,
};

use crate::{messaging::Pair, support::*};

/// The shared broker, and a name that no other test uses there.
struct Broker {
    url: String,
    name: String,
    channel: Channel,
    _connection: Connection,
}

impl Broker {
    async fn connect() -> Self {
        let url = env::var("ENSUE_TEST_RABBITMQ").expect("ENSUE_TEST_RABBITMQ names a throwaway broker");
        let connection = Connection::connect(&url, ConnectionProperties::default()).await.unwrap();
        let (name, channel) =
            (format!("test-{}", fastrand::u64(..)), connection.create_channel().await.unwrap());
        Self { url, name, channel, _connection: connection }
    }

    async fn declare_queue(&self) -> u32 {
        let queue = self.channel.queue_declare(
            (*self.name).into(),
            QueueDeclareOptions::durable(),
            FieldTable::default(),
        );
        queue.await.unwrap().message_count()
    }

    async fn declare_exchange(&self) {
        let (name, none) = ((*self.name).into(), FieldTable::default());
        self.channel.exchange_declare(name, ExchangeKind::Topic, Default::default(), none).await.unwrap();
    }

    async fn bind(&self, pattern: &str) {
        self.declare_queue().await;
        let name = || (*self.name).into();
        self.channel
            .queue_bind(name(), name(), pattern.into(), Default::default(), FieldTable::default())
            .await
            .unwrap();
    }

    async fn publish(&self, body: &[u8]) {
        let (queue, properties) = ((*self.name).into(), BasicProperties::default());
        self.channel.basic_publish("".into(), queue, Default::default(), body, properties).await.unwrap();
    }

    fn as_destination(&self, kind: &str) -> String {
        format!(
            "[destinations.out]\nurl = \"{}/\"\n{kind} = \"{}\"\nevents = [\"*\"]\nretries = 0\n",
            self.url, self.name
        )
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ: make test-servers"]
async fn each_message_is_stored_once_and_in_order_through_kills() {
    let (folder, port) = (tempfile::tempdir().unwrap(), lasting_port());
    let start_broker = || {
        let broker =
            Invocation::tool("bash", &format!("scripts/rabbitmq {} {port}", folder.path().display()));
        broker.env("ERL_EPMD_PORT", &env::var("ERL_EPMD_PORT").unwrap()).env("LANG", "C.UTF-8").start()
    };
    let route = format!("url = \"amqp://127.0.0.1:{port}\"\nqueue = \"counts\"");
    let pair = Pair::new(Project::postgres().await, Project::postgres().await, &route, &route, 0);
    let (mut broker, mut is_first) = (Some(start_broker()), true);
    pair.pass_all(async |receiver| {
        if !std::mem::take(&mut is_first) {
            return pair.restart_receiver(receiver).await;
        }
        broker.take().unwrap().kill().await;
        broker = Some(start_broker());
        receiver
    })
    .await;
}

#[tokio::test]
#[ignore = "needs RabbitMQ: make test-servers"]
async fn an_unroutable_message_fails_and_arrives_after_a_binding_and_a_retry() {
    let (broker, project) = (Broker::connect().await, Project::sqlite());
    broker.declare_exchange().await;
    broker.bind("bound").await;
    project.configure(&(broker.as_destination("exchange") + "body = \"data\"\nheaders = { tenant = \"a\" }"));
    project.ensue("check").await.success();
    project.ensue("migrate").await.success();
    // Side by side, so that a returned message could be mistaken for its neighbour.
    let line = |n: u32| {
        format!("{}\n", json!({ "type": if n.is_multiple_of(10) { "unbound" } else { "bound" }, "data": n }))
    };
    project.ensue("import -").stdin(&(0..200).map(line).collect::<String>()).await.success();
    let _worker = project.ensue("run").start();
    project.until_count("out", "done", 180).await;
    project.until_count("out", "failed", 20).await;
    let causes = project.ensue("failed --causes --type unbound --json").await.json()["causes"].take();
    assert_eq!(causes[0]["count"], 20);
    assert_has(causes[0]["cause"].as_str().unwrap(), "unroutable: no queue is bound to the exchange");

    broker.bind("unbound").await;
    project.ensue("retry out --wait").await.success();
    assert_eq!(broker.declare_queue().await, 200);
    let message =
        broker.channel.basic_get((*broker.name).into(), BasicGetOptions::default()).await.unwrap().unwrap();
    let headers = message.properties.headers().as_ref().unwrap().inner();
    assert_eq!(*message.properties.delivery_mode(), Some(2));
    assert!(headers.contains_key("cloudEvents_id") && headers.contains_key("tenant"), "{headers:?}");
}

#[tokio::test]
#[ignore = "needs RabbitMQ: make test-servers"]
async fn an_oversized_message_is_journaled_and_the_rest_flow() {
    let (broker, project) = (Broker::connect().await, Project::sqlite());
    project.configure(&broker.as_destination("queue").replace("retries = 0", "batch = 10"));
    project.ensue("migrate").await.success();
    let line =
        |n| format!("{}\n", json!({ "type": "t", "data": "x".repeat(if n == 3 { 600_000 } else { 1 }) }));
    project.ensue("import -").stdin(&(0..30).map(line).collect::<String>()).await.success();
    let _worker = project.ensue("run").start();
    project.until_count("out", "done", 29).await;
    project.until_count("out", "failed", 1).await;
    assert!(broker.declare_queue().await >= 29);
}

#[tokio::test]
#[ignore = "needs RabbitMQ: make test-servers"]
async fn an_invalid_message_is_journaled_with_its_bytes_and_blocks_nothing() {
    let (broker, project) = (Broker::connect().await, Project::sqlite());
    project.configure(&format!("[inbound.in]\nurl = \"{}\"\nqueue = \"{}\"", broker.url, broker.name));
    let event = |id| json!({ "specversion": "1.0", "id": id, "source": "there", "type": "paid" }).to_string();
    broker.declare_queue().await;
    for body in [event("1").as_bytes(), b"{oops\0", b"\xff\xfe", event("1").as_bytes(), event("2").as_bytes()]
    {
        broker.publish(body).await;
    }
    let mut worker = project.ensue("run").start();
    project.until_count("in", "failed", 2).await;
    project.until_count("in", "done", 2).await;
    let failed = project.ensue("failed in --json").await.json()["messages"].take();
    assert_eq!([&failed[1]["data"], &failed[0]["data"]], [r#""{oops\u0000""#, r#""//4=""#]);

    project.ensue(&format!("edit {} -", failed[0]["id"])).stdin(&event("3")).await.success();
    project.until_count("in", "done", 3).await;
    assert_eq!(
        Vec::from_iter(project.events().await.iter().map(|event| event["id"].clone())),
        ["1", "2", "3"]
    );
    worker.terminate().await;
    worker.finish().await.success();
    assert_eq!(broker.declare_queue().await, 0);
}

#[tokio::test]
#[ignore = "needs RabbitMQ: make test-servers"]
async fn a_wrong_login_is_named_without_its_password() {
    let (broker, project) = (Broker::connect().await, Project::sqlite());
    let url = broker.url.replace("//", "//guest:hunter2@");
    project.configure(&format!("[inbound.in]\nurl = \"{url}\"\nqueue = \"q\""));
    let mut worker = project.ensue("run").start();
    until("it shows its trouble", async || project.observer("in").await["trouble"].is_string()).await;
    worker.terminate().await;
    let said = format!("{:?} {:?}", worker.finish().await, project.ensue("check").await);
    assert!(said.contains("Login was refused") && !said.contains("hunter2"), "{said}");
}
