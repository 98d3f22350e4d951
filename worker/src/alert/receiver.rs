//! Makes a destination deliver alerts, in the format that its service reads.

use std::{fmt, time::Duration};

use ensue_model::{ALERTS_SEQUENCE, Kind};

use super::events::{RAISED, RESOLVED};
use crate::{Backoff, Destination, Result, error::Mistake};

/// An alert that comes late is of little use, so a receiver is tried often by default, and for about a day.
const RETRIES: u32 = 3000;
const FIRST_WAIT: Duration = Duration::from_secs(3);
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// Slack reads `&`, `<` and `>` as markup, by which a receiver's answer could otherwise call a whole channel.
const SLACK: &str = r#"{"text": "
    {%- if data.resolved_at %}:white_check_mark: *Resolved.* It was: {% else %}:rotating_light: *Alert:* {% endif -%}
    {{ data.text | replace('&', '&amp;') | replace('<', '&lt;') | replace('>', '&gt;') }}
    {%- if data.link and not data.resolved_at %} <{{ data.link }}|{{ data.remedy }}>{% endif %}", "unfurl_links": false}"#;

const NTFY_HEADERS: [(&str, &str); 5] = [
    ("Content-Type", "text/plain; charset=utf-8"),
    ("Title", "{{ ('Resolved: ' if data.resolved_at else 'Alert: ') ~ (data.name or source) }}"),
    ("Priority", "{{ 3 if data.resolved_at or data.urgency != 'stopped' else 4 }}"),
    ("Tags", "{{ 'white_check_mark' if data.resolved_at else 'rotating_light' }}"),
    ("Click", "{{ data.link }}"),
];

/// The body for version 2 of PagerDuty's Events API, after its routing key.
const PAGERDUTY: &str = r#""event_action": {{ 'resolve' if data.resolved_at else 'trigger' }}, "dedup_key": {{ subject }},
    "payload": {"summary": {{ data.text }}, "source": {{ source }}, "timestamp": {{ time }},
        "severity": {{ {'stopped': 'critical', 'slowed': 'warning'}[data.urgency] | default('info') }},
        {% if data.name %}"component": {{ data.name }}, {% endif %}"class": {{ data.cause }}, "custom_details": {{ data }}},
    "client": "Ensue"{% if data.link %}, "client_url": {{ data.link }},
    "links": [{"href": {{ data.link }}, "text": {{ data.remedy }}}]{% endif %}}"#;

/// How an alert is written for its receiver.
#[derive(Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum AlertFormat {
    /// The alert's event as a CloudEvent, or whatever else the destination's own settings make of it.
    #[default]
    CloudEvent,
    /// A message for one of Slack's incoming webhooks.
    Slack,
    /// A notification for the URL of an ntfy topic.
    Ntfy,
    /// An event for version 2 of PagerDuty's Events API, which opens an incident and resolves it.
    PagerDuty {
        /// The integration key of the service in PagerDuty.
        routing_key: String,
    },
}

impl AlertFormat {
    /// Makes the destination follow the alerts, and write them in this format.
    pub(crate) fn apply_to(self, destination: Destination) -> Result<Destination> {
        let name = destination.name.clone();
        let refuse = |key, cause: &str| Err(Mistake::new(key, cause).into_error(Kind::Destination, &name));
        if let Some(key) = destination.body_setting().filter(|_| self != Self::CloudEvent) {
            return refuse(
                key,
                &format!("its format makes the body of each alert; remove either that or `{key}`"),
            );
        }
        let destination = destination
            .among_events(&[RAISED, RESOLVED])
            .map_err(|mistake| mistake.into_error(Kind::Destination, &name))?;
        let destination = destination
            .sequence(ALERTS_SEQUENCE)
            .upcasts(false)
            .or_retries(RETRIES, Backoff::exponential(FIRST_WAIT, LONGEST_WAIT));
        Ok(match self {
            Self::CloudEvent => destination,
            Self::Slack => destination.template(SLACK),
            Self::Ntfy => NTFY_HEADERS.into_iter().fold(
                destination.template("{% if data.resolved_at %}It was: {% endif %}{{ data.text }}"),
                |ntfy, (name, value)| ntfy.or_header(name, value),
            ),
            Self::PagerDuty { routing_key } => {
                let key = routing_key.trim();
                // The key becomes part of a template, so it must have nothing that a template or JSON would read.
                if key.is_empty()
                    || !key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
                {
                    return refuse(
                        "routing_key",
                        "its routing key must be PagerDuty's integration key, of letters and digits",
                    );
                }
                destination.template(format!(r#"{{"routing_key": "{key}", {PAGERDUTY}"#)).redact(key)
            }
        })
    }
}

impl fmt::Debug for AlertFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::CloudEvent => "CloudEvent",
            Self::Slack => "Slack",
            Self::Ntfy => "Ntfy",
            Self::PagerDuty { .. } => "PagerDuty { .. }",
        })
    }
}
