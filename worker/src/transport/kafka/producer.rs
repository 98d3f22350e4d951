//! Sends a destination's messages to Kafka, with an idempotent producer that waits for all replicas.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use ensue_model::FailureClass;
use parking_lot::Mutex;
use rdkafka::{
    error::{KafkaError, RDKafkaErrorCode as Code},
    producer::{FutureProducer, FutureRecord, Producer as _},
};

use super::{ClientCallbacks, Cluster, record};
use crate::{
    Failure,
    error::{Mistake, failure::Reaction},
    http::signature::Keys,
    route::Route,
    transport::{Outgoing, Transport},
};

pub(crate) struct Producer {
    cluster: Cluster,
    /// Whether a tombstone follows each event whose type ends in `.deleted`.
    tombstones: bool,
    /// The keys that sign tombstones. Other records are already signed when they reach the transport.
    keys: Keys,
    has_found_topic: AtomicBool,
    timeout: Duration,
    context: ClientCallbacks,
    /// The client, which is made on first use because it starts threads.
    client: Mutex<Option<FutureProducer<ClientCallbacks>>>,
}

impl Producer {
    pub(crate) fn new(route: &Route, timeout: Duration) -> Result<Self, Mistake> {
        let millis = timeout.as_millis().clamp(10, i32::MAX as u128).to_string();
        // A key's next message waits until the last one is delivered, so lingering would only slow it. The partitioner
        // is that of Java's client, so that other producers put a key in the same partition. The client's default limit
        // on size is below an event's, so it is raised, and the broker decides.
        let defaults = [
            ("linger.ms", "0"),
            ("partitioner", "murmur2_random"),
            ("message.timeout.ms", &*millis),
            ("message.max.bytes", "100000000"),
        ];
        let guarantees =
            [("enable.idempotence", "true"), ("acks", "all"), ("delivery.report.only.error", "false")];
        let cluster = Cluster::new(route, &defaults, &guarantees)?;
        Ok(Self {
            cluster,
            tombstones: route.tombstones,
            keys: Keys::new(&route.secrets)?,
            has_found_topic: false.into(),
            timeout,
            context: ClientCallbacks::default(),
            client: Mutex::default(),
        })
    }

    /// Returns the client. After a fatal error a client takes no more messages, so it is replaced.
    fn client(&self) -> Result<FutureProducer<ClientCallbacks>, Failure> {
        let mut client = self.client.lock();
        if let Some(working) = client.as_ref().filter(|client| client.client().fatal_error().is_none()) {
            return Ok(working.clone());
        }
        let new =
            self.cluster.config.create_with_context(self.context.clone()).map_err(Failure::unreachable)?;
        Ok(FutureProducer::clone(client.insert(new)))
    }

    /// Checks that the topic exists, unless that is already known. A record for a missing topic would only time out,
    /// with no mention of the cause.
    async fn find_topic(&self) -> Result<(), Failure> {
        if !self.has_found_topic.load(Ordering::Relaxed) {
            let (cluster, client, context) = (self.cluster.clone(), self.client()?, self.context.clone());
            let timeout = self.timeout;
            let find =
                move || cluster.find_topic(client.client(), timeout, |error| context.unreachable(error));
            tokio::task::spawn_blocking(find).await??;
            self.has_found_topic.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    async fn produce(&self, message: &Outgoing<'_>) -> Result<(), Failure> {
        self.find_topic().await?;
        let record = || FutureRecord { key: message.key.as_deref(), ..FutureRecord::to(&self.cluster.topic) };

        self.append(record().payload(&message.body[..]).headers(record::headers(message))).await?;
        if self.tombstones && message.key.is_some() && message.event.meta.event_type().ends_with(".deleted") {
            self.append(record().headers(record::tombstone_headers(message, &self.keys))).await?;
        }
        Ok(())
    }

    async fn append(&self, record: FutureRecord<'_, str, [u8]>) -> Result<(), Failure> {
        let Err((error, _)) = self.client()?.send(record, self.timeout).await else {
            *self.context.0.lock() = None;
            return Ok(());
        };
        if matches!(
            error.rdkafka_error_code(),
            Some(Code::MessageTimedOut | Code::UnknownTopic | Code::UnknownTopicOrPartition)
        ) {
            self.has_found_topic.store(false, Ordering::Relaxed);
        }
        let refused = |error: KafkaError| Failure::new(FailureClass::Refused, format!("Kafka: {error}"));
        Err(match error.rdkafka_error_code() {
            Some(
                Code::MessageSizeTooLarge
                | Code::InvalidMessageSize
                | Code::MessageBatchTooLarge
                | Code::InvalidRecord,
            ) => refused(error).with(Reaction::GiveUp),
            Some(Code::UnknownTopic | Code::UnknownTopicOrPartition) => self.cluster.missing_topic(None),
            Some(Code::MessageTimedOut) if self.context.0.lock().is_some() => self.context.unreachable(error),
            Some(Code::MessageTimedOut) => Failure::timeout(self.timeout),
            _ => refused(error),
        })
    }
}

impl Transport for Producer {
    async fn send(&self, batch: &[Outgoing<'_>]) -> Result<(), Failure> {
        for message in batch {
            self.produce(message).await?;
        }
        Ok(())
    }

    async fn check(&self) -> Result<(), Failure> {
        self.cluster.probe(self.timeout.min(Duration::from_secs(5))).await
    }
}
