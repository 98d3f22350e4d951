//! What an erasure would do to a reducer's models, and the sentences that say so.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::{
    erasing::{Findings, list_first, list_keys},
    json,
    key::Key,
    names::excerpt,
    runtime::operator::confirmation::{counted, risk, side_effect},
};

/// What the erasure would do to one reducer, in any of its generations.
#[derive(Default)]
pub(super) struct Effects {
    /// The keys that would gain or lose events, although those keep some data.
    pub(super) rekeyed: BTreeSet<Key>,
    /// The keys whose models would have other numbers.
    pub(super) changed: BTreeSet<Key>,
    /// The keys whose models would go, since all of their events are wholly erased.
    pub(super) emptied: BTreeSet<Key>,
    /// The positions of the events that would fail, each with the cause.
    pub(super) failing: BTreeMap<i64, String>,
    /// The generations that only a worker has the code of.
    pub(super) unseen: Vec<u32>,
}

/// Whether each number of a model is still there, or else has become null, as an erased field that is only copied does.
pub(super) fn has_same_numbers(before: &str, after: &str) -> bool {
    let is_number = |leaf: &str| leaf.trim_matches('"').parse::<f64>().is_ok_and(f64::is_finite);
    let after = HashMap::<_, _>::from_iter(json::leaves(after));
    let is_gone_with_parent = |path: &str| {
        let parents = path.match_indices(['.', '[']).map(|(at, _)| &path[..at]);
        parents.into_iter().any(|parent| after.get(parent).is_some_and(|leaf| leaf == "null"))
    };
    json::leaves(before).into_iter().filter(|(_, leaf)| is_number(leaf)).all(|(path, leaf)| {
        match after.get(&path) {
            Some(new) => *new == leaf || !is_number(new),
            None => is_gone_with_parent(&path),
        }
    })
}

impl Effects {
    pub(super) fn describe(self, reducer: &str, findings: &mut Findings) {
        let of = |keys: &BTreeSet<Key>| {
            format!("{} of `{reducer}` ({})", counted(keys.len() as u64, "model"), list_keys(keys))
        };
        let changed = &self.changed - &self.rekeyed;
        let mut add = |consequence| findings.consequences.push(consequence);
        if !self.rekeyed.is_empty() {
            let text =
                format!("an erased field is a key, so events would leave or join {}", of(&self.rekeyed));
            add(risk(format!("keys-{reducer}:{}", self.rekeyed.len()), text));
        }
        if !changed.is_empty() {
            add(risk(
                format!("totals-{reducer}:{}", changed.len()),
                format!("numbers would change in {}", of(&changed)),
            ));
        }
        if let Some(cause) = self.failing.values().next() {
            let (events, positions) = (
                counted(self.failing.len() as u64, "erased event"),
                list_first(self.failing.keys().map(i64::to_string)),
            );
            let text = format!(
                "`{reducer}` would fail on {events} (at {positions}), which its models would lack, and which a replay would put \
                 in the journal ({})",
                excerpt(cause, 300)
            );
            add(risk(format!("fails-{reducer}:{}", self.failing.len()), text));
        }
        if !self.unseen.is_empty() {
            let text = format!(
                "only a worker has the code of `{reducer}` (generation {}), so this preview cannot tell how its models would change",
                list_first(self.unseen.iter().map(u32::to_string))
            );
            add(risk(format!("unseen-{reducer}"), text));
        }
        if !self.emptied.is_empty() {
            let text = format!("no event would be left for {}, which would go", of(&self.emptied));
            add(side_effect(format!("empties-{reducer}:{}", self.emptied.len()), text));
        }
    }
}
