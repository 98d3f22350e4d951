//! A receiver may repeat the request in its answer, and the answer goes to the journal.

use base64::{Engine, engine::general_purpose::STANDARD};
use percent_encoding::percent_decode_str;
use reqwest::Url;
use secrecy::{ExposeSecret, SecretString};

/// Anything shorter guards nothing, and would blot out ordinary words.
const SHORTEST: usize = 5;

/// The longest comes first, since it may contain another.
#[derive(Default)]
pub(super) struct Secrets(Vec<String>);

impl Secrets {
    pub(super) fn of(url: &Url, signing: &[SecretString]) -> Self {
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let password = url.password().unwrap_or_default();
        let basic = STANDARD.encode(decoded(&format!("{}:{password}", url.username())));
        let query =
            url.query().unwrap_or_default().split('&').filter_map(|pair| Some(pair.split_once('=')?.1));
        let in_url = query.chain([password]).flat_map(|text| [text.to_owned(), decoded(text)]);
        Self::default()
            .with(in_url.chain([basic]).chain(signing.iter().map(|secret| secret.expose_secret().to_owned())))
    }

    /// A token may come back without the `Bearer` before it.
    pub(super) fn with_headers(self, headers: &[(String, String)]) -> Self {
        let values = headers.iter().flat_map(|(_, value)| [Some(&**value), value.rsplit(' ').next()]);
        self.with(values.flatten().map(str::to_owned))
    }

    pub(super) fn longest(&self) -> usize {
        self.0.first().map_or(0, String::len)
    }

    /// Byte for byte, so that nothing moves up into the part that is kept.
    pub(super) fn hide(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, &"*".repeat(secret.len())))
    }

    fn with(mut self, more: impl Iterator<Item = String>) -> Self {
        self.0.extend(more.filter(|secret| secret.len() >= SHORTEST));
        self.0.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        self
    }
}
