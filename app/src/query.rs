//! The part of the URL that holds a page's filters and its place in a list.

use std::str::FromStr;

use leptos::prelude::*;
use leptos_router::hooks::use_location;

use crate::paths;

/// The name of a parameter whose value names a field that must not be trimmed.
const EXACT: &str = "exact";

/// The fields of a URL's query string. The router's own map is not used, because it decodes twice, and so takes the key
/// `a%20b` for `a b`.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Query(Vec<(String, String)>);

impl Query {
    pub(crate) fn current() -> Memo<Self> {
        let search = use_location().search;
        Memo::new(move |_| Self::parse(&search.read()))
    }

    /// Parses a query string. Empty fields are left out, and so is the refusal that Leptos puts in the URL after a
    /// plain form. Text is often pasted with spaces around it, so a value is trimmed unless `exact` names its field.
    pub(crate) fn parse(text: &str) -> Self {
        let pairs = form_urlencoded::parse(text.as_bytes());
        let (exact, pairs): (Vec<_>, Vec<_>) = pairs.partition(|(name, _)| name == EXACT);
        let pairs = pairs.into_iter().map(|(name, value)| {
            let value =
                if exact.iter().any(|(_, field)| *field == name) { &value } else { value.trim() }.to_owned();
            (name.into_owned(), value)
        });
        Self(pairs.filter(|(name, value)| !value.is_empty() && !name.starts_with("__")).collect())
    }

    /// Returns the wanted fields for use in a link or a form. An `exact` field is added for each value that would
    /// otherwise be trimmed.
    pub(crate) fn fields(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<(String, String)> {
        let wanted = self.0.iter().filter(|(name, _)| is_wanted(name));
        let padded = wanted.clone().filter(|(_, value)| value.trim() != value);
        wanted.cloned().chain(padded.map(|(name, _)| (EXACT.to_owned(), name.clone()))).collect()
    }

    pub(crate) fn get<T: FromStr>(&self, name: &str) -> Option<T> {
        self.0.iter().find(|(own, _)| own == name)?.1.parse().ok()
    }

    pub(crate) fn with(self, name: &str, value: impl ToString) -> Self {
        self.with_any(name, Some(value))
    }

    /// Sets the field, or removes it if the value is `None`.
    pub(crate) fn with_any(self, name: &str, value: Option<impl ToString>) -> Self {
        let mut query = self.without(&[name]);
        query.0.extend(value.map(|value| (name.to_owned(), value.to_string())));
        query
    }

    pub(crate) fn without(mut self, names: &[&str]) -> Self {
        self.0.retain(|(name, _)| !names.contains(&name.as_str()));
        self
    }

    /// Returns the query string with its question mark, or nothing if there are no fields.
    pub(crate) fn suffix(&self) -> String {
        match form_urlencoded::Serializer::new(String::new())
            .extend_pairs(self.fields(|_| true))
            .finish()
            .as_str()
        {
            "" => String::new(),
            text => format!("?{text}"),
        }
    }

    /// Makes a link to a route with this query. If the route has a fragment, that stays at the end.
    pub(crate) fn href(&self, path: &str) -> String {
        let (path, fragment) = path.split_at(path.find('#').unwrap_or(path.len()));
        paths::href(path) + &self.suffix() + fragment
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_comes_back_from_a_link_as_it_went_in() {
        let key = " a%20b + c&d=é# ";
        let suffix = Query::default().with("key", key).suffix();
        assert_eq!(Query::parse(&suffix[1..]).get::<String>("key").as_deref(), Some(key));
    }

    #[test]
    fn a_links_query_comes_before_its_fragment() {
        assert_eq!(Query::default().with("rule", "a#b").href("/page#part"), "./page?rule=a%23b#part");
    }

    #[test]
    fn what_is_typed_loses_the_spaces_around_it() {
        assert_eq!(Query::parse("key=+a+b%C2%A0%09&name=+"), Query::default().with("key", "a b"));
    }
}
