//! Checks a message's signature against a scheme and its secrets.

use std::time::Duration;

use base64::{Engine, engine::general_purpose::STANDARD};
use chrono::Utc;
use hmac::{Hmac, KeyInit, Mac};
use reqwest::header::HeaderName;
use secrecy::{ExposeSecret, SecretSlice, SecretString};
use sha1::Sha1;
use sha2::{Sha256, Sha512};

use super::{Signature, SignatureAlgorithm, SignatureEncoding};
use crate::{error::Mistake, http::signature::decode_secret};

const DEFAULT_MAX_AGE: Duration = Duration::from_secs(300);
/// A time from here on is in milliseconds. In seconds it would lie three thousand years ahead.
const LEAST_MILLISECONDS: i64 = 100_000_000_000;
const SEPARATORS: [char; 3] = [',', ';', ' '];
/// The most signatures of one header that are tried. A sender has one for each secret that it is changing over from.
const MAX_SIGNATURES: usize = 16;

/// A scheme whose settings have been checked, with the keys that it accepts.
pub(in crate::inbound) struct Verifier {
    scheme: Signature,
    signed: Vec<SignedPart>,
    keys: Vec<SecretSlice<u8>>,
}

#[derive(PartialEq)]
enum SignedPart {
    Text(String),
    Body,
    Timestamp,
    Header(String),
}

/// Why a signature was not accepted.
#[derive(Debug, thiserror::Error)]
pub(in crate::inbound) enum Rejection {
    /// A header is missing or cannot be read.
    #[error("{0}")]
    Malformed(String),
    #[error("the signature is wrong")]
    Wrong,
    /// The signature is right, and was made longer ago than this, or as far ahead.
    #[error("the signature's time is over {} from now; see that both clocks are right", in_words(*.0))]
    Stale(Duration),
}

impl Verifier {
    pub(in crate::inbound) fn new(mut scheme: Signature, secrets: &[SecretString]) -> Result<Self, Mistake> {
        let mistake = |key, cause: &str| Mistake::new("signature", cause).at(key);
        let names =
            [("header", Some(&mut scheme.header)), ("timestamp_header", scheme.timestamp_header.as_mut())];
        for (key, name) in names.into_iter().filter_map(|(key, name)| Some((key, name?))) {
            *name = header_name(name).map_err(|cause| mistake(key, &cause))?;
        }
        let signed = parse_signed(&scheme.signed).map_err(|cause| mistake("signed", &cause))?;
        let has_timestamp = scheme.timestamp_header.is_some() || scheme.timestamp_prefix.is_some();
        match (has_timestamp, signed.contains(&SignedPart::Timestamp)) {
            _ if !signed.contains(&SignedPart::Body) => {
                return Err(mistake("signed", "it must have {body}, or anyone could change the body"));
            }
            (true, false) => {
                return Err(mistake("signed", "it must have {timestamp}, or anyone could change the time"));
            }
            (false, true) => {
                return Err(mistake(
                    "signed",
                    "{timestamp} needs a `timestamp_header` or a `timestamp_prefix`",
                ));
            }
            (false, false) if scheme.max_age.is_some() => {
                return Err(mistake("max_age", "an age needs a `timestamp_header` or a `timestamp_prefix`"));
            }
            _ if scheme.max_age.is_some_and(|age| age < Duration::from_secs(1)) => {
                return Err(mistake("max_age", "it must be at least a second"));
            }
            _ => {}
        }
        let key = |secret: &SecretString| match secret.expose_secret().trim() {
            _ if scheme.has_base64_secret => decode_secret(secret).map(SecretSlice::from),
            "" => Err(Mistake::new("secret", "its secret is empty")),
            text => Ok(text.as_bytes().to_vec().into()),
        };
        let keys = secrets.iter().map(key).collect::<Result<_, _>>()?;
        Ok(Self { scheme, signed, keys })
    }

    /// The name of the header that holds the signature, in lower case.
    pub(in crate::inbound) fn header(&self) -> &str {
        &self.scheme.header
    }

