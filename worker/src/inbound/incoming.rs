use crate::{event::TRACE_CONTEXT, http::signature};

/// Those that say something of the event. Any other may hold a secret, and is dropped.
const KEPT: [&str; 5] =
    ["content-type", "idempotency-key", "x-correlation-id", "x-causation-id", Incoming::KEY];

/// A message from any transport, with its headers named as over HTTP.
pub(crate) struct Incoming {
    pub(super) headers: Vec<(String, String)>,
    pub(super) body: Vec<u8>,
}

impl Incoming {
    /// Stands for a record's key. No HTTP header can have this name.
    pub(crate) const KEY: &str = ":key";

    pub(crate) fn new(headers: impl Iterator<Item = (String, String)>, body: Vec<u8>) -> Self {
        let headers = headers.map(|(name, value)| (name.to_ascii_lowercase(), value));
        let is_kept = |name: &str| {
            name.starts_with("ce-")
                || KEPT.iter().chain(&TRACE_CONTEXT).chain(&signature::HEADERS).any(|kept| *kept == name)
        };
        Self { headers: headers.filter(|(name, _)| is_kept(name)).collect(), body }
    }

    /// Whether its attributes are in its headers.
    pub(crate) fn is_binary(&self) -> bool {
        self.header("ce-specversion").is_some()
    }

    pub(super) fn header(&self, wanted: &str) -> Option<&str> {
        self.headers
            .iter()
            .find(|(name, value)| name == wanted && !value.is_empty())
            .map(|(_, value)| &**value)
    }
}
