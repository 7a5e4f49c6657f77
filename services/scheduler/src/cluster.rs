//! All that a replica knows of the cluster, whether it leads or not.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject};
use kube::runtime::watcher;
use tenon_cluster::buffers::Buffer;
use tenon_cluster::moves::MoveRecord;
use tenon_cluster::{Changed, Event, Index, Interruptions, Mirror};
use tenon_crds::{NodeOverlay, annotations};
use tenon_model::{Catalog, Demand, Node, NodePhase, OfferingScope, Policy};
use tenon_planner::MovedPods;

use crate::Settings;
use crate::desk::{MovesView, SeatRules, Site, StandIns, View};
use crate::pools::{self, Class, Pool, Unready};

pub struct Cluster {
    pub index: Index,
    pub pools: Mirror<Arc<Pool>>,
    pub overlays: Mirror<NodeOverlay>,
    pub buffers: Vec<Buffer>,
    pub interruptions: Interruptions,
    classes: Mirror<Class>,
    /// The generation of each class that its catalog in the index was resolved from.
    catalog_generations: BTreeMap<String, i64>,
    claims_with_seats: Mirror<()>,
    claims_in_moves: Mirror<MoveRecord>,
    /// The id of the move that each was launched for.
    replacements: Mirror<String>,
    namespaces_without_seats: Mirror<()>,
    class_kind: ApiResource,
    policy: Policy,
    seats_disabled: bool,
}

impl Cluster {
    pub fn new(settings: &Settings, class_kind: &ApiResource) -> Self {
        Self {
            index: Index::default(),
            pools: Mirror::default(),
            overlays: Mirror::default(),
            buffers: Vec::new(),
            interruptions: Interruptions::default(),
            classes: Mirror::default(),
            catalog_generations: BTreeMap::new(),
            claims_with_seats: Mirror::default(),
            claims_in_moves: Mirror::default(),
            replacements: Mirror::default(),
            namespaces_without_seats: Mirror::default(),
            class_kind: class_kind.clone(),
            policy: settings.policy.policy(),
            seats_disabled: settings.disable_seats,
        }
    }

    pub fn apply(&mut self, event: Event) -> Changed {
        match &event {
            Event::NodePool(event) => {
                self.interruptions.observe(event, Timestamp::now());
                self.pools.fold(event, Pool::read);
            }
            Event::NodeOverlay(event) => self.overlays.fold(event, |overlay| overlay.0.clone().ok()),
            Event::Node(event) => self.interruptions.observe(event, Timestamp::now()),
            Event::NodeClaim(event) => {
                self.interruptions.observe(event, Timestamp::now());
                self.claims_with_seats
                    .fold(event, |claim| claim.annotations().get(annotations::SEATS).map(drop));
                self.claims_in_moves.fold(event, MoveRecord::of);
                self.replacements
                    .fold(event, |claim| claim.annotations().get(annotations::REPLACES).cloned());
            }
            Event::Namespace(event) => {
                self.namespaces_without_seats.fold(event, |space| pools::declines_seats(space).then_some(()));
            }
            _ => {}
        }
        self.index.apply(event)
    }

    pub fn apply_class(&mut self, event: &watcher::Event<DynamicObject>) {
        self.classes.fold(event, |class| Some(Class::read(class)));
    }

    /// `None` withdraws the catalog. Otherwise it comes with the generation that it was resolved from.
    pub fn set_catalog(&mut self, class: &str, catalog: Option<(i64, Catalog)>) -> Changed {
        let Some((generation, catalog)) = catalog else {
            self.catalog_generations.remove(class);
            return self.index.set_catalog(class, None);
        };
        // A launcher that lags must not undo the work of one that does not.
        let current = self.classes.entries().get(class).and_then(|class| class.generation);
        if Some(generation) < current && self.catalog_generations.get(class).copied() == current {
            return Changed::Nothing;
        }
        self.catalog_generations.insert(class.to_owned(), generation);
        self.index.set_catalog(class, Some(Arc::new(catalog)))
    }

    pub fn is_synced(&self) -> bool {
        self.index.is_synced() && self.classes.is_synced()
    }

    pub fn class_of(&self, pool: &Pool) -> Result<&Class, Unready> {
        let kind = (self.class_kind.group.as_str(), self.class_kind.kind.as_str());
        pools::ready_class(pool.class_ref(), kind, self.classes.entries())
    }

