//! Finds, for each pool, the first need of a pod that it cannot meet.

use itertools::Itertools;
use tenon_model::{MinValuesPolicy, Requirements};

use crate::amounts::Axis;
use crate::offers::{ClassId, OfferSet, Offers};
use crate::problem::Problem;
use crate::progress::{Progress, Request};
use crate::rules::{Role, RuleKind};
use crate::{Obstacle, Reason};

/// `bound_for` is the class of pods that were given domains, and then no node.
pub fn explain<'a>(
    problem: &mut Problem<'a>,
    progress: &Progress<'a>,
    request: &Request<'a>,
    bound_for: Option<ClassId>,
) -> Reason {
    let offers = problem.offers;
    let pools = offers.pools.iter().enumerate().map(|(index, pool)| {
        let left = offers.of_pools(|other, _| other == index);
        let mut inquiry = Inquiry { problem, progress, request, pool: index, left };
        let obstacle = inquiry.run(bound_for).err().unwrap_or_else(|| inquiry.last_resort());
        (pool.name.clone(), obstacle)
    });
    Reason { pools: pools.collect() }
}

struct Inquiry<'a, 'i> {
    problem: &'i mut Problem<'a>,
    progress: &'i Progress<'a>,
    request: &'i Request<'a>,
    pool: usize,
    /// The pool's offers that have passed every check so far.
    left: OfferSet,
}

