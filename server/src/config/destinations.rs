//! The `[destinations.*]` sections.

use std::time::Duration;

use ensue::{Backoff, Destination, OAuth2, Start};
use serde::Deserialize;

use super::{
    Maybe, TextMistake,
    fields::{FromText, Literal, Pairs, ParsedText, SecretList},
    keys::Group,
    section::Section,
    shapes::{Statuses, TextOrList},
};

pub(super) const GROUP: Group = Group::of::<DestinationKeys>("destinations");

pub(super) const URL_EXAMPLE: &str = r#""http://host/path""#;
pub(super) const EVENTS_EXAMPLE: &str = r#"["order.*"], or ["*"] for all"#;

const LONGEST_BACKOFF: Duration = Duration::from_secs(3600);

#[derive(Deserialize)]
pub(super) struct DestinationKeys {
    url: Option<String>,
    events: Option<Vec<String>>,
    when: Option<Literal>,
    upcasts: Option<bool>,
    start: ParsedText<Start>,
    sequence: Option<String>,
    key: Option<Vec<String>>,
    ordered: Option<bool>,
    retries: Option<u32>,
    backoff: Option<BackoffSetting>,
    timeout: ParsedText<Duration>,
    concurrency: Option<u32>,
    lanes: Option<u32>,
    rate: Option<u32>,
    batch: Option<u32>,
    schema: Option<String>,
    headers: Pairs,
    body: ParsedText<BodyFormat>,
    template: Option<String>,
    ca: Option<String>,
    method: Option<String>,
    accept: Option<Statuses>,
    oauth2: Option<OAuth2Keys>,
    secret: SecretList,
    queue: Option<String>,
    exchange: Option<String>,
    pub(super) routing_key: Option<String>,
    topic: Option<String>,
    tombstones: Option<bool>,
    options: Pairs,
}

#[derive(Deserialize)]
struct OAuth2Keys {
    token_url: Option<String>,
    client_id: Option<String>,
    client_secret: Option<String>,
    scope: Option<TextOrList>,
    parameters: Pairs,
}

pub(super) fn destination(name: &str, section: &Section) -> Result<Destination, TextMistake> {
    let keys: DestinationKeys = section.read()?;
    section.required("url", keys.url.as_ref(), URL_EXAMPLE)?;
    section.required("events", keys.events.as_ref(), EVENTS_EXAMPLE)?;
    with_keys(name, keys, section)
}

/// Makes a destination that need not have `events`, as a receiver of alerts need not.
pub(super) fn with_keys(
    name: &str,
    keys: DestinationKeys,
    section: &Section,
) -> Result<Destination, TextMistake> {
    let url = section.required("url", keys.url, URL_EXAMPLE)?;
    let oauth2 = keys.oauth2.map(|own| oauth2(own, section)).transpose()?;

    if keys.body.0.is_some() && keys.template.is_some() {
        return Err(section.mistake("body", "the template makes the body; remove one of the two"));
    }
    Ok(Destination::new(name, url)
        .maybe(keys.events, Destination::events)
        .maybe(keys.when.map(|condition| condition.0), Destination::when)
        .maybe(keys.upcasts, Destination::upcasts)
        .maybe(keys.start, Destination::start)
        .maybe(keys.sequence, Destination::sequence)
        .maybe(keys.key, Destination::key_fields)
        .maybe(keys.ordered, Destination::ordered)
        .maybe(keys.retries, Destination::retries)
        .maybe(keys.backoff.map(|waits| waits.0), Destination::backoff)
        .maybe(keys.timeout, Destination::timeout)
        .maybe(keys.concurrency, Destination::concurrency)
        .maybe(keys.lanes, Destination::lanes)
        .maybe(keys.rate, Destination::rate)
        .maybe(keys.batch, Destination::batch_size)
        .maybe(keys.schema, Destination::schema)
        .maybe(keys.headers, |destination, (name, value)| destination.header(name, value))
        .maybe(
            ["url", "headers", "template", "oauth2"].into_iter().flat_map(|key| section.variables(key)),
            Destination::redact,
        )
        .maybe(keys.body.0.filter(|body| *body == BodyFormat::Data), |destination, _| destination.bare_data())
        .maybe(keys.template, Destination::template)
        .maybe(keys.ca, Destination::ca)
        .maybe(keys.method, Destination::method)
        .maybe(keys.accept.into_iter().flat_map(|statuses| statuses.0), |destination, (method, statuses)| {
            match method {
                Some(method) => destination.accept_for(&method, statuses),
                None => destination.accept(statuses),
            }
        })
        .maybe(oauth2, Destination::oauth2)
        .maybe(keys.secret, Destination::secret)
        .maybe(keys.queue, Destination::queue)
        .maybe(keys.exchange, Destination::exchange)
        .maybe(keys.routing_key, Destination::routing_key)
        .maybe(keys.topic, Destination::topic)
        .maybe(keys.tombstones, Destination::tombstones)
        .maybe(keys.options, |destination, (name, value)| destination.kafka_option(name, value)))
}

fn oauth2(keys: OAuth2Keys, section: &Section) -> Result<OAuth2, TextMistake> {
    let required = |key, value, example| section.required_in("oauth2", key, value, example);
    let scope = keys.scope.map(|scope| match scope {
        TextOrList::Text(scope) => scope,
        TextOrList::List(scopes) => scopes.join(" "),
    });
    Ok(OAuth2::new(
        required("token_url", keys.token_url, r#""http://host/token""#)?,
        required("client_id", keys.client_id, r#""my-app""#)?,
        required("client_secret", keys.client_secret, r#""${MY_SECRET}""#)?,
    )
    .maybe(scope, OAuth2::scope)
    .maybe(keys.parameters, |credentials, (name, value)| credentials.parameter(name, value)))
}

#[derive(PartialEq)]
enum BodyFormat {
    CloudEvent,
    Data,
}

impl FromText for BodyFormat {
    fn from_text(text: &str) -> Result<Self, String> {
        match text {
            "cloudevent" => Ok(Self::CloudEvent),
            "data" => Ok(Self::Data),
            _ => Err(r#"expected "cloudevent" or "data"; for a body of your own, use `template`"#.to_owned()),
        }
    }
}

/// The waits between attempts. One wait doubles, and a list is taken as it is.
#[derive(Deserialize)]
#[serde(try_from = "TextOrList")]
struct BackoffSetting(Backoff);

impl TryFrom<TextOrList> for BackoffSetting {
    type Error = String;

    fn try_from(written: TextOrList) -> Result<Self, String> {
        match written {
            TextOrList::Text(first) => match Duration::from_text(&first)? {
                first if first > LONGEST_BACKOFF => Err(r#"the first wait may be at most "1h""#.to_owned()),
                first => Ok(Self(Backoff::exponential(first, LONGEST_BACKOFF))),
            },
            TextOrList::List(waits) => {
                let waits: Result<Vec<_>, _> = waits.iter().map(|wait| Duration::from_text(wait)).collect();
                Ok(Self(Backoff::list(waits?)))
            }
        }
    }
}
