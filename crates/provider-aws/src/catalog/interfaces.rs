//! Which network interfaces an instance type can have.

use tenon_crds::NetworkInterface;

use super::machine::Machine;

pub const EFA_ONLY: &str = "efa-only";

pub fn fit(layout: &[NetworkInterface], machine: &Machine) -> bool {
    let has_slot = |entry: &NetworkInterface| {
        let card = usize::try_from(entry.network_card_index).ok().and_then(|card| machine.cards.get(card));
        card.is_some_and(|&slots| i64::from(entry.device_index) < slots)
    };
    let adapters = layout.iter().filter(|entry| entry.interface_type == EFA_ONLY).count();
    layout.iter().all(has_slot) && adapters as i64 <= machine.efa_interfaces
}

/// How many pods can have an interface, and so security groups, of their own. No API tells, so this goes by
/// the type's size, and errs low: a node planned too full leaves pods waiting.
pub fn branches(machine: &Machine) -> i64 {
    let name = machine.type_name();
    let is_small_storage_type = name.category == "i" && machine.vcpus <= 2;
    if machine.is_xen() || matches!(name.category, "t" | "hpc" | "u") || is_small_storage_type {
        return 0;
    }
    let is_mainstream = matches!(name.category, "c" | "m" | "r") && !name.family.contains("-flex");
    let (mainstream, other) = match (machine.interfaces, machine.vcpus) {
        (..=2, _) => (4, 3),
        (3, _) => (9, 3),
        (4..=7, ..=4) => (18, 4),
        (4..=7, _) => (38, 17),
        (8..=14, _) => (54, 34),
        _ => (107, 105),
    };
    if is_mainstream { mainstream } else { other }
}
