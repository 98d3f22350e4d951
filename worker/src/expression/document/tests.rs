use chrono::DateTime;
use fastrand::Rng;

use super::*;
use crate::expression::{Expression, Variables, tests::event};

const DATA: &str =
    r#"{"id": 85123, "price": "0.10", "none": null, "address": {"zip": 1.0, "city": "B\u00e9"}}"#;

/// Reads changes such as `add total = data.price; remove note; rename a = b`.
fn changes(source: &str) -> Vec<FieldChange> {
    let path = |source| FieldPath::parse(source, Variables::EventAndModel).unwrap();
    let value = |source| Expression::parse(source, Variables::EventAndModel).unwrap();
    let change = |source| {
        let (verb, rest) = str::split_once(source, ' ').unwrap();
        let (left, right) = rest.split_once(" = ").unwrap_or((rest, ""));
        match verb {
            "set" => FieldChange::Set(path(left), value(right)),
            "add" => FieldChange::Add(path(left), value(right)),
            "min" => FieldChange::Min(path(left), value(right)),
            "max" => FieldChange::Max(path(left), value(right)),
            "rename" => FieldChange::Rename(path(left), path(right)),
            _ => FieldChange::Remove(path(left)),
        }
    };
    source.split("; ").map(change).collect()
}

/// Returns the changed JSON, or the cause of the failure.
fn changed(mut document: Document, source: &str, data: &str) -> String {
    let outcome = document.apply(&changes(source), &EventValues::new(&event(data)));
    outcome.map_or_else(|error| error.to_string(), |()| document.to_json())
}

