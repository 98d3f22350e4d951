//! Checks that an action does no more than its user saw and agreed to.

use ensue_model::{Consequence, Expected, Preview, record};

use super::Operator;
use crate::{Error, Result};

/// What an operator has agreed to.
#[derive(Debug, Clone)]
pub(crate) enum Consent {
    /// The operator accepts any consequence that is not a risk.
    NoRisk,
    /// The operator accepts any consequence.
    All,
    /// The operator accepts only the consequences with these codes.
    Only(Vec<String>),
}

impl Operator {
    /// Returns the same operator, but with actions that are refused if they would differ from what is `expected`.
    ///
    /// ```
    /// # use ensue::{Operator, model::{Expected, Generation}};
    /// /// Swaps in the generation that was looked at, with the risks that it had then and no others.
    /// async fn swap(operator: &Operator, cold: &Generation) -> ensue::Result<()> {
    ///     let seen = Expected::default().generation(cold.number).accepting(&cold.consequences);
    ///     operator.expecting(seen).swap("customers", false).await
    /// }
    /// ```
    pub fn expecting(&self, expected: Expected) -> Self {
        Self { expected: expected.into(), ..self.clone() }
    }

    /// Returns what the operator has agreed to. `to_all` is the action's own `consent` argument. A list of accepted
    /// consequences is narrower than that, and so wins.
    pub(crate) fn consent(&self, to_all: bool) -> Consent {
        match &self.expected.accept {
            Some(codes) => Consent::Only(codes.clone()),
            None if to_all => Consent::All,
            None => Consent::NoRisk,
        }
    }

    /// Refuses an action that would cover more items than its user has confirmed.
    pub(crate) fn check_count(&self, count: u64, noun: &str) -> Result<()> {
        match self.expected.count.filter(|most| count > *most) {
            Some(most) => Err(Error::Refused(format!(
                "nothing was done, since it would cover {}, and only {most} had been confirmed; look again",
                counted(count, noun)
            ))),
            None => Ok(()),
        }
    }
}

impl Consent {
    pub(crate) fn check(&self, preview: Preview) -> Result<()> {
        match self {
            Self::NoRisk => {
                risks_in_words(&preview.consequences).map_or(Ok(()), |all| Err(Error::ConsentNeeded(all)))
            }
            Self::Only(codes) if !preview.consequences.iter().all(|one| one.is_among(codes)) => {
                Err(Error::Unconfirmed(Box::new(preview)))
            }
            Self::All | Self::Only(_) => Ok(()),
        }
    }

    pub(crate) fn check_generation(&self, number: u32, consequences: Vec<Consequence>) -> Result<()> {
        self.check(record!(Preview { generation: Some(number), consequences, ..Preview::default().into() }))
    }
}

pub(crate) fn risk(code: impl Into<String>, text: String) -> Consequence {
    record!(Consequence { code: code.into(), text, is_risk: true })
}

/// Makes a consequence that needs no consent.
pub(crate) fn side_effect(code: impl Into<String>, text: String) -> Consequence {
    record!(Consequence { code: code.into(), text, is_risk: false })
}

pub(crate) fn risks_in_words(consequences: &[Consequence]) -> Option<String> {
    let risks = consequences.iter().filter(|one| one.is_risk).map(|one| one.text.clone());
    risks.reduce(|all, next| format!("{all}; {next}"))
}

/// Writes a count with its noun, such as `1 event` or `2 events`.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
