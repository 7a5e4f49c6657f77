//! A resolved class, and its catalog.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value};
use tenon_crds::conditions::READY;
use tenon_model::labels::{ARCH, OS};
use tenon_model::{CapacityType, Catalog, InstanceType, Offering, Reservation};
use tenon_proto::provider::v1 as wire;
use tenon_provider::{ClassCondition, ResolvedClass, Warning};

use super::machine::{self, MAX_ENTRIES};
use super::{at_most, problem, syntax};

const MAX_CONDITIONS: usize = 32;
const MAX_WARNINGS: usize = 32;
const MAX_STATUS_BYTES: usize = 256 << 10;
const MAX_INSTANCE_TYPES: usize = 5000;
const MAX_OFFERINGS: usize = 50_000;
/// Far below where the planner's sums would lose their meaning.
const MAX_PRICE: f64 = 1e6;

pub fn resolved_class(answer: wire::ResolveClassResponse) -> Result<ResolvedClass> {
    at_most(MAX_WARNINGS, "warnings", answer.warnings.len())?;
    let warning = |message| Warning { reason: "PluginWarning", message: syntax::text(message) };
    let mut resolved = ResolvedClass {
        status: status(&answer.status_json).context("status_json")?,
        conditions: conditions(answer.conditions)?,
        warnings: answer.warnings.into_iter().map(warning).collect(),
        ..ResolvedClass::default()
    };
    if resolved.is_ready() {
        resolved.catalog = catalog(answer.instance_types, answer.other_label_keys)?;
    }
    Ok(resolved)
}

fn status(json: &str) -> Result<Map<String, Value>> {
    at_most(MAX_STATUS_BYTES, "bytes", json.len())?;
    let status: Map<String, Value> = if json.is_empty() { Map::new() } else { serde_json::from_str(json)? };
    ensure!(!status.contains_key("conditions"), "conditions have a field of their own");
    Ok(status)
}

fn conditions(conditions: Vec<wire::Condition>) -> Result<Vec<ClassCondition>> {
    at_most(MAX_CONDITIONS, "conditions", conditions.len())?;
    let mut names = BTreeSet::new();
    let condition = |wire::Condition { r#type: name, problem: found }| {
        ensure!(syntax::is_word(&name), "the condition {name:?} is not one word in upper camel case");
        ensure!(name != READY, "the condition {READY} is derived from the others");
        ensure!(names.insert(name.clone()), "the condition {name} is listed twice");
        Ok(ClassCondition { name, problem: found.map(problem).transpose()? })
    };
    conditions.into_iter().map(condition).collect()
}

fn catalog(instance_types: Vec<wire::InstanceType>, other_label_keys: Vec<String>) -> Result<Catalog> {
    at_most(MAX_INSTANCE_TYPES, "instance types", instance_types.len())?;
    at_most(MAX_OFFERINGS, "offerings", instance_types.iter().map(|each| each.offerings.len()).sum())?;
    at_most(MAX_ENTRIES, "other label keys", other_label_keys.len())?;
    other_label_keys.iter().try_for_each(|key| machine::key(key))?;

    let mut catalog =
        Catalog { provider_labels: other_label_keys.into_iter().collect(), ..Catalog::default() };
    let mut names = BTreeSet::new();
    for given in &instance_types {
        let name = &given.name;
        machine::name("instance type", name)?;
        ensure!(names.insert(name), "the instance type {name} is listed twice");
        catalog.instance_types.push(instance_type(given).with_context(|| format!("instance type {name}"))?);
    }
    catalog.complete_provider_labels();
    Ok(catalog)
}

fn instance_type(given: &wire::InstanceType) -> Result<InstanceType> {
    let labels = machine::labels(&given.labels)?;
    // Without them, most DaemonSets would not be counted against the node.
    for key in [ARCH, OS] {
        ensure!(labels.contains_key(key), "it lacks the label {key}");
    }
    let (capacity, allocatable) = machine::resources(&given.capacity, &given.allocatable)?;
    at_most(MAX_ENTRIES, "volume limits", given.volume_limits.len())?;

    let (mut offerings, mut seen) = (Vec::new(), BTreeSet::new());
    for each in &given.offerings {
        machine::name("zone", &each.zone)?;
        let (zone, reservation) = (&each.zone, each.reservation.as_ref().map(|held| &held.id));
        ensure!(
            seen.insert((zone, each.capacity_type, reservation)),
            "an offering in {zone} is listed twice"
        );
        offerings.push(offering(each, given).with_context(|| format!("offering in {zone}"))?);
    }
    Ok(InstanceType {
        name: given.name.clone(),
        labels: labels.into(),
        capacity,
        allocatable,
        volume_limits: given.volume_limits.clone(),
        specialised: given.specialised,
        offerings,
    })
}

fn offering(given: &wire::Offering, of: &wire::InstanceType) -> Result<Offering> {
    let (capacity_type, price) = (machine::capacity_type(given.capacity_type)?, given.price_per_hour);
    ensure!((0.0..=MAX_PRICE).contains(&price), "the price {price} is not between 0 and {MAX_PRICE}");
    let derived = machine::derived_labels(&of.name, &given.zone, capacity_type);
    machine::agree(&given.labels, &derived)?;
    machine::agree(&of.labels, &derived)?;

    let is_reserved = capacity_type == CapacityType::Reserved;
    ensure!(
        is_reserved == given.reservation.is_some(),
        "a reservation and the reserved capacity type go together"
    );
    let reservation = given.reservation.as_ref().map(|wire::Reservation { id, available }| {
        machine::name("reservation id", id).map(|()| Reservation { id: id.clone(), available: *available })
    });
    Ok(Offering {
        zone: given.zone.clone(),
        capacity_type,
        price,
        labels: Arc::new(machine::labels(&given.labels)?),
        price_estimated: false,
        reservation: reservation.transpose()?,
    })
}