    /// Checks that one of the message's signatures was made with one of the keys, and lately. `find` returns a header
    /// by its name in lower case.
    pub(in crate::inbound) fn verify<'a>(
        &self,
        find: impl Fn(&str) -> Option<&'a [u8]>,
        body: &[u8],
    ) -> Result<(), Rejection> {
        let malformed = |name: &str, cause| Rejection::Malformed(format!("`{name}` {cause}"));
        let header = |name: &str| {
            let value = find(name).ok_or_else(|| malformed(name, "is missing"))?;
            str::from_utf8(value).map_err(|_| malformed(name, "is not UTF-8 text"))
        };
        let Signature { header: own, prefix, timestamp_header, timestamp_prefix, .. } = &self.scheme;
        let format = if own == "webhook-signature" { "Standard Webhooks " } else { "" };
        find(own).ok_or_else(|| Rejection::Malformed(format!("it needs a {format}signature in `{own}`")))?;

        let (mut signed, mut signed_at) = (Vec::new(), None);
        for part in &self.signed {
            signed.push(match part {
                SignedPart::Text(text) => text.as_bytes(),
                SignedPart::Body => body,
                SignedPart::Header(name) => header(name)?.as_bytes(),
                SignedPart::Timestamp => {
                    let name = timestamp_header.as_ref().unwrap_or(own);
                    let prefix = timestamp_prefix.as_deref().unwrap_or_default();
                    let text = values_after(prefix, header(name)?).next().unwrap_or_default();
                    let seconds = text
                        .parse::<i64>()
                        .map(|time| if time >= LEAST_MILLISECONDS { time / 1000 } else { time });
                    signed_at =
                        Some(seconds.map_err(|_| malformed(name, "must have a time in Unix seconds"))?);
                    text.as_bytes()
                }
            });
        }

        let given = values_after(prefix, header(own)?).filter_map(|text| match self.scheme.encoding {
            SignatureEncoding::Hex => hex::decode(text).ok(),
            SignatureEncoding::Base64 => STANDARD.decode(text).ok(),
        });
        let given = Vec::from_iter(given.take(MAX_SIGNATURES));
        if given.is_empty() {
            let after = if prefix.is_empty() {
                "and nothing before it".to_owned()
            } else {
                format!("after `{prefix}`")
            };
            let encoding = if self.scheme.encoding == SignatureEncoding::Hex { "hex" } else { "Base64" };
            return Err(Rejection::Malformed(format!(
                "the signature is wrong: `{own}` must have it in {encoding}, {after}"
            )));
        }
        let is_among = match self.scheme.algorithm {
            SignatureAlgorithm::Sha1 => is_among::<Hmac<Sha1>>,
            SignatureAlgorithm::Sha256 => is_among::<Hmac<Sha256>>,
            SignatureAlgorithm::Sha512 => is_among::<Hmac<Sha512>>,
        };
        if !self.keys.iter().any(|key| is_among(key.expose_secret(), &signed, &given)) {
            return Err(Rejection::Wrong);
        }
        let max_age = self.scheme.max_age.unwrap_or(DEFAULT_MAX_AGE);
        match signed_at.is_some_and(|time| time.abs_diff(Utc::now().timestamp()) > max_age.as_secs()) {
            true => Err(Rejection::Stale(max_age)),
            false => Ok(()),
        }
    }
}

/// Whether the HMAC of the parts is one of the given signatures. The time that it takes tells nothing of the right one.
fn is_among<M: Mac + KeyInit + Clone>(key: &[u8], parts: &[&[u8]], given: &[Vec<u8>]) -> bool {
    M::new_from_slice(key).is_ok_and(|mac| {
        let mac = parts.iter().fold(mac, |mac, part| mac.chain_update(part));
        given.iter().any(|given| mac.clone().verify_slice(given).is_ok())
    })
}

/// Returns each value in a header that follows this prefix. The header cannot simply be split at its separators, since
/// a prefix such as `v1,` has one.
fn values_after<'a>(prefix: &'a str, header: &'a str) -> impl Iterator<Item = &'a str> {
    let starts = [0].into_iter().chain(header.match_indices(SEPARATORS).map(|(at, _)| at + 1));
    let values =
        starts.filter_map(move |start| header[start..].strip_prefix(prefix)?.split(SEPARATORS).next());
    values.filter(|value| !value.is_empty())
}

fn parse_signed(pattern: &str) -> Result<Vec<SignedPart>, String> {
    const PLACES: &str = "it may have the places {body}, {timestamp} and {headers.NAME}, with single braces";

    let (mut parts, mut rest) = (Vec::new(), pattern);
    while let Some((text, after)) = rest.split_once('{') {
        let (place, after) = after.split_once('}').ok_or(PLACES)?;
        let part = match place.trim() {
            "body" => SignedPart::Body,
            "timestamp" => SignedPart::Timestamp,
            other => SignedPart::Header(header_name(other.strip_prefix("headers.").ok_or(PLACES)?)?),
        };
        parts.extend([SignedPart::Text(text.to_owned()), part]);
        rest = after;
    }
    parts.push(SignedPart::Text(rest.to_owned()));
    Ok(parts)
}

fn header_name(name: &str) -> Result<String, String> {
    let name = HeaderName::try_from(name.trim());
    name.map(|name| name.to_string()).map_err(|_| "expected a header's name, like X-Signature".to_owned())
}

fn in_words(max_age: Duration) -> String {
    match max_age {
        DEFAULT_MAX_AGE => "five minutes".to_owned(),
        other => ensue_model::format::seconds(other.as_secs()),
    }
}
