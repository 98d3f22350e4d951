//! Inbound sources, which append other services' messages to the log. This file has their public builder.

mod admitted;
mod batch;
mod compression;
mod consuming;
mod erasure;
mod feature;
mod form;
mod guard;
mod inbox;
mod plain;
mod provider;
pub(crate) mod queries;
mod reading;
mod refusal_counts;
mod rejected;
mod signature;
mod source;

use std::sync::Arc;

use ensue_model::Kind;
use secrecy::{ExposeSecret, SecretString};

use self::{guard::Guard, plain::PlainSettings, signature::Verifier, source::InboundSource};
use crate::{
    Result, Start,
    error::Mistake,
    filter::Filter,
    names::{DEFAULT_SEQUENCE, check_name},
    route::{Route, Scheme, route_setters},
    rule::{Rule, Rules, rule_setters},
    runtime::{Observer, Options, ProgramCode},
    transport::BrokerSource,
};
pub(crate) use feature::InboundSources;
pub use inbox::{Inbox, Received, Refusal};
pub use provider::Provider;
pub use signature::{Signature, SignatureAlgorithm, SignatureEncoding};

/// A source of other services' messages: an HTTP route, a RabbitMQ queue or stream, or a Kafka topic. Ensue
/// acknowledges a message only when it is in the log, and drops a repeat.
///
/// ```
/// # use ensue::{Inbound, Provider};
/// let stripe = Inbound::http("stripe").provider(Provider::Stripe).secret("whsec_…");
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
    plain: PlainSettings,
    signature: Option<Signature>,
    rules: Vec<Rule>,
    takes_tombstones: bool,
}

/// Where an inbound source's messages come from, with what it checks their senders by.
enum Origin {
    Http(Guard),
    #[cfg_attr(not(any(feature = "kafka", feature = "rabbitmq")), expect(dead_code))]
    Broker(Box<dyn BrokerSource>, Option<Verifier>),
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
            plain: PlainSettings::default(),
            signature: None,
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

    /// Takes the webhooks of a well-known sender. The [`secret`](Self::secret) is the one that the sender gives you.
    pub fn provider(mut self, provider: Provider) -> Self {
        self.plain.provider = Some(provider);
        self
    }

    /// Says how requests are signed with the [`secret`](Self::secret), in place of the Standard Webhooks format.
    pub fn signature(self, signature: Signature) -> Self {
        Self { signature: Some(signature), ..self }
    }

    /// Also takes plain JSON or a form, as the data of an event of this type. The type may be a template over the body
    /// and the headers, like `crm.{{ data.kind }}`.
    pub fn plain_json(mut self, event_type: impl Into<String>) -> Self {
        self.plain.event_type = Some(event_type.into());
        self
    }

    /// Makes the id of plain JSON with this template, like `{{ headers['X-Delivery'] }}`. A message with an id that is
    /// already stored is a repeat.
    pub fn id(mut self, template: impl Into<String>) -> Self {
        self.plain.id = Some(template.into());
        self
    }

    /// Makes the stream of plain JSON with this template, like `order-{{ data.order.id }}`.
    pub fn stream(mut self, template: impl Into<String>) -> Self {
        (self.plain.stream, self.plain.stream_fields) = (Some(template.into()), Vec::new());
        self
    }

    /// Sets the fields of plain JSON that make the event's stream, such as `order.id`.
    pub fn stream_fields(mut self, fields: impl IntoIterator<Item = impl Into<String>>) -> Self {
        (self.plain.stream, self.plain.stream_fields) = (None, fields.into_iter().map(Into::into).collect());
        self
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
        let plain = self.plain.compile(self.is_route(), self.signature.is_some())?;
        let origin = self.origin()?;
        Ok(InboundSource {
            name: self.name,
            sequence: self.sequence,
            origin,
            plain,
            rules: Rules::new(self.rules)?,
            takes_tombstones: self.takes_tombstones,
        })
    }

    fn is_route(&self) -> bool {
        self.route.url.expose_secret().is_empty()
    }

    fn verifiers(&self) -> Result<Vec<Verifier>, Mistake> {
        let secrets = &self.route.secrets;
        let schemes = match (self.plain.provider, &self.signature) {
            (Some(_), Some(_)) => {
                return Err(Mistake::new(
                    "signature",
                    "its provider says how requests are signed; remove one of the two",
                ));
            }
            (None, None) if secrets.is_empty() => Vec::new(),
            _ if secrets.is_empty() => {
                return Err(Mistake::new("secret", "it needs the secret that its sender signs with"));
            }
            (Some(provider), None) => provider.signatures(),
            (None, Some(own)) => vec![own.clone()],
            (None, None) => vec![Signature::standard("webhook")],
        };
        schemes.into_iter().map(|scheme| Verifier::new(scheme, secrets)).collect()
    }

    fn origin(&self) -> Result<Origin, Mistake> {
        let route = &self.route;
        if self.is_route() {
            route.check_for(Some(Scheme::Http))?;
            return Guard::new(self.verifiers()?, &self.tokens, self.unsigned).map(Origin::Http);
        }
        #[cfg(any(feature = "kafka", feature = "rabbitmq"))]
        let verifier = self.verifiers()?.pop();
        match route.scheme()? {
            Scheme::Http => {
                Err(Mistake::new("url", "its URL must be a broker's; to take messages over HTTP, give none"))
            }
            _ if self.plain.provider.is_some() => {
                Err(Mistake::new("provider", "it has a provider, which only HTTP can use"))
            }
            _ if self.signature.is_some() => {
                Err(Mistake::new("signature", "it has a scheme for signatures, which only HTTP can use"))
            }
            _ if !self.tokens.is_empty() => {
                Err(Mistake::new("token", "it has a token, which only HTTP can use"))
            }
            #[cfg(feature = "rabbitmq")]
            Scheme::RabbitMq => {
                Ok(Origin::Broker(Box::new(crate::transport::rabbitmq::RabbitSource::new(route)?), verifier))
            }
            #[cfg(feature = "kafka")]
            Scheme::Kafka => Ok(Origin::Broker(
                Box::new(crate::transport::kafka::Topic::new(route, &self.name)?),
                verifier,
            )),
            #[cfg(not(all(feature = "kafka", feature = "rabbitmq")))]
            off => Err(off.missing_feature_error()),
        }
    }
}
