//! By how much real nodes fall short of the allocatable resources in their catalog.
//!
//! A node with more than was estimated raises nothing: a provider refuses a claim that its own estimate cannot hold.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tenon_model::{InstanceType, Resources, format_quantity};

use super::{CONFIRMATION_INTERVAL, Difference, MEMORY};

/// Machines of one type vary a little, above all in their memory.
const TOLERANCE: f64 = 0.02;
/// Keeps the annotation far below Kubernetes's limit. The latest are kept.
const MAX_TYPES: usize = 200;

/// By instance type. While any type falls short, those that were seen to be as estimated are listed too.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Sizes(BTreeMap<String, Size>);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Size {
    /// By resource.
    short: BTreeMap<String, Shortfall>,
    seen: Timestamp,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Shortfall {
    found: i64,
    expected: i64,
}

impl Sizes {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes in what a new node has. `kind` is its type as estimated, and `previous` the last other node of that type.
    pub fn note(
        &mut self,
        kind: &InstanceType,
        node: &Resources,
        previous: Option<&Resources>,
        now: Timestamp,
    ) {
        let known = self.0.get(&kind.name);
        let is_guessed_short = known.is_none() && !self.is_empty();
        let mut size = known.cloned().unwrap_or_default();
        let mut has_cause_changed = false;

        // What a node has none of, it has not reported yet.
        for (resource, expected) in kind.allocatable.iter().filter(|(name, _)| node.get(name) > 0) {
            let own = node.get(resource);
            let before = previous.map(|node| node.get(resource)).filter(|amount| *amount > 0);
            // One node may be faulty. If the last one had more, or a device is missing, the next one has to agree.
            let found = match before {
                None if is_device(resource) && own < expected => continue,
                Some(before) if is_device(resource) => own.max(before),
                Some(before) if differs(own, before) && !is_guessed_short => own.max(before),
                _ => own,
            };
            // A provider may lower its estimate for this type, and leave those of the others too high.
            let short = size.short.remove(resource);
            let expected = short.map_or(expected, |short| short.expected.max(expected));
            let (found, remembered) = (found.min(expected), short.map_or(expected, |short| short.found));
            let has_changed = differs(found, remembered);
            has_cause_changed |= has_changed && known.is_some() && !is_device(resource);
            let found = if has_changed { found } else { found.min(remembered) };
            if found < expected {
                size.short.insert(resource.to_owned(), Shortfall { found, expected });
            }
        }

        if known != Some(&size) || now.duration_since(size.seen) >= CONFIRMATION_INTERVAL {
            size.seen = now;
        }
        // The cause has been mended or has grown, so what other types showed earlier is out of date.
        if has_cause_changed {
            self.0.clear();
        }
        self.0.insert(kind.name.clone(), size);
        self.forget_old(now);
    }

    pub fn forget_old(&mut self, now: Timestamp) {
        self.0.retain(|_, size| now.duration_since(size.seen) < MEMORY);
        if self.0.len() > MAX_TYPES
            && let Some((oldest, _)) = self.0.iter().min_by_key(|(_, size)| size.seen)
        {
            self.0.remove(&oldest.clone());
        }
        if self.short_types().next().is_none() {
            self.0.clear();
        }
    }

    pub(super) fn short_types(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|(_, size)| !size.short.is_empty()).map(|(name, _)| name.as_str())
    }

    /// A type that has been seen gets what its node had. Any other loses what the nearest in size fell short by.
    pub(super) fn correct(&self, kind: &mut InstanceType) {
        if let Some(size) = self.0.get(&kind.name) {
            for (resource, short) in &size.short {
                kind.allocatable.set(resource, kind.allocatable.get(resource).min(short.found.max(0)));
            }
            return;
        }
        for resource in self.short_resources().into_iter().filter(|name| !is_device(name)) {
            let estimate = kind.allocatable.get(resource);
            let nearest =
                self.shortfalls(resource).min_by_key(|(_, short)| short.expected.abs_diff(estimate));
            let loss = nearest.map_or(0, |(_, short)| short.carried_to(estimate));
            kind.allocatable.set(resource, estimate - loss);
        }
    }

    /// One for each resource, which names the type that falls furthest short.
    pub(super) fn differences(&self) -> impl Iterator<Item = Difference> {
        self.short_resources().into_iter().filter_map(|resource| {
            let (name, short) =
                self.shortfalls(resource).max_by(|a, b| a.1.share().total_cmp(&b.1.share()))?;
            let [found, expected] = [short.found, short.expected].map(|it| format_quantity(resource, it));
            let text = format!(
                "its nodes are smaller than estimated: a {name} has {found} of allocatable {resource}, \
                 where {expected} was expected"
            );
            Some(Difference { text, is_harmless: !differs(short.found, short.expected) })
        })
    }

    fn short_resources(&self) -> BTreeSet<&str> {
        self.0.values().flat_map(|size| size.short.keys()).map(String::as_str).collect()
    }

    fn shortfalls(&self, resource: &str) -> impl Iterator<Item = (&String, Shortfall)> {
        self.0.iter().filter_map(move |(name, size)| Some((name, *size.short.get(resource)?)))
    }
}

