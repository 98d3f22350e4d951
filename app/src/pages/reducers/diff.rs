//! What a swap would change. A diff scans both generations, so it is made only when asked for.

use chrono::{DateTime, Utc};
use ensue_model::{Diff, Difference, FieldDiff, GenerationState, KeyDiff};
use leptos::prelude::*;
use serde::{Deserialize, Serialize};

use super::{
    Reducer, definition,
    panel::{Panel, paging, refresh},
    place::Place,
};
use crate::{
    format,
    live::Live,
    parts::{Empty, loaded},
    queries,
};

/// A page of a diff, with the key that it starts from and the time at which it was asked for.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Comparison {
    diff: Diff,
    from_key: Option<String>,
    at: DateTime<Utc>,
}

pub(super) fn panel(reducer: Reducer, place: Memo<Place>) -> AnyView {
    let sides = Memo::new(move |_| {
        let (hot, cold) = (reducer.number(GenerationState::Hot)?, reducer.number(GenerationState::Cold)?);
        place.read().generation.is_none_or(|wanted| wanted == cold).then_some((hot, cold))
    });
    let title = Signal::derive(move || match sides.get() {
        Some((hot, cold)) => format!("What a swap from generation {hot} to {cold} would change"),
        None => "Diff".to_owned(),
    });
    let body = move || match sides.get() {
        Some(_) => untrack(|| beside_definition(reducer, compare(reducer, place))),
        None => view! {
            <Empty title="Nothing to compare">"That replay has been swapped in or cancelled."</Empty>
        }
        .into_any(),
    };
    view! { <Panel name="diff" title>{body}</Panel> }.into_any()
}

/// Puts the change of definition, if there is one, beside the diff of the models that it has caused.
fn beside_definition(reducer: Reducer, models: AnyView) -> AnyView {
    match definition::change_in_swap(reducer) {
        Some(change) => {
            view! { <div class="beside-definition">{change} <div>{models}</div></div> }.into_any()
        }
        None => models,
    }
}

fn compare(reducer: Reducer, place: Memo<Place>) -> AnyView {
    let (live, asked) = (Live::expect(), RwSignal::new(0));
    let comparison = Resource::new(
        move || (place.get().key, asked.get()),
        move |(from_key, _)| {
            let (name, at) = (reducer.name(), untrack(|| live.now()).unwrap_or_default());
            async move { Ok(Comparison { diff: queries::diff(name, from_key.clone()).await?, from_key, at }) }
        },
    );
    loaded(comparison, move |comparison| result(reducer, place, asked, comparison))
}

fn result(
    reducer: Reducer,
    place: Memo<Place>,
    asked: RwSignal<u32>,
    comparison: Signal<Comparison>,
) -> AnyView {
    let count = move |word: &'static str, label: &'static str, hint: &'static str, read: fn(&Diff) -> u64| {
        view! {
            <div title=hint>
                <dt>{label}</dt>
                <dd data-difference=word>{move || format::count(read(&comparison.read().diff))}</dd>
            </div>
        }
    };
    let alike = move || {
        let Comparison { diff, from_key, .. } = comparison.get();
        let key = from_key.filter(|key| diff.keys.first().is_none_or(|first| first.key != *key))?;
        Some(view! { <p class="note">"A swap would not change the key " <code>{key}</code> "."</p> })
    };
    let at = move |key| Place { key, ..place.get() };
    let first = Memo::new(move |_| place.get().key.map(|_| at(None)));
    let next = Memo::new(move |_| comparison.get().diff.next.map(|next| at(Some(next))));
    let pending = "Keys that differ while one side has an event yet to fold, or has failed on one";
    view! {
        <div class="toolbar">
            <dl class="figures differences">
                {count("added", "Added", "Models that only the cold generation has", |diff| diff.added)}
                {count("removed", "Removed", "Models that only the hot generation has", |diff| diff.removed)}
                {count("changed", "Changed", "Models with a field that differs", |diff| diff.changed)}
                {count("same", "Same", "Models that are alike", |diff| diff.same)}
                {count("pending", "Pending", pending, |diff| diff.pending)}
            </dl>
            <div class="actions">
                <span class="note">{move || format!("As of {}", format::moment(comparison.read().at))}</span>
                {refresh(reducer, place, asked)}
            </div>
        </div>
        {alike}
        {move || table(reducer, comparison.get())}
        {paging(reducer, first, next)}
    }
    .into_any()
}

fn table(reducer: Reducer, Comparison { diff, from_key, .. }: Comparison) -> AnyView {
    if diff.keys.is_empty() {
        let text = if from_key.is_some() { "Try an earlier key." } else { "A swap would change no model." };
        return view! { <Empty title="No differences here">{text}</Empty> }.into_any();
    }
    let heading = |label: &'static str| view! { <th scope="col">{label}</th> };
    view! {
        <table class="diff" aria-label="Differences">
            <thead>
                <tr>{["Key", "Field", "Hot", "Cold"].map(heading)}</tr>
            </thead>
            {diff.keys.into_iter().map(|key| rows(reducer, key)).collect_view()}
        </table>
    }
    .into_any()
}

fn rows(reducer: Reducer, KeyDiff { key, difference, fields, .. }: KeyDiff) -> AnyView {
    // The hot generation has no history of a key that only the cold one has.
    let side = untrack(|| reducer.number(GenerationState::Cold)).filter(|_| difference == Difference::Added);
    let history = Place::history(side, key.clone()).href(reducer);
    let value = |side: &'static str, json: Option<String>| match json {
        Some(json) => view! { <td data-side=side><code>{json}</code></td> }.into_any(),
        None => view! { <td data-side=side class="note">"absent"</td> }.into_any(),
    };
    let heading = view! {
        <th scope="rowgroup" rowspan=fields.len()>
            <div class="line">
                <a href=history title="Its history" data-noscroll>{key.clone()}</a>
                <span class=format!("badge {difference}")>{difference.as_str()}</span>
            </div>
        </th>
    };
    let mut heading = Some(heading.into_any());
    let row = |FieldDiff { path, hot, cold, .. }| {
        let label = if path.is_empty() { "(whole model)".to_owned() } else { path.clone() };
        view! {
            <tr data-field=path>
                {heading.take()} <td class="quiet"><code>{label}</code></td> {value("hot", hot)} {value("cold", cold)}
            </tr>
        }
    };
    let rows = fields.into_iter().map(row).collect_view();
    view! { <tbody data-key=key>{rows}</tbody> }.into_any()
}
