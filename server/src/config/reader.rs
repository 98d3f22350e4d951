//! Reads a section into a struct with serde.
//!
//! This takes the place of toml's own deserializer, whose errors repeat the value that they did not like. It also
//! expands the variables in every string, so a field can be a plain `String`. A literal section refuses
//! variables instead.

use std::vec;

use serde::{
    Deserializer,
    de::{
        DeserializeOwned, DeserializeSeed, Error as _, IntoDeserializer, MapAccess, Visitor,
        value::{MapAccessDeserializer, SeqDeserializer},
    },
    forward_to_deserialize_any,
};
use toml::de::{DeArray, DeValue};

use super::{
    TextMistake,
    keys::KeyNames,
    read_error::ReadError,
    section::Section,
    variables::{expand, unescape},
};

type Result<T, E = ReadError> = std::result::Result<T, E>;

impl Section<'_> {
    /// Reads the keys that `T` has. Unknown keys were refused when the section was found.
    pub(super) fn read<T: DeserializeOwned>(&self) -> Result<T, TextMistake> {
        T::deserialize(MapAccessDeserializer::new(TableReader::new(self)))
            .map_err(|error| error.at(|cause| self.own_mistake(cause)))
    }
}

/// Gives serde the keys of a table one by one, and adds the place to the error of each value.
struct TableReader<'a> {
    section: &'a Section<'a>,
    rest: vec::IntoIter<(&'a str, &'a DeValue<'a>)>,
    current: Option<(&'a str, &'a DeValue<'a>)>,
}

impl<'a> TableReader<'a> {
    fn new(section: &'a Section<'a>) -> Self {
        Self { section, rest: section.in_file_order().into_iter(), current: None }
    }
}

impl<'de> MapAccess<'de> for TableReader<'_> {
    type Error = ReadError;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>> {
        self.current = self.rest.next();
        self.current.map(|(key, _)| seed.deserialize(key.into_deserializer())).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value> {
        let (key, value) = self.current.take().ok_or_else(|| ReadError::expected("a key"))?;
        seed.deserialize(ValueReader { section: self.section, key, value, is_in_list: false })
            .map_err(|error| ReadError::Located(error.at(|cause| self.section.mistake(key, cause))))
    }
}

/// The value of one key, or one item of its list.
#[derive(Clone, Copy)]
struct ValueReader<'a> {
    section: &'a Section<'a>,
    key: &'a str,
    value: &'a DeValue<'a>,
    is_in_list: bool,
}

impl ValueReader<'_> {
    fn expected(self, alone: &str, list: &str) -> ReadError {
        ReadError::expected(if self.is_in_list { list } else { alone })
    }
}

impl<'de> Deserializer<'de> for ValueReader<'_> {
    type Error = ReadError;

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let expected = || self.expected("a string in quotes", r#"a list of strings, like ["a", "b"]"#);
        let written = self.value.as_str().ok_or_else(expected)?;
        let text = if self.section.is_literal { unescape(written) } else { expand(written) };
        visitor.visit_string(text.map_err(ReadError::custom)?)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let flag = self.value.as_bool();
        visitor.visit_bool(flag.ok_or_else(|| ReadError::expected("true or false, without quotes"))?)
    }

    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let number = self.value.as_integer().and_then(|it| u32::from_str_radix(it.as_str(), it.radix()).ok());
        visitor.visit_u32(number.ok_or_else(|| {
            let alone = format!("a whole number from 0 to {}, without quotes", u32::MAX);
            self.expected(&alone, "a list of whole numbers, like [1, 2]")
        })?)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        // Only the type of the items can say what the list should hold. So a value that is no list is read as a
        // list whose one item fits no type, and that item gives the error.
        let misfit = DeValue::Array(DeArray::new());
        let items = match self.value.as_array() {
            Some(items) => items.iter().map(|item| item.get_ref()).collect(),
            None => vec![&misfit],
        };
        let (section, key) = (self.section, self.key);
        let items = items.into_iter().map(|value| ValueReader { section, key, value, is_in_list: true });
        SeqDeserializer::new(items).deserialize_any(visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let expected = || ReadError::expected(r#"a table of strings, like { name = "value" }"#);
        let section = self.section.child(self.key, self.value.as_table().ok_or_else(expected)?);
        visitor.visit_map(TableReader::new(&section))
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, keys: KeyNames, visitor: V) -> Result<V::Value> {
        let expected = || ReadError::expected(format!("a table with the keys {}", keys.join(", ")));
        let section = self.section.child(self.key, self.value.as_table().ok_or_else(expected)?);
        visitor.visit_map(TableReader::new(&section.with_only(keys).map_err(ReadError::Located)?))
    }

    /// Serves [`Literal`](super::fields::Literal), which is the only newtype that is read as one.
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        let (section, Self { key, value, is_in_list, .. }) = (self.section.literal(), self);
        visitor.visit_newtype_struct(ValueReader { section: &section, key, value, is_in_list })
    }

    /// TOML has no null, so a key that is there has a value.
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_some(self)
    }

    /// A value that is passed over may name variables that are not set.
    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_unit()
    }

    /// Serves the keys that may be written in more than one shape. In a literal section these hold expressions, so a
    /// number or a boolean is given as its text. A float never becomes binary, and so stays exact.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let is_literal = self.section.is_literal;
        match self.value {
            DeValue::Boolean(flag) if is_literal => visitor.visit_string(flag.to_string()),
            DeValue::Float(number) if is_literal => {
                visitor.visit_str(number.as_str().trim_start_matches('+'))
            }
            DeValue::Integer(number) if is_literal => {
                let number = i128::from_str_radix(number.as_str(), number.radix());
                visitor.visit_string(
                    number.map_err(|_| ReadError::custom("the number is too long"))?.to_string(),
                )
            }
            // A nested table stands for the fields in it, so an empty one would silently change nothing.
            DeValue::Table(table) if is_literal && table.is_empty() => {
                Err(ReadError::custom("the table is empty; fill it, or leave the key out"))
            }
            DeValue::String(_) => self.deserialize_string(visitor),
            DeValue::Array(_) => self.deserialize_seq(visitor),
            DeValue::Table(_) => self.deserialize_map(visitor),
            _ => Err(ReadError::expected(&visitor as &dyn serde::de::Expected)),
        }
    }

    // No key has one of these types. A number other than `u32` would need a method like `deserialize_u32`.
    forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u64 f32 f64 char str bytes byte_buf unit unit_struct tuple tuple_struct
        enum identifier
    }
}

impl IntoDeserializer<'_, ReadError> for ValueReader<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
