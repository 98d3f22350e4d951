//! Prints rows as they come, with a new heading whenever the columns change.

use crate::spread::{Rounded, Spread};

pub(super) const LIMITS: &[&str] = &["Measure", "PostgreSQL", "Target", "SQLite"];
const LIMITS_ON_BOTH: &[&str] = &["Measure", "PostgreSQL", "Target", "SQLite", "Target"];

#[derive(Default)]
pub(super) struct Table {
    columns: &'static [&'static str],
}

#[derive(Clone, Copy)]
pub(super) enum Target {
    AtLeast(f64),
    AtMost(f64),
}

impl Table {
    pub(super) fn row(&mut self, columns: &'static [&'static str], cells: &[&str]) {
        if std::mem::replace(&mut self.columns, columns) != columns {
            println!("\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
        }
        println!("| {} |", cells.join(" | "));
    }

    /// Prints a row with a figure for PostgreSQL, and one for SQLite if there is a second. The target applies to
    /// PostgreSQL.
    pub(super) fn limit(&mut self, measure: &str, figures: &[Spread], unit: &str, target: Option<Target>) {
        let [postgres, sqlite] =
            [0, 1].map(|index| figures.get(index).map(|one| one.show(unit)).unwrap_or_default());
        let target = target.zip(figures.first()).map(|(target, figures)| target.judge(figures, unit));
        self.row(LIMITS, &[measure, &postgres, &target.unwrap_or_default(), &sqlite]);
    }

    /// Prints a row like [`limit`](Self::limit), with a target that applies to each database.
    pub(super) fn limit_on_both(
        &mut self,
        measure: &str,
        figures: &[Spread],
        unit: &str,
        target: Option<Target>,
    ) {
        let [postgres, sqlite] = [0_usize, 1].map(|index| {
            let one = figures.get(index);
            let verdict = target.zip(one).map(|(target, one)| target.judge(one, unit));
            [one.map(|one| one.show(unit)).unwrap_or_default(), verdict.unwrap_or_default()]
        });
        self.row(LIMITS_ON_BOTH, &[measure, &postgres[0], &postgres[1], &sqlite[0], &sqlite[1]]);
    }
}

impl Target {
    /// Returns the text of a cell that gives the target, and says whether the median meets it.
    pub(super) fn judge(self, figures: &Spread, unit: &str) -> String {
        let (sign, limit, is_met) = match self {
            Self::AtLeast(limit) => ('≥', limit, figures.median() >= limit),
            Self::AtMost(limit) => ('≤', limit, figures.median() <= limit),
        };
        format!("{sign} {}{unit}: {}", Rounded(limit), if is_met { "met" } else { "**missed**" })
    }
}
