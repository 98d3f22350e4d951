//! Buttons that send a command. Each is a real form, so it works before, and without, the browser's code.

use ensue_model::{Consequence, Expected};
use leptos::{ev, form::FromFormData, html, prelude::*};

use super::{Commands, consequence_list, prose};
use crate::{
    command::{Command, Perform},
    paths,
    visit::{VIEW_ONLY, Visit},
};

#[component]
pub fn CommandButton(
    #[prop(into)] command: Signal<Command>,
    #[prop(into)] label: Signal<String>,
    /// What the page shows of the command's subject. The command is refused if the subject no longer matches.
    #[prop(optional, into)]
    expected: Signal<Expected>,
    /// A class from `controls.css`.
    #[prop(optional, into)]
    look: Signal<&'static str>,
    /// Whether the button is pressed, if it is one side of a switch.
    #[prop(optional, into)]
    pressed: Option<Signal<bool>>,
    #[prop(optional, into)] disabled: Signal<bool>,
    /// An id for the form, by which fields named `fields[…]` elsewhere on the page can join it.
    #[prop(optional, into)]
    form: Option<String>,
) -> impl IntoView {
    let (commands, Visit { may_act, user, .. }) = (Commands::expect(), expect_context());
    let expected = move || serde_json::to_string(&*expected.read()).unwrap_or_default();
    let json = Memo::new(move |_| serde_json::to_string(&command.get()).unwrap_or_default());
    let submit = move |event: ev::SubmitEvent| {
        // If the form cannot be read here, the browser posts it as a plain form, and the server says what is wrong.
        if let Ok(filled) = Perform::from_event(&event) {
            event.prevent_default();
            commands.send(filled);
        }
    };
    // The second click of a double click is ignored, because another command may be under the pointer by then, such as
    // Resume or the next row's Retry.
    let first_click_only = |event: ev::MouseEvent| {
        if event.detail() > 1 {
            event.prevent_default();
        }
    };
    view! {
        <form id=form method="post" action=paths::href(paths::PERFORM) on:submit=submit>
            <input type="hidden" name="command" value=json />
            <input type="hidden" name="expected" value=expected />
            {user.map(|user| view! { <input type="hidden" name="user" value=user /> })}
            <button
                class=move || format!("button {}", look.get())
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
    #[prop(optional)] expected: Expected,
    #[prop(default = Command::Pause)] pause: fn(String) -> Command,
    #[prop(default = Command::Resume)] resume: fn(String) -> Command,
) -> impl IntoView {
    let command = Signal::derive(move || if paused.get() { resume } else { pause }(name.clone()));
    let label = Signal::derive(move || if paused.get() { "Resume" } else { "Pause" }.to_owned());
    view! { <CommandButton command label expected /> }
}

/// Renders a Forget button while no live worker has the name. `what` describes what is stored for the name.
#[component]
pub fn ForgetButton(
    name: String,
    #[prop(into)] served: Signal<bool>,
    #[prop(into)] what: Signal<String>,
    /// A sentence to put first, if forgetting does more than delete.
    #[prop(optional)]
    warning: Signal<Option<String>>,
    #[prop(optional)] expected: Signal<Expected>,
) -> impl IntoView {
    let served = Memo::new(move |_| served.get());
    let consequence = Signal::derive(move || {
        let warning = warning.get().map(|text| text + " ").unwrap_or_default();
        format!(
            "{warning}This deletes {}. The events stay. If its code comes back, it starts as new. This cannot be undone.",
            what.read()
        )
    });
    move || {
        let button = || {
            view! {
                <ConfirmedButton
                    id=format!("forget-{name}")
                    command=Command::Forget(name.clone())
                    expected
                    label="Forget"
                    question=format!("Forget {name}?")
                    consequence
                    answer="Forget for good"
                />
            }
        };
        (!served.get()).then(|| untrack(|| super::lists::scoped(|| button().into_any())))
    }
}

/// Renders a button that asks for confirmation in a popover, which needs no script. While the popover is open, its text
/// and its command do not change, so the operator confirms exactly what they have read.
#[component]
pub fn ConfirmedButton(
    /// The popover's id, which must be unique on the page.
    id: String,
    #[prop(into)] command: Signal<Command>,
    #[prop(into)] label: Signal<String>,
    #[prop(into)] question: Signal<String>,
    #[prop(into)] consequence: Signal<String>,
    #[prop(optional, into)] expected: Signal<Expected>,
    /// The consequences to list. If they are given, the command is refused if it would have any other.
    #[prop(optional, into)]
    consequences: Option<Signal<Vec<Consequence>>>,
    /// The label of the button that confirms.
    answer: &'static str,
    /// Whether this is the step that the operator is expected to take.
    #[prop(optional)]
    primary: bool,
    #[prop(optional, into)] disabled: Signal<bool>,
    /// Fields for the operator to fill in. They must name the form `{id}-form`.
    #[prop(optional)]
    children: Option<Children>,
) -> impl IntoView {
    let (may_act, form) = (expect_context::<Visit>().may_act, format!("{id}-form"));
    let popover = NodeRef::<html::Div>::new();
    let close = move |_| drop(popover.get_untracked().map(|popover| popover.hide_popover()));
    let toggled = Trigger::new();
    let shown = Memo::new(move |shown: Option<&Confirmation>| {
        toggled.track();
        let is_open =
            popover.get_untracked().is_some_and(|popover| popover.matches(":popover-open") == Ok(true));
        shown.filter(|_| is_open).cloned().unwrap_or_else(|| {
            let listed = consequences.map(|all| all.get());
            Confirmation {
                command: command.get(),
                expected: listed.iter().fold(expected.get(), |expected, all| expected.accepting(all)),
                title: question.get(),
                text: consequence.get(),
                consequences: listed.unwrap_or_default(),
            }
        })
    });
    let (question, command) = (move || shown.get().title, Signal::derive(move || shown.get().command));
    let is_risky = move || shown.read().consequences.iter().any(|one| one.is_risk);
    let answer =
        move || command.read().label_despite_risks().filter(|_| is_risky()).unwrap_or(answer).to_owned();
    let look = Signal::derive(move || if primary && !is_risky() { "primary" } else { "danger" });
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
            on:toggle=move |_| toggled.notify()
        >
            <strong>{question}</strong>
            <p>{move || prose(&shown.read().text)}</p>
            {move || consequence_list(shown.get().consequences)}
            {children.map(|fields| view! { <div class="fields">{fields()}</div> })}
            <div class="actions">
                <button class="button" popovertarget=id.clone() popovertargetaction="hide">"Go back"</button>
                <CommandButton command form look label=Signal::derive(answer) expected=Signal::derive(move || shown.get().expected) />
            </div>
        </div>
    }
    .into_any()
}

/// Everything that a confirmation shows and sends.
#[derive(Clone, PartialEq)]
struct Confirmation {
    command: Command,
    expected: Expected,
    title: String,
    text: String,
    consequences: Vec<Consequence>,
}
