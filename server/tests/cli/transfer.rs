//! `import` and `export`.

use crate::support::*;

on_both_databases!(a_bad_line_is_named_and_the_fixed_file_stores_nothing_twice, an_export_imports_as_it_was);

const PLACED: &str = r#"{"type":"order.placed","subject":"order-1"}"#;
const PAID: &str = r#"{"type":"order.paid","subject":"order-1"}"#;

fn counts(stored: u64, duplicates: u64) -> Value {
    json!({ "stored": stored, "duplicates": duplicates })
}

async fn a_bad_line_is_named_and_the_fixed_file_stores_nothing_twice(project: Project) {
    let file = |fourth: &str| format!("{PLACED}\n\n{PLACED}\n{fourth}\n{PAID}\n");
    for (bad, cause, stored) in [
        ("{oops", "not a JSON object", 2),
        (r#"{"subject":"x"}"#, "`type`", 0),
        (&format!("[{PAID}]"), "a JSON array", 0),
        ("{\n  \"type\": \"a\"\n}", "an event over several lines", 0),
        (&format!("{PAID}\r{PAID}"), "CR alone", 0),
    ] {
        project.write("events.jsonl", &file(bad));
        let error = project.ensue("import events.jsonl").await.error();
        for part in ["events.jsonl, line 4: ", cause, &format!("before it: {stored} stored")] {
            assert_has(&error, part);
        }
    }

    project.write("events.jsonl", &file(PAID));
    assert_eq!(project.ensue("import events.jsonl --json").await.json(), counts(2, 2));
    assert_eq!(project.ensue("import events.jsonl").await.success(), "Stored 0 events; duplicates: 4.\n");
    assert_eq!(project.ensue("export").await.success().lines().count(), 4);
}

async fn an_export_imports_as_it_was(project: Project) {
    let data = r#"{"z":12.50,"a":123456789012345678901234567890,"name":"Zoë"}"#;
    let line = format!(r#"{{"type":"order.placed","subject":"order-1","tenant":"north","data":{data}}}"#);
    project.ensue("import -").stdin(&format!("{line}\n{PAID}\n")).await.success();
    let export = project.ensue("export").await.success();
    assert_has(&export, data);
    assert_has(&export, r#""tenant":"north""#);

    assert_eq!(project.ensue("import - --json").stdin(&export).await.json(), counts(0, 2));
    let other = Project::sqlite();
    assert_eq!(other.ensue("import - --json").stdin(&export).await.json(), counts(2, 0));
    assert_eq!(other.ensue("export").await.success(), export);
}

#[tokio::test]
async fn blank_lines_crlf_and_a_byte_order_mark_change_no_event() {
    let project = Project::sqlite();
    project.write("windows.jsonl", &format!("\u{feff}{PLACED}\r\n\r\n  \r\n{PAID}"));
    assert_eq!(project.ensue("import windows.jsonl --json").await.json(), counts(2, 0));
    let plain = format!("{PLACED}\n{PAID}\n");
    assert_eq!(project.ensue("import - --json").stdin(&plain).await.json(), counts(0, 2));
}

#[tokio::test]
async fn sequences_are_kept_apart() {
    let project = Project::sqlite();
    project.ensue("import - --sequence audit").stdin(PAID).await.success();
    assert_eq!(project.ensue("export").await.success(), "");
    assert_eq!(project.ensue("export --sequence audit").await.json()["type"], "order.paid");
}

#[tokio::test]
async fn input_that_cannot_be_read_is_named() {
    let project = Project::sqlite();
    assert_has(&project.ensue("import absent.jsonl").await.error(), "cannot read absent.jsonl");
    assert_has(&project.ensue("import .").await.error(), ". is a folder");
    assert_has(&project.ensue("import -").stdin("[]").await.error(), "standard input, line 1: ");
}
