//! From manifests to the planner's snapshot, through the same index that the scheduler keeps.

use std::collections::BTreeSet;
use std::mem::take;
use std::sync::Arc;

use anyhow::{anyhow, bail};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use tenon_cluster::{Index, Paused, pods};
use tenon_crds::{EC2NodeClass, NodeClassRef};
use tenon_manifests::{Demands, Manifests, Notes, PodGroup, gather_demands};
use tenon_model::{Policy, Snapshot};
use tenon_provider_aws::OfflineTable;

pub struct Problem {
    pub snapshot: Snapshot,
    /// The pods of each of the snapshot's demands.
    pub pods: Vec<Vec<PodGroup>>,
    /// Pods that are in no demand, and why.
    pub refused: Vec<(PodGroup, String)>,
}

/// The input, in an index.
pub struct Cluster {
    pub index: Index,
    /// The pods that have no node, and buffers' units.
    pub demands: Demands,
}

impl Cluster {
    pub fn load(manifests: &mut Manifests, table: &OfflineTable, notes: &mut Notes) -> anyhow::Result<Self> {
        let mut index = Index::default();
        add_pools(manifests, table, &mut index, notes)?;

        let node_names: BTreeSet<_> = manifests.nodes.iter().map(ResourceExt::name_any).collect();
        let is_bound = |pod: &Pod| pods::node_name(pod).is_some_and(|node| node_names.contains(node));
        let demands = gather_demands(manifests, is_bound, &mut index, notes)?;

        for mut pod in
            take(&mut manifests.pods).into_iter().filter(|pod| is_bound(pod) || pods::is_daemon(pod))
        {
            // Without a UID, the index knows a pod by the name that is printed.
            pod.metadata.uid = None;
            index.apply(pod.into());
        }
        let nodes = take(&mut manifests.nodes).into_iter().map(Into::into);
        let daemon_sets = take(&mut manifests.daemon_sets).into_iter().map(Into::into);
        let pod_budgets = take(&mut manifests.pod_budgets).into_iter().map(Into::into);
        for event in nodes.chain(daemon_sets).chain(pod_budgets).chain(take(&mut manifests.events)) {
            index.apply(event);
        }
        if let Some(object) = index.set_aside().next() {
            bail!(manifests.origins.about(&object.kind, &object.name, &object.error));
        }
        Ok(Self { index, demands })
    }
}

impl Problem {
    pub fn pose(
        Cluster { mut index, mut demands }: Cluster,
        policy: Policy,
        now: Timestamp,
    ) -> anyhow::Result<Self> {
        let cluster = index.snapshot(now);
        for pod in index.displaced_pods() {
            demands.add(Ok(pod.shape.clone()), PodGroup::one(pod.uid.clone()))?;
        }
        let (wanted, pods) = demands.take();
        Ok(Self { snapshot: Snapshot { demands: wanted, policy, ..cluster }, pods, refused: demands.refused })
    }
}

fn add_pools(
    manifests: &mut Manifests,
    table: &OfflineTable,
    index: &mut Index,
    notes: &mut Notes,
) -> anyhow::Result<()> {
    if manifests.pools.is_empty() {
        notes.insert("the input has no NodePool, so no node can be launched".into());
    }
    let mut class_names = BTreeSet::new();
    for pool in take(&mut manifests.pools) {
        let class = pool.normalised().spec.template.spec.node_class_ref;
        let about = |message: &str| manifests.origins.about("NodePool", &pool.name_any(), message);
        if class != NodeClassRef::ec2(&class.name) {
            notes.insert(about("left out: the built-in catalog is only for pools with an EC2NodeClass"));
            continue;
        }
        if pool.spec.replicas.is_some() {
            notes.insert(about("is static, so pods add no nodes to it"));
        }
        if Paused::of(&pool).provisioning {
            notes.insert(about("is paused, so it launches no nodes"));
        }
        class_names.insert(class.name);
        index.apply(pool.into());
    }
    for name in class_names {
        let class = manifests.classes.iter().find(|class: &&EC2NodeClass| class.name_any() == name);
        if class.is_none() {
            notes.insert(format!("EC2NodeClass {name} is not in the input: assuming AL2023 defaults"));
        }
        let catalog = table.catalog(class);
        let catalog =
            catalog.map_err(|error| anyhow!(manifests.origins.about("EC2NodeClass", &name, error)))?;
        index.set_catalog(&name, Some(Arc::new(catalog)));
    }
    Ok(())
}
