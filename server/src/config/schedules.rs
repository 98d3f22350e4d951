//! The `[schedules.*]` sections.

use ensue::{Missed, NewEvent, Schedule};
use serde::{Deserialize, de::IgnoredAny};

use super::{
    Maybe, TextMistake,
    delay::Delay,
    fields::{FromText, ParsedText},
    keys::{Group, nearest},
    section::Section,
};

pub(super) const GROUP: Group = Group::of::<ScheduleKeys>("schedules").with_advice(&[
    ("every", r#"a schedule takes a cron expression; for every five minutes, write cron = "*/5 * * * *""#),
    ("timezone", "unknown key; did you mean `zone`?"),
]);

#[derive(Deserialize)]
struct ScheduleKeys {
    cron: Option<String>,
    r#type: Option<String>,
    zone: Option<String>,
    missed: ParsedText<Missed>,
    grace: Option<Delay>,
    stream: Option<String>,
    /// The data may have any shape, so it is read apart from the other keys.
    data: Option<IgnoredAny>,
    sequence: Option<String>,
}

pub(super) fn schedule(name: &str, section: &Section) -> Result<Schedule, TextMistake> {
    let keys: ScheduleKeys = section.read()?;
    let cron = section.required("cron", keys.cron, r#""0 3 * * *""#)?;
    let event_type = section.required("type", keys.r#type, r#""report.due""#)?;
    let data = if keys.data.is_some() { section.json("data")? } else { None };
    let event = NewEvent::new(event_type).maybe(keys.stream, NewEvent::stream).maybe(data, NewEvent::json);
    Ok(Schedule::new(name, cron, event)
        .maybe(keys.zone, Schedule::zone)
        .maybe(keys.missed, Schedule::missed)
        .maybe(keys.grace.map(|grace| grace.0), Schedule::grace)
        .maybe(keys.sequence, Schedule::sequence))
}

impl FromText for Missed {
    fn from_text(text: &str) -> Result<Self, String> {
        text.parse().map_err(|_| {
            let words = Vec::from_iter(Self::VARIANTS.iter().map(|missed| missed.as_str()));
            let hint = nearest(text, &words).map(|word| format!(r#"; did you mean "{word}"?"#));
            format!(r#"expected "latest", "all" or "skip"{}"#, hint.unwrap_or_default())
        })
    }
}
