//! Finds the timers that a test's program has set.

use ensue_model::{Timer, TimerFilter};

use super::MAX_LISTED_EVENTS;
use crate::{Error, EventSet, Operator, Result, names::excerpt, runtime::operator::MAX_PAGE};

/// Returns every timer, with all of its data, in the order in which they are due.
pub(super) async fn all(operator: Operator) -> Result<Vec<Timer>> {
    let (mut all, mut after) = (Vec::new(), None::<String>);
    loop {
        let page = operator.timers(&TimerFilter::default(), after.as_deref(), MAX_PAGE).await?;
        for timer in page.timers {
            all.push(if timer.data_cut { operator.timer(timer.id).await? } else { timer });
        }
        after = page.next;
        if after.is_none() {
            return Ok(all);
        }
    }
}

pub(super) fn decode<E: EventSet>(timer: &Timer) -> Result<E> {
    let index = E::TYPES.iter().position(|own| *own == timer.event_type).unwrap_or_default();
    E::from_json(index, timer.data.as_deref().unwrap_or("null")).map_err(|error| {
        Error::Decode(format!(
            "the data of `{}` does not fit {}: {error}",
            timer.event_type,
            std::any::type_name::<E>()
        ))
    })
}

pub(super) fn matching<E: EventSet>(all: &[Timer], matches: impl Fn(&E) -> bool) -> Vec<Timer> {
    let decoded = |timer| decode(timer).unwrap_or_else(|error| panic!("{error}"));
    all.iter()
        .filter(|timer| E::TYPES.contains(&&*timer.event_type) && matches(&decoded(timer)))
        .cloned()
        .collect()
}

pub(super) fn list(timers: &[Timer]) -> String {
    let mut text = if timers.is_empty() { " none" } else { "" }.to_owned();
    for Timer { event_type, stream, due_at, data, .. } in timers.iter().take(MAX_LISTED_EVENTS) {
        let (stream, data) = (stream.as_deref().unwrap_or("no stream"), data.as_deref().unwrap_or("no data"));
        text += &format!("\n  {event_type} on {stream}, due at {due_at}: {}", excerpt(data, 200));
    }
    match timers.len().saturating_sub(MAX_LISTED_EVENTS) {
        0 => text,
        later => format!("{text}\n  and {later} later timers"),
    }
}
