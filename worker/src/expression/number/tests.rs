use super::*;
use crate::expression::tests::check;

#[test]
fn arithmetic_is_exact() {
    check(&[
        ("data.quantity * data.price", "0.30"),
        ("[0.1 + 0.2, 1 - '1.50', -data.price, -0.0]", "[0.3,-0.50,-0.10,0.0]"),
        (
            "[data.tiny * 1, 1e3 + 0, '1E+2' * 1, '0E-8' * 1, '007' | number]",
            "[0.0015,1000,100,0.00000000,7]",
        ),
        ("18446744073709551615 + 1", "18446744073709551616"),
        ("-9223372036854775808 * 9223372036854775807", "-85070591730234615856620279821087277056"),
        ("[1_000.50, 0xff, 0.1000000000000000000001]", "[1000.50,255,0.1000000000000000000001]"),
        ("1.000000000000000000000 * 2.500000000000000000000", "2.5"),
        ("[7 // 2, -7 // 2, 7 // -2, 7.5 // 0.2]", "[3,-4,-4,37]"),
        ("[7 % 2, -7 % 2, 7 % -2, 7.5 % 0.2]", "[1,1,-1,0.1]"),
        ("[-2.7 | int, '2.7' | int, -2.70 | abs]", "[-2,2,2.70]"),
    ]);
}

#[test]
fn division_and_round_round_as_the_manual_says() {
    check(&[
        ("[10.00 / 4, 1 / 8, 6 / 0.02, 0 / 5]", "[2.50,0.125,300,0]"),
        ("[1 / 3, -2 / 3]", "[0.333333333333,-0.666666666667]"),
        ("[1e-12 / 2, 3e-12 / 2, 5e-12 / 2]", "[0.000000000000,0.000000000002,0.000000000002]"),
        ("4e-18 / 2", "0.000000000000000002"),
        ("8e37 / 9e37", "0.888888888889"),
        (
            "[2.5 | round, -2.5 | round, 2.345 | round(2), 2.344 | round(2), 2 | round(2)]",
            "[3,-3,2.35,2.34,2.00]",
        ),
    ]);
}

#[test]
fn a_result_that_does_not_fit_fails() {
    for source in ["9e37 + 1e37", "1e19 * 1e19", "1e-20 * 1e-19", "1e37 + 0.1", "1e37 / 3", "1e37 | round(1)"]
    {
        check(&[(source, &format!("`{source}` has too many digits for exact arithmetic"))]);
    }
    check(&[
        ("data.big + 0", "`data.big` has too many digits for exact arithmetic"),
        ("1e-39 + 0", "`1e-39` has too many digits for exact arithmetic"),
        ("1e2000000000 + 0", "`1e2000000000` has too many digits for exact arithmetic"),
        ("1 / 0.0", "`1 / 0.0` divides by zero"),
        ("1 // 0", "`1 // 0` divides by zero"),
        ("1 % 0", "`1 % 0` divides by zero"),
        ("1 | round(39)", "`39` is not between 0 and 38"),
    ]);
}

#[test]
fn only_a_plain_decimal_is_a_numeral() {
    for text in ["", "-", "+1", " 1", "1 ", "1.", ".5", "1,5", "1e", "1e1.5", "0x10", "NaN", "١"] {
        assert!(Numeral::parse(text).is_none(), "{text}");
    }
}

#[test]
fn a_decimal_reads_back_from_its_text_and_orders_like_it() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut decimal = || {
        let limit = 10i128.pow(random.u32(0..=MAX_DIGITS));
        Decimal::new(random.i128(1 - limit..limit), random.u32(0..=MAX_DIGITS)).unwrap()
    };
    for _ in 0..5000 {
        let (one, other) = (decimal(), decimal());
        let (text, other_text) = (one.to_string(), other.to_string());
        let numeral = Numeral::parse(&text).unwrap();
        assert_eq!(format!("{:?}", numeral.to_decimal().unwrap()), format!("{one:?}"));
        assert_eq!(one.text_bytes(), text.len(), "{text}");
        if let Some(order) = one.compare(other) {
            assert_eq!(numeral.compare(Numeral::parse(&other_text).unwrap()), order, "{text} {other_text}");
        }
    }
}
