//! A received message, in the form that all transports share.

use crate::{event::TRACE_CONTEXT, http::signature};

/// The headers that describe an event, besides its `ce-` attributes, trace context and signature. Any other header may
/// hold a secret, and is dropped.
const KEPT_HEADERS: [&str; 4] = ["content-type", "idempotency-key", "x-correlation-id", "x-causation-id"];

/// A message from any transport, with its headers named as over HTTP.
pub(crate) struct Incoming {
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) body: Vec<u8>,
}

/// These pseudo-headers hold what a broker's client knows of a message, so that the journal keeps that too. Their names
/// start with a colon. No sender's header with such a name is kept, so a sender cannot set them.
impl Incoming {
    /// A Kafka record's key, written as a stream's name.
    pub(crate) const KEY: &str = ":key";
    /// Marks a Kafka record that has no value, and holds an id that is made from the record's place in its topic.
    pub(crate) const TOMBSTONE: &str = ":tombstone";
    /// The body's content encoding.
    pub(crate) const ENCODING: &str = ":encoding";
    /// The name of a header that had to be text, and was not.
    pub(crate) const NOT_TEXT: &str = ":not-text";
    /// Marks a message whose largest headers were left out, and names what they did not fit in.
    pub(crate) const TOO_LARGE: &str = ":too-large";
}

impl Incoming {
    pub(crate) fn new(headers: impl Iterator<Item = (String, String)>, body: Vec<u8>) -> Self {
        let headers = headers.map(|(name, value)| (name.to_ascii_lowercase(), value));
        Self { headers: headers.filter(|(name, _)| is_kept(name)).collect(), body }
    }

    /// Makes a message from a broker's headers, which may hold any bytes. A value that is not text is written in hex.
    /// The body may still be compressed.
    #[cfg(any(feature = "kafka", feature = "rabbitmq"))]
    pub(crate) fn from_broker(headers: impl Iterator<Item = (String, Vec<u8>)>, body: Vec<u8>) -> Self {
        /// The headers whose text can have no control character. A value that has one is binary, such as the bytes of a
        /// small number.
        const PLAIN_TEXT_HEADERS: [&str; 10] = [
            "ce-id",
            "ce-source",
            "ce-type",
            "ce-subject",
            "ce-correlationid",
            "ce-causationid",
            "idempotency-key",
            "webhook-id",
            "x-correlation-id",
            "x-causation-id",
        ];

        let mut message = Self { headers: Vec::new(), body };
        for (name, value) in headers.map(|(name, value)| (name.to_ascii_lowercase(), value)) {
            let text = match PLAIN_TEXT_HEADERS.contains(&&*name) {
                true => Self::plain_text(&value),
                false => str::from_utf8(&value).ok(),
            };
            let text = text.map(str::to_owned).unwrap_or_else(|| {
                // A sender could also send the hex as text, and two ids that read alike would be one event. So the
                // message is marked, and goes to the journal.
                if Self::must_be_text(&name) {
                    message.add(Self::NOT_TEXT, name.clone());
                }
                Self::hex(&value)
            });
            match &*name {
                "content-encoding" => message.add(Self::ENCODING, text),
                _ if is_kept(&name) => message.add(&name, text),
                _ => {}
            }
        }
        message
    }

    /// Returns the bytes as text if they are UTF-8 and have no ASCII control character. Stored event ids depend on
    /// this test, so after a change to it a repeated message could get another id. A Kafka record's key has a
    /// stricter test, in `kafka::record::stream_of`.
    #[cfg(any(feature = "kafka", feature = "rabbitmq"))]
    pub(crate) fn plain_text(bytes: &[u8]) -> Option<&str> {
        str::from_utf8(bytes).ok().filter(|_| !bytes.iter().any(u8::is_ascii_control))
    }

    /// Whether a header of this name, in lower case, gives the event's id or an attribute.
    #[cfg(any(feature = "kafka", feature = "rabbitmq"))]
    pub(crate) fn must_be_text(name: &str) -> bool {
        name.starts_with("ce-") || matches!(name, "idempotency-key" | "webhook-id")
    }

    /// Whether a broker's header of this name, in lower case, means anything to Ensue.
    #[cfg(feature = "rabbitmq")]
    pub(crate) fn reads(name: &str) -> bool {
        name == "content-encoding" || is_kept(name)
    }

    /// Adds a header. If two headers have one name, [`header`](Self::header) returns the first, so this one is only a
    /// fallback.
    #[cfg(any(feature = "kafka", feature = "rabbitmq"))]
    pub(crate) fn add(&mut self, name: &str, value: String) {
        self.headers.push((name.to_owned(), value));
    }

    #[cfg(any(feature = "kafka", feature = "rabbitmq"))]
    pub(crate) fn hex(bytes: &[u8]) -> String {
        bytes.iter().fold("0x".to_owned(), |hex, byte| hex + &format!("{byte:02x}"))
    }

    /// Whether the message is a CloudEvent in binary mode, with its attributes in its headers.
    pub(crate) fn is_binary(&self) -> bool {
        self.header("ce-specversion").is_some()
    }

    pub(crate) fn header(&self, wanted: &str) -> Option<&str> {
        self.headers
            .iter()
            .find(|(name, value)| name == wanted && !value.is_empty())
            .map(|(_, value)| &**value)
    }
}

fn is_kept(name: &str) -> bool {
    name.starts_with("ce-")
        || KEPT_HEADERS.iter().chain(&TRACE_CONTEXT).chain(&signature::HEADERS).any(|kept| *kept == name)
}
