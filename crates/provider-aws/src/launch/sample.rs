//! The instance types that dry runs are made with. A policy may allow only some types, so they have to be ones
//! that the class's pools would launch.

use itertools::Itertools;
use tenon_aws_crds::labels::{INSTANCE_CATEGORY, INSTANCE_FAMILY, REGION};
use tenon_model::{InstanceType, Requirements};
use tenon_provider::Error;

use crate::catalog::is_provider_label;
use crate::error::{answer_of, is_denial};

/// EC2 takes five `RunInstances` calls at once.
const MOST_TYPES: usize = 4;

pub struct Sample {
    /// Empty if the pools allow none.
    pub types: Vec<String>,
    /// Whether the pools allow no others.
    is_whole: bool,
}

impl Sample {
    /// Cheap types, as different as can be. Without pools, any type will do.
    pub fn new<'a>(types: impl IntoIterator<Item = &'a InstanceType>, pools: &[Requirements]) -> Self {
        let is_allowed =
            |node: &&InstanceType| pools.is_empty() || pools.iter().any(|pool| allows(pool, node));
        let price = |node: &InstanceType| node.offerings.iter().map(|one| one.price).fold(0.0, f64::max);
        let allowed = types
            .into_iter()
            .filter(is_allowed)
            .sorted_by(|a, b| price(a).total_cmp(&price(b)))
            .collect_vec();
        let one_of_each =
            |key: &'static str| allowed.iter().unique_by(move |node| node.labels.get(key).map(str::to_owned));
        let varied = one_of_each(INSTANCE_CATEGORY).chain(one_of_each(INSTANCE_FAMILY)).chain(&allowed);
        let types = varied.map(|node| node.name.clone()).unique().take(MOST_TYPES).collect();
        Self { types, is_whole: allowed.len() <= MOST_TYPES }
    }

    /// Tries the next type for as long as one is denied. If none passes, returns the first denial.
    pub async fn try_each<F>(&self, attempt: impl Fn(String) -> F) -> Result<(), Error>
    where
        F: Future<Output = Result<(), Error>>,
    {
        let mut denial = None;
        for name in self.types.clone() {
            match attempt(name).await {
                Err(error) if may_be_about_the_type(&error) => denial = denial.or(Some(error)),
                outcome => return outcome,
            }
        }
        denial.map_or(Ok(()), Err)
    }

    /// Whether a type that was not tried may pass. A missing permission is an implicit denial, whereas a ban on
    /// types is usually an explicit one, on the instance.
    pub fn other_types_may_pass(&self, denial: &Error) -> bool {
        let is_ban = |message: &str| message.contains("explicit deny") && message.contains(":instance/");
        !self.is_whole && answer_of(denial).is_some_and(|answer| is_ban(&answer.message))
    }
}

/// Checks only the type's own labels, not its zone or capacity type.
fn allows(pool: &Requirements, node: &InstanceType) -> bool {
    let is_of_type = |key: &str| {
        key != REGION
            && is_provider_label(key)
            && (node.labels.contains_key(key) || key.starts_with("karpenter.k8s.aws/instance-"))
    };
    let mut requirements = pool.iter().filter(|(key, _)| is_of_type(key));
    requirements.all(|(key, requirement)| requirement.allows(node.labels.get(key)))
}

fn may_be_about_the_type(error: &Error) -> bool {
    is_denial(error)
        && !matches!(error, Error::Refused { operation: "CreateLaunchTemplate", .. })
        && answer_of(error).is_some_and(|answer| !answer.message.contains("iam:PassRole"))
}

#[cfg(test)]
mod tests {
    use tenon_model::labels::{INSTANCE_TYPE, ZONE};

    use super::*;
    use crate::fixtures::request;
    use crate::offline_catalog;

    #[test]
    fn a_sample_has_varied_types_that_some_pool_allows() {
        let types = offline_catalog(None).unwrap().instance_types;
        let sample = |pools: &[Requirements]| Sample::new(&types, pools).types;
        let families =
            request(&[(INSTANCE_FAMILY, &["c5", "c5a"]), (ZONE, &["eu-west-1a"]), ("team", &["ml"])]);
        let gpus = request(&[(INSTANCE_TYPE, &["g5.xlarge"])]);
        assert_eq!(
            sample(&[families.requirements, gpus.requirements]),
            ["c5a.large", "g5.xlarge", "c5.large", "c5a.xlarge"]
        );
        assert!(sample(&[request(&[(INSTANCE_FAMILY, &["none"])]).requirements]).is_empty());
    }
}
