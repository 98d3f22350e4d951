//! The editor that gives one failed message replacement data. What has been typed is kept through any change to the
//! message, until it is sent.

use std::collections::BTreeMap;

use ensue_model::{FailedMessage, json::JsonTree};
use leptos::prelude::*;

use super::Journal;
use crate::{
    command::{Command, Refusal, Subject},
    parts::{CommandButton, Commands, data_change, rebuilt, textarea_markup},
    visit::Visit,
};

/// An edit that has been typed and not yet sent.
#[derive(Clone)]
pub(super) struct EditedData {
    text: String,
    /// How many edits the message had when the typing began, if that is known.
    edits: Option<u32>,
}

/// Returns the draft of a refused edit. After a plain form, what was typed comes back with the refusal.
pub(super) fn refused_draft(commands: Commands) -> BTreeMap<i64, EditedData> {
    match untrack(|| commands.refusal()) {
        Some(Refusal { subject: Some(Subject::Edit(id)), draft: Some(text), .. }) => {
            [(id, EditedData { text, edits: None })].into()
        }
        _ => BTreeMap::new(),
    }
}

/// Renders the editor, if the user may edit the message. A reducer's message cannot be edited, since a replay reads the
/// event itself.
pub(super) fn form(journal: Journal, id: i64, message: Memo<Option<FailedMessage>>) -> AnyView {
    let may_act = expect_context::<Visit>().may_act;
    let is_offered = move || {
        let is_editable = message.read().as_ref().is_some_and(|message| message.generation.is_none());
        may_act && (is_editable || journal.drafts.read().contains_key(&id))
    };
    rebuilt(is_offered, move |is_offered| is_offered.then(|| editor(journal, id, message)).into_any())
}

fn editor(journal: Journal, id: i64, message: Memo<Option<FailedMessage>>) -> AnyView {
    let draft = move || journal.drafts.read().get(&id).cloned();
    let edits = move || message.read().as_ref().map_or(0, FailedMessage::edits);
    let text = Memo::new(move |_| {
        let stored = || message.get().and_then(|message| message.edit.map(|edit| edit.data).or(message.data));
        draft().map_or_else(|| stored().unwrap_or_default().trim().to_owned(), |draft| draft.text)
    });
    let keep = move |event| {
        let edits = untrack(|| draft().and_then(|draft| draft.edits).or_else(|| Some(edits())));
        journal.drafts.write().insert(id, EditedData { text: event_target_value(&event), edits });
    };
    let is_outdated = move || draft().and_then(|draft| draft.edits).is_some_and(|then| then != edits());
    let note = move || match message.get() {
        None => "Your draft is kept, in case the message comes back.".to_owned(),
        Some(FailedMessage { edit: Some(edit), .. }) if is_outdated() => {
            format!("Since you began, {} has edited it, as shown above. Yours would replace that.", edit.by)
        }
        Some(FailedMessage { observer, is_binary, .. }) => {
            let instead = if is_binary { ", as JSON in place of the binary data" } else { "" };
            format!("Only {observer} gets this data{instead}. The event stays as it is.")
        }
    };
    let command = Signal::derive(move || Command::EditAndRetry { id, edits: edits(), data: String::new() });
    let is_gone = Signal::derive(move || message.read().is_none());
    let label = move || {
        if is_outdated() && !is_gone.get() { "Replace their edit" } else { "Retry with this data" }.to_owned()
    };
    // While the text is not JSON, as it often is in the middle of typing, the last comparison stays.
    let change = Memo::new(move |last: Option<&Option<(Option<String>, String)>>| {
        let typed = draft()?.text;
        match JsonTree::parse(&typed) {
            Some(_) => Some((message.get()?.data, typed)),
            None => last?.clone(),
        }
    });
    let changed = |(own, typed): (Option<String>, String)| view! { <div data-change>{data_change(own.as_deref(), &typed)}</div> };
    let markup = textarea_markup(&text.get_untracked());
    view! {
        <details class="editor" open=untrack(draft).is_some()>
            <summary>"Edit and retry"</summary>
            <textarea
                form="edit"
                name="fields[data]"
                aria-label="New data"
                rows="6"
                spellcheck="false"
                inner_html=markup
                prop:value=text
                on:input=keep
            ></textarea>
            {rebuilt(move || change.get(), move |change| change.map(changed).into_any())}
            <p class=move || if is_outdated() || is_gone.get() { "caution" } else { "note" }>{note}</p>
            <CommandButton command form="edit" label=Signal::derive(label) look="primary" disabled=is_gone />
        </details>
    }
    .into_any()
}
