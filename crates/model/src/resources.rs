use std::collections::BTreeMap;
use std::ops::{AddAssign, SubAssign};

use serde::{Deserialize, Serialize};

use crate::{QuantityError, format_quantity, parse_quantity};

/// Amounts of resources: CPU in millicores, the rest in whole units. Arithmetic saturates.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Resources {
    pub cpu: i64,
    pub memory: i64,
    pub pods: i64,
    pub ephemeral_storage: i64,
    extended: Extended,
}

/// Sorted by name and without zeros, so that equal amounts compare equal. There are seldom more than two, and a map
/// would take ten times their size.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "BTreeMap<String, i64>", into = "BTreeMap<String, i64>")]
struct Extended(Vec<(String, i64)>);

impl Extended {
    fn get(&self, name: &str) -> i64 {
        self.0.iter().find(|(known, _)| known == name).map_or(0, |&(_, amount)| amount)
    }

    fn set(&mut self, name: &str, amount: i64) {
        match (self.0.binary_search_by(|(known, _)| known.as_str().cmp(name)), amount) {
            (Ok(position), 0) => drop(self.0.remove(position)),
            (Ok(position), _) => self.0[position].1 = amount,
            (Err(_), 0) => {}
            (Err(position), _) => {
                self.0.reserve_exact(1);
                self.0.insert(position, (name.to_owned(), amount));
            }
        }
    }
}

impl From<BTreeMap<String, i64>> for Extended {
    fn from(amounts: BTreeMap<String, i64>) -> Self {
        Self(amounts.into_iter().filter(|&(_, amount)| amount != 0).collect())
    }
}

impl From<Extended> for BTreeMap<String, i64> {
    fn from(extended: Extended) -> Self {
        extended.0.into_iter().collect()
    }
}

impl Resources {
    pub const CPU: &str = "cpu";
    pub const MEMORY: &str = "memory";
    pub const PODS: &str = "pods";
    pub const EPHEMERAL_STORAGE: &str = "ephemeral-storage";

    /// Reads a Kubernetes resource list. An error comes with the name of its resource.
    pub fn parse<'a>(
        list: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self, (&'a str, QuantityError)> {
        let amount =
            |(name, text)| parse_quantity(name, text).map(|amount| (name, amount)).map_err(|e| (name, e));
        list.into_iter().map(amount).collect()
    }

    /// The amounts that are not zero, as a Kubernetes resource list.
    pub fn to_quantities(&self) -> BTreeMap<String, String> {
        self.iter().map(|(name, amount)| (name.to_owned(), format_quantity(name, amount))).collect()
    }

    pub fn is_bytes(name: &str) -> bool {
        name == Self::MEMORY || name == Self::EPHEMERAL_STORAGE || name.starts_with("hugepages-")
    }

    #[inline]
    pub fn get(&self, name: &str) -> i64 {
        match name {
            Self::CPU => self.cpu,
            Self::MEMORY => self.memory,
            Self::PODS => self.pods,
            Self::EPHEMERAL_STORAGE => self.ephemeral_storage,
            _ => self.extended.get(name),
        }
    }

    #[inline]
    pub fn set(&mut self, name: &str, amount: i64) {
        match name {
            Self::CPU => self.cpu = amount,
            Self::MEMORY => self.memory = amount,
            Self::PODS => self.pods = amount,
            Self::EPHEMERAL_STORAGE => self.ephemeral_storage = amount,
            _ => self.extended.set(name, amount),
        }
    }

    /// The amounts that are not zero.
    pub fn iter(&self) -> impl Iterator<Item = (&str, i64)> {
        let standard = [
            (Self::CPU, self.cpu),
            (Self::MEMORY, self.memory),
            (Self::PODS, self.pods),
            (Self::EPHEMERAL_STORAGE, self.ephemeral_storage),
        ];
        let extended = self.extended.0.iter().map(|(name, amount)| (name.as_str(), *amount));
        standard.into_iter().filter(|&(_, amount)| amount != 0).chain(extended)
    }

    /// Whether it has any resource but CPU, memory, pods and ephemeral storage.
    pub fn has_extended(&self) -> bool {
        !self.extended.0.is_empty()
    }

    /// Whether `room` has all of these. As in kube-scheduler, what is not asked for is not checked.
    pub fn fits_in(&self, room: &Self) -> bool {
        let fits = |amount: i64, room: i64| amount <= room || amount == 0;
        fits(self.cpu, room.cpu)
            && fits(self.memory, room.memory)
            && fits(self.pods, room.pods)
            && fits(self.ephemeral_storage, room.ephemeral_storage)
            && self.extended.0.iter().all(|(name, amount)| *amount <= room.extended.get(name))
    }

    pub fn times(&self, count: u32) -> Self {
        let mut total = Self::default();
        total.combine(self, |_, each| each.saturating_mul(count.into()));
        total
    }

    /// Raises each amount to at least `other`'s.
    pub fn raise_to(&mut self, other: &Self) {
        self.combine(other, i64::max);
    }

    fn combine(&mut self, other: &Self, operation: impl Fn(i64, i64) -> i64) {
        self.cpu = operation(self.cpu, other.cpu);
        self.memory = operation(self.memory, other.memory);
        self.pods = operation(self.pods, other.pods);
        self.ephemeral_storage = operation(self.ephemeral_storage, other.ephemeral_storage);
        for (name, amount) in &other.extended.0 {
            self.extended.set(name, operation(self.extended.get(name), *amount));
        }
    }
}

impl<'a> FromIterator<(&'a str, i64)> for Resources {
    fn from_iter<T: IntoIterator<Item = (&'a str, i64)>>(amounts: T) -> Self {
        let mut resources = Self::default();
        for (name, amount) in amounts {
            resources.set(name, amount);
        }
        resources
    }
}

impl AddAssign<&Self> for Resources {
    fn add_assign(&mut self, other: &Self) {
        self.combine(other, i64::saturating_add);
    }
}

impl SubAssign<&Self> for Resources {
    fn sub_assign(&mut self, other: &Self) {
        self.combine(other, i64::saturating_sub);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn taking_away_what_was_added_restores_equality() {
        let start = Resources::parse([("cpu", "1")]).unwrap();
        let gpu = Resources::parse([("cpu", "2"), ("nvidia.com/gpu", "1")]).unwrap();
        let mut total = start.clone();
        total += &gpu;
        assert!(gpu.fits_in(&total));
        total -= &gpu;
        assert_eq!(total, start);
        assert!(!gpu.fits_in(&total));
    }

    #[test]
    fn extended_resources_are_equal_in_any_order_and_without_their_zeros() {
        let amounts = Resources::from_iter([("b/x", 1), ("c/x", 0), ("a/x", 5), ("a/x", 2)]);
        assert_eq!(amounts, Resources::from_iter([("a/x", 2), ("b/x", 1)]));
        assert_eq!(amounts.times(3).iter().collect::<Vec<_>>(), [("a/x", 6), ("b/x", 3)]);
        assert_eq!(amounts.times(0), Resources::default());
    }
}
