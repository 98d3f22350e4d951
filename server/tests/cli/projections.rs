//! Projections in the config: previews, edits, and the commands on their generations.

use crate::support::*;

on_both_databases!(an_edit_is_replayed_compared_swapped_and_rolled_back);

const SALES: &str = r#"[projections.sales]
key = ["customer"]

[[projections.sales.on]]
events = ["shop.line_ordered"]
add = { lines = 1, total = "data.quantity * data.unit_price" }

[sinks.sales]
sequence = "sales-changes"
"#;

/// The same definition as [`SALES`], as another editor on Windows has saved it.
const REWRITTEN: &str = "# Our sales.\r\nsinks.sales.sequence = 'sales-changes'\r\n\
    [projections.sales]\r\nkey = ['customer']\r\n[[projections.sales.on]]\r\n\
    add.total = '''\r\n(data.quantity)\r\n  *data.unit_price'''\r\nadd.lines = '1' # each\r\n\
    events = ['shop.line_ordered']\r\n";

/// The orders come to 10, and to 7.5 with the cancellation.
async fn add_history(project: &Project) {
    project.ensue("import -").stdin(&(shop_line(2, 4) + &shop_line(3, -1))).await.success();
}

async fn total(project: &Project) -> Option<f64> {
    let view = if project.is_postgres() { "ensue.sales" } else { "ensue_sales" };
    let model = project.value(&format!("SELECT model FROM {view} WHERE key = '7'")).await;
    serde_json::from_str::<Value>(&model).unwrap()["total"].as_f64()
}

async fn an_edit_is_replayed_compared_swapped_and_rolled_back(project: Project) {
    project.configure(SALES);
    add_history(&project).await;
    project.ensue("migrate").await.success();
    project.write("ensue.toml", &format!("\u{feff}database = '{}'\r\n{REWRITTEN}", project.url));
    project.ensue("migrate").await.success();
    assert_eq!(project.observer("sales").await["reducer"]["generations"].as_array().unwrap().len(), 1);

    // A second edit, which no deploy has registered, must not lead to a swap of the first.
    project.configure(&SALES.replace("lines = 1", "lines = 2"));
    project.ensue("migrate").await.success();
    project.configure(&SALES.replace("shop.line_ordered", "shop.*"));
    assert_has(&project.ensue("replay sales --swap").await.error(), "run `migrate` or restart `run`");
    assert_has(&project.ensue("replay sales --version 1").await.error(), "has no versions");

    let _worker = project.ensue("run --only worker").start();
    until("the edit is ready to swap", async || {
        let status = project.ensue("status").await.success();
        status.contains("hot (1 model, outdated); cold (1 model, ready to swap)")
    })
    .await;
    assert_eq!(total(&project).await, Some(10.0));
    let diff = project.ensue("diff sales").await.success();
    for part in
        ["\n- events = [\"shop.line_ordered\"]\n", "\n+ events = [\"shop.*\"]\n", "0 removed, 1 changed"]
    {
        assert_has(&diff, part);
    }

    assert_has(&project.ensue("replay sales --swap").await.success(), "of sales is hot: 1 model.");
    assert_eq!(total(&project).await, Some(7.5));
    assert_has(&project.ensue("rollback sales").await.success(), "Generation 1 of sales is hot: 1 model.");
    assert_eq!(total(&project).await, Some(10.0));
    until("the sink has had the model", async || {
        project.ensue("export --sequence sales-changes").await.success().contains("total")
    })
    .await;
}

#[tokio::test]
async fn a_preview_shows_the_models_the_failures_and_the_extent_of_its_sample() {
    let project = Project::sqlite();
    add_history(&project).await;
    project.publish("shop.line_ordered", "invoice-4", r#"{"customer": 8, "quantity": 1}"#).await;
    project.configure(SALES);

    let part = project.ensue("preview sales --events 1 --key 7").await.success();
    for text in ["1 event gave 1 model", "only part of the log: it ends at position 1 of 3", r#""lines":1"#] {
        assert_has(&part, text);
    }
    let whole = project.ensue("preview sales").await;
    for text in ["the whole log", "1 failed", "`data.unit_price` is missing"] {
        assert_has(&whole.stdout, text);
    }
    assert_eq!(whole.error(), "`sales` fails on 1 event");
    assert_eq!(project.observer("sales").await, Value::Null);

    project.configure(&SALES.replace("line_ordered", "line_orderd"));
    let empty = project.ensue("preview sales").await.success();
    assert_has(&empty, "No event in the sample has one of its types: `shop.line_orderd`.");
}

#[tokio::test]
async fn a_key_of_several_parts_may_be_typed_with_spaces() {
    let project = Project::sqlite();
    project.configure(&SALES.replace(r#"["customer"]"#, r#"["country", "month"]"#));
    project.ensue("migrate").await.success();
    let data = r#"{"country": "France", "month": "2010-12", "quantity": 1, "unit_price": 2}"#;
    project.publish("shop.line_ordered", "invoice-1", data).await;
    project.ensue("replay sales --swap").await.success();

    let key = r#"["France", "2010-12"]"#;
    for command in ["preview sales --key", "history sales", "replay sales --key"] {
        assert_has(&project.ensue(command).arg(key).await.success(), r#""lines":1"#);
    }
}
