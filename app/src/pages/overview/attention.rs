//! The list of what needs attention, each line with a link to the page that has its remedy.

use ensue_model::{Status, Urgency};
use leptos::prelude::*;

use crate::{
    format,
    live::Live,
    parts::{keyed, prose},
    paths,
};

#[derive(Clone, PartialEq)]
struct AttentionLine {
    id: String,
    urgency: Urgency,
    text: String,
    button: &'static str,
    href: String,
}

#[component]
pub(super) fn Attention() -> impl IntoView {
    let live = Live::expect();
    let lines = Memo::new(move |_| live.with(|status| lines(status, live.is_stale())));
    let row = |line: Memo<AttentionLine>| {
        view! {
            <li data-row data-urgency=move || line.read().urgency.as_str()>
                <p>{move || prose(&line.read().text)}</p>
                <a class="button" href=move || line.get().href>{move || line.read().button}</a>
            </li>
        }
        .into_any()
    };
    view! {
        <section class="card" aria-label="Needs attention">
            <ul class="concerns">
                {keyed(lines.into(), |line| line.id.clone(), row)}
                <Show when=move || lines.read().is_empty()>
                    <li data-urgency="calm"><p>"Nothing needs your attention."</p></li>
                </Show>
            </ul>
        </section>
    }
    .into_any()
}

/// Returns the lines of the list, the most urgent first. If `is_stale`, a first line warns that the status is out of
/// date.
fn lines(status: &Status, is_stale: bool) -> Vec<AttentionLine> {
    let stale = is_stale.then(|| AttentionLine {
        id: "stale".to_owned(),
        urgency: Urgency::Stopped,
        text: format!("How things stand now is not known. This page is from {}.", format::moment(status.at)),
        button: "See the workers",
        href: paths::href(paths::WORKERS),
    });
    let concerns = status.concerns().into_iter().map(|concern| {
        let (button, page) = concern.remedy();
        AttentionLine {
            id: concern.id,
            urgency: concern.urgency,
            text: concern.text,
            button,
            href: paths::href(&page),
        }
    });
    stale.into_iter().chain(concerns).collect()
}
