//! Other senders' signatures, ids, types and forms. The browser suite checks the presets against the senders' own packages.

use axum::http::{HeaderName, HeaderValue};
use base64::{Engine, engine::general_purpose::STANDARD};
use ensue::{Inbound, Provider, Received, Signature, SignatureAlgorithm, SignatureEncoding};
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Sha256, Sha512};

use super::support::*;

tests![
    a_provider_gives_the_id_and_the_type_and_no_header_overrides_them,
    one_action_in_a_shop_keeps_each_of_its_topics,
    slack_gets_the_answers_that_it_expects,
    a_scheme_of_ones_own_checks_the_signature_and_its_age,
    templates_give_the_id_the_type_and_the_stream,
    a_form_becomes_an_object,
];

const FORM: (&str, &str) = ("content-type", "application/x-www-form-urlencoded");

async fn open(world: &World, inbound: Inbound) -> Ensue<Db> {
    world.builder().inbound(inbound).build().await.unwrap()
}

fn provider(provider: Provider) -> Inbound {
    Inbound::http("in").provider(provider).secret("whsec_not base64!")
}

fn mac(text: &str) -> Vec<u8> {
    Hmac::<Sha256>::new_from_slice(b"whsec_not base64!")
        .unwrap()
        .chain_update(text)
        .finalize()
        .into_bytes()
        .to_vec()
}

async fn post(ensue: &Ensue<Db>, headers: &[(&str, &str)], body: &str) -> Result<Received, String> {
    let header = |(name, value): &(&str, &str)| {
        (name.parse::<HeaderName>().unwrap(), value.parse::<HeaderValue>().unwrap())
    };
    let outcome = ensue.inbox().receive("in", &headers.iter().map(header).collect(), body.as_bytes()).await;
    outcome.map_err(|refusal| format!("{} {refusal}", refusal.status))
}

/// Each stored event's type, id and stream.
async fn stored(ensue: &Ensue<Db>) -> Vec<String> {
    let names = |event: RecordedEvent| {
        format!("{} {} {}", event.meta.event_type(), event.meta.id(), event.meta.stream().unwrap_or("-"))
    };
    ensue.read(..).await.unwrap().into_iter().map(names).collect()
}

async fn a_provider_gives_the_id_and_the_type_and_no_header_overrides_them(world: World) {
    let ensue = open(&world, provider(Provider::Stripe).stream("{{ data.data.object.id }}")).await;
    let (body, now) = (
        r#"{"id": "evt_1", "type": "invoice.paid", "data": {"object": {"id": "in_1"}}}"#,
        chrono::Utc::now().timestamp(),
    );
    let signature = format!("t={now},v1=00,v1={},v0=00", hex::encode(mac(&format!("{now}.{body}"))));
    let forged = [
        ("ce-specversion", "1.0"),
        ("ce-id", "other"),
        ("ce-source", "x"),
        ("ce-type", "refund"),
        ("idempotency-key", "again"),
    ];
    for (more, counts) in [(&[][..], (1, 0)), (&forged, (0, 1))] {
        let received =
            post(&ensue, &[&[("stripe-signature", &*signature)], more].concat(), body).await.unwrap();
        assert_eq!((received.stored, received.duplicates), counts);
    }
    assert_eq!(stored(&ensue).await, ["stripe.invoice.paid evt_1 in_1"]);
    assert_eq!(post(&ensue, &[], body).await.unwrap_err(), "401 it needs a signature in `stripe-signature`");
}

async fn one_action_in_a_shop_keeps_each_of_its_topics(world: World) {
    let (ensue, signature) = (open(&world, provider(Provider::Shopify)).await, STANDARD.encode(mac("{}")));
    for (id, topic) in [("a", "orders/create"), ("b", "orders/paid"), ("a", "orders/create")] {
        let headers = [
            ("x-shopify-hmac-sha256", &*signature),
            ("x-shopify-event-id", "one action"),
            ("x-shopify-webhook-id", id),
            ("x-shopify-topic", topic),
            ("x-shopify-shop-domain", "mugs.example"),
        ];
        post(&ensue, &headers, "{}").await.unwrap();
    }
    assert_eq!(stored(&ensue).await, ["shopify.orders.create a -", "shopify.orders.paid b -"]);
    let shop = ensue.read(..).await.unwrap()[0].meta.attribute::<String>("shopdomain");
    assert_eq!(shop.as_deref(), Some("mugs.example"));
    let refusal =
        post(&ensue, &[("x-shopify-hmac-sha256", &signature), ("x-shopify-topic", "a")], "{}").await;
    assert_eq!(refusal.unwrap_err(), "400 the header `x-shopify-webhook-id` is missing");
}

