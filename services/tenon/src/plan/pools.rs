//! The input's NodePools, with the catalogs that can be had offline.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::sync::Arc;

use anyhow::anyhow;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use tenon_aws_crds::EC2NodeClass;
use tenon_cluster::{Index, Paused, is_registered_by_hand, settings, translate};
use tenon_crds::{NodeClassRef, NodePool, labels};
use tenon_manifests::{Manifests, Notes};
use tenon_model::Catalog;

use super::auto_mode;
use super::price_list::PriceList;
use crate::output::counted;

/// The index must have its Nodes, since they tell which pools are on premises.
pub fn add_pools(
    manifests: &mut Manifests,
    price_list: &PriceList,
    index: &mut Index,
    notes: &mut Notes,
) -> anyhow::Result<()> {
    let pools = take(&mut manifests.pools);
    if pools.is_empty() {
        notes.insert("the input has no NodePool, so no node can be launched".into());
    }
    for pool in &pools {
        index.apply(pool.clone().into());
    }

    let mut classes = BTreeMap::new();
    for pool in &pools {
        let (name, class) = (pool.name_any(), class_of(pool));
        let about = |message: &str| manifests.origins.about("NodePool", &name, message);
        notes.extend(settings::unreadable_on_pool(pool).iter().map(|fault| about(&fault.to_string())));
        let on_premises = index.on_premises_nodes().filter(|(_, its)| *its == Some(&name)).count() as u32;
        if on_premises > 0 {
            notes.insert(about(&format!("has {}", counted(on_premises, "on-premises node"))));
        }
        if index.is_on_premises(&name) {
            manifests.excuse_missing_class(pool, notes);
        } else if !launches_ec2(&class) {
            notes.insert(about(&format!(
                "launches nothing here, and its nodes have no price: there is no offline catalog for {}, \
                 only for EC2NodeClass; `tenon simulate` uses a running cluster's",
                class.kind
            )));
        } else {
            if Paused::of(pool).provisioning {
                notes.insert(about("is paused, so it launches no nodes"));
            }
            classes.insert(translate::class_name(&class), class);
        }
    }
    for (node, _) in index.on_premises_nodes().filter(|(_, pool)| pool.is_none()) {
        let fault = "is labelled as registered, but matches no NodePool";
        notes.insert(manifests.origins.about("Node", node, fault));
    }

    for (name, class) in classes {
        let catalog = catalog_of(&class, manifests, price_list, notes);
        let catalog =
            catalog.map_err(|error| anyhow!(manifests.origins.about(&class.kind, &class.name, error)))?;
        index.set_catalog(&name, Some(Arc::new(catalog)));
    }
    Ok(())
}

/// The Nodes that the pools have launched on EC2.
pub fn ec2_nodes(manifests: &Manifests) -> impl Iterator<Item = &Node> {
    let pools = manifests.pools.iter().filter(|pool| launches_ec2(&class_of(pool)));
    let pools: BTreeSet<_> = pools.map(ResourceExt::name_any).collect();
    manifests.nodes.iter().filter(move |node| {
        !is_registered_by_hand(node)
            && node.labels().get(labels::NODE_POOL).is_some_and(|it| pools.contains(it))
    })
}

fn class_of(pool: &NodePool) -> NodeClassRef {
    pool.normalised().spec.template.spec.node_class_ref
}

fn launches_ec2(class: &NodeClassRef) -> bool {
    *class == NodeClassRef::ec2(&class.name) || auto_mode::is_class(class)
}

fn catalog_of(
    class: &NodeClassRef,
    manifests: &Manifests,
    price_list: &PriceList,
    notes: &mut Notes,
) -> anyhow::Result<Catalog> {
    let name = &class.name;
    if auto_mode::is_class(class) {
        notes.insert("EKS Auto Mode's pools are planned at EC2 prices, without Auto Mode's fee".into());
        let class = manifests.auto_mode_classes.iter().find(|class| class.name_any() == *name);
        let mut catalog = price_list.catalog(Some(&auto_mode::nearest_ec2_class(class)?))?;
        auto_mode::adapt(&mut catalog);
        return Ok(catalog);
    }
    let class = manifests.classes.iter().find(|class: &&EC2NodeClass| class.name_any() == *name);
    if class.is_none() {
        notes.insert(format!("EC2NodeClass {name} is not in the input: assuming AL2023 defaults"));
    }
    price_list.catalog(class)
}
