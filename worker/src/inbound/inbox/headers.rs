//! Reads a request's headers as text. Invalid bytes are refused and never replaced, because two different ids could
//! then become one.

use percent_encoding::percent_decode;
use reqwest::header::HeaderMap;

use crate::{
    event::{TRACE_CONTEXT, media_type},
    names::excerpt,
};

/// The headers that give plain JSON its id.
const ID_HEADERS: [&str; 2] = ["webhook-id", "idempotency-key"];
/// The headers that give plain JSON its correlation and causation ids. Each proxy may add another copy, and the first
/// copy is the sender's.
const CORRELATION_HEADERS: [&str; 2] = ["x-correlation-id", "x-causation-id"];

/// Returns the headers that describe the event. A header that the request's mode does not use is not read, and so
/// cannot cause a refusal.
pub(super) fn read(headers: &HeaderMap, takes_plain_json: bool) -> Result<Vec<(String, String)>, String> {
    let mut read = Vec::new();
    let content_type =
        single_value(headers, "content-type")?.map(|value| text("content-type", value)).transpose()?;
    let is_structured =
        content_type.as_deref().is_some_and(|given| media_type(given).starts_with("application/cloudevents"));
    let is_binary = headers.get("ce-specversion").is_some_and(|version| !version.is_empty());
    read.extend(content_type.map(|given| ("content-type".to_owned(), given)));

    if !is_structured && is_binary {
        for name in headers.keys().map(|name| name.as_str()).filter(|name| name.starts_with("ce-")) {
            let value = attribute(single_value(headers, name)?.unwrap_or_default());
            read.push((name.to_owned(), value.map_err(|cause| problem(name, cause))?));
        }
    } else if !is_structured && takes_plain_json {
        for name in ID_HEADERS.into_iter().chain(CORRELATION_HEADERS) {
            let first = || headers.get(name).map(|value| value.as_bytes());
            if let Some(value) =
                if ID_HEADERS.contains(&name) { single_value(headers, name)? } else { first() }
            {
                read.push((name.to_owned(), text(name, value)?));
            }
        }
    }
    read.extend(TRACE_CONTEXT.iter().filter_map(|name| Some(((*name).to_owned(), trace(headers, name)?))));
    Ok(read)
}

/// Returns a header's value, or fails if the header is repeated with another value.
fn single_value<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a [u8]>, String> {
    let mut values = headers.get_all(name).into_iter();
    let Some(first) = values.next() else { return Ok(None) };
    if values.all(|other| other == first) {
        Ok(Some(first.as_bytes()))
    } else {
        Err(problem(name, "is given twice, with different values"))
    }
}

fn text(name: &str, value: &[u8]) -> Result<String, String> {
    str::from_utf8(value).map(str::to_owned).map_err(|_| problem(name, "is not UTF-8 text"))
}

/// Returns a header of the trace context. One that cannot be read is dropped, and the event is still accepted.
/// `tracestate` is a list, which may come in several headers.
fn trace(headers: &HeaderMap, name: &str) -> Option<String> {
    let most = if name == "tracestate" { usize::MAX } else { 1 };
    let values: Option<Vec<_>> =
        headers.get_all(name).iter().take(most).map(|value| value.to_str().ok()).collect();
    values.filter(|values| !values.is_empty()).map(|values| values.join(","))
}

/// Decodes an attribute as CloudEvents' HTTP binding says: it unquotes the value, and then percent-decodes it once.
fn attribute(value: &[u8]) -> Result<String, &'static str> {
    let unquoted = unquote(value.trim_ascii())
        .ok_or("has a quote that does not enclose its value; write a quote as %22")?;
    let is_escape =
        |after: &[u8]| after.get(..2).is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit));
    // The decoder would keep a `%` that starts no escape, and `100%` would then be the same id as `100%25`.
    if !unquoted.split(|byte| *byte == b'%').skip(1).all(is_escape) {
        return Err("has a `%` without two hex digits after it; write a percent sign as %25");
    }
    String::from_utf8(percent_decode(&unquoted).collect())
        .map_err(|_| "is not UTF-8 text once it is percent-decoded")
}

/// Removes a value's quotes, between which a backslash escapes the next byte. Returns `None` if there are quotes that
/// do not enclose the whole value, because `a"b"c` would otherwise be the same id as `abc`.
fn unquote(value: &[u8]) -> Option<Vec<u8>> {
    let Some(rest) = value.strip_prefix(b"\"") else {
        return (!value.contains(&b'"')).then(|| value.to_vec());
    };
    let (mut unquoted, mut bytes) = (Vec::with_capacity(rest.len()), rest.iter());
    loop {
        match *bytes.next()? {
            b'"' => return bytes.next().is_none().then_some(unquoted),
            b'\\' => unquoted.push(*bytes.next()?),
            byte => unquoted.push(byte),
        }
    }
}

fn problem(name: &str, cause: &str) -> String {
    format!("the header `{}` {cause}", excerpt(name, 60))
}
