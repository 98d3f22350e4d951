//! A destination's method and headers as templates, the statuses that it accepts, and the preview of its request.

use std::sync::Arc;

use axum::{
    Router,
    http::{HeaderMap, Method, StatusCode, Uri},
};
use ensue::{Destination, OAuth2};
use parking_lot::Mutex;
use tokio::net::TcpListener;

use super::support::*;

tests![the_method_and_the_headers_follow_each_event, a_preview_has_the_request_and_none_of_its_secrets];

fn product(event_type: &str, id: u32, json: &str) -> NewEvent {
    NewEvent::new(event_type).stream(id.to_string()).json(json)
}

fn search(url: &str) -> Destination {
    Destination::new("search", url)
        .events(["products.*"])
        .method("{{ 'DELETE' if type == 'products.deleted' else data.verb | default('put') }}")
        .header("X-Tenant", "{{ data.tenant | default('') }}")
}

async fn the_method_and_the_headers_follow_each_event(world: World) {
    let (listener, requests) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(Mutex::new(Vec::new())));
    let (url, seen) =
        (format!("http://{}/{{{{ stream }}}}", listener.local_addr().unwrap()), requests.clone());
    let receive = async move |method: Method, uri: Uri, headers: HeaderMap, body: String| {
        let [tenant, key, kind] = ["x-tenant", "x-key", "content-type"]
            .map(|name| headers.get(name).map_or("-", |value| str::from_utf8(value.as_bytes()).unwrap()));
        seen.lock().push(format!("{method} {uri} {tenant} {key} {kind} {body}"));
        if method == Method::DELETE || body.contains("lost") {
            StatusCode::NOT_FOUND
        } else {
            StatusCode::CONFLICT
        }
    };
    tokio::spawn(axum::serve(listener, Router::new().fallback(receive)).into_future());
    let destination = search(&url)
        .accept([409])
        .accept_for("delete", [404])
        .template("{{ data.name }}")
        .header("X-Key", "k{{1}}{%")
        .redact("k{{1}}{%")
        .redact("k{{1}}{%")
        .header("X-Both", "k{{1}}{%{{ type }}");
    let ensue = world.builder().destination(destination.retries(0)).build().await.unwrap();
    let events = [
        product("products.changed", 1, r#"{"name": "mug", "tenant": "Café"}"#),
        product("products.deleted", 1, "{}"),
        product("products.changed", 2, r#"{"name": "cup", "tenant": "a\r\nX-Role: admin"}"#),
        product("products.changed", 3, r#"{"name": "jug", "verb": "TRACE"}"#),
        product("products.changed", 1, r#"{"name": "lost"}"#),
    ];
    ensue.publish_all(events).await.unwrap();

    let worker = Worker::start(&ensue);
    until((2, 3), async || {
        let figures = status(&ensue, "search").await;
        (figures.done, figures.failed)
    })
    .await;
    worker.stop().await;
    assert_eq!(
        requests.lock()[..2],
        [r#"PUT /1 Café k{{1}}{% application/json "mug""#, "DELETE /1 - k{{1}}{% - "]
    );
    let journal =
        format!("{:?}", ensue.operator().failed(&JournalFilter::observer("search"), None, 10).await.unwrap());
    assert!(
        journal.contains("the header `X-Tenant` a control character")
            && journal.contains("method is `TRACE`"),
        "{journal}"
    );
}

async fn a_preview_has_the_request_and_none_of_its_secrets(world: World) {
    let receiver = Receiver::start().await;
    let destination = search(&format!("{}/{{{{ stream }}}}?key=hunter2", receiver.url))
        .when("data.name != 'draft'")
        .header("X-Pin", "123")
        .secret("aHVudGVyMg==")
        .oauth2(OAuth2::new(&receiver.url, "shop", "hunter3"))
        .template(r#"{"name": {{ data.name }}, "key": "hunter4"}"#)
        .redact("hunter4");
    let ensue = world.builder().destination(destination).build().await.unwrap();
    let operator = ensue.operator();
    let refusal =
        async |name, position| operator.try_destination(name, position).await.unwrap_err().to_string();
    assert!(refusal("search", None).await.contains("no event that `search` would send"));
    ensue.publish(product("products.changed", 1, r#"{"name": "mug", "tenant": "acme"}"#)).await.unwrap();
    ensue.publish(product("products.changed", 2, r#"{"name": "draft"}"#)).await.unwrap();
    ensue.publish_all((0..1500).map(|id| product("orders.placed", id, "{}"))).await.unwrap();

    let preview = operator.try_destination("search", None).await.unwrap();
    assert_eq!((preview.position, preview.method.as_deref()), (1, Some("PUT")));
    assert_eq!(preview.url, Some(format!("{}/1?key=*******", receiver.url)));
    assert_eq!(preview.body, r#"{"name": "mug", "key": "*******"}"#);
    let headers = Vec::from_iter(preview.headers.iter().map(|(name, value)| format!("{name}: {value}")));
    for line in
        ["x-tenant: acme", "x-pin: ********", "authorization: Bearer ********", "webhook-signature: ********"]
    {
        assert!(headers.iter().any(|header| header == line), "no {line} in {headers:?}");
    }
    for (name, position, cause) in [
        ("search", 2, "its `when` is false"),
        ("search", 3, "not among its `events`"),
        ("search", 9999, "no event at position 9999"),
        ("serach", 1, "did you mean `search`?"),
    ] {
        assert!(refusal(name, Some(position)).await.contains(cause), "{cause}");
    }
    assert_eq!(receiver.bodies(), [""; 0]);
}
