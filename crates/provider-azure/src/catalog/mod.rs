//! From sizes and prices to what a class can launch. Nothing here does I/O.

mod allocatable;
mod labels;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tenon_model::{CapacityType, Catalog, InstanceType, Offering};

use crate::cluster_info::ClusterInfo;
use crate::market::{Market, Sku};

const DISK_DRIVER: &str = "disk.csi.azure.com";

/// The settings of a class that show in its nodes' labels and resources. Each VM carries its own in a tag, so
/// that it can be described after its class has changed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeSettings {
    pub max_pods: i32,
    pub os_disk_gb: i32,
    /// The operating system of a machine that AKS builds.
    pub aks_os: Option<String>,
    pub fips: bool,
}

pub struct NodeModel<'a> {
    pub cluster_info: &'a ClusterInfo,
    pub market: &'a Market,
    pub node_settings: &'a NodeSettings,
    pub vm_memory_overhead: f64,
}

impl NodeModel<'_> {
    /// The sizes that suit the class, that the subscription may have, and that have a price.
    pub fn catalog(&self, suits: impl Fn(&Sku) -> bool) -> Catalog {
        let on_sale = self.market.skus.values().filter(|sku| !sku.is_restricted && !sku.is_confidential);
        let instance_types = on_sale
            .filter(|sku| suits(sku))
            .map(|sku| InstanceType { offerings: self.offerings(sku), ..self.instance_type(sku) })
            .filter(|node| !node.offerings.is_empty() && node.allocatable.memory > 0)
            .collect();
        Catalog { instance_types, provider_labels: labels::keys(self.node_settings), ..Catalog::default() }
    }

    /// Without offerings.
    pub fn instance_type(&self, sku: &Sku) -> InstanceType {
        let capacity = allocatable::capacity(sku, self.node_settings, self.vm_memory_overhead);
        let mut labels = labels::of_size(sku, self.cluster_info);
        labels.extend(labels::of_aks_machine(self.node_settings, self.cluster_info));
        InstanceType {
            name: sku.name.clone(),
            labels: labels.into(),
            allocatable: allocatable::allocatable(sku, &capacity),
            capacity,
            volume_limits: [(DISK_DRIVER.to_owned(), sku.max_data_disks)].into(),
            specialised: sku.gpus > 0,
            offerings: Vec::new(),
        }
    }

    fn offerings(&self, sku: &Sku) -> Vec<Offering> {
        let mut zones: Vec<_> =
            sku.zones.iter().map(|zone| self.cluster_info.zone_label(Some(zone))).collect();
        if zones.is_empty() {
            zones.push(self.cluster_info.zone_label(None));
        }
        let capacity_types =
            [CapacityType::OnDemand].into_iter().chain(sku.has_spot.then_some(CapacityType::Spot));
        let priced = capacity_types.filter_map(|kind| Some((kind, self.market.prices.of(&sku.name, kind)?)));
        priced.flat_map(|(kind, price)| zones.iter().map(move |zone| offering(zone, kind, price))).collect()
    }
}

pub fn offering(zone: &str, capacity_type: CapacityType, price: f64) -> Offering {
    let (labels, zone) = (Arc::new(labels::of_offering(zone, capacity_type)), zone.to_owned());
    Offering { zone, capacity_type, price, labels, price_estimated: false, reservation: None }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{cluster_info, market};

    fn catalog(edit: impl FnOnce(&mut Market)) -> Catalog {
        let mut market = market();
        edit(&mut market);
        let node_settings =
            NodeSettings { max_pods: 110, os_disk_gb: 128, aks_os: Some("Ubuntu".into()), fips: false };
        NodeModel {
            cluster_info: &cluster_info(),
            market: &market,
            node_settings: &node_settings,
            vm_memory_overhead: 0.075,
        }
        .catalog(|_| true)
    }

    fn find<'a>(catalog: &'a Catalog, name: &str) -> Option<&'a InstanceType> {
        catalog.instance_types.iter().find(|node| node.name == name)
    }

    #[test]
    fn a_node_has_the_labels_of_its_size_its_offering_and_aks() {
        let catalog = catalog(|_| ());
        let node = find(&catalog, "Standard_NC4as_T4_v3").unwrap();
        let labels = node.labels_with(node.offerings.last().unwrap());
        for (key, value) in [
            ("kubernetes.azure.com/sku-family", "N"),
            ("karpenter.azure.com/sku-family", "N"),
            ("karpenter.azure.com/sku-memory", "28672"),
            ("karpenter.azure.com/sku-gpu-name", "T4"),
            ("kubernetes.azure.com/cluster", "MC_demo"),
            ("kubernetes.azure.com/scalesetpriority", "spot"),
            ("topology.kubernetes.io/zone", "westeurope-3"),
            ("topology.disk.csi.azure.com/zone", "westeurope-3"),
        ] {
            assert_eq!(labels[key], value, "{key}");
        }
        assert!(labels.keys().all(|key| catalog.provider_labels.contains(key)));
        assert_eq!((node.allocatable.get("nvidia.com/gpu"), node.specialised), (1, true));
    }

    #[test]
    fn an_on_demand_node_has_the_priority_regular_under_both_keys() {
        let labels = offering("0", CapacityType::OnDemand, 0.1).labels;
        for key in ["kubernetes.azure.com/priority", "kubernetes.azure.com/scalesetpriority"] {
            assert_eq!(labels[key], "regular", "{key}");
        }
    }

    #[test]
    fn a_pool_may_require_any_of_the_labels() {
        for key in catalog(|_| ()).provider_labels {
            let pool = serde_json::json!({"metadata": {"name": "default"}, "spec": {"template": {"spec": {
                "nodeClassRef": {"group": "karpenter.azure.com", "kind": "AKSNodeClass", "name": "default"},
                "requirements": [{"key": key, "operator": "Exists"}],
            }}}});
            let pool: tenon_crds::NodePool = tenon_crds::from_manifest(pool).unwrap();
            assert_eq!(pool.validate(), Ok(()), "{key}");
        }
    }

    #[test]
    fn a_size_without_zones_is_offered_in_zone_0() {
        let catalog = catalog(|market| {
            let sku = market.skus.get_mut("Standard_D2s_v5").unwrap();
            (sku.has_spot, sku.zones) = (false, Default::default());
        });
        let offerings = &find(&catalog, "Standard_D2s_v5").unwrap().offerings;
        assert_eq!(*offerings, [offering("0", CapacityType::OnDemand, 0.1)]);
    }

    #[test]
    fn what_is_restricted_or_has_no_price_is_not_offered() {
        let restricted =
            catalog(|market| market.skus.get_mut("Standard_D2s_v5").unwrap().is_restricted = true);
        assert!(
            find(&restricted, "Standard_D2s_v5").is_none() && find(&restricted, "Standard_D4s_v5").is_some()
        );
        assert_eq!(catalog(|market| market.prices = Default::default()).instance_types, []);
    }
}
