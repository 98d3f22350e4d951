use chrono::DateTime;

use super::*;
use crate::{Metadata, RecordedEvent, event::Names};

const DATA: &str = r#" {"quantity": 3, "price": "0.10", "cost": 12.50, "tiny": 1.5E-3, "name": " Blue \"mug\" é",
    "big": 123456789012345678901234567890123456789012345.60, "none": null, "yes": true, "tags": ["a", "b", 7],
    "address": {"zip": 10115, "city": "Berlin"}, "by id": {"7": "seven"}, "at": "2011-07-01T01:30:00+02:00",
    "broken": "\ud800", "empty": []} "#;

/// Makes an event as the log does when it reads one. `log::Draft` is in a higher layer, and so is not available here.
pub(super) fn event(data: &str) -> RecordedEvent {
    let names = Names { id: "e-1", source: "shop", event_type: "sold", sequence: "main", ..Names::default() };
    let mut meta = Metadata::new(names);
    meta.time = DateTime::parse_from_rfc3339("2011-06-30T23:30:00Z").unwrap().to_utc();
    meta.attributes = Some(r#"{"tenant":"acme"}"#.to_owned());
    RecordedEvent { meta, data: Some(data.to_owned()), serial: 0 }
}

fn evaluate_for(event: &RecordedEvent, source: &str) -> Result<String, EvaluationError> {
    let expression =
        Expression::parse(source, Variables::Event).unwrap_or_else(|error| panic!("{source}: {error}"));
    expression.json(&EventValues::new(event))
}

/// Checks that each source gives this JSON, or fails with this cause.
#[track_caller]
pub(super) fn check(cases: &[(&str, &str)]) {
    for (source, expected) in cases {
        let found = evaluate_for(&event(DATA), source).unwrap_or_else(|error| error.to_string());
        assert_eq!(found, *expected, "{source}");
    }
}

#[test]
fn variables_and_fields_are_read_as_they_are_spelled() {
    check(&[
        ("[id, source, type, time, correlationid]", r#"["e-1","shop","sold","2011-06-30T23:30:00Z","e-1"]"#),
        ("attribute('tenant')", r#""acme""#),
        ("[data.cost, data.tiny, data.price, data.none]", r#"[12.50,1.5E-3,"0.10",null]"#),
        ("data.big", "123456789012345678901234567890123456789012345.60"),
        ("data.address", r#"{"zip":10115,"city":"Berlin"}"#),
        ("[data.tags[0], data.tags.1, data.tags[-1], type[0]]", r#"["a","b",7,"s"]"#),
        ("data['by id'][data.tags[2]]", r#""seven""#),
        ("{'b': [null], 'a': true}", r#"{"b":[null],"a":true}"#),
        ("data.broken", "`data.broken` is not valid JSON in Unicode"),
        ("data.tags[data.none]", "`data.none` is null, not text or a number"),
    ]);
}

#[test]
fn a_time_keeps_the_offset_that_it_was_published_with() {
    let mut event = event("{}");
    event.meta.attributes = Some(r#"{"time":"2011-07-01T01:30:00+02:00"}"#.to_owned());
    let found = evaluate_for(&event, "[time, time | time, time | day]").unwrap();
    assert_eq!(found, r#"["2011-07-01T01:30:00+02:00","2011-06-30T23:30:00Z","2011-06-30"]"#);
}

#[test]
fn a_missing_field_fails_unless_it_is_tested_or_defaulted() {
    check(&[
        ("data.absent | default(0)", "0"),
        ("[-(data.absent | default(2)), data.empty | first | default(3)]", "[-2,3]"),
        ("data.absent.deeper[3] | default(data.none.x) | default(1)", "1"),
        ("[data.none | default(1), data.none | coalesce(2), data.absent | coalesce(3)]", "[null,2,3]"),
        ("[false | coalesce(true), data.empty | max | default(4)]", "[false,4]"),
        ("[data.none is defined, stream is defined, data.a.b is undefined]", "[true,false,true]"),
        ("data.absent is defined and data.absent > 1", "false"),
        ("data.yes or data.absent", "true"),
        ("1 if data.yes else data.absent", "1"),
    ]);
    for (source, missing) in [
        ("data.absent == 0", "data.absent"),
        ("not data.address.street", "data.address.street"),
        ("data.absent is none", "data.absent"),
        ("(data.absent + 1 if true else 0) | default(0)", "data.absent"),
        ("data.address[data.absent] | default(0)", "data.absent"),
        ("data.tags[3]", "data.tags[3]"),
        ("subject", "stream"),
        ("attribute('region')", "attribute('region')"),
    ] {
        let error = evaluate_for(&event(DATA), source).unwrap_err();
        assert_eq!((error.is_missing, error.to_string()), (true, format!("`{missing}` is missing")));
    }
    assert!(!evaluate_for(&event(DATA), "data.none + 1").unwrap_err().is_missing);
}

#[test]
fn equality_never_converts_and_order_reads_numbers_and_times() {
    for (source, expected) in [
        ("'1' == 1", false),
        ("'1.0' == '1'", false),
        ("1.0 == 1 and data.tiny == 0.0015", true),
        ("true == 1 or data.none == 0", false),
        ("data.big == 1234567890123456789012345678901234567890123456e-1", true),
        ("data.big == 123456789012345678901234567890123456789012345.61", false),
        ("data.address == {'city': 'Berlin', 'zip': 10115.0}", true),
        ("data.address == {'city': 'Berlin', 'code': 10115}", false),
        ("data.tags == ['a', 'b'] or [[]] == [{}]", false),
        ("time == data.at and data.at | time == '2011-06-30T23:30:00Z'", true),
        ("data.at == '2011-06-30T23:30:00Z' or time == data.name", false),
        ("'9' < '10' and data.price < 0.11 and data.big > 1e44", true),
        ("data.at < '2011-06-30T23:31:00Z' and time >= data.at", true),
        ("'Z' < 'a' and '10a' < '9a'", true),
        ("7.0 in data.tags and '7' not in data.tags and type in ('sold', 'bought')", true),
        ("'mug' in data.name and 'zip' in data.address and 7 in data['by id']", true),
        ("'Berlin' in data.address", false),
        ("data.price is number or data.tags is mapping or data.quantity is not number", false),
        ("time is string and data.tags is sequence and data.yes is boolean and data.none is null", true),
        ("type is startingwith 'so' and type is endingwith('ld') and type is not endingwith 'so'", true),
    ] {
        check(&[(source, &expected.to_string())]);
    }
}

#[test]
fn text_lists_and_times_have_functions() {
    check(&[
        ("type ~ '-' ~ data.cost ~ data.yes", r#""sold-12.50true""#),
        ("[data.name | trim | upper, 'É' | lower]", r#"["BLUE \"MUG\" É","é"]"#),
        ("[data.name | length, data.tags | length, data.address | length]", "[13,3,2]"),
        (
            "[data.name[-1:], type[1:-1], type[:99], type[3:1], data.tags[1:]]",
            r#"["é","ol","sold","",["b",7]]"#,
        ),
        ("['a,,b' | split(','), ' a  b' | split]", r#"[["a","","b"],["a","b"]]"#),
        ("[data.tags | join('/'), type | replace('o', 'ee'), 1.50 | string]", r#"["a/b/7","seeld","1.50"]"#),
        ("[data.tags | first, data.tags | last, data.tags + [1]]", r#"["a",7,["a","b",7,1]]"#),
        ("[[2, '0.10', 11] | min, ['9', '10'] | max, [1, '0.10'] | sum, [] | sum]", "[0.10,10,1.10,0]"),
        ("['01234', '999'] | max", r#""01234""#),
        ("[-5 | pad(4), '-1.5' | pad(5), -123 | pad(2), '-a' | pad(4)]", r#"["-005","-01.5","-123","00-a"]"#),
        ("['2011-03-27' | year, '2011-03-27' | month, '2011-03-27' | weekday]", r#"[2011,"2011-03",7]"#),
        ("'2011-03-27' | day('America/Los_Angeles')", r#""2011-03-27""#),
        ("[time | day > '2011-01-01', time > '2011-01-01T00:00:00Z', '2011' in time]", "[true,true,true]"),
        ("[data.at, '2011-06-30T23:45:00Z'] | max", r#""2011-06-30T23:45:00Z""#),
        (
            "[time | year, time | month, time | day, time | hour, time | weekday]",
            r#"[2011,"2011-06","2011-06-30",23,4]"#,
        ),
        ("[time | month('Europe/London'), data.at | hour('Asia/' ~ 'Kolkata')]", r#"["2011-07",5]"#),
        ("time | day('Europe/London') ~ 'T' ~ time | hour('Europe/London') | pad(2)", r#""2011-07-01T00""#),
        ("'2011-12-09T23:30:00Z' | day('Europe/London')", r#""2011-12-09""#),
    ]);
}

#[test]
fn a_failure_names_the_part_at_fault_and_quotes_no_value() {
    check(&[
        ("2 * data.name", "`data.name` is text, not a number"),
        ("type + 'x'", "`type` is text, not a number"),
        ("type ~ data.none", "`data.none` is null, not text"),
        ("true and data.quantity", "`data.quantity` is a number, not true or false"),
        ("data.none < 1", "`data.none < 1` cannot compare null with a number"),
        ("data.name > 1", "`data.name > 1` cannot compare text with a number"),
        ("time > data.name", "`time > data.name` cannot compare a time with text"),
        ("1 in type", "`1 in type` cannot compare a number with text"),
        ("data.tags | sum", "`data.tags[…]` is text, not a number"),
        ("[none] | max", "`[none][…]` is null, not a number, a time or text"),
        ("data.name | day", "`data.name` is text, not a time like 2026-01-31T09:30:00Z or a date"),
        ("'2011-02-30' | day", "`'2011-02-30'` is text, not a time like 2026-01-31T09:30:00Z or a date"),
        ("'11-3-27' | year", "`'11-3-27'` is text, not a time like 2026-01-31T09:30:00Z or a date"),
        ("'2011-03-27' | hour", "`'2011-03-27'` is text, not a time like 2026-01-31T09:30:00Z"),
        ("'2011-03-27' | time", "`'2011-03-27'` is text, not a time like 2026-01-31T09:30:00Z"),
        ("time | day(data.name)", "`data.name` is not a time zone, such as Europe/Berlin"),
        ("type | split('')", "`''` is empty"),
        ("type[data.cost:]", "`data.cost` is a number, not a 64-bit integer"),
    ]);
}

#[test]
fn size_depth_and_work_are_bounded() {
    let (text, nested) = ("x".repeat(600_000), "[".repeat(5000) + &"]".repeat(5000));
    let event = event(&format!(r#"{{"text": "{text}", "nested": {nested}, "list": {:?}}}"#, [1; 1000]));
    let repeated = |count| format!("[{}] | sum", "data.text | length,".repeat(count));
    assert_eq!(evaluate_for(&event, &repeated(100)).unwrap(), "60000000");
    for (source, cause) in [
        (&*repeated(120), "to over 64 MiB"),
        ("[data.text] in data.list", "to over 64 MiB"),
        ("data.text ~ data.text", "a value of over 1 MiB"),
        ("[data.text, data.text]", "a value of over 1 MiB"),
        ("data.text | replace('x', data.text)", "a value of over 1 MiB"),
        ("data.list | join(data.text)", "a value of over 1 MiB"),
        ("type | pad(9999999999)", "is not between 0 and"),
        ("data.nested", "nested more than 64 levels"),
        ("data.nested == data.nested", "nested more than 64 levels"),
    ] {
        let error = evaluate_for(&event, source).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_condition_can_read_the_model() {
    let (event, model) = (event(DATA), Document::model(Some(r#"{"stock":{"3":2}}"#)).unwrap());
    let values = EventValues::new(&event);
    let parse = |source| Expression::parse(source, Variables::EventAndModel).unwrap();
    let condition = parse("model.stock[data.quantity] | default(0) > 1");
    assert!(condition.reads_model() && !parse("data.model == 'model'").reads_model());
    assert!(condition.test(&values, Some(&model)).unwrap());
    assert!(!condition.test(&values, None).unwrap());
    assert_eq!((values.data_field("price"), values.data_field("zip")), (Some(r#""0.10""#), None));
}
