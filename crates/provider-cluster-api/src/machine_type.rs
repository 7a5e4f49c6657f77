//! The node that a MachineDeployment makes, as its annotations describe it.

use tenon_model::{
    CapacityType, InstanceType, Labels, Offering, OfferingScope, Resources, Taint, TaintEffect, labels,
    parse_quantity,
};

use crate::keys;
use crate::objects::Deployment;

/// What every node has. Its disk may be unknown.
pub const BASIC_RESOURCES: [&str; 3] = [Resources::CPU, Resources::MEMORY, Resources::PODS];
const DEFAULT_ZONE: &str = "default";
// The kubelet's defaults. It evicts below 100 MiB of free memory and 10% of free disk.
const DEFAULT_PODS: i64 = 110;
const EVICTION_MEMORY: i64 = 100 << 20;
const EVICTION_DISK_DIVISOR: i64 = 10;
// Per hour, near what clouds charge. Only their proportions matter while no other capacity competes.
const CPU_PRICE: f64 = 0.03;
const GIB_PRICE: f64 = 0.004;
const GPU_PRICE: f64 = 1.0;
const MAX_PRICE: f64 = 1e6;
/// Of one annotation, since its text reaches statuses and events.
const MAX_BYTES: usize = 4096;

#[derive(Debug, Clone, PartialEq)]
pub struct MachineType {
    /// Without offerings.
    pub instance_type: InstanceType,
    pub offering: Offering,
    pub price_is_estimated: bool,
    /// Those that keep pods off a node for good.
    pub taints: Vec<Taint>,
}

impl MachineType {
    /// The error says why nothing can be launched from the deployment.
    pub fn of(deployment: &Deployment) -> Result<Self, String> {
        check_scalable(deployment)?;
        let mut node_labels = node_labels(deployment)?;
        let name = node_labels.remove(labels::INSTANCE_TYPE).unwrap_or_else(|| deployment.name.clone());
        let zone = node_labels.remove(labels::ZONE).or_else(|| deployment.failure_domain.clone());
        let zone = zone.unwrap_or_else(|| DEFAULT_ZONE.to_owned());
        for (key, value) in [(labels::INSTANCE_TYPE, &name), (labels::ZONE, &zone)] {
            if !labels::is_name(value) {
                return Err(format!("{value:?} cannot be the label {key}: set it in {}", keys::LABELS));
            }
        }
        let capacity_type = node_labels.remove(labels::CAPACITY_TYPE).map(|text| text.parse()).transpose();
        let capacity_type = capacity_type.map_err(|error| format!("{}: {error}", keys::LABELS))?;

        let (capacity, gpus) = capacity(deployment)?;
        let price = price(deployment)?;
        Ok(Self {
            offering: Offering {
                zone,
                capacity_type: capacity_type.unwrap_or(CapacityType::OnDemand),
                price: price.unwrap_or_else(|| estimate_price(&capacity, gpus)),
                labels: Default::default(),
                price_estimated: false,
                reservation: None,
            },
            instance_type: InstanceType {
                name,
                labels: node_labels.into(),
                allocatable: allocatable(deployment, &capacity)?,
                capacity,
                specialised: gpus > 0,
                ..InstanceType::default()
            },
            price_is_estimated: price.is_none(),
            taints: taints(deployment)?,
        })
    }

    pub fn labels(&self) -> Labels {
        self.instance_type.labels_with(&self.offering)
    }

    pub fn scope(&self) -> OfferingScope {
        OfferingScope {
            instance_type: Some(self.instance_type.name.clone()),
            zone: Some(self.offering.zone.clone()),
            capacity_type: Some(self.offering.capacity_type),
        }
    }
}

fn check_scalable(deployment: &Deployment) -> Result<(), String> {
    let has = |key: &str| deployment.annotations.contains_key(key);
    let sizes = (deployment.size(keys::MIN_SIZE)?, deployment.size(keys::MAX_SIZE)?);
    if deployment.is_deleting {
        Err("it is being deleted".to_owned())
    } else if deployment.is_cluster_paused {
        Err(format!("its Cluster {} is paused", deployment.cluster))
    } else if deployment.is_spec_paused {
        Err("it has spec.paused".to_owned())
    } else if has(keys::PAUSED) {
        Err(format!("it has the annotation {}", keys::PAUSED))
    } else if has(keys::LEDGER) && deployment.ledger.is_none() {
        Err(format!("{} is unreadable: remove it", keys::LEDGER))
    } else if matches!(sizes, (Some(min), Some(max)) if min > max) {
        Err("its minimum size is above its maximum".to_owned())
    } else {
        Ok(())
    }
}

fn annotation<'a>(deployment: &'a Deployment, key: &str) -> Result<Option<&'a str>, String> {
    match deployment.annotations.get(key) {
        Some(text) if text.len() > MAX_BYTES => Err(format!("{key} is longer than {MAX_BYTES} bytes")),
        text => Ok(text.map(|text| text.trim())),
    }
}

