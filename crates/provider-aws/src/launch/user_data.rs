//! The user data that joins a node to the cluster. Each format has a module.

mod bootstrap_script;
mod bottlerocket;
mod in_effect;
mod kubelet;
mod node_config;
mod node_config_fields;
mod own_parts;
mod windows;

use tenon_crds::{AmiFamily, EC2NodeClassSpec, labels, taints};
use tenon_model::{CapacityType, Labels, Taint, TaintEffect};
use tenon_provider::{LaunchRequest, Problem, Warning};

use crate::cluster::Cluster;
pub use in_effect::kubelet_in_effect;
use kubelet::KubeletSetup;

/// EC2's limit, before base64.
const MAX_BYTES: usize = 16 << 10;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum UserDataError {
    #[error("the user data has {0} bytes, and EC2 takes {MAX_BYTES}")]
    TooLarge(usize),
    #[error("spec.userData is not valid {format}: {cause}")]
    Malformed { format: &'static str, cause: String },
    #[error("{text:?} is not a valid {what}")]
    BadSetting { what: &'static str, text: String },
}

impl UserDataError {
    fn malformed(format: &'static str, cause: impl ToString) -> Self {
        Self::Malformed { format, cause: cause.to_string() }
    }
}

impl From<UserDataError> for Problem {
    fn from(error: UserDataError) -> Self {
        let reason = match error {
            UserDataError::TooLarge(_) => "UserDataSizeLimitExceeded",
            UserDataError::Malformed { .. } | UserDataError::BadSetting { .. } => "UserDataInvalid",
        };
        Self::new(reason, error.to_string())
    }
}

/// What the kubelet registers its node with.
#[derive(Debug)]
pub struct NodeSettings {
    labels: Labels,
    taints: Vec<Taint>,
    max_pods: i64,
}

impl NodeSettings {
    pub fn new(request: &LaunchRequest, capacity_type: CapacityType, max_pods: i64) -> Self {
        let mut labels = request.labels.clone();
        labels.retain(|key, _| kubelet_may_set(key));
        labels.insert(labels::CAPACITY_TYPE.to_owned(), capacity_type.to_string());
        // The node registers with its taints, so one that is lifted early must not be put back.
        labels.insert(labels::DO_NOT_SYNC_TAINTS.to_owned(), "true".to_owned());

        let mut taints = request.taints.clone();
        taints.retain(|taint| taint.key != taints::UNREGISTERED);
        taints.push(Taint {
            key: taints::UNREGISTERED.to_owned(),
            value: String::new(),
            effect: TaintEffect::NoExecute,
        });
        Self { labels, taints, max_pods }
    }
}

/// A node of a pool that has no labels or taints of its own, with the longest names. A class is checked with it.
impl Default for NodeSettings {
    fn default() -> Self {
        let longest_name = |key: &str| (key.to_owned(), "x".repeat(63));
        let labels = [labels::NODE_POOL, labels::EC2_NODE_CLASS].map(longest_name).into();
        Self::new(&LaunchRequest { labels, ..LaunchRequest::default() }, CapacityType::OnDemand, 110)
    }
}

/// The kubelet refuses to start with most labels in Kubernetes's own domains. They are added at registration.
fn kubelet_may_set(key: &str) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    let is_under =
        |parent| domain.strip_suffix(parent).is_some_and(|rest: &str| rest.is_empty() || rest.ends_with('.'));
    !is_under("kubernetes.io") && !is_under("k8s.io")
}

pub fn render(
    spec: &EC2NodeClassSpec,
    cluster: &Cluster,
    node: &NodeSettings,
) -> Result<String, UserDataError> {
    let own = within_limit(spec.user_data.clone().unwrap_or_default())?;
    let merge = match spec.effective_ami_family() {
        AmiFamily::Custom => return Ok(own),
        AmiFamily::AL2023 => node_config::merge,
        AmiFamily::AL2 | AmiFamily::Ubuntu => bootstrap_script::merge,
        AmiFamily::Bottlerocket => bottlerocket::merge,
        AmiFamily::Windows2019 | AmiFamily::Windows2022 | AmiFamily::Windows2025 => windows::merge,
    };
    let setup = KubeletSetup::new(spec, cluster, node);
    setup.check()?;
    within_limit(merge(&tidy(&own), &setup)?)
}

/// Names what [`render`] leaves out of the class's own user data.
pub fn warning(spec: &EC2NodeClassSpec) -> Option<Warning> {
    let own = spec.user_data.as_deref().filter(|_| spec.effective_ami_family() == AmiFamily::Bottlerocket)?;
    let unknown = bottlerocket::unknown_settings(&tidy(own)).join(", ");
    let message =
        format!("spec.userData: these keys of settings.kubernetes are unknown, and left out: {unknown:.500}");
    (!unknown.is_empty()).then_some(Warning { reason: "UnknownUserDataSetting", message })
}

/// Undoes what an editor on Windows adds.
fn tidy(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

fn within_limit(text: String) -> Result<String, UserDataError> {
    if text.len() > MAX_BYTES { Err(UserDataError::TooLarge(text.len())) } else { Ok(text) }
}

#[cfg(test)]
mod tests;
