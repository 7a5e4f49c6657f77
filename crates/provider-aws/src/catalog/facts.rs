//! What determines a class's nodes besides its spec: what its selectors found, and what real nodes have reported.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_aws_crds::{CapacityReservation, labels};
use tenon_model::{CapacityType, Labels, Offering, Reservation};

use super::tenancy::Dedicated;

/// A reservation is already paid for. This tiny share of the price only ranks reservations against each other.
const RESERVED_PRICE_SHARE: f64 = 1e-7;

#[derive(Debug, Clone, Default)]
pub struct ClassFacts {
    pub ipv6: bool,
    pub placement_group: Option<PlacementGroup>,
    /// Each with the number of instances that it has room for.
    pub reservations: Vec<(CapacityReservation, u32)>,
    /// The zones that a zonal shift has moved the cluster away from.
    pub shifted_zones: BTreeSet<String>,
    /// Without it, offerings say nothing of tenancy.
    pub dedicated: Option<Dedicated>,
    pub memory: SeenMemory,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PlacementGroup {
    pub id: String,
    pub strategy: String,
    /// Zero unless the strategy is `partition`.
    pub partitions: i32,
}

/// The least memory that a node has reported, in bytes, by instance type and image.
#[derive(Debug, Clone, Default)]
pub struct SeenMemory(BTreeMap<String, BTreeMap<String, i64>>);

impl SeenMemory {
    /// Returns whether this is less than any node has reported before.
    pub fn add(&mut self, instance_type: &str, image_id: &str, bytes: i64) -> bool {
        let is_less = bytes > 0 && self.of(instance_type, image_id).is_none_or(|least| bytes < least);
        if is_less {
            self.0.entry(instance_type.to_owned()).or_default().insert(image_id.to_owned(), bytes);
        }
        is_less
    }

    pub fn of(&self, instance_type: &str, image_id: &str) -> Option<i64> {
        self.0.get(instance_type)?.get(image_id).copied()
    }
}

/// Each kind is launched differently, so a fleet has only one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub enum ReservationKind {
    Plain,
    Block,
    Interruptible,
}

impl ReservationKind {
    pub fn of(reservation: &CapacityReservation) -> Self {
        match (reservation.reservation_type.as_deref(), reservation.interruptible) {
            (Some("capacity-block"), _) => Self::Block,
            (_, Some(true)) => Self::Interruptible,
            _ => Self::Plain,
        }
    }
}

impl ClassFacts {
    /// The type's reservations in the zone that still take launches.
    pub(super) fn reserved(
        &self,
        instance_type: &str,
        zone: &str,
        zone_labels: &Labels,
        on_demand_price: Option<f64>,
    ) -> Vec<Offering> {
        let applies = |(reservation, _): &&(CapacityReservation, u32)| {
            reservation.instance_type == instance_type
                && reservation.availability_zone == zone
                && reservation.state.as_deref() != Some("expiring")
        };
        let offering = |(reservation, available): &(CapacityReservation, u32)| Offering {
            zone: zone.to_owned(),
            capacity_type: CapacityType::Reserved,
            // Some types are sold only as blocks, and have no other price.
            price: on_demand_price.unwrap_or(1.0) * RESERVED_PRICE_SHARE,
            price_estimated: false,
            labels: Arc::new(
                zone_labels.clone().into_iter().chain(reservation_labels(reservation)).collect(),
            ),
            reservation: Some(Reservation { id: reservation.id.clone(), available: *available }),
        };
        self.reservations.iter().filter(applies).map(offering).collect()
    }

    /// The offering, once for each partition.
    pub(super) fn in_each_partition(&self, offering: &Offering) -> Vec<Offering> {
        let in_partition = |number: i32| {
            let mut offering = offering.clone();
            Arc::make_mut(&mut offering.labels)
                .insert(labels::PLACEMENT_GROUP_PARTITION.to_owned(), number.to_string());
            offering
        };
        (1..=self.partitions()).map(in_partition).collect()
    }

    pub fn partitions(&self) -> i32 {
        self.placement_group.as_ref().map_or(0, |group| group.partitions)
    }

    pub fn reservation(&self, id: &str) -> Option<&CapacityReservation> {
        self.reservations.iter().map(|(reservation, _)| reservation).find(|reservation| reservation.id == id)
    }
}

pub fn reservation_labels(reservation: &CapacityReservation) -> Labels {
    let kind = reservation.reservation_type.as_deref().unwrap_or("default");
    let interruptible = reservation.interruptible == Some(true);
    Labels::from([
        (labels::CAPACITY_RESERVATION_ID.to_owned(), reservation.id.clone()),
        (labels::CAPACITY_RESERVATION_TYPE.to_owned(), kind.to_owned()),
        (labels::CAPACITY_RESERVATION_INTERRUPTIBLE.to_owned(), interruptible.to_string()),
    ])
}
