//! What goes on beside the steps: samples, faults and restarts.

use std::pin::pin;
use std::time::Duration;

use anyhow::bail;
use kube::Client;
use tenon_report::{Run, Sample};
use tokio::time::{Instant, sleep_until};

use super::{Journal, Rig};
use crate::checks::Rule;
use crate::cloud::catalog::Catalog;
use crate::observe::{Claim, Observer};

const TICK: Duration = Duration::from_millis(200);
const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);

pub(super) enum Ground {
    Sandbox(Box<Rig>),
    /// The catalog prices its claims.
    Cluster(Catalog),
}

pub(super) struct Session<'a> {
    pub observer: Observer,
    pub journal: Journal<'a>,
    ground: Ground,
    next_tick: Instant,
    next_sample: Instant,
}

impl<'a> Session<'a> {
    pub fn new(client: &Client, only: Option<&str>, ground: Ground, mut journal: Journal<'a>) -> Self {
        journal.run.simulated = matches!(ground, Ground::Sandbox(_));
        let now = Instant::now();
        Self { observer: Observer::start(client, only), journal, ground, next_tick: now, next_sample: now }
    }

    pub fn rig(&mut self) -> anyhow::Result<&mut Rig> {
        match &mut self.ground {
            Ground::Sandbox(rig) => Ok(rig),
            Ground::Cluster(_) => bail!("this needs the sandbox"),
        }
    }

    /// The ids of the instances that are starting or running. None are known on a real cluster.
    pub fn live_instances(&self) -> Vec<String> {
        match &self.ground {
            Ground::Sandbox(rig) => rig.live_instances().map(|instance| instance.id).collect(),
            Ground::Cluster(_) => Vec::new(),
        }
    }

    /// Keeps the session going until `work` is done.
    pub async fn during<T>(&mut self, work: impl Future<Output = T>) -> anyhow::Result<T> {
        let mut work = pin!(work);
        loop {
            tokio::select! {
                output = &mut work => return Ok(output),
                () = sleep_until(self.next_tick) => self.tick()?,
            }
        }
    }

    pub fn sample(&mut self) -> Sample {
        let view = self.observer.view();
        let mut sample = Sample::default();
        sample.seconds = self.journal.seconds();
        sample.pending_pods = view.count_pods(|pod| pod.node.is_none());
        sample.running_pods = view.count_pods(|pod| pod.ready_at.is_some());
        sample.nodes = view.nodes.iter().len();
        sample.evictions = view.history.evictions;
        let add = |bill: f64, price: f64| bill + price;
        match &mut self.ground {
            Ground::Sandbox(rig) => {
                sample.bill = rig.live_instances().map(|instance| instance.price_per_hour).fold(0.0, add);
                let usage = rig.usage();
                (sample.cpu_seconds, sample.memory_bytes) =
                    (Some(usage.cpu_seconds), Some(usage.memory_bytes));
            }
            Ground::Cluster(catalog) => {
                let price = |claim: &Claim| Some(catalog.get(claim.instance_type.as_ref()?)?.usd_per_hour);
                sample.bill = view.claims.iter().filter_map(price).fold(0.0, add);
            }
        }
        sample
    }

    pub async fn close(mut self) -> Run {
        let sample = self.sample();
        self.journal.add_sample(sample);
        if let Ground::Sandbox(rig) = &mut self.ground
            && let Err(error) = rig.close(&self.observer, &mut self.journal).await
        {
            self.journal.findings.record(Rule::Steps, [format!("the last checks: {error:#}")]);
        }
        let mut view = self.observer.view();
        self.journal.run.pending_to_claim = view.history.pending_to_claim();
        self.journal.run.pending_to_running = view.history.pending_to_running();
        self.journal.findings.record(Rule::Limits, []);
        self.journal.findings.record(Rule::Budgets, []);
        self.journal.findings.record_each(view.referee.violations.drain(..));
        self.journal.close(&view.timeline)
    }

    fn tick(&mut self) -> anyhow::Result<()> {
        let now = Instant::now();
        self.next_tick = now + TICK;
        if let Ground::Sandbox(rig) = &mut self.ground {
            rig.tick(&self.observer, &mut self.journal)?;
        }
        if now >= self.next_sample {
            self.next_sample = now + SAMPLE_INTERVAL;
            let sample = self.sample();
            self.journal.add_sample(sample);
        }
        Ok(())
    }
}
