//! Views that update while the operator is using them, without losing the focus, a selection or an open confirmation.

use std::pin::Pin;

use leptos::{prelude::*, tachys::reactive_graph::OwnedView};
use serde::{Serialize, de::DeserializeOwned};

use super::prose;
use crate::{command::Refusal, format, live::Live};

// Leptos's generic code is compiled anew for each closure type that it is given. These aliases box the closures, so
// that they all share one copy of that code.
type BuildView = Box<dyn FnOnce() -> AnyView + Send>;
type Reactive<T> = Box<dyn Fn() -> T + Send + Sync>;

/// The bounds on a value that a resource loads from a server function.
pub(crate) trait Loadable:
    Clone + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static
{
}

impl<T: Clone + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static> Loadable for T {}

/// Renders one view for each item. The view is built once for the item's key, and then updated in place.
pub(crate) fn keyed<T, K>(
    items: Signal<Vec<T>>,
    key: fn(&T) -> K,
    row: impl Fn(Memo<T>) -> AnyView + Copy + Send + Sync + 'static,
) -> AnyView
where
    T: Clone + PartialEq + Send + Sync + 'static,
    K: PartialEq + ToString + 'static,
{
    let follow = move |first: T| -> BuildView {
        Box::new(move || {
            row(Memo::new(move |last| {
                // A row outlives its item for a moment, and shows the item's last value until it is removed.
                let items = items.read();
                items.iter().find(|item| key(item) == key(&first)).or(last).unwrap_or(&first).clone()
            }))
        })
    };
    rows(Box::new(move || {
        items.get().into_iter().map(|item| (key(&item).to_string(), follow(item))).collect()
    }))
}

fn rows(each: Reactive<Vec<(String, BuildView)>>) -> AnyView {
    view! { <For each key=|(key, _)| key.clone() children=|(_, build)| scoped(build) /> }.into_any()
}

/// Renders a resource. `content` is called once, when the first answer arrives, and later answers update its signal.
///
/// If a later request fails through a fault in the server or the network, the last answer stays beneath the error, so
/// that nothing typed is lost. If the request itself is refused, the last answer is removed, because it belongs to a
/// different request.
///
/// `content` must make no resource of its own, because the server and the browser would number it differently.
pub(crate) fn loaded<T>(
    resource: Resource<Result<T, Refusal>>,
    content: impl Fn(Signal<T>) -> AnyView + Copy + Send + Sync + 'static,
) -> AnyView
where
    T: Loadable,
{
    load(resource, true, content)
}

/// Renders a resource as [`loaded`] does, but shows no error and no "Loading…". Use it beside another part of the page
/// that reports the same error.
pub(crate) fn loaded_quietly<T>(
    resource: Resource<Result<T, Refusal>>,
    content: impl Fn(Signal<T>) -> AnyView + Copy + Send + Sync + 'static,
) -> AnyView
where
    T: Loadable,
{
    load(resource, false, content)
}

fn load<T>(
    resource: Resource<Result<T, Refusal>>,
    has_notices: bool,
    content: impl Fn(Signal<T>) -> AnyView + Copy + Send + Sync + 'static,
) -> AnyView
where
    T: Loadable,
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
        body_with_notice(
            Box::new(move || outcome.read().as_ref()?.as_ref().err().cloned()),
            Box::new(move || latest.read().is_some()),
            Box::new(body),
            has_notices.then(|| Callback::new(move |()| resource.refetch())),
        )
    };
    if cfg!(feature = "ssr") {
        // The server awaits the answer before it builds the view. `Transition` would read the view while another thread
        // delivers the answer. A memo can miss that change, and leave out of the HTML what the browser then expects to
        // hydrate.
        let view: Pin<Box<dyn Future<Output = AnyView> + Send>> = Box::pin(async move {
            let outcome = resource.await;
            scoped(|| build(Signal::stored(Some(outcome))))
        });
        Suspend::new(view).into_any()
    } else {
        build(Signal::derive(move || resource.get()))
    }
}

/// Renders a resource's body, beneath its error or "Loading…". Without `load_again`, only the body is rendered.
fn body_with_notice(
    refusal: Reactive<Option<Refusal>>,
    arrived: Reactive<bool>,
    body: Reactive<Option<AnyView>>,
    load_again: Option<Callback<()>>,
) -> AnyView {
    let arrived = Memo::new(move |_| arrived());
    // An error is hidden if the page's banner already says that the server or the database cannot be reached, and that
    // the figures are old.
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

/// Builds the view anew whenever the value changes. Use it only for parts that need not keep the focus or an open
/// confirmation.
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

/// Follows a value, except while a confirmation is open. Use it for items that go away by themselves, and would take
/// their open confirmation with them.
pub(crate) fn still_while_asking<T>(latest: Signal<T>) -> Memo<T>
where
    T: Clone + PartialEq + Send + Sync + 'static,
{
    let live = Live::expect();
    Memo::new(move |shown: Option<&T>| {
        // No signal says that a confirmation has closed, so each new status is a reason to look again.
        let (latest, _) = (latest.get(), live.now());
        shown.filter(|_| is_asking()).cloned().unwrap_or(latest)
    })
}

fn is_asking() -> bool {
    !cfg!(feature = "ssr")
        && matches!(document().query_selector("[role=alertdialog]:popover-open"), Ok(Some(_)))
}

/// Builds a view whose effects all stop before its signals are disposed of.
///
/// When a view is removed, Leptos disposes of its signals at once, but ends nested effects one level at a time. An
/// effect that is already due, as when a list's last row is removed, would still run, and would panic on reading the
/// signals.
pub(super) fn scoped(build: impl FnOnce() -> AnyView) -> AnyView {
    // Owners are cleaned up in the order that they were made. So the first owner's clean-up can pause the view's
    // effects before the second owner disposes of the view's signals.
    let (pauser, owner) = (Owner::new(), Owner::new());
    let to_pause = owner.clone();
    pauser.with(|| on_cleanup(move || to_pause.pause()));
    StoredValue::new(pauser);
    OwnedView::new_with_owner(owner.with(|| untrack(build)), owner).into_any()
}
