//! Why a server function did not do its work.

use ensue_model::Preview;
use leptos::{
    prelude::*,
    server_fn::{codec::JsonEncoding, error::ServerFnErrorErr},
};
use serde::{Deserialize, Serialize};

use super::{Command, Subject};

/// The error of every server function. Without JavaScript, Leptos sends it back to the page in the URL.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub subject: Option<Subject>,
    pub reason: String,
    /// The refused command and its preview, if it was refused only because its consequences were not confirmed.
    pub unconfirmed: Option<Box<(Command, Preview)>>,
    /// The data of a refused edit, which a plain form would otherwise lose.
    pub draft: Option<String>,
    /// Whether the request itself is at fault, so that sending it again cannot help. This is false for a fault in the
    /// server, the database or the network.
    #[serde(default)]
    pub is_final: bool,
}

impl Refusal {
    pub(crate) fn because(reason: impl ToString) -> Self {
        Self { reason: reason.to_string(), ..Self::default() }
    }

    /// Makes a refusal for which the request itself is at fault.
    pub(crate) fn of_input(reason: impl ToString) -> Self {
        Self { is_final: true, ..Self::because(reason) }
    }
}

impl FromServerFnError for Refusal {
    type Encoder = JsonEncoding;

    fn from_server_fn_error(error: ServerFnErrorErr) -> Self {
        match error {
            ServerFnErrorErr::Request(_) => {
                Self::because("The server did not answer. Check that it is running")
            }
            // In the browser, an answer such as a proxy's 502 shows up only as a failure to deserialise.
            ServerFnErrorErr::Deserialization(_) if cfg!(feature = "hydrate") => Self::because(
                "The answer did not come from this dashboard's server. Check that it is running, and that any proxy \
                 in front of it can reach it",
            ),
            other => Self::because(other),
        }
    }
}

#[cfg(feature = "ssr")]
impl From<ensue::Error> for Refusal {
    fn from(error: ensue::Error) -> Self {
        use ensue::Error::{InvalidArgument, NotFound, Refused, UnknownName};
        let is_final = matches!(error, InvalidArgument(_) | NotFound(_) | Refused(_) | UnknownName { .. });
        Self { is_final, ..Self::because(crate::format::capitalised(&error.to_string())) }
    }
}
