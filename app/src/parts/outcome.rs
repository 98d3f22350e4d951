//! Sends a page's commands and shows what came of them.

use leptos::prelude::*;

use super::CommandButton;
use crate::{
    command::{Command, Perform, Refusal, Subject},
    format,
};

#[derive(Clone, Copy)]
pub(crate) struct Commands(ServerAction<Perform>);

impl Commands {
    pub(super) fn provide() -> Self {
        let commands = Self(ServerAction::new());
        provide_context(commands);
        commands
    }

    pub(crate) fn expect() -> Self {
        expect_context()
    }

    /// Changes whenever a command has been answered.
    pub(crate) fn answered(self) -> usize {
        self.0.version().get()
    }

    pub(super) fn is_sending(self, command: &str) -> bool {
        self.0.input().read().as_ref().is_some_and(|sent| sent.command == command)
    }

    pub(super) fn send(self, filled: Perform) {
        if !untrack(|| self.is_sending(&filled.command)) {
            self.0.dispatch(filled);
        }
    }

    fn refusal(self, subject: Option<&Subject>) -> Option<Refusal> {
        self.0.value().get()?.err().filter(|refusal| refusal.subject.as_ref() == subject)
    }

    /// What was done, and refusals that have no place of their own.
    pub(super) fn toasts(self) -> impl IntoView {
        let done = move || self.0.value().get()?.ok().map(|text| (self.answered(), text));
        let undelivered = move || self.refusal(None).map(|refusal| format::sentence(&refusal.reason));
        view! {
            <div class="toasts" role="status">
                // A new element for each answer, so that its fading starts again.
                <For each=done key=|(answer, _)| *answer let((_, text))>
                    <p class="toast">{text}</p>
                </For>
                {move || undelivered().map(|text| view! { <p class="refusal" role="alert">{text}</p> })}
            </div>
        }
    }
}

/// Why the latest command on this subject was refused, if it was.
#[component]
pub fn RefusalOf(subject: Subject) -> impl IntoView {
    let commands = Commands::expect();
    move || {
        let refusal = commands.refusal(Some(&subject))?;
        // A refusal can come from the URL, so a link must not be able to put just any command behind the button.
        let refused = refusal.needs_consent.filter(|command| command.subject() == subject);
        let consent = refused.and_then(|command| command.with_consent());
        let go_on = |(command, label): (Command, &'static str)| view! { <CommandButton command label look="danger" /> };
        let refusal = view! {
            <div class="refusal" role="alert">
                <span>{format::sentence(&refusal.reason)}</span>
                {consent.map(go_on)}
            </div>
        };
        Some(refusal.into_any())
    }
}
