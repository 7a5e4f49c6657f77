//! EKS Auto Mode's nodes are EC2 instances that run Bottlerocket, with labels of their own.

use kube::api::DynamicObject;
use serde_json::json;
use tenon_aws_crds::{EC2NodeClass, labels as ec2_labels};
use tenon_crds::NodeClassRef;
use tenon_model::{Catalog, InstanceType};

pub const GROUP: &str = "eks.amazonaws.com";
pub const CLASS_KIND: &str = "NodeClass";

const EC2_LABEL_PREFIX: &str = "karpenter.k8s.aws/";
const COMPUTE_TYPE: &str = "eks.amazonaws.com/compute-type";
const VOLUME_DRIVER: &str = "ebs.csi.eks.amazonaws.com";
const DEFAULT_DISK: &str = "80Gi";
const MAX_PODS: u32 = 110;
/// Auto Mode launches none of these, and no type with one vCPU.
const SMALL_SIZES: [&str; 3] = ["nano", "micro", "small"];

pub fn is_class(class: &NodeClassRef) -> bool {
    class.group == GROUP && class.kind == CLASS_KIND
}

/// The EC2NodeClass whose nodes are most like those of this NodeClass.
pub fn nearest_ec2_class(class: Option<&DynamicObject>) -> anyhow::Result<EC2NodeClass> {
    let disk = class.and_then(|class| class.data["spec"]["ephemeralStorage"]["size"].as_str());
    let disk = json!({"deviceName": "/dev/xvdb", "ebs": {"volumeSize": disk.unwrap_or(DEFAULT_DISK)}});
    let spec = json!({
        "amiSelectorTerms": [{"alias": "bottlerocket@latest"}],
        "subnetSelectorTerms": [],
        "securityGroupSelectorTerms": [],
        "blockDeviceMappings": [disk],
        "kubelet": {"maxPods": MAX_PODS},
    });
    Ok(EC2NodeClass::new("auto-mode", tenon_crds::from_manifest(spec)?))
}

/// Turns the catalog of [`nearest_ec2_class`] into Auto Mode's.
pub fn adapt(catalog: &mut Catalog) {
    catalog.instance_types.retain(is_launched);
    for InstanceType { labels, volume_limits, .. } in &mut catalog.instance_types {
        let all = labels.iter().chain([(COMPUTE_TYPE, "auto")]);
        *labels =
            all.map(|(key, value)| (renamed(key), value.to_owned())).collect::<tenon_model::Labels>().into();
        *volume_limits = volume_limits.values().map(|&limit| (VOLUME_DRIVER.to_owned(), limit)).collect();
    }
    // EC2's keys stay among them, so that a requirement on one matches no type.
    let own: Vec<_> = catalog.provider_labels.iter().map(|key| renamed(key)).collect();
    catalog.provider_labels.extend(own);
    catalog.provider_labels.insert(COMPUTE_TYPE.into());
}

fn is_launched(instance_type: &InstanceType) -> bool {
    let size = instance_type.labels.get(ec2_labels::INSTANCE_SIZE).unwrap_or_default();
    instance_type.capacity.cpu > 1000 && !SMALL_SIZES.contains(&size)
}

fn renamed(key: &str) -> String {
    key.strip_prefix(EC2_LABEL_PREFIX).map_or_else(|| key.to_owned(), |name| format!("{GROUP}/{name}"))
}
