//! Kafka, on librdkafka.

mod consumer;
mod producer;

use std::{sync::Arc, time::Duration};

pub(crate) use consumer::Topic;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
pub(crate) use producer::Producer;
use rdkafka::{
    ClientConfig, ClientContext,
    config::RDKafkaLogLevel,
    consumer::{BaseConsumer, Consumer, ConsumerContext},
    error::KafkaError,
};
use secrecy::ExposeSecret;

use super::Route;
use crate::Failure;

/// Before each attribute's name, in CloudEvents' binary mode.
const ATTRIBUTE_PREFIX: &str = "ce_";

/// The settings that reach the brokers, and the topic there.
#[derive(Clone)]
struct Cluster {
    config: ClientConfig,
    topic: String,
}

impl Cluster {
    /// The user's options may replace the `defaults`. Nothing may replace the `guarantees`.
    fn new(route: &Route, defaults: &[(&str, &str)], guarantees: &[(&str, &str)]) -> Result<Self, String> {
        let topic = route.topic.clone().ok_or("Kafka needs a topic")?;
        if !(1..=249).contains(&topic.len())
            || !topic.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        {
            return Err(
                "its topic must be 1 to 249 letters, digits, dots, hyphens and underscores".to_owned()
            );
        }
        let mut config = from_url(route.url.expose_secret())?;
        if let Some(pem) = route.read_ca()? {
            config.set("ssl.ca.pem", pem);
        }
        for (name, value) in defaults.iter().chain(guarantees) {
            config.set(*name, *value);
        }
        for (name, value) in &route.kafka_options {
            if guarantees.iter().any(|(fixed, _)| fixed == name) {
                return Err(format!(
                    "its Kafka options have `{name}`, which Ensue sets so that nothing is lost"
                ));
            }
            config.set(name, value.expose_secret());
        }
        // The client's own message repeats the value.
        match config.create_native_config() {
            Err(KafkaError::ClientConfig(_, _, name, _)) => {
                Err(format!("its Kafka options have `{name}`, which is unknown or has a wrong value"))
            }
            _ => Ok(Self { config, topic }),
        }
    }

    /// Asks for the names of all topics, since asking for one may create it.
    async fn probe(&self, timeout: Duration) -> Result<(), Failure> {
        let (mut config, context) = (self.config.clone(), Context::default());
        config.remove("group.id");
        let ask = move || {
            let client: BaseConsumer<_> =
                config.create_with_context(context.clone()).map_err(Failure::unreachable)?;
            client.fetch_metadata(None, timeout).map(drop).map_err(|error| {
                while client.poll(Duration::from_millis(10)).is_some() && context.0.lock().is_none() {}
                context.unreachable(error)
            })
        };
        tokio::task::spawn_blocking(ask).await?
    }
}

/// `kafka://user:password@one:9092,two:9092`, which has too many hosts for a URL parser.
fn from_url(url: &str) -> Result<ClientConfig, String> {
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let (login, hosts) = rest.rsplit_once('@').map_or((None, rest), |(login, hosts)| (Some(login), hosts));
    let hosts = hosts.trim_end_matches('/');
    if hosts.is_empty() || hosts.contains(['/', '?', '#']) {
        return Err(
            "its URL is not valid; write it like kafka://host:9092, and give the topic apart".to_owned()
        );
    }
    let mut config = ClientConfig::new();
    let protocol = if scheme.eq_ignore_ascii_case("kafkas") { "ssl" } else { "plaintext" };
    config.set("bootstrap.servers", hosts).set("client.id", "ensue").set("security.protocol", protocol);
    if let Some(login) = login {
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        config
            .set("security.protocol", format!("sasl_{protocol}"))
            .set("sasl.mechanism", "PLAIN")
            .set("sasl.username", percent_decode_str(user).decode_utf8_lossy())
            .set("sasl.password", percent_decode_str(password).decode_utf8_lossy());
    }
    Ok(config)
}

/// Keeps the client's last word on its connections: a message's own error says only that time ran out.
#[derive(Clone, Default)]
struct Context(Arc<Mutex<Option<String>>>);

impl Context {
    fn unreachable(&self, error: KafkaError) -> Failure {
        let reason = self.0.lock().clone().unwrap_or_else(|| error.to_string());
        Failure::unreachable(format!("cannot reach Kafka: {reason}"))
    }
}

impl ClientContext for Context {
    fn log(&self, _: RDKafkaLogLevel, _facility: &str, message: &str) {
        tracing::debug!("{message}");
    }

    fn error(&self, _: KafkaError, reason: &str) {
        if !reason.contains("brokers are down") {
            // Without the timing that ends it, so that one cause reads as one.
            *self.0.lock() = reason.split(" (after ").next().map(str::to_owned);
        }
    }
}

impl ConsumerContext for Context {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gives_the_brokers_tls_and_sasl() {
        let settings = |url| {
            let config = from_url(url).unwrap();
            ["bootstrap.servers", "security.protocol", "sasl.password"]
                .map(|name| config.get(name).unwrap_or("").to_owned())
        };
        assert_eq!(settings("kafka://a:9092/"), ["a:9092", "plaintext", ""]);
        assert_eq!(settings("kafkas://me:p%2F@ss@a:1,b:2"), ["a:1,b:2", "sasl_ssl", "p/@ss"]);
    }
}
