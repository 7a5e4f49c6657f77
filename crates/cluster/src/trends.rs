//! Follows how the replicas of Deployments and StatefulSets change, and works out each pool's [`Trend`] from that.
//!
//! It goes by the replicas that are wanted, and not by pods. Pods also come and go with evictions, and those of one
//! large scale-up take minutes to bind. Nothing is stored: a process that has just started sees no trend.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::apps::v1::{ReplicaSet, StatefulSet};
use kube::runtime::watcher;
use rustc_hash::FxHashMap;
use tenon_model::{Demand, Node, OptimizeFor, Resources, Shape, Trend};

use crate::store::{Store, qualified_name};
use crate::{Index, Workload, translate};

/// Growth is the median change in five periods. One step may straddle two of them, and so never counts.
const GROWTH: Periods = Periods { count: 5, length: SignedDuration::from_secs(20) };
/// These are long enough for the ups and downs of single workloads to cancel out.
const PACE: Periods = Periods { count: 5, length: SignedDuration::from_secs(80) };
/// About as long as a node takes to start.
const MINUTES_AHEAD: f64 = 1.0;
/// Of a pool's requests. It bounds what a trend that breaks off can cost.
const MOST_AHEAD: f64 = 0.1;

#[derive(Debug, Clone, Default)]
pub struct Trends {
    replica_sets: Store<Wanted>,
    stateful_sets: Store<Wanted>,
    /// Of the workloads that want any. A Deployment has several ReplicaSets while it rolls out.
    replicas: FxHashMap<Arc<Workload>, i64>,
    /// Oldest first.
    scalings: VecDeque<Scaling>,
    /// The workloads that `scalings` names.
    scaled: BTreeMap<Arc<Workload>, Scaled>,
}

#[derive(Debug, Clone)]
struct Wanted {
    workload: Arc<Workload>,
    replicas: i64,
}

#[derive(Debug, Clone)]
struct Scaling {
    at: Timestamp,
    workload: Arc<Workload>,
    added: i64,
}

#[derive(Debug, Clone, Default)]
struct Scaled {
    scalings: usize,
    /// The pool and the shape of the pod that has last come or gone.
    latest_pod: Option<(String, Arc<Shape>)>,
}

impl Trends {
    pub fn observe_replica_set(&mut self, event: &watcher::Event<ReplicaSet>, now: Timestamp) {
        let changes = fold(&mut self.replica_sets, event, |set| {
            (Workload::of_replica_set(set), set.spec.as_ref().and_then(|spec| spec.replicas))
        });
        self.record(changes, now);
    }

    pub fn observe_stateful_set(&mut self, event: &watcher::Event<StatefulSet>, now: Timestamp) {
        let changes = fold(&mut self.stateful_sets, event, |set| {
            (Workload::itself(set), set.spec.as_ref().and_then(|spec| spec.replicas))
        });
        self.record(changes, now);
    }

    /// Call it for a pod that has changed, while the index has it.
    pub fn observe_pod(&mut self, uid: &str, index: &Index) {
        if let Some((workload, pool, shape)) = index.pod_in_pool(uid)
            && let Some(scaled) = self.scaled.get_mut(workload)
        {
            scaled.latest_pod = Some((pool.to_owned(), shape.clone()));
        }
    }

    fn record(&mut self, changes: BTreeMap<Arc<Workload>, i64>, now: Timestamp) {
        for (workload, added) in changes {
            let before = self.replicas.remove(&workload).unwrap_or(0);
            if before + added <= 0 {
                continue;
            }
            self.replicas.insert(workload.clone(), before + added);
            // That a workload is created or deleted says nothing about the next minutes.
            if before > 0 && added != 0 {
                self.scaled.entry(workload.clone()).or_default().scalings += 1;
                self.scalings.push_back(Scaling { at: now, workload, added });
            }
        }
        while let Some(old) = self.scalings.pop_front_if(|scaling| PACE.index_of(scaling.at, now).is_none()) {
            if let Some(scaled) = self.scaled.get_mut(&old.workload).filter(|scaled| scaled.scalings > 1) {
                scaled.scalings -= 1;
            } else {
                self.scaled.remove(&old.workload);
            }
        }
    }

    /// By the name of the pool. A pool that is not listed has no trend.
    pub fn by_pool(&self, nodes: &[Arc<Node>], index: &Index, now: Timestamp) -> BTreeMap<String, Trend> {
        let mut pools = BTreeMap::<&str, Vec<(&Scaling, &Arc<Shape>)>>::new();
        for scaling in self.scalings.iter().filter(|scaling| PACE.index_of(scaling.at, now).is_some()) {
            if let Some((pool, shape)) =
                self.scaled.get(&scaling.workload).and_then(|it| it.latest_pod.as_ref())
            {
                pools.entry(pool).or_default().push((scaling, shape));
            }
        }
        if pools.is_empty() {
            return BTreeMap::new();
        }
        let mut requests = BTreeMap::<&str, Resources>::new();
        for (pool, node) in nodes.iter().filter_map(|node| Some((node.pool()?, node))) {
            *requests.entry(pool).or_default() += &node.requested;
        }
        let trend = |(pool, scalings)| {
            let history = PoolHistory { scalings, requests: requests.get(pool)?, now };
            Some((String::from(pool), history.trend(index.optimize_for(pool))))
        };
        pools.into_iter().filter_map(trend).collect()
    }
}

