//! What the pods of each node mean for taking it away. None of it depends on the time, so it is kept until
//! they change.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use rustc_hash::FxHashMap;
use tenon_model::{Block, Shape, Tenant};

use super::Index;
use super::jobs::JobPod;
use super::pod_record::{PodRecord, PodStanding, Role};
use super::records::BudgetRecord;
use crate::store::Key;
use crate::{Shapes, Workload};

#[derive(Debug, Clone, Default)]
pub(super) struct Tenancy {
    pub tenants: Arc<[Tenant]>,
    /// Of the tenants.
    pub workloads: Vec<Arc<Workload>>,
    /// Of the tenants, each with when its youngest pod here was created.
    pub controllers: Vec<(Arc<String>, Timestamp)>,
    /// The workloads that have a ready replica here.
    pub serving: Vec<Arc<Workload>>,
    pub jobs: Vec<JobPod>,
    /// The pod whose protection lasts longest.
    pub protected: Option<(Timestamp, String)>,
    /// The PodDisruptionBudgets of its evictable pods, each with whether all of those pods are unready.
    pub budgets: BTreeMap<Key, bool>,
    pub under_several_budgets: Option<Block>,
    pub unplannable: Option<Block>,
    pub tolerates_every_taint: Option<Block>,
    pub last_event: Option<Timestamp>,
    /// Of its evictable pods.
    shapes: Vec<Arc<Shape>>,
}

impl Tenancy {
    fn add_eviction_risks(&mut self, pod: &PodRecord, shape: &Arc<Shape>) {
        if pod.standing.could_return {
            self.tolerates_every_taint
                .get_or_insert_with(|| Block::ToleratesEveryTaint { pod: full_name(pod, shape) });
        }
        if let Some(workload) = pod.replica_of().filter(|_| !pod.standing.unready) {
            add_once(&mut self.serving, workload);
        }
        if pod.standing.is_job && pod.is_active() && pod.role == Role::Reschedulable {
            self.jobs.push(JobPod {
                name: full_name(pod, shape),
                shape: shape.clone(),
                started: pod.standing.started,
            });
        }
    }

    fn add_owners(&mut self, pod: &PodStanding) {
        if let Some(workload) = &pod.workload {
            add_once(&mut self.workloads, workload);
        }
        if let Some(controller) = &pod.controller {
            match self.controllers.iter_mut().find(|(other, _)| Arc::ptr_eq(other, controller)) {
                Some((_, youngest)) => *youngest = pod.created.max(*youngest),
                None => self.controllers.push((controller.clone(), pod.created)),
            }
        }
    }
}

/// By the name of the Node. Only a fleet fills it, so provisioning pays nothing for it.
#[derive(Debug, Clone, Default)]
pub(super) struct Tenancies {
    by_node: FxHashMap<Key, Tenancy>,
    successor_shapes: Shapes,
}

impl Tenancies {
    pub fn get(&self, node: &str) -> Option<&Tenancy> {
        self.by_node.get(node)
    }

    pub fn forget(&mut self, node: &str) {
        self.by_node.remove(node);
    }

    pub fn forget_covered(&mut self, budget: &BudgetRecord) {
        self.by_node.retain(|_, tenancy| !tenancy.shapes.iter().any(|shape| budget.covers(shape)));
    }
}

impl Index {
    /// Gives every Node that has a claim its tenancy.
    pub(super) fn refresh_tenancies(&mut self) {
        let Tenancies { mut by_node, mut successor_shapes } = std::mem::take(&mut self.tenancies);
        let mut reader =
            Reader { index: self, successor_shapes: &mut successor_shapes, budgets: FxHashMap::default() };
        for (name, _) in self.nodes.iter() {
            if !by_node.contains_key(name) && self.claim_of_node(name).is_some() {
                by_node.insert(name.clone(), reader.read(name));
            }
        }
        self.tenancies = Tenancies { by_node, successor_shapes };
    }
}

