//! Templates for URLs, bodies, headers and names. Each value is escaped for where it lands.

mod values;

use std::collections::BTreeSet;

use minijinja::{Environment, UndefinedBehavior, Value};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use reqwest::header::HeaderMap;
use secrecy::{ExposeSecret, SecretString};

use crate::{Failure, RecordedEvent, json::quote};

const TEMPLATE_NAME: &str = "template";
/// The character that is written on both sides of each value in the first pass of rendering. The values are JSON, which
/// never contains it.
const MARK: char = '\0';
pub(crate) const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The kind of text that a template makes, which decides how its values are escaped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Language {
    Json,
    Url,
    Form,
    Markup,
    Text,
    /// A type, a stream or a method, in which a value must be a string, a number or a boolean.
    Name,
    /// An id, in which a value must not be empty either. Two messages would otherwise get the same id, and the second
    /// would be dropped as a repeat.
    Id,
}

pub(crate) struct Template {
    environment: Environment<'static>,
    language: Language,
}

impl Language {
    pub(crate) fn of(content_type: &str) -> Self {
        match crate::event::media_type(content_type).as_str() {
            "application/x-www-form-urlencoded" => Self::Form,
            other if other.ends_with("json") => Self::Json,
            other if other.ends_with("xml") || other.ends_with("html") => Self::Markup,
            _ => Self::Text,
        }
    }
}

/// Whether a setting that is usually plain text is written as a template.
pub(crate) fn has_tags(source: &str) -> bool {
    source.contains("{{") || source.contains("{%")
}

/// Returns a template's source with its secrets marked as plain text, for those that happen to look like tags.
pub(crate) fn with_plain_secrets(source: &str, secrets: &[SecretString]) -> String {
    let like_tags = secrets
        .iter()
        .map(|secret| secret.expose_secret().trim())
        .filter(|text| has_tags(text) || text.contains("{#"));
    let mark =
        |source: String, secret: &str| source.replace(secret, &format!("{{% raw %}}{secret}{{% endraw %}}"));
    BTreeSet::from_iter(like_tags).into_iter().fold(source.to_owned(), mark)
}

impl Template {
    /// Compiles a template. No error quotes the source, which may hold a token.
    pub(crate) fn new(source: &str, language: Language) -> Result<Self, String> {
        if source.contains(MARK) {
            return Err("it has a NUL character".to_owned());
        }
        if captures_output(source) {
            return Err("it has a `filter` block, a `set` block or a recursive loop, where values cannot be escaped; \
                join text with `~` instead, like {% set name = data.first ~ data.last %}".to_owned());
        }
        let mut environment = Environment::new();
        // Debug mode makes an error name the field that is missing.
        environment.set_debug(true);
        environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
        environment.set_formatter(|out, state, value| {
            Ok(write!(out, "{MARK}{}{MARK}", values::to_json(state, value)?)?)
        });
        environment
            .add_template_owned(TEMPLATE_NAME, source.to_owned())
            .map_err(|error| error.to_string())?;
        Ok(Self { environment, language })
    }

    /// Whether the template reads anything of an event besides the attributes that many events share, such as the type.
    pub(crate) fn reads_per_event_fields(&self) -> bool {
        const SHARED: [&str; 5] = ["type", "source", "specversion", "datacontenttype", "dataschema"];

        self.variables().iter().any(|name| !SHARED.contains(&name.as_str()))
    }

    /// Returns the names of the variables that the template reads, in alphabetical order.
    pub(crate) fn variables(&self) -> Vec<String> {
        let template = self.environment.get_template(TEMPLATE_NAME);
        let names = template.into_iter().flat_map(|template| template.undeclared_variables(false));
        let is_builtin = |name: &String| self.environment.globals().any(|(builtin, _)| builtin == name);
        let mut names = Vec::from_iter(names.filter(|name| !is_builtin(name)));
        names.sort_unstable();
        names
    }

    pub(crate) fn render(&self, event: &RecordedEvent) -> Result<String, Failure> {
        self.render_as(if self.language == Language::Url { "URL" } else { "template" }, event)
    }

    /// Renders for an event. `what` is how a failure names the setting.
    pub(crate) fn render_as(&self, what: &str, event: &RecordedEvent) -> Result<String, Failure> {
        self.fill(values::of(event))
            .map_err(|cause| Failure::invalid(format!("the event does not fit the {what}: {cause}")))
    }

    /// Renders for a message that is not an event yet. The template reads its body as `data`, and its `headers`.
    pub(crate) fn render_message(&self, json: &str, headers: &HeaderMap) -> Result<String, String> {
        self.fill(values::of_message(json, headers))
    }

    /// Renders in two passes, because a value's escaping depends on the text before it, such as an open JSON string.
    /// MiniJinja first writes each value as JSON between two marks. Splitting at the marks then gives the template's
    /// own text and the values in turn, and each value is escaped for its place.
    fn fill(&self, variables: Value) -> Result<String, String> {
        let draft =
            self.environment.get_template(TEMPLATE_NAME).and_then(|template| template.render(variables));
        let (mut text, mut quotes) = (String::new(), Quotes::default());
        for (index, part) in draft.map_err(|error| error.to_string())?.split(MARK).enumerate() {
            if index % 2 == 0 {
                quotes.follow(part);
                text += part;
            } else {
                text += &self.escape(part, quotes.are_open)?;
            }
        }
        if self.language == Language::Json {
            serde_json::from_str::<serde::de::IgnoredAny>(&text)
                .map_err(|error| format!("it makes no JSON: {error}"))?;
        }
        Ok(text)
    }

