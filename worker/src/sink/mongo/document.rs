//! Converts a model to a native document, with its fields in order and its numbers unrounded.

use mongodb::bson::{Binary, Bson, Decimal128, Document, doc, spec::BinarySubtype};
use serde_json::value::RawValue;

use crate::{json::Fields, sink::SinkChange};

/// The deepest nesting of a model. MongoDB allows 100 levels, and the command that carries a document takes some.
const MAX_SYNC_DEPTH: usize = 90;
const OWN_FIELDS: [&str; 3] = ["_id", "_position", "_revision"];

pub(super) fn of(change: &SinkChange, revision: i64) -> Result<Document, String> {
    let mut document = doc! { "_id": &change.key };
    match change.model.as_deref().map(|model| value(model, MAX_SYNC_DEPTH)).transpose()? {
        Some(Bson::Document(fields)) => match OWN_FIELDS.iter().find(|name| fields.contains_key(name)) {
            Some(name) => {
                return Err(format!("the sink needs the field `{name}` itself; rename the model's"));
            }
            None => document.extend(fields),
        },
        Some(other) => _ = document.insert("value", other),
        None => {}
    }
    document.extend(change.position.map(|position| ("_position".to_owned(), position.into())));
    document.insert("_revision", revision);
    Ok(document)
}

/// Returns the marker that a deleted model leaves: a document with no position, which stops a late write from bringing
/// the model back. Each of the `unique` fields holds the key as binary data, which no model and no other marker has.
pub(super) fn marker(key: &str, revision: i64, unique: &[String]) -> Document {
    let mut marker = doc! { "_id": key, "_revision": revision };
    for path in unique.iter().filter(|path| !OWN_FIELDS.contains(&path.as_str())) {
        fill(&mut marker, path, Binary { subtype: BinarySubtype::Generic, bytes: key.into() });
    }
    marker
}

fn fill(document: &mut Document, path: &str, value: Binary) {
    match path.split_once('.') {
        Some((name, rest)) => {
            let mut inner = document.get_document(name).cloned().unwrap_or_default();
            fill(&mut inner, rest, value);
            document.insert(name, inner);
        }
        None => _ = document.entry(path.to_owned()).or_insert(value.into()),
    }
}

fn value(json: &str, depth: usize) -> Result<Bson, String> {
    let depth = depth.checked_sub(1).ok_or("it is nested too deeply for MongoDB")?;
    let invalid = |error: serde_json::Error| error.to_string();
    Ok(match json.as_bytes() {
        [b'{', ..] => {
            let fields = Fields::parse(json).map_err(invalid)?;
            let fields = fields.iter().map(|(name, json)| Ok((name.to_owned(), value(json, depth)?)));
            fields.collect::<Result<Document, String>>()?.into()
        }
        [b'[', ..] => {
            let items: Vec<&RawValue> = serde_json::from_str(json).map_err(invalid)?;
            items.iter().map(|item| value(item.get(), depth)).collect::<Result<Vec<_>, _>>()?.into()
        }
        [b'"', ..] => serde_json::from_str::<String>(json).map_err(invalid)?.into(),
        b"true" => true.into(),
        b"false" => false.into(),
        b"null" => Bson::Null,
        _ => number(json)?,
    })
}

/// Converts a JSON number to the first of int, long, double and decimal that keeps all its digits.
fn number(text: &str) -> Result<Bson, String> {
    if let Ok(whole) = text.parse::<i64>() {
        return Ok(i32::try_from(whole).map_or(whole.into(), Bson::from));
    }
    let digits = |text: &str| {
        let mantissa = text.split(['e', 'E']).next().unwrap_or(text);
        mantissa.replace(['.', '-'], "").trim_matches('0').to_owned()
    };
    match text.parse::<f64>() {
        Ok(double) if double.is_finite() && digits(&format!("{double:e}")) == digits(text) => {
            Ok(double.into())
        }
        _ => {
            text.parse::<Decimal128>().map(Bson::from).map_err(|_| format!("MongoDB would round {text:.60}"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_gets_the_plainest_type_that_keeps_its_digits() {
        let decimal = |text: &str| Bson::from(text.parse::<Decimal128>().unwrap());
        assert_eq!(number("7"), Ok(Bson::Int32(7)));
        assert_eq!(number("9007199254740993"), Ok(Bson::Int64(9_007_199_254_740_993)));
        assert_eq!(number("-0.10"), Ok(Bson::Double(-0.1)));
        for text in ["18446744073709551615", "0.12345678901234567890", "1e-400"] {
            assert_eq!(number(text), Ok(decimal(text)));
        }
        assert!(number(&"123456789".repeat(5)).is_err());
    }
}
