//! Destinations: other services that events are delivered to.

mod delivery;
mod delivery_id;
mod erasure;
pub(crate) mod feature;
mod format;
mod headers;
mod method;
mod preview;
mod reconnecting;

use std::{sync::Arc, time::Duration};

use ensue_model::Kind;
use serde::Serialize;

use self::{
    format::{Body, Format},
    headers::ExtraHeaders,
    method::MethodSetting,
};
use crate::{
    Backoff, OAuth2, RecordedEvent, Result, Transport,
    error::Mistake,
    filter::Filter,
    http::{Secrets, TokenSource, signature::Keys},
    key::{self, KeyFn},
    route::{Route, Scheme, route_setters},
    rule::{Rule, Rules, rule_setters},
    runtime::{Observer, Options, ProgramCode, observer_options},
    transport::{self, DynTransport},
};
pub(crate) use delivery::Delivery;
pub(crate) use feature::Destinations;

const MAX_BATCH: u32 = 1000;
/// The time that a call to a broker gets beyond the destination's time-out. Ensue's transports for brokers enforce that
/// time-out themselves, and their error says more, so it should come first.
const BROKER_TIMEOUT_MARGIN: Duration = Duration::from_secs(2);

/// Another service that events are sent to, at least once and in order by key.
///
/// The URL chooses the transport: `http://`, `amqp://` with the feature `rabbitmq`, or `kafka://` with the feature
/// `kafka`. An `s` after the scheme turns on TLS.
///
/// ```
/// # use ensue::Destination;
/// let billing = Destination::new("billing", "http://billing.lan/hooks").events(["order.*"]).retries(3);
/// ```
#[must_use]
pub struct Destination {
    pub(crate) name: String,
    route: Route,
    own_transport: Option<Box<dyn DynTransport>>,
    filter: Filter,
    key: Option<KeyFn>,
    batch: u32,
    body: Body,
    headers: Vec<(String, String)>,
    oauth2: Option<OAuth2>,
    rules: Vec<Rule>,
    options: Options,
}

