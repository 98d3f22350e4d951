//! The `[destinations.*]` and `[inbound.*]` sections.

use std::time::Duration;

use ensue::{Backoff, Destination, Inbound};
use toml::de::DeValue;

use super::{
    Maybe,
    section::Section,
    values::{duration, start},
};

const LONGEST_BACKOFF: Duration = Duration::from_secs(3600);

pub(super) const DESTINATION_KEYS: &[&str] = &[
    "url",
    "events",
    "start",
    "sequence",
    "key",
    "ordered",
    "retries",
    "backoff",
    "timeout",
    "concurrency",
    "lanes",
    "rate",
    "batch",
    "schema",
    "headers",
    "body",
    "template",
    "ca",
    "method",
    "secret",
    "queue",
    "exchange",
    "routing_key",
    "topic",
    "tombstones",
    "options",
];

pub(super) const INBOUND_KEYS: &[&str] = &[
    "secret",
    "token",
    "unsigned",
    "sequence",
    "type",
    "stream",
    "schema",
    "url",
    "ca",
    "queue",
    "topic",
    "group",
    "tombstones",
    "options",
];

pub(super) fn destination(name: &str, section: &Section) -> Result<Destination, String> {
    let (url, events) = section.url_and_events()?;
    let (bare, template) = (section.parsed("body", is_bare)?, section.text("template")?);
    if bare.is_some() && template.is_some() {
        return Err(section.mistake("body", "the template makes the body; remove one of the two"));
    }
    Ok(Destination::new(name, url)
        .events(events)
        .maybe(section.parsed("start", start)?, Destination::start)
        .maybe(section.text("sequence")?, Destination::sequence)
        .maybe(section.list("key")?, Destination::key_fields)
        .maybe(section.flag("ordered")?, Destination::ordered)
        .maybe(section.number("retries")?, Destination::retries)
        .maybe(backoff(section)?, Destination::backoff)
        .maybe(section.parsed("timeout", duration)?, Destination::timeout)
        .maybe(section.number("concurrency")?, Destination::concurrency)
        .maybe(section.number("lanes")?, Destination::lanes)
        .maybe(section.number("rate")?, Destination::rate)
        .maybe(section.number("batch")?, Destination::batch_size)
        .maybe(section.text("schema")?, Destination::schema)
        .maybe(section.pairs("headers")?, |destination, (name, value)| destination.header(name, value))
        .maybe(["url", "headers"].into_iter().flat_map(|key| section.variables(key)), Destination::redact)
        .maybe(bare.filter(|bare| *bare), |destination, _| destination.bare_data())
        .maybe(template, Destination::template)
        .maybe(section.text("ca")?, Destination::ca)
        .maybe(section.text("method")?, Destination::method)
        .maybe(section.secrets("secret")?, Destination::secret)
        .maybe(section.text("queue")?, Destination::queue)
        .maybe(section.text("exchange")?, Destination::exchange)
        .maybe(section.text("routing_key")?, Destination::routing_key)
        .maybe(section.text("topic")?, Destination::topic)
        .maybe(section.flag("tombstones")?, Destination::tombstones)
        .maybe(section.pairs("options")?, |destination, (name, value)| destination.kafka_option(name, value)))
}

pub(super) fn inbound(name: &str, section: &Section) -> Result<Inbound, String> {
    Ok(section
        .text("url")?
        .map_or_else(|| Inbound::http(name), |url| Inbound::broker(name, url))
        .maybe(section.secrets("secret")?, Inbound::secret)
        .maybe(section.secrets("token")?, Inbound::token)
        .maybe(section.flag("unsigned")?, Inbound::unsigned)
        .maybe(section.text("sequence")?, Inbound::sequence)
        .maybe(section.text("type")?, Inbound::plain_json)
        .maybe(section.list("stream")?, Inbound::stream_fields)
        .maybe(section.text("schema")?, Inbound::schema)
        .maybe(section.text("ca")?, Inbound::ca)
        .maybe(section.text("queue")?, Inbound::queue)
        .maybe(section.text("topic")?, Inbound::topic)
        .maybe(section.text("group")?, Inbound::group)
        .maybe(section.flag("tombstones")?, Inbound::tombstones)
        .maybe(section.pairs("options")?, |inbound, (name, value)| inbound.kafka_option(name, value)))
}

fn is_bare(text: &str) -> Result<bool, String> {
    match text {
        "cloudevent" => Ok(false),
        "data" => Ok(true),
        _ => Err(r#"expected "cloudevent" or "data"; for a body of your own, use `template`"#.to_owned()),
    }
}

/// One wait doubles, and a list is taken as it is.
fn backoff(section: &Section) -> Result<Option<Backoff>, String> {
    if section.is("backoff", DeValue::is_array)
        && let Some(waits) = section.list("backoff")?
    {
        let waits: Result<Vec<_>, _> = waits.iter().map(|wait| duration(wait)).collect();
        return waits
            .map(|waits| Some(Backoff::list(waits)))
            .map_err(|cause| section.mistake("backoff", cause));
    }
    section.parsed("backoff", |text| match duration(text)? {
        first if first > LONGEST_BACKOFF => Err("the first wait may be at most \"1h\"".to_owned()),
        first => Ok(Backoff::exponential(first, LONGEST_BACKOFF)),
    })
}
