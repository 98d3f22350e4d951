//! Decimal arithmetic that returns `None` for a result that does not fit. `rust_decimal` would round such a result.

use std::{cmp::Ordering, fmt};

/// The most digits that a number may have, and the most places after its point. All such numbers fit in an `i128`.
pub(crate) const MAX_DIGITS: u32 = 38;
/// A quotient is rounded at this many places, unless the dividend has more.
const QUOTIENT_PLACES: u32 = 12;
const UNITS_LIMIT: u128 = 10u128.pow(MAX_DIGITS);

/// The number `units / 10^places`. It keeps zeros at its end, so that `3 * 0.10` is `0.30`.
///
/// The text that it displays reads back as the same units and places. A model relies on this to behave alike before and
/// after it has been stored.
#[derive(Debug, Clone, Copy)]
// An `i128` is aligned to 16 bytes, which would make each field of a model a third larger.
#[repr(Rust, packed(8))]
pub(crate) struct Decimal {
    units: i128,
    places: u32,
}

impl Decimal {
    pub(crate) const ZERO: Self = Self { units: 0, places: 0 };

    pub(super) fn new(units: i128, places: u32) -> Option<Self> {
        (units.unsigned_abs() < UNITS_LIMIT && places <= MAX_DIGITS).then_some(Self { units, places })
    }

    pub(crate) fn whole(number: i64) -> Self {
        Self { units: number.into(), places: 0 }
    }

    /// Returns the number as an integer, if it has no fraction and fits.
    pub(crate) fn to_whole(self) -> Option<i64> {
        let Self { units, places } = self.trimmed();
        i64::try_from(units).ok().filter(|_| places == 0)
    }

    pub(crate) fn is_zero(self) -> bool {
        self.units == 0
    }

    pub(crate) fn negated(self) -> Self {
        Self { units: -self.units, ..self }
    }

    pub(crate) fn abs(self) -> Self {
        Self { units: self.units.abs(), ..self }
    }

    pub(crate) fn truncated(self) -> Self {
        Self { units: self.units / 10i128.pow(self.places), places: 0 }
    }

    pub(crate) fn plus(self, other: Self) -> Option<Self> {
        self.exactly(other, |one, other| {
            let (one, other, places) = one.aligned(other)?;
            Some((one.checked_add(other)?, places))
        })
    }

    pub(crate) fn times(self, other: Self) -> Option<Self> {
        self.exactly(other, |one, other| {
            Some((one.units.checked_mul(other.units)?, one.places + other.places))
        })
    }

    /// Divides, and rounds down to a whole number.
    pub(crate) fn floor_divided(self, divisor: Self) -> Option<Self> {
        self.exactly(divisor, |one, other| {
            let (one, other, _) = one.aligned(other)?;
            Some(((one * other.signum()).checked_div_euclid(other.abs())?, 0))
        })
    }

    /// Returns what [`Self::floor_divided`] leaves over, which has the sign of the divisor.
    pub(crate) fn remainder(self, divisor: Self) -> Option<Self> {
        self.exactly(divisor, |one, other| {
            let (one, other, places) = one.aligned(other)?;
            Some(((one * other.signum()).checked_rem_euclid(other.abs())? * other.signum(), places))
        })
    }

    /// Divides by long division. A quotient that does not end within its places is rounded there, half to even.
    pub(crate) fn divided(self, other: Self) -> Option<Self> {
        let (dividend, divisor) = (self.units.unsigned_abs(), other.units.unsigned_abs());
        let (mut quotient, mut rest) = (dividend.checked_div(divisor)?, dividend % divisor);
        let mut places = i64::from(self.places) - i64::from(other.places);
        while places < 0 || (rest != 0 && places < QUOTIENT_PLACES.max(self.places).into()) {
            let digit;
            (digit, rest) = next_digit(rest, divisor);
            quotient = quotient.checked_mul(10)?.checked_add(digit)?;
            places += 1;
        }
        let rounds_up = rest * 2 > divisor || (rest * 2 == divisor && quotient % 2 == 1);
        let units = i128::try_from(quotient).ok()?.checked_add(rounds_up.into())?;
        Self::new(units * self.units.signum() * other.units.signum(), places as u32)
    }

    /// Returns the number with exactly this many places. A half is rounded away from zero.
    pub(crate) fn rounded(self, places: u32) -> Option<Self> {
        let Some(dropped) = self.places.checked_sub(places) else {
            return Self::new(self.units_at(places)?, places);
        };
        let step = 10i128.pow(dropped);
        Self::new((self.units.abs() + step / 2) / step * self.units.signum(), places)
    }

    /// Compares two numbers, unless their sizes are too far apart to give them the same places.
    pub(crate) fn compare(self, other: Self) -> Option<Ordering> {
        self.aligned(other).map(|(one, other, _)| one.cmp(&other))
    }

    /// Returns the length of the text that the number displays, without making that text.
    pub(crate) fn text_bytes(self) -> usize {
        let size = self.units.unsigned_abs();
        let log = u64::try_from(size).map_or_else(|_| size.checked_ilog10(), u64::checked_ilog10);
        let digits = log.unwrap_or(0).max(self.places) as usize + 1;
        digits + usize::from(self.units < 0) + usize::from(self.places > 0)
    }

    /// Runs an operation that gives units and places. If they do not fit, it tries again without the zeros at the ends
    /// of the fractions, since those alone may be in the way.
    fn exactly(self, other: Self, operation: impl Fn(Self, Self) -> Option<(i128, u32)>) -> Option<Self> {
        operation(self, other).and_then(|(units, places)| Self::new(units, places)).or_else(|| {
            let (units, places) = operation(self.trimmed(), other.trimmed())?;
            let Self { units, places } = Self { units, places }.trimmed();
            Self::new(units, places)
        })
    }

    fn trimmed(mut self) -> Self {
        while self.places > 0 && self.units % 10 == 0 {
            self = Self { units: self.units / 10, places: self.places - 1 };
        }
        self
    }

    fn aligned(self, other: Self) -> Option<(i128, i128, u32)> {
        let places = self.places.max(other.places);
        Some((self.units_at(places)?, other.units_at(places)?, places))
    }

    fn units_at(self, places: u32) -> Option<i128> {
        match places - self.places {
            0 => Some(self.units),
            more => self.units.checked_mul(10i128.checked_pow(more)?),
        }
    }
}

/// Returns the quotient and the remainder of `rest * 10 / divisor`. It adds ten times, since the product can overflow.
fn next_digit(rest: u128, divisor: u128) -> (u128, u128) {
    (0..10).fold((0, 0), |(digit, sum), _| match sum + rest {
        sum if sum >= divisor => (digit + 1, sum - divisor),
        sum => (digit, sum),
    })
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { units, places } = *self;
        if places == 0 {
            return write!(f, "{units}");
        }
        let (sign, size, one) = (if units < 0 { "-" } else { "" }, units.unsigned_abs(), 10u128.pow(places));
        write!(f, "{sign}{}.{:0width$}", size / one, size % one, width = places as usize)
    }
}
