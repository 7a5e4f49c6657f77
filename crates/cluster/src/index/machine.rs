//! A Node and its NodeClaim as one node of the model, before its pods are counted.

use tenon_model::{Catalog, InstanceType, Labels, Node, NodePhase, Offering, Resources, Taint, labels};

use super::records::{ClaimRecord, NodeRecord};
use crate::learnt::is_unexpected;
use crate::translate::is_ephemeral;

/// At least one of `node` and `claim` is there. `catalog` is that of the node's class.
pub(super) fn describe(
    name: &str,
    node: Option<&NodeRecord>,
    claim: Option<&ClaimRecord>,
    catalog: Option<&Catalog>,
) -> Node {
    let mut model = Node { name: name.to_owned(), ..Node::default() };
    if let Some(node) = node {
        model.labels.clone_from(&node.labels);
        model.taints.clone_from(&node.taints);
        model.capacity.clone_from(&node.capacity);
        model.allocatable.clone_from(&node.allocatable);
    }
    if let Some(claim) = claim.filter(|_| !is_marked(&model, labels::INITIALIZED)) {
        anticipate(&mut model, claim);
    }
    match (claim, catalog) {
        (Some(claim), Some(catalog)) if model.phase == NodePhase::Launching => {
            assume_worst_type(&mut model, claim, catalog);
        }
        (_, Some(catalog)) => look_up_type(&mut model, catalog),
        (_, None) => {}
    }
    if node.is_some_and(|node| node.deleting) || claim.is_some_and(|claim| claim.deleting) {
        model.phase = NodePhase::Leaving;
    }
    model
}

fn is_marked(model: &Node, label: &str) -> bool {
    model.label(label) == Some("true")
}

/// Makes a node that is not initialised look as it will once it is.
fn anticipate(model: &mut Node, claim: &ClaimRecord) {
    model.phase = if claim.provider_id.is_some() { NodePhase::Starting } else { NodePhase::Launching };
    if !is_marked(model, labels::REGISTERED) {
        model.labels.extend(claim.labels.clone());
        model.taints = [&claim.taints[..], &claim.expected_taints].concat();
    }
    for (key, requirement) in claim.requirements.iter() {
        if let Some(value) =
            requirement.listed_values().filter(|all| all.len() == 1).and_then(|all| all.first())
        {
            model.labels.entry(key.to_owned()).or_insert_with(|| value.clone());
        }
    }
    model
        .labels
        .extend([labels::REGISTERED, labels::INITIALIZED].map(|key| (key.to_owned(), "true".to_owned())));

    let is_startup = |taint: &Taint| {
        claim.startup_taints.iter().any(|startup| startup.key == taint.key && startup.effect == taint.effect)
    };
    model.taints.retain(|taint| !is_ephemeral(taint) && !is_startup(taint));
    // It may be a start-up taint that nobody declared. The launcher gives it time to go before it initialises the node.
    model.taints.retain(|taint| !is_unexpected(taint, claim.taints.iter().chain(&claim.expected_taints)));

    fill_zeros(&mut model.capacity, &claim.capacity);
    fill_zeros(&mut model.allocatable, &claim.allocatable);
    // What only an overlay promises is in no status, but the node is not initialised until it has it.
    fill_zeros(&mut model.allocatable, &claim.requests);
}

fn fill_zeros(known: &mut Resources, expected: &Resources) {
    for (name, amount) in expected.iter() {
        if known.get(name) == 0 {
            known.set(name, amount);
        }
    }
}

/// Of all that the cloud could still make of a claim, it is charged as the largest and the dearest. Pods may count
/// only on the room and the labels that all of them have.
fn assume_worst_type(model: &mut Node, claim: &ClaimRecord, catalog: &Catalog) {
    let mut certain: Option<(Resources, Labels)> = None;
    let named = claim.requirements.get(labels::INSTANCE_TYPE);
    let candidates =
        catalog.instance_types.iter().filter(|kind| named.is_none_or(|n| n.allows(Some(&kind.name))));
    for kind in candidates {
        let is_allowed = |offering: &&Offering| {
            let mut requirements = claim.requirements.iter();
            requirements.all(|(key, wanted)| kind.label(offering, key).is_none_or(|v| wanted.allows(Some(v))))
        };
        for offering in kind.offerings.iter().filter(is_allowed) {
            let (room, labels) =
                certain.get_or_insert_with(|| (kind.allocatable.clone(), kind.labels_with(offering)));
            *room =
                room.iter().map(|(name, amount)| (name, amount.min(kind.allocatable.get(name)))).collect();
            labels.retain(|key, value| kind.label(offering, key) == Some(value.as_str()));
            for (driver, &limit) in &kind.volume_limits {
                let lowest = model.volume_limits.entry(driver.clone()).or_insert(limit);
                *lowest = limit.min(*lowest);
            }

            model.capacity.raise_to(&kind.capacity);
            if offering.price > model.price {
                (model.price, model.price_estimated) = (offering.price, offering.price_estimated);
            }
            if let Some(reservation) = offering.reservation.as_ref().filter(|_| is_reserved(model)) {
                model.pending_reservation.get_or_insert_with(|| reservation.id.clone());
            }
        }
    }
    if let Some((room, labels)) = certain {
        model.allocatable.raise_to(&room);
        for (key, value) in labels {
            model.labels.entry(key).or_insert(value);
        }
    }
}

fn is_reserved(model: &Node) -> bool {
    model.label(labels::CAPACITY_TYPE) == Some(tenon_model::CapacityType::Reserved.as_str())
}

fn look_up_type(model: &mut Node, catalog: &Catalog) {
    let name = model.label(labels::INSTANCE_TYPE);
    let Some(kind) = catalog.instance_types.iter().find(|kind| Some(kind.name.as_str()) == name) else {
        return;
    };
    let offering = offering_of(model, kind);
    model.price = offering.map_or(0.0, |offering| offering.price);
    model.price_estimated = offering.is_some_and(|offering| offering.price_estimated);
    // These hold until the node's CSINode lists the driver.
    model.volume_limits.clone_from(&kind.volume_limits);
}

fn offering_of<'a>(model: &Node, kind: &'a InstanceType) -> Option<&'a Offering> {
    // A provider without zones leaves the zone empty, and its nodes may lack the label.
    let agrees = |offering, key| kind.label(offering, key) == model.label(key).or(Some(""));
    kind.offerings
        .iter()
        .find(|offering| agrees(offering, labels::ZONE) && agrees(offering, labels::CAPACITY_TYPE))
}
