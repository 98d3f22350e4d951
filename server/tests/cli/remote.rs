//! A remote reducer from the config file, against the manual's example.

use crate::support::*;

on_both_databases!(
    the_example_reducer_folds_fails_replays_and_rolls_back,
    a_missing_key_field_fails_unless_the_config_skips_it
);

const SECRET: &str = "whsec_ZW5zdWU=";

async fn start_example() -> (String, impl Sized) {
    let example = Invocation::tool("node", "docs/examples/remote-reducer.mjs");
    let mut process = example.env("REDUCER_SECRET", SECRET).env("PORT", "0").start();
    (process.line_after("Listening at ").await, process)
}

fn version(number: u32, url: &str) -> String {
    format!(
        "[[reducers.totals]]\nurl = \"{url}\"\nevents = [\"order.*\"]\nkey = [\"customer\"]\n\
         version = {number}\nsecret = \"{SECRET}\"\n"
    )
}

async fn the_example_reducer_folds_fails_replays_and_rolls_back(project: Project) {
    let (url, _example) = start_example().await;
    let view = if project.is_postgres() { "ensue.totals" } else { "ensue_totals" };
    let model = async || project.value(&format!("SELECT model FROM {view} WHERE key = '7'")).await;
    project.configure(&version(1, &url));
    project.ensue("check").await.success();
    let mut worker = project.ensue("run --only worker").start();
    worker.line_after("The worker is running").await;
    project.publish("order.placed", "order-1", r#"{"customer": 7, "cents": 250}"#).await;
    project.publish("order.placed", "order-2", r#"{"customer": 8, "cents": "lots"}"#).await;
    project.publish("order.placed", "order-3", r#"{"customer": 7, "cents": 100}"#).await;
    project.publish("order.cancelled", "order-1", r#"{"customer": 7, "cents": 250}"#).await;
    project.until_count("totals", "done", 3).await;
    assert_eq!(project.observer("totals").await["failed"], 1);
    assert_eq!(model().await, r#"{"orders":2,"cents":350}"#);
    worker.terminate().await;
    worker.finish().await.success();

    project.configure(&version(2, &url));
    assert_has(&project.ensue("migrate").await.stderr, "which this program does not have");
    assert_has(&project.ensue("status").await.success(), "Build a new one with `replay totals --swap`");

    project.configure(&(version(1, &url) + &version(2, &url)));
    assert_has(&project.ensue("replay totals --swap").await.stderr, "failed on an event");
    project.ensue("swap totals --yes").await.success();
    assert_eq!(model().await, r#"{"orders":1,"cents":100}"#);
    project.ensue("rollback totals --yes").await.success();
    assert_eq!(model().await, r#"{"orders":2,"cents":350}"#);
}

async fn a_missing_key_field_fails_unless_the_config_skips_it(project: Project) {
    let (url, _example) = start_example().await;
    let lenient = version(1, &url).replace("totals", "lenient") + "skip_missing_key = true\n";
    project.configure(&(version(1, &url) + &lenient));
    let mut worker = project.ensue("run --only worker").start();
    worker.line_after("The worker is running").await;
    project.publish("order.placed", "order-1", r#"{"customer_id": 7, "cents": 250}"#).await;
    project.publish("order.placed", "order-2", r#"{"customer": null, "cents": 50}"#).await;
    project.publish("order.placed", "order-3", r#"{"customer": 7, "cents": 100}"#).await;
    for (name, failed) in [("totals", 1), ("lenient", 0)] {
        project.until_count(name, "done", 1).await;
        assert_eq!(project.observer(name).await["failed"], failed);
    }
}

#[tokio::test]
async fn the_example_refuses_another_secret() {
    let ((url, _example), project) = (start_example().await, Project::sqlite());
    project.configure(&version(1, &url).replace(SECRET, "b3RoZXI="));
    let check = project.ensue("check").await;
    assert_eq!(check.code, Some(1));
    assert_has(&check.stdout, "401");
}
