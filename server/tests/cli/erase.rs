//! Erasing and exporting a person's data from the command line.

use crate::support::*;

on_both_databases!(an_erasure_needs_the_code_of_its_preview_and_prints_a_receipt);

const EMAIL: &str = "ada@shop.example";
const CUSTOMERS: &str = r#"[[projections.customers.on]]
events = ["order.placed"]
add = { cents = "data.cents" }
set = { email = "data.email", name = "data.name" }
"#;

async fn an_erasure_needs_the_code_of_its_preview_and_prints_a_receipt(project: Project) {
    project.configure(CUSTOMERS);
    let mut worker = project.ensue("run --only worker").start();
    project.until_count("customers", "done", 0).await;
    let order = |email| json!({ "email": email, "name": "Somebody", "cents": 5 }).to_string();
    for (stream, email) in [("ada", EMAIL), ("bob", "bob@shop.example"), ("ada", EMAIL)] {
        project.publish("order.placed", stream, &order(email)).await;
    }
    project.until_count("customers", "done", 3).await;
    worker.terminate().await;
    worker.finish().await.success();
    let condition = format!("data.email == '{EMAIL}'");
    assert_eq!(project.ensue("export --where").arg(&condition).await.success().lines().count(), 2);

    let erase = |flags: &str| {
        project.ensue(&format!("erase {flags} --fields email --set name=Anonymous --where")).arg(&condition)
    };
    let preview = one_line(&erase("--dry-run").await.success());
    assert_has(&preview, "Events main 2 Models customers, generation 1 1");
    assert_has(&preview, r#"`name` would become `"Anonymous"`"#);
    let mistyped = project.ensue("erase --dry-run --stream ada --fields emial").await.error();
    assert_has(&mistyped, "no chosen event has the field `emial` in today's shape; did you mean `email`?");
    let two_in_one = project.ensue("erase --yes --stream ada --set name=Anonymous,email=none").await.error();
    assert_has(&two_in_one, "give each FIELD=VALUE by itself");
    let twice = project.ensue("erase --yes --stream ada --set name=A --set name=B").await.error();
    assert_has(&twice, "`name` is given two new values");
    let code = preview.split("--confirm ").nth(1).unwrap().split(' ').next().unwrap();
    assert_has(
        &erase("").await.stderr,
        &format!("nothing was erased; to go ahead with what the preview shows, add --confirm {code}"),
    );
    let another = project.ensue(&format!("erase --stream bob --confirm {code}")).await;
    assert_eq!(another.code, Some(1));
    assert_eq!(project.ensue("erasures").await.success(), "Nothing has been erased.\n");

    let receipt = one_line(&erase(&format!("--confirm {code}")).await.success());
    assert_has(&receipt, "Erasure 1, of `email`, `name`, was started by");
    assert_has(&receipt, "Events main 2 Models customers, generation 1 1");
    let view = if project.is_postgres() { "ensue.customers" } else { "ensue_customers" };
    let model = project.value(&format!("SELECT model FROM {view} WHERE key = 'ada'")).await;
    assert_eq!(
        serde_json::from_str::<Value>(&model).unwrap(),
        json!({ "cents": 10, "email": null, "name": "Anonymous" })
    );
    let marks = Value::from_iter(project.events().await.iter().map(|event| event["ensueerased"].clone()));
    assert_eq!(marks, json!(["fields", null, "fields"]));
    assert_has(&project.ensue("erasures").await.success(), "finished");

    assert_has(&erase("--yes").await.error(), "no event matches");
}
