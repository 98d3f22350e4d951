use crate::{event::TRACE_CONTEXT, http::signature};

/// Those that say something of the event. Any other may hold a secret, and is dropped.
const KEPT: [&str; 4] = ["content-type", "idempotency-key", "x-correlation-id", "x-causation-id"];

/// A message from any transport, with its headers named as over HTTP.
pub(crate) struct Incoming {
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) body: Vec<u8>,
}

/// What a broker's client knows of a message is kept among its headers, so that the journal has it too. These names
/// start with a colon, and no sender's header of that kind is kept.
impl Incoming {
    /// A record's key, as a stream's name.
    pub(crate) const KEY: &str = ":key";
    /// Marks a record that has no value, and holds an id that is made of its place.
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

    /// A broker's headers may hold any bytes, and its bodies are still compressed.
    #[cfg(any(feature = "kafka", feature = "rabbitmq"))]
    pub(crate) fn from_broker(headers: impl Iterator<Item = (String, Vec<u8>)>, body: Vec<u8>) -> Self {
        /// These can have no control character, so a value with one is binary, such as the bytes of a small number.
        const NAMES: [&str; 10] = [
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
            let text = match NAMES.contains(&&*name) {
                true => Self::plain_text(&value),
                false => str::from_utf8(&value).ok(),
            };
            let text = text.map(str::to_owned).unwrap_or_else(|| {
                // Any spelling of these bytes is also some text, and two ids that read alike would be one event.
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

    /// Of two headers with one name, the first counts.
    #[cfg(any(feature = "kafka", feature = "rabbitmq"))]
    pub(crate) fn add(&mut self, name: &str, value: String) {
        self.headers.push((name.to_owned(), value));
    }

    #[cfg(any(feature = "kafka", feature = "rabbitmq"))]
    pub(crate) fn hex(bytes: &[u8]) -> String {
        bytes.iter().fold("0x".to_owned(), |hex, byte| hex + &format!("{byte:02x}"))
    }

    /// Whether its attributes are in its headers.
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
        || KEPT.iter().chain(&TRACE_CONTEXT).chain(&signature::HEADERS).any(|kept| *kept == name)
}