    pub fn class_generation(&self, pool: &Pool) -> Option<i64> {
        self.classes.entries().get(&pool.class_ref().name)?.generation
    }

    /// Whether some pool could launch if only a launcher had told what its class offers.
    pub fn awaits_catalogs(&self) -> bool {
        self.pools.entries().values().any(|pool| self.class_of(pool).is_ok() && !self.has_catalog(pool))
    }

    fn has_catalog(&self, pool: &Pool) -> bool {
        self.catalog_generations.get(&pool.class_ref().name).copied() >= self.class_generation(pool)
    }

    pub fn view(&mut self, unavailable: Vec<OfferingScope>, now: Timestamp) -> View {
        let mut snapshot = self.index.snapshot(now);
        let sites = std::mem::take(&mut snapshot.nodes).into_iter().map(|node| self.site(node));
        let sites = sites.map(|site| (site.id.clone(), site)).collect();
        let pools_left_out = self.pools_left_out();
        snapshot.pools.retain(|pool| !pools_left_out.contains_key(&pool.name));
        snapshot.unavailable = unavailable;
        snapshot.unavailable.extend(self.interruptions.excluded(now).cloned());
        snapshot.penalties = self.interruptions.penalties(now);
        snapshot.policy = self.policy.clone();

        let declining = self.pools.entries().iter().filter(|(_, pool)| pools::declines_seats(&pool.object));
        let seats = SeatRules {
            disabled: self.seats_disabled,
            pools_without: declining.map(|(name, _)| name.clone()).collect(),
            namespaces_without: self.namespaces_without_seats.entries().keys().cloned().collect(),
        };
        View { snapshot, sites, pools_left_out, seats, moves: self.moves() }
    }

    fn moves(&self) -> MovesView {
        let marks = self.claims_in_moves.entries();
        let displaced = self.index.displaced_pods().filter_map(|pod| {
            let mark = marks.get(self.index.claim_of_node(&pod.node)?)?;
            Some(((&mark.id, Arc::as_ptr(&pod.shape)), &pod.shape))
        });
        let displaced = displaced.into_group_map().into_iter().map(|((id, _), shapes)| {
            (id.clone(), MovedPods { shape: shapes[0].clone(), count: shapes.len() as u32 })
        });
        let replacements = self.replacements.entries().iter();
        MovesView {
            marks: marks.iter().map(|(claim, mark)| (claim.as_str().into(), mark.clone())).collect(),
            replacements: replacements.map(|(claim, id)| (claim.as_str().into(), id.clone())).collect(),
            displaced: displaced.collect(),
        }
    }

    fn site(&self, node: Arc<Node>) -> Site {
        let claim = self.index.claim_of_node(&node.name);
        let will_be_held = node.phase != NodePhase::Running
            && claim.is_some_and(|claim| self.claims_with_seats.entries().contains_key(claim));
        Site {
            id: claim.unwrap_or(&node.name).into(),
            has_claim: claim.is_some(),
            held: will_be_held || claim.is_some() && self.index.is_held(&node.name),
            node,
        }
    }

    fn pools_left_out(&self) -> BTreeMap<String, String> {
        let left_out = self.pools.entries().iter().filter_map(|(name, pool)| {
            let unheard = || format!("no launcher has reported what class {} offers", pool.class_ref().name);
            let why = pool.obstacle(&self.class_of(pool)).or_else(|| (!self.has_catalog(pool)).then(unheard));
            Some((name.clone(), why?))
        });
        left_out.collect()
    }

    /// The pods that must move off leaving nodes, as of the last view, and the room that buffers ask for.
    pub fn stand_ins(&self) -> Vec<StandIns> {
        let by_address = self.index.displaced_pods().into_group_map_by(|pod| Arc::as_ptr(&pod.shape));
        let displaced = by_address.into_values().sorted_by_key(|pods| pods[0].uid.clone());
        let displaced = displaced.map(|pods| StandIns {
            buffer: None,
            shape: pods[0].shape.clone(),
            count: pods.len() as u32,
        });
        let buffers = self.buffers.iter().filter_map(|buffer| {
            let Demand { shape, count, .. } = buffer.room.as_ref().ok()?.demand.clone();
            Some(StandIns { buffer: Some(buffer.key.clone()), shape, count })
        });
        displaced.chain(buffers).collect()
    }
}
