//! Hides secrets in text that comes from outside. A receiver may repeat the request in its answer, and the answer goes
//! to the journal, the log and the status.

use std::sync::OnceLock;

use aho_corasick::AhoCorasick;
use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE},
};
use percent_encoding::percent_decode_str;
use reqwest::Url;
use secrecy::{ExposeSecret, SecretString};

use super::unescape::Unescaped;
use crate::{Failure, names::excerpt};

/// The least length of a secret that is hidden wherever it occurs. Hiding a shorter one would also hide parts of
/// ordinary words. So that is done only if it is marked as a secret, and only where it is a whole word.
const MIN_SECRET_BYTES: usize = 5;
/// Any run of this many bytes of a secret is hidden. That covers a copy which is cut short or broken into lines.
const FRAGMENT_BYTES: usize = 16;
/// A segment of a path is taken for a token if it has at least this length, and is not made of words.
const MIN_OPAQUE_BYTES: usize = 16;

/// How much of a text from outside is kept.
const KEPT_BYTES: usize = 2000;
/// How much of a text from outside is searched. It is enough that a fragment which begins in the kept part is whole,
/// however it is escaped.
pub(super) const SEARCHED_BYTES: usize = 2 * KEPT_BYTES;

#[derive(Default)]
pub(crate) struct Secrets {
    texts: Vec<String>,
    /// The matcher for the secrets' fragments, which is built at the first failure. If it cannot be built, every text
    /// is hidden entirely.
    fragments: OnceLock<Option<AhoCorasick>>,
}

impl Secrets {
    /// Adds the values that the user has marked, and their parts. A value may be a whole URL, of which a receiver
    /// repeats only a part.
    pub(crate) fn with_marked(mut self, marked: &[SecretString]) -> Self {
        for value in marked.iter().map(|value| value.expose_secret().trim()) {
            let value = value.split_once("://").map_or(value, |(_, rest)| rest);
            let path = value.find('/').map(|start| &value[start..]);
            let parts = value.split(['/', '?', '&', '=', '#', '@', ':', ';', ' ']);
            self = self.with(parts.chain(path));
            self.texts.extend((!value.is_empty()).then(|| value.to_owned()));
        }
        self
    }

    /// Adds the values of headers. The last word of each is added too, since a token may come back without the `Bearer`
    /// before it.
    pub(crate) fn with_headers<'a>(self, values: impl IntoIterator<Item = &'a str>) -> Self {
        self.with(values.into_iter().flat_map(|value| [Some(value), value.rsplit(' ').next()]).flatten())
    }

    pub(super) fn with_signing(self, secrets: &[SecretString]) -> Self {
        self.with(secrets.iter().map(ExposeSecret::expose_secret))
    }

    pub(super) fn with_url(self, url: &Url) -> Self {
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let basic = STANDARD.encode(decoded(&format!("{}:{}", url.username(), url.password().unwrap_or(""))));
        let login = [&*basic, url.password().unwrap_or(url.username())];
        let pairs = url.query().unwrap_or_default().split('&');
        let values = pairs.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
        // Braces end a token too, since a template's field may follow it in the same segment.
        let path = decoded(url.path());
        let tokens = path.split(['/', '{', '}']).filter(|segment| is_opaque(segment));
        self.with(login.into_iter().chain(values).chain(tokens))
    }

    /// Returns the start of a text from outside with its secrets hidden, fit to store and to show.
    pub(crate) fn excerpt(&self, text: &str) -> String {
        excerpt(&self.hide(&text[..text.floor_char_boundary(SEARCHED_BYTES)]), KEPT_BYTES)
    }

    pub(crate) fn hide_in(&self, failure: Failure) -> Failure {
        let text = failure.to_string();
        match self.hide(&text) {
            hidden if hidden == text => failure,
            hidden => failure.reworded(hidden),
        }
    }

    /// Replaces each byte of each secret with an asterisk. The text keeps its length, so that nothing which was not
    /// searched in full moves up into the part that an excerpt keeps.
    ///
    /// The text is searched as it is, and again after each round of unescaping. Each match is traced back to the bytes
    /// of the original that it stands for.
    pub(crate) fn hide(&self, text: &str) -> String {
        let Some(fragments) = self.fragments.get_or_init(|| self.fragments()) else {
            return "*".repeat(text.len());
        };
        let mut is_secret = vec![false; text.len()];
        for round in Unescaped::rounds(text) {
            let bytes = comparable(&round.bytes);
            let is_in_word = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_alphanumeric);
            for found in fragments.find_overlapping_iter(&bytes) {
                let is_whole_word =
                    !is_in_word(found.end()) && !found.start().checked_sub(1).is_some_and(is_in_word);
                if found.len() >= MIN_SECRET_BYTES || is_whole_word {
                    is_secret[round.source_of(found.range())].fill(true);
                }
            }
        }
        let mut hidden = String::with_capacity(text.len());
        for (at, character) in text.char_indices() {
            match &is_secret[at..at + character.len_utf8()] {
                bytes if bytes.contains(&true) => hidden.extend(bytes.iter().map(|_| '*')),
                _ => hidden.push(character),
            }
        }
        hidden
    }

    /// Builds the matcher for every fragment of every secret, and of its forms in Base64. The secrets are unescaped as
    /// the searched text is, since a secret may itself hold something that looks like an escape.
    fn fragments(&self) -> Option<AhoCorasick> {
        let forms = self.texts.iter().flat_map(|text| Unescaped::rounds(text));
        let mut forms: Vec<_> = forms.map(|form| comparable(&form.bytes)).collect();
        let long = self.texts.iter().filter(|text| text.len() >= MIN_SECRET_BYTES);
        forms
            .extend(long.flat_map(|text| in_base64(text.as_bytes())).map(|form| comparable(form.as_bytes())));
        AhoCorasick::new(forms.iter().flat_map(|form| form.windows(form.len().clamp(1, FRAGMENT_BYTES)))).ok()
    }

    fn with<'a>(mut self, more: impl Iterator<Item = &'a str>) -> Self {
        self.texts.extend(more.filter(|secret| secret.len() >= MIN_SECRET_BYTES).map(str::to_owned));
        Self { texts: self.texts, fragments: OnceLock::new() }
    }
}

