use super::support::*;

tests![
    an_export_imports_to_the_same_events,
    a_second_import_stores_nothing_however_the_file_was_saved,
    a_bad_line_is_named_and_the_fixed_file_adds_no_duplicates,
    each_kind_of_bad_line_says_what_is_wrong,
    an_import_runs_no_handler_inline,
];

async fn import(ensue: &Ensue<Db>, text: &str) -> Result<(u64, u64), Error> {
    ensue.import(text.as_bytes()).await.map(|imported| (imported.stored, imported.duplicates))
}

async fn export(ensue: &Ensue<Db>, sequence: &str) -> String {
    let mut text = Vec::new();
    ensue.read(..).sequence(sequence).export(&mut text).await.unwrap();
    String::from_utf8(text).unwrap()
}

async fn an_export_imports_to_the_same_events(world: World) {
    let ensue = world.bare().await;
    let lines = concat!(
        r#"{"specversion":"1.0","id":"1","source":"s","type":"a","subject":"x","time":"2010-12-01T08:26:00Z","#,
        r#""correlationid":"c","causationid":"d","zeta":true,"alpha":7,"data":{"b":1.10, "a":1e400}}"#,
        "\n",
        r#"{"specversion":"1.0","id":"2","source":"s","type":"a","correlationid":"2","#,
        r#""time":"2018-04-05T18:31:00.123456789+01:00","datacontenttype":"image/png","data_base64":"TWE="}"#,
        "\n",
    );
    import(&ensue, lines).await.unwrap();
    assert_eq!(export(&ensue, "main").await, lines);

    ensue.publish(NewEvent::new("pretty").json("{\r\n  \"a\": \"b\\n\"\n}")).await.unwrap();
    let exported = export(&ensue, "main").await;
    assert_eq!(ensue.import(exported.as_bytes()).sequence("copy").await.unwrap().stored, 3);
    assert_eq!(export(&ensue, "copy").await, exported);
}

async fn a_second_import_stores_nothing_however_the_file_was_saved(world: World) {
    let ensue = world.bare().await;
    let line = r#"{"type":"tick"}"#;
    assert_eq!(import(&ensue, &format!("{line}\n").repeat(4500)).await.unwrap(), (4500, 0));

    let on_windows = format!("\u{feff}{}  {line}", format!("{line}\r\n\r\n").repeat(4499));
    assert_eq!(import(&ensue, &on_windows).await.unwrap(), (0, 4500));
    assert_eq!(import(&ensue, &format!("{line}\n").repeat(4501)).await.unwrap(), (1, 4500));
    assert_eq!(import(&ensue, "").await.unwrap(), (0, 0));
}

async fn a_bad_line_is_named_and_the_fixed_file_adds_no_duplicates(world: World) {
    let ensue = world.bare().await;
    let file =
        |middle: &str| format!("{}\n{middle}\n{{\"type\":\"last\"}}\n", "{\"type\":\"tick\"}\n".repeat(2100));

    let stopped = import(&ensue, &file(r#"{"subject":"x"}"#)).await.unwrap_err();
    assert_eq!(
        stopped.to_string(),
        "line 2102: `type` is missing. Of the events before it: 2100 stored, 0 already there"
    );
    assert_eq!(import(&ensue, &file(r#"{"type":"a","subject":"x"}"#)).await.unwrap(), (2, 2100));
}

async fn each_kind_of_bad_line_says_what_is_wrong(world: World) {
    let ensue = world.bare().await;
    let huge = format!(r#"{{"type":"a","data":"{}"}}"#, "x".repeat(3 << 20));
    for (line, cause) in [
        (r#"{"type":"a""#, "not a JSON object (EOF while parsing an object, at column 11)"),
        (r#"[{"type":"a"}]"#, "a JSON array; give one event a line"),
        (r#"{"type":"a","id":7}"#, "`id` must be a string, not 7"),
        (r#"{"type":"a","time":"2010-12-01 08:26"}"#, "`time` must be like"),
        (r#"{"type":"a","type":"b"}"#, "`type` is given twice"),
        (r#"{"type":"a","specversion":"0.3"}"#, "`specversion` must be \"1.0\""),
        (r#"{"type":"a","order_id":1}"#, "your own fields go inside `data`"),
        (r#"{"type":"a\u0000"}"#, "control character"),
        (&huge, "at most 1 MiB"),
    ] {
        let stopped = import(&ensue, line).await.unwrap_err().to_string();
        assert!(stopped.starts_with("line 1: ") && stopped.contains(cause), "{stopped}");
    }
    let latin_1 = ensue.import(&b"{\"type\":\"caf\xe9\"}"[..]).await.unwrap_err();
    assert!(latin_1.to_string().contains("not UTF-8"), "{latin_1}");
}

async fn an_import_runs_no_handler_inline(world: World) {
    let ensue = world.with(recorder().mode(Mode::Sync)).await;
    import(&ensue, r#"{"type":"note.made","subject":"A","data":{"stream":"A"}}"#).await.unwrap();
    assert_eq!(world.effect_count().await, 0);
    ensue.drain().await.unwrap();
    assert_eq!(world.texts("SELECT how FROM effects").await, ["async"]);
}
