//! How far a replay or a rollback has come.

use ensue_model::{Generation, Progress};
use leptos::prelude::*;

use super::Reducer;
use crate::format;

pub(super) fn bar(reducer: Reducer, generation: Memo<Generation>, label: String) -> AnyView {
    let permille = Memo::new(move |_| generation.read().progress.map_or(1000, permille));
    let text = Memo::new(move |_| match generation.get() {
        Generation { progress: Some(progress), .. } => progress_text(progress),
        Generation { paused, cursor, head, .. } if cursor >= head && (paused || reducer.0.read().paused) => {
            "Paused at the end of the log".to_owned()
        }
        Generation { head: 0, .. } => "Caught up: the log is empty".to_owned(),
        // The generation has caught up once, but it may have stopped and fallen behind since.
        Generation { paused, served, trouble, cursor, head, .. }
            if cursor < head && (paused || reducer.0.read().paused || !served || trouble.is_some()) =>
        {
            format!("Standing still, {} behind", format::counted(head.abs_diff(cursor), "event"))
        }
        Generation { ready: true, swapping: false, .. } => "Caught up, and ready to swap".to_owned(),
        _ => "Caught up".to_owned(),
    });
    view! {
        <div class="progress">
            <progress max="1000" value=permille aria-label=label></progress>
            <p class="note" data-outlook>{text}</p>
        </div>
    }
    .into_any()
}

fn permille(Progress { done, total, .. }: Progress) -> u64 {
    done * 1000 / total.max(1)
}

fn progress_text(Progress { done, total, rate, seconds_left, .. }: Progress) -> String {
    if total == 0 {
        return "The log is empty, so there is nothing to read".to_owned();
    }
    let parts = [
        Some(format!("{} of {}", format::count(done), format::counted(total, "event"))),
        (rate > 0).then(|| format!("{}/s", format::count(rate))),
        seconds_left.map(|left| format!("{} left", format::seconds(left))),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(done: u64, total: u64, rate: u64, seconds_left: Option<u64>) -> (u64, String) {
        let progress = ensue_model::record!(Progress { done, total, rate, seconds_left });
        (permille(progress), progress_text(progress))
    }

    #[test]
    fn only_a_moving_replay_has_a_rate_and_a_time_left() {
        assert_eq!(shown(1000, 4000, 500, Some(6)), (250, "1,000 of 4,000 events · 500/s · 6 s left".into()));
        assert_eq!(shown(1000, 4000, 0, None), (250, "1,000 of 4,000 events".into()));
    }

    #[test]
    fn an_empty_log_is_called_empty() {
        assert_eq!(shown(0, 0, 0, None), (0, "The log is empty, so there is nothing to read".into()));
    }
}
