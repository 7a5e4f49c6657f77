//! Compiles what pods ask for into sets of offers, once for each distinct question.

use std::ops::Index;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use tenon_model::{Requirement, Requirements};

use super::{OfferId, OfferSet, Offers};
use crate::amounts::Amounts;

/// Names a set of offers. Equal sets have one id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClassId(usize);

pub struct Classes<'a> {
    offers: &'a Offers<'a>,
    sets: IndexSet<OfferSet, FxBuildHasher>,
    everything: OfferSet,
    specialised: OfferSet,
    meeting: FxHashMap<(&'a str, &'a Requirement), OfferSet>,
    intersections: FxHashMap<(ClassId, ClassId), ClassId>,
    first_fits: FxHashMap<(ClassId, Amounts), Option<OfferId>>,
}

impl<'a> Classes<'a> {
    pub fn new(offers: &'a Offers<'a>) -> Self {
        Self {
            offers,
            sets: IndexSet::default(),
            everything: offers.of_pools(|_, _| true),
            specialised: offers.select(|offer| offer.instance_type.specialised),
            meeting: FxHashMap::default(),
            intersections: FxHashMap::default(),
            first_fits: FxHashMap::default(),
        }
    }

    pub fn intern(&mut self, set: OfferSet) -> ClassId {
        ClassId(self.sets.insert_full(set).0)
    }

    pub fn both(&mut self, first: ClassId, second: ClassId) -> ClassId {
        if let Some(&known) = self.intersections.get(&(first, second)) {
            return known;
        }
        let class = self.intern(&self[first] & &self[second]);
        self.intersections.insert((first, second), class);
        class
    }

    pub fn meeting(&mut self, key: &'a str, requirement: &'a Requirement) -> &OfferSet {
        self.meeting.entry((key, requirement)).or_insert_with(|| self.offers.meeting(key, requirement))
    }

    /// The offers that match one of `terms`, or all if there are none.
    pub fn matching_any(&mut self, terms: &'a [Requirements]) -> OfferSet {
        if terms.is_empty() {
            return self.everything.clone();
        }
        let mut any = self.offers.none();
        for term in terms {
            let mut all = self.everything.clone();
            for (key, requirement) in term.iter() {
                all.intersect_with(self.meeting(key, requirement));
            }
            any.union_with(&all);
        }
        any
    }

    /// The cheapest offer of the first variant that holds one pod of this size.
    pub fn first_fit(&mut self, class: ClassId, size: &Amounts) -> Option<OfferId> {
        let fits = |&offer: &OfferId| size.fits_in(&self.offers.all[offer].machine.room);
        *self.first_fits.entry((class, size.clone())).or_insert_with(|| self.sets[class.0].ones().find(fits))
    }

    /// The offers of the class that hold one pod of this size.
    pub fn fitting(&mut self, class: ClassId, size: &Amounts) -> ClassId {
        let mut set = self.offers.none();
        set.extend(self[class].ones().filter(|&offer| size.fits_in(&self.offers.all[offer].machine.room)));
        self.intern(set)
    }

    /// Drops metal and accelerated types from each pool that has an ordinary type for a pod of this size.
    pub fn sparing_specialised(&mut self, class: ClassId, size: &Amounts) -> ClassId {
        if self[class].is_disjoint(&self.specialised) {
            return class;
        }
        let mut set = self[class].clone();
        for variant in &self.offers.variants {
            let mut ordinary = variant.offers.clone().filter(|&offer| set[offer] && !self.specialised[offer]);
            if ordinary.any(|offer| size.fits_in(&self.offers.all[offer].machine.room)) {
                let mut spared = self.offers.none();
                spared.insert_range(variant.offers.clone());
                spared.intersect_with(&self.specialised);
                set.difference_with(&spared);
            }
        }
        self.intern(set)
    }
}

impl Index<ClassId> for Classes<'_> {
    type Output = OfferSet;

    fn index(&self, class: ClassId) -> &OfferSet {
        &self.sets[class.0]
    }
}
