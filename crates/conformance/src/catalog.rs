//! Whether a catalog can be planned with, and what to launch from it.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::{Context, Result, ensure};
use tenon_model::{CapacityType, Catalog, InstanceType, Offering, Resources, labels};

const BASIC_RESOURCES: [&str; 3] = [Resources::CPU, Resources::MEMORY, Resources::PODS];

#[derive(Debug, Clone, Copy)]
pub struct Offer<'a> {
    pub instance_type: &'a InstanceType,
    pub offering: &'a Offering,
}

impl fmt::Display for Offer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} in {}", self.offering.capacity_type, self.instance_type.name, self.offering.zone)
    }
}

pub fn offers(catalog: &Catalog) -> impl Iterator<Item = Offer<'_>> {
    catalog.instance_types.iter().flat_map(|instance_type| {
        instance_type.offerings.iter().map(move |offering| Offer { instance_type, offering })
    })
}

pub fn is_sound(catalog: &Catalog) -> Result<()> {
    let mut names = BTreeSet::new();
    for instance_type in &catalog.instance_types {
        let name = &instance_type.name;
        ensure!(!name.is_empty(), "an instance type has no name");
        ensure!(names.insert(name), "{name} is listed twice");
        type_is_sound(instance_type).with_context(|| format!("instance type {name}"))?;
    }
    offers(catalog).try_for_each(|offer| offer_is_sound(offer).with_context(|| offer.to_string()))
}

fn type_is_sound(InstanceType { capacity, allocatable, .. }: &InstanceType) -> Result<()> {
    for resource in BASIC_RESOURCES {
        ensure!(capacity.get(resource) > 0, "its capacity has no {resource}");
    }
    for (resource, amount) in allocatable.iter() {
        ensure!(amount >= 0, "its allocatable {resource} is negative");
        ensure!(amount <= capacity.get(resource), "its allocatable {resource} exceeds its capacity");
    }
    Ok(())
}

fn offer_is_sound(Offer { instance_type, offering }: Offer<'_>) -> Result<()> {
    ensure!(offering.price.is_finite() && offering.price >= 0.0, "its price is {}", offering.price);
    ensure!(!offering.zone.is_empty(), "it has no zone");
    for key in [labels::INSTANCE_TYPE, labels::ZONE, labels::CAPACITY_TYPE] {
        let stated = offering.labels.get(key).map(String::as_str).or_else(|| instance_type.labels.get(key));
        let agrees = stated.is_none_or(|value| Some(value) == instance_type.label(offering, key));
        ensure!(agrees, "its label {key} contradicts it");
    }
    Ok(())
}

/// The cheapest offering that holds a pod, and the cheapest with more CPU. That is the same one if none has more.
pub fn choose(catalog: &Catalog) -> Result<(Offer<'_>, Offer<'_>)> {
    let is_usable = |Offer { instance_type, offering }: &Offer<'_>| {
        BASIC_RESOURCES.iter().all(|resource| instance_type.allocatable.get(resource) > 0)
            && offering.reservation.as_ref().is_none_or(|reservation| reservation.available > 0)
    };
    let mut usable: Vec<_> = offers(catalog).filter(is_usable).collect();
    // A reservation looks cheap because it is paid for, and someone is counting on it.
    let is_reserved = |offer: &Offer<'_>| offer.offering.capacity_type == CapacityType::Reserved;
    if !usable.iter().all(is_reserved) {
        usable.retain(|offer| !is_reserved(offer));
    }
    usable.sort_by(|left, right| left.offering.price.total_cmp(&right.offering.price));

    let cheapest = *usable.first().context("it has no offering that could hold a pod")?;
    let cpu = |offer: &Offer<'_>| offer.instance_type.allocatable.cpu;
    let larger = usable.into_iter().find(|offer| cpu(offer) > cpu(&cheapest));
    Ok((cheapest, larger.unwrap_or(cheapest)))
}
