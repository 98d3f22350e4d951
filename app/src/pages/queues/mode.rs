use ensue_model::{HandlerStatus, Mode};
use leptos::prelude::*;

use crate::{
    command::Command,
    format,
    parts::{Ago, CommandButton},
};

/// A handler's sync/async switch, and where its mode comes from.
#[component]
pub fn ModeSwitch(name: String, handler: Memo<Option<HandlerStatus>>) -> impl IntoView {
    let label = format!("Mode of {name}");
    let name = StoredValue::new(name);
    let switch_to = move |mode| Command::SwitchMode { name: name.get_value(), mode };
    let obstacle = Memo::new(move |_| handler.get()?.sync_obstacle);
    let origin = Memo::new(move |_| handler.get().map(|handler| (handler.declared, handler.switch)));

    let side = move |mode: Mode| {
        let pressed = Signal::derive(move || handler.get().is_some_and(|handler| handler.mode == mode));
        let disabled = Signal::derive(move || mode == Mode::Sync && obstacle.read().is_some());
        view! { <CommandButton command=switch_to(Some(mode)) label=mode.as_str() pressed disabled /> }
    };
    let provenance = move || {
        origin.get().map(|(declared, switch)| match switch {
            None => view! { <div class="note">{format!("Default: {declared}")}</div> }.into_any(),
            Some(switch) => view! {
                <div class="note">{format!("By {}, ", switch.by)} <Ago at=switch.at /></div>
                <CommandButton command=switch_to(None) label=format!("Back to default ({declared})") look="link" />
            }
            .into_any(),
        })
    };
    let why_not_sync = |reason: String| {
        view! {
            <details class="note">
                <summary>"Why not sync?"</summary>
                {format::sentence(&reason)}
            </details>
        }
    };
    view! {
        <div class="switch" role="group" aria-label=label>{side(Mode::Sync)} {side(Mode::Async)}</div>
        <div>{provenance} {move || obstacle.get().map(why_not_sync)}</div>
    }
    .into_any()
}
