//! Which keys a table may have: the fields of the struct that it is read into.

use serde::{
    Deserializer,
    de::{DeserializeOwned, Error as _, Visitor, value::Error},
    forward_to_deserialize_any,
};

pub(super) type KeyNames = &'static [&'static str];

/// The sections that share the first part of their heading, such as all `[destinations.<name>]`.
pub(super) struct Group {
    pub(super) name: &'static str,
    pub(super) keys: fn() -> KeyNames,
    /// Whether one name may have several sections, as `[[reducers.<name>]]`.
    pub(super) is_repeatable: bool,
    /// The keys that users may well expect here, each with what to do instead.
    pub(super) advice: &'static [(&'static str, &'static str)],
}

impl Group {
    /// A group whose sections are read into `T`.
    pub(super) const fn of<T: DeserializeOwned>(name: &'static str) -> Self {
        Self { name, keys: keys_of::<T>, is_repeatable: false, advice: &[] }
    }

    pub(super) const fn repeatable(self) -> Self {
        Self { is_repeatable: true, ..self }
    }

    pub(super) const fn with_advice(self, advice: &'static [(&'static str, &'static str)]) -> Self {
        Self { advice, ..self }
    }
}

/// The keys of a struct that derives `Deserialize`. It must have no `flatten`, which hides them.
pub(super) fn keys_of<T: DeserializeOwned>() -> KeyNames {
    let mut keys: KeyNames = &[];
    // The probe has no values to give, so this always fails.
    let _ = T::deserialize(KeyProbe(&mut keys));
    keys
}

/// What to say of a key that is not among the known ones.
pub(super) fn unknown_key(unknown: &str, known: &[&str]) -> String {
    match nearest(unknown, known) {
        Some(key) => format!("unknown key; did you mean `{key}`?"),
        None => format!("unknown key; the keys here are {}", known.join(", ")),
    }
}

/// Returns the known word that `unknown` is most likely a misspelling of, if any is similar enough.
pub(super) fn nearest<'a>(unknown: &str, known: &[&'a str]) -> Option<&'a str> {
    let likeness = |word: &str| strsim::jaro(&unknown.to_lowercase(), word);
    let nearest = known.iter().copied().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    nearest.filter(|word| likeness(word) > 0.75)
}

/// Notes the names of the fields, which a derived `Deserialize` hands to its deserializer.
struct KeyProbe<'a>(&'a mut KeyNames);

impl<'de> Deserializer<'de> for KeyProbe<'_> {
    type Error = Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        keys: KeyNames,
        visitor: V,
    ) -> Result<V::Value, Error> {
        *self.0 = keys;
        self.deserialize_any(visitor)
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        Err(Error::custom("the probe has no values"))
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}
