//! One chart: its heading, its axes, its bars or lines, and the values of the stretch that is pointed at.

use std::fmt::Write;

use ensue_model::{Activity, Mark};
use leptos::{ev, prelude::*};

use super::{
    axes,
    measures::{Headline, Measure, Series},
};
use crate::{format, queries::ChartData};

/// How many of a stretch's marks are listed with its values.
const MOST_MARKS_SHOWN: usize = 3;

pub(super) fn chart(measure: &'static Measure, data: Memo<ChartData>) -> AnyView {
    let is_sum = measure.headline == Headline::Sum;
    let values = move |series: &Series| Vec::from_iter(data.read().stretches.iter().map(series.read));
    let highest_of =
        |stretch: &Activity| measure.series.iter().filter_map(|series| (series.read)(stretch)).max();
    let scale = Memo::new(move |_| {
        measure.unit.scale(axes::highest(data.read().stretches.iter().filter_map(highest_of).collect()))
    });

    let headline = move || {
        let mut known = values(&measure.series[0]).into_iter().flatten();
        let value = match measure.headline {
            Headline::Sum => Some(known.sum()),
            Headline::Peak => known.max(),
            Headline::Latest => known.next_back(),
        };
        value.map_or("–".to_owned(), |value| measure.unit.text(value))
    };
    let legend = match measure.series {
        [_] if is_sum => {
            let length = move || data.read().period.stretch().num_milliseconds().unsigned_abs();
            (move || format!("a bar for each {}", format::delay(length()))).into_any()
        }
        [_] => ().into_any(),
        several => several
            .iter()
            .map(|series| view! { <span class="swatch">{series.label}</span> })
            .collect_view()
            .into_any(),
    };
    let drawn = move |series: &'static Series| {
        let path = move || if is_sum { bars } else { line }(&values(series), scale.read().0);
        view! { <path d=path /> }
    };

    // The keys move through the stretches, counted back from the latest.
    let back = RwSignal::new(0_usize);
    let last = move || data.read().stretches.len().saturating_sub(1);
    let chosen = Memo::new(move |_| last().saturating_sub(back.get()));
    let on_key = move |event: ev::KeyboardEvent| {
        let moved = match event.key().as_str() {
            "ArrowLeft" | "ArrowDown" => back.get_untracked() + 1,
            "ArrowRight" | "ArrowUp" => back.get_untracked().saturating_sub(1),
            "Home" => usize::MAX,
            "End" => 0,
            _ => return,
        };
        event.prevent_default();
        back.set(moved.min(untrack(last)));
    };
    let columns = move || {
        let (data, chosen, top) = (data.read(), chosen.get(), scale.read().0);
        let peak = data.stretches.iter().filter_map(highest_of).max().filter(|peak| *peak > top);
        let column = |(index, stretch): (usize, &Activity)| {
            let mark = marks_of(&data, stretch).last().map(|mark| mark.kind.as_str());
            let (text, time) =
                (describe(measure, &data, stretch), axes::time_label(data.period, stretch.from));
            let above = peak
                .filter(|_| peak == highest_of(stretch))
                .map(|peak| view! { <i>{format!("↑ {}", measure.unit.text(peak))}</i> });
            let is_early = 2 * index < data.stretches.len();
            view! { <span class:chosen=index == chosen class:early=is_early data-text=text data-mark=mark data-time=time>{above}</span> }
        };
        data.stretches.iter().enumerate().map(column).collect_view()
    };
    let chosen_text =
        move || data.with(|data| Some(describe(measure, data, data.stretches.get(chosen.get())?)));

    view! {
        <figure class="card chart" class:sums=is_sum data-chart=measure.id>
            <figcaption class="toolbar">
                <span class="line"><strong class="figure">{headline}</strong> <span class="quiet">{measure.title}</span></span>
                <span class="line note">{legend}</span>
            </figcaption>
            <div class="scale note" aria-hidden="true">
                <span>{move || scale.read().1[0].clone()}</span>
                <span>{move || scale.read().1[1].clone()}</span>
                <span>"0"</span>
            </div>
            <div
                class="plot"
                role="slider"
                tabindex="0"
                aria-label=format!("{} over time", measure.title)
                aria-valuemin="0"
                aria-valuemax=last
                aria-valuenow=chosen
                aria-valuetext=chosen_text
                on:keydown=on_key
            >
                <svg viewBox=move || format!("0 0 {} 100", last() + 1) preserveAspectRatio="none" aria-hidden="true">
                    {measure.series.iter().map(drawn).collect_view()}
                </svg>
                <div class="columns" aria-hidden="true">{columns}</div>
            </div>
        </figure>
    }
    .into_any()
}

fn marks_of<'a>(data: &'a ChartData, stretch: &Activity) -> &'a [Mark] {
    let before = |time| data.marks.partition_point(|mark| mark.at < time);
    &data.marks[before(stretch.from)..before(stretch.from + data.period.stretch())]
}

/// Returns a stretch's time, values and marks, each on a line.
fn describe(measure: &Measure, data: &ChartData, stretch: &Activity) -> String {
    let mut lines = vec![axes::stretch_name(data.period, stretch.from)];
    let known = measure
        .series
        .iter()
        .filter_map(|series| Some((measure.unit.text((series.read)(stretch)?), series.label)));
    lines.extend(known.map(|(value, label)| format!("{value} {label}")));
    if lines.len() == 1 {
        lines.push("Nothing was measured".to_owned());
    }
    let marks = marks_of(data, stretch);
    lines.extend(marks.iter().rev().take(MOST_MARKS_SHOWN).map(|mark| format!("• {}", mark.what)));
    let more = marks.len().saturating_sub(MOST_MARKS_SHOWN);
    lines.extend((more > 0).then(|| format!("and {more} more")));
    lines.join("\n")
}

/// Returns a value's height in a plot that is 100 high. Anything above zero is high enough to be seen, and anything
/// off the scale ends just above it.
fn height(value: u64, top: u64) -> f64 {
    (value as f64 * 100.0 / top as f64).clamp(if value > 0 { 1.5 } else { 0.0 }, 108.0)
}

fn bars(values: &[Option<u64>], top: u64) -> String {
    let mut path = String::new();
    for (index, value) in
        values.iter().enumerate().filter_map(|(index, value)| Some((index, value.filter(|one| *one > 0)?)))
    {
        _ = write!(path, "M{index}.08 100v-{:.1}h.84V100z", height(value, top));
    }
    path
}

/// Draws a line with a gap for each value that is not known. A value between two gaps is a dash.
fn line(values: &[Option<u64>], top: u64) -> String {
    let (mut path, mut is_joined) = (String::new(), false);
    for (index, value) in values.iter().enumerate() {
        if let Some(value) = value {
            let level = 100.0 - height(*value, top);
            _ = match (is_joined, values.get(index + 1).copied().flatten()) {
                (true, _) => write!(path, "L{index}.5 {level:.1}"),
                (false, Some(_)) => write!(path, "M{index}.5 {level:.1}"),
                (false, None) => write!(path, "M{index} {level:.1}h1"),
            };
        }
        is_joined = value.is_some();
    }
    path
}
