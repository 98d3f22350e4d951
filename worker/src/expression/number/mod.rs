//! Exact numbers: [`Decimal`] for arithmetic, and [`Numeral`] for a number of any length that is still text.

mod decimal;
mod numeral;
#[cfg(test)]
mod tests;

pub(super) use self::{
    decimal::{Decimal, MAX_DIGITS},
    numeral::Numeral,
};
