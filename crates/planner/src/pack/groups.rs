//! Pods that must share a host are joined into groups, each of which is packed like one large pod.
//!
//! A follower has a host affinity, and a leader is a pod that this affinity selects. Packing the leaders by
//! themselves would leave no room beside them.

use std::rc::Rc;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::packing::Packing;
use super::{Choice, Item};
use crate::amounts::Amounts;
use crate::offers::ClassId;
use crate::problem::Problem;
use crate::rules::{Domains, Role, Roles, RuleId, RuleKind, Tally};

/// The longest chain of pods, each following the next, that is brought onto one node.
const MAX_CHAIN: usize = 8;

/// How many followers a leader gets.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Sizing {
    /// As many as the other leaders.
    Even,
    /// As many as fit on the cheapest node that holds its even share.
    FullNodes,
    /// As many as any node holds.
    Largest,
}

/// Pods that go on one node together. A pod that needs no company is a group by itself.
pub(super) struct Group {
    /// Indices into the items, each with a number of pods.
    pub members: Members,
    /// How many such groups there are.
    pub count: u32,
    pub size: Amounts,
    pub class: ClassId,
    /// Its roles towards the pods of other groups.
    pub roles: Roles,
}

type Members = SmallVec<[(usize, u32); 1]>;

/// A group that is being formed, and the cheapest node that holds it.
#[derive(Clone)]
struct Partial {
    members: Members,
    size: Amounts,
    class: ClassId,
    tally: Tally,
    /// With the part of the class that it was drawn from.
    node: Option<(ClassId, Rc<Choice>)>,
}

impl Partial {
    fn pods_of(&self, item: usize) -> u32 {
        self.members.iter().find(|member| member.0 == item).map_or(0, |member| member.1)
    }
}

/// The items on each side of a host affinity.
#[derive(Default)]
struct Sides {
    leaders: Vec<usize>,
    followers: Vec<usize>,
}

struct Grouper<'a, 'g> {
    problem: &'g mut Problem<'a>,
    domains: &'g Domains<'g>,
    packing: &'g Packing<'g>,
    sides: FxHashMap<RuleId, Sides>,
    /// By item: the pods that are in no finished group.
    left: Vec<u32>,
    finished: Vec<Partial>,
}

/// Groups of all the pods that have no node yet, but for followers that no leader is left for in this tier.
pub(super) fn form(
    problem: &mut Problem,
    domains: &Domains,
    packing: &Packing,
    tier: ClassId,
    sizing: Sizing,
) -> Vec<Group> {
    let (items, sizes) = (&packing.items, problem.sizes);
    let left = items.iter().map(|item| item.pods.count).collect();
    let mut grouper = Grouper { problem, domains, packing, sides: sides(items), left, finished: Vec::new() };
    let followers = items.iter().positions(|item| item.pods.count > 0 && item.follows()).collect_vec();
    for &first in &followers {
        while let Some(group) = grouper.next_group(first, &followers, tier, sizing) {
            group.members.iter().for_each(|&(item, pods)| grouper.left[item] -= pods);
            grouper.finished.push(group);
        }
    }

    let joined = grouper.finished.into_iter().map(|Partial { members, size, class, node, .. }| {
        let class = node.map_or(class, |(class, _)| class);
        let roles = joint_roles(items, &members);
        Group { members, count: 1, size, class, roles }
    });
    let single = items.iter().zip(grouper.left).enumerate();
    let single =
        single.filter(|&(_, (item, count))| count > 0 && !item.follows()).map(|(index, (item, count))| {
            let size = sizes[item.pods.demand].clone();
            Group {
                members: smallvec![(index, 1)],
                count,
                size,
                class: item.class,
                roles: item.roles.clone(),
            }
        });
    joined.chain(single).collect()
}

fn sides(items: &[Item]) -> FxHashMap<RuleId, Sides> {
    let mut sides = FxHashMap::<RuleId, Sides>::default();
    for (index, item) in items.iter().enumerate() {
        for role in item.roles.iter().filter(|role| role.kind == RuleKind::Together) {
            let Sides { leaders, followers } = sides.entry(role.rule).or_default();
            if role.owner { followers.push(index) } else { leaders.push(index) }
        }
    }
    sides
}

/// One role for each rule that keeps pods apart. That of a spread is listed once for each pod that it counts.
fn joint_roles(items: &[Item], members: &Members) -> Roles {
    let parts =
        members.iter().flat_map(|&(item, pods)| items[item].roles.iter().map(move |&role| (role, pods)));
    let parts = parts.filter(|(role, _)| role.kind != RuleKind::Together);
    let parts = parts.sorted_by_key(|(role, _)| (role.rule, !role.owner)).collect_vec();
    let mut roles = Roles::new();
    for of_rule in parts.chunk_by(|a, b| a.0.rule == b.0.rule) {
        let counted: u32 = of_rule.iter().filter(|(role, _)| role.member).map(|(_, pods)| pods).sum();
        let role = Role { member: counted > 0, ..of_rule[0].0 };
        let times = if role.kind == RuleKind::Apart { 1 } else { counted.max(1) };
        roles.extend(std::iter::repeat_n(role, times as usize));
    }
    // Pods that a preference does not bind may have broken it within the group.
    if Tally::default().headroom(&roles) == 0 {
        roles.retain(|role| role.required);
    }
    roles
}

