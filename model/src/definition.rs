//! The declared parts of an observer: a projection's rules, the upcasts that reach the observer, and its condition.
//!
//! These types are also the stored form of a definition. Empty fields are left out of their JSON, so that a field which
//! a later release adds does not change the definitions that lack it.

use std::collections::BTreeMap;

use macro_rules_attribute::derive;
use serde::{Deserialize, Serialize};

use crate::parts::FromParts;

/// What is declared of an observer, as opposed to written as code. Expressions are in their standard spelling, so two
/// definitions that differ only in layout are equal.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Definition {
    /// The key and the rules, if the observer is a projection.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub projection: Option<ProjectionDefinition>,
    /// The upcasts that can change the observer's events, in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub upcasts: Vec<UpcastDefinition>,
    /// The types that the observer follows, if an upcast changes the types of its events. The stored types then no
    /// longer say which events it takes. A projection's types are in its rules.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<String>,
    /// The condition that an event must meet, if the observer is a handler or a destination that has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when: Option<String>,
}

/// The settings of a projection that decide its models.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct ProjectionDefinition {
    /// The parts of the key. Each is a field of the event's data, or an expression in `{{ }}`. With no parts, the key
    /// is the stream.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub key: Vec<String>,
    /// Whether an event that lacks a part of its key is skipped, and does not fail.
    #[serde(skip_serializing_if = "is_false")]
    pub skip_missing_key: bool,
    /// The rules, in order.
    pub rules: Vec<RuleDefinition>,
}

/// One rule of a projection. Each map goes from a field of the model to an expression.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct RuleDefinition {
    /// The event types and patterns that the rule is for.
    pub events: Vec<String>,
    /// The condition that an event must also meet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when: Option<String>,
    /// The parts of the rule's own key. With no parts, the rule has the projection's key.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub key: Vec<String>,
    /// The fields that the rule sets.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub set: BTreeMap<String, String>,
    /// The fields that the rule adds to.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub add: BTreeMap<String, String>,
    /// The fields that keep the least value.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub min: BTreeMap<String, String>,
    /// The fields that keep the greatest value.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub max: BTreeMap<String, String>,
    /// The fields that the rule removes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remove: Vec<String>,
    /// Whether the rule deletes the model.
    #[serde(skip_serializing_if = "is_false")]
    pub delete: bool,
}

/// One step that gives old events today's shape.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct UpcastDefinition {
    /// The event types and patterns that the step is for.
    pub events: Vec<String>,
    /// The condition that an event must also meet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when: Option<String>,
    /// The name and version of the Rust function that makes the new data, if the step has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<(String, u32)>,
    /// The fields of the data that the step renames, each with its new name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub rename: BTreeMap<String, String>,
    /// The fields of the data that the step sets, each with its expression.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub set: BTreeMap<String, String>,
    /// The fields of the data that the step removes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remove: Vec<String>,
    /// The event's new type, if the step changes it.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub event_type: Option<String>,
}

fn is_false(value: &bool) -> bool {
    !value
}

impl Definition {
    /// Returns whether nothing is declared, as for a reducer in Rust that no upcast reaches.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
