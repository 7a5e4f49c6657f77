//! Why a pool could launch nothing for any pod.

use std::collections::BTreeSet;

use tenon_model::{InstanceType, Offering, Pool, Requirement, labels};

use crate::Obstacle;
use crate::offers::{fixed_labels, provider_requirements};

type Choice<'a> = (&'a InstanceType, &'a Offering);

/// `None` if some offering of the pool's class meets all its requirements.
pub fn unmet_requirement(pool: &Pool) -> Option<Obstacle> {
    let types = pool.catalog.instance_types.iter();
    let mut left: Vec<Choice> = types.flat_map(|it| std::iter::repeat(it).zip(&it.offerings)).collect();
    if left.is_empty() {
        return Some(empty_class(pool));
    }
    for (key, value) in fixed_labels(pool) {
        if let Some(wanted) = pool.requirements.get(&key).filter(|wanted| !wanted.allows(Some(&value))) {
            let source = "its template".to_owned();
            return Some(Obstacle::Requirement {
                key,
                wanted: wanted.to_string(),
                offered: vec![value],
                source,
            });
        }
    }

    // One that matches nothing by itself is at fault, and not another that narrows the choice before it.
    let requirements = provider_requirements(pool);
    if let Some((key, wanted)) = requirements.iter().find(|(key, wanted)| !any_meets(&left, key, wanted)) {
        let region = left[0].0.labels.get(labels::REGION);
        let source = class_of(pool) + &region.map(|region| format!(" in {region}")).unwrap_or_default();
        return Some(unmet(&left, key, wanted, source));
    }
    let mut narrowed_by = Vec::new();
    for (key, wanted) in requirements.iter() {
        if !any_meets(&left, key, wanted) {
            let source = format!("within those on {}, {}", narrowed_by.join(" and "), class_of(pool));
            return Some(unmet(&left, key, wanted, source));
        }
        let before = left.len();
        left.retain(|(it, offering)| wanted.allows(it.label(offering, key)));
        narrowed_by.extend((left.len() < before).then_some(key));
    }
    None
}

pub(super) fn empty_class(pool: &Pool) -> Obstacle {
    Obstacle::EmptyClass(class_of(pool))
}

fn class_of(pool: &Pool) -> String {
    format!("{} {}", pool.provider.kind, pool.class)
}

fn any_meets(choices: &[Choice], key: &str, wanted: &Requirement) -> bool {
    choices.iter().any(|(it, offering)| wanted.allows(it.label(offering, key)))
}

fn unmet(choices: &[Choice], key: &str, wanted: &Requirement, source: String) -> Obstacle {
    let offered: BTreeSet<&str> =
        choices.iter().filter_map(|(it, offering)| it.label(offering, key)).collect();
    let offered = offered.into_iter().map(str::to_owned).collect();
    Obstacle::Requirement { key: key.to_owned(), wanted: wanted.to_string(), offered, source }
}
