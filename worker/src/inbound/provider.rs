//! The senders that Ensue knows: how each signs, and where it puts an event's id and type.

use reqwest::header::HeaderMap;

use super::signature::{Signature, SignatureEncoding};
use crate::{NewEvent, json};

/// A well-known sender of webhooks. It says how a request is signed, and where the event's id and type are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Provider {
    /// Stripe, with types like `stripe.invoice.paid`.
    Stripe,
    /// GitHub, with types like `github.issues.opened`.
    GitHub,
    /// Shopify, with types like `shopify.orders.create`.
    Shopify,
    /// Slack's events, commands and interactions, with types like `slack.app_mention`.
    Slack,
    /// Any sender that uses Svix, with types like `svix.user.created`.
    Svix,
}

/// A request whose signature has been verified, with its body as JSON.
pub(super) struct SignedRequest<'a> {
    pub(super) headers: &'a HeaderMap,
    pub(super) json: &'a str,
}

impl Provider {
    /// Returns the schemes by which the sender may sign. The first whose header a request has is the one that applies.
    pub(super) fn signatures(self) -> Vec<Signature> {
        let shopify = |header| Signature::in_header(header).encoding(SignatureEncoding::Base64);
        match self {
            // Stripe's secret starts with `whsec_` as Svix's does, but its key is the whole text.
            Self::Stripe => vec![
                Signature::in_header("stripe-signature")
                    .prefix("v1=")
                    .timestamp_prefix("t=")
                    .signed("{timestamp}.{body}"),
            ],
            Self::GitHub => vec![Signature::in_header("x-hub-signature-256").prefix("sha256=")],
            Self::Shopify => vec![shopify("x-shopify-hmac-sha256"), shopify("shopify-hmac-sha256")],
            Self::Slack => vec![
                Signature::in_header("x-slack-signature")
                    .prefix("v0=")
                    .timestamp_header("x-slack-request-timestamp")
                    .signed("v0:{timestamp}:{body}"),
            ],
            Self::Svix => vec![Signature::standard("svix"), Signature::standard("webhook")],
        }
    }

    /// Returns the id that the sender gives an event on each of its deliveries.
    pub(super) fn id(self, request: &SignedRequest<'_>) -> Result<String, String> {
        match self {
            Self::Stripe => request.required_field("id"),
            Self::GitHub => request.required_header("x-github-delivery"),
            // `X-Shopify-Event-Id` will not do, since one action in a shop gives it to the webhooks of several topics.
            Self::Shopify => request.shopify_header("webhook-id"),
            // A few of Slack's notices have no id. Each has a time or the id of a view, so its body tells it apart.
            Self::Slack => Ok(request
                .field("event_id")
                .or_else(|| request.field("trigger_id"))
                .unwrap_or_else(|| format!("{:016x}", json::hash_parts([request.json].into_iter())))),
            // Only the id that goes with the signature is covered by it.
            Self::Svix if request.headers.contains_key("svix-signature") => {
                request.required_header("svix-id")
            }
            Self::Svix => request.required_header("webhook-id"),
        }
    }

    pub(super) fn event_type(self, request: &SignedRequest<'_>) -> Result<String, String> {
        let with_action = |subject: String, action: Option<String>| match action {
            Some(action) => format!("{subject}.{action}"),
            None => subject,
        };
        Ok(match self {
            Self::Stripe => format!("stripe.{}", request.required_field("type")?),
            Self::GitHub => {
                format!(
                    "github.{}",
                    with_action(request.required_header("x-github-event")?, request.field("action"))
                )
            }
            Self::Shopify => {
                let topic = request.shopify_header("topic")?.replace('/', ".");
                format!("shopify.{}", with_action(topic, request.header("shopify-action")))
            }
            Self::Slack if request.field("command").is_some() => "slack.command".to_owned(),
            Self::Slack => {
                format!(
                    "slack.{}",
                    request.field("event.type").map_or_else(|| request.required_field("type"), Ok)?
                )
            }
            // Svix leaves the body to its customers, who name the type in several ways, or not at all.
            Self::Svix => {
                let named = ["type", "event_type", "eventType", "event"]
                    .into_iter()
                    .find_map(|name| request.field(name));
                format!("svix.{}", named.as_deref().unwrap_or("message"))
            }
        })
    }

    /// Adds what the sender says only in a header. An app that serves several shops cannot do without the shop.
    pub(super) fn add_attributes(self, event: NewEvent, request: &SignedRequest<'_>) -> NewEvent {
        match (self, request.shopify_header("shop-domain")) {
            (Self::Shopify, Ok(shop)) => event.attribute("shopdomain", shop),
            _ => event,
        }
    }

    /// Whether a request only tests the route's certificate. Slack does not sign those.
    pub(super) fn is_unsigned_test(self, body: &[u8]) -> bool {
        self == Self::Slack
            && !body.starts_with(b"{")
            && body.split(|byte| *byte == b'&').any(|field| field == b"ssl_check=1")
    }

    /// Returns the answer to a signed request that only tests the route, and so is no event.
    pub(super) fn challenge(self, body: &[u8]) -> Option<String> {
        let json = str::from_utf8(body).ok().filter(|_| self == Self::Slack)?;
        text_field(json, "type").filter(|kind| kind == "url_verification").and(text_field(json, "challenge"))
    }

    /// Returns the body that the sender expects in the answer to an event. Slack would show any other to its user.
    pub(super) fn reply(self) -> Option<String> {
        (self == Self::Slack).then(String::new)
    }
}

impl SignedRequest<'_> {
    fn field(&self, path: &str) -> Option<String> {
        text_field(self.json, path)
    }

    fn required_field(&self, path: &str) -> Result<String, String> {
        self.field(path).ok_or_else(|| format!("the body has no text in `{path}`"))
    }

    fn header(&self, name: &str) -> Option<String> {
        let text = str::from_utf8(self.headers.get(name)?.as_bytes()).ok();
        text.filter(|text| !text.is_empty()).map(str::to_owned)
    }

    fn required_header(&self, name: &str) -> Result<String, String> {
        self.header(name).ok_or_else(|| format!("the header `{name}` is missing"))
    }

    /// Shopify's newer deliveries name their headers without the `X-`.
    fn shopify_header(&self, name: &str) -> Result<String, String> {
        self.header(&format!("shopify-{name}"))
            .map_or_else(|| self.required_header(&format!("x-shopify-{name}")), Ok)
    }
}

fn text_field(json: &str, path: &str) -> Option<String> {
    serde_json::from_str(json::field(json, path)?).ok().filter(|text: &String| !text.is_empty())
}
