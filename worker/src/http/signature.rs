//! Signatures as the Standard Webhooks specification has them.

use base64::{Engine, engine::general_purpose::STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use secrecy::{ExposeSecret, SecretString};
use sha2::Sha256;

pub(super) struct Signer(Hmac<Sha256>);

impl Signer {
    pub(super) fn new(secret: &SecretString) -> Result<Self, String> {
        let secret = secret.expose_secret().trim();
        let key = STANDARD
            .decode(secret.strip_prefix("whsec_").unwrap_or(secret))
            .ok()
            .filter(|key| !key.is_empty());
        let mac = key.and_then(|key| Hmac::new_from_slice(&key).ok());
        mac.map(Self)
            .ok_or_else(|| "its secret is not Base64; make one with `openssl rand -base64 32`".to_owned())
    }

    /// The value of the `webhook-signature` header.
    pub(super) fn sign(&self, id: &str, timestamp: i64, body: &str) -> String {
        let mac = self.0.clone().chain_update(format!("{id}.{timestamp}.")).chain_update(body);
        format!("v1,{}", STANDARD.encode(mac.finalize().into_bytes()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected value is from `openssl dgst -sha256 -hmac ensue -binary | base64`.
    #[test]
    fn signs_the_id_the_time_and_the_body() {
        for secret in ["ZW5zdWU=", "whsec_ZW5zdWU="] {
            let signer = Signer::new(&secret.into()).unwrap();
            assert_eq!(
                signer.sign("a", 1_700_000_000, "{}"),
                "v1,ukDWzTGCq5IDXyhgVyWGKgWzwHeLfHgqrulM20RCmpU="
            );
        }
    }
}
