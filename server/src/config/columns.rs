//! The key `columns`, which every kind of reducer has.

use std::{collections::BTreeMap, fmt};

use ensue::ColumnType;
use serde::{
    Deserialize, Deserializer,
    de::{
        Error, MapAccess, Visitor,
        value::{MapAccessDeserializer, StrDeserializer},
    },
};

/// A table of columns by name. It is empty if its key is left out.
#[derive(Default, Deserialize)]
#[serde(from = "Option<BTreeMap<String, TypeOrTable>>")]
pub(super) struct Columns(BTreeMap<String, TypeOrTable>);

impl Columns {
    /// Calls `add` with each column's name, field and type.
    pub(super) fn add_to<R>(self, reducer: R, add: impl Fn(R, String, String, ColumnType) -> R) -> R {
        self.0.into_iter().fold(reducer, |reducer, (name, TypeOrTable(keys))| {
            let field = keys.field.unwrap_or_else(|| name.clone());
            add(reducer, name, field, keys.kind)
        })
    }
}

impl From<Option<BTreeMap<String, TypeOrTable>>> for Columns {
    fn from(table: Option<BTreeMap<String, TypeOrTable>>) -> Self {
        Self(table.unwrap_or_default())
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ColumnKeys {
    #[serde(rename = "type", deserialize_with = "read_type")]
    kind: ColumnType,
    field: Option<String>,
}

/// The config's reader has no enums, so a type is read as a string first.
fn read_type<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ColumnType, D::Error> {
    parse_type(&String::deserialize(deserializer)?)
}

fn parse_type<E: Error>(text: &str) -> Result<ColumnType, E> {
    ColumnType::deserialize(StrDeserializer::<E>::new(text))
}

struct TypeOrTable(ColumnKeys);

impl<'de> Deserialize<'de> for TypeOrTable {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TypeOrTableVisitor).map(Self)
    }
}

struct TypeOrTableVisitor;

impl<'de> Visitor<'de> for TypeOrTableVisitor {
    type Value = ColumnKeys;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"a type like "numeric", or a table like { type = "text", field = "address.city" }"#)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<ColumnKeys, E> {
        Ok(ColumnKeys { kind: parse_type(text)?, field: None })
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<ColumnKeys, A::Error> {
        ColumnKeys::deserialize(MapAccessDeserializer::new(table))
    }
}
