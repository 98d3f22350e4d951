//! The `[alerts.*]` sections, which are receivers, and `[alerting]` and `[thresholds.*]`, which say when to alert.

use std::sync::LazyLock;

use ensue::{AlertFormat, Alerting, Destination, Thresholds};
use serde::Deserialize;

use super::{
    Maybe, TextMistake,
    delay::Delay,
    destinations::{self, DestinationKeys},
    fields::one_of,
    keys::{Group, KeyNames, keys_of},
    section::Section,
};

pub(super) const RECEIVERS: Group = Group { keys: receiver_keys, ..Group::of::<ReceiverKeys>("alerts") }
    .with_advice(&[
        ("sequence", "a receiver of alerts always follows the sequence `alerts`; remove this key"),
        ("upcasts", "upcasts do not apply to alerts; remove this key"),
        ("after", "thresholds go in [alerting], or in [thresholds.NAME] for one observer"),
        ("heartbeat", "the heartbeat goes in [alerting]"),
    ]);
pub(super) const THRESHOLDS: Group = Group::of::<ThresholdKeys>("thresholds");
pub(super) const ALERTING: &str = "alerting";

/// The keys that a receiver has besides a destination's.
#[derive(Deserialize)]
struct ReceiverKeys {
    format: Option<String>,
}

#[derive(Deserialize)]
struct ThresholdKeys {
    after: Option<Delay>,
    lag: Option<Delay>,
    resolve_after: Option<Delay>,
    enabled: Option<bool>,
}

/// The keys that `[alerting]` has besides the thresholds.
#[derive(Deserialize)]
struct AlertingKeys {
    dashboard_url: Option<String>,
    heartbeat: Option<String>,
    heartbeat_every: Option<Delay>,
}

fn receiver_keys() -> KeyNames {
    static KEYS: LazyLock<Vec<&str>> =
        LazyLock::new(|| [keys_of::<DestinationKeys>(), keys_of::<ReceiverKeys>()].concat());
    &KEYS
}

pub(super) fn alerting_keys() -> Vec<&'static str> {
    [keys_of::<AlertingKeys>(), keys_of::<ThresholdKeys>()].concat()
}

pub(super) fn receiver(name: &str, section: &Section) -> Result<(Destination, AlertFormat), TextMistake> {
    let (mut keys, ReceiverKeys { format }): (DestinationKeys, _) = (section.read()?, section.read()?);
    let formats = [
        ("cloudevent", Some(AlertFormat::CloudEvent)),
        ("slack", Some(AlertFormat::Slack)),
        ("ntfy", Some(AlertFormat::Ntfy)),
        ("pagerduty", None),
    ];
    let format = one_of(format.as_deref().unwrap_or("cloudevent"), formats);
    let format = match format.map_err(|cause| section.mistake("format", cause))? {
        Some(format) => format,
        // For RabbitMQ this key is the destination's own, so it is taken away only here.
        None => AlertFormat::PagerDuty {
            routing_key: section.required("routing_key", keys.routing_key.take(), r#""${PAGERDUTY_KEY}""#)?,
        },
    };
    Ok((destinations::with_keys(name, keys, section)?, format))
}

pub(super) fn alerting(top: &Section) -> Result<Alerting, TextMistake> {
    let mut alerting = Alerting::new();
    if let Some(section) = top.single(ALERTING, &alerting_keys())? {
        let keys: AlertingKeys = section.read()?;
        alerting = alerting
            .thresholds(thresholds(&section)?)
            .maybe(keys.dashboard_url, Alerting::dashboard_url)
            .maybe(keys.heartbeat, Alerting::heartbeat)
            .maybe(keys.heartbeat_every.map(|every| every.0), Alerting::heartbeat_every);
    }
    for (name, section) in top.entries(&THRESHOLDS)? {
        alerting = alerting.thresholds_of(name, thresholds(&section)?);
    }
    Ok(alerting)
}

fn thresholds(section: &Section) -> Result<Thresholds, TextMistake> {
    let keys: ThresholdKeys = section.read()?;
    Ok(Thresholds::new()
        .maybe(keys.after.map(|time| time.0), Thresholds::after)
        .maybe(keys.lag.map(|time| time.0), Thresholds::lag)
        .maybe(keys.resolve_after.map(|time| time.0), Thresholds::resolve_after)
        .maybe(keys.enabled, Thresholds::enabled))
}
