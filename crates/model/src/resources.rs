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
    /// Holds no zeros, so that equal amounts compare equal.
    extended: BTreeMap<String, i64>,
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

    pub fn get(&self, name: &str) -> i64 {
        match name {
            Self::CPU => self.cpu,
            Self::MEMORY => self.memory,
            Self::PODS => self.pods,
            Self::EPHEMERAL_STORAGE => self.ephemeral_storage,
            _ => self.extended.get(name).copied().unwrap_or(0),
        }
    }

    pub fn set(&mut self, name: &str, amount: i64) {
        match name {
            Self::CPU => self.cpu = amount,
            Self::MEMORY => self.memory = amount,
            Self::PODS => self.pods = amount,
            Self::EPHEMERAL_STORAGE => self.ephemeral_storage = amount,
            _ if amount == 0 => drop(self.extended.remove(name)),
            _ => drop(self.extended.insert(name.to_owned(), amount)),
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
        let extended = self.extended.iter().map(|(name, &amount)| (name.as_str(), amount));
        standard.into_iter().filter(|&(_, amount)| amount != 0).chain(extended)
    }

    /// Whether it has any resource but CPU, memory, pods and ephemeral storage.
    pub fn has_extended(&self) -> bool {
        !self.extended.is_empty()
    }

    /// Whether `room` has all of these. As in kube-scheduler, what is not asked for is not checked.
    pub fn fits_in(&self, room: &Self) -> bool {
        self.iter().all(|(name, amount)| amount <= room.get(name))
    }

    pub fn times(&self, count: u32) -> Self {
        self.iter().map(|(name, amount)| (name, amount.saturating_mul(count.into()))).collect()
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
        for (name, &amount) in &other.extended {
            self.set(name, operation(self.get(name), amount));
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
}
