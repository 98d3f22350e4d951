//! Charts of activity. They are made of plain elements, so the server can render them too.

mod axes;
mod measures;
mod plot;
mod sparkline;

use ensue_model::{Mark, Period};
use leptos::prelude::*;
pub(crate) use sparkline::Sparkline;

use self::measures::MEASURES;
use super::{Chip, loaded, rebuilt};
use crate::{
    format,
    live::Live,
    queries::{self, ChartData},
    query::Query,
};

const PERIODS: [(Period, &str); 5] = [
    (Period::FiveMinutes, "5 minutes"),
    (Period::Hour, "Hour"),
    (Period::Day, "Day"),
    (Period::Week, "Week"),
    (Period::Month, "Month"),
];

/// Renders the charts of one observer or of all, with a choice of period.
#[component]
pub fn Charts(#[prop(into)] path: String, #[prop(optional)] observer: Option<String>) -> impl IntoView {
    let (live, query, path) = (Live::expect(), Query::current(), StoredValue::new(path));
    let period = Memo::new(move |_| query.read().get::<Period>("period"));
    // The charts of a day or more are reloaded a tenth as often, because they change less.
    let is_long = move || period.get().is_some_and(|period| period.stretch() > Period::Hour.stretch());
    let data = Resource::new(
        move || (period.get(), live.slow_tick() / if is_long() { 10 } else { 1 }),
        move |(period, _)| queries::activity(observer.clone(), period),
    );
    loaded(data, move |data| {
        let data = Memo::new(move |_| data.get());
        let chip = move |(choice, label): (Period, &'static str)| {
            let href = Signal::derive(move || query.get().with("period", choice).href(&path.read_value()));
            view! { <Chip href label chosen=Signal::derive(move || data.read().period == choice) /> }
        };
        view! {
            <div class="toolbar section">
                <h2>"Activity"</h2>
                <nav class="chips" aria-label="Period">{PERIODS.map(chip)}</nav>
            </div>
            <div class="charts">{MEASURES.iter().map(|measure| plot::chart(measure, data)).collect_view()}</div>
            {marks(data)}
        }
        .into_any()
    })
}

/// Lists the changes that the charts mark, newest first.
fn marks(data: Memo<ChartData>) -> AnyView {
    let item = |Mark { at, kind, what, .. }| {
        view! { <li data-mark=kind.as_str()><span class="note">{move || format::moment(at)}</span> " " {what}</li> }
    };
    let zone =
        move || data.read().stretches.last().map(|last| format!("Times are in {}.", format::zone(last.from)));
    view! {
        <div class="chart-notes note">
            <details hidden=move || data.read().marks.is_empty()>
                <summary>
                    {move || format::counted(data.read().marks.len() as u64, "change")} " marked:"
                    <span data-mark="deploy">"deploy"</span>
                    <span data-mark="switch">"switch"</span>
                    <span data-mark="swap">"swap"</span>
                </summary>
                {rebuilt(move || data.read().marks.clone(), move |all| view! { <ol>{all.into_iter().rev().map(item).collect_view()}</ol> }.into_any())}
            </details>
            <span>{zone}</span>
        </div>
    }
    .into_any()
}
