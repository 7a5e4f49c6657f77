//! The snapshot compiled for planning, and the answers that no placement changes.

use std::rc::Rc;

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tenon_model::{Requirements, Snapshot, Toleration};

use crate::amounts::{Amounts, Axes};
use crate::ledger::Ledger;
use crate::offers::{ClassId, Classes, OfferId, OfferSet, Offers, UnexpectedOffers};
use crate::pack::Menus;
use crate::rules::{Counts, Domain, Role, Roles, RuleKind, Rules, Scope};
use crate::stance::Stance;

/// The offers of a class that lie in one domain of each of a pod's wide rules.
#[derive(Debug, Clone)]
pub struct Cell<'a> {
    pub class: ClassId,
    /// In the order of [`Stance::wide_roles`].
    pub domains: Place<'a>,
}

pub type Place<'a> = SmallVec<[Domain<'a>; 2]>;

/// The offers of each domain of a scope.
type Partition<'a> = Rc<[(Domain<'a>, ClassId)]>;

/// What a pod asks of a node's labels and taints.
#[derive(PartialEq, Eq, Hash)]
struct Wishes<'a> {
    node_terms: &'a [Requirements],
    volume_terms: &'a [Requirements],
    node_preference: Option<&'a Requirements>,
    tolerations: &'a [Toleration],
    avoids_soft_taints: bool,
}

pub struct Problem<'a> {
    pub snapshot: &'a Snapshot,
    pub axes: &'a Axes<'a>,
    pub offers: &'a Offers<'a>,
    pub rules: &'a Rules<'a>,
    /// By demand.
    pub sizes: &'a [Amounts],
    pub classes: Classes<'a>,
    pub menus: Menus<'a>,
    pub unexpected: UnexpectedOffers<'a>,
    /// Available, and within every ceiling before anything is planned.
    obtainable: OfferSet,
    by_wishes: FxHashMap<Wishes<'a>, ClassId>,
    by_size: FxHashMap<(ClassId, &'a Amounts), ClassId>,
    partitions: FxHashMap<&'a Scope<'a>, Partition<'a>>,
}

