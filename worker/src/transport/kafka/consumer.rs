//! Reads a Kafka topic for an inbound source, as a member of a consumer group.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use rdkafka::{
    Message, Offset, TopicPartitionList,
    config::RDKafkaLogLevel,
    consumer::{CommitMode, Consumer, StreamConsumer},
    error::KafkaError,
};

use super::{
    Cluster, record,
    resets::{self, ResetListener, Resets},
};
use crate::{
    Failure,
    error::Mistake,
    route::Route,
    transport::{BrokerSource, Item, StreamOffset, Subscription},
};

pub(crate) struct Topic {
    cluster: Cluster,
}

struct TopicSubscription {
    /// The client. It is `None` only while the subscription is being dropped.
    consumer: Option<Arc<StreamConsumer<ResetListener>>>,
    topic: String,
    takes_tombstones: bool,
    resets: Resets,
    /// For each partition, the offset after the last record that was taken.
    offsets: HashMap<i32, i64>,
}

impl Topic {
    pub(crate) fn new(route: &Route, name: &str) -> Result<Self, Mistake> {
        let group = route.group.clone().unwrap_or_else(|| format!("ensue-{name}"));
        let defaults = [
            ("group.id", &*group),
            ("auto.offset.reset", "earliest"),
            // This is how long a consumer that has died keeps its partitions.
            ("session.timeout.ms", "10000"),
            ("queued.max.messages.kbytes", "8192"),
            ("fetch.queue.backoff.ms", "10"),
        ];
        let guarantees = [("enable.auto.commit", "false"), ("enable.partition.eof", "false")];
        let mut cluster = Cluster::new(route, &defaults, &guarantees)?;
        // The client reports that it has reset an offset only in a warning, so warnings must be logged.
        if (cluster.config.log_level as u8) < RDKafkaLogLevel::Warning as u8 {
            cluster.config.set_log_level(RDKafkaLogLevel::Warning);
        }
        Ok(Self { cluster })
    }

    async fn join(&self, takes_tombstones: bool) -> Result<Box<dyn Subscription>, Failure> {
        // A new consumer would succeed even if no broker answered, and that would clear the lane's trouble. The probe
        // fails in that case.
        self.probe().await?;
        let (Cluster { config, topic, .. }, (listener, resets)) = (&self.cluster, resets::channel());
        let consumer: StreamConsumer<_> = config.create_with_context(listener)?;
        consumer.subscribe(&[topic])?;
        Ok(Box::new(TopicSubscription {
            consumer: Some(Arc::new(consumer)),
            topic: topic.clone(),
            takes_tombstones,
            resets,
            offsets: HashMap::new(),
        }))
    }
}

impl BrokerSource for Topic {
    fn subscribe(
        &self,
        _: Vec<StreamOffset>,
        takes_tombstones: bool,
    ) -> BoxFuture<'_, Result<Box<dyn Subscription>, Failure>> {
        self.join(takes_tombstones).boxed()
    }

    fn probe(&self) -> BoxFuture<'_, Result<(), Failure>> {
        self.cluster.probe(Duration::from_secs(5)).boxed()
    }
}

impl Subscription for TopicSubscription {
    fn next(&mut self) -> BoxFuture<'_, Result<Option<Item>, Failure>> {
        Box::pin(async {
            let consumer = self.consumer.as_ref().ok_or("closed")?;
            loop {
                // This yields now and then, so that a long run of skipped tombstones does not block the thread.
                tokio::task::consume_budget().await;
                let received = tokio::select! {
                    biased;
                    gap = self.resets.next(consumer, &self.topic) => return Ok(Some(Item::Gap(gap?))),
                    received = consumer.recv() => received,
                };
                let record = match received {
                    Ok(record) => record,
                    // The client fixes one broken connection by itself.
                    Err(error) if is_broken_connection(&error) => continue,
                    Err(error) => return Err(format!("Kafka: {error}").into()),
                };
                self.offsets.insert(record.partition(), record.offset() + 1);
                if let Some(message) = record::incoming(&record, self.takes_tombstones) {
                    return Ok(Some(Item::Message(message)));
                }
            }
        })
    }

    fn acknowledge(&mut self) -> BoxFuture<'_, Result<(), Failure>> {
        Box::pin(async {
            // Until a reset is in the journal, the group must keep its old offset, so that the next consumer would find
            // the same gap.
            if self.resets.are_pending() {
                return Ok(());
            }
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

impl Drop for TopicSubscription {
    /// Leaving the group blocks until the broker has answered, so the client is dropped on a thread of its own.
    fn drop(&mut self) {
        let consumer = self.consumer.take();
        std::thread::spawn(move || drop(consumer));
    }
}

fn is_broken_connection(error: &KafkaError) -> bool {
    error.rdkafka_error_code() == Some(rdkafka::error::RDKafkaErrorCode::BrokerTransportFailure)
}
