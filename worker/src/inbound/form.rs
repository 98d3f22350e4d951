//! Turns the body of an HTML form into JSON.

use std::collections::HashMap;

use percent_encoding::percent_decode_str;

use crate::json::{Fields, quote};

pub(super) const MEDIA_TYPE: &str = "application/x-www-form-urlencoded";

/// Returns an object with the form's fields, in their order. Each value is a string, or an array of strings if its name
/// is repeated. A form whose only field is `payload`, with an object in it, gives that object.
pub(super) fn to_json(form: &str) -> Result<String, String> {
    let (mut fields, mut places) = (Vec::<(String, Vec<String>)>::new(), HashMap::new());
    for pair in form.split('&').filter(|pair| !pair.is_empty()) {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        let place = *places.entry(decode(name)?).or_insert_with_key(|name| {
            fields.push((name.clone(), Vec::new()));
            fields.len() - 1
        });
        fields[place].1.push(decode(value)?);
    }
    if let [(name, values)] = &fields[..]
        && let ("payload", [payload]) = (name.as_str(), &values[..])
        && Fields::parse(payload).is_ok()
    {
        return Ok(payload.trim().to_owned());
    }
    let fields = fields.iter().map(|(name, values)| match &values[..] {
        [value] => format!("{}:{}", quote(name), quote(value)),
        values => format!("{}:{}", quote(name), serde_json::json!(values)),
    });
    Ok(format!("{{{}}}", Vec::from_iter(fields).join(",")))
}

/// Decodes a name or a value. The usual decoders would replace bytes that are not UTF-8, and so lose them.
fn decode(encoded: &str) -> Result<String, String> {
    let spaced = encoded.replace('+', " ");
    let text = percent_decode_str(&spaced).decode_utf8();
    text.map(String::from).map_err(|_| "the form is not UTF-8 text once it is percent-decoded".to_owned())
}
