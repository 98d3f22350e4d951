//! The scratch editor, which previews a projection on stored events and stores nothing.
//!
//! The status is read only once, for the first text, and the fields are never written to afterwards. So nothing that
//! happens while someone types can change what they have typed.

mod first_text;
mod handover;
mod mistake;
mod sample;

use leptos::{ev, form::FromFormData, html, prelude::*};

use crate::{
    command::Refusal,
    draft::{Draft, MAX_EVENTS, PostedDraft, PreviewDraft, Trial},
    format,
    live::Live,
    pages::{DEFAULT_SEQUENCE, not_found},
    parts::{Empty, Page, loaded, prose, rebuilt, textarea_markup},
    paths, queries,
    query::Query,
};

type Answer = Result<Trial, Refusal>;

#[component]
pub fn EditorPage() -> impl IntoView {
    let posted = SharedValue::new(use_context::<PostedDraft>).into_inner();
    let first = match (posted, Query::current().get_untracked().get::<String>("projection")) {
        (Some(PostedDraft { draft, answer }), _) => Some((draft, Some(answer))),
        (None, Some(name)) => {
            match untrack(|| Live::expect().with(|status| first_text::deployed(status, &name))) {
                Some(text) => Some((Draft::of(text), None)),
                None => return not_found(format!("No projection is named {name}.")),
            }
        }
        (None, None) => None,
    };
    view! {
        <Page
            title="Scratch editor"
            summary="Try a projection on real events. Nothing is stored, and the config stays the only source."
            within=(paths::href(paths::REDUCERS), "Reducers")
        >
            {first.map_or_else(with_example, |(draft, answer)| editor(draft, answer))}
        </Page>
    }
    .into_any()
}

fn with_example() -> AnyView {
    let newest = Resource::new(|| (), |()| queries::newest_type(DEFAULT_SEQUENCE.to_owned()));
    loaded(newest, |newest: Signal<Option<String>>| {
        editor(Draft::of(first_text::example(newest.get_untracked())), None)
    })
}

/// Renders the form and its answer. `posted` is the answer to a plain form, which stands until there is a later one.
fn editor(draft: Draft, posted: Option<Answer>) -> AnyView {
    let action = ServerAction::<PreviewDraft>::new();
    let pending = action.pending();
    let answer = Memo::new(move |_| action.value().get().or_else(|| posted.clone()));
    let (textarea, typed) = (NodeRef::<html::Textarea>::new(), RwSignal::new(draft.text.clone()));
    Effect::new(move |_| {
        // The version is tracked so that the caret also moves when the same mistake is sent again.
        action.version().track();
        if let (Some(Ok(Trial { text, outcome: Err(found), .. })), Some(textarea)) =
            (answer.get(), textarea.get_untracked())
        {
            mistake::move_caret(&textarea, &text, &found);
        }
    });
    let submit = move |event: ev::SubmitEvent| {
        // If the form cannot be read here, the browser posts it as a plain form.
        if let Ok(draft) = Draft::from_event(&event) {
            event.prevent_default();
            let draft = draft.with_plain_line_ends();
            typed.set(draft.text.clone());
            if !pending.get_untracked() {
                action.dispatch(PreviewDraft { draft });
            }
        }
    };
    let has_mistake = move || matches!(&*answer.read(), Some(Ok(Trial { outcome: Err(_), .. })));
    let is_edited =
        Signal::derive(move || matches!(&*answer.read(), Some(Ok(trial)) if trial.text != *typed.read()));
    let Draft { text, after, events } = draft;
    view! {
        <div class="scratch-editor">
            <form class="card padded scratch" method="post" action=paths::href(paths::EDITOR) on:submit=submit>
                <label class="name" for="scratch-text">"Definition"</label>
                <textarea
                    id="scratch-text"
                    name="text"
                    rows="18"
                    spellcheck="false"
                    aria-invalid=move || has_mistake().then_some("true")
                    node_ref=textarea
                    inner_html=textarea_markup(&text)
                    on:input=move |event| typed.set(event_target_value(&event))
                ></textarea>
                {rebuilt(move || answer.get(), fault)}
                <div class="fields">
                    <label class="field">
                        <span>"Most events"</span>
                        <input type="number" name="events" min="1" max=MAX_EVENTS.to_string() value=events />
                    </label>
                    <label class="field">
                        <span>"After position"</span>
                        <input type="number" name="after" min="0" value=after />
                    </label>
                    <button class="button primary" aria-busy=move || pending.get().then_some("true")>
                        "Preview"
                    </button>
                </div>
            </form>
            <div class="stack">{rebuilt(move || answer.get(), move |answer| result(answer, is_edited))}</div>
            {rebuilt(move || answer.get(), text_to_copy)}
        </div>
    }
    .into_any()
}

/// Shows, under the text, why there is no preview of it.
fn fault(answer: Option<Answer>) -> AnyView {
    match answer {
        Some(Ok(Trial { text, outcome: Err(found), .. })) => mistake::in_place(&text, &found),
        Some(Err(refusal)) => {
            view! { <p class="refusal" role="alert">{prose(&format::sentence(&refusal.reason))}</p> }
                .into_any()
        }
        _ => ().into_any(),
    }
}

fn result(answer: Option<Answer>, is_edited: Signal<bool>) -> AnyView {
    let Some(Ok(Trial { outcome: Ok((name, preview)), .. })) = answer else {
        return view! {
            <section class="card" aria-label="Preview">
                <Empty title="No preview yet">"Press Preview to see the models that the text makes of the stored events."</Empty>
            </section>
        }
        .into_any();
    };
    view! {
        <p class="caution" data-edited hidden=move || !is_edited.get()>
            "You have changed the text since this preview. Press Preview again."
        </p>
        {sample::card(&name, preview)}
    }
    .into_any()
}

fn text_to_copy(answer: Option<Answer>) -> AnyView {
    match answer {
        Some(Ok(Trial { text, outcome: Ok((name, preview)) })) => {
            handover::card(&name, &preview.definition, &text)
        }
        _ => ().into_any(),
    }
}
