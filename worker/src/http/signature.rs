//! Makes and verifies signatures in the format of the Standard Webhooks specification.

use base64::{Engine, engine::general_purpose::STANDARD};
use chrono::Utc;
use hmac::{Hmac, KeyInit, Mac};
use secrecy::{ExposeSecret, SecretString};
use sha2::Sha256;

use crate::error::Mistake;

pub(crate) const HEADERS: [&str; 3] = ["webhook-id", "webhook-timestamp", "webhook-signature"];
pub(crate) const WRONG_SIGNATURE: &str = "the signature is wrong";

/// The signing keys. A message is signed with each of them, and a signature by any of them is accepted.
pub(crate) struct Keys(Vec<Hmac<Sha256>>);

impl Keys {
    pub(crate) fn new(secrets: &[SecretString]) -> Result<Self, Mistake> {
        let key = |secret: &SecretString| {
            let secret = secret.expose_secret().trim();
            let key = STANDARD.decode(secret.strip_prefix("whsec_").unwrap_or(secret)).ok();
            Hmac::new_from_slice(&key.filter(|key| !key.is_empty())?).ok()
        };
        let keys = secrets.iter().map(key).collect::<Option<_>>();
        keys.map(Self).ok_or_else(|| {
            Mistake::new("secret", "its secret is not Base64; make one with `openssl rand -base64 32`")
        })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the headers that sign a body at the current time, or none if there are no keys.
    pub(crate) fn headers(&self, id: &str, body: &[u8]) -> Vec<(String, String)> {
        let values = self.values(id, body).into_iter().flatten();
        values.zip(HEADERS).map(|(value, name)| (name.to_owned(), value)).collect()
    }

    /// Returns the values for [`HEADERS`], in that order, or `None` if there are no keys.
    pub(super) fn values(&self, id: &str, body: &[u8]) -> Option<[String; 3]> {
        self.0.first()?;
        let now = Utc::now().timestamp();
        Some([id.to_owned(), now.to_string(), self.sign(id, now, body)])
    }

    /// Verifies a message's signature, and returns the time at which it was signed, in Unix seconds.
    pub(crate) fn verify<'a>(
        &self,
        header: impl Fn(&str) -> Option<&'a str>,
        body: &[u8],
    ) -> Result<i64, &'static str> {
        let [id, time, signatures] = HEADERS.map(header);
        let signatures = signatures.ok_or("it needs a Standard Webhooks signature in `webhook-signature`")?;
        let id = id.ok_or("`webhook-id` is missing")?;
        let time = time
            .and_then(|time| time.parse().ok())
            .ok_or("`webhook-timestamp` must be a time in Unix seconds")?;
        let given: Vec<_> =
            signatures.split(' ').filter_map(|one| STANDARD.decode(one.strip_prefix("v1,")?).ok()).collect();
        let is_right = self
            .macs(id, time, body)
            .any(|mac| given.iter().any(|given| mac.clone().verify_slice(given).is_ok()));
        if is_right { Ok(time) } else { Err(WRONG_SIGNATURE) }
    }

    fn sign(&self, id: &str, timestamp: i64, body: &[u8]) -> String {
        let macs = self.macs(id, timestamp, body);
        macs.map(|mac| format!("v1,{}", STANDARD.encode(mac.finalize().into_bytes())))
            .collect::<Vec<_>>()
            .join(" ")
    }

    fn macs(&self, id: &str, timestamp: i64, body: &[u8]) -> impl Iterator<Item = Hmac<Sha256>> {
        self.0
            .iter()
            .map(move |key| key.clone().chain_update(format!("{id}.{timestamp}.")).chain_update(body))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected value is from `openssl dgst -sha256 -hmac ensue -binary | base64`.
    #[test]
    fn signs_the_id_the_time_and_the_body() {
        for secret in ["ZW5zdWU=", "whsec_ZW5zdWU="] {
            let keys = Keys::new(&[secret.into()]).unwrap();
            assert_eq!(
                keys.sign("a", 1_700_000_000, b"{}"),
                "v1,ukDWzTGCq5IDXyhgVyWGKgWzwHeLfHgqrulM20RCmpU="
            );
        }
    }
}
