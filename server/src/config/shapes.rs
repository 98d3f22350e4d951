//! Values that may be written in two shapes. Serde's `untagged` would lose the place and the cause of a mistake.

use std::{collections::BTreeMap, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{
        Error, MapAccess, SeqAccess, Visitor,
        value::{MapAccessDeserializer, SeqAccessDeserializer},
    },
};

use super::fields::{Expressions, Pairs};

pub(super) enum TextOrList {
    Text(String),
    List(Vec<String>),
}

impl<'de> Deserialize<'de> for TextOrList {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TextOrListVisitor)
    }
}

struct TextOrListVisitor;

impl<'de> Visitor<'de> for TextOrListVisitor {
    type Value = TextOrList;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string in quotes")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<TextOrList, E> {
        Ok(TextOrList::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<TextOrList, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(list)).map(TextOrList::List)
    }
}

pub(super) enum TextOrTable {
    Text(String),
    Table(Pairs),
}

impl<'de> Deserialize<'de> for TextOrTable {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TextOrTableVisitor)
    }
}

struct TextOrTableVisitor;

impl<'de> Visitor<'de> for TextOrTableVisitor {
    type Value = TextOrTable;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string in quotes")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<TextOrTable, E> {
        Ok(TextOrTable::Text(text.to_owned()))
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<TextOrTable, A::Error> {
        let table = BTreeMap::deserialize(MapAccessDeserializer::new(table))?;
        Ok(TextOrTable::Table(Some(table).into()))
    }
}

/// A [`TextOrTable`] whose texts are expressions. It differs only in what it says of a value of another shape.
pub(super) struct ExpressionOrTable(pub(super) TextOrTable);

impl<'de> Deserialize<'de> for ExpressionOrTable {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ExpressionOrTableVisitor).map(Self)
    }
}

struct ExpressionOrTableVisitor;

impl<'de> Visitor<'de> for ExpressionOrTableVisitor {
    type Value = TextOrTable;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"an expression in quotes, such as "data.amount", "[]" or "'2030-01-31'""#)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<TextOrTable, E> {
        Ok(TextOrTable::Text(text.to_owned()))
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<TextOrTable, A::Error> {
        let table = BTreeMap::<String, ExpressionOrTable>::deserialize(MapAccessDeserializer::new(table))?;
        Ok(TextOrTable::Table(Expressions::from(Some(table)).0))
    }
}

/// A list of HTTP statuses, or a table with such a list for each method.
pub(super) struct Statuses(pub(super) Vec<(Option<String>, Vec<u16>)>);

impl<'de> Deserialize<'de> for Statuses {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let narrow = |(method, statuses): (Option<String>, Vec<u32>)| {
            let statuses: Result<_, _> = statuses.into_iter().map(u16::try_from).collect();
            statuses
                .map(|statuses| (method, statuses))
                .map_err(|_| D::Error::custom("a status must be 200 to 599"))
        };
        deserializer
            .deserialize_any(StatusesVisitor)?
            .into_iter()
            .map(narrow)
            .collect::<Result<_, _>>()
            .map(Self)
    }
}

struct StatusesVisitor;

impl<'de> Visitor<'de> for StatusesVisitor {
    type Value = Vec<(Option<String>, Vec<u32>)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of statuses, like [409], or one for each method, like { DELETE = [404] }")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
        Ok(vec![(None, Vec::deserialize(SeqAccessDeserializer::new(list))?)])
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Self::Value, A::Error> {
        let table = BTreeMap::deserialize(MapAccessDeserializer::new(table))?;
        Ok(table.into_iter().map(|(method, statuses)| (Some(method), statuses)).collect())
    }
}
