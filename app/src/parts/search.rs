//! Takes a search by a condition on, step by step, until it has a page of findings, and shows how far it has come.

use std::pin::Pin;

use ensue_model::{SearchStep, record};
use leptos::{prelude::*, task::spawn_local};
use serde::{Deserialize, Serialize};

use super::prose;
use crate::{
    command::Refusal,
    format,
    live::{Connection, Live},
    queries::SEARCH_PAGE,
};

/// What a search has found so far.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Findings<T> {
    pub(crate) rows: Vec<T>,
    /// Where the search would go on.
    pub(crate) next: Option<i64>,
    pub(crate) search: SearchStep,
}

type Step<T> = Pin<Box<dyn Future<Output = Result<Findings<T>, Refusal>>>>;

impl<T> Findings<T> {
    fn is_unfinished(&self) -> bool {
        self.next.is_some() && self.rows.len() < SEARCH_PAGE as usize
    }

    fn add(&mut self, step: Self) {
        self.rows.extend(step.rows);
        self.next = step.next;
        self.search = record!(SearchStep {
            tested: self.search.tested + step.search.tested,
            undecided: self.search.undecided + step.search.undecided,
            error: self.search.error.take().or(step.search.error),
        });
    }
}

/// Returns the findings of all steps so far, and the view of their progress.
///
/// The search starts anew whenever `first` changes. `step` searches on from a place, and `share` says what part of the
/// whole has been searched. Without a script there is only the first step, and the list's own link leads to the next.
pub(crate) fn continued_search<T: Clone + PartialEq + Send + Sync + 'static>(
    first: Signal<Findings<T>>,
    step: impl Fn(i64) -> Step<T> + 'static,
    share: impl Fn(&Findings<T>) -> f64 + Copy + Send + Sync + 'static,
) -> (Signal<Findings<T>>, AnyView) {
    let (findings, is_stopped) = (RwSignal::new(first.get_untracked()), RwSignal::new(false));
    let (problem, round) = (RwSignal::new(None::<String>), StoredValue::new(0_u64));
    Effect::watch(move || first.get(), move |first, _, _| findings.set(first.clone()), false);
    Effect::new(move || {
        // An answer counts only if nothing has changed since it was asked for.
        *round.write_value() += 1;
        let own_round = round.get_value();
        let Some(next) = findings.with(|all| all.next.filter(|_| all.is_unfinished() && !is_stopped.get()))
        else {
            return;
        };
        let answer = untrack(|| step(next));
        spawn_local(async move {
            let answer = answer.await;
            if round.try_get_value() == Some(own_round) {
                problem.set(answer.as_ref().err().map(|refusal| format::sentence(&refusal.reason)));
                answer.map_or_else(|_| is_stopped.set(true), |step| findings.write().add(step));
            }
        });
    });

    let live = Live::expect();
    let can_go_on =
        Memo::new(move |_| findings.read().is_unfinished() && live.connection() != Connection::Off);
    let summary = move || {
        findings.with(|all| {
            let (found, tested) = (format::count(all.rows.len() as u64), format::count(all.search.tested));
            match all.next {
                None => format!("Found {found} among {tested}. Nothing is left to search."),
                Some(_) => format!(
                    "Found {found} among {tested}, with {}% searched.",
                    (share(all) * 100.0).clamp(0.0, 99.0) as u8
                ),
            }
        })
    };
    let undecided = move || {
        let SearchStep { undecided, error, .. } = findings.read().search.clone();
        let text = format!(
            "{} could not be tested, and so did not match. For the first, {}",
            format::count(undecided),
            error?
        );
        Some(view! { <p class="note" data-undecided>{prose(&format::sentence(&text))}</p> })
    };
    let progress = view! {
        <div class="searching" data-search>
            <progress aria-label="Searched" value=move || findings.with(|all| all.next.map_or(1.0, |_| share(all)).to_string())></progress>
            <span class="note">{summary}</span>
            <button class="button" hidden=move || !can_go_on.get() on:click=move |_| is_stopped.update(|is| *is = !*is)>
                {move || if is_stopped.get() { "Go on" } else { "Stop" }}
            </button>
            {move || problem.get().map(|text| view! { <p class="refusal" role="alert">{prose(&text)}</p> })}
            {undecided}
        </div>
    };
    (findings.into(), progress.into_any())
}
