//! Assigns events to lanes by the keying that the track's lanes were made under, when this release has another keying.
//!
//! A keying is text. Its first line says how most events get their key, and each further line is a type that has a key
//! function of its own. A last line tells apart the upcasts, if they can change a key. Lanes change their keying only
//! once they stand at one position. Until then they must go on assigning events as before, or an event could move from
//! a lane that has yet to read it to one that has passed it.

use ensue_model::UpcastDefinition;

use crate::{
    json,
    key::{self, KeyFn},
    runtime::observer::Message,
};

pub(super) const BY_POSITION: &str = "position";
pub(super) const BY_STREAM: &str = "stream";
pub(crate) const BY_FUNCTION: &str = "function";

/// The start of the line for upcasts. No event type has a tab, so the line is not taken for one.
const UPCASTS: &str = "\tupcasts ";

/// Returns the keying of an observer that reads through these upcasts.
pub(super) fn with_upcasts(keying: &str, steps: &[UpcastDefinition]) -> String {
    if steps.is_empty() || !reads_data(keying) {
        return keying.to_owned();
    }
    format!("{keying}\n{UPCASTS}{}", json::hash(&serde_json::json!(steps).to_string()))
}

/// Whether a change to an event's data can give it another key under this keying.
pub(crate) fn reads_data(keying: &str) -> bool {
    ![BY_POSITION, BY_STREAM].contains(&keying)
}

/// The keying that a track's lanes were made under.
pub(crate) struct EarlierKeying {
    text: String,
    by_fields: Option<KeyFn>,
}

impl EarlierKeying {
    pub(crate) fn new(text: String) -> Self {
        let fields = serde_json::from_str(text.lines().next().unwrap_or_default());
        Self { by_fields: fields.ok().and_then(key::from_fields), text }
    }

    /// Returns the hash that decides a message's lane under the earlier keying, given this release's `own` keying.
    /// Returns `None` if the earlier key came from a function that this release does not have, or through other
    /// upcasts.
    pub(crate) fn hash(&self, own: &str, message: &Message) -> Option<i64> {
        let event_type = message.event.meta.event_type();
        let upcasts = |keying| str::lines(keying).find(|line| line.starts_with(UPCASTS));
        let key = match source(&self.text, event_type) {
            // Under other upcasts the event may have had another type, and so a key of another kind.
            _ if upcasts(&self.text) != upcasts(own) && reads_data(&self.text) => {
                return None;
            }
            same if same == source(own, event_type) => return Some(message.hash()),
            BY_POSITION => None,
            BY_STREAM => key::of_stream(&message.event),
            _ => self.by_fields.as_ref()?(&message.event).ok().flatten(),
        };
        Some(key.as_deref().map_or(message.position(), key::hash))
    }
}

/// Returns where the key of an event type comes from under a keying.
fn source<'a>(keying: &'a str, event_type: &str) -> &'a str {
    let mut lines = keying.lines();
    let usual = lines.next().unwrap_or_default();
    if lines.any(|keyed| keyed == event_type) { "a function for the type" } else { usual }
}
