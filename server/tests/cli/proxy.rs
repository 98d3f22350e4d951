//! The environment's proxy. The name `receiver.test` is only ever given to the test's own proxy, and never looked up.

use std::sync::Arc;

use axum::{
    Router,
    http::{HeaderMap, Method, Uri},
};
use parking_lot::Mutex;

use crate::support::*;

on_both_databases!(loopback_is_reached_directly_and_other_hosts_through_the_proxy);

/// It passes nothing on, and gives each request the same answer.
struct Proxy {
    address: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Proxy {
    async fn answering(status: StatusCode) -> Self {
        let requests = Arc::<Mutex<Vec<String>>>::default();
        let seen = requests.clone();
        let answer = async move |method: Method, uri: Uri, headers: HeaderMap, _: String| {
            seen.lock().push(format!("{method} {uri}"));
            (status, format!("{:?}", headers.get("proxy-authorization")))
        };
        Self { address: listen(Router::new().fallback(answer)).await.to_string(), requests }
    }

    fn around(&self, command: Invocation) -> Invocation {
        let url = format!("http://me:hunter2@{}", self.address);
        command.env("http_proxy", &url).env("https_proxy", &url)
    }
}

fn far_destination(scheme: &str) -> String {
    format!("[destinations.far]\nurl = \"{scheme}://receiver.test/hooks\"\nevents = [\"*\"]\nretries = 0\n")
}

async fn loopback_is_reached_directly_and_other_hosts_through_the_proxy(project: Project) {
    let (proxy, receiver) = (Proxy::answering(StatusCode::OK).await, Receiver::start().await);
    let reducer =
        listen(Router::new().fallback(async |_: String| r#"{"items": [{"key": "order-1", "model": 1}]}"#));
    let port = reducer.await.port();
    let near = receiver.as_destination()
        + &format!("[reducers.totals]\nurl = \"http://localhost:{port}\"\nevents = [\"*\"]\n");
    project.configure(&near);
    proxy.around(project.ensue("check")).await.success();
    assert!(proxy.requests.lock().is_empty());

    project.configure(&(near + &far_destination("http")));
    let check = proxy.around(project.ensue("check")).await;
    assert_has(
        &check.stderr,
        &format!("requests to receiver.test go through the proxy at {}", proxy.address),
    );
    check.success();
    let mut worker = proxy.around(project.ensue("run --only worker")).start();
    worker.line_after("The worker is running").await;
    project.publish("order.placed", "order-1", "{}").await;
    for name in ["billing", "totals", "far"] {
        project.until_count(name, "done", 1).await;
    }
    assert_eq!(receiver.bodies().len(), 1);
    assert_eq!(*proxy.requests.lock(), ["OPTIONS http://receiver.test/", "POST http://receiver.test/hooks"]);
}

#[tokio::test]
async fn check_and_the_journal_name_a_proxy_that_fails() {
    let down = Proxy { address: closed_address().to_string(), requests: Arc::default() };
    let refusing = Proxy::answering(StatusCode::BAD_GATEWAY).await;
    for (proxy, scheme, cause) in
        [(&down, "http", "refused"), (&refusing, "http", "502 Bad Gateway"), (&refusing, "https", "tunnel")]
    {
        let project = Project::sqlite();
        project.configure(&far_destination(scheme));
        let check = proxy.around(project.ensue("check")).await;
        assert_eq!(check.code, Some(1), "{check:?}");

        project.ensue("import -").stdin(r#"{"type": "a"}"#).await.success();
        let _worker = proxy.around(project.ensue("run --only worker")).start();
        project.until_count("far", "failed", 1).await;
        for report in [check.stdout, project.ensue("failed --json").await.success()] {
            assert_has(&report, &format!("the proxy at {}", proxy.address));
            assert_has(&report, cause);
            // The second is `me:hunter2` in Base64.
            assert!(!report.contains("hunter2") && !report.contains("bWU6aHVudGVyMg"), "{report}");
        }
    }
    assert_eq!(refusing.requests.lock()[2..], ["CONNECT receiver.test:443"; 2]);
}
