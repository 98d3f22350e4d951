use fastrand::Rng;

use super::{
    convert::MAX_DEPTH,
    mistakes::find_mistake,
    scan::MAX_NESTED_BRACKETS,
    tree::{FUNCTIONS, TESTS, VARIABLES},
    *,
};
use crate::expression::{EventValues, Expression, FieldPath, tests::event};

const ALL: Variables = Variables::EventAndModel;

/// Definitions are stored in this spelling. If this test has to change, every stored projection looks edited.
#[test]
fn the_canonical_spelling_is_fixed() {
    for (source, expected) in [
        ("( data.a*data [\"b\"] )+(1_000.50)\n", "data.a * data.b + 1000.50"),
        ("(1 + 2) * 3 - (4 - 5) / 6 // 7 % 1E3", "(1 + 2) * 3 - (4 - 5) / 6 // 7 % 1E3"),
        ("data['first name'].0['x']['1a']", "data['first name'][0].x['1a']"),
        (r#""it's" ~ "\\\n\t\x00é""#, r"'it\'s' ~ '\\\n\t\u0000é'"),
        ("subject in (null,True,None,0x10)", "stream in [none, true, none, 16]"),
        ("not (id in []) or not data.a is null", "id not in [] or data.a is not none"),
        ("not id==type and (true or not false)", "not (id == type) and (true or not false)"),
        ("[1!=2,1<2,1<=2,1>2,1>=2]", "[1 != 2, 1 < 2, 1 <= 2, 1 > 2, 1 >= 2]"),
        ("(-model.a)|round()|round( 2 )", "-model.a | round | round(2)"),
        ("-(data.a|abs)", "-(data.a | abs)"),
        (
            "(id is defined) if (1>2) else (3 if true else 4)",
            "(id is defined) if 1 > 2 else 3 if true else 4",
        ),
        ("type is startingwith \"a\"", "type is startingwith('a')"),
        ("{\"a\":id[ 1 : ],'b':attribute(\"x\")[:-1]}", "{'a': id[1:], 'b': attribute('x')[:-1]}"),
    ] {
        assert_eq!(Expression::parse(source, ALL).unwrap().to_string(), expected);
    }
    for (source, expected) in [
        (" total ", "total"),
        ("[\"address\"] . city", "address.city"),
        ("products[ data['product'] ].units", "products[data.product].units"),
        (" [\"first name\"]", "['first name']"),
        ("items.0", "items[0]"),
        ("2020.none", "[2020].none"),
        ("[time|day]", "[time | day]"),
        ("true.in", "true.in"),
    ] {
        for source in [source, expected] {
            assert_eq!(FieldPath::parse(source, ALL).unwrap().to_string(), expected);
        }
    }
}

#[test]
fn a_mistake_has_its_place_and_advice() {
    for (source, offset, advice) in [
        (" ", 0, "is empty"),
        ("{{ data.a }}", 0, "without `{{`"),
        ("'é' = 1", 4, "write `==`"),
        ("true && true", 5, "write `and`"),
        ("true || true", 5, "write `or`"),
        ("!true", 0, "write `not`"),
        ("type == “a”", 8, "straight quotes"),
        ("1\u{a0}+ 1", 1, "U+00A0"),
        ("type == 'a", 8, "no closing quote"),
        (r"'\u12'", 0, "escape"),
        ("data.größe", 7, "brackets and quotes"),
        ("id in ['a' 'b']", 7, "put `,` or `~`"),
        ("1 + ", 4, "end of input"),
        ("1 2", 2, "unexpected"),
        ("1 + dta.total", 4, "did you mean `data`"),
        ("total", 0, "`data.total`"),
        ("tenant", 0, "`attribute('tenant')`"),
        ("NULL", 0, "did you mean `null`"),
        ("model.total", 0, "cannot be read here"),
        ("id | uper", 5, "did you mean `x | upper`"),
        ("id | tojson", 5, "choose from default, coalesce"),
        ("id is defnied", 6, "did you mean `x is defined`"),
        ("id | startswith('a')", 5, "`x is startingwith(…)`"),
        ("lower(id)", 0, "like `x | lower`"),
        ("id.startswith('a')", 2, "`x is startingwith(…)`"),
        ("id | default(0, true)", 5, "`coalesce`"),
        ("id | replace('a')", 5, "takes two arguments"),
        ("time | day('Europe/Berln')", 11, "did you mean `Europe/Berlin`"),
        ("attribute('Tenant')", 0, "only a-z"),
        ("attribute('time')", 0, "by itself"),
        ("attribute(id)", 0, "one name in quotes"),
        ("-data.amount | default(0)", 15, "write `-(data.amount | default(0))`"),
        ("-data.amount | coalesce(1)", 15, "write `-(data.amount | coalesce(1))`"),
        ("-data.amount is defined", 16, "write `data.amount is defined`"),
        ("-data.amount is undefined", 16, "write `data.amount is undefined`"),
        ("-(data.a + 1) | default(0)", 16, "put `default` directly after the field"),
        ("(data.a + 1) | default(0)", 15, "put `default` directly after the field"),
        ("data.a | upper | coalesce('')", 17, "`data.a | upper` is computed before `coalesce`"),
        ("data.a[:2] is defined", 14, "put `is defined` directly after the field"),
        (
            "time > '2011-01-01'",
            0,
            "`'2011-01-01T00:00:00Z'`, or compare days with `time | day > '2011-01-01'`",
        ),
        ("'2011-01-01 09:30' <= data.at | time", 0, "`'2011-01-01' <= data.at | time | day`"),
        ("time == 'never'", 0, "`'never'` is not a full time; write one like `'2026-01-31T00:00:00Z'`"),
        ("2 ** 3", 0, "no `**`"),
        ("1 < 2 < 3", 0, "two values at a time"),
        ("1 if true", 5, "needs an `else`"),
        ("id[::2]", 5, "step"),
        ("data.codes[007]", 11, "in quotes"),
        ("{a: 1}", 1, "in quotes"),
        ("{'a': 1, 'a': 2}", 9, "twice"),
    ] {
        let error = Expression::parse(source, Variables::Event).unwrap_err();
        assert!(error.offset == offset && error.cause.contains(advice), "{source}: {error}");
    }
    for (source, expected) in [
        ("products[dta.id]", "did you mean `data`, or `data.dta`? (character 10)"),
        ("[model.id]", "only the event (character 2)"),
        ("first name", "`['first name']` (character 7)"),
        ("first-name", "`['first name']` (character 1)"),
        ("items[1:]", "`['first name']` (character 1)"),
        ("", "`['first name']` (character 1)"),
    ] {
        let error = FieldPath::parse(source, Variables::Event).unwrap_err().to_string();
        assert!(error.ends_with(expected), "{source}: {error}");
    }
}

/// The stack is half of what a thread usually has, and a debug build uses more of it than a release build.
#[test]
fn no_length_or_depth_overflows_the_stack() {
    let run = || {
        let event = event("{}");
        for (before, core, after) in [
            ("(", "1", ")"),
            ("[", "1", "]"),
            ("{'a':", "1", "}"),
            ("data[", "1", "]"),
            ("1|round(", "1", ")"),
            ("-", "1", ""),
            ("not ", "true", ""),
            ("1 if false else ", "1", ""),
            ("", "1", "+1"),
            ("", "1", "|abs"),
            ("", "data", ".a"),
        ] {
            let nested = |count| before.repeat(count) + core + &after.repeat(count);
            let most = if before.is_empty() { MAX_DEPTH - 1 } else { MAX_NESTED_BRACKETS };
            let expression = Expression::parse(&nested(most), ALL).unwrap();
            _ = expression.json(&EventValues::new(&event));
            for count in [MAX_DEPTH, 200, 249, 499, 999, 100_000] {
                assert!(Expression::parse(&nested(count), ALL).is_err(), "{}", nested(2));
                assert!(FieldPath::parse(&format!("a[{}]", nested(count)), ALL).is_err(), "{}", nested(2));
            }
        }
        assert!(
            Expression::parse(
                &("[".repeat(MAX_NESTED_BRACKETS) + &"-".repeat(200) + &"1 if 1 else ".repeat(190)),
                ALL
            )
            .is_err()
        );
        assert!(FieldPath::parse(&["a"; MAX_DEPTH + 1].join("."), ALL).is_err());
    };
    std::thread::Builder::new().stack_size(1024 * 1024).spawn(run).unwrap().join().unwrap();
}

#[test]
fn a_source_is_refused_if_its_canonical_spelling_would_be() {
    let error = Expression::parse(&format!("'{}'", "\u{1}".repeat(1000)), ALL).unwrap_err();
    assert!(error.cause.contains("standard spelling"), "{error}");
}

#[test]
fn every_tree_reads_back_from_its_spelling() {
    let (mut random, event) = (Rng::with_seed(1), event(r#"{"a": [1, {"in": "2.50"}], "": null}"#));
    for _ in 0..5000 {
        let term = random_term(&mut random, 4);
        let spelling = term.to_string();
        let read = Expression::parse(&spelling, ALL).unwrap_or_else(|error| panic!("{spelling}: {error}"));
        assert_eq!(read.term, term, "{spelling}");
        assert_eq!(read.reads_model(), spelling.contains("model"), "{spelling}");
        if let Ok(json) = read.json(&EventValues::new(&event)) {
            assert!(serde_json::from_str::<serde::de::IgnoredAny>(&json).is_ok(), "{spelling}: {json}");
        }
    }
}

#[test]
fn any_source_is_refused_or_has_a_stable_spelling() {
    let pieces =
        "data . a 0 1.5 e _ 0x ' \" \\ 'é' [ ] ( ) { } : , | - ~ * == not in is if else none abs \n \u{a0}";
    let (pieces, mut random) = (Vec::from_iter(pieces.split(' ').chain([" "; 6])), Rng::with_seed(2));
    for _ in 0..30_000 {
        let source = String::from_iter((0..random.usize(1..8)).map(|_| *random.choice(&pieces).unwrap()));
        match parse_expression(&source, ALL) {
            Ok(term) => assert_eq!(parse_expression(&term.to_string(), ALL).unwrap(), term, "{source}"),
            Err(error) => assert!(error.offset <= source.chars().count(), "{source}"),
        }
        match FieldPath::parse(&source, ALL) {
            Ok(path) => assert_eq!(parse_path(&path.to_string(), ALL).ok(), parse_path(&source, ALL).ok()),
            Err(error) => assert!(error.offset <= source.chars().count(), "{source}"),
        }
    }
}

fn random_term(random: &mut Rng, depth: usize) -> Term {
    use BinaryOperator::*;
    const OPERATORS: [BinaryOperator; 16] = [
        Or,
        And,
        Equal,
        NotEqual,
        Less,
        LessOrEqual,
        Greater,
        GreaterOrEqual,
        In,
        Add,
        Subtract,
        Join,
        Multiply,
        Divide,
        FloorDivide,
        Remainder,
    ];
    const TEXTS: [&str; 8] = ["", "a", "in", "e5", "1", "é\u{a0}", "'\"\\n", "\0\r\n}}"];

    let inner = |random: &mut Rng| Box::new(random_term(random, depth - 1));
    let term = match random.u8(..if depth == 0 { 6 } else { 20 }) {
        0 => Term::Null,
        1 => Term::Boolean(random.bool()),
        2 => Term::Number(random.choice(["0", "1", "2.50", "1e-3", "9e37"]).unwrap().to_owned()),
        3 => Term::Text(random.choice(TEXTS).unwrap().to_owned()),
        4 => Term::Variable(random.choice(VARIABLES).unwrap().1),
        5 => Term::Attribute("tenant".to_owned()),
        6 => Term::List((0..random.u8(..3)).map(|_| *inner(random)).collect()),
        7 => Term::Object(
            TEXTS[..random.usize(..3)].iter().map(|name| (name.to_string(), *inner(random))).collect(),
        ),
        8 | 9 => Term::Child { parent: inner(random), subscript: inner(random) },
        10 => {
            let [start, stop] = [(); 2].map(|()| random.bool().then(|| inner(random)));
            Term::Slice { subject: inner(random), start, stop }
        }
        11 => Term::Not(inner(random)),
        12 => Term::Negate(inner(random)),
        13 => Term::If { condition: inner(random), then: inner(random), otherwise: inner(random) },
        kind @ (14 | 15) => {
            let function = random.choice(if kind == 14 { FUNCTIONS } else { TESTS }).unwrap().1;
            let argument = |random: &mut Rng| match function.takes_zone() {
                true => Term::Text("Europe/London".to_owned()),
                false => *inner(random),
            };
            let arguments = (0..random.usize(function.arity())).map(|_| argument(random)).collect();
            Term::Call { function, subject: inner(random), arguments }
        }
        _ => Term::Binary {
            operator: random.choice(OPERATORS).unwrap(),
            left: inner(random),
            right: inner(random),
        },
    };
    // The parser refuses a term with a mistake, so its spelling is never stored.
    if find_mistake(&term).is_some() { random_term(random, depth) } else { term }
}
