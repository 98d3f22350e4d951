//! Splits a JSON list or object into the text of its children.
//!
//! Events and models were checked when they were stored, so this only follows their quotes and brackets. `json::Fields`
//! checks every value again, which made it the largest cost of a projection's replay. Text that is not JSON gives an
//! error or meaningless children, but no panic. There is no recursion, so any depth is safe.

use std::borrow::Cow;

use super::errors::ValueFlaw;

/// A field's name, or an empty name for a list's item, with the child's JSON.
pub(super) type RawChild<'a> = (Cow<'a, str>, &'a str);

/// Splits a list or an object that has no white space around it.
pub(super) fn split(json: &str) -> Result<Vec<RawChild<'_>>, ValueFlaw> {
    let mut children = Vec::with_capacity(8);
    for_each_child(json, |name, child| children.push((name, child)))?;
    Ok(children)
}

pub(super) fn for_each_child<'a>(
    json: &'a str,
    visit: impl FnMut(Cow<'a, str>, &'a str),
) -> Result<(), ValueFlaw> {
    visit_children(json, visit).ok_or(ValueFlaw::Unreadable)
}

/// Returns the first field of this name.
pub(super) fn field<'a>(fields: &[RawChild<'a>], name: &str) -> Option<&'a str> {
    fields.iter().find(|field| field.0 == name).map(|field| field.1)
}

/// Returns the text of a JSON string. It fails for half of a surrogate pair, which JSON allows but Unicode does not.
pub(super) fn unquote(json: &str) -> Option<Cow<'_, str>> {
    let text = json.strip_prefix('"')?.strip_suffix('"')?;
    if text.bytes().any(|byte| byte == b'\\') {
        serde_json::from_str(json).ok().map(Cow::Owned)
    } else {
        Some(text.into())
    }
}

fn visit_children<'a>(json: &'a str, mut visit: impl FnMut(Cow<'a, str>, &'a str)) -> Option<()> {
    let bytes = json.as_bytes();
    let is_object = match bytes {
        [b'{', .., b'}'] => true,
        [b'[', .., b']'] => false,
        _ => return None,
    };
    let (mut at, last) = (skip_space(bytes, 1), bytes.len() - 1);
    while at != last {
        let mut name = Cow::Borrowed("");
        if is_object {
            let end = string_end(bytes, at)?;
            name = unquote(json.get(at..end)?)?;
            at = after(b':', bytes, end)?;
        }
        let end = value_end(bytes, at)?;
        visit(name, json.get(at..end).filter(|child| !child.is_empty())?);
        at = after(b',', bytes, end).or_else(|| (skip_space(bytes, end) == last).then_some(last))?;
    }
    Some(())
}

/// Passes a separator, with the white space on both sides of it.
fn after(separator: u8, bytes: &[u8], start: usize) -> Option<usize> {
    let at = skip_space(bytes, start);
    (bytes.get(at) == Some(&separator)).then(|| skip_space(bytes, at + 1))
}

fn skip_space(bytes: &[u8], mut at: usize) -> usize {
    while bytes.get(at).is_some_and(|byte| *byte <= b' ') {
        at += 1;
    }
    at
}

fn string_end(bytes: &[u8], start: usize) -> Option<usize> {
    let mut at = start + 1;
    loop {
        match bytes.get(at)? {
            b'"' => return Some(at + 1),
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
}

fn value_end(bytes: &[u8], start: usize) -> Option<usize> {
    match bytes.get(start)? {
        b'"' => string_end(bytes, start),
        b'{' | b'[' => {
            let (mut at, mut depth) = (start + 1, 1usize);
            while depth > 0 {
                match bytes.get(at)? {
                    b'"' => at = string_end(bytes, at)? - 1,
                    b'{' | b'[' => depth += 1,
                    b'}' | b']' => depth -= 1,
                    _ => {}
                }
                at += 1;
            }
            Some(at)
        }
        _ => Some(
            start + bytes[start..].iter().position(|byte| matches!(byte, b',' | b'}' | b']' | ..=b' '))?,
        ),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::value::RawValue;

    use super::*;
    use crate::json::Fields;

    #[test]
    fn valid_json_is_split_as_serde_splits_it() {
        let pieces = [
            "{",
            "}",
            "[",
            "]",
            ",",
            ",",
            " ",
            "\n",
            "-1.5e3",
            "null",
            r#""é":"#,
            r#""\u00e9\"" :"#,
            r#""]\\""#,
            "\"",
            "é",
        ];
        let (mut random, mut compared) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..30_000 {
            let inside = String::from_iter((0..random.usize(..8)).map(|_| random.choice(pieces).unwrap()));
            let (list, object) = (format!("[{inside}]"), format!(r#"{{"a":{inside}}}"#));
            let (items, fields) = (split(&list), split(&object));
            if let Ok(expected) = serde_json::from_str::<Vec<&RawValue>>(&list) {
                assert!(
                    items.unwrap().iter().map(|item| item.1).eq(expected.iter().map(|item| item.get())),
                    "{list}"
                );
            }
            if let Ok(expected) = Fields::parse(&object) {
                assert!(
                    fields.unwrap().iter().map(|(name, json)| (&**name, *json)).eq(expected.iter()),
                    "{object}"
                );
                compared += usize::from(expected.iter().count() > 1);
            }
        }
        assert!(compared > 0, "no object had several fields");
    }
}
