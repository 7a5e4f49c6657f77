//! Classes for unit tests.

use serde_json::{Value, json};
use tenon_crds::EC2NodeClass;

/// A valid AL2023 class, with `fields` set in its spec.
pub fn class(fields: Value) -> EC2NodeClass {
    let mut spec = json!({
        "role": "node",
        "amiSelectorTerms": [{"alias": "al2023@latest"}],
        "subnetSelectorTerms": [{"id": "subnet-1"}],
        "securityGroupSelectorTerms": [{"id": "sg-1"}],
    });
    spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    EC2NodeClass::new("default", serde_json::from_value(spec).unwrap())
}
