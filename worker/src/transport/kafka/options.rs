//! Builds a Kafka client's properties from the URL, Ensue's own settings and the user's options.

use percent_encoding::percent_decode_str;
use rdkafka::{ClientConfig, error::KafkaError};
use secrecy::ExposeSecret;

use crate::{error::Mistake, route::Route};

/// Each alias that librdkafka accepts, with the property that it stands for. A client is given its properties in no
/// fixed order, so it must never get one property under two names.
const ALIASES: [(&str, &str); 12] = [
    ("acks", "request.required.acks"),
    ("bootstrap.servers", "metadata.broker.list"),
    ("compression.type", "compression.codec"),
    ("delivery.timeout.ms", "message.timeout.ms"),
    ("enable.auto.commit", "auto.commit.enable"),
    ("linger.ms", "queue.buffering.max.ms"),
    ("max.in.flight", "max.in.flight.requests.per.connection"),
    ("max.partition.fetch.bytes", "fetch.message.max.bytes"),
    ("retries", "message.send.max.retries"),
    ("sasl.mechanism", "sasl.mechanisms"),
    ("sasl.oauthbearer.client.credentials.client.id", "sasl.oauthbearer.client.id"),
    ("sasl.oauthbearer.client.credentials.client.secret", "sasl.oauthbearer.client.secret"),
];

/// The user's options may replace the `defaults`. Nothing may replace the `guarantees`.
pub(super) fn config(
    route: &Route,
    defaults: &[(&str, &str)],
    guarantees: &[(&str, &str)],
) -> Result<ClientConfig, Mistake> {
    let mut config = from_url(route.url.expose_secret()).map_err(|cause| Mistake::new("url", cause))?;
    if let Some(pem) = route.read_ca()? {
        config.set("ssl.ca.pem", pem);
    }
    for (name, value) in defaults.iter().chain(guarantees) {
        config.set(*name, *value);
    }
    for (name, value) in &route.kafka_options {
        let is_same = |other: &str| property(other) == property(name);
        if guarantees.iter().any(|(fixed, _)| is_same(fixed)) {
            return Err(Mistake::new(
                "options",
                format!("its Kafka options have `{name}`, which Ensue sets so that nothing is lost"),
            ));
        }
        let conflict = route.kafka_options.iter().find(|(other, other_value)| {
            other != name && is_same(other) && other_value.expose_secret() != value.expose_secret()
        });
        if let Some((other, _)) = conflict {
            return Err(Mistake::new(
                "options",
                format!("its Kafka options have `{name}` and `{other}`, which are one property; remove one"),
            ));
        }
        let replaced = config.config_map().into_keys().find(|other| is_same(other)).map(str::to_owned);
        if let Some(replaced) = replaced {
            config.remove(&replaced);
        }
        config.set(name, value.expose_secret());
    }
    // The client's own message is not shown, because it repeats the value, which may be a secret.
    match config.create_native_config() {
        Err(KafkaError::ClientConfig(_, _, name, _)) => Err(Mistake::new(
            "options",
            format!("its Kafka options have `{name}`, which is unknown or has a wrong value"),
        )),
        _ => Ok(config),
    }
}

/// Returns the property that a name stands for. Any property of a topic may also be written with `topic.` before it.
fn property(name: &str) -> &str {
    let name = name.strip_prefix("topic.").unwrap_or(name);
    ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, property)| property)
}

/// Reads a URL like `kafka://user:password@one:9092,two:9092`. A URL parser cannot, because it allows only one host.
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

    fn with_options(options: &[(&str, &str)]) -> Result<ClientConfig, Mistake> {
        let mut route = Route::new("kafka://me:secret@a:1".to_owned());
        route.kafka_options.extend(options.iter().map(|(name, value)| ((*name).to_owned(), (*value).into())));
        let defaults =
            [("linger.ms", "0"), ("message.timeout.ms", "1000"), ("auto.offset.reset", "earliest")];
        config(&route, &defaults, &[("acks", "all"), ("enable.auto.commit", "false")])
    }

    #[test]
    fn an_option_replaces_a_default_under_any_of_its_names() {
        for (name, default, value) in [
            ("sasl.mechanisms", "sasl.mechanism", "SCRAM-SHA-512"),
            ("metadata.broker.list", "bootstrap.servers", "b:2"),
            ("queue.buffering.max.ms", "linger.ms", "7"),
            ("topic.delivery.timeout.ms", "message.timeout.ms", "7"),
            ("topic.auto.offset.reset", "auto.offset.reset", "largest"),
        ] {
            let config = with_options(&[(name, value)]).unwrap();
            assert_eq!(config.get(default), None);
            assert_eq!(config.create_native_config().unwrap().get(default).unwrap(), value);
        }
    }

    #[test]
    fn a_guarantee_is_refused_under_any_of_its_names_and_so_are_two_values_for_one_property() {
        for name in ["topic.acks", "request.required.acks", "auto.commit.enable", "topic.enable.auto.commit"]
        {
            assert!(with_options(&[(name, "1")]).unwrap_err().cause.contains("which Ensue sets"), "{name}");
        }
        let twice = with_options(&[("retries", "1"), ("message.send.max.retries", "2")]);
        assert!(twice.unwrap_err().cause.contains("which are one property"));
    }
}
