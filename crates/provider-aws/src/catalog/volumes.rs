//! How many EBS volumes pods can attach, by the limits in the EC2 user guide. Where the number depends on the
//! running node, this errs low: a node planned too full leaves pods waiting.

use super::machine::{self, Machine};

pub const EBS_DRIVER: &str = "ebs.csi.aws.com";

/// For types that EC2 has not described itself.
const FAMILIES_WITH_DEDICATED_LIMIT: &[&str] = &[
    "c7a", "c7i", "c7i-flex", "c8g", "f2", "g6", "g6e", "gr6", "hpc7a", "i7ie", "i8g", "m7a", "m7i",
    "m7i-flex", "m8g", "r7a", "r7i", "r7iz", "r8g", "u7i-6tb", "x8g",
];
const XEN_ATTACHMENTS: i64 = 39;
const NITRO_SHARED_ATTACHMENTS: i64 = 28;
const HIGH_MEMORY_METAL_ATTACHMENTS: i64 = 19;
/// The primary interface, and the spare one that the VPC CNI attaches before the EBS driver counts them.
const INTERFACES_AT_START: i64 = 2;

/// `own_volumes` are those that the instance boots with.
pub fn attachable(machine: &Machine, own_volumes: usize) -> u32 {
    // EC2's own figure knows of devices that nothing else here does, such as VT1's, but not of the spare interface.
    let stated = machine.shared_ebs_attachments.map_or(i64::MAX, |slots| slots - (INTERFACES_AT_START - 1));
    let slots = dedicated_slots(machine).unwrap_or_else(|| shared_slots(machine).min(stated));
    // Even the types with the most devices take one volume.
    u32::try_from(slots - own_volumes.max(1) as i64).unwrap_or(0).max(1)
}

fn dedicated_slots(machine: &Machine) -> Option<i64> {
    let name = machine.type_name();
    let by_size = || match name.size {
        "16xlarge" => 48,
        "24xlarge" => 64,
        "32xlarge" => 88,
        "48xlarge" => 128,
        "metal-32xl" | "metal-48xl" => 79,
        "metal-16xl" | "metal-24xl" => 31,
        _ => 32,
    };
    machine
        .dedicated_ebs_attachments
        .or_else(|| FAMILIES_WITH_DEDICATED_LIMIT.contains(&name.family).then(by_size))
}

/// On Nitro, volumes share their slots with interfaces, local disks and devices. Some GPUs take two.
fn shared_slots(machine: &Machine) -> i64 {
    if machine.is_xen() {
        return XEN_ATTACHMENTS;
    }
    let is_high_memory_metal = machine.bare_metal && machine.type_name().category == "u";
    let slots = if is_high_memory_metal { HIGH_MEMORY_METAL_ATTACHMENTS } else { NITRO_SHARED_ATTACHMENTS };
    let devices = 2 * machine::count(&machine.gpus) + machine::count(&machine.accelerators);
    slots - INTERFACES_AT_START - machine.local_disks - devices
}
