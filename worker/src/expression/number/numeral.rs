//! Reads and compares numbers as they are spelled.

use std::{cmp::Ordering, iter};

use super::{Decimal, MAX_DIGITS};

/// The most digits that always fit in an `i64`.
const SHORT_DIGITS: usize = 18;

/// A number's text, split into its parts. It follows JSON's grammar, except that it may have leading zeros.
#[derive(Clone, Copy)]
pub(crate) struct Numeral<'a> {
    is_negative: bool,
    whole: &'a [u8],
    fraction: &'a [u8],
    exponent: i32,
}

impl<'a> Numeral<'a> {
    pub(crate) fn parse(text: &'a str) -> Option<Self> {
        let unsigned = text.strip_prefix('-');
        let (whole, rest) = split_digits(unsigned.unwrap_or(text))?;
        let (fraction, rest) = rest.strip_prefix('.').map_or(Some((&[][..], rest)), split_digits)?;
        let exponent = if rest.is_empty() { 0 } else { rest.strip_prefix(['e', 'E'])?.parse().ok()? };
        Some(Self { is_negative: unsigned.is_some(), whole, fraction, exponent })
    }

    /// Returns whether JSON allows this spelling of the number.
    pub(crate) fn is_json(self) -> bool {
        !matches!(self.whole, [b'0', _, ..])
    }

    /// Returns the same number as a decimal, if it fits. Zeros at the end of the fraction are kept while there is room.
    pub(crate) fn to_decimal(self) -> Option<Decimal> {
        let (sign, count) = (if self.is_negative { -1 } else { 1 }, self.whole.len() + self.fraction.len());
        if self.exponent == 0 && count <= SHORT_DIGITS {
            let units = self.digits().fold(0, |units, digit| units * 10 + i64::from(digit));
            return Decimal::new(sign * i128::from(units), self.fraction.len() as u32);
        }
        let (most, places) = (i64::from(MAX_DIGITS), self.fraction.len() as i64 - i64::from(self.exponent));
        let significant = (count - self.leading_zeros()) as i64;
        if significant == 0 {
            return Decimal::new(0, places.clamp(0, most) as u32);
        }
        let excess = (significant.max(places) - most).clamp(0, places.max(0));
        let kept = count.checked_sub(excess as usize)?;
        if self.digits().skip(kept).any(|digit| digit != 0) {
            return None;
        }
        let mut digits = self.digits().take(kept);
        let units =
            digits.try_fold(0i128, |units, digit| units.checked_mul(10)?.checked_add(digit.into()))?;
        let units = units.checked_mul(10i128.checked_pow(u32::try_from((-places).max(0)).ok()?)?)?;
        Decimal::new(sign * units, u32::try_from((places - excess).max(0)).ok()?)
    }

    pub(crate) fn compare(self, other: Self) -> Ordering {
        let (sign, other_sign) = (self.sign(), other.sign());
        if sign != other_sign || sign == 0 {
            return sign.cmp(&other_sign);
        }
        let length = self.digits().count().max(other.digits().count());
        let padded = |of: Self| of.digits().skip(of.leading_zeros()).chain(iter::repeat(0)).take(length);
        let order = self.magnitude().cmp(&other.magnitude()).then_with(|| padded(self).cmp(padded(other)));
        if self.is_negative { order.reverse() } else { order }
    }

    fn digits(self) -> impl Iterator<Item = u8> {
        self.whole.iter().chain(self.fraction).map(|digit| digit - b'0')
    }

    fn leading_zeros(self) -> usize {
        self.digits().take_while(|digit| *digit == 0).count()
    }

    fn sign(self) -> i8 {
        i8::from(self.digits().any(|digit| digit != 0)) * if self.is_negative { -1 } else { 1 }
    }

    /// Returns how far before the decimal point the first digit that is not zero stands.
    fn magnitude(self) -> i64 {
        self.whole.len() as i64 - self.leading_zeros() as i64 + i64::from(self.exponent)
    }
}

/// Splits a text after the digits that it starts with, if it starts with any.
fn split_digits(text: &str) -> Option<(&[u8], &str)> {
    let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    (!digits.is_empty()).then_some((digits.as_bytes(), rest))
}