impl Destination {
    /// Creates a destination with no event types yet. Its name is stored with its cursor, and its URL is not stored.
    ///
    /// An HTTP URL may have the event's fields in its path and query: `http://crm.lan/users/{{ data.id }}`.
    pub fn new(name: impl Into<String>, url: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            route: Route::new(url.into()),
            own_transport: None,
            filter: Filter::default(),
            key: None,
            batch: 1,
            body: Body::CloudEvent,
            headers: Vec::new(),
            oauth2: None,
            rules: Vec::new(),
            options: Options { timeout: Duration::from_secs(20), ..Options::default() },
        }
    }

    /// Creates a destination that sends through a transport of your own.
    pub fn via(name: impl Into<String>, transport: impl Transport) -> Self {
        Self { own_transport: Some(Box::new(transport)), ..Self::new(name, "") }
    }

    /// Sets the event types to deliver, or patterns such as `order.*`. `["*"]` is all of them.
    pub fn events(self, patterns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { filter: Filter::new(patterns), ..self }
    }

    /// Orders events by this key in place of the stream.
    pub fn key<K: Serialize>(mut self, key: impl Fn(&RecordedEvent) -> K + Send + Sync + 'static) -> Self {
        self.options.keyed_by = crate::runtime::observer::keying::BY_FUNCTION.to_owned();
        Self { key: Some(key::from_any(key)), ..self }
    }

    /// Sets the [`key`](Self::key) to fields of the events' data, such as `customer` or `address.city`.
    pub fn key_fields(mut self, fields: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let fields: Vec<String> = fields.into_iter().map(Into::into).collect();
        if !fields.is_empty() {
            self.options.keyed_by = serde_json::json!(fields).to_string();
        }
        Self { key: key::from_fields(fields), ..self }
    }

    /// Sends at most this many events a second, over all workers. Retries count too.
    pub fn rate(mut self, events_a_second: u32) -> Self {
        self.options.rate = Some(events_a_second);
        self
    }

    /// Sends up to this many events at a time. Above the default of 1, each HTTP body is a JSON array.
    pub fn batch_size(self, events: u32) -> Self {
        Self { batch: events, ..self }
    }

    /// Adds a header to each message. Its value is treated as a secret. It may be a template, like `{{ data.tenant }}`.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into().trim().to_owned()));
        self
    }

    /// Marks a part of the URL, a header or the template as a secret, which is replaced with asterisks in errors and in the
    /// receiver's answers. Headers, the URL's password and query, and long opaque segments of its path need no marking.
    pub fn redact(mut self, text: impl Into<String>) -> Self {
        self.route.redacted.push(text.into().into());
        self
    }

    /// Sends the event's data as the body, and its attributes as headers: CloudEvents' binary mode.
    pub fn bare_data(self) -> Self {
        Self { body: Body::Data, ..self }
    }

    /// Makes the body with this MiniJinja template, such as `{"sku": {{ data.code }}}`. Values are escaped for the
    /// `content-type` header, which is JSON unless you give another.
    pub fn template(self, source: impl Into<String>) -> Self {
        Self { body: Body::Template(source.into()), ..self }
    }

    /// With `false`, takes and sends events as they are stored, and not as the program's upcasts change them. Its event
    /// types, condition and key then see the stored shape too.
    pub fn upcasts(mut self, apply: bool) -> Self {
        self.options.upcasts = apply;
        self
    }

    /// Sets the HTTP method. The default is `POST`.
    ///
    /// It may be a template, like `{{ 'DELETE' if type == 'products.deleted' else 'PUT' }}`. A request for which that
    /// chooses `DELETE` or `GET` has no body.
    pub fn method(mut self, method: impl Into<String>) -> Self {
        self.route.method = Some(method.into());
        self
    }

    /// Counts these HTTP statuses as success, besides 2xx.
    pub fn accept(mut self, statuses: impl IntoIterator<Item = u16>) -> Self {
        self.route.accepted.extend(statuses.into_iter().map(|status| (None, status)));
        self
    }

    /// Works like [`accept`](Self::accept), for the requests of one method. A 404 may be fine for a `DELETE`, while for a
    /// `PUT` it means that the write was lost.
    pub fn accept_for(mut self, method: &str, statuses: impl IntoIterator<Item = u16>) -> Self {
        self.route.accepted.extend(statuses.into_iter().map(|status| (Some(method.to_owned()), status)));
        self
    }

    /// Sends each HTTP request with an access token, which Ensue gets with these credentials and renews.
    pub fn oauth2(mut self, credentials: OAuth2) -> Self {
        self.route.has_oauth2 = true;
        Self { oauth2: Some(credentials), ..self }
    }

    /// Publishes to this RabbitMQ exchange, in place of a queue.
    pub fn exchange(mut self, name: impl Into<String>) -> Self {
        self.route.exchange = Some(name.into());
        self
    }

    /// Sets the routing key for the [`exchange`](Self::exchange), as a template. The default is the event's type.
    pub fn routing_key(mut self, template: impl Into<String>) -> Self {
        self.route.routing_key = Some(template.into());
        self
    }

    /// On Kafka, follows each event whose type ends in `.deleted` with a record that has its key and no value.
    pub fn tombstones(mut self, tombstones: bool) -> Self {
        self.route.tombstones = tombstones;
        self
    }

    route_setters!();
    rule_setters!();
    observer_options!();

    /// Gives the destination these event types, unless it has its own. Fails if its own are none of these.
    pub(crate) fn among_events(self, types: &[&str]) -> Result<Self, Mistake> {
        match types.iter().any(|event_type| self.filter.matches(event_type)) {
            _ if self.filter.0.is_empty() => Ok(self.events(types.iter().copied())),
            true => Ok(self),
            false => Err(Mistake::new("events", format!("it would get none of {}", types.join(" and ")))),
        }
    }

    /// Gives the destination these retries, unless it has set either their number or their waits.
    pub(crate) fn or_retries(self, retries: u32, backoff: Backoff) -> Self {
        match self.options.retry.retries.is_none() && self.options.retry.backoff.is_default() {
            true => self.retries(retries).backoff(backoff),
            false => self,
        }
    }

    /// Adds a header, unless the destination has its own of that name.
    pub(crate) fn or_header(self, name: &str, value: &str) -> Self {
        if self.headers.iter().any(|(own, _)| own.eq_ignore_ascii_case(name)) {
            self
        } else {
            self.header(name, value)
        }
    }

    /// Returns the key of a setting that decides what the body is, if the destination has one.
    pub(crate) fn body_setting(&self) -> Option<&'static str> {
        match self.body {
            Body::CloudEvent => (self.batch > 1).then_some("batch"),
            Body::Data => Some("body"),
            Body::Template(_) => Some("template"),
        }
    }

    pub(crate) fn add_to(self, program: &mut ProgramCode) -> Result<()> {
        let name = self.name.clone();
        program.add_observer(self.compile().map_err(|mistake| mistake.into_error(Kind::Destination, &name))?);
        Ok(())
    }

    fn compile(mut self) -> Result<Observer, Mistake> {
        let delivery = self.delivery()?;

        self.filter.require_events("list them in `events`, or give [\"*\"] for all")?;
        let observer =
            Observer::new(Kind::Destination, &self.name, self.filter, self.options, Arc::new(delivery))?;
        Ok(Observer { batch: self.batch as usize, ..observer })
    }

    fn delivery(&mut self) -> Result<Delivery, Mistake> {
        if !(1..=MAX_BATCH).contains(&self.batch) {
            return Err(Mistake::new(
                "batch",
                format!("its batch size must be 1 to {MAX_BATCH}, not {}", self.batch),
            ));
        }
        // The format signs no message for HTTP. That transport signs each request itself, since a request may hold a
        // batch.
        let secrets = if self.route.scheme() == Ok(Scheme::Http) { &[][..] } else { &self.route.secrets };
        let headers = ExtraHeaders::new(&self.headers, &self.route.redacted)?;
        let method = MethodSetting::new(self.route.method.as_deref())?;
        let format = Format::new(&self.body, &self.route.redacted, method, headers, Keys::new(secrets)?)?;
        let is_http = self.route.scheme() == Ok(Scheme::Http);
        let is_broker = self.own_transport.is_none() && !is_http;
        let (transport, call_timeout) = match self.own_transport.take() {
            Some(transport) => self.route.check_for(None).map(|()| (transport, self.options.timeout))?,
            // HTTP gets no limit here, and times each request itself. A request may first have to wait for a
            // connection, which must not cost its message an attempt.
            None if is_http => (self.built_in(&format)?, Duration::MAX),
            None => (self.built_in(&format)?, self.options.timeout.saturating_add(BROKER_TIMEOUT_MARGIN)),
        };
        let rules = Rules::new(std::mem::take(&mut self.rules))?;
        let marked = || Secrets::default().with_marked(&self.route.redacted);
        let secrets =
            (!is_http).then(|| marked().with_headers(format.headers.secrets().iter().map(String::as_str)));
        Ok(Delivery {
            transport,
            call_timeout,
            secrets,
            marked: marked(),
            is_broker,
            format,
            rules,
            key: self.key.take(),
            reachability: Default::default(),
        })
    }

    fn built_in(&self, format: &Format) -> Result<Box<dyn DynTransport>, Mistake> {
        let (route, timeout, batches) = (&self.route, self.options.timeout, self.batch > 1);
        Ok(match route.scheme()? {
            Scheme::Http if batches && !format.can_be_in_array() => {
                return Err(Mistake::new("batch", "a batch is a JSON array, so its template must make JSON"));
            }
            Scheme::Http
                if batches
                    && (format.headers.has_templates()
                        || matches!(format.method, MethodSetting::Template(_))) =>
            {
                return Err(Mistake::new(
                    "batch",
                    "a batch is one request, so its method and headers cannot be templates",
                ));
            }
            Scheme::Http if self.oauth2.is_some() && format.headers.has("authorization") => {
                return Err(Mistake::new(
                    "oauth2",
                    "its headers have `Authorization` too; remove one of the two",
                ));
            }
            Scheme::Http => {
                let tokens =
                    self.oauth2.as_ref().map(|own| TokenSource::shared(own, route, timeout)).transpose()?;
                Box::new(transport::http::Http::new(
                    route,
                    &format.headers.secrets(),
                    tokens,
                    timeout,
                    batches,
                )?)
            }
            #[cfg(feature = "rabbitmq")]
            Scheme::RabbitMq => Box::new(transport::rabbitmq::Publisher::new(route, timeout)?),
            #[cfg(feature = "kafka")]
            Scheme::Kafka => Box::new(transport::kafka::Producer::new(route, timeout)?),
            #[cfg(not(all(feature = "kafka", feature = "rabbitmq")))]
            off => return Err(off.missing_feature_error()),
        })
    }
}