impl<'a> Problem<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        axes: &'a Axes<'a>,
        offers: &'a Offers<'a>,
        rules: &'a Rules<'a>,
        sizes: &'a [Amounts],
        ledger: &Ledger<'a>,
    ) -> Self {
        Self {
            snapshot,
            axes,
            offers,
            rules,
            sizes,
            classes: Classes::new(offers),
            menus: Menus::new(offers, ledger.clone(), snapshot.policy.min_values),
            obtainable: &offers.available & &offers.select(|offer| ledger.affords(&ledger.charges(offer))),
            unexpected: UnexpectedOffers::new(offers),
            by_wishes: FxHashMap::default(),
            by_size: FxHashMap::default(),
            partitions: FxHashMap::default(),
        }
    }

    /// The same problem under another ledger. Its classes have other ids.
    pub fn afresh(&self, ledger: &Ledger<'a>) -> Self {
        Self::new(self.snapshot, self.axes, self.offers, self.rules, self.sizes, ledger)
    }

    /// Lets a fresh problem launch only these offers.
    pub fn keeping_to(mut self, offers: &OfferSet) -> Self {
        self.obtainable.intersect_with(offers);
        self
    }

    /// The offers that the pod may be launched on, and its roles on such a node.
    pub fn launchable(&mut self, demand: usize, stance: &Stance<'a>) -> (ClassId, Roles) {
        let mut class = self.wished_for(stance);
        let mut roles = stance.roles.clone();
        for role in &mut roles {
            let Some(mut suitable) = self.beside_daemons(role) else { continue };
            suitable.intersect_with(&self.classes[class]);
            if role.follows() && suitable.is_clear() {
                continue;
            }
            class = self.classes.intern(suitable);
            // On these offers a daemon is the company that the affinity asks for.
            role.owner &= role.kind != RuleKind::Together;
        }
        // Pods that must share a host have to accept the type that any one of them needs.
        let shares_host = |role: &Role| role.on_host && role.required && role.kind == RuleKind::Together;
        if stance.is_resigned || roles.iter().any(shares_host) {
            return (class, roles);
        }
        let size = &self.sizes[demand];
        let class = *self
            .by_size
            .entry((class, size))
            .or_insert_with(|| self.classes.sparing_specialised(class, size));
        (class, roles)
    }

    /// The offers of the pools of each weight, the heaviest first.
    pub fn tiers(&mut self) -> Vec<ClassId> {
        let offers = self.offers;
        let weights = offers.pools.iter().map(|pool| pool.weight).dedup();
        weights.map(|weight| self.classes.intern(offers.of_pools(|_, pool| pool.weight == weight))).collect()
    }

    /// The offers of which the ledger allows one more.
    pub fn affordable(&mut self, ledger: &Ledger) -> ClassId {
        self.classes.intern(self.offers.select(|offer| ledger.affords(&ledger.charges(offer))))
    }

    fn wished_for(&mut self, stance: &Stance<'a>) -> ClassId {
        let wishes = Wishes {
            node_terms: &stance.shape.node_terms,
            volume_terms: &stance.shape.volume_terms,
            node_preference: stance.node_preference(),
            tolerations: &stance.shape.tolerations,
            avoids_soft_taints: stance.avoids_soft_taints(),
        };
        if let Some(&class) = self.by_wishes.get(&wishes) {
            return class;
        }
        let mut set = self.offers.of_pools(|_, pool| stance.accepts_taints(&pool.taints));
        set.intersect_with(&self.obtainable);
        self.unexpected.rule_out(&mut set, stance.shape);
        let preferred = wishes.node_preference.map_or(&[][..], std::slice::from_ref);
        for terms in [wishes.node_terms, wishes.volume_terms, preferred] {
            set.intersect_with(&self.classes.matching_any(terms));
        }
        let class = self.classes.intern(set);
        self.by_wishes.insert(wishes, class);
        class
    }

    /// The offers whose daemons suit this role, if any daemon has a part in its rule.
    ///
    /// Spreads are left out: a daemon is on every host, and so skews none.
    pub fn beside_daemons(&self, role: &Role) -> Option<OfferSet> {
        let involved = self.rules.daemons.iter().flatten().any(|daemon| daemon.rule == role.rule);
        if !involved || !(role.kind == RuleKind::Apart || role.follows()) {
            return None;
        }
        let suits = |&offer: &OfferId| {
            let mut counts = Counts::default();
            if self.offers.domain(offer, &self.rules[role.rule].scope).is_some() {
                let daemons = self.offers.all[offer].machine.daemons.iter();
                let parts = daemons.flat_map(|&daemon| &self.rules.daemons[daemon]);
                parts.filter(|part| part.rule == role.rule).for_each(|part| counts.add(part, 1));
            }
            if role.follows() { counts.members > 0 } else { !counts.repels(role) }
        };
        let mut suitable = self.offers.none();
        suitable.extend((0..self.offers.all.len()).filter(suits));
        Some(suitable)
    }

    /// Splits a class by the domains of the pod's wide rules, and keeps the parts that hold the pod.
    pub fn cells(&mut self, demand: usize, stance: &Stance<'a>, class: ClassId) -> Vec<Cell<'a>> {
        let mut cells = vec![Cell { class, domains: Place::new() }];
        for role in stance.wide_roles() {
            let partition = self.partition(&self.rules[role.rule].scope);
            let mut finer = Vec::new();
            for cell in &cells {
                for &(domain, offers) in partition.iter() {
                    let domains = cell.domains.iter().copied().chain([domain]).collect();
                    finer.push(Cell { class: self.classes.both(cell.class, offers), domains });
                }
            }
            finer.retain(|cell| !self.classes[cell.class].is_clear());
            cells = finer;
        }
        cells.retain(|cell| self.classes.first_fit(cell.class, &self.sizes[demand]).is_some());
        cells
    }

    pub fn partition(&mut self, scope: &'a Scope<'a>) -> Partition<'a> {
        let offers = self.offers;
        let partition = self.partitions.entry(scope).or_insert_with(|| {
            let mut sets: IndexMap<Domain, OfferSet> = IndexMap::new();
            for offer in 0..offers.all.len() {
                sets.entry(offers.domain(offer, scope)).or_insert_with(|| offers.none()).insert(offer);
            }
            sets.sort_keys();
            sets.into_iter().map(|(domain, set)| (domain, self.classes.intern(set))).collect()
        });
        partition.clone()
    }
}
