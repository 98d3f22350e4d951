//! Decides who may post to an inbound route.

use chrono::Utc;
use ensue_model::RefusalCause;
use hmac::{Hmac, KeyInit, Mac};
use reqwest::header::HeaderMap;
use secrecy::{ExposeSecret, SecretString};
use sha2::Sha256;

use super::Refusal;
use crate::{
    error::Mistake,
    http::signature::{self, Keys},
};

/// How far a signature's time may be ahead of this machine's clock, or behind it.
const TOLERANCE_SECONDS: u64 = 300;

/// The signing keys and bearer tokens that an HTTP route accepts. An unsigned route has neither.
pub(super) struct Guard {
    keys: Keys,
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
            Self::WrongSignature => Err(Refusal::new(RefusalCause::Unauthorized, signature::WRONG_SIGNATURE)),
        }
    }
}

impl Guard {
    pub(super) fn new(
        secrets: &[SecretString],
        tokens: &[SecretString],
        unsigned: bool,
    ) -> Result<Self, Mistake> {
        let guard = Self { keys: Keys::new(secrets)?, tokens: tokens.to_vec() };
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
        let refuse = |detail| Err(Refusal::new(RefusalCause::Unauthorized, detail));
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
        match (token, header("webhook-signature")) {
            (Some(given), _) if self.tokens.iter().any(|token| are_equal(token.expose_secret(), given)) => {
                Ok(GuardVerdict::Admitted)
            }
            (Some(_), None) if !self.tokens.is_empty() => refuse("the bearer token is wrong"),
            _ if self.keys.is_empty() => refuse("it needs `Authorization: Bearer` and a token"),
            _ if headers.contains_key("webhook-id") && header("webhook-id").is_none() => {
                refuse("`webhook-id` is not UTF-8 text")
            }
            _ => match self.keys.verify(header, body) {
                Ok(time) if time.abs_diff(Utc::now().timestamp()) <= TOLERANCE_SECONDS => {
                    Ok(GuardVerdict::Admitted)
                }
                Ok(_) => Err(Refusal::new(
                    RefusalCause::Stale,
                    "the signature's time is over five minutes from now; see that both clocks are right",
                )),
                Err(signature::WRONG_SIGNATURE) => Ok(GuardVerdict::WrongSignature),
                Err(detail) => refuse(detail),
            },
        }
    }

    fn is_unsigned(&self) -> bool {
        self.keys.is_empty() && self.tokens.is_empty()
    }
}

/// Compares two tokens, in a time that tells nothing of where they differ.
fn are_equal(token: &str, given: &str) -> bool {
    let mac = |text: &str| Hmac::<Sha256>::new(&Default::default()).chain_update(text);
    mac(token).verify(&mac(given).finalize().into_bytes()).is_ok()
}
