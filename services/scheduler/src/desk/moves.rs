//! The room that is kept for the pods of committed moves.
//!
//! A move has one place for each of its pods. While the pod is still on its old node the place is **firm**: it
//! counts as taken, and the pod needs no stand-in. Once the pod is evicted, kube-scheduler may bind its successor
//! anywhere without Tenon hearing of it, so the place turns **spare**: it counts as free, but a successor that
//! does turn up pending inherits it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use tenon_cluster::translate::lasting_labels;
use tenon_model::{NodePhase, Resources, Shape};

use super::shapes::Interned;
use super::view::Sites;
use super::{Desk, Site, SiteId, View};

/// How long spare places outlast the last eviction. It spans the batcher's longest default window.
pub(super) const SUCCESSOR_GRACE: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(super) struct Moves(BTreeMap<String, Commitment>);

pub(super) struct Commitment {
    claims: Vec<SiteId>,
    pub replacements: Vec<SiteId>,
    groups: BTreeMap<Interned, Group>,
    /// When some pod last had to move yet.
    needed_at: Instant,
}

/// The places for one shape. Those on replacements come first, and so turn spare last.
#[derive(Default)]
struct Group {
    places: Vec<Places>,
    /// How many of the places are firm, at most.
    firm: u32,
    /// How many of the pods are on nodes that are being drained.
    displaced: u32,
}

struct Places {
    site: SiteId,
    count: u32,
    /// How many pods of the workload the site had at the last look.
    residents: u32,
}

impl Commitment {
    pub fn new(claims: Vec<SiteId>, now: Instant) -> Self {
        Self { claims, replacements: Vec::new(), groups: BTreeMap::new(), needed_at: now }
    }

    pub fn reserve(&mut self, shape: Interned, site: &Site, count: u32) {
        let places = Places { site: site.id.clone(), count, residents: residents_like(site, &shape) };
        let group = self.groups.entry(shape).or_default();
        group.places.push(places);
        group.firm = group.firm.saturating_add(count);
    }
}

impl Group {
    fn count(&self) -> u32 {
        self.places.iter().fold(0, |total, places| total.saturating_add(places.count))
    }

    fn firm_places(&self) -> impl Iterator<Item = (&SiteId, u32)> {
        let mut left = self.firm;
        let firm = self.places.iter().map(move |places| {
            let count = places.count.min(left);
            left -= count;
            (&places.site, count)
        });
        firm.filter(|(_, count)| *count > 0)
    }

    /// Drops the places that successors have filled by themselves, and the firm ones that others have taken.
    fn review(&mut self, shape: &Shape, sites: &Sites, taken: &mut BTreeMap<SiteId, Resources>) {
        let mut left = self.firm;
        self.places.retain_mut(|places| {
            let Some(site) = sites.get(&places.site).filter(|site| !site.is(NodePhase::Leaving)) else {
                return false;
            };
            let before = std::mem::replace(&mut places.residents, residents_like(site, shape));
            // Only seated pods reach a held node, and those have taken their places with them.
            if !site.held {
                places.count = places.count.saturating_sub(places.residents.saturating_sub(before));
            }
            let firm = places.count.min(left);
            let taken = taken.entry(site.id.clone()).or_default();
            let kept = if site.is(NodePhase::Launching) { firm } else { fitting(site, shape, firm, taken) };
            places.count -= firm - kept;
            left -= kept;
            places.count > 0
        });
    }
}

/// How many of `count` pods fit beside what is `taken`, to which they are added.
fn fitting(site: &Site, shape: &Shape, count: u32, taken: &mut Resources) -> u32 {
    let mut room = site.node.free_room();
    room -= taken;
    let fits = |count: &u32| shape.requests.times(*count).fits_in(&room);
    let kept = if site.node.suits(shape) { (1..=count).take_while(fits).last().unwrap_or(0) } else { 0 };
    *taken += &shape.requests.times(kept);
    kept
}

