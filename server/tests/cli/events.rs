//! `events`, `types`, `send-again` and `failed --where`.

use crate::support::*;

on_both_databases!(events_are_searched_described_and_sent_again);

async fn events_are_searched_described_and_sent_again(project: Project) {
    let billing = Receiver::start().await;
    project.configure(&billing.as_destination().replace('*', "order.*"));
    project.ensue("migrate").await.success();
    project.publish("order.placed", "order-1", r#"{"total":12}"#).await;
    project.publish("order.placed", "order-2", r#"{"total":99}"#).await;
    project.publish("note.written", "notebook", "{}").await;

    let found = project.ensue("events --json --where data.total>50").await.json();
    assert_eq!(
        (&found["events"][0]["stream"], &found["events"][1], &found["next"]),
        (&json!("order-2"), &Value::Null, &Value::Null)
    );
    assert_has(&project.ensue("events --limit 1").await.success(), "The next page is --before 3");
    assert_has(&project.ensue("events --where data.total=").await.error(), "the condition cannot be read");
    let types = project.ensue("types").await.success();
    let taker_of =
        |name| types.lines().find(|line| line.contains(name)).unwrap().split_whitespace().last().unwrap();
    assert_eq!([taker_of("order.placed"), taker_of("note.written")], ["billing", "nobody"]);
    assert_has(&one_line(&project.ensue("types order.placed").await.success()), "data.total number 2 of 2");
    assert_has(&project.ensue("send-again billing 1").await.error(), "has yet to finish");

    let _worker = project.ensue("run --only worker").start();
    project.until_count("billing", "done", 2).await;
    billing.answer(StatusCode::UNPROCESSABLE_ENTITY);
    for position in ["1", "2"] {
        project.ensue("send-again billing").arg(position).await.success();
    }
    project.until_count("billing", "failed", 2).await;
    let failed = project.ensue("failed --json --where data.total>50").await.json();
    assert_eq!((&failed["messages"][0]["position"], &failed["messages"][1]), (&json!(2), &Value::Null));
}
