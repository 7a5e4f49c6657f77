//! On-demand prices for the types that have none listed, from the prices of similar types.
//!
//! Estimates err high: one that is too low would win over a type that is really cheaper.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::machine::{self, Machine};

/// Prices within a family are nearly proportional to size.
const SAME_FAMILY: f64 = 1.05;
/// Listed prices rise by up to a tenth from one generation to the next.
const PER_GENERATION: f64 = 1.1;
/// Some categories skip numbers, as from X2 to X8.
const MOST_GENERATIONS: i32 = 2;
/// Some bare metal is sold only at the dedicated price.
const BARE_METAL: f64 = 1.1;
/// Above what the letter `d` adds to any listed family.
const LOCAL_DISKS: f64 = 1.35;
/// Above what any other letter adds, such as `n` in c7gn or `z` in m5zn.
const OTHER_FEATURE: f64 = 1.75;

/// The types that have a price, by family.
#[derive(Debug, Default)]
pub struct Estimator(BTreeMap<String, Family>);

#[derive(Debug)]
struct Family {
    traits: Traits,
    sizes: Vec<(Size, f64)>,
}

/// What a family's name and devices say about it.
#[derive(Debug)]
struct Traits {
    category: String,
    generation: i32,
    /// The letters after the generation.
    features: Vec<char>,
    is_flex: bool,
    is_accelerated: bool,
}

#[derive(Debug, Clone, Copy)]
struct Size {
    vcpus: f64,
    memory: f64,
    devices: f64,
    device_memory: f64,
}

impl Estimator {
    pub fn new<'a>(machines: impl IntoIterator<Item = &'a Machine>, prices: &BTreeMap<String, f64>) -> Self {
        let mut families = BTreeMap::new();
        for machine in machines {
            if let Some(&price) = prices.get(&machine.name).filter(|price| **price > 0.0) {
                let new = || Family { traits: Traits::of(machine), sizes: Vec::new() };
                let family = families.entry(machine.type_name().family.to_owned()).or_insert_with(new);
                family.sizes.push((Size::of(machine), price));
            }
        }
        Self(families)
    }

    /// `None` only if no type at all has a price.
    pub fn price(&self, machine: &Machine) -> Option<f64> {
        let size = Size::of(machine);
        let price = match self.0.get(machine.type_name().family) {
            Some(family) => family.interpolated(size).unwrap_or_else(|| family.scaled(size)) * SAME_FAMILY,
            None => self.by_nearest_family(&Traits::of(machine), size)?,
        };
        let price = if machine.bare_metal { price * BARE_METAL } else { price };
        // Four decimals, as prices are shown.
        Some((price * 1e4).ceil() / 1e4)
    }

    fn by_nearest_family(&self, wanted: &Traits, size: Size) -> Option<f64> {
        // A family's name starts with its category.
        let from_category = self.0.range::<String, _>(&wanted.category..);
        let similar = from_category.take_while(|(name, _)| name.starts_with(&wanted.category));
        let in_category =
            similar.map(|(_, family)| family).filter(|it| it.traits.category == wanted.category);
        let distance = |Family { traits, .. }: &&Family| {
            (
                traits.is_accelerated != wanted.is_accelerated,
                wanted.features_beyond(traits).count(),
                traits.features_beyond(wanted).count(),
                traits.is_flex != wanted.is_flex,
                Reverse(traits.generation),
            )
        };
        let family = in_category.min_by_key(distance).or_else(|| self.0.values().min_by_key(distance))?;

        let generations =
            wanted.generation.saturating_sub(family.traits.generation).clamp(1, MOST_GENERATIONS);
        // The devices are already counted by size, and next to them other features cost little.
        let added = wanted.features_beyond(&family.traits).filter(|_| size.devices == 0.0);
        let features: f64 =
            added.map(|letter| if letter == 'd' { LOCAL_DISKS } else { OTHER_FEATURE }).product();
        Some(family.scaled(size) * PER_GENERATION.powi(generations) * features)
    }
}

impl Family {
    /// The lowest price of at least this size, scaling up from any of the family's sizes.
    fn scaled(&self, size: Size) -> f64 {
        self.sizes.iter().map(|(listed, price)| price * size.times(*listed)).fold(f64::INFINITY, f64::min)
    }

