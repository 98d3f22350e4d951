//! Where messages go or come from: a URL, and the settings that only some transports have.

use std::{fs, path::PathBuf};

use secrecy::{ExposeSecret, SecretString};

use crate::error::Mistake;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scheme {
    Http,
    RabbitMq,
    Kafka,
}

#[derive(Default)]
pub(crate) struct Route {
    /// The URL is kept as a secret, since it may hold a password.
    pub(crate) url: SecretString,
    pub(crate) ca: Option<PathBuf>,
    pub(crate) method: Option<String>,
    /// The statuses that count as success besides 2xx, each for one method or for all.
    pub(crate) accepted: Vec<(Option<String>, u16)>,
    pub(crate) has_oauth2: bool,
    pub(crate) secrets: Vec<SecretString>,
    /// Texts to keep out of errors, besides those that are known to be secrets.
    pub(crate) redacted: Vec<SecretString>,
    pub(crate) queue: Option<String>,
    pub(crate) exchange: Option<String>,
    pub(crate) routing_key: Option<String>,
    pub(crate) topic: Option<String>,
    pub(crate) group: Option<String>,
    pub(crate) tombstones: bool,
    pub(crate) kafka_options: Vec<(String, SecretString)>,
}

impl Route {
    pub(crate) fn new(url: String) -> Self {
        Self { url: url.trim().into(), ..Self::default() }
    }

    pub(crate) fn scheme(&self) -> Result<Scheme, Mistake> {
        let name = self.url.expose_secret().split_once("://").map(|(name, _)| name.to_ascii_lowercase());
        let scheme = match name.as_deref() {
            Some("http" | "https") => Scheme::Http,
            Some("amqp" | "amqps") => Scheme::RabbitMq,
            Some("kafka" | "kafkas") => Scheme::Kafka,
            _ => {
                return Err(Mistake::new(
                    "url",
                    "its URL must start with http://, https://, amqp://, amqps://, kafka:// or kafkas://",
                ));
            }
        };
        self.check_for(Some(scheme)).map(|()| scheme)
    }

    /// Refuses any setting that this scheme's transport would ignore. `scheme` is `None` for a transport of the user's
    /// own.
    pub(crate) fn check_for(&self, scheme: Option<Scheme>) -> Result<(), Mistake> {
        if self.ca.is_some() && !self.has_tls() {
            return Err(Mistake::new(
                "ca",
                "it has a certificate authority, but no URL with TLS: https://, amqps:// or kafkas://",
            ));
        }
        let settings = [
            ("method", "a method", Scheme::Http, self.method.is_some()),
            ("accept", "statuses to accept", Scheme::Http, !self.accepted.is_empty()),
            ("oauth2", "OAuth2 credentials", Scheme::Http, self.has_oauth2),
            ("queue", "a queue", Scheme::RabbitMq, self.queue.is_some()),
            ("exchange", "an exchange", Scheme::RabbitMq, self.exchange.is_some()),
            ("routing_key", "a routing key", Scheme::RabbitMq, self.routing_key.is_some()),
            ("topic", "a topic", Scheme::Kafka, self.topic.is_some()),
            ("group", "a group", Scheme::Kafka, self.group.is_some()),
            ("tombstones", "tombstones", Scheme::Kafka, self.tombstones),
            ("options", "Kafka options", Scheme::Kafka, !self.kafka_options.is_empty()),
        ];
        match settings.into_iter().find(|(.., owner, is_set)| *is_set && Some(*owner) != scheme) {
            Some((setting, in_words, owner, _)) => {
                Err(Mistake::new(setting, format!("it has {in_words}, which only {} can use", owner.name())))
            }
            None => Ok(()),
        }
    }

    pub(crate) fn has_tls(&self) -> bool {
        self.url.expose_secret().split_once("://").is_some_and(|(scheme, _)| scheme.ends_with(['s', 'S']))
            || self.kafka_options.iter().any(|(name, _)| name == "security.protocol")
    }

    /// Reads the PEM text of the private certificate authority, if there is one.
    pub(crate) fn read_ca(&self) -> Result<Option<String>, Mistake> {
        let Some(path) = &self.ca else { return Ok(None) };
        let pem = fs::read_to_string(path).map_err(|error| error.to_string()).and_then(|pem| {
            let pem = pem.trim_start_matches('\u{feff}');
            match reqwest::Certificate::from_pem_bundle(pem.as_bytes()) {
                Ok(certificates) if !certificates.is_empty() => Ok(pem.to_owned()),
                _ => Err("it has no certificate in PEM form".to_owned()),
            }
        });
        pem.map(Some).map_err(|cause| {
            Mistake::new(
                "ca",
                format!("its certificate authority `{}` cannot be used: {cause}", path.display()),
            )
        })
    }
}

impl Scheme {
    fn name(self) -> &'static str {
        match self {
            Self::Http => "HTTP",
            Self::RabbitMq => "RabbitMQ",
            Self::Kafka => "Kafka",
        }
    }

    /// Returns the error for a scheme whose cargo feature this build lacks.
    #[cfg(not(all(feature = "kafka", feature = "rabbitmq")))]
    pub(crate) fn missing_feature_error(self) -> Mistake {
        let name = self.name();
        let cause = format!(
            "its URL needs a {name} client, which this build lacks; build with `--features {}`",
            name.to_lowercase()
        );
        Mistake::new("url", cause)
    }
}

/// Defines the setters that destinations and inbound sources share, for a builder with a `route` field.
macro_rules! route_setters {
    () => {
        /// Adds a secret for signatures. In the Standard Webhooks format, which is the default, it is Base64, with or
        /// without `whsec_` before it. Call this twice while you change over to a new secret.
        pub fn secret(mut self, secret: impl Into<String>) -> Self {
            self.route.secrets.push(secret.into().into());
            self
        }

        /// Also trusts the certificate authority in this PEM file.
        pub fn ca(mut self, file: impl Into<std::path::PathBuf>) -> Self {
            self.route.ca = Some(file.into());
            self
        }

        /// Sets the RabbitMQ queue or stream. If it does not exist, a durable queue is declared.
        pub fn queue(mut self, name: impl Into<String>) -> Self {
            self.route.queue = Some(name.into());
            self
        }

        /// Sets the Kafka topic.
        pub fn topic(mut self, name: impl Into<String>) -> Self {
            self.route.topic = Some(name.into());
            self
        }

        /// Sets a property of librdkafka, such as `sasl.mechanism` or `ssl.certificate.location`.
        pub fn kafka_option(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
            self.route.kafka_options.push((name.into(), value.into().into()));
            self
        }
    };
}

pub(crate) use route_setters;
