//! The wiring errors that a poller finds only when it looks at its table.

use ensue_model::Kind;

use crate::{Error, error::Mistake};

/// Makes the error for a setting that is at fault. Its message has no prefix, because a status or a check shows it
/// beside the poller's name.
pub(super) fn wiring_error(setting: &'static str, cause: impl Into<String>) -> Error {
    Mistake::new(setting, cause).into_unprefixed_error(Kind::Poller, None)
}

/// Adds the poller's name to a wiring error, since the code that reads a table does not know the name.
pub(super) fn with_name(mut error: Error, name: &str) -> Error {
    if let Error::Wiring(wiring) = &mut error {
        wiring.name = Some(name.to_owned());
    }
    error
}
