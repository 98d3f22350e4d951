//! Mistakes in the config's keys for webhooks, OAuth2 and alerts.

use crate::{config::mistake_in, support::*};

async fn assert_mistakes(start: &str, cases: &[(&str, &str)]) {
    for (rest, expected) in cases {
        let mistake = mistake_in(&format!("{start}\n{rest}")).await;
        assert_has(&mistake, expected);
        assert!(!mistake.contains("hunter2"), "{mistake}");
    }
}

#[tokio::test]
async fn a_route_that_would_lose_or_forge_events_is_refused() {
    let cases = [
        (
            "provider = \"strpie\"",
            "ensue.toml:3: inbound.in.provider: expected one of \"stripe\", \"github\"",
        ),
        ("provider = \"svix\"", "ensue.toml:2: inbound.in.secret: its secret is not Base64"),
        (
            "provider = \"github\"\nid = \"data.id\"",
            "ensue.toml:4: inbound.in.id: its id would be the same for every message",
        ),
        (
            "provider = \"github\"\ntype = \"{{ body.kind }}\"",
            "inbound.in.type: its type reads `body`; a template here has",
        ),
        ("provider = \"github\"\nstream = \"order.id\"", "inbound.in.stream: expected a list of fields"),
        (
            "provider = \"github\"\nsignature = { header = \"a\" }",
            "inbound.in.signature: its provider says how",
        ),
        ("type = \"a.{data.kind}\"", "inbound.in.type: its type has single braces"),
        ("signature = { prefix = \"a\" }", "ensue.toml:3: inbound.in.signature: it needs `header`"),
        (
            "signature = { header = \"a\" }\nid = \"{{ data.id }}\"",
            "inbound.in.id: it has a template for the id, which is for plain",
        ),
        (
            "signature = { header = \"a\", signed = \"x\" }",
            "inbound.in.signature.signed: it must have {body}",
        ),
        ("signature = { header = \"a\", signed = \"{{ body }}\" }", "with single braces"),
        (
            "signature = { header = \"a\", timestamp_header = \"t\" }",
            "inbound.in.signature: it must have {timestamp}",
        ),
        ("signature = { header = \"a\", max_age = \"1m\" }", "inbound.in.signature.max_age: an age needs"),
    ];
    assert_mistakes("[inbound.in]\nsecret = \"hunter2!\"", &cases).await;
    assert_mistakes("[inbound.in]", &[("provider = \"Stripe\"\nunsigned = true", "it needs the secret")])
        .await;
}

#[tokio::test]
async fn a_destinations_mistake_names_its_key() {
    let oauth2 =
        |url| format!("oauth2 = {{ token_url = \"{url}\", client_id = \"a\", client_secret = \"hunter2\" }}");
    let cases = [
        ("accept = [44]", "ensue.toml:4: destinations.out.accept: a status to accept must be 200 to 599"),
        ("accept = 404", "destinations.out.accept: expected a list of statuses"),
        ("accept = { DELTE = [404] }", "destinations.out.accept: a method here must be"),
        (&(oauth2("http://127.0.0.1:1") + "\naccept = [401]"), "it cannot be accepted"),
        ("method = \"{{ data.\"", "destinations.out.method: its method is not a valid template"),
        ("batch = 2\nheaders = { a = \"{{ id }}\" }", "destinations.out.batch: a batch is one request"),
        (
            "headers = { a = \"{{ hunter2\" }",
            "destinations.out.headers: its header `a` is not a valid template",
        ),
        ("oauth2 = { client_secret = \"hunter2\" }", "destinations.out.oauth2: it needs `token_url`"),
        (&oauth2("auth.lan/token"), "ensue.toml:4: destinations.out.oauth2.token_url: its URL is not valid"),
        (
            &(oauth2("http://127.0.0.1:1") + "\nheaders = { Authorization = \"hunter2\" }"),
            "have `Authorization` too",
        ),
    ];
    assert_mistakes("[destinations.out]\nurl = \"http://127.0.0.1:1\"\nevents = [\"*\"]", &cases).await;
}

#[tokio::test]
async fn an_alerts_mistake_names_its_key() {
    let cases = [
        (
            "format = \"slak\"",
            "ensue.toml:3: alerts.oncall.format: expected one of \"cloudevent\", \"slack\"",
        ),
        ("events = [\"order.*\"]", "ensue.toml:3: alerts.oncall.events: it would get none of"),
        ("format = \"pagerduty\"", "alerts.oncall.routing_key: it is required"),
        (
            "format = \"pagerduty\"\nrouting_key = \"hunter2\\\"\"",
            "alerts.oncall.routing_key: its routing key must be",
        ),
        ("format = \"slack\"\nbatch = 2", "ensue.toml:4: alerts.oncall.batch: its format makes the body"),
        (
            "[alerting]\ndashboard_url = \"ops.example\"",
            "ensue.toml:4: alerting.dashboard_url: expected a URL",
        ),
        ("[alerting]\nheartbeat = \"hunter2\"", "ensue.toml:4: alerting.heartbeat: its URL is not valid"),
        ("[alerting]\nafter = 30", "ensue.toml:4: alerting.after: expected a duration"),
        (
            "[thresholds.oncal]\nlag = \"1h\"",
            "ensue.toml:3: thresholds.oncal: no observer, poller, sink or schedule has this name; did you mean `oncall`?",
        ),
    ];
    assert_mistakes("[alerts.oncall]\nurl = \"http://127.0.0.1:1\"", &cases).await;
}
