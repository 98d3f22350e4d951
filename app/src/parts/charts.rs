//! Charts of activity. They are made of plain elements, so the server can render them too.

use ensue_model::{Activity, Period};
use leptos::prelude::*;

use super::{Chip, loaded};
use crate::{format, live::Live, queries, query::Query};

/// Renders charts of throughput and failures, for one observer or for all, with a choice of period.
#[component]
pub fn Charts(#[prop(into)] path: String, #[prop(optional)] observer: Option<String>) -> impl IntoView {
    let (live, query) = (Live::expect(), Query::current());
    let period = Memo::new(move |_| query.read().get("period").unwrap_or(Period::Hour));
    // A day's chart is reloaded a tenth as often, because it costs more to add up and changes less.
    let tick = move || live.slow_tick() / if period.get() == Period::Day { 10 } else { 1 };
    let stretches = Resource::new(
        move || (period.get(), tick()),
        move |(period, _)| queries::activity(observer.clone(), period),
    );
    let chip = |choice: Period, label: &'static str| {
        let path = path.clone();
        let href = Signal::derive(move || query.get().with("period", choice).href(&path));
        view! { <Chip href label chosen=Signal::derive(move || period.get() == choice) /> }
    };
    let both = |stretches| {
        view! {
            <div class="charts">
                {chart("done", "Events finished", stretches, |stretch| stretch.done)}
                {chart("failures", "Failed attempts", stretches, |stretch| stretch.failures)}
            </div>
        }
        .into_any()
    };
    view! {
        <div class="toolbar section">
            <h2>"Activity"</h2>
            <nav class="chips" aria-label="Period">{chip(Period::Hour, "Last hour")} {chip(Period::Day, "Last day")}</nav>
        </div>
        {loaded(stretches, both)}
    }
    .into_any()
}

fn chart(
    id: &'static str,
    title: &'static str,
    stretches: Signal<Vec<Activity>>,
    read: fn(&Activity) -> u64,
) -> AnyView {
    let stretches = Memo::new(move |_| stretches.get());
    let top = Memo::new(move |_| round_up(stretches.read().iter().map(read).max().unwrap_or(0)));
    let total = move || format::count(stretches.read().iter().map(read).sum());
    let each = move || match &stretches.read()[..] {
        [first, second, ..] => {
            format!("scale: {} in {} min", format::count(top.get()), (second.from - first.from).num_minutes())
        }
        _ => String::new(),
    };
    let bars = move || {
        let bar = |stretch: &Activity| {
            let (count, from) = (read(stretch), stretch.from.format("%H:%M UTC"));
            let height = format!("--height:{}%", (count * 100).div_ceil(top.get()));
            view! { <span style=height title=format!("{} from {from}", format::count(count))></span> }
        };
        stretches.read().iter().map(bar).collect_view()
    };
    let time_at = move |part: usize| {
        move || {
            stretches.with(|all| Some(all.get(all.len() * part / 2)?.from.format("%H:%M UTC").to_string()))
        }
    };
    view! {
        <figure class="card chart" data-chart=id>
            <figcaption class="toolbar">
                <span class="line"><strong class="figure">{total}</strong> <span class="quiet">{title}</span></span>
                <span class="note">{each}</span>
            </figcaption>
            <div class="bars" role="img" aria-label=format!("{title} over time")>{bars}</div>
            <div class="toolbar note"><span>{time_at(0)}</span> <span>{time_at(1)}</span> <span>"now"</span></div>
        </figure>
    }
    .into_any()
}

/// Returns the first of 5, 10, 20, 50, 100 and so on that is at least `highest`.
fn round_up(highest: u64) -> u64 {
    let steps = (0..18).flat_map(|power| [5, 10, 20].map(|step| step * 10_u64.pow(power)));
    steps.into_iter().find(|step| *step >= highest).unwrap_or(highest)
}

/// Draws the last half hour, with a bar for each minute. The rate is shown as text beside it, so it is hidden from
/// screen readers.
#[component]
pub fn Sparkline(#[prop(into)] counts: Signal<Vec<u64>>) -> impl IntoView {
    let outline = Memo::new(move |_| {
        let counts = counts.get();
        let top = counts.iter().copied().max().unwrap_or(0).max(1);
        let bar =
            |(index, count): (usize, &u64)| format!("M{} 24v-{}", index * 3 + 1, (count * 24).div_ceil(top));
        counts.iter().enumerate().map(bar).collect::<String>()
    });
    view! { <svg class="sparkline" viewBox="0 0 90 24" preserveAspectRatio="none" aria-hidden="true"><path d=outline /></svg> }
        .into_any()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_scale_ends_on_a_round_number() {
        assert_eq!([0, 5, 6, 21, 1001].map(super::round_up), [5, 5, 10, 50, 2000]);
    }
}
