//! The figures of several rounds, and how a table shows them.

use std::fmt::{self, Display};

/// One figure for each round.
#[derive(Clone, Default)]
pub(crate) struct Spread(pub(crate) Vec<f64>);

impl Spread {
    pub(crate) fn median(&self) -> f64 {
        percentile(&self.0, 50)
    }

    /// Divides by the other figures round by round, so that a slow minute of the machine affects both sides.
    pub(crate) fn divided_by(&self, other: &Self) -> Self {
        self.0.iter().zip(&other.0).map(|(ours, theirs)| ours / theirs).collect()
    }

    pub(crate) fn times(&self, factor: f64) -> Self {
        self.0.iter().map(|figure| figure * factor).collect()
    }

    /// Returns the median with its unit, followed by the range.
    pub(crate) fn show(&self, unit: &str) -> String {
        let [least, median, most] = [0, 50, 100].map(|percent| Rounded(percentile(&self.0, percent)));
        if self.0.len() > 1 {
            format!("{median}{unit} ({least}–{most})")
        } else {
            format!("{median}{unit}")
        }
    }
}

impl FromIterator<f64> for Spread {
    fn from_iter<I: IntoIterator<Item = f64>>(figures: I) -> Self {
        Self(figures.into_iter().collect())
    }
}

/// Returns a percentile, by the nearest-rank method.
pub(crate) fn percentile(figures: &[f64], percent: usize) -> f64 {
    let mut sorted = figures.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted.get((sorted.len() * percent).div_ceil(100).saturating_sub(1)).copied().unwrap_or(f64::NAN)
}

/// A figure that is shown to two or three digits, because any further digits would be noise.
pub(crate) struct Rounded(pub(crate) f64);

impl Display for Rounded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            figure if figure < 1.0 => write!(f, "{figure:.2}"),
            figure if figure < 10.0 => write!(f, "{figure:.1}"),
            figure if figure < 999.5 => write!(f, "{figure:.0}"),
            figure => {
                let step = 10f64.powi(figure.log10() as i32 - 2);
                let digits = format!("{:.0}", (figure / step).round() * step);
                let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
                f.write_str(&groups.collect::<Vec<_>>().join(","))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spread_shows_its_median_and_its_range() {
        assert_eq!(Spread(vec![1_234_567.0, 0.456, 19_949.0]).show("/s"), "19,900/s (0.46–1,230,000)");
        assert_eq!(Spread(vec![4.24]).show(" ms"), "4.2 ms");
    }

    #[test]
    fn the_99th_percentile_of_200_is_the_third_greatest() {
        assert_eq!(percentile(&(1..=200).map(f64::from).collect::<Vec<_>>(), 99), 198.0);
    }
}
