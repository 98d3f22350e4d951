//! Makes signatures in the format of the Standard Webhooks specification.

use base64::{Engine, engine::general_purpose::STANDARD};
use chrono::Utc;
use hmac::{Hmac, KeyInit, Mac};
use secrecy::{ExposeSecret, SecretString};
use sha2::Sha256;

use crate::error::Mistake;

pub(crate) const HEADERS: [&str; 3] = ["webhook-id", "webhook-timestamp", "webhook-signature"];

/// The signing keys. A message is signed with each of them.
pub(crate) struct Keys(Vec<Hmac<Sha256>>);

/// Returns the key that a secret stands for, which is Base64 with or without `whsec_` before it.
pub(crate) fn decode_secret(secret: &SecretString) -> Result<Vec<u8>, Mistake> {
    let secret = secret.expose_secret().trim();
    let key = STANDARD.decode(secret.strip_prefix("whsec_").unwrap_or(secret)).ok();
    key.filter(|key| !key.is_empty()).ok_or_else(|| {
        Mistake::new("secret", "its secret is not Base64; copy the other side's whole, or make one with `openssl rand -base64 32`")
    })
}

impl Keys {
    pub(crate) fn new(secrets: &[SecretString]) -> Result<Self, Mistake> {
        let key = |secret| {
            Hmac::new_from_slice(&decode_secret(secret)?)
                .map_err(|error| Mistake::new("secret", error.to_string()))
        };
        secrets.iter().map(key).collect::<Result<_, _>>().map(Self)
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

    fn sign(&self, id: &str, timestamp: i64, body: &[u8]) -> String {
        let sign = |key: &Hmac<Sha256>| {
            let mac = key.clone().chain_update(format!("{id}.{timestamp}.")).chain_update(body);
            format!("v1,{}", STANDARD.encode(mac.finalize().into_bytes()))
        };
        Vec::from_iter(self.0.iter().map(sign)).join(" ")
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
