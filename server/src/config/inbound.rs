//! The `[inbound.*]` sections.

use std::time::Duration;

use ensue::{Inbound, Provider, Signature, SignatureAlgorithm, SignatureEncoding};
use serde::Deserialize;

use super::{
    Maybe, TextMistake,
    fields::{FromText, Pairs, ParsedText, SecretList, one_of},
    keys::Group,
    section::Section,
    shapes::TextOrList,
};

pub(super) const GROUP: Group = Group::of::<InboundKeys>("inbound");

#[derive(Deserialize)]
struct InboundKeys {
    provider: ParsedText<Provider>,
    signature: Option<SignatureKeys>,
    secret: SecretList,
    token: SecretList,
    unsigned: Option<bool>,
    sequence: Option<String>,
    r#type: Option<String>,
    id: Option<String>,
    stream: Option<TextOrList>,
    schema: Option<String>,
    url: Option<String>,
    ca: Option<String>,
    queue: Option<String>,
    topic: Option<String>,
    group: Option<String>,
    tombstones: Option<bool>,
    options: Pairs,
}

#[derive(Deserialize)]
struct SignatureKeys {
    header: Option<String>,
    prefix: Option<String>,
    encoding: ParsedText<SignatureEncoding>,
    algorithm: ParsedText<SignatureAlgorithm>,
    signed: Option<String>,
    timestamp_header: Option<String>,
    timestamp_prefix: Option<String>,
    max_age: ParsedText<Duration>,
    base64_secret: Option<bool>,
}

pub(super) fn inbound(name: &str, section: &Section) -> Result<Inbound, TextMistake> {
    let keys: InboundKeys = section.read()?;
    let signature = keys.signature.map(|own| signature(own, section)).transpose()?;
    if matches!(&keys.stream, Some(TextOrList::Text(text)) if !text.contains('{')) {
        let expected =
            r#"expected a list of fields, like ["order.id"], or a template, like "order-{{ data.id }}""#;
        return Err(section.mistake("stream", expected));
    }
    Ok(keys
        .url
        .map_or_else(|| Inbound::http(name), |url| Inbound::broker(name, url))
        .maybe(keys.provider, Inbound::provider)
        .maybe(signature, Inbound::signature)
        .maybe(keys.secret, Inbound::secret)
        .maybe(keys.token, Inbound::token)
        .maybe(keys.unsigned, Inbound::unsigned)
        .maybe(keys.sequence, Inbound::sequence)
        .maybe(keys.r#type, Inbound::plain_json)
        .maybe(keys.id, Inbound::id)
        .maybe(keys.stream, |inbound, stream| match stream {
            TextOrList::Text(template) => inbound.stream(template),
            TextOrList::List(fields) => inbound.stream_fields(fields),
        })
        .maybe(keys.schema, Inbound::schema)
        .maybe(keys.ca, Inbound::ca)
        .maybe(keys.queue, Inbound::queue)
        .maybe(keys.topic, Inbound::topic)
        .maybe(keys.group, Inbound::group)
        .maybe(keys.tombstones, Inbound::tombstones)
        .maybe(keys.options, |inbound, (name, value)| inbound.kafka_option(name, value)))
}

fn signature(keys: SignatureKeys, section: &Section) -> Result<Signature, TextMistake> {
    Ok(Signature::in_header(section.required_in("signature", "header", keys.header, r#""X-Signature""#)?)
        .maybe(keys.prefix, Signature::prefix)
        .maybe(keys.encoding, Signature::encoding)
        .maybe(keys.algorithm, Signature::algorithm)
        .maybe(keys.signed, Signature::signed)
        .maybe(keys.timestamp_header, Signature::timestamp_header)
        .maybe(keys.timestamp_prefix, Signature::timestamp_prefix)
        .maybe(keys.max_age, Signature::max_age)
        .maybe(keys.base64_secret, Signature::base64_secret))
}

impl FromText for Provider {
    fn from_text(text: &str) -> Result<Self, String> {
        let providers = [
            ("stripe", Self::Stripe),
            ("github", Self::GitHub),
            ("shopify", Self::Shopify),
            ("slack", Self::Slack),
            ("svix", Self::Svix),
        ];
        one_of(text, providers)
    }
}

impl FromText for SignatureEncoding {
    fn from_text(text: &str) -> Result<Self, String> {
        one_of(text, [("hex", Self::Hex), ("base64", Self::Base64)])
    }
}

impl FromText for SignatureAlgorithm {
    fn from_text(text: &str) -> Result<Self, String> {
        one_of(text, [("sha1", Self::Sha1), ("sha256", Self::Sha256), ("sha512", Self::Sha512)])
    }
}
