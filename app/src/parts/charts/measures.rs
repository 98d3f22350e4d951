//! What each chart measures.

use ensue_model::Activity;

use super::axes::Unit;

pub(super) struct Measure {
    pub(super) id: &'static str,
    pub(super) title: &'static str,
    pub(super) unit: Unit,
    /// Whether the values add up over time. They are then drawn as bars, and headed by their sum. Any others are drawn as
    /// lines, and headed by the latest.
    pub(super) is_sum: bool,
    pub(super) series: &'static [Series],
}

pub(super) struct Series {
    /// What a value is, in the words that follow it.
    pub(super) label: &'static str,
    pub(super) read: fn(&Activity) -> Option<u64>,
}

pub(super) static MEASURES: [Measure; 5] = [
    Measure {
        id: "done",
        title: "Events finished",
        unit: Unit::Count,
        is_sum: true,
        series: &[Series { label: "finished", read: |stretch| Some(stretch.done) }],
    },
    Measure {
        id: "failures",
        title: "Failed attempts",
        unit: Unit::Count,
        is_sum: true,
        series: &[Series { label: "failed", read: |stretch| Some(stretch.failures) }],
    },
    Measure {
        id: "backlog",
        title: "Backlog",
        unit: Unit::Count,
        is_sum: false,
        series: &[Series { label: "unfinished at most", read: |stretch| stretch.backlog }],
    },
    Measure {
        id: "lag",
        title: "Lag",
        unit: Unit::Micros,
        is_sum: false,
        series: &[Series { label: "behind at most", read: |stretch| stretch.lag_micros }],
    },
    Measure {
        id: "run-time",
        title: "Run time",
        unit: Unit::Micros,
        is_sum: false,
        series: &[
            Series { label: "median", read: |stretch| stretch.median_run_micros },
            Series { label: "99th percentile", read: |stretch| stretch.p99_run_micros },
        ],
    },
];
