//! Finds where a character of a string's value is written, among the string's quotes and escapes.

/// Returns the offset in `written` of the value's character with this number, counted from 1. `written` is a TOML
/// string with its quotes. For any other value, the result is `None`.
pub(super) fn offset_of_character(written: &str, number: usize) -> Option<usize> {
    let quote = ["\"\"\"", "'''", "\"", "'"].into_iter().find(|quote| written.starts_with(*quote))?;
    let mut rest = written.strip_prefix(quote)?.strip_suffix(quote)?;
    if quote.len() > 1 {
        rest = rest.strip_prefix("\r\n").or(rest.strip_prefix('\n')).unwrap_or(rest);
    }
    let has_escapes = quote.starts_with('"');
    let mut passed = 0;
    loop {
        let length = match rest.as_bytes() {
            // A backslash at the end of a line stands for no character, and nor does the space that follows it.
            [b'\\', next, ..] if has_escapes && next.is_ascii_whitespace() => {
                rest = rest[1..].trim_ascii_start();
                continue;
            }
            _ if passed + 1 >= number => break,
            [b'\\', b'x', ..] if has_escapes => r"\x00".len(),
            [b'\\', b'u', ..] if has_escapes => r"\u0000".len(),
            [b'\\', b'U', ..] if has_escapes => r"\U00000000".len(),
            [b'\\', ..] if has_escapes => r"\n".len(),
            [b'$', b'$', b'{', ..] => "$$".len(),
            _ => rest.chars().next()?.len_utf8(),
        };
        (rest, passed) = (rest.get(length..)?, passed + 1);
    }
    Some(written.len() - quote.len() - rest.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_character_is_found_behind_quotes_and_escapes() {
        for (written, number) in [
            (r#""?""#, 1),
            (r#""é\"\u00e9\U000000e9\xe9$${?""#, 8),
            (r"'\n?'", 3),
            ("'''\r\na\n?'''", 3),
            ("\"\"\"a\\ \n   ?\"\"\"", 2),
        ] {
            assert_eq!(offset_of_character(written, number), written.find('?'), "{written}");
        }
        assert_eq!(offset_of_character(r#""a +""#, 4), Some(4));
        assert_eq!(offset_of_character("1.5", 1), None);
    }
}
