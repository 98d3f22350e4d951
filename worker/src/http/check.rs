//! Tests the connection to an endpoint by the route that its requests take, and sends no event.

use std::{error::Error, iter};

use reqwest::{Method, StatusCode};
use tower::{BoxError, util::MapResultLayer};

use super::Endpoint;
use crate::Failure;

/// The error that ends a test request as soon as it has connected, and so before any of it is sent.
#[derive(Debug, thiserror::Error)]
#[error("connected")]
struct Connected;

impl Endpoint {
    /// Connects as a request would: through any proxy, and with TLS.
    pub(crate) async fn check(&self) -> Result<(), Failure> {
        self.log_proxy_once();
        self.try_route().await.map_err(|cause| {
            let (host, port) = (self.url.host_str(), self.url.port_or_known_default());
            let address = format!("{}:{}", host.unwrap_or_default(), port.unwrap_or_default());
            let (address, cause) = (self.secrets.hide(&address), self.secrets.hide(&cause));
            let through = self.proxy().map(|proxy| format!(" through {proxy}")).unwrap_or_default();
            Failure::unreachable(format!("cannot connect to {address}{through}: {cause}"))
        })
    }

    async fn try_route(&self) -> Result<(), String> {
        let settings = self.connections.settings();
        let mut builder = settings.builder().map_err(|error| root_cause(&error).to_string())?;
        // For plain HTTP a proxy opens no tunnel, and connects to the receiver only when it gets a request. So in that
        // case the request is really sent.
        if settings.proxy.is_none() || self.url.scheme() == "https" {
            builder = builder.connector_layer(MapResultLayer::new(close_once_connected));
        }
        let client = builder.timeout(self.timeout).build().map_err(|error| root_cause(&error).to_string())?;
        match client.request(Method::OPTIONS, &settings.origin).send().await.map(|answer| answer.status()) {
            Ok(
                status @ (StatusCode::PROXY_AUTHENTICATION_REQUIRED
                | StatusCode::BAD_GATEWAY
                | StatusCode::SERVICE_UNAVAILABLE
                | StatusCode::GATEWAY_TIMEOUT),
            ) => Err(format!("it answered {status}")),
            Ok(_) => Ok(()),
            Err(error) if root_cause(&error).is::<Connected>() => Ok(()),
            Err(error) => Err(root_cause(&error.without_url()).to_string()),
        }
    }
}

fn close_once_connected<Connection>(outcome: Result<Connection, BoxError>) -> Result<Connection, BoxError> {
    outcome.and(Err(Connected.into()))
}

pub(super) fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error)
}