async fn slack_gets_the_answers_that_it_expects(world: World) {
    let (ensue, now) =
        (open(&world, provider(Provider::Slack)).await, chrono::Utc::now().timestamp().to_string());
    for (body, reply) in [
        (r#"{"type": "url_verification", "challenge": "3eZb"}"#, "3eZb"),
        (r#"{"type": "event_callback", "event_id": "Ev1", "event": {"type": "app_mention"}}"#, ""),
        ("command=%2Fship&text=order+7&trigger_id=1.2", ""),
        ("payload=%7B%22type%22%3A%22block_actions%22%2C%22trigger_id%22%3A%223.4%22%7D", ""),
    ] {
        let signature = format!("v0={}", hex::encode(mac(&format!("v0:{now}:{body}"))));
        let headers = [FORM, ("x-slack-signature", &signature), ("x-slack-request-timestamp", &now)];
        assert_eq!(post(&ensue, &headers, body).await.unwrap().reply.as_deref(), Some(reply));
    }
    assert_eq!(post(&ensue, &[FORM], "command=%2Fship&ssl_check=1&trigger_id=5").await.unwrap().stored, 0);
    assert!(
        post(&ensue, &[], r#"{"type": "url_verification", "challenge": "x"}"#)
            .await
            .unwrap_err()
            .starts_with("401")
    );
    assert_eq!(
        stored(&ensue).await,
        ["slack.app_mention Ev1 -", "slack.command 1.2 -", "slack.block_actions 3.4 -"]
    );
}

async fn a_scheme_of_ones_own_checks_the_signature_and_its_age(world: World) {
    let signature = Signature::in_header("X-Signature")
        .prefix("h1=")
        .timestamp_prefix("ts=")
        .signed("{headers.X-Id}:{timestamp}:{body}")
        .algorithm(SignatureAlgorithm::Sha512)
        .encoding(SignatureEncoding::Base64)
        .max_age(HOUR);
    let ensue =
        open(&world, Inbound::http("in").secret("old").secret("new").signature(signature).plain_json("paid"))
            .await;
    let send = async |key: &str, age: i64, id, body| {
        let time = chrono::Utc::now().timestamp() - age;
        let mac =
            Hmac::<Sha512>::new_from_slice(key.as_bytes()).unwrap().chain_update(format!("7:{time}:{{}}"));
        let header = format!("ts={time};h1={}", STANDARD.encode(mac.finalize().into_bytes()));
        post(
            &ensue,
            &[
                ("x-signature", &header),
                ("x-id", id),
                ("ce-specversion", "1.0"),
                ("ce-id", "1"),
                ("ce-source", "s"),
                ("ce-type", "forged"),
            ],
            body,
        )
        .await
        .map(|received| received.stored)
    };
    assert_eq!((send("old", 0, "7", "{}").await, send("new", 3000, "7", "{}").await), (Ok(1), Ok(1)));
    for wrong in
        [send("other", 0, "7", "{}").await, send("new", 0, "8", "{}").await, send("new", 0, "7", "{ }").await]
    {
        assert_eq!(wrong.unwrap_err(), "401 the signature is wrong");
    }
    assert!(stored(&ensue).await.iter().all(|event| event.starts_with("paid")));
    for age in [4000, -4000] {
        assert!(send("new", age, "7", "{}").await.unwrap_err().contains("over 60 min from now"));
    }
}

async fn templates_give_the_id_the_type_and_the_stream(world: World) {
    let inbound = Inbound::http("in")
        .unsigned(true)
        .plain_json("crm.{{ headers['X-Event'] | lower }}")
        .id("{{ headers.x_account ~ '-' ~ data.page }}-{{ data.id | lower }}")
        .stream("{% if data.deal is defined %}deal-{{ data.deal }}{% endif %}");
    let (ensue, headers) = (open(&world, inbound).await, [("x-event", "Won"), ("x-account", "a")]);
    for body in [
        r#"{"page": 1, "id": 12345678901234567890123, "deal": 1.50}"#,
        r#"{"page": 1, "id": "b", "deal": null}"#,
        r#"{"page": 1, "id": "b"}"#,
    ] {
        post(&ensue, &headers, body).await.unwrap();
    }
    assert_eq!(stored(&ensue).await, ["crm.won a-1-12345678901234567890123 deal-1.50", "crm.won a-1-b -"]);

    // Each of these would share its id with the next such message, which would then be dropped.
    for (body, cause) in [
        (r#"{"page": 1}"#, "undefined"),
        (r#"{"page": 1, "id": null}"#, "undefined"),
        (r#"{"page": null, "id": 1}"#, "undefined"),
        (r#"{"page": 1, "id": ""}"#, "empty"),
    ] {
        let refusal = post(&ensue, &headers, body).await.unwrap_err();
        assert!(
            refusal.starts_with("422 the message does not fit the id") && refusal.contains(cause),
            "{refusal}"
        );
    }
}

async fn a_form_becomes_an_object(world: World) {
    let ensue = open(&world, Inbound::http("in").unsigned(true).plain_json("sms")).await;
    for (body, data) in [
        (
            "To=%2B49+1&tag=a&Body=caf%C3%A9%22&tag=b&flag&",
            r#"{"To":"+49 1","tag":["a","b"],"Body":"café\"","flag":""}"#,
        ),
        ("payload=%7B%22total%22%3A+12.50%7D", r#"{"total": 12.50}"#),
        ("payload=hello", r#"{"payload":"hello"}"#),
        (r#"{"query": "a=1+2&b=%41"}"#, r#"{"query": "a=1+2&b=%41"}"#),
        ("12", "12"),
    ] {
        post(&ensue, &[FORM], body).await.unwrap();
        assert_eq!(ensue.read(..).await.unwrap().last().unwrap().json(), Some(data));
    }
    for (body, cause) in [("a=caf%E9", "not UTF-8"), (r#"{"a": "b=c""#, "not JSON"), ("hello", "not JSON")] {
        let refusal = post(&ensue, &[FORM], body).await.unwrap_err();
        assert!(refusal.starts_with("400") && refusal.contains(cause), "{refusal}");
    }
}
