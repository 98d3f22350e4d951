//! The form with which an operator publishes one event.

use ensue_model::{AuditAction, AuditFilter, Catalogue, json::JsonTree};
use leptos::prelude::*;

use super::sequence_of;
use crate::{
    command::{Command, PublishForm, Refusal, Subject},
    live::Live,
    pages::audit,
    parts::{CommandButton, Commands, Page, RefusalOf, loaded, loaded_quietly, textarea_markup},
    paths, queries,
    query::Query,
};

#[component]
pub fn PublishPage() -> impl IntoView {
    view! {
        <Page title="Publish an event" summary="It goes into the log for good, and every observer that follows its type gets it.">
            {content()}
        </Page>
    }
}

fn content() -> AnyView {
    let (live, commands, query) = (Live::expect(), Commands::expect(), Query::current().get_untracked());
    let start = Resource::new(|| (), move |()| first_form(query.clone()));
    let published = Resource::new(
        move || (live.slow_tick(), commands.answered()),
        |_| queries::audit(AuditFilter::default().action(AuditAction::EventsPublished), None),
    );
    let earlier = |page: Signal<queries::ListPage<_>>| {
        let entries = Signal::derive(move || Vec::from_iter(page.get().rows.into_iter().take(5)));
        view! {
            <section class="card" hidden=move || entries.read().is_empty()>
                <h2 class="card-title">"Published by operators"</h2>
                {audit::table("Published by operators", entries)}
            </section>
        }
        .into_any()
    };
    view! { <div class="halves">{loaded(start, |start| form(start.get_untracked()))} {loaded_quietly(published, earlier)}</div> }.into_any()
}

/// Returns what the form starts with, and the known types. A link can give the type, and an event to take the data from.
async fn first_form(query: Query) -> Result<(PublishForm, Catalogue), Refusal> {
    let (event_type, sequence) = (query.get("type").unwrap_or_default(), sequence_of(&query));
    let mut data = None;
    if let Some(position) = query.get("like") {
        data = queries::story(sequence.clone(), position).await.ok().and_then(|story| story.event.data);
    }
    let data = data.as_deref().and_then(JsonTree::parse).map(|json| json.to_string()).unwrap_or_default();
    Ok((PublishForm { event_type, sequence, data, ..PublishForm::default() }, queries::catalogue().await?))
}

fn form((first, catalogue): (PublishForm, Catalogue)) -> AnyView {
    let commands = Commands::expect();
    // After a plain form, what was typed comes back with the refusal.
    let refused = commands.refusal().filter(|refusal| refusal.subject == Some(Subject::Publish));
    let first = refused.and_then(|refusal| serde_json::from_str(&refusal.draft?).ok()).unwrap_or(first);
    let field = |name: &str, label: &'static str, value: String, hint: &'static str| {
        view! {
            <label class="field">
                <span>{label}</span>
                <input
                    form="publish"
                    name=format!("fields[{name}]")
                    value=value
                    placeholder=hint
                    required=name == "type"
                    list=(name == "type").then_some("known-types")
                    autocomplete="off"
                />
            </label>
        }
    };
    let known = catalogue
        .types
        .into_iter()
        .filter(|one| !one.is_ensues_own())
        .map(|one| view! { <option value=one.name></option> });
    // The server finds the event by its id, and sends the browser on to its page.
    let story = move || {
        let href = Query::default().with("q", commands.published()?).href(paths::FIND);
        Some(view! { <a href=href rel="external">"See what became of it"</a> })
    };
    // After a publish the button waits for a change to the form, so that a second click does not repeat the event.
    let changed_since = RwSignal::new(None);
    let disabled =
        Signal::derive(move || commands.published().is_some_and(|id| changed_since.get() != Some(id)));
    view! {
        <section class="card padded publish" aria-label="New event" on:input=move |_| changed_since.set(commands.published())>
            <div class="fields">
                {field("type", "Type", first.event_type, "order.placed")}
                {field("stream", "Stream", first.stream, "None")}
            </div>
            <datalist id="known-types">{known.collect_view()}</datalist>
            <label class="field">
                <span>"Data, as JSON"</span>
                <textarea form="publish" name="fields[data]" rows="12" spellcheck="false" inner_html=textarea_markup(&first.data)></textarea>
            </label>
            <div class="fields">
                {field("sequence", "Sequence", first.sequence, paths::DEFAULT_SEQUENCE)}
                {field("id", "Id", first.id, "A new one")}
            </div>
            <div class="actions">
                <CommandButton command=Command::Publish(PublishForm::default()) form="publish" label="Publish" look="primary" disabled />
                {story}
            </div>
            <RefusalOf subject=Subject::Publish />
        </section>
    }
    .into_any()
}
