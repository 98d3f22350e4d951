//! An idempotent producer that waits for all replicas.

use std::time::Duration;

use ensue_model::FailureClass;
use parking_lot::Mutex;
use rdkafka::{
    error::{KafkaError, RDKafkaErrorCode as Code},
    message::{Header, OwnedHeaders},
    producer::{FutureProducer, FutureRecord, Producer as _},
};

use super::{ATTRIBUTE_PREFIX, Cluster, Context};
use crate::{Failure, Outgoing, Transport, failure::Remedy, transport::Route};

pub(crate) struct Producer {
    cluster: Cluster,
    tombstones: bool,
    timeout: Duration,
    context: Context,
    /// Made on first use, since it starts threads.
    client: Mutex<Option<FutureProducer<Context>>>,
}

impl Producer {
    pub(crate) fn new(route: &Route, timeout: Duration) -> Result<Self, String> {
        let millis = timeout.as_millis().clamp(10, i32::MAX as u128).to_string();
        // A key waits for each of its messages, so lingering would only slow it. The partitioner is Java's, so
        // that other producers put a key in the same partition. The client's own limit on size is below an event's,
        // so it is left to the broker.
        let defaults = [
            ("linger.ms", "0"),
            ("partitioner", "murmur2_random"),
            ("message.timeout.ms", &*millis),
            ("message.max.bytes", "100000000"),
        ];
        let guarantees = [("enable.idempotence", "true"), ("acks", "all"), ("request.required.acks", "all")];
        let cluster = Cluster::new(route, &defaults, &guarantees)?;
        Ok(Self {
            cluster,
            tombstones: route.tombstones,
            timeout,
            context: Context::default(),
            client: Mutex::default(),
        })
    }

    /// After a fatal error a client takes no more messages, so it is replaced.
    fn client(&self) -> Result<FutureProducer<Context>, Failure> {
        let mut client = self.client.lock();
        if let Some(working) = client.as_ref().filter(|client| client.client().fatal_error().is_none()) {
            return Ok(working.clone());
        }
        let new =
            self.cluster.config.create_with_context(self.context.clone()).map_err(Failure::unreachable)?;
        Ok(FutureProducer::clone(client.insert(new)))
    }

    async fn produce(&self, message: &Outgoing<'_>) -> Result<(), Failure> {
        let attributes =
            message.attributes.iter().map(|(name, value)| (format!("{ATTRIBUTE_PREFIX}{name}"), value));
        let own = message.headers.iter().map(|(name, value)| (name.clone(), value));
        let headers = own.chain(attributes).chain([("content-type".to_owned(), &message.content_type)]);
        let headers = headers.fold(OwnedHeaders::new(), |all, (key, value)| {
            all.insert(Header { key: &key, value: Some(value) })
        });
        let record = || FutureRecord { key: message.key.as_deref(), ..FutureRecord::to(&self.cluster.topic) };

        self.append(record().payload(&message.body[..]).headers(headers)).await?;
        if self.tombstones && message.key.is_some() && message.event.meta.event_type().ends_with(".deleted") {
            self.append(record()).await?;
        }
        Ok(())
    }

    async fn append(&self, record: FutureRecord<'_, str, [u8]>) -> Result<(), Failure> {
        let Err((error, _)) = self.client()?.send(record, self.timeout).await else {
            *self.context.0.lock() = None;
            return Ok(());
        };
        let refused = |error: KafkaError| Failure::new(FailureClass::Refused, format!("Kafka: {error}"));
        Err(match error.rdkafka_error_code() {
            Some(
                Code::MessageSizeTooLarge
                | Code::InvalidMessageSize
                | Code::MessageBatchTooLarge
                | Code::InvalidRecord,
            ) => refused(error).with(Remedy::GiveUp),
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
