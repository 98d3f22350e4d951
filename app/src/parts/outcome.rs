//! Sends a page's commands and shows what came of them.

use leptos::{ev, prelude::*};
use leptos_router::hooks::use_location;

use super::{CommandButton, consequence_list, outdated, prose};
use crate::{
    command::{Perform, Refusal, Subject},
    format,
    query::Query,
};

/// The action through which all of a page's buttons send their commands. It holds the latest answer.
#[derive(Clone, Copy)]
pub(crate) struct Commands(ServerAction<Perform>);

impl Commands {
    pub(super) fn provide() -> Self {
        let commands = Self(ServerAction::new());
        provide_context(commands);
        outdated::dismiss_when_things_change(commands);
        commands
    }

    pub(crate) fn expect() -> Self {
        expect_context()
    }

    /// Returns a number that changes whenever a command has been answered.
    pub(crate) fn answered(self) -> usize {
        self.0.version().get()
    }

    /// Returns the number of the latest answer and the command's subject, if the latest command was carried out.
    pub(crate) fn done(self) -> Option<(usize, Subject)> {
        self.0.value().get()?.ok().map(|done| (self.answered(), done.subject))
    }

    /// Returns the id of the event that the latest command has published, if it has published one.
    pub(crate) fn published(self) -> Option<String> {
        self.0.value().get()?.ok()?.event_id
    }

    pub(super) fn is_sending(self, command: &str) -> bool {
        self.0.input().read().as_ref().is_some_and(|sent| sent.command == command)
    }

    pub(super) fn send(self, filled: Perform) {
        if !untrack(|| self.is_sending(&filled.command)) {
            self.0.dispatch(filled);
        }
    }

    pub(crate) fn refusal(self) -> Option<Refusal> {
        self.0.value().get()?.err()
    }

    pub(super) fn dismiss(self) {
        self.0.clear();
    }

    /// Renders the latest command's result, or its refusal if that has no subject to be shown beside.
    pub(super) fn toasts(self) -> impl IntoView {
        let done = move || self.0.value().get()?.ok().map(|done| (self.answered(), done.text));
        view! {
            <div class="toasts" role="status">
                // Each answer gets a new element, so that the fade-out starts again.
                <For each=done key=|(answer, _)| *answer let((_, text))>
                    <p class="toast">{text}</p>
                </For>
                {notice(self, None)}
            </div>
        }
    }
}

/// Shows why the latest command was refused, if it was refused and had this subject.
#[component]
pub fn RefusalOf(subject: Subject) -> impl IntoView {
    notice(Commands::expect(), Some(subject))
}

fn notice(commands: Commands, subject: Option<Subject>) -> AnyView {
    let (location, query) = (use_location(), Query::current());
    let refusal = Memo::new(move |_| commands.refusal().filter(|refusal| refusal.subject == subject));
    // After a plain form the refusal is in the URL, so Close is a link to the page without it.
    let close = move |event: ev::MouseEvent| {
        commands.dismiss();
        if !location.search.read_untracked().contains("__err") {
            event.prevent_default();
        }
    };
    let explain = move |Refusal { subject, reason, unconfirmed, .. }| {
        // A refusal can come from the URL, and a crafted link must not be able to put just any command behind the
        // button. So the command is offered only if its subject is the one that the refusal is shown beside.
        let unconfirmed = unconfirmed.filter(|offer| Some(offer.0.subject()) == subject).map(|offer| *offer);
        let listed = unconfirmed.as_ref().map(|(_, preview)| consequence_list(preview.consequences.clone()));
        let go_on = unconfirmed.and_then(|(command, preview)| {
            let label = command.label_despite_risks()?;
            Some(view! { <CommandButton command label look="danger" expected=preview.confirmed() /> })
        });
        let here = location.pathname.get_untracked() + &query.read_untracked().suffix();
        view! {
            <div class="refusal" role="alert">
                <div>{prose(&format::sentence(&reason))} {listed}</div>
                <div class="actions">{go_on} <a class="button" href=here data-noscroll on:click=close>"Close"</a></div>
            </div>
        }
        .into_any()
    };
    (move || refusal.get().map(explain)).into_any()
}
