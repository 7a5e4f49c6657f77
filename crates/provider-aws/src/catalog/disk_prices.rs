//! What the EBS volumes that a class names add to the price of each of its nodes.

use tenon_aws_crds::{EC2NodeClassSpec, Ebs};

use super::{CatalogError, table, volume_size};

const HOURS_PER_MONTH: f64 = 730.0;
const GIBIBYTE: f64 = (1 << 30) as f64;

/// Per hour: the list price in [`table::REGION`], times the region's factor for instances.
///
/// A volume that takes its size from its snapshot counts without its storage.
pub fn per_hour(spec: &EC2NodeClassSpec, region: &str) -> Result<f64, CatalogError> {
    let mut monthly = 0.0;
    for mapping in &spec.block_device_mappings {
        let gibibytes = (volume_size(mapping)?.unwrap_or(0) as f64 / GIBIBYTE).ceil();
        monthly += mapping.ebs.as_ref().map_or(0.0, |ebs| per_month(ebs, gibibytes));
    }
    Ok(monthly / HOURS_PER_MONTH * table::price_factor(region))
}

/// In US dollars.
fn per_month(ebs: &Ebs, gibibytes: f64) -> f64 {
    let above = |amount: Option<i64>, free: i64| amount.unwrap_or(0).saturating_sub(free).max(0) as f64;
    let iops_between = |first, last| above(ebs.iops, first) - above(ebs.iops, last);
    match ebs.volume_type.as_deref() {
        // Without a type, a root volume has its image's, which is gp3 in the images that EKS publishes.
        Some("gp3") | None => {
            0.08 * gibibytes + 0.005 * above(ebs.iops, 3000) + 0.04 * above(ebs.throughput, 125)
        }
        Some("io1") => 0.125 * gibibytes + 0.065 * above(ebs.iops, 0),
        Some("io2") => {
            let iops = 0.065 * iops_between(0, 32_000) + 0.0455 * iops_between(32_000, 64_000);
            0.125 * gibibytes + iops + 0.03185 * above(ebs.iops, 64_000)
        }
        Some("st1") => 0.045 * gibibytes,
        Some("sc1") => 0.015 * gibibytes,
        Some("standard") => 0.05 * gibibytes,
        // gp2.
        Some(_) => 0.1 * gibibytes,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::catalog::offline_catalog;
    use crate::fixtures::class;

    /// What these disks add to a c5.large, in cents per month.
    fn added(disks: Value) -> f64 {
        let price = |fields| {
            let catalog = offline_catalog(Some(&class(fields))).unwrap();
            catalog.instance_type("c5.large").unwrap().offerings[0].price
        };
        ((price(json!({"blockDeviceMappings": disks})) - price(json!({}))) * HOURS_PER_MONTH * 100.0).round()
    }

    #[test]
    fn a_nodes_price_includes_the_storage_and_the_speed_of_the_disks_that_its_class_names() {
        let disk = |device: &str, ebs: Value| json!({"deviceName": device, "ebs": ebs});
        let root = disk("/dev/xvda", json!({"volumeSize": "100Gi", "volumeType": "gp3"}));
        assert_eq!(added(json!([root])), 800.0);
        let fast = json!({"volumeSize": "1Ti", "volumeType": "gp3", "iops": 4000, "throughput": 225});
        assert_eq!(added(json!([root, disk("/dev/xvdb", fast)])), 800.0 + 8192.0 + 500.0 + 400.0);
        let tiered = json!({"volumeSize": "100Gi", "volumeType": "io2", "iops": 33_000});
        assert_eq!(added(json!([disk("/dev/xvda", tiered)])), 1250.0 + 208_000.0 + 4550.0);
    }
}
