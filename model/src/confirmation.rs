//! What an action would do, and what its user saw when they confirmed it.

use std::fmt;

use macro_rules_attribute::derive;
use serde::{Deserialize, Serialize};

use crate::parts::FromParts;

/// Something that an action does besides its purpose, and that its user should know of first.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Consequence {
    /// The code that names the consequence in [`Expected::accept`], like `empty`, `deletes-1` or `failed:3`. A number
    /// after a colon is a count.
    pub code: String,
    /// A description of the consequence.
    pub text: String,
    /// Whether the consequence is a risk, which means that the action needs consent.
    pub is_risk: bool,
}

impl Consequence {
    /// Returns whether one of these codes covers the consequence. A code covers it if the name is the same and the
    /// count is no smaller, so `failed:3` covers `failed:2`.
    pub fn is_among(&self, codes: &[String]) -> bool {
        fn split(code: &str) -> (&str, Option<u64>) {
            code.split_once(':').map_or((code, None), |(name, count)| (name, count.parse().ok()))
        }
        let (name, count) = split(&self.code);
        codes.iter().map(|code| split(code)).any(|(other, most)| other == name && count <= most)
    }
}

/// What an action would do if it were carried out now.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Preview {
    /// The generation that the action would act on.
    pub generation: Option<u32>,
    /// The number of the unfinished backfill that the action would resume.
    pub backfill: Option<u32>,
    /// The number of events that a backfill would cover.
    pub count: Option<u64>,
    /// The last position in the sequence when the backfill's events were counted.
    pub head: Option<i64>,
    /// The action's risks, and whatever else it would change.
    pub consequences: Vec<Consequence>,
}

impl Preview {
    /// Returns an [`Expected`] that confirms the action as this preview shows it, and nothing more.
    pub fn confirmed(&self) -> Expected {
        let Self { generation, backfill, count, head, .. } = *self;
        Expected { generation, backfill, count, head, accept: None }.accepting(&self.consequences)
    }

    /// Returns whether the action needs consent.
    pub fn is_risky(&self) -> bool {
        self.consequences.iter().any(|consequence| consequence.is_risk)
    }
}

/// Writes the preview's consequences on one line.
impl fmt::Display for Preview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let texts: Vec<_> = self.consequences.iter().map(|consequence| consequence.text.as_str()).collect();
        f.write_str(&texts.join("; "))
    }
}

/// What the user of an action saw before asking for it. The action is refused if it would differ from a field that is
/// set, except for `head`, which only narrows a backfill.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, FromParts!)]
#[serde(default)]
#[non_exhaustive]
pub struct Expected {
    /// The generation to act on. That is the cold generation for a swap or a replay, the one to go back to for a
    /// rollback, the last to retire for a drop of retired generations, and the hot one for a replay of one key.
    pub generation: Option<u32>,
    /// The [number](crate::BackfillStatus::number) of the unfinished backfill to resume or cancel.
    pub backfill: Option<u32>,
    /// The greatest number of messages, events or deletes that the action may cover.
    pub count: Option<u64>,
    /// The last position that a new backfill may reach.
    pub head: Option<i64>,
    /// The [codes](Consequence::code) of the consequences that the action may have. The list gives consent to those
    /// consequences and to no others.
    pub accept: Option<Vec<String>>,
}

impl Expected {
    /// Allows the action only on this generation.
    #[must_use]
    pub fn generation(self, number: impl Into<Option<u32>>) -> Self {
        Self { generation: number.into(), ..self }
    }

    /// Allows the action only on this backfill.
    #[must_use]
    pub fn backfill(self, number: impl Into<Option<u32>>) -> Self {
        Self { backfill: number.into(), ..self }
    }

    /// Allows the action only if it covers at most this many messages, events or deletes.
    #[must_use]
    pub fn count(self, most: impl Into<Option<u64>>) -> Self {
        Self { count: most.into(), ..self }
    }

    /// Adds these consequences to the accepted ones. The action is refused if it would have any other, so an empty
    /// slice on its own accepts none.
    #[must_use]
    pub fn accepting(mut self, consequences: &[Consequence]) -> Self {
        let codes = consequences.iter().map(|consequence| consequence.code.clone());
        self.accept.get_or_insert_default().extend(codes);
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_covers_its_own_name_up_to_its_count() {
        let is_covered = |code: &str, by: &str| {
            Consequence { code: code.to_owned(), text: String::new(), is_risk: true }
                .is_among(&[by.to_owned()])
        };
        let pairs = [("failed:3", "failed:3"), ("failed:2", "failed:10"), ("empty", "empty")];
        assert_eq!(pairs.map(|(code, by)| is_covered(code, by)), [true; 3]);
        let pairs = [
            ("failed:10", "failed:9"),
            ("failed:1", "failed"),
            ("deletes-1", "deletes-2"),
            ("empty", "failed:1"),
        ];
        assert_eq!(pairs.map(|(code, by)| is_covered(code, by)), [false; 4]);
    }
}
