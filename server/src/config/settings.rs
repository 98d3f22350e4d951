//! The keys at the top of the file, before any section.

use std::{net::SocketAddr, time::Duration};

use ensue::{Builder, Database};
use serde::Deserialize;

use super::{
    Maybe,
    fields::{FromText, ParsedText},
    values::{DatabaseUrl, Size},
};
use crate::web::is_plain_prefix;

/// The settings of the command line and the web server.
#[derive(Deserialize)]
pub(super) struct ServerKeys {
    pub(super) database: ParsedText<DatabaseUrl>,
    pub(super) listen: ParsedText<SocketAddr>,
    pub(super) inbound_listen: ParsedText<SocketAddr>,
    pub(super) prefix: ParsedText<PathPrefix>,
    pub(super) session_lifetime: ParsedText<SessionLifetime>,
    pub(super) open_loopback: Option<bool>,
}

/// The settings that go to the library's builder.
#[derive(Default, Deserialize)]
pub(super) struct BuilderKeys {
    pub(super) migrate: Option<bool>,
    source: Option<String>,
    lease: ParsedText<Duration>,
    drain_timeout: ParsedText<Duration>,
    unwanted_after: ParsedText<Duration>,
    max_event_size: ParsedText<Size>,
}

impl BuilderKeys {
    pub(super) fn add_to<DB: Database>(self, builder: Builder<DB>) -> Builder<DB> {
        builder
            .maybe(self.migrate, Builder::migrate)
            .maybe(self.source, Builder::source)
            .maybe(self.lease, Builder::lease)
            .maybe(self.drain_timeout, Builder::drain_timeout)
            .maybe(self.unwanted_after, Builder::unwanted_after)
            .maybe(self.max_event_size, |builder, Size(bytes)| builder.max_event_size(bytes))
    }
}

/// A path prefix like `/ops/ensue`, with no slash at its end.
pub(super) struct PathPrefix(pub(super) String);

impl FromText for PathPrefix {
    fn from_text(text: &str) -> Result<Self, String> {
        let prefix = text.strip_suffix('/').unwrap_or(text);
        match is_plain_prefix(prefix) {
            true => Ok(Self(prefix.to_owned())),
            false => Err(r#"expected a path like "/ops/ensue", of letters, digits and - _ . ~"#.to_owned()),
        }
    }
}

pub(super) struct SessionLifetime(pub(super) Duration);

impl FromText for SessionLifetime {
    fn from_text(text: &str) -> Result<Self, String> {
        match Duration::from_text(text)? {
            Duration::ZERO => Err(r#"at zero nobody could stay signed in; try "12h""#.to_owned()),
            lifetime => Ok(Self(lifetime)),
        }
    }
}
