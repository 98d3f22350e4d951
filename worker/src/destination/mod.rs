//! Destinations: other services that events are delivered to.

mod delivery;

use std::{sync::Arc, time::Duration};

use ensue_model::Kind;
use secrecy::SecretString;

use crate::{
    Error, Result,
    filter::Filter,
    http::Endpoint,
    observer::{Observer, Options, observer_options},
};

/// A URL that events are posted to as CloudEvents, at least once and in order by stream.
///
/// ```
/// # use ensue::Destination;
/// let billing = Destination::new("billing", "http://billing.lan/hooks").events(["order.*"]).retries(3);
/// ```
#[must_use]
pub struct Destination {
    name: String,
    /// It may hold a password.
    url: SecretString,
    filter: Filter,
    secret: Option<SecretString>,
    options: Options,
}

impl Destination {
    /// A destination with no events yet. The name is stored, with its cursor; the URL is not.
    pub fn new(name: impl Into<String>, url: impl Into<String>) -> Self {
        let options = Options { timeout: Duration::from_secs(20), ..Options::default() };
        Self { name: name.into(), url: url.into().into(), filter: Filter::default(), secret: None, options }
    }

    /// The event types to deliver, or patterns such as `order.*`. `["*"]` is all of them.
    pub fn events(self, patterns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { filter: Filter::new(patterns), ..self }
    }

    /// Signs each request as Standard Webhooks does. The secret is Base64, with or without `whsec_` before it.
    pub fn secret(self, secret: impl Into<String>) -> Self {
        Self { secret: Some(secret.into().into()), ..self }
    }

    observer_options!();

    pub(crate) fn wire(self) -> Result<Observer> {
        let Self { name, url, filter, secret, options } = self;
        let endpoint = Endpoint::new(&url, secret.as_ref(), options.timeout)
            .map_err(|cause| Error::miswired(Kind::Destination, &name, cause))?;
        let filter = (filter, "list them in `events`, or give [\"*\"] for all");
        Observer::new((Kind::Destination, name), filter, options, Arc::new(delivery::Delivery(endpoint)))
    }
}
