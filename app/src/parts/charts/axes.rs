//! The scales of a chart's axes, and their labels.

use chrono::{DateTime, Utc};
use ensue_model::Period;

use crate::{format, local_time};

#[derive(Clone, Copy)]
pub(super) enum Unit {
    Count,
    Micros,
}

/// The units of time on an axis, each with its length in microseconds.
const TIME_UNITS: [(u64, &str); 6] = [
    (1, "µs"),
    (1000, "ms"),
    (1_000_000, "s"),
    (60_000_000, "min"),
    (3_600_000_000, "h"),
    (86_400_000_000, "d"),
];

impl Unit {
    pub(super) fn text(self, value: u64) -> String {
        match self {
            Self::Micros if value > 0 => format::duration(value),
            _ => format::count(value),
        }
    }

    /// Returns the top of a scale that has room for this value, and the labels of its top and its middle.
    pub(super) fn scale(self, highest: u64) -> (u64, [String; 2]) {
        let (size, unit) = match self {
            Self::Count => [(1_000_000, "M"), (1000, "k")]
                .into_iter()
                .find(|(size, _)| highest > *size)
                .unwrap_or((1, "")),
            Self::Micros if highest == 0 => TIME_UNITS[2],
            Self::Micros => {
                TIME_UNITS.into_iter().rfind(|(size, _)| highest > *size).unwrap_or(TIME_UNITS[0])
            }
        };
        let top = round_up(highest.div_ceil(size));
        let gap = if matches!(self, Self::Micros) { " " } else { "" };
        (top.saturating_mul(size), [top, top / 2].map(|value| format!("{}{gap}{unit}", format::count(value))))
    }
}

/// Returns the highest value that a scale must have room for. One or two that are ten times as high
/// as all the rest go off the scale, since a burst would otherwise flatten the rest of the chart.
pub(super) fn highest(mut values: Vec<u64>) -> u64 {
    const FEWEST_OTHERS: usize = 3;
    values.retain(|value| *value > 0);
    values.sort_unstable_by(|one, other| other.cmp(one));
    let is_past_burst =
        |index: &usize| values.len() >= index + FEWEST_OTHERS && values[index - 1] / 10 >= values[*index];
    values.get([2, 1].into_iter().find(is_past_burst).unwrap_or(0)).copied().unwrap_or(0)
}

/// Returns the first of 2, 4, 6, 10, 20, 40 and so on that is at least `highest`. Each has a round half.
fn round_up(highest: u64) -> u64 {
    let mut steps = (0..18).flat_map(|power| [2, 4, 6, 10].map(|step| step * 10_u64.pow(power)));
    steps.find(|step| *step >= highest).unwrap_or(highest)
}

/// Returns the label of the stretch that starts at this time, if a round time falls within it.
pub(super) fn time_label(period: Period, from: DateTime<Utc>) -> Option<String> {
    let (minutes, pattern) = match period {
        Period::FiveMinutes => (1, "%H:%M"),
        Period::Hour => (15, "%H:%M"),
        Period::Day => (6 * 60, "%H:%M"),
        Period::Week => (24 * 60, "%a"),
        _ => (7 * 24 * 60, "%-d %b"),
    };
    let from = local_time::shown(from).naive_local();
    let wait = (-from.and_utc().timestamp()).rem_euclid(minutes * 60);
    (wait < period.stretch().num_seconds())
        .then(|| (from + chrono::TimeDelta::seconds(wait)).format(pattern).to_string())
}

/// Names a stretch, like `09:30:05 to 09:30:10`.
pub(super) fn stretch_name(period: Period, from: DateTime<Utc>) -> String {
    let [from, until] = [from, from + period.stretch()].map(local_time::shown);
    let (start, end) = match period {
        Period::FiveMinutes => ("%H:%M:%S", "%H:%M:%S"),
        Period::Hour | Period::Day => ("%H:%M", "%H:%M"),
        _ => ("%-d %b, %H:%M", "%H:%M"),
    };
    format!("{} to {}", from.format(start), until.format(end))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_burst_far_above_several_other_values_goes_off_the_scale() {
        let charts = [
            vec![0, 5000, 90, 80, 70],
            vec![5000, 4000, 90, 80, 70],
            vec![500, 90, 80, 70],
            vec![5000, 1, 0, 0],
            vec![],
        ];
        assert_eq!(charts.map(highest), [90, 90, 500, 5000, 0]);
    }

    #[test]
    fn a_scale_ends_on_a_round_number_with_a_round_half() {
        let labels = |unit: Unit, highest| unit.scale(highest).1.join(", ");
        assert_eq!(
            [0, 5, 21, 1001].map(|highest| labels(Unit::Count, highest)),
            ["2, 1", "6, 3", "40, 20", "2k, 1k"]
        );
        assert_eq!(
            [0, 950, 1_200_000, 200_000_000].map(|highest| labels(Unit::Micros, highest)),
            ["2 s, 1 s", "1,000 µs, 500 µs", "2 s, 1 s", "4 min, 2 min"]
        );
    }
}
