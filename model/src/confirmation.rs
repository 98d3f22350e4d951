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
    /// Names it in [`Expected::accept`], like `empty`, `deletes-1` or `failed:3`. What follows a colon is a count.
    pub code: String,
    /// In words.
    pub text: String,
    /// Whether the action needs consent because of it.
    pub is_risk: bool,
}

impl Consequence {
    /// Whether one of these codes names it, with no smaller count.
    pub fn is_among(&self, codes: &[String]) -> bool {
        fn split(code: &str) -> (&str, Option<u64>) {
            code.split_once(':').map_or((code, None), |(name, count)| (name, count.parse().ok()))
        }
        let (name, count) = split(&self.code);
        codes.iter().map(|code| split(code)).any(|(other, most)| other == name && count <= most)
    }
}

/// What an action would do, as things stand.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Preview {
    /// The generation that it acts on.
    pub generation: Option<u32>,
    /// The unfinished backfill that it goes on with.
    pub backfill: Option<u32>,
    /// How many events a backfill covers.
    pub count: Option<u64>,
    /// The last position in the sequence when they were counted.
    pub head: Option<i64>,
    /// Its risks, and what else it changes.
    pub consequences: Vec<Consequence>,
}

impl Preview {
    /// Confirms the action as it is shown here, and no more.
    pub fn confirmed(&self) -> Expected {
        let Self { generation, backfill, count, head, .. } = *self;
        Expected { generation, backfill, count, head, accept: None }.accepting(&self.consequences)
    }

    /// Whether it needs consent.
    pub fn is_risky(&self) -> bool {
        self.consequences.iter().any(|consequence| consequence.is_risk)
    }
}

/// Its consequences, in one line.
impl fmt::Display for Preview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let texts: Vec<_> = self.consequences.iter().map(|consequence| consequence.text.as_str()).collect();
        f.write_str(&texts.join("; "))
    }
}

/// What the user of an action saw. An action that would differ from a part that is set is refused.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, FromParts!)]
#[serde(default)]
#[non_exhaustive]
pub struct Expected {
    /// The generation to act on: the cold one, the one to go back to, the last to retire, or for one key the hot one.
    pub generation: Option<u32>,
    /// The [number](crate::BackfillStatus::number) of the unfinished backfill to resume or cancel.
    pub backfill: Option<u32>,
    /// The most messages, events or deletes that it may cover.
    pub count: Option<u64>,
    /// The last position that a new backfill may reach.
    pub head: Option<i64>,
    /// The [codes](Consequence::code) of the consequences that it may have. This is consent to those and to no other.
    pub accept: Option<Vec<String>>,
}

impl Expected {
    /// Acts only on this generation.
    #[must_use]
    pub fn generation(self, number: impl Into<Option<u32>>) -> Self {
        Self { generation: number.into(), ..self }
    }

    /// Acts only on this backfill.
    #[must_use]
    pub fn backfill(self, number: impl Into<Option<u32>>) -> Self {
        Self { backfill: number.into(), ..self }
    }

    /// Covers at most so many.
    #[must_use]
    pub fn count(self, most: impl Into<Option<u64>>) -> Self {
        Self { count: most.into(), ..self }
    }

    /// Agrees to these consequences, besides any that it has agreed to, and to no other.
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
