//! What the code from `#[derive(Event)]` calls. It goes through the enum's own `Serialize` and `Deserialize`, so that
//! serde's options on its fields hold for the event's data.

use std::iter;

pub use serde;
use serde::{
    Serialize,
    de::{
        DeserializeOwned,
        value::{MapAccessDeserializer, MapDeserializer},
    },
};
pub use serde_json::Result as JsonResult;
use serde_json::value::RawValue;

use crate::json::Fields;

/// Returns a variant's fields as JSON, or `None` if it has none. Serde writes `{"Variant": fields}`, or just the name.
pub fn variant_to_json<E: Serialize>(event: &E) -> JsonResult<Option<String>> {
    let tagged = serde_json::to_string(event)?;
    if tagged.starts_with('"') {
        return Ok(None);
    }
    Ok(Fields::parse(&tagged)?.iter().next().map(|(_, fields)| fields.to_owned()))
}

/// Decodes the variant with this index. It goes by the index, because serde's options may have renamed the variant.
pub fn variant_from_json<E: DeserializeOwned>(index: usize, fields: Option<&str>) -> JsonResult<E> {
    let fields: &RawValue = serde_json::from_str(fields.unwrap_or("null"))?;
    E::deserialize(MapAccessDeserializer::new(MapDeserializer::new(iter::once((index as u64, fields)))))
}

/// Whether no earlier type equals the one at this index. It uses loops, because it runs while compiling.
pub const fn is_first(types: &[&str], index: usize) -> bool {
    let (own, mut earlier) = (types[index].as_bytes(), 0);
    while earlier < index {
        let (other, mut alike) = (types[earlier].as_bytes(), 0);
        while other.len() == own.len() && alike < own.len() && other[alike] == own[alike] {
            alike += 1;
        }
        if alike == own.len() && alike == other.len() {
            return false;
        }
        earlier += 1;
    }
    true
}
