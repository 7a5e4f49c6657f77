//! The user data that joins a node to the cluster.

use serde_json::{Value, json};
use tenon_crds::{AmiFamily, EC2NodeClassSpec, labels, taints};
use tenon_model::{CapacityType, Labels, Taint, TaintEffect};
use tenon_provider::{LaunchRequest, Problem};

use super::mime::{self, Part};
use crate::cluster::Cluster;

/// EC2's limit, before base64.
const MAX_BYTES: usize = 16 << 10;
const NODE_CONFIG: &str = "application/node.eks.aws";

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum UserDataError {
    #[error("Tenon cannot launch nodes of the AMI family {0:?}; it launches AL2023 and Custom")]
    UnsupportedFamily(AmiFamily),
    #[error("the user data has {0} bytes, and EC2 takes {MAX_BYTES}")]
    TooLarge(usize),
    #[error("spec.userData is not valid {format}: {cause}")]
    Malformed { format: &'static str, cause: String },
    #[error("{0:?} is not a valid node label")]
    BadLabel(String),
}

impl From<UserDataError> for Problem {
    fn from(error: UserDataError) -> Self {
        let reason = match error {
            UserDataError::UnsupportedFamily(_) => "UnsupportedAMIFamily",
            UserDataError::TooLarge(_) => "UserDataSizeLimitExceeded",
            UserDataError::Malformed { .. } | UserDataError::BadLabel(_) => "UserDataInvalid",
        };
        Self::new(reason, error.to_string())
    }
}

/// What the kubelet registers its node with.
#[derive(Debug, Default)]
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
    match spec.effective_ami_family() {
        AmiFamily::Custom => Ok(own),
        AmiFamily::AL2023 => {
            // nodeadm merges configurations in order, so the generated one has the last word.
            let mut parts = own_parts(&own)?;
            parts.push(Part::new(NODE_CONFIG, &format!("{:#}\n", node_config(spec, cluster, node)?)));
            within_limit(mime::join(&parts))
        }
        family => Err(UserDataError::UnsupportedFamily(family)),
    }
}

fn within_limit(text: String) -> Result<String, UserDataError> {
    if text.len() > MAX_BYTES { Err(UserDataError::TooLarge(text.len())) } else { Ok(text) }
}

fn own_parts(text: &str) -> Result<Vec<Part>, UserDataError> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let start = text.trim_start();
    let content_type = if start.is_empty() {
        return Ok(Vec::new());
    } else if mime::is_mime(start) {
        return mime::split(start).map_err(|cause| UserDataError::Malformed { format: "MIME", cause });
    } else if start.starts_with("#cloud-config") {
        "text/cloud-config"
    } else if !start.starts_with("#!") && is_node_config(&text)? {
        // Leading spaces are indentation here.
        return Ok(vec![Part::new(NODE_CONFIG, &text)]);
    } else {
        "text/x-shellscript"
    };
    Ok(vec![Part::new(content_type, start)])
}

fn is_node_config(text: &str) -> Result<bool, UserDataError> {
    match serde_saphyr::from_multiple::<Value>(text) {
        Ok(documents) => Ok(documents.iter().any(Value::is_object)),
        Err(error) if text.contains("node.eks.aws/") => {
            Err(UserDataError::Malformed { format: "YAML", cause: error.without_snippet().to_string() })
        }
        Err(_) => Ok(false),
    }
}

/// nodeadm reads JSON as well as YAML, and in JSON no value such as `on` or `010` can change its type.
fn node_config(
    spec: &EC2NodeClassSpec,
    cluster: &Cluster,
    node: &NodeSettings,
) -> Result<Value, UserDataError> {
    let mut kubelet = spec.kubelet.clone().unwrap_or_default();
    if kubelet.cluster_dns.is_empty() {
        kubelet.cluster_dns.extend(cluster.dns_ip.clone());
    }
    let mut config = json!(kubelet);
    config["maxPods"] = json!(node.max_pods);
    config["registerWithTaints"] = json!(node.taints);

    let mut document = json!({
        "apiVersion": "node.eks.aws/v1alpha1",
        "kind": "NodeConfig",
        "spec": {
            "cluster": {
                "name": cluster.name,
                "apiServerEndpoint": cluster.endpoint,
                "certificateAuthority": cluster.ca_bundle,
                "cidr": cluster.service_cidr,
            },
            "kubelet": {"config": config, "flags": [labels_flag(&node.labels)?]},
        },
    });
    if let Some(policy) = spec.instance_store_policy {
        document["spec"]["instance"] = json!({"localStorage": {"strategy": policy}});
    }
    Ok(document)
}

/// The flag reaches the kubelet through a systemd environment file, which no escaping survives. Valid labels
/// need none.
fn labels_flag(labels: &Labels) -> Result<String, UserDataError> {
    let is_plain = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
    let pair = |(key, value): (&String, &String)| {
        let pair = format!("{key}={value}");
        if is_plain(key) && is_plain(value) { Ok(pair) } else { Err(UserDataError::BadLabel(pair)) }
    };
    let pairs: Vec<_> = labels.iter().map(pair).collect::<Result<_, _>>()?;
    Ok(format!("--node-labels={}", pairs.join(",")))
}

#[cfg(test)]
mod tests;
