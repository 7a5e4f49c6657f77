//! The main job, as a user with `kubectl` sees it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, ensure};
use kube::ResourceExt;
use tenon_crds::{NodeClaim, Notice, labels};
use tenon_e2e::{Change, Cluster, INFLATE, eventually};

const POOL: &str = include_str!("../../fixtures/v1beta1-pool.yaml");
const CPU_LIMIT: u32 = 400;
const LARGEST_NODE_CPUS: u32 = 32;

#[tokio::test(flavor = "multi_thread")]
async fn old_manifests_scale_up_to_the_pools_limit_and_never_past_it() {
    let cluster = Cluster::start().await;
    let mut history = cluster.record::<NodeClaim>().await;
    cluster.apply(POOL).await;
    cluster.apply(INFLATE).await;

    cluster.scale("inflate", 200).await;
    cluster.wait_until_running("inflate", 200).await;
    eventually("kubectl shows the claims and the pool", async || check_listings(&cluster).await).await;
    eventually("the old spellings are pointed out", async || check_notices(&cluster).await).await;
    for instance in cluster.instances() {
        assert_eq!(instance.tags.get("team").map(String::as_str), Some("platform"));
    }

    cluster.scale("inflate", 450).await;
    eventually("every waiting pod is told of the limit", async || check_waiting_pods(&cluster, 450).await)
        .await;

    let launched: u32 = cluster.instances().iter().map(|instance| instance.instance_type.vcpus).sum();
    assert!(launched <= CPU_LIMIT, "the cloud launched {launched} CPUs");
    assert!(launched > CPU_LIMIT - LARGEST_NODE_CPUS, "the pool stopped early, at {launched} CPUs");
    let peak = peak_cpus(history.changes());
    assert!((launched..=CPU_LIMIT).contains(&peak), "the claims peaked at {peak} CPUs");
}

async fn check_listings(cluster: &Cluster) -> anyhow::Result<()> {
    let instances = cluster.instances();
    let listing = cluster.kubectl("get nodeclaims").await;
    let (header, claims) = table(&listing)?;
    ensure!(header == ["NAME", "TYPE", "CAPACITY", "ZONE", "NODE", "READY", "AGE"], "{listing}");
    ensure!(claims.len() == instances.len(), "{} instances for\n{listing}", instances.len());
    for instance in &instances {
        let (kind, node) = (&instance.instance_type.name, &instance.private_dns_name);
        let expected = [kind, instance.capacity_type.as_str(), instance.zone.name, node, "True"];
        let is_listed =
            claims.iter().any(|row| row[0].starts_with("default-") && row[1..].starts_with(&expected));
        ensure!(is_listed, "no {expected:?} in\n{listing}");
    }

    let listing = cluster.kubectl("get nodepools").await;
    let (header, pools) = table(&listing)?;
    ensure!(header == ["NAME", "NODECLASS", "NODES", "READY", "AGE"], "{listing}");
    let nodes = instances.len().to_string();
    ensure!(pools.len() == 1 && pools[0].starts_with(&["default", "default", &nodes, "True"]), "{listing}");
    Ok(())
}

type Row<'a> = Vec<&'a str>;

fn table(listing: &str) -> anyhow::Result<(Row<'_>, Vec<Row<'_>>)> {
    let mut rows = listing.lines().map(|line| line.split_whitespace().collect());
    Ok((rows.next().context("nothing is listed")?, rows.collect()))
}

async fn check_notices(cluster: &Cluster) -> anyhow::Result<()> {
    let events = cluster.events(Notice::EVENT_REASON).await;
    for (kind, current_spelling) in [
        ("NodePool", "apiVersion: karpenter.sh/v1"),
        ("NodePool", "WhenEmptyOrUnderutilized"),
        ("EC2NodeClass", "al2023@latest"),
    ] {
        let about_kind = events.iter().filter(|event| event.involved_object.kind.as_deref() == Some(kind));
        let messages: Vec<_> = about_kind.filter_map(|event| event.message.as_deref()).collect();
        let advises = |message: &&str| {
            message.split_once("write").is_some_and(|(_, advice)| advice.contains(current_spelling))
        };
        ensure!(messages.iter().any(advises), "no {current_spelling} for the {kind} in {messages:?}");
    }
    Ok(())
}

/// Holds only once the scale-up is over: a pod with a node on its way waits too, and has no such event.
async fn check_waiting_pods(cluster: &Cluster, replicas: usize) -> anyhow::Result<()> {
    let claims = cluster.claims().await;
    let is_ready =
        |claim: &NodeClaim| claim.status.as_ref().is_some_and(|status| status.conditions.is_true("Ready"));
    ensure!(claims.iter().all(is_ready), "claims are still in flight");

    let pods = cluster.pods("inflate").await;
    ensure!(pods.len() == replicas, "only {} pods exist", pods.len());
    let waiting = pods.iter().filter(|pod| pod.spec.as_ref().is_some_and(|spec| spec.node_name.is_none()));
    let waiting: BTreeSet<_> = waiting.map(ResourceExt::name_any).collect();
    ensure!(!waiting.is_empty(), "no pod waits");

    let events = cluster.events("FailedScheduling").await.into_iter();
    let naming_the_limit =
        events.filter(|event| event.message.as_ref().is_some_and(|text| text.contains("limit")));
    let told: BTreeSet<_> = naming_the_limit.filter_map(|event| event.involved_object.name).collect();
    ensure!(
        waiting.is_subset(&told),
        "{} of {} have no event",
        waiting.difference(&told).count(),
        waiting.len()
    );
    Ok(())
}

/// The most CPUs that the claims could have turned into, at any moment of the API server's record.
fn peak_cpus(changes: &[Change<NodeClaim>]) -> u32 {
    let mut live = BTreeMap::new();
    let totals = changes.iter().map(|Change { object, deleted }| {
        live.insert(object.name_any(), if *deleted { 0 } else { most_cpus(object) });
        live.values().sum()
    });
    totals.max().unwrap_or(0)
}

/// The CPUs of the type that a claim has launched, or else of the largest that it allows.
fn most_cpus(claim: &NodeClaim) -> u32 {
    if let Some(launched) = claim.labels().get(labels::INSTANCE_TYPE) {
        return cpus_of(launched);
    }
    let types = claim.spec.requirements.iter().filter(|requirement| requirement.key == labels::INSTANCE_TYPE);
    types
        .flat_map(|types| &types.values)
        .map(|name| cpus_of(name))
        .max()
        .expect("a claim lists its instance types")
}

/// In the pool's families, an `xlarge` has 4 CPUs and an `8xlarge` 32.
fn cpus_of(instance_type: &str) -> u32 {
    let multiple = instance_type.split_once('.').and_then(|(_, size)| size.strip_suffix("xlarge"));
    4 * multiple.unwrap_or_else(|| panic!("the pool does not allow {instance_type}")).parse().unwrap_or(1)
}
