//! The flags that describe a sandbox.

use std::num::NonZeroU16;
use std::path::PathBuf;

use tenon_sandbox::{SandboxSettings, Service};
use tenon_simulators::DelayRange;
use tenon_simulators::cloud::{Bucket, CloudSettings, Throttles};

#[derive(Clone, clap::Args)]
pub struct SandboxOptions {
    /// The time from an instance's launch until its node is Ready, as in 10s [default: 5s..25s]
    #[arg(long, value_name = "RANGE")]
    boot_delay: Option<DelayRange>,

    /// How long the cloud takes over a launch, before the boot begins, as in 30s..60s [default: 0s]
    #[arg(long, value_name = "RANGE")]
    launch_delay: Option<DelayRange>,

    /// How long a pod is Pending on its node before its containers start, as in 2s..20s [default: 0s]
    #[arg(long, value_name = "RANGE")]
    pod_start_delay: Option<DelayRange>,

    /// kube-scheduler's requests a second, with a burst of twice that; a real one has 50 [default: 1000]
    #[arg(long, value_name = "QPS")]
    scheduler_qps: Option<NonZeroU16>,

    /// Copy a node's zone and region labels to its pods, as Kubernetes does from 1.35
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pod_topology_labels: Option<bool>,

    /// Decides the delays, a scenario's faults and services, and which services of a trace are played
    #[arg(long, default_value_t = 0)]
    pub seed: u64,

    /// The Kubernetes version that the simulated EKS reports
    #[arg(long, value_name = "1.MINOR", value_parser = eks_version, default_value_t = CloudSettings::default().eks_version)]
    eks_version: String,

    /// The tenon binary [default: $TENON_BIN, or the one beside this program]
    #[arg(long, value_name = "PATH")]
    tenon: Option<PathBuf>,

    /// A setting for every service, as in LOG_LEVEL=debug; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable)]
    env: Vec<(String, String)>,

    #[command(flatten)]
    throttles: ThrottleOptions,
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "EC2's token buckets, each as SIZE,REFILL_PER_SECOND")]
struct ThrottleOptions {
    /// For each Describe action [default: 100,20]
    #[arg(long, value_name = "BUCKET", value_parser = bucket)]
    throttle_describe: Option<Bucket>,

    /// For each action with no bucket of its own [default: 50,5]
    #[arg(long, value_name = "BUCKET", value_parser = bucket)]
    throttle_mutate: Option<Bucket>,

    /// For TerminateInstances [default: 100,5]
    #[arg(long, value_name = "BUCKET", value_parser = bucket)]
    throttle_terminate: Option<Bucket>,

    /// For CreateTags [default: 100,10]
    #[arg(long, value_name = "BUCKET", value_parser = bucket)]
    throttle_tags: Option<Bucket>,

    /// For instances launched [default: 1000,2]
    #[arg(long, value_name = "BUCKET", value_parser = bucket)]
    throttle_instances: Option<Bucket>,
}

impl SandboxOptions {
    pub fn settings(self, log_dir: Option<PathBuf>, services: Vec<Service>) -> SandboxSettings {
        SandboxSettings { log_dir, services, ..self.settings_over(SandboxSettings::default()) }
    }

    /// `base` holds where no flag says otherwise.
    pub fn settings_over(self, base: SandboxSettings) -> SandboxSettings {
        let (given, default) = (self.throttles, base.cloud.throttles);
        let throttles = Throttles {
            describe: given.throttle_describe.unwrap_or(default.describe),
            mutate: given.throttle_mutate.unwrap_or(default.mutate),
            terminate_instances: given.throttle_terminate.unwrap_or(default.terminate_instances),
            create_tags: given.throttle_tags.unwrap_or(default.create_tags),
            instances_launched: given.throttle_instances.unwrap_or(default.instances_launched),
            ..default
        };
        SandboxSettings {
            boot_delay: self.boot_delay.unwrap_or(base.boot_delay),
            launch_delay: self.launch_delay.unwrap_or(base.launch_delay),
            pod_start_delay: self.pod_start_delay.unwrap_or(base.pod_start_delay),
            scheduler_qps: self.scheduler_qps.or(base.scheduler_qps),
            pod_topology_labels: self.pod_topology_labels.unwrap_or(base.pod_topology_labels),
            seed: self.seed,
            cloud: CloudSettings { eks_version: self.eks_version, throttles, ..CloudSettings::default() },
            tenon: self.tenon,
            env: self.env.into_iter().collect(),
            ..base
        }
    }
}

fn eks_version(text: &str) -> Result<String, &'static str> {
    let minor = text.strip_prefix("1.").and_then(|minor| minor.parse::<u8>().ok());
    minor.map(|minor| format!("1.{minor}")).ok_or("expected a version such as 1.32")
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty());
    pair.map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("expected NAME=VALUE")
}

fn bucket(text: &str) -> Result<Bucket, &'static str> {
    let parse = || {
        let (size, refill) = text.split_once(',')?;
        Some(Bucket { size: size.parse().ok()?, refill_per_second: refill.parse().ok()? })
    };
    parse()
        .filter(|bucket| bucket.refill_per_second.is_finite() && bucket.refill_per_second >= 0.0)
        .ok_or("expected a size and a refill per second, as in 100,20")
}
