//! The labels of new nodes. A pool that allows several values of a custom label has a variant for each value.

use indexmap::IndexSet;
use itertools::Itertools;
use tenon_model::{InstanceType, Labels, Offering, Pool, Requirement, Requirements, Shape, Snapshot, labels};

/// Bounds the product of several keys that pods spread over.
const MAX_SPREAD_COMBINATIONS: usize = 256;

/// No pod can ask for this name, as it is not a valid label value.
const UNKNOWN_HOSTNAME: &str = "(new node)";

/// The labels of a node that does not exist yet.
#[derive(Clone, Copy)]
pub struct NewNode<'a> {
    pub variant_labels: &'a Labels,
    pub instance_type: &'a InstanceType,
    pub offering: &'a Offering,
}

impl<'a> NewNode<'a> {
    pub fn label(self, key: &str) -> Option<&'a str> {
        if labels::names_node(key) {
            return Some(UNKNOWN_HOSTNAME);
        }
        if key == labels::NODE_IS_NEW {
            return Some("true");
        }
        let own = || self.variant_labels.get(key).map(String::as_str);
        self.instance_type.label(self.offering, key).or_else(own)
    }
}

/// The offerings of the pool's catalog that its requirements and labels allow.
pub fn allowed_offerings(pool: &Pool) -> Vec<(&InstanceType, &Offering)> {
    let requirements = provider_requirements(pool);
    let requirements = requirements.iter().collect_vec();
    let (mut allowed, mut undecided) = (Vec::new(), Vec::new());
    'types: for instance_type in &pool.catalog.instance_types {
        undecided.clear();
        for &(key, requirement) in &requirements {
            match instance_type.labels.get(key) {
                Some(value) if requirement.allows(Some(value)) => {}
                Some(_) => continue 'types,
                None => undecided.push((key, requirement)),
            }
        }
        for offering in &instance_type.offerings {
            if undecided
                .iter()
                .all(|(key, requirement)| requirement.allows(instance_type.label(offering, key)))
            {
                allowed.push((instance_type, offering));
            }
        }
    }
    allowed
}

pub fn is_set_by_provider(pool: &Pool, key: &str) -> bool {
    let core = [
        labels::ZONE,
        labels::REGION,
        labels::CAPACITY_TYPE,
        labels::INSTANCE_TYPE,
        labels::ARCH,
        labels::OS,
    ];
    core.contains(&key) || pool.catalog.provider_labels.contains(key)
}

/// What the pool asks of instance types and offerings. A template label on such a key is a requirement too.
pub fn provider_requirements(pool: &Pool) -> Requirements {
    let required = pool.requirements.iter().map(|(key, requirement)| (key, requirement.clone()));
    let labelled = pool.labels.iter().map(|(key, value)| (key.as_str(), Requirement::one_of([value])));
    required.chain(labelled).filter(|(key, _)| is_set_by_provider(pool, key)).collect()
}

/// The labels that every node of the pool has, and that no provider sets.
pub fn fixed_labels(pool: &Pool) -> Labels {
    let mut fixed = pool.labels.clone();
    fixed.retain(|key, _| !is_set_by_provider(pool, key));
    fixed.insert(labels::NODE_POOL.to_owned(), pool.name.clone());
    fixed.extend([labels::REGISTERED, labels::INITIALIZED].map(|key| (key.to_owned(), "true".to_owned())));
    fixed
}

/// The label sets worth launching: one for what each pending pod asks, and for each domain that it tells apart.
pub fn label_sets(pool: &Pool, snapshot: &Snapshot) -> Vec<Labels> {
    let fixed = fixed_labels(pool);
    let own = pool.requirements.iter().filter(|(key, _)| !is_set_by_provider(pool, key));
    let (decided, open): (Vec<_>, Vec<_>) = own.partition(|(key, _)| fixed.contains_key(*key));
    if !decided.iter().all(|(key, requirement)| requirement.allows(fixed.get(*key).map(String::as_str))) {
        return Vec::new();
    }
    if open.is_empty() {
        return vec![fixed];
    }

    let shapes = || snapshot.demands.iter().map(|demand| &*demand.shape);
    let topology_keys: IndexSet<&str> = shapes().flat_map(topology_keys).collect();
    let wanted_by_pods: IndexSet<Requirements> =
        [Requirements::default()].into_iter().chain(shapes().flat_map(requirement_sets)).collect();

    let mut sets = IndexSet::new();
    for wanted in &wanted_by_pods {
        let values =
            open.iter().map(|&(key, allowed)| values(allowed, wanted.get(key), topology_keys.contains(key)));
        for combination in values.multi_cartesian_product().take(MAX_SPREAD_COMBINATIONS) {
            let chosen =
                open.iter().zip(combination).filter_map(|((key, _), value)| Some((key.to_string(), value?)));
            sets.insert(fixed.clone().into_iter().chain(chosen).collect::<Labels>());
        }
    }
    sets.into_iter().collect()
}

/// The values to try for one key, with `None` for leaving the label off.
fn values(allowed: &Requirement, wanted: Option<&Requirement>, is_topology_key: bool) -> Vec<Option<String>> {
    let mut both = allowed.clone();
    if let Some(wanted) = wanted {
        both.narrow(wanted);
    }
    match (both.listed_values(), both.example()) {
        (Some(listed), Some(_)) if is_topology_key => listed.iter().cloned().map(Some).collect(),
        (_, Some(example)) => vec![Some(example)],
        (_, None) if both.allows(None) => vec![None],
        (_, None) => Vec::new(),
    }
}

fn topology_keys(shape: &Shape) -> impl Iterator<Item = &str> {
    let terms = shape.affinity.iter().chain(&shape.anti_affinity).map(|term| term.topology_key.as_str());
    terms.chain(shape.spread.iter().map(|spread| spread.topology_key.as_str()))
}

/// Each way in which the pod's node terms, volumes and preferences can hold together.
fn requirement_sets(shape: &Shape) -> Vec<Requirements> {
    let either = |terms: &[Requirements]| {
        if terms.is_empty() { vec![Requirements::default()] } else { terms.to_vec() }
    };
    let pairs = either(&shape.node_terms).into_iter().cartesian_product(either(&shape.volume_terms));
    let required: Vec<_> = pairs.map(|(node, volume)| node.and(&volume)).collect();
    let preferred = required.iter().cartesian_product(&shape.node_preferences);
    let preferred: Vec<_> = preferred.map(|(required, preference)| required.and(&preference.term)).collect();
    [required, preferred].concat()
}
