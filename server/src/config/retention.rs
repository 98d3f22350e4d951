//! The `[retention.*]` sections, each named after its sequence.

use std::time::Duration;

use ensue::Retention;
use serde::Deserialize;

use super::{
    Maybe, TextMistake,
    fields::{FromText, ParsedText},
    keys::Group,
    section::Section,
};

pub(super) const GROUP: Group = Group::of::<RetentionKeys>("retention");

#[derive(Deserialize)]
struct RetentionKeys {
    keep: ParsedText<RetentionPeriod>,
    despite_reducers: Option<bool>,
}

pub(super) fn retention(sequence: &str, section: &Section) -> Result<Retention, TextMistake> {
    let keys: RetentionKeys = section.read()?;
    let RetentionPeriod(keep) = section.required("keep", keys.keep.0, r#""90d""#)?;
    Ok(Retention::new(sequence, keep).maybe(keys.despite_reducers, Retention::despite_reducers))
}

/// A duration that refuses a bare `m`. Someone who means three months would lose their events after three minutes.
struct RetentionPeriod(Duration);

impl FromText for RetentionPeriod {
    fn from_text(text: &str) -> Result<Self, String> {
        match text.trim().strip_suffix(['m', 'M']).is_some_and(|count| count.trim().parse::<f64>().is_ok()) {
            true => Err(r#"`m` could be minutes or months; write it like "30min" or "90d""#.to_owned()),
            false => Duration::from_text(text).map(Self),
        }
    }
}
