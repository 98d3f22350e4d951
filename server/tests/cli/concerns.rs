//! What `status` says needs attention.

use crate::support::*;

#[tokio::test]
async fn status_lists_what_needs_attention_only_while_there_is_any() {
    let project = Project::sqlite();
    project.configure("[destinations.billing]\nurl = \"http://127.0.0.1:1/\"\nevents = [\"*\"]");
    project.ensue("migrate").await.success();
    project.ensue("pause billing").await.success();
    assert_has(
        &project.ensue("status").await.success(),
        "URGENCY  NEEDS ATTENTION\nstopped  No worker is alive, so nothing runs.\nslowed   billing is paused.\n",
    );
    let concerns = async || project.ensue("status --json").await.json()["concerns"].clone();
    assert_eq!(concerns().await[1]["id"], "destination:billing:paused");

    project.ensue("resume billing").await.success();
    let run = project.ensue("run --only worker").start();
    until("nothing needs attention", async || concerns().await == json!([])).await;
    assert!(!project.ensue("status").await.success().contains("ATTENTION"));
    run.kill().await;
}
