//! A destination's HTTP method, which is fixed or made from each event.

use reqwest::Method;

use crate::{
    Failure, RecordedEvent,
    error::Mistake,
    http::{METHODS_IN_WORDS, known_method},
    names::excerpt,
    template::{Language, Template, has_tags},
};

pub(super) enum MethodSetting {
    Fixed(Method),
    Template(Box<Template>),
}

impl MethodSetting {
    pub(super) fn new(source: Option<&str>) -> Result<Self, Mistake> {
        let mistake = |cause| Mistake::new("method", format!("its method {cause}"));
        match source.unwrap_or("POST") {
            source if has_tags(source) => Template::new(source, Language::Name)
                .map(|template| Self::Template(Box::new(template)))
                .map_err(|cause| mistake(format!("is not a valid template: {cause}"))),
            name => known_method(name)
                .map(Self::Fixed)
                .ok_or_else(|| mistake(format!("must be {METHODS_IN_WORDS}"))),
        }
    }

    /// Returns an event's method, and whether its request has a body.
    ///
    /// A destination that chooses between `PUT` and `DELETE` has one template for the body, which a deletion's data
    /// would not fit. Search engines also refuse a `DELETE` that has a body. A fixed method always has its body.
    pub(super) fn of(&self, event: &RecordedEvent) -> Result<(Method, bool), Failure> {
        let name = match self {
            Self::Fixed(method) => return Ok((method.clone(), true)),
            Self::Template(template) => template.render_as("method", event)?,
        };
        let method = known_method(&name).ok_or_else(|| {
            Failure::invalid(format!(
                "the event's method is `{}`, and must be {METHODS_IN_WORDS}",
                excerpt(&name, 30)
            ))
        })?;
        let has_body = !matches!(method, Method::DELETE | Method::GET);
        Ok((method, has_body))
    }
}