impl<'a> Inquiry<'a, '_> {
    fn run(&mut self, bound_for: Option<ClassId>) -> Result<(), Obstacle> {
        let offers = self.problem.offers;
        let shape = self.request.stance.shape;
        if let Some(taint) = shape.forbidding_taint(&offers.pools[self.pool].taints) {
            return Err(Obstacle::Taint(taint.clone()));
        }
        if self.left.is_clear() {
            return Err(Obstacle::EmptyPool);
        }
        self.check_terms(&shape.node_terms, false)?;
        self.check_terms(&shape.volume_terms, true)?;
        for role in
            self.request.stance.roles.iter().filter(|role| role.on_host && role.kind == RuleKind::Apart)
        {
            if let Some(suitable) = self.problem.beside_daemons(role) {
                self.keep(&suitable, |_| Obstacle::Daemon)?;
            }
        }
        self.check_size()?;
        self.keep(&offers.available, |left| sold_out(offers, left))?;
        self.check_ceilings()?;
        match bound_for {
            Some(class) => self.check_assigned(class)?,
            None => self.check_domains()?,
        }
        self.check_ceilings()?;
        self.check_min_values()
    }

    /// Narrows what is left. If nothing would be, asks for the obstacle, given what was.
    fn keep(
        &mut self,
        passing: &OfferSet,
        obstacle: impl FnOnce(&OfferSet) -> Obstacle,
    ) -> Result<(), Obstacle> {
        if self.left.is_disjoint(passing) {
            return Err(obstacle(&self.left));
        }
        self.left.intersect_with(passing);
        Ok(())
    }

    fn check_terms(&mut self, terms: &'a [Requirements], for_volume: bool) -> Result<(), Obstacle> {
        let offers = self.problem.offers;
        let matching = self.problem.classes.matching_any(terms);
        if !self.left.is_disjoint(&matching) {
            self.left.intersect_with(&matching);
            return Ok(());
        }
        for (key, requirement) in terms.iter().take(1).flat_map(Requirements::iter) {
            let meeting = self.problem.classes.meeting(key, requirement).clone();
            self.keep(&meeting, |left| Obstacle::Label {
                key: key.to_owned(),
                wanted: requirement.to_string(),
                offered: values(offers, left, key).into_iter().map(str::to_owned).collect(),
                for_volume,
            })?;
        }
        Ok(())
    }

    fn check_size(&mut self) -> Result<(), Obstacle> {
        let Problem { offers, axes, sizes, .. } = *self.problem;
        // Devices first: "no type has a GPU" says more than the CPUs of types that have none.
        let needs = axes.iter().zip(sizes[self.request.demand].iter().copied()).enumerate();
        for (index, (axis, needed)) in needs.sorted_by_key(|&(_, (axis, _))| !axis.is_device()) {
            let room = |offer: usize| offers.all[offer].machine.room[index];
            let mut passing = offers.none();
            passing.extend(self.left.ones().filter(|&offer| room(offer) >= needed));
            self.keep(&passing, |left| {
                let largest = left.ones().map(room).max().unwrap_or(0);
                match axis {
                    Axis::Resource(name) => Obstacle::TooLarge { resource: name.to_owned(), needed, largest },
                    Axis::Volumes(driver) => {
                        Obstacle::TooManyVolumes { driver: driver.to_owned(), needed, largest }
                    }
                }
            })?;
        }
        Ok(())
    }

    fn check_ceilings(&mut self) -> Result<(), Obstacle> {
        let (offers, ledger) = (self.problem.offers, &self.progress.ledger);
        let refusal = |offer: usize| ledger.refusal(&ledger.charges(&offers.all[offer])).cloned();
        if self.left.ones().any(|offer| refusal(offer).is_none()) {
            return Ok(());
        }
        // An exhausted reservation is the least telling cause, and its offers come first.
        let unreserved = self.left.ones().find(|&offer| offers.all[offer].offering.reservation.is_none());
        unreserved
            .or(self.left.minimum())
            .and_then(refusal)
            .map_or(Ok(()), |ceiling| Err(Obstacle::Ceiling(ceiling)))
    }

    fn check_assigned(&mut self, class: ClassId) -> Result<(), Obstacle> {
        let (assigned, obstacle) = (self.problem.classes[class].clone(), self.last_resort());
        self.keep(&assigned, |_| obstacle)
    }

    fn check_domains(&mut self) -> Result<(), Obstacle> {
        let rules = self.problem.rules;
        for role in self.request.stance.wide_roles() {
            let mut admitted = self.problem.offers.none();
            for &(domain, offers) in self.problem.partition(&rules[role.rule].scope).iter() {
                if self.progress.domains.admits(role, domain) {
                    admitted.union_with(&self.problem.classes[offers]);
                }
            }
            let obstacle = self.broken_rule(role);
            self.keep(&admitted, |_| obstacle)?;
        }
        Ok(())
    }

    fn check_min_values(&self) -> Result<(), Obstacle> {
        let (offers, ledger) = (self.problem.offers, &self.progress.ledger);
        let minimums = offers.pools[self.pool].requirements.iter();
        for (key, needed) in minimums.filter_map(|(key, requirement)| Some((key, requirement.min_values?))) {
            let found = values(offers, &self.left, key).len();
            if found < needed as usize && self.problem.snapshot.policy.min_values == MinValuesPolicy::Strict {
                return Err(Obstacle::MinValues { key: key.to_owned(), needed, found });
            }
        }
        // Enough types fit, so a claim that lists enough of them must be too large for what is left.
        if self.request.stance.roles.iter().any(|role| role.on_host && role.follows()) {
            return Ok(());
        }
        let ceiling =
            self.left.ones().find_map(|offer| ledger.refusal(&ledger.charges(&offers.all[offer])).cloned());
        ceiling.map_or(Ok(()), |ceiling| Err(Obstacle::Ceiling(ceiling)))
    }

    /// What is left when each check passes by itself: the pod's rules, or the pool's minimums, all at once.
    fn last_resort(&self) -> Obstacle {
        let stance = &self.request.stance;
        let host_affinity = stance.roles.iter().find(|role| role.on_host && role.follows());
        if let Some(role) = host_affinity.or(stance.wide_roles().next()).or(stance.roles.first()) {
            return self.broken_rule(role);
        }
        let mut minimums = self.problem.offers.pools[self.pool].requirements.iter();
        match minimums.find_map(|(key, requirement)| Some((key, requirement.min_values?))) {
            Some((key, needed)) => {
                Obstacle::MinValues { key: key.to_owned(), needed, found: needed as usize - 1 }
            }
            None => sold_out(self.problem.offers, &self.left),
        }
    }

    fn broken_rule(&self, role: &Role) -> Obstacle {
        let key = self.problem.rules[role.rule].scope.key.to_owned();
        match role.kind {
            RuleKind::Spread { .. } => Obstacle::Spread { key },
            RuleKind::Together => Obstacle::Affinity { key },
            RuleKind::Apart => Obstacle::AntiAffinity { key },
        }
    }
}

fn sold_out(offers: &Offers, wanted: &OfferSet) -> Obstacle {
    let example = wanted.minimum().map(|offer| &offers.all[offer]).map(|offer| {
        format!("{} {} in {}", offer.offering.capacity_type, offer.instance_type.name, offer.offering.zone)
    });
    Obstacle::SoldOut { example: example.unwrap_or_default() }
}

fn values<'o>(offers: &'o Offers, set: &OfferSet, key: &str) -> Vec<&'o str> {
    set.ones().filter_map(|offer| offers.label(offer, key)).sorted_unstable().dedup().collect()
}
