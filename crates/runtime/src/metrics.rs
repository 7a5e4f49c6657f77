//! The kinds of metric that `prometheus-client` lacks.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use prometheus_client::encoding::{EncodeLabelSet, EncodeMetric, LabelSetEncoder, MetricEncoder};
use prometheus_client::metrics::MetricType;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::Runtime;

const QUANTILES: [(&str, f64); 6] =
    [("0", 0.0), ("0.5", 0.5), ("0.9", 0.9), ("0.95", 0.95), ("0.99", 0.99), ("1", 1.0)];
const SUMMARY_WINDOW: Duration = Duration::from_secs(600);
/// For each set of labels. Past this, the window holds the latest.
const MAX_SAMPLES: usize = 100_000;

/// Labels that many series can share.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Labels(Arc<[(String, String)]>);

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

impl EncodeLabelSet for Labels {
    fn encode(&self, encoder: &mut LabelSetEncoder) -> fmt::Result {
        (&*self.0).encode(encoder)
    }
}

/// A family of gauges that is replaced as a whole, so that no scrape sees it half filled or with stale series.
#[derive(Clone, Debug)]
pub struct Gauges<L = Labels>(watch::Sender<Arc<[(L, f64)]>>);

impl<L: EncodeLabelSet + fmt::Debug + Clone + Send + Sync + 'static> Gauges<L> {
    pub fn register(runtime: &Runtime, name: &str, help: &str) -> Self {
        let gauges = Self(watch::Sender::default());
        runtime.register_metric(name, help, gauges.clone());
        gauges
    }

    pub fn replace(&self, series: impl IntoIterator<Item = (L, f64)>) {
        self.0.send_replace(series.into_iter().collect());
    }
}

impl<L: EncodeLabelSet> EncodeMetric for Gauges<L> {
    fn encode(&self, mut encoder: MetricEncoder) -> fmt::Result {
        let series = self.0.borrow().clone();
        series.iter().try_for_each(|(labels, value)| encoder.encode_family(labels)?.encode_gauge(value))
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Gauge
    }
}

/// Durations, with the series of a Prometheus summary. They are exposed as three untyped families.
#[derive(Clone, Debug, Default)]
pub struct Summary(watch::Sender<BTreeMap<Labels, Observations>>);

#[derive(Debug, Default)]
struct Observations {
    recent: VecDeque<(Instant, f64)>,
    sum: f64,
    count: u64,
}

impl Summary {
    pub fn register(runtime: &Runtime, name: &str, help: &str) -> Self {
        let summary = Self::default();
        for (suffix, part) in [("", Part::Quantiles), ("_sum", Part::Sum), ("_count", Part::Count)] {
            runtime.register_metric(&format!("{name}{suffix}"), help, SummaryPart(summary.clone(), part));
        }
        summary
    }

    pub fn observe(&self, labels: Labels, duration: Duration) {
        let (now, seconds) = (Instant::now(), duration.as_secs_f64());
        self.0.send_modify(|series| {
            let Observations { recent, sum, count } = series.entry(labels).or_default();
            recent.push_back((now, seconds));
            while recent.len() > MAX_SAMPLES || now - recent[0].0 >= SUMMARY_WINDOW {
                recent.pop_front();
            }
            *sum += seconds;
            *count += 1;
        });
    }

    pub fn clear(&self) {
        self.0.send_modify(BTreeMap::clear);
    }
}

impl Observations {
    /// By nearest rank. There are none while the window is empty.
    fn quantiles(&self, now: Instant) -> impl Iterator<Item = (&'static str, f64)> {
        let recent = self.recent.iter().filter(|(at, _)| now - *at < SUMMARY_WINDOW);
        let mut values: Vec<_> = recent.map(|(_, value)| *value).collect();
        values.sort_by(f64::total_cmp);
        QUANTILES.into_iter().filter_map(move |(name, share)| {
            let rank = (share * values.len() as f64).ceil() as usize;
            Some((name, *values.get(rank.saturating_sub(1))?))
        })
    }
}

#[derive(Debug)]
enum Part {
    Quantiles,
    Sum,
    Count,
}

#[derive(Debug)]
struct SummaryPart(Summary, Part);

impl EncodeMetric for SummaryPart {
    fn encode(&self, mut encoder: MetricEncoder) -> fmt::Result {
        let Self(Summary(series), part) = self;
        for (labels, seen) in series.borrow().iter() {
            match part {
                Part::Sum => encoder.encode_family(labels)?.encode_gauge(&seen.sum)?,
                Part::Count => encoder.encode_family(labels)?.encode_gauge(&(seen.count as f64))?,
                Part::Quantiles => {
                    for (quantile, value) in seen.quantiles(Instant::now()) {
                        let labels = ([("quantile", quantile)], labels.clone());
                        encoder.encode_family(&labels)?.encode_gauge(&value)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Unknown
    }
}

/// An amount of a resource as Karpenter's series give it: the label `resource_type`, and CPU in cores.
pub fn resource(name: &str, amount: i64) -> ((&'static str, String), f64) {
    let per_unit = if name == "cpu" { 1000.0 } else { 1.0 };
    (("resource_type", name.replace('-', "_")), amount as f64 / per_unit)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::Report;

    #[tokio::test(start_paused = true)]
    async fn a_summary_gives_quantiles_of_its_window_and_totals_of_all_time() {
        let (summary, report) = (Summary::default(), Report::default());
        let health = report.reset("test");
        health.register_metric("wait", "", SummaryPart(summary.clone(), Part::Quantiles));
        health.register_metric("wait_sum", "", SummaryPart(summary.clone(), Part::Sum));
        summary.observe(Labels::default(), Duration::from_secs(1000));
        tokio::time::advance(SUMMARY_WINDOW).await;
        assert!(!report.exposition().unwrap().contains("quantile"));

        (1..=10).for_each(|seconds| summary.observe(Labels::default(), Duration::from_secs(seconds)));
        let text = report.exposition().unwrap();
        assert_eq!(
            Vec::from_iter(text.lines().filter(|line| !line.starts_with('#'))),
            [
                r#"wait{quantile="0"} 1.0"#,
                r#"wait{quantile="0.5"} 5.0"#,
                r#"wait{quantile="0.9"} 9.0"#,
                r#"wait{quantile="0.95"} 10.0"#,
                r#"wait{quantile="0.99"} 10.0"#,
                r#"wait{quantile="1"} 10.0"#,
                "wait_sum 1055.0",
            ]
        );
    }
}
