//! The `[inbound.*]` sections.

use ensue::Inbound;
use serde::Deserialize;

use super::{
    Maybe, TextMistake,
    fields::{Pairs, SecretList},
    keys::Group,
    section::Section,
};

pub(super) const GROUP: Group = Group::of::<InboundKeys>("inbound");

#[derive(Deserialize)]
struct InboundKeys {
    secret: SecretList,
    token: SecretList,
    unsigned: Option<bool>,
    sequence: Option<String>,
    r#type: Option<String>,
    stream: Option<Vec<String>>,
    schema: Option<String>,
    url: Option<String>,
    ca: Option<String>,
    queue: Option<String>,
    topic: Option<String>,
    group: Option<String>,
    tombstones: Option<bool>,
    options: Pairs,
}

pub(super) fn inbound(name: &str, section: &Section) -> Result<Inbound, TextMistake> {
    let keys: InboundKeys = section.read()?;
    Ok(keys
        .url
        .map_or_else(|| Inbound::http(name), |url| Inbound::broker(name, url))
        .maybe(keys.secret, Inbound::secret)
        .maybe(keys.token, Inbound::token)
        .maybe(keys.unsigned, Inbound::unsigned)
        .maybe(keys.sequence, Inbound::sequence)
        .maybe(keys.r#type, Inbound::plain_json)
        .maybe(keys.stream, Inbound::stream_fields)
        .maybe(keys.schema, Inbound::schema)
        .maybe(keys.ca, Inbound::ca)
        .maybe(keys.queue, Inbound::queue)
        .maybe(keys.topic, Inbound::topic)
        .maybe(keys.group, Inbound::group)
        .maybe(keys.tombstones, Inbound::tombstones)
        .maybe(keys.options, |inbound, (name, value)| inbound.kafka_option(name, value)))
}
