//! Takes a refusal off the page when its cause may have gone.

use chrono::{DateTime, TimeDelta, Utc};
use ensue_model::Status;
use leptos::prelude::*;

use super::Commands;
use crate::{command::Subject, live::Live, query::Query};

/// The least time for which a refusal stays on the page despite a change in the status. The change that caused the
/// refusal may reach the page just after it, and must not remove it before it has been read.
const TIME_TO_READ: TimeDelta = TimeDelta::seconds(6);

/// The state of the page when a refusal came, which is compared with the later state.
struct RefusalContext {
    /// The number of the answer that brought the refusal.
    answer: usize,
    at: DateTime<Utc>,
    query: Query,
    /// Whether the status was stale, and the result of `state_of` for the refusal's subject.
    state: (bool, String),
}

pub(super) fn dismiss_when_things_change(commands: Commands) {
    let (live, query) = (Live::expect(), Query::current());
    Effect::new(move |before: Option<Option<RefusalContext>>| {
        let subject = commands.refusal()?.subject;
        let state = (live.is_stale(), live.with(|status| state_of(status, subject.as_ref())));
        let now = RefusalContext { answer: commands.answered(), at: live.now()?, query: query.get(), state };
        let Some(before) = before.flatten().filter(|before| before.answer == now.answer) else {
            return Some(now);
        };
        if before.query != now.query || before.state != now.state && now.at > before.at + TIME_TO_READ {
            commands.dismiss();
        }
        Some(before)
    });
}

/// Describes the parts of the status for which a command on the subject could be refused. The text is only compared,
/// and never shown. It leaves out counts, since those change all the time.
fn state_of(status: &Status, subject: Option<&Subject>) -> String {
    let Some(Subject::Named(name) | Subject::Backfill(name) | Subject::Model { reducer: name, .. }) = subject
    else {
        return String::new();
    };
    let poller = status.pollers.iter().find(|one| one.name == *name).map(|one| (one.paused, one.served));
    let schedule = status.schedules.iter().find(|one| one.name == *name).map(|one| (one.paused, one.served));
    let observer = status.observer(name).map(|one| {
        let generations = one.reducer.iter().flat_map(|reducer| &reducer.generations);
        let generations = generations
            .map(|each| (each.number, each.state, each.paused, each.caught_up, each.risk.is_some()));
        let backfill = one.backfill.as_ref().map(|backfill| (backfill.number, backfill.running));
        (one.paused, one.served, one.trouble.is_some(), backfill, generations.collect::<Vec<_>>())
    });
    format!("{poller:?} {schedule:?} {observer:?}")
}
