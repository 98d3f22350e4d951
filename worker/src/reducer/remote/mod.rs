//! Reducers that an application serves over HTTP.

mod exchange;
mod narrowing;

use std::time::Duration;

use ensue_model::Kind;
use exchange::Exchange;
use narrowing::RemoteFold;
use secrecy::SecretString;

use super::settings::{Settings, reducer_settings};
use crate::{Error, Result, filter::Filter, http::Endpoint, observer::Observer};

/// A reducer in any language. Ensue posts it batches of models and events, and stores the models that it answers
/// with. Cursors, replays and swaps are as for a [`Reducer`](crate::Reducer).
///
/// ```
/// # use ensue::RemoteReducer;
/// let totals = RemoteReducer::new("totals", "http://app.lan/reduce").events(["order.*"]).key_fields(["customer"]);
/// ```
#[must_use]
pub struct RemoteReducer {
    settings: Settings,
    /// It may hold a password.
    url: SecretString,
    filter: Filter,
    secret: Option<SecretString>,
}

impl RemoteReducer {
    /// A remote reducer with no events yet. Its models appear in a view of the same name.
    pub fn new(name: impl Into<String>, url: impl Into<String>) -> Self {
        Self {
            settings: Settings::new(name.into()),
            url: url.into().into(),
            filter: Filter::default(),
            secret: None,
        }
    }

    /// The event types to fold, or patterns such as `order.*`. `["*"]` is all of them.
    pub fn events(self, patterns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { filter: Filter::new(patterns), ..self }
    }

    /// Signs each request, as [`Destination::secret`](crate::Destination::secret) does.
    pub fn secret(self, secret: impl Into<String>) -> Self {
        Self { secret: Some(secret.into().into()), ..self }
    }

    /// How long one request may take. The default is 60 seconds.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.options.timeout = timeout;
        self
    }

    reducer_settings!();

    pub(crate) fn wire(self) -> Result<Observer> {
        let Self { settings, url, filter, secret } = self;
        let endpoint = Endpoint::new(&url, secret.as_ref(), settings.options.timeout)
            .map_err(|cause| Error::miswired(Kind::Reducer, &settings.name, cause))?;
        let exchange = Exchange { endpoint, reducer: settings.name.clone(), version: settings.version };
        let (fold, by_stream) = (RemoteFold { exchange, key: settings.key.clone() }, settings.key.is_none());
        settings.wire((filter, "list them in `events`, or give [\"*\"] for all"), Box::new(fold), by_stream)
    }
}
