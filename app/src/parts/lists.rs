//! Lists that change under the operator without losing focus, a selection or an open confirmation.

use std::pin::Pin;

use leptos::{prelude::*, tachys::reactive_graph::OwnedView};
use serde::{Serialize, de::DeserializeOwned};

use super::prose;
use crate::{command::Refusal, format, live::Live};

// Leptos's own code is compiled anew for each closure that it is given. Boxed, they all share one copy.
type Once = Box<dyn FnOnce() -> AnyView + Send>;
type Reactive<T> = Box<dyn Fn() -> T + Send + Sync>;

/// What a query gives.
pub(crate) trait Answer:
    Clone + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static
{
}

impl<T: Clone + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static> Answer for T {}

/// One view for each key, built once and then updated in place.
pub(crate) fn keyed<T, K>(
    items: Signal<Vec<T>>,
    key: fn(&T) -> K,
    row: impl Fn(Memo<T>) -> AnyView + Copy + Send + Sync + 'static,
) -> AnyView
where
    T: Clone + PartialEq + Send + Sync + 'static,
    K: PartialEq + ToString + 'static,
{
    let follow = move |first: T| -> Once {
        Box::new(move || {
            row(Memo::new(move |last| {
                // A row outlives its item for a moment.
                let items = items.read();
                items.iter().find(|item| key(item) == key(&first)).or(last).unwrap_or(&first).clone()
            }))
        })
    };
    rows(Box::new(move || {
        items.get().into_iter().map(|item| (key(&item).to_string(), follow(item))).collect()
    }))
}

fn rows(each: Reactive<Vec<(String, Once)>>) -> AnyView {
    view! { <For each key=|(key, _)| key.clone() children=|(_, build)| scoped(build) /> }.into_any()
}

/// Builds its view when the first answer arrives. If a later request does not get through, the last answer stays beneath
/// the error, so that nothing typed is lost. If it is refused, the last answer was to another question, and goes.
///
/// That view must make no resource of its own: the server and the browser would number it differently.
pub(crate) fn loaded<T>(
    resource: Resource<Result<T, Refusal>>,
    content: impl Fn(Signal<T>) -> AnyView + Copy + Send + Sync + 'static,
) -> AnyView
where
    T: Answer,
{
    load(resource, true, content)
}

/// Like [`loaded`], for a part beside another that tells of the same error.
pub(crate) fn loaded_quietly<T>(
    resource: Resource<Result<T, Refusal>>,
    content: impl Fn(Signal<T>) -> AnyView + Copy + Send + Sync + 'static,
) -> AnyView
where
    T: Answer,
{
    load(resource, false, content)
}

fn load<T>(
    resource: Resource<Result<T, Refusal>>,
    has_notices: bool,
    content: impl Fn(Signal<T>) -> AnyView + Copy + Send + Sync + 'static,
) -> AnyView
where
    T: Answer,
{
    let build = move |outcome: Signal<Option<Result<T, Refusal>>>| {
        let latest = Memo::new(move |last: Option<&Option<T>>| match outcome.get()? {
            Ok(answer) => Some(answer),
            Err(refusal) => last?.clone().filter(|_| !refusal.is_final),
        });
        let body = move || {
            let first = latest.get_untracked()?;
            Some(scoped(|| content(Signal::derive(move || latest.get().unwrap_or_else(|| first.clone())))))
        };
        answer(
            Box::new(move || outcome.read().as_ref()?.as_ref().err().cloned()),
            Box::new(move || latest.read().is_some()),
            Box::new(body),
            has_notices.then(|| Callback::new(move |()| resource.refetch())),
        )
    };
    if cfg!(feature = "ssr") {
        // Not `Transition`, which reads the view while another thread delivers the answer. A memo can miss that,
        // and leave out of the HTML what the browser then expects to hydrate.
        let view: Pin<Box<dyn Future<Output = AnyView> + Send>> = Box::pin(async move {
            let outcome = resource.await;
            scoped(|| build(Signal::stored(Some(outcome))))
        });
        Suspend::new(view).into_any()
    } else {
        build(Signal::derive(move || resource.get()))
    }
}

fn answer(
    refusal: Reactive<Option<Refusal>>,
    arrived: Reactive<bool>,
    body: Reactive<Option<AnyView>>,
    load_again: Option<Callback<()>>,
) -> AnyView {
    let arrived = Memo::new(move |_| arrived());
    // The page's banner already says that the server or the database is gone, and that the figures are old.
    let live = Live::expect();
    let refusal =
        Memo::new(move |_| refusal().filter(|one| one.is_final || !arrived.get() || !live.is_stale()));
    let explain = move |Refusal { reason, is_final, .. }, load_again: Callback<()>| {
        let rest = if arrived.get() { " What is below is from before." } else { "" };
        let again = (!is_final).then(
            || view! { <button class="button" on:click=move |_| load_again.run(())>"Try again"</button> },
        );
        view! { <p class="refusal" role="alert">{prose(&(format::sentence(&reason) + rest))} {again}</p> }
            .into_any()
    };
    let notice = move || match (load_again?, refusal.get()) {
        (load_again, Some(refusal)) => Some(explain(refusal, load_again)),
        _ => (!arrived.get()).then(|| view! { <p class="empty">"Loading…"</p> }.into_any()),
    };
    view! {
        {notice}
        {move || arrived.get().then(&body)?}
    }
    .into_any()
}

/// Builds its view anew whenever the value changes. For parts that hold no focus and no open question.
pub(crate) fn rebuilt<T>(
    value: impl Fn() -> T + Send + Sync + 'static,
    content: impl Fn(T) -> AnyView + Send + 'static,
) -> AnyView
where
    T: Clone + PartialEq + Send + Sync + 'static,
{
    let value = Memo::new(move |_| value());
    let view: Box<dyn Fn() -> AnyView + Send> = Box::new(move || {
        let value = value.get();
        scoped(|| content(value))
    });
    view.into_any()
}

/// Builds a view whose effects all stop before its signals are disposed of.
///
/// Leptos disposes of the signals at once, but ends nested effects a level at a time. One that is already due, as
/// when a list's last row goes, would still run, and panic on reading them.
pub(super) fn scoped(build: impl FnOnce() -> AnyView) -> AnyView {
    // Owners are cleaned up in the order that they were made, so the first can warn the second.
    let (herald, owner) = (Owner::new(), Owner::new());
    let doomed = owner.clone();
    herald.with(|| on_cleanup(move || doomed.pause()));
    StoredValue::new(herald);
    OwnedView::new_with_owner(owner.with(|| untrack(build)), owner).into_any()
}