struct Reader<'a> {
    index: &'a Index,
    successor_shapes: &'a mut Shapes,
    /// The budgets that cover each interned shape, since a namespace may have thousands to try.
    budgets: FxHashMap<*const Shape, Vec<&'a Key>>,
}

impl<'a> Reader<'a> {
    fn read(&mut self, node: &str) -> Tenancy {
        let mut tenancy = Tenancy::default();
        let mut tenants = Vec::new();
        for (_, pod) in self.index.pods.all_on_node(node) {
            tenancy.last_event = tenancy.last_event.max(pod.standing.last_event);
            let Some(shape) = &pod.shape else { continue };
            if pod.protected_until > tenancy.protected.as_ref().map(|(until, _)| *until) {
                tenancy.protected = pod.protected_until.map(|until| (until, full_name(pod, shape)));
            }
            if pod.is_active() && !pod.standing.stays_with_node {
                self.add_budgets(&mut tenancy, pod, shape);
            }
            tenancy.add_eviction_risks(pod, shape);
            match self.shape_to_place(pod, shape) {
                Ok(Some(shape)) => {
                    add_tenant(&mut tenants, shape, pod.standing.eviction_cost);
                    tenancy.add_owners(&pod.standing);
                }
                Ok(None) => {}
                Err(cause) => {
                    tenancy
                        .unplannable
                        .get_or_insert(Block::UnplannablePod { pod: full_name(pod, shape), cause });
                }
            }
        }
        Tenancy { tenants: tenants.into(), ..tenancy }
    }

    fn add_budgets(&mut self, tenancy: &mut Tenancy, pod: &PodRecord, shape: &'a Arc<Shape>) {
        add_once(&mut tenancy.shapes, shape);
        let covering = || self.index.budgets_covering(shape).map(|(name, _)| name).collect();
        match self.budgets.entry(Arc::as_ptr(shape)).or_insert_with(covering).as_slice() {
            [] => {}
            [only] => *tenancy.budgets.entry(Key::clone(only)).or_insert(true) &= pod.standing.unready,
            _ => {
                let block = || Block::SeveralPodBudgets { pod: full_name(pod, shape) };
                tenancy.under_several_budgets.get_or_insert_with(block);
            }
        }
    }

    /// `None` for a pod that needs no other node.
    fn shape_to_place(&mut self, pod: &PodRecord, shape: &Arc<Shape>) -> Result<Option<Arc<Shape>>, String> {
        let changed = self.index.changed_successor(pod, shape);
        match &pod.role {
            Role::Reschedulable if pod.volume_claims.is_empty() && changed.is_none() => {
                Ok(Some(shape.clone()))
            }
            Role::Reschedulable => {
                let shape = changed.as_ref().unwrap_or(shape);
                let whole =
                    self.index.volumes.attached(shape, &pod.volume_claims).map_err(|it| it.to_string())?;
                Ok(Some(self.successor_shapes.intern(Arc::unwrap_or_clone(whole))))
            }
            Role::Unplannable { cause } => Err(cause.to_string()),
            Role::Daemon { .. } | Role::Static | Role::Ending => Ok(None),
        }
    }
}

fn full_name(pod: &PodRecord, shape: &Shape) -> String {
    format!("{}/{}", shape.namespace, pod.standing.name)
}

fn add_once<T>(interned: &mut Vec<Arc<T>>, value: &Arc<T>) {
    if !interned.iter().any(|other| Arc::ptr_eq(other, value)) {
        interned.push(value.clone());
    }
}

fn add_tenant(tenants: &mut Vec<Tenant>, shape: Arc<Shape>, cost: f64) {
    match tenants.iter_mut().find(|other| Arc::ptr_eq(&other.shape, &shape) && other.cost == cost) {
        Some(tenant) => tenant.count += 1,
        None => tenants.push(Tenant { shape, count: 1, cost }),
    }
}
