//! Buttons that send a command. Each is a real form, so it works before, and without, the browser's code.

use leptos::{ev, form::FromFormData, html, prelude::*};

use super::Commands;
use crate::{
    command::{Command, Perform},
    paths,
    visit::{VIEW_ONLY, Visit},
};

#[component]
pub fn CommandButton(
    #[prop(into)] command: Signal<Command>,
    #[prop(into)] label: Signal<String>,
    /// A class from `controls.css`.
    #[prop(optional)]
    look: &'static str,
    /// Set for one side of a switch.
    #[prop(optional, into)]
    pressed: Option<Signal<bool>>,
    #[prop(optional, into)] disabled: Signal<bool>,
    /// An id, by which fields named `fields[…]` join the form.
    #[prop(optional, into)]
    form: Option<String>,
) -> impl IntoView {
    let (commands, may_act) = (Commands::expect(), expect_context::<Visit>().may_act);
    let json = Memo::new(move |_| serde_json::to_string(&command.get()).unwrap_or_default());
    let submit = move |event: ev::SubmitEvent| {
        // Otherwise the browser posts it, and the server says what is wrong.
        if let Ok(filled) = Perform::from_event(&event) {
            event.prevent_default();
            commands.send(filled);
        }
    };
    // By its second click, a double click may be over another command: Resume, or the next row's Retry.
    let first_click_only = |event: ev::MouseEvent| {
        if event.detail() > 1 {
            event.prevent_default();
        }
    };
    view! {
        <form id=form method="post" action=paths::href(paths::PERFORM) on:submit=submit>
            <input type="hidden" name="command" value=json />
            <button
                class=format!("button {look}")
                disabled=move || !may_act || disabled.get()
                title=(!may_act).then_some(VIEW_ONLY)
                aria-pressed=move || pressed.map(|pressed| pressed.get().to_string())
                aria-busy=move || commands.is_sending(&json.read()).then_some("true")
                on:click=first_click_only
            >
                {label}
            </button>
        </form>
    }
    .into_any()
}

#[component]
pub fn PauseButton(
    name: String,
    #[prop(into)] paused: Signal<bool>,
    #[prop(default = Command::Pause)] pause: fn(String) -> Command,
    #[prop(default = Command::Resume)] resume: fn(String) -> Command,
) -> impl IntoView {
    let command = Signal::derive(move || if paused.get() { resume } else { pause }(name.clone()));
    let label = Signal::derive(move || if paused.get() { "Resume" } else { "Pause" }.to_owned());
    view! { <CommandButton command label /> }
}

/// Asks first, in a popover, which needs no script.
#[component]
pub fn ConfirmedButton(
    /// Unique on the page.
    id: String,
    #[prop(into)] command: Signal<Command>,
    #[prop(into)] label: Signal<String>,
    #[prop(into)] question: Signal<String>,
    #[prop(into)] consequence: Signal<String>,
    /// The label of the button that goes ahead.
    answer: &'static str,
    /// Whether this is the step that the operator is expected to take.
    #[prop(optional)]
    primary: bool,
    #[prop(optional, into)] disabled: Signal<bool>,
    /// Fields to fill in. Their form is `{id}-form`.
    #[prop(optional)]
    children: Option<Children>,
) -> impl IntoView {
    let (may_act, form) = (expect_context::<Visit>().may_act, format!("{id}-form"));
    let popover = NodeRef::<html::Div>::new();
    let close = move |_| drop(popover.get_untracked().map(|popover| popover.hide_popover()));
    view! {
        <button
            class="button"
            class:primary=primary
            popovertarget=id.clone()
            disabled=move || !may_act || disabled.get()
            title=(!may_act).then_some(VIEW_ONLY)
        >
            {label}
        </button>
        <div
            class="confirm"
            id=id.clone()
            popover="auto"
            role="alertdialog"
            aria-label=question
            node_ref=popover
            on:submit=close
        >
            <strong>{question}</strong>
            <p>{consequence}</p>
            {children.map(|fields| view! { <div class="fields">{fields()}</div> })}
            <div class="actions">
                <button class="button" popovertarget=id.clone() popovertargetaction="hide">"Go back"</button>
                <CommandButton command form label=answer look=if primary { "primary" } else { "danger" } />
            </div>
        </div>
    }
    .into_any()
}
