//! The switch between a handler's sync and async modes.

use ensue_model::{HandlerStatus, Mode, ObserverStatus};
use leptos::prelude::*;

use crate::{
    command::Command,
    format,
    pages::guards::{self, GuardRole},
    parts::{Ago, CommandButton, rebuilt},
};

/// Renders a handler's sync/async switch, and says where its mode comes from. Returns `None` for other observers.
///
/// A guard has a note in the switch's place. A deploy may make a handler a guard while the page is open.
pub(super) fn switch(observer: Memo<ObserverStatus>) -> Option<AnyView> {
    let handler = Memo::new(move |_| observer.read().handler.clone());
    let name = observer.read_untracked().name.clone();
    let content = move |role: Option<GuardRole>| match role {
        Some(role) => guards::mode_note(name.clone(), role),
        None => controls(observer, handler),
    };
    let is_handler = handler.read_untracked().is_some();
    is_handler.then(|| rebuilt(move || observer.with(GuardRole::of), content))
}

fn controls(observer: Memo<ObserverStatus>, handler: Memo<Option<HandlerStatus>>) -> AnyView {
    let name = observer.read_untracked().name.clone();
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
    // A sync handler's backlog is shown, because new events of the same streams wait behind it until it has drained.
    let draining = move || {
        let ObserverStatus { waiting, running, retrying, held, waiting_estimated, .. } = *observer.read();
        let backlog = Some(waiting + running + retrying + held).filter(|count| *count > 0)?;
        let text = format!("{} still to drain", format::estimate(backlog, waiting_estimated));
        (handler.get()?.mode == Mode::Sync).then(|| view! { <div class="note">{text}</div> })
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
        <div>{provenance} {draining} {move || obstacle.get().map(why_not_sync)}</div>
    }
    .into_any()
}
