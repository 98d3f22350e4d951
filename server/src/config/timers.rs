//! The `[timers.*]` sections, each of which is a timer rule.

use std::time::Duration;

use ensue::{Start, TimerRule};
use serde::Deserialize;

use super::{Maybe, TextMistake, delay::Delay, fields::ParsedText, keys::Group, section::Section};

pub(super) const GROUP: Group = Group::of::<TimerKeys>("timers").with_advice(&[
    ("data", "each timer carries the data of the event that set it; remove this key"),
    ("cron", "a timer counts from an event; to publish at fixed times, write a [schedules.NAME] section"),
]);

#[derive(Deserialize)]
struct TimerKeys {
    events: Option<Vec<String>>,
    after: Option<Delay>,
    cancel: Option<Vec<String>>,
    r#type: Option<String>,
    sequence: Option<String>,
    start: ParsedText<Start>,
}

/// Returns the rule, and its delay for `check` to print.
pub(super) fn rule(name: &str, section: &Section) -> Result<(TimerRule, Duration), TextMistake> {
    let keys: TimerKeys = section.read()?;
    let events = section.required("events", keys.events, r#"["cart.updated"]"#)?;
    let Delay(after) = section.required("after", keys.after, r#""2h""#)?;
    let event_type = section.required("type", keys.r#type, r#""cart.abandoned""#)?;
    let rule = TimerRule::new(name, after, event_type)
        .events(events)
        .maybe(keys.cancel, TimerRule::cancel)
        .maybe(keys.sequence, TimerRule::sequence)
        .maybe(keys.start, TimerRule::start);
    Ok((rule, after))
}
