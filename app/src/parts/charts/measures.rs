//! What each chart measures.

use ensue_model::Activity;

use super::axes::Unit;

pub(super) struct Measure {
    pub(super) id: &'static str,
    pub(super) title: &'static str,
    pub(super) unit: Unit,
    pub(super) headline: Headline,
    pub(super) series: &'static [Series],
}

/// The figure that stands above a chart, which is of its first series.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Headline {
    /// The values add up over time, and are drawn as bars. Any others are drawn as lines.
    Sum,
    Peak,
    Latest,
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
        headline: Headline::Sum,
        series: &[Series { label: "finished", read: |stretch| Some(stretch.done) }],
    },
    Measure {
        id: "failures",
        title: "Failed attempts",
        unit: Unit::Count,
        headline: Headline::Sum,
        series: &[Series { label: "failed", read: |stretch| Some(stretch.failures) }],
    },
    Measure {
        id: "backlog",
        title: "Peak backlog",
        unit: Unit::Count,
        headline: Headline::Peak,
        series: &[Series { label: "unfinished at most", read: |stretch| stretch.backlog }],
    },
    Measure {
        id: "lag",
        title: "Peak lag",
        unit: Unit::Micros,
        headline: Headline::Peak,
        series: &[Series { label: "behind at most", read: |stretch| stretch.lag_micros }],
    },
    Measure {
        id: "run-time",
        title: "Latest run time",
        unit: Unit::Micros,
        headline: Headline::Latest,
        series: &[
            Series { label: "median", read: |stretch| stretch.median_run_micros },
            Series { label: "99th percentile", read: |stretch| stretch.p99_run_micros },
        ],
    },
];
