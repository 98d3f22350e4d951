//! Reducers that an application serves over HTTP.

mod exchange;
mod narrowing;

use std::{path::PathBuf, sync::Arc, time::Duration};

use self::{exchange::Exchange, narrowing::RemoteFold};
use super::settings::{ReducerSettings, reducer_settings};
use crate::{Result, filter::Filter, http::Endpoint, route::Route, runtime::Observer};

/// A reducer in any language. Ensue posts it batches of models and events, and stores the models that it answers
/// with. Cursors, replays and swaps are as for a [`Reducer`](crate::Reducer).
///
/// ```
/// # use ensue::RemoteReducer;
/// let totals = RemoteReducer::new("totals", "http://app.lan/reduce").events(["order.*"]).key_fields(["customer"]);
/// ```
#[must_use]
pub struct RemoteReducer {
    settings: ReducerSettings,
    route: Route,
    filter: Filter,
}

impl RemoteReducer {
    /// Creates a remote reducer with no event types yet. Its models appear in a view of the same name.
    pub fn new(name: impl Into<String>, url: impl Into<String>) -> Self {
        Self {
            settings: ReducerSettings::new(name.into()),
            route: Route::new(url.into()),
            filter: Filter::default(),
        }
    }

    /// Sets the event types to fold, or patterns such as `order.*`. `["*"]` is all of them.
    pub fn events(self, patterns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { filter: Filter::new(patterns), ..self }
    }

    /// Signs each request, as [`Destination::secret`](crate::Destination::secret) does.
    pub fn secret(mut self, secret: impl Into<String>) -> Self {
        self.route.secrets.push(secret.into().into());
        self
    }

    /// Marks a part of the URL as a secret, as [`Destination::redact`](crate::Destination::redact) does.
    pub fn redact(mut self, text: impl Into<String>) -> Self {
        self.route.redacted.push(text.into().into());
        self
    }

    /// Also trusts the certificate authority in this PEM file.
    pub fn ca(mut self, file: impl Into<PathBuf>) -> Self {
        self.route.ca = Some(file.into());
        self
    }

    /// Sets how long one request may take. The default is 60 seconds.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.options.timeout = timeout;
        self
    }

    reducer_settings!();

    pub(crate) fn compile(self) -> Result<Observer> {
        let Self { settings, route, filter } = self;
        let endpoint = Endpoint::new(&route, settings.options.timeout)
            .map_err(|mistake| settings.wiring_error(mistake))?;
        let exchange = Exchange { endpoint, reducer: settings.name.clone(), version: settings.version };
        let (fold, by_stream) = (RemoteFold { exchange, key: settings.key.clone() }, settings.key.is_none());
        settings.compile(filter, "list them in `events`, or give [\"*\"] for all", Arc::new(fold), by_stream)
    }
}
