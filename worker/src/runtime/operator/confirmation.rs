//! Holds an action to what its user saw.

use ensue_model::{Consequence, Expected, Preview, record};

use super::Operator;
use crate::{Error, Result};

/// What an operator has agreed to.
#[derive(Debug, Clone)]
pub(crate) enum Consent {
    /// Any consequence but a risk.
    NoRisk,
    /// Any consequence.
    All,
    /// The consequences with these codes.
    Only(Vec<String>),
}

impl Operator {
    /// The same operator, whose actions are refused if they would differ from what is expected of them.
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

    /// A list of what is accepted is narrower than an action's own `consent`, and so wins.
    pub(crate) fn consent(&self, to_all: bool) -> Consent {
        match &self.expected.accept {
            Some(codes) => Consent::Only(codes.clone()),
            None if to_all => Consent::All,
            None => Consent::NoRisk,
        }
    }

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

/// A consequence that needs no consent.
pub(crate) fn side_effect(code: impl Into<String>, text: String) -> Consequence {
    record!(Consequence { code: code.into(), text, is_risk: false })
}

pub(crate) fn risks_in_words(consequences: &[Consequence]) -> Option<String> {
    let risks = consequences.iter().filter(|one| one.is_risk).map(|one| one.text.clone());
    risks.reduce(|all, next| format!("{all}; {next}"))
}

/// `1 event`, `2 events`
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