#[test]
fn changes_build_a_model_with_sorted_fields() {
    for (before, source, after) in [
        ("{}", "set z = data.price; add a.b = data.price; add a.b = 1", r#"{"a":{"b":1.10},"z":"0.10"}"#),
        ("{}", "set a = data.address", r#"{"a":{"city":"Bé","zip":1.0}}"#),
        ("{}", "min a = data.price; max b = time", r#"{"a":0.10,"b":"2011-06-30T23:30:00Z"}"#),
        (r#"{"a":"9","b":"9","c":"9"}"#, "min a = 10; max b = '10'; add c = 1", r#"{"a":9,"b":10,"c":10}"#),
        (
            "{}",
            "max a = '01234'; min b = '-01'; max c = '+1'; max d = '0'",
            r#"{"a":"01234","b":"-01","c":"+1","d":0}"#,
        ),
        (
            r#"{"a":"010","b":9,"c":"010"}"#,
            "max a = 9; max b = '010'; min c = '9'",
            r#"{"a":"010","b":"010","c":9}"#,
        ),
        ("{}", "max a = '537026' | string; max a = 'C536379' | string", r#"{"a":"C536379"}"#),
        ("{}", "min a = '9' | string; min a = 10 | string; min a = 'C1' | string", r#"{"a":"10"}"#),
        (
            r#"{"a":9,"b":9,"c":10}"#,
            "max a = 'C1' | string; max b = model.c | string",
            r#"{"a":"C1","b":"9","c":10}"#,
        ),
        (
            r#"{"a":"2011-07-01T00:00:00+02:00"}"#,
            "max a = time | string",
            r#"{"a":"2011-07-01T00:00:00+02:00"}"#,
        ),
        (r#"{"a":"b","b":"b"}"#, "min a = 'a'; max b = 'a'", r#"{"a":"a","b":"b"}"#),
        (r#"{"a":"2011-07-01T00:00:00+02:00"}"#, "max a = time", r#"{"a":"2011-06-30T23:30:00Z"}"#),
        (r#"{"a":"2011-07-01T00:00:00+02:00"}"#, "min a = time", r#"{"a":"2011-07-01T00:00:00+02:00"}"#),
        (r#"{"p":{"85123":1}}"#, "add p[data.id] = model.p[data.id]", r#"{"p":{"85123":2}}"#),
        (r#"{"a":[1,2,3]}"#, "add a[0] = 5; set a[-1] = none; remove a[1]", r#"{"a":[6,null]}"#),
        (r#"{"a":1,"b":2}"#, "set a = model.b; set b = model.a; set [model.a] = 0", r#"{"1":0,"a":2,"b":1}"#),
        (r#"{"a":1,"n":null}"#, "remove b.c; remove n.c; rename x = a", r#"{"a":1,"n":null}"#),
        (r#"{"a":1,"b":2}"#, "rename a = c; remove b", r#"{"c":1}"#),
        (r#"{ "b": 1, "a": 2, "b": 3 }"#, "add b = 1", r#"{"a":2,"b":2}"#),
    ] {
        assert_eq!(changed(Document::model(Some(before)).unwrap(), source, DATA), after, "{source}");
    }
}

#[test]
fn a_change_that_cannot_be_made_says_why() {
    for (source, cause) in [
        ("add new = data.none", "`data.none` is null, not a number"),
        ("max new = data.none", "`data.none` is null, not a number, a time or text"),
        ("add none = 1", "`none` is null, not a number"),
        ("min none = 1", "`none` cannot compare a number with null"),
        ("min none = 1 | string", "`none` cannot compare text with null"),
        (
            "max one = type",
            "`one` cannot compare text with a number; to compare every value as text, write `type | string`",
        ),
        (
            "max a = '09.50'; max a = 'N/A'",
            "`a` cannot compare text with a number; to compare every value as text, write `'N/A' | string`",
        ),
        (
            "max a = 'N/A'; max a = 1 ~ 2",
            "`a` cannot compare text with a number; to compare every value as text, write `(1 ~ 2) | string`",
        ),
        ("max one = time", "`one` cannot compare a time with a number"),
        (
            "add one = 99999999999999999999999999999999999999",
            "`one` has too many digits for exact arithmetic",
        ),
        ("set one.a = 1", "`one.a` leads through a number, not an object"),
        ("set none.a = 1", "`none.a` leads through null, not an object"),
        ("remove one.a", "`one.a` leads through a number, not an object"),
        ("set list[data.id] = 1", "`list[data.id]` leads to a list that has no such item"),
        ("remove absent[data.absent]", "`data.absent` is missing"),
        ("set new = 1; set other = model.new", "`model.new` is missing"),
        ("rename one = none", "`none` already exists, so no field can be renamed to it"),
    ] {
        let model = Document::model(Some(r#"{"list":[1],"none":null,"one":1}"#)).unwrap();
        assert_eq!(changed(model, source, DATA), cause);
    }
    for json in ["", "nope", r#"{"a":[1,}"#] {
        assert!(Document::model(Some(json)).is_err(), "{json}");
    }
}

#[test]
fn data_keeps_its_order_and_its_spelling() {
    const BEFORE: &str = r#"{"z": 1.50e99, "m": {"y": "\u00e9", "x": [ 1 ]}, "a": 1}"#;
    for (source, after) in [
        ("remove absent; rename absent = a", BEFORE),
        ("rename z = b; set c = data.a + 1", r#"{"b":1.50e99,"m":{"y": "\u00e9", "x": [ 1 ]},"a":1,"c":2}"#),
        ("rename m.y = m.w; remove z", r#"{"m":{"w":"\u00e9","x":[ 1 ]},"a":1}"#),
        ("rename m.x = x; rename z = z.old", r#"{"m":{"y":"\u00e9"},"a":1,"x":[ 1 ],"z":{"old":1.50e99}}"#),
    ] {
        assert_eq!(changed(Document::data(Some(BEFORE)).unwrap(), source, BEFORE), after, "{source}");
    }
    assert_eq!(changed(Document::data(None).unwrap(), "set b = 1; set a = 2", DATA), r#"{"b":1,"a":2}"#);
    assert_eq!(changed(Document::data(Some(r#"{"a":1,"a":2}"#)).unwrap(), "remove a", DATA), "{}");
}

#[test]
fn size_and_depth_are_bounded() {
    let filled = |bytes: usize| format!(r#"{{"a":"{}"}}"#, "x".repeat(bytes - r#"{"a":""}"#.len()));
    let model = Document::model(Some(&filled(MAX_DOCUMENT_BYTES - r#","b":1"#.len()))).unwrap();
    assert_eq!(changed(model.clone(), "add b = 1", DATA).len(), MAX_DOCUMENT_BYTES);
    assert_eq!(changed(model, "add b = 10", DATA), "`b` makes the model or the data larger than 16 MiB");

    let nested = |depth| format!(r#"{{"a":{}{}}}"#, "[".repeat(depth), "]".repeat(depth));
    let data = |depth| Document::data(Some(&nested(depth))).unwrap();
    assert_eq!(changed(Document::model(None).unwrap(), "set a = data.a", &nested(63)), nested(63));
    for source in ["set b.c = data.a", "rename a = b.c"] {
        assert_eq!(changed(data(63), source, &nested(63)), "`b.c` is nested more than 64 levels deep");
    }
    assert_eq!(changed(data(100_000), "rename a = b", DATA), nested(100_000).replace('a', "b"));
}

#[test]
fn a_document_behaves_alike_whether_or_not_it_was_stored_between_events() {
    let paths =
        ["n", "t", "s", "o", "o.n", "o[data.key]", "o[data.key].n", "l", "l[0]", "l[-1].n", "[data.key]"];
    let values = [
        "data.value",
        "data.value",
        "data.number",
        "data.number * 1.0",
        "data.number / 7",
        "data.number | string",
        "data.time | string",
        "time",
        "time",
        "data.time",
        "data.time | time",
        "[data.value, data.number]",
        "model.n",
        "model.t",
        "model.o",
        "model.l + [model.s]",
        "model.t == data.time",
        "model.t < data.time",
        "model.t | day",
        "model.n ~ model.t",
        "model.n == model.o.n",
        "model.o | length",
        "model.o == model[data.key]",
        "data.key in model.o",
        "model.o[model.n]",
    ];
    let numbers = ["1", "-0", "0.10", "-2.5e-3", "1E2", r#""007.50""#, "9e37", "1e-38", "1e99"];
    let times = [
        "2011-06-30T23:30:00Z",
        "2011-07-01T01:30:00+02:00",
        "2016-12-31T23:59:60.5Z",
        "0000-01-01T00:00:00+01:00",
    ];
    let others =
        ["null", "true", r#""a\"\u00e9\n""#, "[ ]", r#"{"z": 1, "n": 2.0, "z": 3}"#, r#"[{"n": "1"}, 2]"#];
    let keys = ["1", "1.0", r#""1""#, r#""n""#, r#""\"\u0001""#, r#""""#, r#""é""#, "2", "3", "4", "5", "6"];
    let starts = [None, Some(r#"{ "o": { "z": 1, "\u006e": 1e0, "z": 2 }, "l": [ 1, { } ] }"#)];

    let (mut random, mut successes) = (Rng::with_seed(1), 0);
    for round in 0..100 {
        let read = if round % 2 == 0 { Document::model } else { Document::data };
        let mut kept = read(random.choice(starts).unwrap()).unwrap();
        for _ in 0..100 {
            let mut pick = |choices: &[&'static str]| *random.choice(choices).unwrap();
            let (number, time, key) = (pick(&numbers), format!("{:?}", pick(&times)), pick(&keys));
            let other = pick(&others);
            let value = pick(&[number, other, other]);
            let mut event =
                event(&format!(r#"{{"number":{number},"time":{time},"key":{key},"value":{value}}}"#));
            let verb = pick(&["set", "set", "set", "add", "add", "min", "max", "remove", "rename"]);
            let source = format!(
                "{verb} {} = {}",
                pick(&paths),
                pick(if verb == "rename" { &paths } else { &values })
            );
            let micros = [0, 1_000, 1, 1_309_476_600_000_000, 300_000_000_000_000_000];
            event.meta.time = DateTime::from_timestamp_micros(random.choice(micros).unwrap()).unwrap();

            let (before, changes) = (kept.clone(), changes(&source));
            let mut stored = read(Some(&kept.to_json())).unwrap();
            let apply = |document: &mut Document| {
                document.apply(&changes, &EventValues::new(&event)).map_err(|error| error.to_string())?;
                Ok::<_, String>((document.to_json(), document.root.bytes()))
            };
            let outcome = apply(&mut kept);
            assert_eq!(outcome, apply(&mut stored), "{source} on {}", before.to_json());
            match outcome {
                Ok((json, bytes)) => {
                    assert_eq!(json.len(), bytes, "{source}: {json}");
                    successes += 1;
                }
                Err(_) => kept = before,
            }
        }
    }
    assert!(successes > 3000, "only {successes} changes succeeded");
}
