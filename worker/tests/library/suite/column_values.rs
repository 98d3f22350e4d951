//! What a typed column shows for each model. Both databases, and the worker's warnings, must agree on what fits.

use ensue::ColumnType;
use serde_json::value::RawValue;

use super::support::*;

tests![
    a_value_shows_as_its_type_or_as_null_with_a_warning,
    a_model_that_cannot_be_read_has_null_columns_and_stops_nothing,
    only_an_indexed_text_has_a_limit_on_its_length,
];

/// A field's JSON, and the column's value as text. A value that does not fit has the empty text.
type Case = (&'static str, &'static str);

const TEXTS: &[Case] = &[
    (r#""it's \"\u00e9\" \\u0000 \uD83D\ude00""#, r#"it's "é" \u0000 😀"#),
    (r#""12""#, "12"),
    ("12", ""),
    ("true", ""),
    (r#"["a"]"#, ""),
];
const INTEGERS: &[Case] = &[
    ("0", "0"),
    ("100", "100"),
    ("-9223372036854775808", "-9223372036854775808"),
    (r#""9223372036854775807""#, "9223372036854775807"),
    ("9007199254740993.00", "9007199254740993"),
    ("9223372036854775808", ""),
    ("-9223372036854775809", ""),
    ("1.5", ""),
    ("1.50", ""),
    ("1e3", ""),
    (r#""5.""#, ""),
    (r#""007""#, ""),
    (r#""+7""#, ""),
    (r#""7 pears""#, ""),
    (r#""""#, ""),
    ("true", ""),
    ("[1]", ""),
];
const NUMERICS: &[Case] = &[
    ("-1.5", "-1.5"),
    (r#""0.25""#, "0.25"),
    ("9007199254740993", "9007199254740993"),
    ("12E+02", "1200"),
    (r#""5e-1""#, "0.5"),
    ("1e100", ""),
    ("1e999999", ""),
    (r#""1e-999999""#, ""),
    (r#""abc""#, ""),
    (r#""NaN""#, ""),
    (r#""Infinity""#, ""),
    (r#"" 1""#, ""),
    (r#""1\n""#, ""),
    (r#"".5""#, ""),
    (r#""1.""#, ""),
    (r#""01""#, ""),
    (r#""1e""#, ""),
    (r#""-""#, ""),
    (r#""1.2.3""#, ""),
    (r#""""#, ""),
    ("false", ""),
    ("{}", ""),
];
const BOOLEANS: &[Case] = &[("true", "1"), ("false", "0"), ("1", ""), (r#""true""#, "")];
const DATES: &[Case] = &[
    (r#""2012-02-29""#, "2012-02-29"),
    (r#""0001-01-01""#, "0001-01-01"),
    (r#""9999-12-31""#, "9999-12-31"),
    (r#""2011-02-29""#, ""),
    (r#""2011-02-30""#, ""),
    (r#""2011-13-01""#, ""),
    (r#""2011-01-00""#, ""),
    (r#""0000-01-01""#, ""),
    (r#""2011-1-1""#, ""),
    (r#""2011-12-09T12:50:00Z""#, ""),
    (r#""now""#, ""),
    ("20111209", ""),
];
const TIMESTAMPS: &[Case] = &[
    (r#""2011-12-09T12:50:00Z""#, "2011-12-09 12:50:00"),
    (r#""2011-12-09T12:50:00.000Z""#, "2011-12-09 12:50:00"),
    (r#""2012-01-01 00:10:00.5\u002B05:45""#, "2011-12-31 18:25:00.500000"),
    (r#""2011-12-09T23:59:59.999999999-00:30""#, "2011-12-10 00:29:59.999999"),
    (r#""2011-12-09T14:59:00+14:59""#, "2011-12-09 00:00:00"),
    (r#""0001-01-01T00:00:00Z""#, "0001-01-01 00:00:00"),
    (r#""9999-12-31T23:59:59.999999Z""#, "9999-12-31 23:59:59.999999"),
    (r#""0001-01-01T00:00:00+01:00""#, ""),
    (r#""9999-12-31T23:59:59-01:00""#, ""),
    (r#""2011-02-30T12:50:00Z""#, ""),
    (r#""2011-12-09T24:00:00Z""#, ""),
    (r#""2016-12-31T23:59:60Z""#, ""),
    (r#""2011-12-09T12:50:00+15:00""#, ""),
    (r#""2011-12-09T12:50:00+0100""#, ""),
    (r#""2011-12-09T12:50:00.Z""#, ""),
    (r#""2011-12-09T12:50:001Z""#, ""),
    (r#""2011-12-09T12:50:00.1.2Z""#, ""),
    (r#""2011-12-09t12:50:00z""#, ""),
    (r#""2011-12-09T12:50:00""#, ""),
    (r#""2011-12-09""#, ""),
    (r#""now""#, ""),
    ("1323435000", ""),
];
const DOCUMENTS: &[Case] = &[
    ("[1.50]", "[1.50]"),
    (r#""a""#, r#""a""#),
    ("false", "false"),
    (r#"["\"1e999999"]"#, r#"["\"1e999999"]"#),
    // SQLite holds a document as text, so no number is too large for it.
    ("[1e999999]", if ON_POSTGRES { "" } else { "[1e999999]" }),
];

/// A reducer that stores this JSON, exactly as it is written, for the stream of any note.
fn storing(name: &str, model: String) -> Reducer<Box<RawValue>> {
    let fold =
        move |_: Note, _: &Metadata, _: Option<Box<RawValue>>| RawValue::from_string(model.clone()).unwrap();
    Reducer::new(name).on(fold)
}

/// Stores a model under the key `A` with each reducer, twice, and returns the log.
async fn fold_and_log(world: &World, reducers: Vec<Reducer<Box<RawValue>>>) -> String {
    let fold = async move |program| {
        let ensue = reducers.into_iter().fold(program, Builder::reducer).build().await.unwrap();
        for name in ["A1", "A2"] {
            publish(&ensue, &[name]).await;
            ensue.drain().await.unwrap();
        }
        assert_eq!(journal(&ensue).await, [""; 0]);
    };
    world.log_of(fold).await
}

fn warnings(log: &str, reducer: &str, column: &str) -> usize {
    log.matches(&format!(r#"the column `{column}` of `{reducer}` is NULL for the key "A""#)).count()
}

/// Returns a column's one value as text, in the form that SQLite has, and NULL as the empty text.
async fn shown(world: &World, reducer: &str, column: &str, kind: ColumnType) -> String {
    let value = match kind {
        ColumnType::Boolean => format!("CAST({column} AS integer)"),
        ColumnType::Date if ON_POSTGRES => format!("to_char({column}, 'YYYY-MM-DD')"),
        ColumnType::Timestamp if ON_POSTGRES => {
            format!(
                "replace(to_char({column} AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS.US'), '.000000', '')"
            )
        }
        _ => column.to_owned(),
    };
    let text = format!("CASE WHEN {column} IS NULL THEN '' ELSE '=' || CAST({value} AS text) END");
    let found = world.texts(&format!("SELECT {text} FROM ensue.{reducer}")).await.remove(0);
    assert_ne!(found, "=", "an empty text stands in for NULL");
    found.replacen('=', "", 1)
}

async fn a_value_shows_as_its_type_or_as_null_with_a_warning(world: World) {
    let all = [
        ("texts", ColumnType::Text, TEXTS),
        ("integers", ColumnType::Integer, INTEGERS),
        ("numerics", ColumnType::Numeric, NUMERICS),
        ("booleans", ColumnType::Boolean, BOOLEANS),
        ("dates", ColumnType::Date, DATES),
        ("timestamps", ColumnType::Timestamp, TIMESTAMPS),
        ("documents", ColumnType::Jsonb, DOCUMENTS),
    ];
    let reducers = all.map(|(name, kind, cases)| {
        let fields = cases.iter().enumerate().map(|(n, (json, _))| format!(r#""c{n}": {json}, "#));
        let reducer =
            storing(name, format!(r#"{{{}"blank": null, "list": [1]}}"#, String::from_iter(fields)));
        let reducer =
            reducer.column("blank", kind).column("absent", kind).column_from("item", "list.0", kind);
        (0..cases.len())
            .fold(reducer, |reducer, n| reducer.column(format!("c{n}"), kind).index(format!("c{n}")))
    });
    let log = fold_and_log(&world, reducers.into()).await;

    for (name, kind, cases) in all {
        for (n, (json, expected)) in cases.iter().enumerate() {
            let column = format!("c{n}");
            assert_eq!(shown(&world, name, &column, kind).await, *expected, "{json} as {kind:?}");
            assert_eq!(warnings(&log, name, &column), usize::from(expected.is_empty()), "{json} as {kind:?}");
        }
        for column in ["blank", "absent", "item"] {
            assert_eq!((&*shown(&world, name, column, kind).await, warnings(&log, name, column)), ("", 0));
        }
    }
}

async fn a_model_that_cannot_be_read_has_null_columns_and_stops_nothing(world: World) {
    let nested = |levels| "[".repeat(levels) + &"]".repeat(levels);
    let unreadable =
        [r"\u0000", r"\\\u0000", r"\ud800", r"\uDC00", r"\ud800\ud800", r"\ud800\u0041", r"\ud800\\\udc00"]
            .into_iter()
            .chain([r"\ud7ff\udc00", r"\ud83d\ude00\ude00"])
            .map(|text| format!(r#""{text}""#))
            .chain([nested(1000), nested(3000)]);
    let readable =
        [nested(999), format!("[{}[]]", "[],".repeat(2000)), format!(r#""\"{}""#, "[".repeat(3000))];
    let cases = Vec::from_iter(unreadable.map(|other| (other, "")).chain(readable.map(|other| (other, "7"))));
    let with_columns = |reducer: Reducer<_>| {
        let reducer = reducer.column("n", ColumnType::Integer).column_from("whole", ".", ColumnType::Jsonb);
        reducer.index("n").index("whole")
    };
    let reducers = || {
        let models = cases.iter().map(|(other, _)| format!(r#"{{"n": 7, "other": {other}}}"#));
        models.enumerate().map(|(n, model)| storing(&format!("r{n}"), model))
    };
    let scalar = with_columns(storing("scalar", "7".to_owned()));
    let log = fold_and_log(&world, reducers().map(with_columns).chain([scalar]).collect()).await;

    // This index is built over the models that are already stored.
    let with_more = reducers().map(|one| with_columns(one).column("other", ColumnType::Text).index("other"));
    with_more.fold(world.builder(), Builder::reducer).build().await.unwrap();
    let indexes = match ON_POSTGRES {
        true => {
            "SELECT count(*) FROM pg_index WHERE indisvalid AND indexrelid::regclass::text LIKE '%column%text%'"
        }
        false => "SELECT count(*) FROM sqlite_master WHERE name GLOB 'ensue__column_*_text'",
    };
    until(cases.len() as i64, async || world.number(indexes).await).await;

    for (n, (_, expected)) in cases.iter().enumerate() {
        let name = format!("r{n}");
        assert_eq!(shown(&world, &name, "n", ColumnType::Integer).await, *expected, "{name}");
        assert_eq!(shown(&world, &name, "whole", ColumnType::Jsonb).await.is_empty(), expected.is_empty());
        assert_eq!(warnings(&log, &name, "n"), usize::from(expected.is_empty()), "{name}");
    }
    assert_eq!(shown(&world, "scalar", "n", ColumnType::Integer).await, "");
    assert_eq!(shown(&world, "scalar", "whole", ColumnType::Jsonb).await, "7");
}

async fn only_an_indexed_text_has_a_limit_on_its_length(world: World) {
    // Random letters cannot be compressed to fit an index.
    let letters = |count| String::from_iter((0..count).map(|_| fastrand::alphanumeric()));
    let (longest, over, long) = (letters(1998) + "é", letters(1999) + "é", letters(20_000));
    let model = serde_json::json!({ "longest": longest, "over": over, "long": long }).to_string();
    let mut reducer = storing("texts", model).column_from("plain", "long", ColumnType::Text);
    for name in ["longest", "over", "long"] {
        reducer = reducer.column(name, ColumnType::Text).index(name);
    }
    let log = fold_and_log(&world, vec![reducer]).await;
    for (column, expected) in [("longest", &*longest), ("over", ""), ("long", ""), ("plain", &long)] {
        assert_eq!(shown(&world, "texts", &format!("\"{column}\""), ColumnType::Text).await, expected);
        assert_eq!(warnings(&log, "texts", column), usize::from(expected.is_empty()), "{column}");
    }
}
