//! Histograms of run times for `/metrics`. Their buckets come counted from the database, so they are encoded as they are.

use std::fmt;

use ensue_model::{Kind, RunTimes, Status};
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, NoLabelSet},
    metrics::MetricType,
};

#[derive(Debug)]
pub(super) struct RunHistograms(Vec<(Kind, RunTimes)>);

impl RunHistograms {
    pub(super) fn new(all: Vec<RunTimes>, status: &Status) -> Self {
        Self(all.into_iter().filter_map(|one| Some((status.observer(&one.observer)?.kind, one))).collect())
    }
}

impl Collector for RunHistograms {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let help = "How long runs on workers took. A batch is one run.";
        let mut metric =
            encoder.encode_descriptor("observer_run_duration_seconds", help, None, MetricType::Histogram)?;
        for (kind, times) in &self.0 {
            // The encoder wants each bucket's own count, and adds the bucket `+Inf` itself.
            let mut below = 0;
            let buckets = times
                .within
                .iter()
                .map(|&(micros, runs)| (micros as f64 / 1e6, runs - std::mem::replace(&mut below, runs)));
            let labels = [("observer", times.observer.as_str()), ("kind", kind.as_str())];
            let (seconds, buckets) = (times.micros as f64 / 1e6, Vec::from_iter(buckets));
            metric
                .encode_family(&labels)?
                .encode_histogram::<NoLabelSet>(seconds, times.runs, &buckets, None)?;
        }
        Ok(())
    }
}