fn list<'a>(deployment: &'a Deployment, key: &str) -> Result<impl Iterator<Item = &'a str>, String> {
    let text = annotation(deployment, key)?.unwrap_or_default();
    Ok(text.split(',').map(str::trim).filter(|item| !item.is_empty()))
}

fn node_labels(deployment: &Deployment) -> Result<Labels, String> {
    let defaults = [(labels::ARCH, "amd64"), (labels::OS, "linux")];
    let mut all = Labels::from(defaults.map(|(key, value)| (key.to_owned(), value.to_owned())));
    for item in list(deployment, keys::LABELS)? {
        let label =
            item.split_once('=').filter(|(key, value)| labels::is_key(key) && labels::is_value(value));
        let (key, value) = label.ok_or_else(|| format!("{}: {item:?} is not key=value", keys::LABELS))?;
        if key == labels::HOSTNAME || (key.starts_with("karpenter.sh/") && key != labels::CAPACITY_TYPE) {
            return Err(format!("{} may not set {key}", keys::LABELS));
        }
        all.insert(labels::canonical_key(key).to_owned(), value.to_owned());
    }
    Ok(all)
}

fn taints(deployment: &Deployment) -> Result<Vec<Taint>, String> {
    let read =
        |item| taint(item).ok_or_else(|| format!("{}: {item:?} is not key=value:Effect", keys::TAINTS));
    let mut taints = list(deployment, keys::TAINTS)?.map(read).collect::<Result<Vec<_>, _>>()?;
    taints.retain(|taint| {
        taint.effect != TaintEffect::PreferNoSchedule && taint.key != tenon_crds::taints::UNREGISTERED
    });
    taints.sort();
    Ok(taints)
}

fn taint(text: &str) -> Option<Taint> {
    let (pair, effect) = text.rsplit_once(':')?;
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    let effect = serde_json::from_value(effect.into()).ok()?;
    let is_valid = labels::is_key(key) && labels::is_value(value);
    is_valid.then(|| Taint { key: key.into(), value: value.into(), effect })
}

/// With the number of GPUs among it.
fn capacity(deployment: &Deployment) -> Result<(Resources, i64), String> {
    let amount = |key: &str, resource: &str| -> Result<Option<i64>, String> {
        let parse = |text| parse_quantity(resource, text).map_err(|error| format!("{key}: {error}"));
        annotation(deployment, key)?.map(parse).transpose()
    };
    let required = |key: &str, resource: &str| -> Result<i64, String> {
        amount(key, resource)?.ok_or_else(|| format!("it lacks the annotation {key}"))
    };
    let mut capacity = Resources::default();
    capacity.cpu = required(keys::CPU, Resources::CPU)?;
    capacity.memory = required(keys::MEMORY, Resources::MEMORY)?;
    capacity.pods = amount(keys::MAX_PODS, Resources::PODS)?.unwrap_or(DEFAULT_PODS);
    capacity.ephemeral_storage = amount(keys::DISK, Resources::EPHEMERAL_STORAGE)?.unwrap_or(0);

    let gpus = amount(keys::GPU_COUNT, "gpus")?.unwrap_or(0);
    if gpus > 0 {
        let resource = annotation(deployment, keys::GPU_TYPE)?;
        let resource = resource.filter(|name| name.contains('/') && labels::is_key(name));
        let missing = || format!("{} must name a resource, such as nvidia.com/gpu", keys::GPU_TYPE);
        capacity.set(resource.ok_or_else(missing)?, gpus);
    }
    Ok((capacity, gpus))
}

fn allocatable(deployment: &Deployment, capacity: &Resources) -> Result<Resources, String> {
    let mut overhead = Resources::default();
    overhead.memory = EVICTION_MEMORY;
    overhead.ephemeral_storage = capacity.ephemeral_storage / EVICTION_DISK_DIVISOR;
    for item in list(deployment, keys::OVERHEAD)? {
        let pair = item.split_once('=').filter(|(resource, _)| capacity.get(resource) > 0);
        let (resource, text) =
            pair.ok_or_else(|| format!("{}: {item:?} is not an amount of its resources", keys::OVERHEAD))?;
        let amount =
            parse_quantity(resource, text).map_err(|error| format!("{}: {error}", keys::OVERHEAD))?;
        overhead.set(resource, amount);
    }
    let mut allocatable = capacity.clone();
    allocatable -= &overhead;
    let exhausted = BASIC_RESOURCES.into_iter().find(|resource| allocatable.get(resource) == 0);
    let overdrawn = allocatable.iter().find(|(_, amount)| *amount < 0).map(|(resource, _)| resource);
    if let Some(resource) = exhausted.or(overdrawn) {
        return Err(format!("its nodes would have no {resource} for pods"));
    }
    Ok(allocatable)
}

