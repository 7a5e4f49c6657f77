//! The rules of one host.

use smallvec::SmallVec;

use super::rule::{Role, RuleId, RuleKind};

#[derive(Debug, Clone, Copy, Default)]
pub struct Counts {
    pub owners: u32,
    pub members: u32,
}

impl Counts {
    pub fn add(&mut self, role: &Role, count: u32) {
        self.owners += u32::from(role.owner) * count;
        self.members += u32::from(role.member) * count;
    }

    pub fn remove(&mut self, role: &Role, count: u32) {
        self.owners = self.owners.saturating_sub(u32::from(role.owner) * count);
        self.members = self.members.saturating_sub(u32::from(role.member) * count);
    }

    /// A required anti-affinity applies in both directions. A preferred one restricts only its owner.
    pub fn repels(self, role: &Role) -> bool {
        (role.owner && self.members > 0) || (role.member && role.required && self.owners > 0)
    }
}

/// How many owners and members of each rule a host has.
#[derive(Debug, Clone, Default)]
pub struct HostCounts {
    /// Sorted by rule.
    counts: Vec<(RuleId, Counts)>,
    /// The rules that have had an owner here.
    owned: SmallVec<[RuleId; 2]>,
}

impl HostCounts {
    /// How many more pods with these roles may join, in whatever order kube-scheduler binds them.
    ///
    /// The roles are in the order of their rules. They may be those of a group of pods, in which one is listed once for each pod that its rule counts.
    #[inline]
    pub fn headroom(&self, roles: &[Role]) -> u32 {
        match roles {
            [] => u32::MAX,
            [role] if role.on_host && role.owner => self.headroom_for(role),
            _ => self.headroom_for_several(roles),
        }
    }

    fn headroom_for_several(&self, roles: &[Role]) -> u32 {
        // Where tenants keep apart, a pod is a member of every other tenant's rule, and the host's own few rules decide.
        let of_rule = |rule: RuleId| {
            let from_first = &roles[roles.partition_point(|role| role.rule < rule)..];
            let mut listed = from_first.iter().take_while(|role| role.rule == rule);
            let first =
                listed.next().filter(|role| role.on_host && (role.owner || self.owned.contains(&rule)));
            first.map_or(u32::MAX, |role| self.headroom_for(role) / (1 + listed.count() as u32))
        };
        let by_host = self.owned.iter().map(|&rule| of_rule(rule)).min().unwrap_or(u32::MAX);
        if by_host == 0 {
            return 0;
        }
        roles.iter().filter(|role| role.owner).map(|role| of_rule(role.rule)).fold(by_host, u32::min)
    }

    pub fn headroom_for(&self, role: &Role) -> u32 {
        let counts = self.position(role.rule).map_or_else(|_| Counts::default(), |at| self.counts[at].1);
        let binds = role.owner || (role.required && counts.owners > 0);
        match role.kind {
            RuleKind::Apart if counts.repels(role) => 0,
            RuleKind::Apart if role.owner && role.member => 1,
            RuleKind::Together if role.owner && counts.members == 0 => 0,
            // An empty host may join at any moment, so the least loaded one is taken to have no member.
            RuleKind::Spread { max_skew, .. } if binds && role.member => {
                max_skew.saturating_sub(counts.members)
            }
            RuleKind::Spread { max_skew, .. } if binds && counts.members > max_skew => 0,
            _ => u32::MAX,
        }
    }

    #[inline]
    pub fn add(&mut self, roles: &[Role], count: u32) {
        if count == 0 || roles.is_empty() {
            return;
        }
        self.counts.reserve(roles.len().saturating_sub(self.counts.len()));
        let mut next = 0;
        for role in roles.iter().filter(|role| role.on_host) {
            self.entry(role.rule, &mut next).add(role, count);
            if role.owner && !self.owned.contains(&role.rule) {
                self.owned.push(role.rule);
            }
        }
    }

    pub fn remove(&mut self, roles: &[Role], count: u32) {
        let mut next = 0;
        for role in roles.iter().filter(|role| role.on_host) {
            self.entry(role.rule, &mut next).remove(role, count);
        }
    }

    fn position(&self, rule: RuleId) -> Result<usize, usize> {
        self.counts.binary_search_by_key(&rule, |&(known, _)| known)
    }

    /// Roles come in the order of their rules, so an entry mostly stands right after the last one, at `next`.
    #[inline(always)]
    fn entry(&mut self, rule: RuleId, next: &mut usize) -> &mut Counts {
        let position = match self.counts.get(*next) {
            Some(&(known, _)) if known == rule => *next,
            None if self.counts.last().is_none_or(|&(last, _)| last < rule) => {
                self.counts.push((rule, Counts::default()));
                self.counts.len() - 1
            }
            _ => self.find_or_insert(rule),
        };
        *next = position + 1;
        &mut self.counts[position].1
    }

    fn find_or_insert(&mut self, rule: RuleId) -> usize {
        self.position(rule).unwrap_or_else(|position| {
            self.counts.insert(position, (rule, Counts::default()));
            position
        })
    }
}
