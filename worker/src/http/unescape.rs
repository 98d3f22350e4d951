//! Undoes the escapes that a receiver may put on a text that it repeats: those of URLs, JSON and HTML.

use std::{ops::Range, str};

/// A text's bytes, each with the part of the original that it stands for.
pub(super) struct Unescaped {
    pub(super) bytes: Vec<u8>,
    sources: Vec<Range<usize>>,
}

/// The escapes that are a fixed text, each with the byte that it stands for.
const FIXED_ESCAPES: [(&str, u8); 10] = [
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
    /// Returns the text itself, and then the result of each of up to three rounds of unescaping. Three rounds cover a
    /// URL in a query in a JSON string.
    pub(super) fn rounds(text: &str) -> impl Iterator<Item = Self> {
        let sources = (0..text.len()).map(|at| at..at + 1).collect();
        std::iter::successors(Some(Self { bytes: text.into(), sources }), Self::next_round).take(4)
    }

    /// Returns the part of the original text that these bytes stand for. The range must not be empty.
    pub(super) fn source_of(&self, bytes: Range<usize>) -> Range<usize> {
        self.sources[bytes.start].start..self.sources[bytes.end - 1].end
    }

    /// Undoes one level of escapes. Returns `None` if there is no escape left.
    fn next_round(&self) -> Option<Self> {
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
    if let Some((escape, byte)) = FIXED_ESCAPES.iter().find(|(escape, _)| text.starts_with(escape.as_bytes()))
    {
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

/// Reads a JSON escape such as `\u00e9`, or a pair of such surrogates. Returns the character and the escape's length.
fn json_character(text: &[u8]) -> Option<(char, usize)> {
    let units = text.chunks(6).map_while(|escape| u16::try_from(number_after("\\u", escape, 4)?).ok());
    let character = char::decode_utf16(units).next()?.ok()?;
    Some((character, 6 * character.len_utf16()))
}

/// Reads an HTML escape such as `&#47;` or `&#x2F;`. Returns the character and the escape's length.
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
