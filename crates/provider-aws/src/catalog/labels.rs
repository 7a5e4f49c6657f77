//! The labels that a node gets from its instance type.

use std::fmt::{self, Write};
use std::sync::{Arc, OnceLock};

use tenon_aws_crds::AmiFamily;
use tenon_aws_crds::labels::*;
use tenon_model::TypeLabels;

use self::Value::{Number, Slug, Text};
use super::machine::{Device, Machine};
use crate::family;

/// A fact that the type does not have gives no label.
pub fn of(machine: &Machine, family: AmiFamily, region: &str, placement_group: Option<&str>) -> TypeLabels {
    let name = machine.type_name();
    let windows = family::windows(family);
    let gpu = sole(&machine.gpus);
    let accelerator = sole(&machine.accelerators);
    let flag = |is_set: bool| Some(Text(if is_set { "true" } else { "false" }));
    // A label is looked up from the top, so those that pools mostly select by come first.
    let labels = [
        (ARCH, Some(Text(machine.arch))),
        (OS, Some(Text(if windows.is_some() { "windows" } else { "linux" }))),
        (INSTANCE_CATEGORY, Some(Text(name.category))),
        (INSTANCE_GENERATION, (!name.generation.is_empty()).then_some(Text(name.generation))),
        (INSTANCE_FAMILY, Some(Text(name.family))),
        (INSTANCE_CPU, Some(Number(machine.vcpus))),
        (INSTANCE_SIZE, Some(Text(name.size))),
        (INSTANCE_TYPE, Some(Text(&machine.name))),
        (WINDOWS_BUILD, windows.map(|windows| Text(windows.build))),
        (REGION, Some(Text(region))),
        (INSTANCE_CAPABILITY_FLEX, flag(name.family.contains("-flex"))),
        (INSTANCE_CPU_MANUFACTURER, machine.cpu_manufacturer.as_deref().map(Slug)),
        (
            INSTANCE_CPU_SUSTAINED_CLOCK_SPEED_MHZ,
            machine.clock_ghz.map(|ghz| Number((ghz * 1000.0).round() as i64)),
        ),
        (INSTANCE_MEMORY, Some(Number(machine.memory_mib))),
        (INSTANCE_HYPERVISOR, Some(Text(&machine.hypervisor))),
        (INSTANCE_ENCRYPTION_IN_TRANSIT_SUPPORTED, flag(machine.encryption_in_transit)),
        (INSTANCE_LOCAL_NVME, machine.local_disk_nvme.then_some(Number(machine.local_disk_gb))),
        (INSTANCE_EBS_BANDWIDTH, machine.ebs_mbps.map(Number)),
        (INSTANCE_NETWORK_BANDWIDTH, machine.network_mbps.map(Number)),
        (INSTANCE_GPU_NAME, gpu.map(|gpu| Slug(&gpu.name))),
        (INSTANCE_GPU_MANUFACTURER, gpu.map(|gpu| Slug(&gpu.manufacturer))),
        (INSTANCE_GPU_COUNT, gpu.map(|gpu| Number(gpu.count))),
        (INSTANCE_GPU_MEMORY, gpu.and_then(|gpu| gpu.memory_mib).map(Number)),
        (INSTANCE_ACCELERATOR_NAME, accelerator.map(|device| Slug(&device.name))),
        (INSTANCE_ACCELERATOR_MANUFACTURER, accelerator.map(|device| Slug(&device.manufacturer))),
        (INSTANCE_ACCELERATOR_COUNT, accelerator.map(|device| Number(device.count))),
        (PLACEMENT_GROUP_ID, placement_group.map(Text)),
    ];
    static KEYS: OnceLock<Arc<[String]>> = OnceLock::new();
    let keys = KEYS.get_or_init(|| labels.iter().map(|&(key, _)| key.to_owned()).collect());
    TypeLabels::new(keys.clone(), labels.iter().map(|(_, value)| value.as_ref()))
}

/// Whether the key's value comes from the instance type or the offering. Tenancy is the pool's choice, for any type.
pub fn is_provider_label(key: &str) -> bool {
    ![NODE_POOL, INSTANCE_TENANCY].contains(&key) && WELL_KNOWN.contains(&key)
}

/// One label cannot describe two kinds of device.
fn sole(devices: &[Device]) -> Option<&Device> {
    devices.first().filter(|_| devices.len() == 1)
}

enum Value<'a> {
    Text(&'a str),
    Number(i64),
    /// In lower case, and with dashes for spaces.
    Slug(&'a str),
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Text(text) => f.write_str(text),
            Number(number) => number.fmt(f),
            Slug(name) => name
                .chars()
                .try_for_each(|c| f.write_char(if c == ' ' { '-' } else { c.to_ascii_lowercase() })),
        }
    }
}