/// Residents' shapes lack their volumes, so they are told apart by their labels.
fn residents_like(site: &Site, shape: &Shape) -> u32 {
    let alike = site.node.residents.iter().filter(|resident| {
        !resident.terminating
            && lasting_labels(&resident.shape).eq(lasting_labels(shape))
            && resident.shape.namespace == shape.namespace
    });
    alike.map(|resident| resident.count).sum()
}

impl Moves {
    pub fn insert(&mut self, id: String, commitment: Commitment) {
        self.0.insert(id, commitment);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn replacements_of(&self, id: &str) -> Option<&[SiteId]> {
        Some(&self.0.get(id)?.replacements)
    }

    fn groups(&self) -> impl Iterator<Item = (&Interned, &Group)> {
        self.0.values().flat_map(|commitment| &commitment.groups)
    }

    pub fn shapes(&self) -> impl Iterator<Item = &Interned> {
        self.groups().map(|(shape, _)| shape)
    }

    pub fn firm_places(&self) -> impl Iterator<Item = (&SiteId, &Interned, u32)> {
        self.groups()
            .flat_map(|(shape, group)| group.firm_places().map(move |(site, count)| (site, shape, count)))
    }

    /// How many displaced pods of each shape have a place, and so need no stand-in.
    pub fn covered(&self) -> impl Iterator<Item = (&Interned, u32)> {
        self.groups().map(|(shape, group)| (shape, group.displaced.min(group.count())))
    }

    /// The sites on which a successor may yet want its place.
    pub fn awaited_sites(&self) -> impl Iterator<Item = &SiteId> {
        self.groups().flat_map(|(_, group)| &group.places).map(|places| &places.site)
    }

    /// Hands a pending pod a place on a node that is held or launching. On an open one, kube-scheduler has just refused it.
    pub fn bequeath(&mut self, shape: &Interned, is_closed: impl Fn(&SiteId) -> bool) -> Option<SiteId> {
        let groups = self.0.values_mut().filter_map(|commitment| commitment.groups.get_mut(shape));
        let with_spare = groups.filter(|group| group.count() > group.firm);
        let mut places = with_spare.flat_map(|group| &mut group.places);
        let places = places.find(|places| places.count > 0 && is_closed(&places.site))?;
        places.count -= 1;
        Some(places.site.clone())
    }
}

impl Desk {
    /// Brings the moves' places in line with the cluster. Call it before [`Desk::set_stand_ins`].
    pub fn follow_moves(&mut self, view: &View, now: Instant) {
        if self.moves.is_empty() {
            return;
        }
        let mut displaced = BTreeMap::<(&str, Interned), u32>::new();
        for (id, pods) in &view.moves.displaced {
            *displaced.entry((id, self.queue.shapes.intern(pods.shape.clone()))).or_default() += pods.count;
        }
        let mut taken = BTreeMap::<SiteId, Resources>::new();
        for waiter in self.queue.waiters.values() {
            if let Some(booking) = &waiter.booking {
                *taken.entry(booking.site.clone()).or_default() += &waiter.shape().requests;
            }
        }

        let sites = Self::sites(&self.unseen, view);
        let before = self.moves.0.len();
        self.moves.0.retain(|id, commitment| {
            let is_marked = |claim: &SiteId| view.moves.marks.get(claim).is_some_and(|mark| mark.id == *id);
            let stays = |claim: &&SiteId| sites.get(claim).is_some_and(|site| !site.is(NodePhase::Leaving));
            let is_waiting = commitment.claims.iter().filter(stays).any(is_marked);
            let is_undone = !is_waiting && commitment.claims.iter().all(|claim| stays(&claim));

            let mut is_needed = is_waiting;
            for (shape, group) in &mut commitment.groups {
                group.displaced = displaced.get(&(id.as_str(), shape.clone())).copied().unwrap_or(0);
                group.firm = if is_waiting { group.count() } else { group.displaced };
                group.review(shape, &sites, &mut taken);
                is_needed |= group.displaced > 0;
            }
            if is_needed {
                commitment.needed_at = now;
            }
            !is_undone && now < commitment.needed_at + SUCCESSOR_GRACE
        });
        if self.moves.0.len() < before {
            self.parking.cluster_changed();
        }
    }
}
