//! Upcasts and conditions in the config.

use crate::support::*;

const UPCASTS: &str = r#"[[upcasts]]
events = ["order.*"]
rename = { client = "customer" }

[[upcasts]]
events = ["order.*"]
rename = { costumer = "buyer" }
"#;

#[tokio::test]
async fn upcasts_are_checked_and_reach_observers_but_not_an_export() {
    let (project, today, stored) = (Project::sqlite(), Receiver::start().await, Receiver::start().await);
    project.ensue("migrate").await.success();
    project.configure(UPCASTS);
    assert_has(
        &project.ensue("check").await.success(),
        "warning: upcast 1: no stored event has one of its types",
    );
    project.publish("order.placed", "a", r#"{"client": 7, "cents": 250}"#).await;
    project.publish("order.placed", "b", r#"{"customer": 8}"#).await;

    project.configure(&format!("{UPCASTS}[[upcasts]]\nevents = [\"*\"]\nset.total = \"data.cents / 100\""));
    let check = project.ensue("check").await;
    for part in [
        "ensue.toml:3: upcasts.1: tried on 2 stored events, changed 1, failed on 0",
        "warning: upcast 2: it changed none",
        "ensue.toml:10: upcasts.3: tried on 2 stored events, changed 1, failed on 1",
        "at position 2 of main",
        "`data.cents` is missing",
    ] {
        assert_has(&check.stdout, part);
    }
    assert_eq!(check.error(), "the check failed for upcast 3");

    let (billing, archive) = (today.as_destination(), stored.as_destination().replace("billing", "archive"));
    project.configure(&format!("{UPCASTS}{billing}when = \"data.customer == 7\"\n{archive}upcasts = false"));
    let report = project.ensue("backfill billing").await.success();
    assert_eq!(report, "Ran billing on 1 of 2 events; 1 filtered.\n");
    assert_eq!(today.events(1).await[0]["data"], json!({ "customer": 7, "cents": 250 }));

    project.ensue("backfill archive --to 1").await.success();
    let as_stored = json!({ "client": 7, "cents": 250 });
    assert_eq!(stored.events(1).await[0]["data"], as_stored);
    assert_eq!(project.events().await[0]["data"], as_stored);
}
