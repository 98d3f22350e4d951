//! The Kafka transport, which uses librdkafka. This file has what its producer and its consumer share.

mod consumer;
mod options;
mod producer;
mod record;
mod resets;

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use rdkafka::{
    ClientConfig, ClientContext,
    client::Client,
    config::RDKafkaLogLevel,
    consumer::{BaseConsumer, Consumer, ConsumerContext},
    error::KafkaError,
};

use crate::{Failure, error::Mistake, names::nearest, route::Route};
pub(crate) use consumer::Topic;
pub(crate) use producer::Producer;

/// The prefix of each attribute's header, in CloudEvents' binary mode.
const ATTRIBUTE_PREFIX: &str = "ce_";
const CREATE_TOPICS: &str = "allow.auto.create.topics";

/// The settings with which a client connects to the brokers, and the topic that it uses there.
#[derive(Clone)]
struct Cluster {
    config: ClientConfig,
    topic: String,
    /// Whether the user's options let the broker create the topic.
    may_create: bool,
}

impl Cluster {
    /// The user's options may replace the `defaults`. Nothing may replace the `guarantees`.
    fn new(route: &Route, defaults: &[(&str, &str)], guarantees: &[(&str, &str)]) -> Result<Self, Mistake> {
        let topic = route.topic.clone().ok_or_else(|| Mistake::new("topic", "Kafka needs a topic"))?;
        if !(1..=249).contains(&topic.len())
            || !topic.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        {
            return Err(Mistake::new(
                "topic",
                "its topic must be 1 to 249 letters, digits, dots, hyphens and underscores",
            ));
        }
        // By default, a producer has the broker create any topic that it names.
        let config = options::config(route, &[&[(CREATE_TOPICS, "false")], defaults].concat(), guarantees)?;
        let native = config.create_native_config();
        let may_create =
            native.and_then(|native| native.get(CREATE_TOPICS)).is_ok_and(|value| value == "true");
        Ok(Self { config, topic, may_create })
    }

    async fn probe(&self, timeout: Duration) -> Result<(), Failure> {
        let (mut cluster, context) = (self.clone(), ClientCallbacks::default());
        cluster.config.remove("group.id");
        let ask = move || {
            let client: BaseConsumer<_> =
                cluster.config.create_with_context(context.clone()).map_err(Failure::unreachable)?;
            cluster.find_topic(client.client(), timeout, |error| {
                // The client passes its errors to the callbacks only while it is polled.
                while client.poll(Duration::from_millis(10)).is_some() && context.0.lock().is_none() {}
                context.unreachable(error)
            })
        };
        tokio::task::spawn_blocking(ask).await?
    }

    /// Checks that the topic exists or may be created, and blocks the thread meanwhile. It asks for the names of all
    /// topics, because asking for one topic may create it.
    fn find_topic(
        &self,
        client: &Client<impl ClientContext>,
        timeout: Duration,
        explain: impl FnOnce(KafkaError) -> Failure,
    ) -> Result<(), Failure> {
        let metadata = client.fetch_metadata(None, timeout).map_err(explain)?;
        let names = || metadata.topics().iter().map(|topic| topic.name());
        if self.may_create || names().any(|name| name == self.topic) {
            return Ok(());
        }
        Err(self.missing_topic(nearest(&self.topic, names())))
    }

    /// Returns the failure for a topic that does not exist. No message is at fault, so it counts as a broker that
    /// cannot be reached.
    fn missing_topic(&self, nearest: Option<&str>) -> Failure {
        let advice = nearest.map_or("create it first".to_owned(), |name| format!("did you mean `{name}`?"));
        Failure::unreachable(format!("Kafka has no topic `{}` that this user may see; {advice}", self.topic))
    }
}

/// Keeps the client's latest connection error, because a message's own error says only that its time ran out.
#[derive(Clone, Default)]
struct ClientCallbacks(Arc<Mutex<Option<String>>>);

impl ClientCallbacks {
    fn unreachable(&self, error: KafkaError) -> Failure {
        let reason = self.0.lock().clone().unwrap_or_else(|| error.to_string());
        Failure::unreachable(format!("cannot reach Kafka: {reason}"))
    }
}

impl ClientContext for ClientCallbacks {
    fn log(&self, _: RDKafkaLogLevel, _facility: &str, message: &str) {
        tracing::debug!("{message}");
    }

    fn error(&self, _: KafkaError, reason: &str) {
        if !reason.contains("brokers are down") {
            // The timing at the end of the text is cut off, so that the same cause always reads the same.
            *self.0.lock() = reason.split(" (after ").next().map(str::to_owned);
        }
    }
}

impl ConsumerContext for ClientCallbacks {}
