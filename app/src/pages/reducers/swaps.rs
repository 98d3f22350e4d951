//! When a reducer's hot generation changed, and who changed it.

use ensue_model::{AuditFilter, GenerationState};
use leptos::prelude::*;

use super::{Reducer, panel::Panel, place::Place};
use crate::{
    pages::audit,
    parts::{Empty, loaded},
    queries::{self, ListPage},
};

pub(super) fn panel(reducer: Reducer, _: Memo<Place>) -> AnyView {
    let swaps = Resource::new(
        move || reducer.number(GenerationState::Hot),
        move |_| queries::audit(AuditFilter::default().name(reducer.name()).swaps(true), None),
    );
    let list = |page: Signal<ListPage<_>>| {
        let entries = Signal::derive(move || page.get().rows);
        let none = || view! { <Empty title="No swaps yet">"Replay it, and then swap the new generation in."</Empty> };
        view! {
            <Show when=move || !entries.read().is_empty() fallback=none>{audit::table("Swaps", entries)}</Show>
            <p class="note" hidden=move || page.read().next.is_none()>"Earlier ones are on the Audit page."</p>
        }
        .into_any()
    };
    view! { <Panel name="swaps" title="Swaps and rollbacks">{loaded(swaps, list)}</Panel> }.into_any()
}
