//! Capacity reservations: plain ones, capacity blocks and interruptible ones.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::filter::{Field, Filters, Named};
use super::tag_set;
use crate::cloud::account::Account;
use crate::cloud::error::ApiResult;
use crate::cloud::paging::Paging;
use crate::cloud::params::Params;
use crate::cloud::{ACCOUNT_ID, REGION, Tags, Zone};

pub(super) const NOT_FOUND: &str = "InvalidCapacityReservationId.NotFound";
/// EC2 empties a capacity block this long before its end.
const BLOCK_CLEARANCE: Duration = Duration::from_secs(30 * 60);

/// Capacity that the account has reserved.
#[derive(Clone, Debug)]
pub struct Reservation {
    pub instance_type: String,
    pub zone: String,
    pub count: usize,
    pub kind: ReservationKind,
    pub tags: Tags,
    pub ends_at: Option<Timestamp>,
    /// Whether it also takes matching on-demand instances that neither name it nor opt out.
    pub open: bool,
    pub dedicated: bool,
}

impl Reservation {
    /// A plain, targeted reservation with no end.
    pub fn new(instance_type: &str, zone: &str, count: usize) -> Self {
        Self {
            instance_type: instance_type.to_owned(),
            zone: zone.to_owned(),
            count,
            kind: ReservationKind::Default,
            tags: Tags::new(),
            ends_at: None,
            open: false,
            dedicated: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReservationKind {
    /// Its instances outlive it, as on-demand ones.
    Default,
    /// Its instances are reclaimed 30 minutes before its end.
    CapacityBlock,
    /// Its instances are interrupted at its end.
    Interruptible,
}

impl ReservationKind {
    /// The market type that a launch has to ask for, which is also its instances' lifecycle.
    pub(super) fn market(self) -> Option<&'static str> {
        match self {
            Self::Default => None,
            Self::CapacityBlock => Some("capacity-block"),
            Self::Interruptible => Some("interruptible-capacity-reservation"),
        }
    }
}

/// A reservation in use.
pub(in crate::cloud) struct Booking {
    pub id: String,
    pub terms: Reservation,
    pub zone: Zone,
    pub instance_ids: BTreeSet<String>,
    started_at: Timestamp,
    takes_instances: bool,
    state: &'static str,
}

impl Booking {
    pub(super) fn room(&self) -> usize {
        if self.takes_instances { self.terms.count - self.instance_ids.len() } else { 0 }
    }

    pub(super) fn suits(&self, instance_type: &str, zone: Zone) -> bool {
        self.terms.instance_type == instance_type && self.zone == zone
    }

    fn tenancy(&self) -> &'static str {
        if self.terms.dedicated { "dedicated" } else { "default" }
    }

    fn match_criteria(&self) -> &'static str {
        if self.terms.open { "open" } else { "targeted" }
    }
}

impl Account {
    pub fn add_reservation(&mut self, terms: Reservation, now: Timestamp) -> anyhow::Result<String> {
        let name = &terms.instance_type;
        self.catalog.get(name).with_context(|| format!("no instance type {name}"))?;
        let zone = Zone::named(&terms.zone)?;
        let id = self.new_id("cr");
        let booking = Booking {
            id: id.clone(),
            terms,
            zone,
            instance_ids: BTreeSet::new(),
            started_at: now,
            takes_instances: true,
            state: "active",
        };
        self.reservations.insert(id.clone(), booking);
        Ok(id)
    }

    pub fn has_expiring_reservation(&self) -> bool {
        self.reservations
            .values()
            .any(|booking| booking.terms.ends_at.is_some() && booking.state != "expired")
    }

    pub fn expire_reservations(&mut self, now: Timestamp) {
        let mut displaced = Vec::new();
        for booking in self.reservations.values_mut() {
            let Some(end) = booking.terms.ends_at else { continue };
            let lead = match booking.terms.kind {
                ReservationKind::CapacityBlock => BLOCK_CLEARANCE + self.settings.reclaim_after,
                ReservationKind::Default | ReservationKind::Interruptible => Duration::ZERO,
            };
            if end <= now + lead {
                booking.takes_instances = false;
                let ids = std::mem::take(&mut booking.instance_ids);
                displaced.extend(ids.into_iter().map(|id| (id, booking.terms.kind)));
            }
            if end <= now {
                booking.state = "expired";
            }
        }
        for (id, kind) in displaced {
            if kind == ReservationKind::Default {
                self.instances.leave_reservation(&id);
            } else {
                // This fails only for an instance that is already leaving.
                self.interrupt(&id, now).ok();
            }
        }
    }
}

pub(super) fn describe(account: &Account, input: &Params) -> ApiResult<Value> {
    const FIELDS: &[Field<Booking>] = &[
        ("instance-type", |booking| booking.terms.instance_type.as_str().into()),
        ("availability-zone", |booking| booking.zone.name.into()),
        ("state", |booking| booking.state.into()),
        ("instance-match-criteria", |booking| booking.match_criteria().into()),
        ("owner-id", |_| ACCOUNT_ID.into()),
        ("instance-platform", |_| "Linux/UNIX".into()),
        ("tenancy", |booking| booking.tenancy().into()),
    ];
    let filters = Filters::parse(input, FIELDS, Some(|booking| &booking.terms.tags))?;
    let named =
        Named::parse(input, "CapacityReservationId", NOT_FOUND, |id| account.reservations.contains_key(id))?;
    let page = Paging::new(1..=1000, 1000).page(input, account.reservations.values(), |booking| {
        named.includes(&booking.id) && filters.pass(booking)
    })?;
    Ok(
        json!({ "capacityReservationSet": page.render(|booking| render(booking)), "nextToken": page.next_token }),
    )
}

fn render(booking: &Booking) -> Value {
    let Booking { id, terms, .. } = booking;
    json!({
        "capacityReservationId": id,
        "capacityReservationArn": format!("arn:aws:ec2:{REGION}:{ACCOUNT_ID}:capacity-reservation/{id}"),
        "ownerId": ACCOUNT_ID,
        "state": booking.state,
        "reservationType": if terms.kind == ReservationKind::CapacityBlock { "capacity-block" } else { "default" },
        "interruptible": terms.kind == ReservationKind::Interruptible,
        "instanceType": terms.instance_type,
        "instancePlatform": "Linux/UNIX",
        "instanceMatchCriteria": booking.match_criteria(),
        "tenancy": booking.tenancy(),
        "availabilityZone": booking.zone.name,
        "availabilityZoneId": booking.zone.id,
        "totalInstanceCount": terms.count,
        "availableInstanceCount": booking.room(),
        "startDate": format!("{:.3}", booking.started_at),
        "endDate": terms.ends_at.map(|end| format!("{end:.3}")),
        "endDateType": if terms.ends_at.is_some() { "limited" } else { "unlimited" },
        "tagSet": tag_set(&terms.tags),
    })
}
