//! Links from a registered name to the page that shows it.

use ensue_model::{Kind, Status};
use leptos::prelude::*;

use crate::{live::Live, paths};

/// Renders a name as a link to its page. A name that has been forgotten has no page, and is plain text.
pub(crate) fn name_link(name: String) -> AnyView {
    let (live, label) = (Live::expect(), name.clone());
    let href = Memo::new(move |_| live.with(|status| page_of(status, &name)));
    view! { <a href=href>{label}</a> }.into_any()
}

/// Renders a text about a name, with the name as a link. If the text does not mention it, the name follows in brackets.
pub(crate) fn with_name_link(text: &str, name: String) -> AnyView {
    let (before, after) = match find_word(text, &name) {
        Some(start) => (text[..start].to_owned(), text[start + name.len()..].to_owned()),
        None => (format!("{text} ("), ")".to_owned()),
    };
    // Leptos renders an empty text as a space.
    let [before, after] = [before, after].map(|part| (!part.is_empty()).then_some(part));
    view! { {before} {name_link(name)} {after} }.into_any()
}

/// Returns a link to the page that shows a registered name.
pub(crate) fn page_of(status: &Status, name: &str) -> Option<String> {
    if let Some(observer) = status.observer(name) {
        return Some(match observer.kind {
            Kind::Reducer => paths::reducer(name),
            Kind::Inbound => paths::href(paths::SOURCES),
            Kind::Timer => paths::scheduled(name),
            _ => paths::queue(name, None),
        });
    }
    if status.schedules.iter().any(|schedule| schedule.name == name) {
        return Some(paths::scheduled(name));
    }
    if status.pollers.iter().any(|poller| poller.name == name) {
        return Some(paths::href(paths::SOURCES));
    }
    let with_sink = status.observers.iter().find(|observer| {
        observer.reducer.iter().flat_map(|reducer| &reducer.sinks).any(|sink| sink.name == name)
    });
    with_sink.map(|reducer| paths::reducer(&reducer.name))
}

/// Returns where a name first stands in a text, other than as part of a longer name or of an event type.
fn find_word(text: &str, name: &str) -> Option<usize> {
    let is_inner = |letter: char| letter.is_alphanumeric() || matches!(letter, '-' | '_' | '.');
    let mut starts = text.match_indices(name).map(|(start, _)| start);
    starts.find(|&start| {
        !text[..start].ends_with(is_inner) && !text[start + name.len()..].starts_with(is_inner)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_found_only_as_a_whole_word() {
        assert_eq!(find_word("fired fire", "fire"), Some(6));
        assert_eq!(find_word("fired the timer 7 for cart.abandoned on abandoned-1", "abandoned"), None);
    }
}