    fn escape(&self, json: &str, in_quotes: bool) -> Result<String, String> {
        let text = || if json == "null" { String::new() } else { crate::json::text(json) };
        Ok(match self.language {
            Language::Json if in_quotes => {
                let quoted = quote(&text());
                quoted[1..quoted.len() - 1].to_owned()
            }
            Language::Json => json.to_owned(),
            // These values would lead to another path, even if they were escaped.
            Language::Url if matches!(&*text(), "" | "." | "..") => return Err(format!("a value is {json}")),
            Language::Url | Language::Form => utf8_percent_encode(&text(), RESERVED).to_string(),
            Language::Markup => minijinja::HtmlEscape(&text()).to_string(),
            Language::Name | Language::Id if json.starts_with(['{', '[']) => {
                return Err("a value is an object or an array".to_owned());
            }
            Language::Name | Language::Id if json == "null" => return Err("a value is null".to_owned()),
            Language::Id if json == r#""""# => return Err("a value is empty".to_owned()),
            Language::Text | Language::Name | Language::Id => text(),
        })
    }
}

/// Whether the template has a `set` block, a `filter` block or a recursive loop. The output of those becomes a value
/// with the marks still in it, so the values inside could not be escaped.
fn captures_output(source: &str) -> bool {
    let tags = source.split("{%").skip(1).filter_map(|rest| rest.split("%}").next());
    tags.map(|tag| tag.trim_matches(['-', '+']).split_whitespace().collect::<Vec<_>>())
        .any(|words| matches!(words[..], ["endset" | "endfilter"] | ["for", _, _, _, .., "recursive"]))
}

/// A scanner that tracks whether the template's own text, read as JSON, has left a string open.
#[derive(Default)]
struct Quotes {
    are_open: bool,
    after_backslash: bool,
}

impl Quotes {
    fn follow(&mut self, text: &str) {
        for character in text.chars() {
            self.are_open ^= character == '"' && !self.after_backslash;
            self.after_backslash = character == '\\' && !self.after_backslash;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{NewEvent, log::Draft};

    const DATA: &str = r#"{"name": "a/\"b\" & <c>", "price": 12.50, "big": 12345678901234567890.123456789010,
        "twin": 12345678901234567890.1, "count": 3, "tags": {"z": 1.0, "a": [null]}, "up": "..", "none": null}"#;

    fn render(source: &str, language: Language) -> Result<String, String> {
        let event = Draft::new(
            NewEvent::new("t").stream("s 1").json(DATA),
            "main",
            "here",
            crate::limits::EventSize::DEFAULT,
        )
        .unwrap()
        .event;
        Template::new(source, language)?.render(&event).map_err(|failure| failure.to_string())
    }

    #[test]
    fn a_value_is_escaped_for_where_it_lands() {
        for (source, language, expected) in [
            (
                r#"[{{ data.name }}, "\" {{ data.name }}{{ data.none }}"]"#,
                Language::Json,
                r#"["a/\"b\" & <c>", "\" a/\"b\" & <c>"]"#,
            ),
            (r#"["\\", {{ data.none }}, "{{ data.tags.a }}"]"#, Language::Json, r#"["\\", null, "[null]"]"#),
            ("/{{ stream }}?q={{ data.name }}", Language::Url, "/s%201?q=a%2F%22b%22%20%26%20%3Cc%3E"),
            (
                "<p>{{ data.name | upper }}</p>",
                Language::Markup,
                "<p>A&#x2f;&quot;B&quot; &amp; &lt;C&gt;</p>",
            ),
            ("{% set x = type ~ data.up %}{{ x }}", Language::Json, r#""t..""#),
            ("{{ type }}: {{ data.name }}", Language::Text, r#"t: a/"b" & <c>"#),
        ] {
            assert_eq!(render(source, language).unwrap(), expected);
        }
    }

    #[test]
    fn numbers_keep_their_digits_and_fields_their_order() {
        let source = "[{{ data.price }}, {{ data.big }}, {{ data.twin }}, {{ data.tags }}, {{ data.price * 4 }}, \
            {{ data.price > 9 }}, {{ [data.count + 1] }}, {{ data.absent | default(0) }}]";
        let expected = r#"[12.50, 12345678901234567890.123456789010, 12345678901234567890.1, {"z": 1.0, "a": [null]}, 50.0, true, [4], 0]"#;
        assert_eq!(render(source, Language::Json).unwrap(), expected);
    }

    #[test]
    fn what_cannot_be_made_says_why() {
        for (source, language, cause) in [
            ("{{ data.nmae }}", Language::Json, "nmae"),
            ("{ {{ data.count }} }", Language::Json, "makes no JSON"),
            ("/users/{{ data.up }}", Language::Url, r#"a value is "..""#),
            ("/users/{{ data.none }}", Language::Url, "a value is null"),
            ("{{ data.", Language::Text, "syntax error"),
            ("{% set x %}{{ type }}{%- endset -%}{{ x }}", Language::Json, "cannot be escaped"),
            ("{% filter upper %}{{ type }}{%endfilter%}", Language::Text, "cannot be escaped"),
            ("{% for x in [] recursive %}{{ loop(x) }}{% endfor %}", Language::Text, "cannot be escaped"),
        ] {
            let error = render(source, language).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
