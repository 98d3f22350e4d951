//! The small chart on an observer's tile and in its row.

use leptos::prelude::*;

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
