//! The types that a section's fields may have, beside an `Option` of `String`, `u32`, `bool`, a `Vec` or a struct.
//!
//! [`ParsedText`], [`SecretList`] and [`Pairs`] are empty if their key is left out, and go straight to `maybe`.

use std::{collections::BTreeMap, option, vec};

use serde::{Deserialize, Deserializer, de::Error as _};

use super::{
    keys::nearest,
    section::join_path,
    shapes::{ExpressionOrTable, TextOrList, TextOrTable},
};

/// A value that is written as a string. Its error says what was expected, and must not repeat the text.
pub(super) trait FromText: Sized {
    fn from_text(text: &str) -> Result<Self, String>;
}

/// Returns the value that has this word, in any case.
pub(super) fn one_of<T, const N: usize>(text: &str, choices: [(&str, T); N]) -> Result<T, String> {
    let words = choices.each_ref().map(|(word, _)| *word);
    let found = choices.into_iter().find(|(word, _)| word.eq_ignore_ascii_case(text.trim()));
    found.map(|(_, value)| value).ok_or_else(|| {
        let hint = nearest(text, &words).map(|word| format!("; did you mean {word:?}?")).unwrap_or_default();
        format!("expected one of {}{hint}", words.map(|word| format!("{word:?}")).join(", "))
    })
}

/// A string with a meaning, such as a duration.
pub(super) struct ParsedText<T>(pub(super) Option<T>);

impl<'de, T: FromText> Deserialize<'de> for ParsedText<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Option::<String>::deserialize(deserializer)?;
        text.as_deref().map(T::from_text).transpose().map(Self).map_err(D::Error::custom)
    }
}

impl<T> Default for ParsedText<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> IntoIterator for ParsedText<T> {
    type Item = T;
    type IntoIter = option::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

/// A string that is stored in the database, and so may name no variable. The reader knows it by being a newtype.
#[derive(Deserialize)]
pub(super) struct Literal(pub(super) String);

/// A string, or a list of them. An empty list is refused, since it would look like a guard and be none.
#[derive(Deserialize)]
#[serde(try_from = "Option<TextOrList>")]
pub(super) struct SecretList(Vec<String>);

impl TryFrom<Option<TextOrList>> for SecretList {
    type Error = &'static str;

    fn try_from(written: Option<TextOrList>) -> Result<Self, Self::Error> {
        match written {
            None => Ok(Self(Vec::new())),
            Some(TextOrList::Text(secret)) => Ok(Self(vec![secret])),
            Some(TextOrList::List(secrets)) if secrets.is_empty() => {
                Err("the list is empty; fill it, or leave the key out")
            }
            Some(TextOrList::List(secrets)) => Ok(Self(secrets)),
        }
    }
}

impl IntoIterator for SecretList {
    type Item = String;
    type IntoIter = vec::IntoIter<String>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

/// A table of strings. A name with dots may be written with or without quotes.
#[derive(Deserialize)]
#[serde(from = "Option<BTreeMap<String, TextOrTable>>")]
pub(super) struct Pairs(pub(super) Vec<(String, String)>);

impl From<Option<BTreeMap<String, TextOrTable>>> for Pairs {
    fn from(table: Option<BTreeMap<String, TextOrTable>>) -> Self {
        let pairs = table.into_iter().flatten().flat_map(|(name, value)| match value {
            TextOrTable::Text(text) => vec![(name, text)],
            TextOrTable::Table(inner) => {
                inner.into_iter().map(|(rest, text)| (join_path(&name, &rest), text)).collect()
            }
        });
        Self(pairs.collect())
    }
}

impl IntoIterator for Pairs {
    type Item = (String, String);
    type IntoIter = vec::IntoIter<(String, String)>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

/// A table of fields, each with its expression.
#[derive(Deserialize)]
#[serde(from = "Option<BTreeMap<String, ExpressionOrTable>>")]
pub(super) struct Expressions(pub(super) Pairs);

impl From<Option<BTreeMap<String, ExpressionOrTable>>> for Expressions {
    fn from(table: Option<BTreeMap<String, ExpressionOrTable>>) -> Self {
        let entries = table.into_iter().flatten().map(|(name, value)| (name, value.0));
        Self(Pairs::from(Some(BTreeMap::from_iter(entries))))
    }
}
