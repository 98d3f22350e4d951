//! Against librdkafka's mock cluster over TCP, or the brokers that `ENSUE_TEST_KAFKA` names.

use std::{env, time::Duration};

use rdkafka::{
    ClientConfig, Message, Offset, TopicPartitionList,
    admin::{AdminClient, AdminOptions, NewTopic, TopicReplication},
    client::DefaultClientContext,
    consumer::{Consumer, StreamConsumer},
    message::OwnedMessage,
    mocking::MockCluster,
    producer::{DefaultProducerContext, FutureProducer, FutureRecord},
};

use crate::{messaging::Pair, support::*};

/// A new topic.
pub(crate) struct Kafka {
    servers: String,
    pub(crate) topic: String,
    pub(crate) mock: Option<MockCluster<'static, DefaultProducerContext>>,
}

impl Kafka {
    pub(crate) async fn with_partitions(partitions: i32) -> Self {
        let Ok(servers) = env::var("ENSUE_TEST_KAFKA") else { return Self::mocked(partitions) };
        let kafka = Self { servers, topic: format!("test-{}", fastrand::u64(..)), mock: None };
        let admin: AdminClient<DefaultClientContext> = kafka.config().create().unwrap();
        let new = NewTopic::new(&kafka.topic, partitions, TopicReplication::Fixed(1));
        admin.create_topics([&new], &AdminOptions::new()).await.unwrap().remove(0).unwrap();
        kafka
    }

    /// For a test that depends on the mock cluster's ways.
    pub(crate) fn mocked(partitions: i32) -> Self {
        let (mock, topic) = (MockCluster::new(1).unwrap(), format!("test-{}", fastrand::u64(..)));
        mock.create_topic(&topic, partitions, 1).unwrap();
        Self { servers: mock.bootstrap_servers(), topic, mock: Some(mock) }
    }

    pub(crate) async fn send(&self, records: impl IntoIterator<Item = FutureRecord<'_, str, str>>) {
        let producer: FutureProducer = self.config().create().unwrap();
        for record in records {
            producer.send(record, Duration::ZERO).await.unwrap();
        }
    }

    pub(crate) fn config(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.servers);
        config
    }

    pub(crate) fn route(&self) -> String {
        format!("url = \"kafka://{}\"\ntopic = \"{}\"\n", self.servers, self.topic)
    }

    /// The first records of the first partition, by a consumer that is not Ensue's.
    pub(crate) async fn records(&self, count: usize) -> Vec<OwnedMessage> {
        let consumer: StreamConsumer = self.config().set("group.id", "test").create().unwrap();
        let mut start = TopicPartitionList::new();
        start.add_partition_offset(&self.topic, 0, Offset::Beginning).unwrap();
        consumer.assign(&start).unwrap();
        let mut records = Vec::new();
        while records.len() < count {
            records.push(tokio::time::timeout(PATIENCE, consumer.recv()).await.unwrap().unwrap().detach());
        }
        records
    }
}

#[tokio::test]
#[ignore = "runs with the other brokers: make test-servers"]
async fn each_message_is_stored_once_and_in_order_through_kills() {
    let kafka = Kafka::with_partitions(8).await;
    let pair = Pair::new(Project::sqlite(), Project::postgres().await, &kafka.route(), &kafka.route(), 0);
    pair.pass_all(async |receiver| pair.restart_receiver(receiver).await).await;
}