fn price(deployment: &Deployment) -> Result<Option<f64>, String> {
    let parse = |text: &str| {
        let price = text.parse::<f64>().ok().filter(|price| (0.0..=MAX_PRICE).contains(price));
        price.ok_or_else(|| format!("{}: {text:?} is not a number from 0 to {MAX_PRICE}", keys::PRICE))
    };
    annotation(deployment, keys::PRICE)?.map(parse).transpose()
}

/// With no price at all, nothing would tell consolidation that a smaller node is better.
fn estimate_price(capacity: &Resources, gpus: i64) -> f64 {
    let (cpus, gibs) = (capacity.cpu as f64 / 1000.0, capacity.memory as f64 / f64::from(1 << 30));
    cpus * CPU_PRICE + gibs * GIB_PRICE + gpus as f64 * GPU_PRICE
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::deployment;

    #[test]
    fn cpu_and_memory_are_enough() {
        let machine_type = MachineType::of(&deployment("workers", &[])).unwrap();
        let labels = machine_type.labels();
        let label = |key: &str| labels[key].as_str();
        assert_eq!(
            [labels::INSTANCE_TYPE, labels::ZONE, labels::CAPACITY_TYPE, labels::ARCH].map(label),
            ["workers", "default", "on-demand", "amd64"]
        );
        let expected = Resources::parse([("cpu", "4"), ("memory", "16284Mi"), ("pods", "110")]).unwrap();
        assert_eq!(machine_type.instance_type.allocatable, expected);
        assert!(machine_type.price_is_estimated && (machine_type.offering.price - 0.184).abs() < 1e-9);
    }

    #[test]
    fn every_annotation_counts() {
        let annotations = [
            (
                keys::LABELS,
                "node.kubernetes.io/instance-type=big, topology.kubernetes.io/zone=rack-1,disk=ssd",
            ),
            (keys::TAINTS, "gpu=true:NoSchedule,karpenter.sh/unregistered:NoExecute,shy:PreferNoSchedule"),
            (keys::GPU_COUNT, "2"),
            (keys::GPU_TYPE, "nvidia.com/gpu"),
            (keys::MAX_PODS, "50"),
            (keys::DISK, "100G"),
            (keys::OVERHEAD, "cpu=500m,memory=1Gi"),
            (keys::PRICE, "0"),
        ];
        let machine_type = MachineType::of(&deployment("workers", &annotations)).unwrap();
        let room = [("cpu", "3500m"), ("memory", "15Gi"), ("pods", "50"), ("ephemeral-storage", "90G")];
        let expected = Resources::parse(room.into_iter().chain([("nvidia.com/gpu", "2")])).unwrap();
        assert_eq!(machine_type.instance_type.allocatable, expected);
        assert_eq!((&*machine_type.instance_type.name, &*machine_type.offering.zone), ("big", "rack-1"));
        assert_eq!(&machine_type.instance_type.labels["disk"], "ssd");
        assert_eq!(machine_type.taints.iter().map(ToString::to_string).collect::<Vec<_>>(), ["gpu=true"]);
        assert_eq!((machine_type.offering.price, machine_type.price_is_estimated), (0.0, false));
    }

    #[test]
    fn a_bad_annotation_is_named() {
        let long = "a=b,".repeat(2000);
        for (key, value, complaint) in [
            (keys::CPU, "four", "/cpu: \"four\" is not a quantity"),
            (keys::CPU, "0", "no cpu for pods"),
            (keys::MEMORY, "16", "no memory for pods"),
            (keys::GPU_COUNT, "1", "gpu-type must name a resource"),
            (keys::LABELS, "team", "\"team\" is not key=value"),
            (keys::LABELS, "team=a b", "is not key=value"),
            (keys::LABELS, "karpenter.sh/nodepool=other", "may not set karpenter.sh/nodepool"),
            (keys::LABELS, "karpenter.sh/capacity-type=free", "\"free\" is not one of"),
            (keys::LABELS, "topology.kubernetes.io/zone=", "cannot be the label"),
            (keys::LABELS, &long, "longer than 4096 bytes"),
            (keys::TAINTS, "gpu:Never", "is not key=value:Effect"),
            (keys::OVERHEAD, "cpus=1", "is not an amount of its resources"),
            (keys::PRICE, "NaN", "is not a number"),
            (keys::PRICE, "-1", "is not a number"),
            (keys::MAX_SIZE, "-1", "max-size is not a whole number"),
            (keys::PAUSED, "", "paused"),
            (keys::LEDGER, "{", "is unreadable"),
        ] {
            let problem = MachineType::of(&deployment("workers", &[(key, value)])).unwrap_err();
            assert!(problem.contains(complaint), "{key}: {problem}");
        }
    }
}
