//! The `[projections.*]` sections, with their rules.

use ensue::{Projection, ProjectionRule, WiringSubject, model::Kind};
use serde::{Deserialize, de::IgnoredAny};

use super::{
    Maybe, Places, TextMistake,
    columns::Columns,
    destinations::EVENTS_EXAMPLE,
    fields::Expressions,
    keys::{Group, KeyNames, keys_of},
    section::Section,
};

pub(super) const GROUP: Group = Group::of::<ProjectionKeys>("projections").with_advice(&[
    ("version", "projections have no versions, since an edit starts a replay by itself; remove this key"),
    ("events", "each rule has its own events; move this key below a [[projections.NAME.on]] heading"),
]);

/// The version that the library gives every projection.
const VERSION: u32 = 0;

#[derive(Deserialize)]
struct ProjectionKeys {
    key: Option<Vec<String>>,
    skip_missing_key: Option<bool>,
    columns: Columns,
    sequence: Option<String>,
    batch: Option<u32>,
    replay_rate: Option<u32>,
    keep_retired: Option<u32>,
    auto_swap: Option<bool>,
    indexes: Option<Vec<String>>,
    number_indexes: Option<Vec<String>>,
    /// Each rule is read as a section of its own, so that its mistakes have its number.
    on: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct RuleKeys {
    events: Option<Vec<String>>,
    when: Option<String>,
    key: Option<Vec<String>>,
    set: Expressions,
    add: Expressions,
    min: Expressions,
    max: Expressions,
    remove: Option<Vec<String>>,
    delete: Option<bool>,
}

pub(super) fn rule_keys() -> KeyNames {
    keys_of::<RuleKeys>()
}

/// Reads a projection, and adds its section to the places. It never reads the environment.
pub(super) fn projection(
    name: &str,
    section: &Section,
    places: &mut Places,
) -> Result<Projection, TextMistake> {
    let (section, heading) = (section.literal(), format!("[[projections.{}.on]]", name.escape_debug()));
    let keys: ProjectionKeys = section.read()?;
    if keys.on.is_none() {
        return Err(section.mistake("on", format!("a projection needs a rule; add a section {heading}")));
    }
    let rules = section.items("on", &heading, rule_keys())?;
    let projection = Projection::new(name)
        .maybe(keys.key, Projection::key_fields)
        .maybe(keys.skip_missing_key, Projection::skip_missing_key)
        .maybe(keys.sequence, Projection::sequence)
        .maybe(keys.batch, Projection::batch_size)
        .maybe(keys.replay_rate, Projection::replay_rate)
        .maybe(keys.keep_retired, Projection::keep_retired)
        .maybe(keys.auto_swap, Projection::auto_swap)
        .maybe(keys.indexes.unwrap_or_default(), Projection::index)
        .maybe(keys.number_indexes.unwrap_or_default(), Projection::index_number)
        .maybe(rules.iter().map(rule).collect::<Result<Vec<_>, _>>()?, Projection::on);
    places.add(WiringSubject::Kind(Kind::Reducer), name, Some(VERSION), &section);
    Ok(keys.columns.add_to(projection, Projection::column_from))
}

fn rule(section: &Section) -> Result<ProjectionRule, TextMistake> {
    let keys: RuleKeys = section.read()?;
    Ok(ProjectionRule::new(section.required("events", keys.events, EVENTS_EXAMPLE)?)
        .maybe(keys.when, ProjectionRule::when)
        .maybe(keys.key, ProjectionRule::key_fields)
        .maybe(keys.set.0, |rule, (field, value)| rule.set(field, value))
        .maybe(keys.add.0, |rule, (field, amount)| rule.add(field, amount))
        .maybe(keys.min.0, |rule, (field, value)| rule.min(field, value))
        .maybe(keys.max.0, |rule, (field, value)| rule.max(field, value))
        .maybe(keys.remove.unwrap_or_default(), ProjectionRule::remove)
        .maybe(keys.delete.filter(|delete| *delete), |rule, _| rule.delete()))
}
