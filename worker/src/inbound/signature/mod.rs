//! How a sender signs its messages. This file has the public description of a scheme.

mod verifier;

use std::time::Duration;

pub(super) use verifier::{Rejection, Verifier};

/// How a sender signs its requests with an HMAC, for a sender that has no [`Provider`](crate::Provider).
///
/// ```
/// # use ensue::{Inbound, Signature};
/// // Paddle-Signature: ts=1700000000;h1=5f0c…
/// let signature = Signature::in_header("Paddle-Signature")
///     .prefix("h1=")
///     .timestamp_prefix("ts=")
///     .signed("{timestamp}:{body}");
/// let paddle = Inbound::http("paddle").secret("pdl_ntfset_…").signature(signature);
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Signature {
    header: String,
    prefix: String,
    encoding: SignatureEncoding,
    algorithm: SignatureAlgorithm,
    signed: String,
    timestamp_header: Option<String>,
    timestamp_prefix: Option<String>,
    max_age: Option<Duration>,
    has_base64_secret: bool,
}

/// How a [`Signature`] is written in its header.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum SignatureEncoding {
    /// Hexadecimal digits, in either case.
    Hex,
    /// Base64, with its padding.
    Base64,
}

/// The hash function of a [`Signature`]'s HMAC.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum SignatureAlgorithm {
    /// HMAC-SHA1.
    Sha1,
    /// HMAC-SHA256.
    Sha256,
    /// HMAC-SHA512.
    Sha512,
}

impl Signature {
    /// Describes a header that holds the HMAC-SHA256 of the body, in hex. The key is the text of the secret.
    pub fn in_header(name: impl Into<String>) -> Self {
        Self {
            header: name.into(),
            prefix: String::new(),
            encoding: SignatureEncoding::Hex,
            algorithm: SignatureAlgorithm::Sha256,
            signed: "{body}".to_owned(),
            timestamp_header: None,
            timestamp_prefix: None,
            max_age: None,
            has_base64_secret: false,
        }
    }

    /// Sets the text before a signature in its header, such as `sha256=`. A header may have several signatures, with
    /// commas, semicolons or spaces between them.
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    /// Sets how the signature is written. The default is hex.
    pub fn encoding(self, encoding: SignatureEncoding) -> Self {
        Self { encoding, ..self }
    }

    /// Sets the hash function. The default is SHA-256.
    pub fn algorithm(self, algorithm: SignatureAlgorithm) -> Self {
        Self { algorithm, ..self }
    }

    /// Sets what is signed, as text with the places `{body}`, `{timestamp}` and `{headers.NAME}`. The default is `{body}`.
    pub fn signed(self, pattern: impl Into<String>) -> Self {
        Self { signed: pattern.into(), ..self }
    }

    /// Sets the header that has the time of signing, in Unix seconds.
    pub fn timestamp_header(self, name: impl Into<String>) -> Self {
        Self { timestamp_header: Some(name.into()), ..self }
    }

    /// Sets the text before the time of signing, such as `t=`. Without a [`timestamp_header`](Self::timestamp_header),
    /// the time is in the signature's own header.
    pub fn timestamp_prefix(self, prefix: impl Into<String>) -> Self {
        Self { timestamp_prefix: Some(prefix.into()), ..self }
    }

    /// Sets how far the time of signing may be from now. The default is five minutes.
    pub fn max_age(self, max_age: Duration) -> Self {
        Self { max_age: Some(max_age), ..self }
    }

    /// With `true`, the key is what the secret stands for in Base64, with or without `whsec_` before it.
    pub fn base64_secret(self, has_base64_secret: bool) -> Self {
        Self { has_base64_secret, ..self }
    }

    /// Returns the scheme of the Standard Webhooks specification, with headers that start with this word.
    pub(super) fn standard(word: &str) -> Self {
        Self::in_header(format!("{word}-signature"))
            .prefix("v1,")
            .encoding(SignatureEncoding::Base64)
            .timestamp_header(format!("{word}-timestamp"))
            .signed(format!("{{headers.{word}-id}}.{{timestamp}}.{{body}}"))
            .base64_secret(true)
    }
}
