//! Says when a timer or a tick is due, and why timers are overdue.

use chrono::{DateTime, Utc};
use ensue_model::{Timer, TimerCounts};
use leptos::prelude::*;

use crate::{format, live::Live, parts::prose};

/// Renders a due time, like `in 2 h` or `overdue by 3 min`. The caller says whether it is overdue, since everything
/// fires a little after its time.
pub(super) fn time(at: DateTime<Utc>, overdue_since: Option<DateTime<Utc>>) -> AnyView {
    let live = Live::expect();
    let text = move || {
        let now = live.now().unwrap_or_default();
        match overdue_since {
            Some(since) => format!("overdue by {}", format::span(since, now)),
            None if (at - now).num_seconds() > 0 => format!("in {}", format::span(now, at)),
            None => "now".to_owned(),
        }
    };
    let class = if overdue_since.is_some() { "due overdue" } else { "due" };
    view! { <time class=class title=move || format::moment(at) data-due>{text}</time> }.into_any()
}

/// Renders a timer's due time. One that was set for a time in the past is late only from when it was set.
pub(in crate::pages) fn of_timer(timer: &Timer) -> AnyView {
    time(timer.due_at, timer.overdue.then_some(timer.due_at.max(timer.set_at)))
}

/// Shows how many of a set of timers are overdue and why, if any is.
pub(super) fn overdue_notice(counts: Memo<TimerCounts>) -> AnyView {
    let text = Memo::new(move |_| {
        let TimerCounts { overdue, overdue_cause, .. } = counts.get();
        let (count, cause) = (format::counted(overdue, "timer"), overdue_cause?);
        let verb = if overdue == 1 { "is" } else { "are" };
        Some(format::sentence(&format!("{count} {verb} overdue: {cause}")))
    });
    let notice = |text: String| view! { <p class="caution" data-overdue>{prose(&text)}</p> }.into_any();
    (move || text.get().map(notice)).into_any()
}
