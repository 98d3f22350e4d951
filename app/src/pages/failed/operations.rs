//! The results of the latest retries and discards, whoever asked for them.

use chrono::TimeDelta;
use ensue_model::{JournalFilter, Operation, Remedy, record};
use leptos::prelude::*;

use super::Journal;
use crate::{
    format,
    live::Live,
    parts::{Ago, keyed, loaded_quietly, prose},
    queries,
};

const MAX_OPERATIONS_SHOWN: u32 = 3;
/// How long after it was asked for a finished operation is still shown.
const SHOW_FINISHED_FOR: TimeDelta = TimeDelta::minutes(15);

pub(super) fn latest(journal: Journal) -> AnyView {
    let live = Live::expect();
    // A retried message has already left the journal, so its end shows only in the counts of unfinished messages. The
    // operations are read again when those counts change.
    let unfinished = move || {
        live.with(|status| {
            status.observers.iter().map(|one| one.running + one.retrying + one.held).sum::<u64>()
        })
    };
    let operations = Resource::new(
        move || (journal.changes.get(), unfinished()),
        |_| queries::operations(MAX_OPERATIONS_SHOWN),
    );
    loaded_quietly(operations, move |operations| {
        let is_recent = move |one: &Operation| {
            one.total > 0 && (!one.is_finished() || live.now() < Some(one.at + SHOW_FINISHED_FOR))
        };
        let recent =
            Signal::derive(move || operations.get().into_iter().filter(is_recent).collect::<Vec<_>>());
        view! {
            <ul class="card list operations" aria-label="Latest retries and discards" hidden=move || recent.read().is_empty()>
                {keyed(recent, |operation| operation.id, row)}
            </ul>
        }
        .into_any()
    })
}

fn row(operation: Memo<Operation>) -> AnyView {
    let Operation { remedy, filter, by, at, total, .. } = operation.get_untracked();
    let (noun, result) = if remedy == Remedy::Retry { ("Retry", "done") } else { ("Discard", "discarded") };
    let which = record!(JournalFilter { id: None, ids: None, ..filter.into() });
    let badge = move |class: &'static str, word: &'static str, read: fn(&Operation) -> u64| {
        let count = Memo::new(move |_| read(&operation.read()));
        move || {
            (count.get() > 0).then(
                || view! { <span class=class>{format!("{} {word}", format::count(count.get()))}</span> },
            )
        }
    };
    view! {
        <li data-operation>
            <span class="clamp">{prose(&format!("{noun} of {} {which}", format::counted(total, "message")))}</span>
            <span class="line">
                {badge("badge cold", "under way", |one| one.total.saturating_sub(one.done + one.failed_again + one.stopped))}
                {badge("badge warning", "waiting: paused, or no worker", |one| one.stopped)}
                {badge("badge hot", result, |one| one.done)}
                {badge("badge danger", "failed again", |one| one.failed_again)}
            </span>
            <span class="note">{format!("{by}, ")} <Ago at /></span>
        </li>
    }
    .into_any()
}
