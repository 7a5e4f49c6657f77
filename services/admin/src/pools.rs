//! What is read from the NodePool objects themselves, since the index keeps less.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use kube::api::ListParams;
use kube::core::DeserializeGuard;
use kube::{Api, Client, ResourceExt};
use tenon_cluster::{
    Index, Ownership, Paused, PoolHealth, describe_foreign, settings, translate, unreadable_budget,
};
use tenon_crds::NodePool;
use tenon_crds::conditions::{NODE_CLASS_READY, READY};
use tenon_overview::cost::Price;
use tenon_proto::admin::v1 as api;

use crate::cluster_copy::PlannerInput;
use crate::{errors, wire};

/// By name. One that does not parse is left out; the index sets it aside, and `doctor` reports that.
pub async fn list(client: &Client) -> tonic::Result<Vec<NodePool>> {
    let listed = Api::<DeserializeGuard<NodePool>>::all(client.clone()).list(&ListParams::default()).await;
    Ok(listed.map_err(errors::cannot("list NodePools"))?.into_iter().filter_map(|pool| pool.0.ok()).collect())
}

pub fn own<'a>(pools: &'a [NodePool], ownership: &'a Ownership) -> impl Iterator<Item = &'a NodePool> {
    pools.iter().filter(|pool| ownership.owns(*pool))
}

pub fn summaries<'a>(
    pools: impl Iterator<Item = &'a NodePool>,
    input: &PlannerInput,
    index: &Index,
) -> Vec<api::Pool> {
    let by_pool =
        input.pool_nodes().map(|(node, price)| (node.pool().unwrap_or_default(), price)).into_group_map();
    let summary = |pool: &NodePool| {
        let name = pool.name_any();
        let prices = by_pool.get(name.as_str()).map_or(&[][..], Vec::as_slice);
        let price: Price = prices.iter().copied().sum();
        let allowances = index.budget_allowances(&name).into_iter().flatten().map(|(reason, allowance)| {
            let (nodes, limited_by) = (allowance.nodes, allowance.limited_by.to_string());
            api::Allowance { motive: reason.to_string(), nodes, reason: limited_by }
        });
        api::Pool {
            ready: is_ready(pool),
            paused: wire::activities(Paused::of(pool)),
            nodes: prices.len() as u32,
            price_per_hour: price.per_hour,
            price_estimated: price.is_estimate,
            allowances: allowances.collect(),
            name,
        }
    };
    pools.map(summary).collect()
}

/// The first of its settings that cannot be read, as a clause.
pub fn unreadable_setting(pool: &NodePool) -> Option<String> {
    let budget =
        || unreadable_budget(pool).map(|fault| format!("{fault}, so the budgets allow no node to go"));
    settings::unreadable_on_pool(pool).first().map(ToString::to_string).or_else(budget)
}

pub fn is_ready(pool: &NodePool) -> bool {
    pool.status.as_ref().is_some_and(|status| status.conditions.is_true(READY))
}

/// What is wrong with the pool or its class, as a clause.
pub fn problem(pool: &NodePool) -> Option<String> {
    if let Err(invalid) = translate::pool(pool, Arc::default()) {
        return Some(format!("is invalid ({invalid})"));
    }
    let class = pool.status.as_ref()?.conditions.get(NODE_CLASS_READY)?;
    let is_current = class.observed_generation == pool.metadata.generation;
    (is_current && class.status == "False").then(|| format!("is not ready ({})", class.message))
}

/// Why its owner wants it to launch nothing, as a clause.
pub fn stop_reason(pool: &NodePool) -> Option<&'static str> {
    if pool.metadata.deletion_timestamp.is_some() {
        Some("is being deleted")
    } else {
        Paused::of(pool).provisioning.then_some("has its provisioning paused")
    }
}

/// The pools that pods cannot grow, each with the reason.
pub fn idle(pools: &[NodePool], input: &PlannerInput) -> BTreeMap<String, String> {
    let snapshot = &input.fleet.snapshot;
    let active: HashSet<&str> = snapshot.pools.iter().map(|pool| pool.name.as_str()).collect();
    let on_premises: HashSet<&str> =
        snapshot.nodes.iter().filter_map(|node| node.on_premises_pool.as_deref()).collect();
    let is_idle = |pool: &&NodePool| !active.contains(pool.name_any().as_str());
    let why = |pool: &NodePool| {
        if let Some(kind) = input.ownership.foreign_kind(pool) {
            return describe_foreign(&kind);
        }
        if pool.is_classless() && on_premises.contains(pool.name_any().as_str()) {
            return "is for on-premises nodes, and launches none".to_owned();
        }
        if let Some(reason) = stop_reason(pool) {
            return reason.to_owned();
        }
        if pool.spec.replicas.is_some() {
            return "is static, so pods do not grow it".to_owned();
        }
        if let Some(reason) = problem(pool).or_else(|| PoolHealth::of(pool).pause()) {
            return reason;
        }
        if pool.is_classless() {
            return "names no node class".to_owned();
        }
        let class = translate::class_name(&pool.normalised().spec.template.spec.node_class_ref);
        format!("no launcher offers anything for {class}")
    };
    pools.iter().filter(is_idle).map(|pool| (pool.name_any(), why(pool))).collect()
}
