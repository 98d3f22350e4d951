//! Against a real RabbitMQ.

use std::{
    env,
    io::Read,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use flate2::{Compression, read::GzEncoder};
use lapin::{
    BasicProperties, Channel, Connection, ConnectionProperties, ExchangeKind,
    options::{BasicGetOptions, QueueDeclareOptions},
    types::{AMQPValue, FieldTable},
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use crate::{messaging::Pair, support::*};

/// The shared broker, and a name that no other test uses there.
pub(crate) struct Broker {
    pub(crate) url: String,
    pub(crate) name: String,
    pub(crate) channel: Channel,
    _connection: Connection,
}

impl Broker {
    pub(crate) async fn connect() -> Self {
        let url = env::var("ENSUE_TEST_RABBITMQ").expect("ENSUE_TEST_RABBITMQ names a throwaway broker");
        let connection = Connection::connect(&url, ConnectionProperties::default()).await.unwrap();
        let (name, channel) =
            (format!("test-{}", fastrand::u64(..)), connection.create_channel().await.unwrap());
        channel.confirm_select(Default::default()).await.unwrap();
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

    pub(crate) async fn declare_exchange(&self) {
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

    pub(crate) async fn declare_as(&self, queue_type: &str, arguments: &[(&str, i64)]) {
        let mut all = FieldTable::default();
        all.insert("x-queue-type".into(), AMQPValue::LongString(queue_type.into()));
        for (name, value) in arguments {
            all.insert((*name).into(), AMQPValue::LongLongInt(*value));
        }
        self.channel.queue_declare((*self.name).into(), QueueDeclareOptions::durable(), all).await.unwrap();
    }

    pub(crate) async fn delete_queue(&self) {
        self.channel.queue_delete((*self.name).into(), Default::default()).await.unwrap();
    }

    /// How many messages no consumer holds, and how many consumers there are.
    pub(crate) async fn counts(&self) -> (u32, u32) {
        let look = QueueDeclareOptions { passive: true, ..Default::default() };
        let queue =
            self.channel.queue_declare((*self.name).into(), look, FieldTable::default()).await.unwrap();
        (queue.message_count(), queue.consumer_count())
    }

    async fn publish(&self, body: &[u8]) {
        self.publish_with(body, BasicProperties::default()).await;
    }

    pub(crate) async fn publish_with(&self, body: &[u8], properties: BasicProperties) {
        self.channel
            .basic_publish("".into(), (*self.name).into(), Default::default(), body, properties)
            .await
            .unwrap();
    }

    /// Each is a message with no id. The broker has them all when it returns.
    pub(crate) async fn publish_numbers(&self, numbers: Range<u64>) {
        for number in numbers {
            self.publish(number.to_string().as_bytes()).await;
        }
        self.channel.wait_for_confirms().await.unwrap();
    }

    /// The whole config of a source of plain JSON, whose lane soon passes from a worker that has died.
    pub(crate) fn as_source(&self, url: &str) -> String {
        format!("lease = \"2s\"\n[inbound.in]\nurl = \"{url}\"\nqueue = \"{}\"\ntype = \"t\"", self.name)
    }

    /// A URL that leads to the broker. `tamper` sees all that passes, with the number of its connection.
    pub(crate) async fn through(
        &self,
        tamper: impl Fn(usize, &mut Vec<u8>) + Clone + Send + 'static,
    ) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, broker) =
            (format!("amqp://{}", listener.local_addr().unwrap()), self.url.replace("amqp://", ""));
        tokio::spawn(async move {
            for number in 0.. {
                let client = listener.accept().await.unwrap().0.into_split();
                let broker = TcpStream::connect(&broker).await.unwrap().into_split();
                for (mut from, mut to) in [(client.0, broker.1), (broker.0, client.1)] {
                    let (tamper, mut bytes) = (tamper.clone(), Vec::with_capacity(65_536));
                    tokio::spawn(async move {
                        while from.read_buf(&mut bytes).await.is_ok_and(|count| count > 0) {
                            tamper(number, &mut bytes);
                            let _ = to.write_all(&bytes).await;
                            bytes.clear();
                        }
                    });
                }
            }
        });
        url
    }

    fn as_destination(&self, kind: &str) -> String {
        format!(
            "[destinations.out]\nurl = \"{}/\"\n{kind} = \"{}\"\nevents = [\"*\"]\nretries = 0\n",
            self.url, self.name
        )
    }
}

/// Puts other bytes of the same length in each place that has these.
pub(crate) fn replace(bytes: &mut [u8], old: &[u8], new: &[u8]) {
    while let Some(at) = bytes.windows(old.len()).position(|window| window == old) {
        bytes[at..at + old.len()].copy_from_slice(new);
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
    project.configure(&(broker.as_destination("exchange") + "body = \"data\"\nheaders = { tenant = \"a\" }"));
    assert_has(&format!("{:?}", project.ensue("check").await), "no exchange");
    broker.declare_exchange().await;
    broker.bind("bound").await;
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
    assert_eq!(broker.declare_queue().await, 29);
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

#[tokio::test]
#[ignore = "needs RabbitMQ: make test-servers"]
async fn like_messages_with_no_id_are_each_journaled() {
    let (broker, project) = (Broker::connect().await, Project::sqlite());
    project.configure(&format!("[inbound.in]\nurl = \"{}\"\nqueue = \"{}\"", broker.url, broker.name));
    broker.declare_queue().await;
    for _ in 0..3 {
        broker.publish(b"7").await;
    }
    let _worker = project.ensue("run").start();
    project.until_count("in", "failed", 3).await;
}

#[tokio::test]
#[ignore = "needs RabbitMQ: make test-servers"]
async fn a_connection_that_falls_silent_is_replaced() {
    let (broker, project) = (Broker::connect().await, Project::sqlite());
    let silent = Arc::new(AtomicUsize::new(usize::MAX));
    let swallow = {
        let silent = silent.clone();
        move |number, bytes: &mut Vec<u8>| {
            if bytes.windows(7).any(|window| window == b"swallow") {
                silent.fetch_min(number, Ordering::Relaxed);
            }
            bytes.retain(|_| silent.load(Ordering::Relaxed) != number);
        }
    };
    let destination = broker.as_destination("queue").replace(&broker.url, &broker.through(swallow).await);
    project
        .configure(&destination.replace("retries = 0", "retries = 2\ntimeout = \"3s\"\nbackoff = \"10ms\""));
    project.ensue("migrate").await.success();
    project.publish("swallow", "s", "1").await;
    let _worker = project.ensue("run").start();
    project.until_count("out", "done", 1).await;
    assert_ne!(silent.load(Ordering::Relaxed), usize::MAX);
}

#[tokio::test]
#[ignore = "needs RabbitMQ: make test-servers"]
async fn headers_that_fill_a_frame_are_journaled_unsent() {
    let (broker, project) = (Broker::connect().await, Project::sqlite());
    let destination = broker.as_destination("queue").replace("/\"", "/?frame_max=8192\"");
    project.configure(&destination.replace("retries = 0", "body = \"data\""));
    project.ensue("migrate").await.success();
    let lines = [8100, 6000].map(|bytes| format!("{}\n", json!({ "type": "t", "note": "x".repeat(bytes) })));
    project.ensue("import -").stdin(&lines.concat()).await.success();
    let _worker = project.ensue("run").start();
    project.until_count("out", "done", 1).await;
    project.until_count("out", "failed", 1).await;
    assert_has(&project.ensue("failed --causes").await.success(), "too large for one of RabbitMQ's frames");
}

#[tokio::test]
#[ignore = "needs RabbitMQ: make test-servers"]
async fn a_compressed_body_is_unpacked_or_journaled_and_ids_that_are_not_text_stay_apart() {
    let (broker, project) = (Broker::connect().await, Project::sqlite());
    project.configure(&broker.as_source(&broker.url));
    broker.declare_queue().await;
    let mut packed = Vec::new();
    GzEncoder::new(&b"[1]"[..], Compression::fast()).read_to_end(&mut packed).unwrap();
    for (id, encoding, body) in [
        (&b"1"[..], "gzip", &*packed),
        (b"2", "zstd", &packed),
        (b"3", "UTF-8", b"[3]"),
        (b"caf\xe9", "identity", b"[4]"),
        (b"caf\xe8", "identity", b"[5]"),
    ] {
        let mut headers = FieldTable::default();
        for (name, value) in [("specversion", &b"1.0"[..]), ("source", b"there"), ("type", b"t"), ("id", id)]
        {
            headers
                .insert(format!("cloudEvents_{name}").into(), AMQPValue::LongString(value.to_vec().into()));
        }
        let properties = BasicProperties::default().with_content_encoding(encoding.into());
        broker.publish_with(body, properties.with_headers(headers)).await;
    }
    let _worker = project.ensue("run").start();
    project.until_count("in", "failed", 3).await;
    let causes = project.ensue("failed --causes").await.success();
    assert_has(&causes, "the encoding `zstd`");
    assert_has(&causes, "the header `ce-id` is not");

    let newest = project.ensue("failed in --json").await.json()["messages"][0]["id"].take();
    project.ensue(&format!("edit {newest} -")).stdin("[5]").await.success();
    project.until_count("in", "done", 3).await;
    let events =
        Vec::from_iter(project.events().await.iter().map(|event| json!([event["id"], event["data"]])));
    assert_eq!(json!(events), json!([["1", [1]], ["3", [3]], ["0x636166e8", [5]]]));
}
