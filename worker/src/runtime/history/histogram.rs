//! A histogram of run times, with twenty buckets for each factor of ten.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

/// The upper limits of the buckets within a factor of ten, in hundredths. They are the preferred numbers of ISO 3, which
/// include the round limits that Prometheus is given. Buckets are stored by their index, so these can never change.
const STEPS: [u64; 20] =
    [100, 112, 125, 140, 160, 180, 200, 224, 250, 280, 315, 355, 400, 450, 500, 560, 630, 710, 800, 900];

/// The buckets go from a microsecond to about a day. The last also has whatever took longer.
const BUCKETS: usize = 11 * STEPS.len();

/// Each bucket's upper limit, in nanoseconds.
const LIMITS: [u64; BUCKETS] = {
    let (mut limits, mut index) = ([0; BUCKETS], 0);
    while index < BUCKETS {
        limits[index] = STEPS[index % STEPS.len()] * 10_u64.pow(1 + (index / STEPS.len()) as u32);
        index += 1;
    }
    limits
};

/// The form that a lane counts in, which takes no allocation for a run.
#[derive(Clone)]
pub(super) struct DenseHistogram {
    counts: [u64; BUCKETS],
    time: Duration,
}

/// The form that is stored and merged.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Histogram {
    counts: BTreeMap<u8, u64>,
    pub(crate) micros: u64,
}

impl Default for DenseHistogram {
    fn default() -> Self {
        Self { counts: [0; BUCKETS], time: Duration::ZERO }
    }
}

impl DenseHistogram {
    pub(super) fn add(&mut self, took: Duration) {
        let nanos = took.as_nanos() as u64;
        self.counts[LIMITS.partition_point(|limit| *limit < nanos).min(BUCKETS - 1)] += 1;
        self.time += took;
    }
}

impl From<&DenseHistogram> for Histogram {
    fn from(dense: &DenseHistogram) -> Self {
        let counts = (0..=u8::MAX).zip(dense.counts).filter(|(_, count)| *count > 0).collect();
        Self { counts, micros: dense.time.as_micros() as u64 }
    }
}

impl Histogram {
    pub(super) fn merge(&mut self, other: &Self) {
        other.counts.iter().for_each(|(bucket, count)| *self.counts.entry(*bucket).or_default() += count);
        self.micros += other.micros;
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.counts.is_empty()
    }

    pub(crate) fn runs(&self) -> u64 {
        self.counts.values().sum()
    }

    /// Returns how many runs took no longer than a time, which should be one of the buckets' limits.
    pub(crate) fn within(&self, micros: u64) -> u64 {
        let is_within =
            |bucket: u8| LIMITS.get(usize::from(bucket)).is_some_and(|limit| *limit <= micros * 1000);
        self.counts.iter().filter(|(bucket, _)| is_within(**bucket)).map(|(_, count)| count).sum()
    }

    /// Returns the middle of the bucket that has this percentile, in microseconds.
    pub(crate) fn percentile(&self, percent: u64) -> Option<u64> {
        let (rank, mut seen) = ((self.runs() * percent).div_ceil(100), 0);
        let (&bucket, _) = self.counts.iter().find(|(_, count)| {
            seen += **count;
            seen >= rank
        })?;
        let limit = |bucket: u8| LIMITS.get(usize::from(bucket));
        Some((limit(bucket.saturating_sub(1))? + limit(bucket)? + 1000) / 2000)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(micros: impl IntoIterator<Item = u64>) -> Histogram {
        let mut dense = DenseHistogram::default();
        micros.into_iter().for_each(|micros| dense.add(Duration::from_micros(micros)));
        Histogram::from(&dense)
    }

    #[test]
    fn a_percentile_is_within_seven_percent() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let most = 10_u64.pow(random.u32(3..10));
            let mut times = Vec::from_iter(std::iter::repeat_with(|| random.u64(100..most)).take(300));
            let mut histogram = of(times[..100].iter().copied());
            histogram.merge(&of(times[100..].iter().copied()));
            times.sort_unstable();
            for (percent, exact) in [(50, times[149]), (99, times[296])] {
                let estimate = histogram.percentile(percent).unwrap();
                assert!(estimate.abs_diff(exact) * 100 <= exact * 7 + 100, "{estimate} for {exact}");
            }
        }
    }

    #[test]
    fn counts_within_round_limits_are_exact() {
        let histogram = of([0, 999, 1000, 1001, 2500, 2501, u64::from(u32::MAX) * 1000]);
        assert_eq!([1000, 2500, 5000].map(|limit| histogram.within(limit)), [3, 5, 6]);
        assert_eq!((histogram.runs(), Histogram::default().percentile(50)), (7, None));
    }
}
