//! A topic as an inbound source, read as a consumer group.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use rdkafka::{
    Message, Offset, TopicPartitionList,
    consumer::{CommitMode, Consumer, StreamConsumer},
    error::KafkaError,
    message::{BorrowedMessage, Headers},
};

use super::{ATTRIBUTE_PREFIX, Cluster, Context};
use crate::{
    Failure,
    inbound::{Incoming, Source, Subscription},
    transport::Route,
};

pub(crate) struct Topic(Cluster);

struct Subscribed {
    /// There until it is dropped.
    consumer: Option<Arc<StreamConsumer<Context>>>,
    topic: String,
    /// By partition, the offset after the last record taken.
    offsets: HashMap<i32, i64>,
}

impl Topic {
    pub(crate) fn new(route: &Route, name: &str) -> Result<Self, String> {
        let group = route.group.clone().unwrap_or_else(|| format!("ensue-{name}"));
        let defaults = [
            ("group.id", &*group),
            ("auto.offset.reset", "earliest"),
            // How long a consumer that has died keeps its partitions.
            ("session.timeout.ms", "10000"),
            ("queued.max.messages.kbytes", "8192"),
            ("fetch.queue.backoff.ms", "10"),
        ];
        Cluster::new(route, &defaults, &[("enable.auto.commit", "false")]).map(Self)
    }

    async fn join(&self) -> Result<Box<dyn Subscription>, Failure> {
        // So that trouble stays on show while no broker answers.
        self.probe().await?;
        let Cluster { config, topic } = &self.0;
        let consumer: StreamConsumer<_> = config.create_with_context(Context::default())?;
        consumer.subscribe(&[topic])?;
        Ok(Box::new(Subscribed {
            consumer: Some(Arc::new(consumer)),
            topic: topic.clone(),
            offsets: HashMap::new(),
        }))
    }
}

impl Source for Topic {
    fn subscribe(&self) -> BoxFuture<'_, Result<Box<dyn Subscription>, Failure>> {
        self.join().boxed()
    }

    fn probe(&self) -> BoxFuture<'_, Result<(), Failure>> {
        self.0.probe(Duration::from_secs(5)).boxed()
    }
}

impl Subscription for Subscribed {
    fn next(&mut self) -> BoxFuture<'_, Result<Option<Incoming>, Failure>> {
        Box::pin(async {
            let record = match self.consumer.as_ref().ok_or("closed")?.recv().await {
                Ok(record) => record,
                // The client mends one broken connection by itself.
                Err(error) if is_one_broker(&error) => return Ok(None),
                Err(error) => return Err(format!("Kafka: {error}").into()),
            };
            self.offsets.insert(record.partition(), record.offset() + 1);
            Ok(incoming(&record))
        })
    }

    fn acknowledge(&mut self) -> BoxFuture<'_, Result<(), Failure>> {
        Box::pin(async {
            let mut offsets = TopicPartitionList::new();
            for (partition, offset) in self.offsets.drain() {
                offsets.add_partition_offset(&self.topic, partition, Offset::Offset(offset))?;
            }
            let consumer = self.consumer.clone().ok_or("closed")?;
            if offsets.count() > 0 {
                tokio::task::spawn_blocking(move || consumer.commit(&offsets, CommitMode::Sync)).await??;
            }
            Ok(())
        })
    }
}

impl Drop for Subscribed {
    /// Leaving the group blocks until the broker has answered, so the client is dropped on a thread of its own.
    fn drop(&mut self) {
        let consumer = self.consumer.take();
        std::thread::spawn(move || drop(consumer));
    }
}

fn is_one_broker(error: &KafkaError) -> bool {
    error.rdkafka_error_code() == Some(rdkafka::error::RDKafkaErrorCode::BrokerTransportFailure)
}

/// A key that is not plain text, such as Java's form of an integer, is written in hex.
fn stream_of(key: &[u8]) -> String {
    match str::from_utf8(key) {
        Ok(text) if !text.contains(char::is_control) => text.to_owned(),
        _ => key.iter().fold("0x".to_owned(), |hex, byte| format!("{hex}{byte:02x}")),
    }
}

/// A tombstone is none, since it is only there for compaction.
fn incoming(record: &BorrowedMessage<'_>) -> Option<Incoming> {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    // The client panics on a name that is not UTF-8. Such a header means nothing to Ensue.
    let headers = record.headers().into_iter().flat_map(|all| {
        (0..all.count()).filter_map(|index| Failure::catch(|| Ok(all.try_get(index))).ok().flatten())
    });
    let headers = headers.filter_map(|header| {
        let attribute = header.key.strip_prefix(ATTRIBUTE_PREFIX);
        Some((attribute.map_or(header.key.to_owned(), |name| format!("ce-{name}")), text(header.value?)))
    });
    let place = format!(
        "{}-{}-{}-{}",
        record.topic(),
        record.partition(),
        record.offset(),
        record.timestamp().to_millis().unwrap_or(0)
    );
    let own = [
        Some(("idempotency-key".to_owned(), place)),
        record.key().map(|key| (Incoming::KEY.to_owned(), stream_of(key))),
    ];
    let incoming = Incoming::new(
        headers.chain(own.into_iter().flatten()),
        record.payload().unwrap_or_default().to_vec(),
    );
    (record.payload().is_some() || incoming.is_binary()).then_some(incoming)
}
