//! Decides who may post to an inbound route.

use ensue_model::RefusalCause;
use hmac::{Hmac, KeyInit, Mac};
use reqwest::header::HeaderMap;
use secrecy::{ExposeSecret, SecretString};
use sha2::Sha256;

use super::{
    Refusal,
    signature::{Rejection, Verifier},
};
use crate::error::Mistake;

/// The signatures and bearer tokens that an HTTP route accepts. An unsigned route has neither.
pub(super) struct Guard {
    /// The schemes that a request may be signed by. The first whose header it has is the one that applies.
    verifiers: Vec<Verifier>,
    tokens: Vec<SecretString>,
}

#[derive(Clone, Copy)]
pub(super) enum GuardVerdict {
    Admitted,
    /// The signature is well formed, but does not match the body as it was sent. It may still match the unpacked body.
    WrongSignature,
}

impl GuardVerdict {
    pub(super) fn into_result(self) -> Result<(), Refusal> {
        match self {
            Self::Admitted => Ok(()),
            Self::WrongSignature => Err(Refusal::new(RefusalCause::Unauthorized, Rejection::Wrong)),
        }
    }
}

impl Guard {
    pub(super) fn new(
        verifiers: Vec<Verifier>,
        tokens: &[SecretString],
        unsigned: bool,
    ) -> Result<Self, Mistake> {
        let guard = Self { verifiers, tokens: tokens.to_vec() };
        match (guard.is_unsigned(), unsigned) {
            (true, false) => Err(Mistake::new(
                None,
                "it has no way to tell who is sending; give it a secret or a token, or set unsigned to true",
            )),
            (false, true) => Err(Mistake::new(
                "unsigned",
                "it is marked unsigned, and yet has credentials; remove one or the other",
            )),
            _ if tokens.iter().any(|token| token.expose_secret().is_empty()) => {
                Err(Mistake::new("token", "its token is empty"))
            }
            _ => Ok(guard),
        }
    }

    pub(super) fn check(&self, headers: &HeaderMap, body: &[u8]) -> Result<GuardVerdict, Refusal> {
        let refuse = |detail: &str| Err(Refusal::new(RefusalCause::Unauthorized, detail));
        if self.is_unsigned() {
            // Browsers send `Origin`. Without this check, any web page that an operator opened could post to a route on
            // loopback.
            return match headers.contains_key("origin") {
                true => refuse("an unsigned route takes no requests from web pages"),
                false => Ok(GuardVerdict::Admitted),
            };
        }
        let header = |name: &str| str::from_utf8(headers.get(name)?.as_bytes()).ok();
        let bearer = header("authorization").and_then(|value| value.split_once(' '));
        let token =
            bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
        let used = self.verifiers.iter().find(|verifier| headers.contains_key(verifier.header()));
        match (token, used.or(self.verifiers.first())) {
            (Some(given), _) if self.tokens.iter().any(|token| are_equal(token.expose_secret(), given)) => {
                Ok(GuardVerdict::Admitted)
            }
            (Some(_), _) if used.is_none() && !self.tokens.is_empty() => refuse("the bearer token is wrong"),
            (_, None) => refuse("it needs `Authorization: Bearer` and a token"),
            (_, Some(verifier)) => match verifier.verify(|name| Some(headers.get(name)?.as_bytes()), body) {
                Ok(()) => Ok(GuardVerdict::Admitted),
                Err(Rejection::Wrong) => Ok(GuardVerdict::WrongSignature),
                Err(stale @ Rejection::Stale(_)) => Err(Refusal::new(RefusalCause::Stale, stale)),
                Err(Rejection::Malformed(detail)) => refuse(&detail),
            },
        }
    }

    fn is_unsigned(&self) -> bool {
        self.verifiers.is_empty() && self.tokens.is_empty()
    }
}

/// Compares two tokens, in a time that tells nothing of where they differ.
fn are_equal(token: &str, given: &str) -> bool {
    let mac = |text: &str| Hmac::<Sha256>::new(&Default::default()).chain_update(text);
    mac(token).verify(&mac(given).finalize().into_bytes()).is_ok()
}
