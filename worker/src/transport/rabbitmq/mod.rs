//! The RabbitMQ transport, which uses lapin. This file has what its publisher and its consumer share.

mod consumer;
mod frames;
mod publisher;
mod queue;
mod socket;
mod stream;

use std::time::Duration;

use ensue_model::FailureClass;
use lapin::{
    Connection, ErrorKind,
    options::QueueDeclareOptions,
    protocol::{AMQPErrorKind, AMQPSoftError},
    tcp::OwnedTLSConfig,
    types::{FieldTable, ShortString},
    uri::AMQPUri,
};
use secrecy::ExposeSecret;

use crate::{Failure, error::Mistake, route::Route};
pub(crate) use consumer::RabbitSource;
pub(crate) use publisher::Publisher;

/// The prefix of each attribute's header, in CloudEvents' binary mode.
const ATTRIBUTE_PREFIX: &str = "cloudEvents_";

struct Broker {
    uri: AMQPUri,
    ca: Option<String>,
    timeout: Duration,
}

impl Broker {
    fn new(route: &Route, timeout: Duration) -> Result<Self, Mistake> {
        let uri = route.url.expose_secret().parse::<AMQPUri>();
        let mut uri = uri.map_err(|_| {
            Mistake::new("url", "its URL is not valid; write it like amqp://user:password@host/vhost")
        })?;
        // Strictly, a URL that ends in a slash names a virtual host with an empty name, but nobody means that.
        if uri.vhost.is_empty() {
            uri.vhost = "/".to_owned();
        }
        Ok(Self { uri, ca: route.read_ca()?, timeout })
    }

    async fn connect(&self) -> Result<Connection, Failure> {
        let tls = OwnedTLSConfig { identity: None, cert_chain: self.ca.clone() };
        let connect = socket::connect(self.uri.clone(), tls);
        let cause = match tokio::time::timeout(self.timeout / 2, connect).await {
            Ok(Ok(connection)) => return Ok(connection),
            Ok(Err(error)) => describe(&error),
            Err(_) => format!("no answer within {:?}", self.timeout / 2),
        };
        let (host, port) = (&self.uri.authority.host, self.uri.authority.port);
        Err(Failure::unreachable(format!("cannot connect to RabbitMQ at {host}:{port}: {cause}")))
    }
}

/// Declares a durable queue if none has this name. An existing queue is left as it is, because its owner may have given
/// it arguments.
async fn declare_if_missing(connection: &Connection, queue: &ShortString) -> lapin::Result<()> {
    let declare = async |options| {
        connection
            .create_channel()
            .await?
            .queue_declare(queue.clone(), options, FieldTable::default())
            .await
            .map(drop)
    };
    match declare(QueueDeclareOptions { passive: true, ..QueueDeclareOptions::default() }).await {
        Err(error) if soft_error(&error) == Some(&AMQPSoftError::NOTFOUND) => {
            declare(QueueDeclareOptions::durable()).await
        }
        outcome => outcome,
    }
}

fn name(setting: &'static str, text: &str) -> Result<ShortString, Mistake> {
    let name = ShortString::try_new(text).ok().filter(|_| !text.is_empty());
    name.ok_or_else(|| Mistake::new(setting, format!("its {setting} must have a name of 1 to 255 bytes")))
}

/// Turns lapin's error into a failure. A soft error closes only its channel, and is the broker's answer to what was
/// sent there, so it counts as a refusal.
fn failure(error: lapin::Error) -> Failure {
    let text = format!("RabbitMQ: {}", describe(&error));
    match soft_error(&error) {
        // A retry cannot fix these errors. A message that is too large gets one of them, for example.
        Some(AMQPSoftError::PRECONDITIONFAILED | AMQPSoftError::CONTENTTOOLARGE) => {
            Failure::new(FailureClass::Refused, text).with(crate::error::failure::Reaction::GiveUp)
        }
        Some(_) => Failure::new(FailureClass::Refused, text),
        None => Failure::new(FailureClass::Network, text),
    }
}

fn soft_error(error: &lapin::Error) -> Option<&AMQPSoftError> {
    match error.kind() {
        ErrorKind::ProtocolError(error) if let AMQPErrorKind::Soft(soft) = error.kind() => Some(soft),
        _ => None,
    }
}

fn describe(error: &lapin::Error) -> String {
    match error.kind() {
        ErrorKind::ProtocolError(error) => error.get_message().to_string(),
        _ => error.to_string(),
    }
}
