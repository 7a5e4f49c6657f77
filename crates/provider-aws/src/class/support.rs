//! What keeps a valid class from launching nodes. A field that would not take effect is refused, not ignored.

use tenon_crds::EC2NodeClassSpec;
use tenon_provider::Problem;

use super::Lookup;
use crate::cluster::Cluster;
use crate::launch::user_data::{self, NodeSettings};
use crate::tags::MAX_USER_TAGS;

/// All the checks below.
pub fn check(spec: &EC2NodeClassSpec, cluster: &Cluster) -> Lookup<()> {
    launch_settings(spec, cluster).and(placement_group(spec)).and(reservations(spec))
}

pub fn placement_group(spec: &EC2NodeClassSpec) -> Lookup<()> {
    refuse_if(spec.placement_group_selector.is_some(), "spec.placementGroupSelector")
}

pub fn reservations(spec: &EC2NodeClassSpec) -> Lookup<()> {
    refuse_if(!spec.capacity_reservation_selector_terms.is_empty(), "spec.capacityReservationSelectorTerms")
}

pub fn launch_settings(spec: &EC2NodeClassSpec, cluster: &Cluster) -> Lookup<()> {
    let nested = spec.cpu_options.as_ref().and_then(|options| options.nested_virtualization.as_deref());
    refuse_if(nested == Some("enabled"), "spec.cpuOptions.nestedVirtualization: enabled")?;
    refuse_if(!spec.network_interfaces.is_empty(), "spec.networkInterfaces")?;
    if spec.tags.len() > MAX_USER_TAGS {
        let message =
            format!("spec.tags has {} tags, and an instance has room for {MAX_USER_TAGS}", spec.tags.len());
        return Err(Problem::new("TagValidationFailed", message));
    }
    user_data::render(spec, cluster, &NodeSettings::default()).map(drop).map_err(Problem::from)
}

fn refuse_if(is_used: bool, setting: &str) -> Lookup<()> {
    if is_used {
        return Err(Problem::new("UnsupportedField", format!("Tenon cannot launch nodes with {setting}")));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::class;

    #[test]
    fn a_setting_that_would_not_take_effect_is_refused_by_name() {
        let interface = json!({"networkCardIndex": 0, "deviceIndex": 0, "interfaceType": "interface"});
        for (field, value) in [
            ("placementGroupSelector", json!({"name": "close"})),
            ("capacityReservationSelectorTerms", json!([{"id": "cr-1"}])),
            ("cpuOptions", json!({"nestedVirtualization": "enabled"})),
            ("networkInterfaces", json!([interface])),
        ] {
            let problem = check(&class(json!({field: value})).spec, &Cluster::default()).unwrap_err();
            assert!(problem.message.contains(field), "{problem:?}");
        }
        assert_eq!(check(&class(json!({})).spec, &Cluster::default()), Ok(()));
    }
}