/// Returns the forms that a secret can take inside a longer Base64 text, in both alphabets. The secret can start at any
/// byte of a group of three. Each form leaves out the characters that also depend on the bytes around it.
fn in_base64(secret: &[u8]) -> impl Iterator<Item = String> {
    (0..3).flat_map(|before: usize| {
        let bytes = [&[0; 2][..before], secret].concat();
        let own = (before * 8).div_ceil(6)..bytes.len() * 8 / 6;
        [STANDARD, URL_SAFE].map(|alphabet| alphabet.encode(&bytes)[own.clone()].to_owned())
    })
}

/// Returns the bytes in lower case and with each plus as a space. A receiver may change the case, and a form writes a
/// space as a plus.
fn comparable(bytes: &[u8]) -> Vec<u8> {
    bytes.iter().map(|byte| if *byte == b'+' { b' ' } else { byte.to_ascii_lowercase() }).collect()
}

fn is_opaque(segment: &str) -> bool {
    let is_word =
        |word: &str| word.len() < MIN_OPAQUE_BYTES && word.bytes().all(|byte| byte.is_ascii_lowercase());
    segment.len() >= MIN_OPAQUE_BYTES && !segment.split(['-', '_', '.', ' ']).all(is_word)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marked(value: &str) -> Secrets {
        Secrets::default().with_marked(&[value.into()])
    }

    #[test]
    fn a_secret_is_found_anywhere_in_base64() {
        let secrets = marked("k3y>>>???");
        for (echo, hidden) in [
            ("azN5Pj4+Pz8/IQ==", "************IQ=="),
            ("azN5Pj4-Pz8_IQ", "************IQ"),
            ("L2szeT4+Pj8/PyE=", "L2***********yE="),
            ("YS9rM3k+Pj4/Pz8h", "YS9***********8h"),
            ("bm8gc2VjcmV0IGhlcmU=", "bm8gc2VjcmV0IGhlcmU="),
        ] {
            assert_eq!(secrets.hide(echo), hidden);
        }
    }

    #[test]
    fn a_secret_is_found_however_it_is_escaped() {
        let secrets = Secrets::default().with_headers(["a/b é\"%41😀"]);
        for echo in [
            "a/b é\"%41😀",
            "A/B+é\"%41😀",
            "a%2fb%20%C3%A9%22%2541%F0%9F%98%80",
            "a%252Fb%2520%25C3%25A9%2522%252541%25F0%259F%2598%2580",
            r#"a\/b \u00e9\"%41\ud83d\ude00"#,
            r#"a\\\/b \\u00e9\\\"%41\\ud83d\\ude00"#,
            r#"a\/b%20\u00E9%22%2541😀"#,
            "a&#x2F;b &#233;&quot;%41&#128512;",
        ] {
            assert_eq!(
                secrets.hide(&format!("<{echo}> ü")),
                format!("<{}> ü", "*".repeat(echo.len())),
                "{echo}"
            );
        }
    }

    #[test]
    fn broken_escapes_are_left_alone() {
        let text = r"100% %é %4 \u12 \ud83d \ud83d\u0041 &#; &#x110000; &#é; &#99999999999; & \";
        assert_eq!(marked("hunter2").hide(text), text);
        assert_eq!(marked("").hide(text), text);
    }

    #[test]
    fn a_copy_that_is_cut_short_is_hidden() {
        let hidden = marked("0123456789abcdefghijklmnopqrstuvwxyz").hide("bad token 0123456789abcdefgh...");
        assert_eq!(hidden, "bad token ******************...");
    }

    #[test]
    fn a_short_marked_value_is_hidden_only_as_a_word() {
        assert_eq!(marked("pin").hide("pin, /pin%2F and spinning"), "***, /***%2F and spinning");
    }

    #[test]
    fn each_part_of_a_marked_url_is_hidden() {
        let secrets = marked("https://hooks.test/in/a1/b2?sesame");
        assert_eq!(
            secrets.hide("https: no /in/a1/b2?sesame in hooks.test"),
            "https: no **************** in **********"
        );
        assert_eq!(marked("https://hooks.test/in/a1/b2").hide("no /in/a1/b2"), "no *********");
    }

    #[test]
    fn only_opaque_segments_of_a_plain_url_are_hidden() {
        let path = "/order-notifications/T01/xKfTqLmZpWvRbNcYsHd/9f8e7d6c-5b4a-3f2e/abcdefghijklmnop";
        let secrets =
            Secrets::default().with_url(&format!("http://shop.test{path}{{{{ id }}}}").parse().unwrap());
        assert_eq!(
            secrets.hide(&format!("shop.test{path}7")),
            "shop.test/order-notifications/T01/*******************/******************/****************7"
        );
    }
}
