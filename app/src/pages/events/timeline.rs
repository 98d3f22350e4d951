//! An event's story in time: its publish, each attempt by each observer, and each effect.

use chrono::{DateTime, TimeDelta, Utc};
use ensue_model::{EventStory, FailureClass, Outcome};
use leptos::prelude::*;

use super::story::pass_name;
use crate::{format, parts::rebuilt, paths};

/// One thing that happened to the event, or because of it.
#[derive(Clone, PartialEq)]
struct Happening {
    at: DateTime<Utc>,
    micros: u64,
    /// A word for the style sheet.
    look: &'static str,
    who: String,
    href: Option<String>,
    what: String,
}

pub(super) fn timeline_card(story: Signal<EventStory>) -> AnyView {
    view! {
        <section class="card" aria-label="Timeline">
            <h2 class="card-title">"Timeline"</h2>
            {rebuilt(move || happenings(&story.read()), table)}
        </section>
    }
    .into_any()
}

/// Returns the publish, and then all else in the order in which it began.
fn happenings(story: &EventStory) -> Vec<Happening> {
    let event = &story.event;
    let instant = |at, look, who, href, what| Happening { at, micros: 0, look, who, href, what };
    let mut all = vec![instant(
        event.recorded_at,
        "published",
        "Published".to_owned(),
        None,
        format!("by {}", event.source),
    )];
    all.extend(story.outcomes.iter().flat_map(attempts));
    // The tree has the event's causes, then the event, and then its effects.
    let effects = story
        .tree
        .iter()
        .skip_while(|one| (&one.event.sequence, one.event.position) != (&event.sequence, event.position));
    all.extend(effects.skip(1).map(|one| {
        let href = paths::event(&one.event.sequence, one.event.position);
        instant(
            one.event.recorded_at,
            "effect",
            one.event.event_type.clone(),
            Some(href),
            "published as an effect".to_owned(),
        )
    }));
    // Servers' clocks may differ a little, but nothing can have come before the publish.
    all.iter_mut().for_each(|one| one.at = one.at.max(event.recorded_at));
    all.sort_by_key(|one| one.at);
    all
}

fn attempts(outcome: &Outcome) -> Vec<Happening> {
    let pass = Some(pass_name(outcome)).filter(|pass| pass != outcome.kind.noun());
    let who = pass.map_or(outcome.observer.clone(), |pass| format!("{}, {pass}", outcome.observer));
    let attempt = |at, micros, look, what| Happening { at, micros, look, who: who.clone(), href: None, what };
    let failed = outcome.attempts.iter().filter(|one| one.class != FailureClass::Undeployed).map(|one| {
        let cause = one.status.map_or(one.class.to_string(), |status| format!("HTTP {status}"));
        attempt(
            one.at - TimeDelta::microseconds(one.micros.cast_signed()),
            one.micros,
            "failed",
            format!("failed: {cause}"),
        )
    });
    let done = outcome.runs.iter().map(|run| {
        let (look, what) = match (run.is_inline, run.is_approximate) {
            (true, _) => ("done", "done in the publisher's transaction"),
            (_, true) => ("approximate", "done at some moment in this time"),
            _ => ("done", "done"),
        };
        attempt(run.started_at, run.micros, look, what.to_owned())
    });
    failed.chain(done).collect()
}

fn table(all: Vec<Happening>) -> AnyView {
    let start = all.first().map(|first| first.at).unwrap_or_default();
    let offset = move |one: &Happening| (one.at - start).num_microseconds().unwrap_or(0).unsigned_abs();
    let whole = all.iter().map(|one| offset(one) + one.micros).max().unwrap_or(0).max(1);
    let row = |one: Happening| {
        let [from, length] = [offset(&one), one.micros].map(|micros| micros as f64 * 100.0 / whole as f64);
        let (after, at) = (
            Some(offset(&one))
                .filter(|after| *after > 0)
                .map(|after| format!("+{}", format::duration(after))),
            one.at,
        );
        view! {
            <tr data-happening=one.look>
                <th scope="row"><a class="name" href=one.href>{one.who}</a> " " <span class="quiet">{one.what}</span></th>
                <td class="note count" title=move || format::moment(at)>{after}</td>
                <td class="note count">{(one.micros > 0).then(|| format::duration(one.micros))}</td>
                <td class="span" aria-hidden="true"><span style=format!("--from:{from:.2}%;--length:{length:.2}%")></span></td>
            </tr>
        }
    };
    view! {
        <table class="plain timeline">
            <thead>
                <tr>
                    <th scope="col">"What happened"</th>
                    <th scope="col" class="count">"Began"</th>
                    <th scope="col" class="count">"Took"</th>
                    <td class="span note count" aria-hidden="true">{(whole > 1).then(|| format!("{} in all", format::duration(whole)))}</td>
                </tr>
            </thead>
            <tbody>{all.clone().into_iter().map(row).collect_view()}</tbody>
        </table>
    }
    .into_any()
}
