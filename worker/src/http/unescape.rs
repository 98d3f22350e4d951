//! Undoes the escapes that a receiver may put on a text that it repeats: those of URLs, JSON and HTML.

use std::{ops::Range, str};

/// A text's bytes, each with the part of the original that it stands for.
pub(super) struct Unescaped {
    pub(super) bytes: Vec<u8>,
    sources: Vec<Range<usize>>,
}

/// The ways to write a byte that are a fixed text.
const NAMED: [(&str, u8); 10] = [
    ("\\/", b'/'),
    ("\\\\", b'\\'),
    ("\\\"", b'"'),
    ("\\'", b'\''),
    ("\\t", b'\t'),
    ("&amp;", b'&'),
    ("&lt;", b'<'),
    ("&gt;", b'>'),
    ("&quot;", b'"'),
    ("&apos;", b'\''),
];

impl Unescaped {
    /// The text itself, and then what is left after each of up to three rounds of unescaping. So it covers a URL
    /// in a query in a string of JSON.
    pub(super) fn rounds(text: &str) -> impl Iterator<Item = Self> {
        let sources = (0..text.len()).map(|at| at..at + 1).collect();
        std::iter::successors(Some(Self { bytes: text.into(), sources }), Self::once_more).take(4)
    }

    /// The part of the original that these bytes stand for. There must be at least one.
    pub(super) fn source_of(&self, bytes: Range<usize>) -> Range<usize> {
        self.sources[bytes.start].start..self.sources[bytes.end - 1].end
    }

    /// `None` if there is no escape left.
    fn once_more(&self) -> Option<Self> {
        let (mut next, mut at) = (Self { bytes: Vec::new(), sources: Vec::new() }, 0);
        while at < self.bytes.len() {
            let length = unescape_first(&self.bytes[at..], &mut next.bytes);
            next.sources.resize(next.bytes.len(), self.source_of(at..at + length));
            at += length;
        }
        (next.bytes != self.bytes).then_some(next)
    }
}

/// Appends what the first escape or byte of a text stands for, and returns its length.
fn unescape_first(text: &[u8], into: &mut Vec<u8>) -> usize {
    if let Some((escape, byte)) = NAMED.iter().find(|(escape, _)| text.starts_with(escape.as_bytes())) {
        into.push(*byte);
        escape.len()
    } else if let Some(byte) = number_after("%", text, 2).and_then(|number| u8::try_from(number).ok()) {
        into.push(byte);
        3
    } else if let Some((character, length)) = json_character(text).or_else(|| html_character(text)) {
        into.extend(character.encode_utf8(&mut [0; 4]).bytes());
        length
    } else {
        into.extend(text.first());
        1
    }
}

/// `\u00e9`, or a pair of such surrogates.
fn json_character(text: &[u8]) -> Option<(char, usize)> {
    let units = text.chunks(6).map_while(|escape| u16::try_from(number_after("\\u", escape, 4)?).ok());
    let character = char::decode_utf16(units).next()?.ok()?;
    Some((character, 6 * character.len_utf16()))
}

/// `&#47;` or `&#x2F;`
fn html_character(text: &[u8]) -> Option<(char, usize)> {
    let rest = text.strip_prefix(b"&#")?;
    let digits = str::from_utf8(&rest[..rest.iter().take(8).position(|byte| *byte == b';')?]).ok()?;
    let number = match digits.strip_prefix(['x', 'X']) {
        Some(hexadecimal) => u32::from_str_radix(hexadecimal, 16),
        None => digits.parse(),
    };
    Some((char::from_u32(number.ok()?)?, digits.len() + 3))
}

fn number_after(opening: &str, text: &[u8], hexadecimal_digits: usize) -> Option<u32> {
    let digits = text.strip_prefix(opening.as_bytes())?.get(..hexadecimal_digits)?;
    digits.iter().try_fold(0, |number, digit| Some(number * 16 + char::from(*digit).to_digit(16)?))
}
