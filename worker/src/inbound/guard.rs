//! Who may post to an inbound route.

use chrono::Utc;
use hmac::{Hmac, KeyInit, Mac};
use secrecy::{ExposeSecret, SecretString};
use sha2::Sha256;

use crate::http::signature::Keys;

/// How far a signature's time may be from ours, either way.
const TOLERANCE_SECONDS: u64 = 300;

pub(super) struct Guard {
    keys: Keys,
    tokens: Vec<SecretString>,
}

impl Guard {
    pub(super) fn new(
        secrets: &[SecretString],
        tokens: &[SecretString],
        unsigned: bool,
    ) -> Result<Self, String> {
        let guard = Self { keys: Keys::new(secrets)?, tokens: tokens.to_vec() };
        match (guard.is_open(), unsigned) {
            (true, false) => Err(
                "it has no way to tell who is sending; give it a secret or a token, or set unsigned to true"
                    .to_owned(),
            ),
            (false, true) => {
                Err("it is marked unsigned, and yet has credentials; remove one or the other".to_owned())
            }
            _ if tokens.iter().any(|token| token.expose_secret().is_empty()) => {
                Err("its token is empty".to_owned())
            }
            _ => Ok(guard),
        }
    }

    pub(super) fn check<'a>(
        &self,
        header: impl Fn(&str) -> Option<&'a str>,
        body: &[u8],
    ) -> Result<(), &'static str> {
        if self.is_open() {
            // Else any page that its operator opens could post to a route on loopback.
            return header("origin")
                .map_or(Ok(()), |_| Err("an unsigned route takes no requests from web pages"));
        }
        let bearer = header("authorization").and_then(|value| value.split_once(' '));
        let token =
            bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
        match (token, header("webhook-signature")) {
            (Some(given), _) if self.tokens.iter().any(|token| are_equal(token.expose_secret(), given)) => {
                Ok(())
            }
            (Some(_), None) if !self.tokens.is_empty() => Err("the bearer token is wrong"),
            _ if self.keys.is_empty() => Err("it needs `Authorization: Bearer` and a token"),
            _ if self.keys.verify(&header, body)?.abs_diff(Utc::now().timestamp()) > TOLERANCE_SECONDS => {
                Err("the signature's time is over five minutes from now; see that both clocks are right")
            }
            _ => Ok(()),
        }
    }

    fn is_open(&self) -> bool {
        self.keys.is_empty() && self.tokens.is_empty()
    }
}

/// In a time that tells nothing of where they differ.
fn are_equal(token: &str, given: &str) -> bool {
    let mac = |text: &str| Hmac::<Sha256>::new(&Default::default()).chain_update(text);
    mac(token).verify(&mac(given).finalize().into_bytes()).is_ok()
}
