//! The text that the scratch editor opens with.

use ensue_model::{ProjectionDefinition, RuleDefinition, Status, record};

use crate::pages::DEFAULT_SEQUENCE;

/// Returns the deployed key and rules of the projection with this name, if there is one.
pub(super) fn deployed(status: &Status, name: &str) -> Option<String> {
    let observer = status.observer(name)?;
    let text = observer.reducer.as_ref()?.definition.projection.as_ref()?.to_toml(name);
    // The sequence is no part of a definition, but a preview must read the right events. Its name needs no escaping.
    Some(match observer.sequence.as_str() {
        DEFAULT_SEQUENCE => text,
        other => text.replacen('\n', &format!("\nsequence = \"{other}\"\n"), 1),
    })
}

/// Returns a projection that works for any type of event, since it reads only the time. With no type, it is for all.
pub(super) fn example(event_type: Option<String>) -> String {
    let rule = record!(RuleDefinition {
        events: vec![event_type.unwrap_or_else(|| "*".to_owned())],
        add: [("events".to_owned(), "1".to_owned())].into(),
        max: [("latest".to_owned(), "time".to_owned())].into(),
        ..RuleDefinition::default().into()
    });
    let key = vec!["{{ time | month }}".to_owned()];
    let projection = record!(ProjectionDefinition { key, skip_missing_key: false, rules: vec![rule] });
    format!("# This example counts events by month.\n{}", projection.to_toml("monthly"))
}