impl Shortfall {
    fn amount(self) -> i64 {
        self.expected.saturating_sub(self.found).max(0)
    }

    fn share(self) -> f64 {
        self.amount() as f64 / self.expected.max(1) as f64
    }

    /// Most causes take a fixed amount. But one that grows with the machine would leave nothing of a much smaller
    /// type, which would then never be launched and seen. So that loses half at most, or else the same share.
    fn carried_to(self, estimate: i64) -> i64 {
        let most = (estimate as f64 * self.share().clamp(0.5, 1.0)).ceil() as i64;
        self.amount().min(most)
    }
}

fn is_device(resource: &str) -> bool {
    ![Resources::CPU, Resources::MEMORY, Resources::PODS, Resources::EPHEMERAL_STORAGE].contains(&resource)
}

fn differs(a: i64, b: i64) -> bool {
    a.abs_diff(b) as f64 > a.max(b) as f64 * TOLERANCE
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;
    const GPU: &str = "nvidia.com/gpu";

    fn cpu(millicores: i64) -> Resources {
        Resources::from_iter([(Resources::CPU, millicores)])
    }

    fn kind(allocatable: Resources) -> InstanceType {
        InstanceType { name: format!("c{}", allocatable.cpu), allocatable, ..InstanceType::default() }
    }

    fn corrected(sizes: &Sizes, estimate: Resources) -> Resources {
        let mut kind = kind(estimate);
        sizes.correct(&mut kind);
        kind.allocatable
    }

    fn planned(sizes: &Sizes) -> [i64; 3] {
        [2000, 4000, 64_000].map(|estimate| corrected(sizes, cpu(estimate)).cpu)
    }

    fn see(sizes: &mut Sizes, estimate: i64, found: i64, previous: Option<i64>) {
        sizes.note(&kind(cpu(estimate)), &cpu(found), previous.map(cpu).as_ref(), NOW);
    }

    #[test]
    fn a_shortfall_is_carried_to_each_type_until_one_of_its_nodes_is_seen() {
        let mut sizes = Sizes::default();
        see(&mut sizes, 2000, 1500, None);
        assert_eq!(planned(&sizes), [1500, 3500, 63_500]);
        see(&mut sizes, 4000, 4100, None);
        assert_eq!(planned(&sizes), [1500, 4000, 63_500]);
    }

    #[test]
    fn a_large_types_shortfall_leaves_half_of_a_small_one() {
        let mut sizes = Sizes::default();
        see(&mut sizes, 64_000, 58_000, None);
        assert_eq!(planned(&sizes), [1000, 2000, 58_000]);
    }

    #[test]
    fn one_small_node_after_a_sound_one_teaches_nothing_and_a_second_does() {
        let mut sizes = Sizes::default();
        see(&mut sizes, 2000, 1500, Some(2000));
        assert!(sizes.is_empty());
        see(&mut sizes, 2000, 1500, Some(1500));
        assert_eq!(planned(&sizes)[0], 1500);
    }

    #[test]
    fn a_type_that_has_grown_back_ends_every_shortfall_and_so_does_a_day_without_news() {
        let mut sizes = Sizes::default();
        see(&mut sizes, 2000, 1500, None);
        see(&mut sizes, 4000, 3500, None);
        let mut unconfirmed = sizes.clone();
        see(&mut sizes, 4000, 4000, Some(3500));
        assert!(sizes.is_empty());

        unconfirmed.forget_old(NOW + MEMORY - CONFIRMATION_INTERVAL);
        assert!(!unconfirmed.is_empty());
        unconfirmed.forget_old(NOW + MEMORY);
        assert!(unconfirmed.is_empty());
    }

    #[test]
    fn devices_count_only_once_two_nodes_have_reported_too_few_and_only_for_their_type() {
        let with = |millicores, gpus| Resources::from_iter([(Resources::CPU, millicores), (GPU, gpus)]);
        let (mut sizes, four) = (Sizes::default(), kind(with(8000, 4)));
        sizes.note(&four, &with(8000, 0), Some(&with(8000, 0)), NOW);
        sizes.note(&four, &with(8000, 3), None, NOW);
        assert!(sizes.is_empty());

        sizes.note(&four, &with(8000, 3), Some(&with(8000, 3)), NOW);
        sizes.note(&four, &with(8000, 0), Some(&with(8000, 3)), NOW);
        assert_eq!([8000, 16_000].map(|cpus| corrected(&sizes, with(cpus, 4)).get(GPU)), [3, 4]);
    }
}
