//! Inbound sources, which append other services' messages to the log. This file has their public builder.

mod admitted;
mod batch;
mod compression;
mod consuming;
mod feature;
mod guard;
mod inbox;
pub(crate) mod queries;
mod reading;
mod refusal_counts;
mod rejected;
mod source;

use std::sync::Arc;

use ensue_model::Kind;
use secrecy::{ExposeSecret, SecretString};

use self::{guard::Guard, reading::PlainJson, source::InboundSource};
use crate::{
    Result, Start,
    error::Mistake,
    filter::Filter,
    http::signature::Keys,
    key,
    names::{DEFAULT_SEQUENCE, check_name, check_text},
    route::{Route, Scheme, route_setters},
    rule::{Rule, Rules, rule_setters},
    runtime::{Observer, Options, ProgramCode},
    transport::BrokerSource,
};
pub(crate) use feature::InboundSources;
pub use inbox::{Inbox, Refusal};

/// A source of other services' messages: an HTTP route, a RabbitMQ queue or stream, or a Kafka topic. Ensue
/// acknowledges a message only when it is in the log, and drops a repeat.
///
/// ```
/// # use ensue::Inbound;
/// let payments = Inbound::http("payments").secret("whsec_ZW5zdWU=");
/// let orders = Inbound::broker("orders", "amqp://rabbit.lan").queue("orders");
/// ```
#[must_use]
pub struct Inbound {
    name: String,
    route: Route,
    tokens: Vec<SecretString>,
    unsigned: bool,
    sequence: String,
    event_type: Option<String>,
    stream: Vec<String>,
    rules: Vec<Rule>,
    takes_tombstones: bool,
}

/// Where an inbound source's messages come from, with what it checks their senders by.
enum Origin {
    Http(Guard),
    #[cfg_attr(not(any(feature = "kafka", feature = "rabbitmq")), expect(dead_code))]
    Broker(Box<dyn BrokerSource>, Keys),
}

impl Inbound {
    /// Makes a source that takes messages at `POST /inbound/<name>`. The source needs a secret or a token, or must be
    /// marked [`unsigned`](Self::unsigned).
    pub fn http(name: impl Into<String>) -> Self {
        Self::broker(name, "")
    }

    /// Makes a source that consumes from the broker at this URL. The URL is written as for a
    /// [`Destination`](crate::Destination).
    pub fn broker(name: impl Into<String>, url: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            route: Route::new(url.into()),
            tokens: Vec::new(),
            unsigned: false,
            sequence: DEFAULT_SEQUENCE.to_owned(),
            event_type: None,
            stream: Vec::new(),
            rules: Vec::new(),
            takes_tombstones: true,
        }
    }

    /// Accepts requests with `Authorization: Bearer <token>`. To change over to a new token, call this twice, with the
    /// old token and the new one.
    pub fn token(mut self, token: impl Into<String>) -> Self {
        self.tokens.push(token.into().trim().into());
        self
    }

    /// Accepts requests from anyone who can connect.
    pub fn unsigned(self, unsigned: bool) -> Self {
        Self { unsigned, ..self }
    }

    /// Appends to this sequence in place of `main`.
    pub fn sequence(self, name: impl Into<String>) -> Self {
        Self { sequence: name.into(), ..self }
    }

    /// Also takes plain JSON, as the data of an event of this type.
    pub fn plain_json(self, event_type: impl Into<String>) -> Self {
        Self { event_type: Some(event_type.into()), ..self }
    }

    /// Sets the fields of plain JSON that make the event's stream, such as `order.id`.
    pub fn stream_fields(self, fields: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { stream: fields.into_iter().map(Into::into).collect(), ..self }
    }

    /// Sets the Kafka consumer group. The default is `ensue-<name>`.
    pub fn group(mut self, name: impl Into<String>) -> Self {
        self.route.group = Some(name.into());
        self
    }

    /// Sets whether a Kafka record with no value becomes an event of the type `<name>.deleted`. It does by default.
    pub fn tombstones(mut self, tombstones: bool) -> Self {
        // The route's flag only records that the setting was given, so that a source which is not Kafka's refuses it
        // with either value.
        (self.route.tombstones, self.takes_tombstones) = (true, tombstones);
        self
    }

    route_setters!();
    rule_setters!();

    /// Adds the source to the program, together with the observer that puts its rejected messages in the journal.
    pub(crate) fn add_to(self, program: &mut ProgramCode) -> Result<()> {
        let name = self.name.clone();
        let to_error = |mistake: Mistake| mistake.into_error(Kind::Inbound, &name);
        let inbound = Arc::new(self.checked().map_err(to_error)?);
        let sequence = rejected::sequence(&name);
        let options = Options {
            sequence,
            start: Start::Beginning,
            ordered: false,
            concurrency: 1,
            upcasts: false,
            ..Options::default()
        };
        let observer = Observer::new(Kind::Inbound, &name, Filter::all(), options, inbound.clone());
        program.add_observer(observer.map_err(to_error)?);
        program.feature_mut::<InboundSources>().all.push(inbound);
        Ok(())
    }

    fn checked(self) -> Result<InboundSource, Mistake> {
        check_name(&self.sequence)
            .map_err(|cause| Mistake::new("sequence", format!("the sequence {cause}")))?;
        match &self.event_type {
            Some(event_type) => {
                check_text("its type", event_type).map_err(|cause| Mistake::new("type", cause))?
            }
            None if self.stream.is_empty() => {}
            None => {
                return Err(Mistake::new(
                    "stream",
                    "it has fields for the stream, which are for plain JSON; give that a type",
                ));
            }
        }
        let origin = self.origin()?;
        let plain =
            self.event_type.map(|event_type| PlainJson { event_type, stream: key::from_fields(self.stream) });
        Ok(InboundSource {
            name: self.name,
            sequence: self.sequence,
            origin,
            plain,
            rules: Rules::new(self.rules)?,
            takes_tombstones: self.takes_tombstones,
        })
    }

    fn origin(&self) -> Result<Origin, Mistake> {
        let route = &self.route;
        if route.url.expose_secret().is_empty() {
            route.check_for(Some(Scheme::Http))?;
            return Guard::new(&route.secrets, &self.tokens, self.unsigned).map(Origin::Http);
        }
        #[cfg(any(feature = "kafka", feature = "rabbitmq"))]
        let keys = Keys::new(&route.secrets)?;
        match route.scheme()? {
            Scheme::Http => {
                Err(Mistake::new("url", "its URL must be a broker's; to take messages over HTTP, give none"))
            }
            _ if !self.tokens.is_empty() => {
                Err(Mistake::new("token", "it has a token, which only HTTP can use"))
            }
            #[cfg(feature = "rabbitmq")]
            Scheme::RabbitMq => {
                Ok(Origin::Broker(Box::new(crate::transport::rabbitmq::RabbitSource::new(route)?), keys))
            }
            #[cfg(feature = "kafka")]
            Scheme::Kafka => {
                Ok(Origin::Broker(Box::new(crate::transport::kafka::Topic::new(route, &self.name)?), keys))
            }
            #[cfg(not(all(feature = "kafka", feature = "rabbitmq")))]
            off => Err(off.missing_feature_error()),
        }
    }
}