    /// In an accelerated family, the price of one device rises linearly with the vCPUs that come with it.
    fn interpolated(&self, size: Size) -> Option<f64> {
        let wanted = size.vcpus_per_device()?;
        let points = self.sizes.iter();
        let points =
            points.filter_map(|(listed, price)| Some((listed.vcpus_per_device()?, price / listed.devices)));
        let by_vcpus = |left: &(f64, f64), right: &(f64, f64)| left.0.total_cmp(&right.0);
        let (low, low_price) = points.clone().filter(|(vcpus, _)| *vcpus <= wanted).max_by(by_vcpus)?;
        let (high, high_price) = points.filter(|(vcpus, _)| *vcpus > wanted).min_by(by_vcpus)?;
        Some(size.devices * (low_price + (high_price - low_price) * (wanted - low) / (high - low)))
    }
}

impl Traits {
    fn of(machine: &Machine) -> Self {
        let name = machine.type_name();
        let stem = name.family.split('-').next().unwrap_or_default();
        let letters = stem.chars().skip_while(char::is_ascii_alphabetic).skip_while(char::is_ascii_digit);
        // Older Intel families have no `i`. Faster EBS, `b`, is priced like a faster network.
        let features =
            letters.filter(|&letter| letter != 'i').map(|letter| if letter == 'b' { 'n' } else { letter });
        Self {
            category: name.category.to_owned(),
            generation: name.generation.parse().unwrap_or(0),
            features: features.collect(),
            is_flex: name.family.contains("-flex"),
            is_accelerated: !machine.gpus.is_empty() || !machine.accelerators.is_empty(),
        }
    }

    fn features_beyond(&self, other: &Self) -> impl Iterator<Item = char> {
        self.features.iter().copied().filter(|letter| !other.features.contains(letter))
    }
}

impl Size {
    fn of(machine: &Machine) -> Self {
        let gpu_memory = machine.gpus.iter().map(|gpu| gpu.count as f64 * gpu.memory_mib.unwrap_or(0) as f64);
        Self {
            vcpus: machine.vcpus as f64,
            memory: machine.memory_mib as f64,
            devices: (machine::count(&machine.gpus) + machine::count(&machine.accelerators)) as f64,
            device_memory: gpu_memory.sum(),
        }
    }

    /// The largest ratio of any of its dimensions to `other`'s.
    fn times(self, other: Self) -> f64 {
        let pairs = [
            (self.vcpus, other.vcpus),
            (self.memory, other.memory),
            (self.devices, other.devices),
            (self.device_memory, other.device_memory),
        ];
        pairs
            .into_iter()
            .filter(|(_, theirs)| *theirs > 0.0)
            .map(|(own, theirs)| own / theirs)
            .fold(0.0, f64::max)
    }

    fn vcpus_per_device(self) -> Option<f64> {
        (self.devices > 0.0).then(|| self.vcpus / self.devices)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::table::Table;

    /// The estimate for each type that `is_hidden`, as a multiple of the listed price that it was not shown.
    fn ratios(table: &Table, is_hidden: impl Fn(&Machine) -> bool) -> Vec<(String, f64)> {
        let (hidden, shown): (Vec<_>, Vec<_>) = table.machines.iter().partition(|machine| is_hidden(machine));
        let estimator = Estimator::new(shown, &table.prices);
        let ratio = |machine: &Machine| {
            Some((machine.name.clone(), estimator.price(machine)? / table.prices.get(&machine.name)?))
        };
        hidden.into_iter().filter_map(ratio).collect()
    }

    #[test]
    fn a_missing_size_is_estimated_a_little_above_its_price() {
        let table = Table::load().unwrap();
        let ratios = ratios(&table, |machine| {
            machine.type_name().size == "8xlarge"
                && ["c", "m", "r", "g"].contains(&machine.type_name().category)
        });
        assert!(ratios.len() > 50);
        for (name, ratio) in ratios {
            assert!((1.0..1.2).contains(&ratio), "{name}: {ratio}");
        }
    }

    #[test]
    fn a_missing_generation_is_not_estimated_below_its_price() {
        let table = Table::load().unwrap();
        let ratios = ratios(&table, |machine| {
            ["c7g", "c7i", "c8g", "m7g", "m7i", "m8g", "r7g", "r7i", "r8g"]
                .contains(&machine.type_name().family)
        });
        assert!(ratios.len() > 80);
        for (name, ratio) in ratios {
            assert!((1.0..1.6).contains(&ratio), "{name}: {ratio}");
        }
    }
}