impl Grouper<'_, '_> {
    /// A group around one pod of the item `first`.
    fn next_group(
        &mut self,
        first: usize,
        followers: &[usize],
        tier: ClassId,
        sizing: Sizing,
    ) -> Option<Partial> {
        if self.left[first] == 0 {
            return None;
        }
        let size = self.problem.axes.zero();
        let empty =
            Partial { members: Members::new(), size, class: tier, tally: Tally::default(), node: None };
        let mut group = self.with_leaders(&empty, first, MAX_CHAIN)?;

        // Each item gives its own share first, since its pods may have to be on different hosts.
        self.add_followers(&mut group, followers, |grouper, larger, item| {
            let share = grouper.share_of_leaders(larger, item);
            f64::from(larger.pods_of(item)) <= f64::from(grouper.left[item]) * share
        });
        self.add_followers(&mut group, followers, Self::is_within_share);
        match (sizing, group.node.clone()) {
            (Sizing::FullNodes, Some((_, choice))) => {
                self.add_followers(&mut group, followers, |_, larger, _| larger.size.fits_in(&choice.room));
            }
            (Sizing::Largest, _) => self.add_followers(&mut group, followers, |_, _, _| true),
            _ => {}
        }
        Some(group)
    }

    /// Adds one follower after another, for as long as the larger group is `wanted`.
    fn add_followers(
        &mut self,
        group: &mut Partial,
        followers: &[usize],
        wanted: impl Fn(&Self, &Partial, usize) -> bool,
    ) {
        let items = &self.packing.items;
        for &item in followers {
            while let Some(larger) = self.with(group, item, &items[item].roles) {
                if !wanted(self, &larger, item) {
                    break;
                }
                *group = larger;
            }
        }
    }

    fn affinities(&self, item: usize) -> impl Iterator<Item = &Sides> {
        let roles = self.packing.items[item].roles.iter();
        roles.filter(|role| role.follows()).map(|role| &self.sides[&role.rule])
    }

    /// How many of the items' pods are in the group, and how many are in no finished one.
    fn count(&self, group: &Partial, items: &[usize]) -> (f64, f64) {
        let sum = |pods: &dyn Fn(usize) -> u32| items.iter().map(|&item| f64::from(pods(item))).sum();
        (sum(&|item| group.pods_of(item)), sum(&|item| self.left[item]))
    }

    /// The group's part of the leaders that are left for one affinity. Without leaders, all pods have to be in one.
    fn share(&self, group: &Partial, sides: &Sides) -> f64 {
        let (inside, left) = self.count(group, &sides.leaders);
        if inside > 0.0 { inside / left } else { 1.0 }
    }

    fn share_of_leaders(&self, group: &Partial, follower: usize) -> f64 {
        self.affinities(follower).map(|sides| self.share(group, sides)).fold(0.0, f64::max)
    }

    /// Whether the group has no larger a part of the followers than of the leaders, rounded up.
    fn is_within_share(&self, group: &Partial, follower: usize) -> bool {
        self.affinities(follower).any(|sides| {
            let (inside, left) = self.count(group, &sides.followers);
            inside < left * self.share(group, sides) + 1.0 - 1e-9
        })
    }

    /// The group with one more pod of `item`, after a leader for each affinity that has none yet.
    fn with_leaders(&mut self, group: &Partial, item: usize, depth: usize) -> Option<Partial> {
        let Item { class, roles, .. } = &self.packing.items[item];
        let mut group = Partial { class: self.problem.classes.both(group.class, *class), ..group.clone() };
        let mut roles = roles.clone();
        for role in roles.iter_mut().filter(|role| role.follows()) {
            if group.tally.headroom_for(role) > 0 {
                continue;
            }
            let leaders = self.sides[&role.rule].leaders.iter().copied();
            let leaders = leaders.filter(|&leader| self.left[leader] > 0).collect_vec();
            if leaders.is_empty() && self.may_be_first(role) {
                role.owner = false;
                continue;
            }
            let depth = depth.checked_sub(1)?;
            group = leaders.into_iter().find_map(|leader| self.with_leaders(&group, leader, depth))?;
        }
        self.with(&group, item, &roles)
    }

    /// Whether a follower that selects itself may do without a leader, as it may while no selected pod has a place.
    fn may_be_first(&self, role: &Role) -> bool {
        let drafted = self.packing.drafts.iter().map(|draft| &draft.tally);
        let mut tallies = drafted.chain(self.finished.iter().map(|group| &group.tally));
        self.domains.may_seed(role) && tallies.all(|tally| tally.headroom_for(role) == 0)
    }

    /// The group with one more pod of `item`, if there is one and some node holds them all.
    fn with(&mut self, group: &Partial, item: usize, roles: &[Role]) -> Option<Partial> {
        if group.tally.headroom(roles) == 0 || group.pods_of(item) == self.left[item] {
            return None;
        }
        let Item { pods, class, .. } = self.packing.items[item];
        let Problem { classes, menus, sizes, .. } = &mut *self.problem;
        let mut group = group.clone();
        group.class = classes.both(group.class, class);
        group.size += &sizes[pods.demand];
        group.tally.add(roles, 1);
        match group.members.iter_mut().find(|member| member.0 == item) {
            Some(member) => member.1 += 1,
            None => group.members.push((item, 1)),
        }

        // Its pods accept metal and accelerated types in case one of them needs those.
        let ordinary = classes.sparing_specialised(group.class, &group.size);
        let cheapest = [ordinary, group.class].into_iter().dedup().find_map(|class| {
            let (_, menu) = menus.holding(classes, class, &group.size)?;
            let mut holding = menu.choices.iter().filter(|choice| group.size.fits_in(&choice.room));
            Some((class, holding.find(|choice| self.packing.ledger.affords(&choice.charges))?.clone()))
        });
        group.node = Some(cheapest?);
        Some(group)
    }
}