/// Returns how many replicas the event adds to each workload.
fn fold<K: kube::Resource>(
    store: &mut Store<Wanted>,
    event: &watcher::Event<K>,
    read: impl FnOnce(&K) -> (Workload, Option<i32>),
) -> BTreeMap<Arc<Workload>, i64> {
    let changes = store.fold_by(event, qualified_name, |set| {
        let (workload, replicas) = read(set);
        Some(Wanted { workload: Arc::new(workload), replicas: replicas.filter(|count| *count > 0)?.into() })
    });
    let mut added = BTreeMap::new();
    for change in &changes {
        for (wanted, sign) in [(change.old.as_ref(), -1), (store.get(&change.key), 1)] {
            if let Some(Wanted { workload, replicas }) = wanted {
                *added.entry(workload.clone()).or_default() += sign * replicas;
            }
        }
    }
    added
}

/// Equal spans of time that end now.
#[derive(Clone, Copy)]
struct Periods {
    count: usize,
    length: SignedDuration,
}

impl Periods {
    /// The latest period is the first.
    fn index_of(self, at: Timestamp, now: Timestamp) -> Option<usize> {
        let index = now.duration_since(at).div_duration_f64(self.length) as usize;
        (index < self.count).then_some(index)
    }
}

struct PoolHistory<'a> {
    scalings: Vec<(&'a Scaling, &'a Arc<Shape>)>,
    requests: &'a Resources,
    now: Timestamp,
}

impl PoolHistory<'_> {
    fn trend(&self, optimize_for: OptimizeFor) -> Trend {
        let growth = median(self.rates(GROWTH));
        let pace = median(self.rates(PACE).into_iter().map(f64::abs).collect());
        let minutes_ahead = match optimize_for {
            OptimizeFor::Cost => 0.0,
            OptimizeFor::Both => MINUTES_AHEAD,
            OptimizeFor::Pods => 2.0 * MINUTES_AHEAD,
        };
        Trend { growth, pace, expected: self.expected_pods(growth.min(MOST_AHEAD) * minutes_ahead) }
    }

    /// The change in each period, as a share of the pool's requests a minute.
    fn rates(&self, periods: Periods) -> Vec<f64> {
        let minutes = periods.length.as_secs_f64() / 60.0;
        let mut rates = vec![0.0; periods.count];
        for (scaling, shape) in &self.scalings {
            if let Some(index) = periods.index_of(scaling.at, self.now) {
                rates[index] += scaling.added as f64 * self.share(shape) / minutes;
            }
        }
        rates
    }

    /// Pods like those that were added lately, and in the same proportions, which make up this share of the pool.
    fn expected_pods(&self, share: f64) -> Vec<Demand> {
        let mut added = BTreeMap::<&Workload, (&Arc<Shape>, f64)>::new();
        for (scaling, shape) in &self.scalings {
            // A new node cannot have the pods that a required affinity follows.
            let follows = shape.affinity.iter().any(|term| term.weight.is_none());
            if scaling.added > 0 && !follows && GROWTH.index_of(scaling.at, self.now).is_some() {
                added.entry(&scaling.workload).or_insert((shape, 0.0)).1 += scaling.added as f64;
            }
        }
        let added = added.into_values().map(|(shape, count)| (shape, count, self.share(shape)));
        let mut added: Vec<_> = added.filter(|(.., each)| *each > 0.0).collect();
        added.sort_by(|(.., a), (.., b)| b.total_cmp(a));
        let total: f64 = added.iter().map(|(_, count, each)| count * each).sum();

        // From the largest pod to the smallest, and what rounding leaves over goes to the next.
        let (mut expected, mut left) = (Vec::new(), 0.0);
        for (shape, count, each) in added {
            left += share * count * each / total;
            let count = (left / each).round() as u32;
            if count > 0 {
                left -= f64::from(count) * each;
                let shape =
                    translate::without_binding_labels(shape).map_or_else(|| Arc::clone(shape), Arc::new);
                expected.push(Demand { shape, count, is_buffer: true });
            }
        }
        expected
    }

    /// The mean of one pod's shares of the pool's CPU and memory.
    fn share(&self, shape: &Shape) -> f64 {
        let of = |part: i64, whole: i64| part as f64 / whole.max(part).max(1) as f64;
        of(shape.requests.cpu, self.requests.cpu).midpoint(of(shape.requests.memory, self.requests.memory))
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