#[tokio::test]
async fn records_have_their_key_an_oversized_one_is_journaled_and_a_delete_leaves_a_tombstone() {
    let (kafka, project) = (Kafka::with_partitions(1).await, Project::sqlite());
    let options = "tombstones = true\nconcurrency = 1\noptions = { message.max.bytes = \"10000\" }";
    project.configure(&format!("[destinations.out]\nevents = [\"*\"]\n{}{options}", kafka.route()));
    project.ensue("check").await.success();
    project.ensue("migrate").await.success();
    project.publish("row.changed", "big", &json!("x".repeat(20_000)).to_string()).await;
    project.publish("row.changed", "a", "1.50").await;
    project.publish("row.deleted", "a", "null").await;
    let _worker = project.ensue("run").start();

    let records = kafka.records(3).await;
    assert!(records.iter().all(|record| record.key() == Some(b"a")));
    assert!(records[0].payload().unwrap().ends_with(b"\"data\":1.50}"));
    assert_eq!(Vec::from_iter(records.iter().map(|record| record.payload().is_some())), [true, true, false]);
    project.until_count("out", "failed", 1).await;
    assert_has(&project.ensue("failed --causes").await.success(), "too large");
}

#[tokio::test]
#[ignore = "runs with the other brokers: make test-servers"]
async fn plain_records_are_consumed_and_both_ends_outlast_an_outage() {
    let (kafka, project) = (Kafka::with_partitions(1).await, Project::sqlite());
    let route = kafka.route();
    let destination = format!(
        "[destinations.out]\nevents = [\"sent\"]\ntimeout = \"1s\"\nbackoff = \"100ms\"\nbody = \"data\"\n{route}"
    );
    project.configure(&format!(
        "[inbound.in]\ntype = \"plain\"\nstream = [\"absent\"]\nsequence = \"in\"\ntombstones = false\n{route}{destination}"
    ));
    let producer: FutureProducer = kafka.config().create().unwrap();
    for (key, payload) in [("k", Some("oops")), ("k", None), ("\0\0\0*", Some("6")), ("k", Some("7"))] {
        let record = FutureRecord { payload, ..FutureRecord::to(&kafka.topic).key(key) };
        producer.send(record, Duration::ZERO).await.unwrap();
    }
    let _worker = project.ensue("run").start();
    project.until_count("in", "done", 2).await;
    project.until_count("in", "failed", 1).await;

    kafka.mock.iter().for_each(|mock| mock.broker_down(1).unwrap());
    project.publish("sent", "s", "8").await;
    if let Some(mock) = &kafka.mock {
        for name in ["in", "out"] {
            until("it shows its trouble", async || project.observer(name).await["trouble"].is_string()).await;
        }
        mock.broker_up(1).unwrap();
    }
    project.until_count("in", "done", 3).await;
    let lines = project.ensue("export --sequence in").await.success();
    let events = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let events: Vec<_> =
        events.map(|event| json!([event["type"], event["subject"], event["data"]])).collect();
    assert_eq!(
        events,
        [json!(["plain", "0x0000002a", 6]), json!(["plain", "k", 7]), json!(["sent", "s", 8])]
    );
}

#[tokio::test]
async fn a_missing_topic_is_named_and_not_created() {
    let (kafka, project) = (Kafka::mocked(1), Project::sqlite());
    let misspelt = format!("{}s", kafka.topic);
    let route = kafka.route().replace(&kafka.topic, &misspelt);
    let cause =
        format!("Kafka has no topic `{misspelt}` that this user may see; did you mean `{}`?", kafka.topic);
    for section in ["[inbound.in]", "[destinations.out]\nevents = [\"*\"]\nbackoff = \"50ms\"\nretries = 100"]
    {
        project.configure(&format!("{section}\n{route}"));
        let outcome = project.ensue("check").await;
        assert_eq!(outcome.code, Some(1));
        assert_has(&(outcome.stdout + &outcome.stderr), &cause);
    }
    project.ensue("migrate").await.success();
    project.publish("sent", "s", "1").await;
    let _worker = project.ensue("run").start();
    until("it is missed", async || {
        project.observer("out").await["trouble"].to_string().contains("has no topic")
    })
    .await;

    // This fails if the topic is there.
    kafka.mock.as_ref().unwrap().create_topic(&misspelt, 1, 1).unwrap();
    project.until_count("out", "done", 1).await;
}
