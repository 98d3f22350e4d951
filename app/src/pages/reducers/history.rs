//! The panel that shows one key's history, event by event. Each page of it folds the key from its first event, so it is
//! not reloaded on a timer.

use ensue_model::{Expected, GenerationState, History, Step};
use leptos::prelude::*;

use super::{
    Reducer,
    panel::{Panel, paging, refresh},
    place::{PanelKind, Place},
};
use crate::{
    command::{Command, Subject},
    format,
    parts::{CommandButton, Commands, Empty, RefusalOf, loaded, prose},
    paths, queries,
};

pub(super) fn panel(reducer: Reducer, place: Memo<Place>) -> AnyView {
    let key = Memo::new(move |_| place.get().key.unwrap_or_default());
    let title = Signal::derive(move || match place.read().generation {
        Some(number) => format!("History of {} in generation {number}", key.get()),
        None => format!("History of {} in the hot generation", key.get()),
    });
    // The body is built anew for each key, so that one key's events are never shown under another key's title.
    let body = move || {
        let key = key.get();
        untrack(|| load(reducer, place, key))
    };
    view! { <Panel name="history" title>{body}</Panel> }.into_any()
}

fn load(reducer: Reducer, place: Memo<Place>, key: String) -> AnyView {
    let (key, asked) = (StoredValue::new(key), RwSignal::new(0));
    let commands = Commands::expect();
    Effect::new(move |_| {
        matches!(commands.done(), Some((_, Subject::Model { .. }))).then(|| *asked.write() += 1)
    });
    let history = Resource::new(
        move || {
            (
                place.read().generation,
                place.read().position,
                reducer.number(GenerationState::Hot),
                asked.get(),
            )
        },
        move |(generation, position, ..)| {
            queries::history(reducer.name(), generation, key.get_value(), position.unwrap_or(0))
        },
    );
    loaded(history, move |history| result(reducer, place, key.get_value(), asked, history))
}

fn result(
    reducer: Reducer,
    place: Memo<Place>,
    key: String,
    asked: RwSignal<u32>,
    history: Signal<History>,
) -> AnyView {
    let subject = Subject::Model { reducer: reducer.name(), key: key.clone() };
    let journal = paths::failed_with_key(&reducer.name(), &key);
    let command = Command::ReplayKey { name: reducer.name(), key };
    // The risks of replaying a key are known only once the key has been folded. So the first request accepts none, and
    // its refusal lists them for the operator to confirm.
    let expected = Signal::derive(move || {
        Expected::default().generation(reducer.number(GenerationState::Hot)).accepting(&[])
    });
    let omissions = move || {
        let (history, journal) = (history.get(), journal.clone());
        let notes =
            history.omissions().into_iter().map(|note| format::sentence(&note)).collect::<Vec<_>>().join(" ");
        let link = (history.failed > 0).then(|| view! { " " <a href=journal>"See the journal"</a> });
        (!notes.is_empty()).then(|| view! { <p class="caution" data-omissions>{notes} {link}</p> })
    };
    let can_replay = Memo::new(move |_| {
        let hot = reducer.number(GenerationState::Hot);
        history.read().events > 0 && place.read().generation.is_none_or(|number| Some(number) == hot)
    });
    let replay = move || {
        can_replay
            .get()
            .then(|| view! { <CommandButton command=command.clone() expected label="Replay this key" /> })
    };
    let stored = move || Place { view: PanelKind::Models, position: None, ..place.get() }.href(reducer);
    let at = move |position| Place { position, ..place.get() };
    let first = Memo::new(move |_| place.get().position.map(|_| at(None)));
    let next = Memo::new(move |_| history.read().next.map(|next| at(Some(next))));
    view! {
        <div class="toolbar">
            <p class="note">
                <span>{move || format::counted(history.read().events, "event")}</span>
                ", folded afresh, oldest first. " <a href=stored data-noscroll>"See the stored model"</a>
            </p>
            <div class="actions">{refresh(reducer, place, asked)} {replay}</div>
        </div>
        <RefusalOf subject />
        {omissions}
        {move || steps(&reducer.0.read_untracked().sequence, history.get())}
        {paging(reducer, first, next)}
    }
    .into_any()
}

fn steps(sequence: &str, History { steps, events, failed, unfinished, .. }: History) -> AnyView {
    if events == 0 && failed + unfinished > 0 {
        return view! { <Empty title="Nothing folded yet">"The key's first event has not gone in."</Empty> }
            .into_any();
    }
    if steps.is_empty() {
        return view! { <Empty title="No events here">"Check the key, or go to the first page."</Empty> }
            .into_any();
    }
    view! { <ol class="steps" aria-label="Events">{steps.into_iter().map(|one| step(sequence, one)).collect_view()}</ol> }
        .into_any()
}

fn step(sequence: &str, step: Step) -> AnyView {
    let model = match step.model {
        Some(json) => view! { <code data-model>{json}</code> }.into_any(),
        None => view! { <span class="quiet">"No model"</span> }.into_any(),
    };
    let failure = |error: String| {
        view! { <p class="refusal">{prose(&format!("It fails here, and the model stays as it was: {error}"))}</p> }
    };
    view! {
        <li data-position=step.position>
            <div>
                <div class="line">
                    <a class="name" href=paths::event(sequence, step.position) title=format!("Event {}", step.event_id)>{step.event_type}</a>
                    {step.discarded.then(|| view! { <span class="badge warning">"Discarded"</span> })}
                    <span class="note">{format!("position {}", format::position(step.position))}</span>
                    <span class="note">{move || format::moment(step.time)}</span>
                </div>
                <code class="quiet">{step.data.unwrap_or_else(|| "no data".to_owned())}</code>
            </div>
            <div>
                <p class="note">"Model after it"</p>
                {model}
                {step.error.map(failure)}
            </div>
        </li>
    }
    .into_any()
}
