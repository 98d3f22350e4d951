//! What an operator asks an erasure to do.

use std::collections::BTreeMap;

use macro_rules_attribute::derive;
use serde::{Deserialize, Serialize};

use crate::parts::FromParts;

/// Chooses a person's events, to erase or to export. It needs a stream, an id or a condition, and an event must match
/// each of those that it has.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct EventSelection {
    /// The sequence to look in. The default is every sequence.
    pub sequence: Option<String>,
    /// The streams, of which an event must be on one.
    pub streams: Vec<String>,
    /// The ids, of which an event must have one.
    pub ids: Vec<String>,
    /// An expression that must be true of the event in today's shape, such as `data.customer == 14646`.
    #[serde(rename = "where")]
    pub condition: Option<String>,
}

impl EventSelection {
    /// Looks only in this sequence.
    #[must_use]
    pub fn sequence(self, name: impl Into<String>) -> Self {
        Self { sequence: Some(name.into()), ..self }
    }

    /// Adds a stream.
    #[must_use]
    pub fn stream(mut self, stream: impl Into<String>) -> Self {
        self.streams.push(stream.into());
        self
    }

    /// Adds an id.
    #[must_use]
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.ids.push(id.into());
        self
    }

    /// Chooses only the events for which this expression is true.
    #[must_use]
    pub fn condition(self, expression: impl Into<String>) -> Self {
        Self { condition: Some(expression.into()), ..self }
    }
}

/// Which events to erase, and how much of them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, FromParts!)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ErasureOrder {
    /// The events.
    pub selection: EventSelection,
    /// The fields to erase, in today's shape, such as `address.street`. With none, all of the data is erased.
    pub fields: Vec<String>,
    /// The values that some of those fields get in place of null, each as JSON text.
    pub replacements: BTreeMap<String, String>,
    /// Whether to erase the events that the chosen ones have caused, too.
    pub follow_ups: bool,
    /// The reducers whose models may be deleted where they cannot be folded again.
    pub delete_models: Vec<String>,
}

impl ErasureOrder {
    /// Makes an order to erase all of the data of these events.
    pub fn new(selection: EventSelection) -> Self {
        Self { selection, ..Self::default() }
    }

    /// Erases this field, which becomes null, in place of all of the data. Call it again for further fields.
    #[must_use]
    pub fn field(mut self, path: impl Into<String>) -> Self {
        let path = path.into();
        if !self.fields.contains(&path) {
            self.fields.push(path);
        }
        self
    }

    /// Erases this field as [`field`](Self::field) does, and gives it this value, which is JSON text.
    #[must_use]
    pub fn replace(mut self, path: impl Into<String>, json: impl Into<String>) -> Self {
        let path = path.into();
        self.replacements.insert(path.clone(), json.into());
        self.field(path)
    }

    /// Works like [`replace`](Self::replace), from text as a person types it: `name=Anonymous` or `quantity=0`. A value
    /// that is no JSON is taken as a text, unless it begins like JSON.
    #[doc(hidden)]
    pub fn replace_as_typed(self, typed: &str) -> Result<Self, String> {
        let (path, value) =
            typed.split_once('=').ok_or("a new value is given as FIELD=VALUE, like name=Anonymous")?;
        if self.replacements.contains_key(path.trim()) {
            return Err(format!("`{}` is given two new values; keep one", path.trim()));
        }
        let is_json = value.trim().starts_with(['{', '[', '"'])
            || serde_json::from_str::<serde::de::IgnoredAny>(value).is_ok();
        if !is_json && value.split(',').skip(1).any(|part| part.contains('=')) {
            return Err("give each FIELD=VALUE by itself, or put a value that has a comma in double quotes"
                .to_owned());
        }
        let json =
            if is_json { value.trim().to_owned() } else { serde_json::Value::from(value.trim()).to_string() };
        Ok(self.replace(path.trim(), json))
    }

    /// Sets whether to erase the events that the chosen ones have caused, too.
    #[must_use]
    pub fn follow_ups(self, follow_ups: bool) -> Self {
        Self { follow_ups, ..self }
    }

    /// Allows this reducer's models to be deleted where they cannot be folded again.
    #[must_use]
    pub fn delete_models(mut self, reducer: impl Into<String>) -> Self {
        self.delete_models.push(reducer.into());
        self
    }

    /// Says what is to be erased: the fields, each in backticks, or all of the data.
    pub fn extent(&self) -> String {
        extent(&self.fields)
    }
}

pub(super) fn extent(fields: &[String]) -> String {
    let names = fields.iter().map(|field| format!("`{field}`"));
    names.reduce(|all, next| format!("{all}, {next}")).unwrap_or("all of the data".to_owned())
}
