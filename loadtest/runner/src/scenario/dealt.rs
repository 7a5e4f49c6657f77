//! A scenario that a seed has dealt, in the form in which a user could have written it.

use std::path::Path;

use itertools::Itertools;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::LONGEST_DURATION;

pub(super) const MANIFESTS_FILE: &str = "manifests.yaml";
/// The most for which a new account's rate limits and the usual patience are enough.
const PODS_PER_NEW_ACCOUNT: u32 = 2000;
/// A subnet in each of three zones has addresses for 49,000 nodes, which is enough at four pods a node.
const PODS_PER_SET_OF_SUBNETS: u32 = 4 * 49_000;

/// A scenario file, and the objects of the one manifest that it names.
#[derive(Debug, PartialEq)]
pub(super) struct Dealt {
    pub script: Value,
    pub objects: Vec<Value>,
}

impl Dealt {
    pub fn write(&self, name: &str, dir: &Path) -> anyhow::Result<()> {
        let manifests: Vec<_> = self.objects.iter().map(serde_saphyr::to_string).try_collect()?;
        std::fs::create_dir_all(dir)?;
        std::fs::write(dir.join(format!("{name}.yaml")), serde_saphyr::to_string(&self.script)?)?;
        Ok(std::fs::write(dir.join(MANIFESTS_FILE), manifests.join("---\n"))?)
    }
}

/// A script whose account and patience suit a cluster with this many pods at its peak.
pub(super) fn script_for(description: &str, pods: u32, steps: Vec<Value>) -> Value {
    let mut script = json!({"description": description, "manifests": [MANIFESTS_FILE]});
    script["steps"] = steps.into();
    if pods > PODS_PER_NEW_ACCOUNT {
        let factor = pods.div_ceil(PODS_PER_NEW_ACCOUNT);
        let patience = (600 + u64::from(pods) / 10).min(LONGEST_DURATION.as_secs());
        script["rateLimitFactor"] = factor.into();
        script["env"] = json!({"EC2_RATE_LIMIT_FACTOR": factor});
        script["extraSubnets"] = (pods / PODS_PER_SET_OF_SUBNETS).into();
        script["patience"] = format!("{patience}s").into();
    }
    script
}

/// The random numbers of one part of a scenario, which do not depend on how many other parts draw.
pub(super) fn random_for(part: &str, seed: u64) -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::from_seed(Sha256::digest(format!("{part} {seed}")).into())
}
