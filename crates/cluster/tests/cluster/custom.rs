use std::sync::Arc;

use serde_json::{Value, json};
use tenon_cluster::translate;
use tenon_crds::{NodePool, Requirement};
use tenon_model::{PriceChange, Resources, Shape};

use crate::{labels, object};

#[test]
fn a_pool_in_old_spellings_gets_the_default_class_and_keeps_a_limit_of_zero() {
    let spec = json!({"template": {"spec": {"requirements": []}}, "limits": {"cpu": 1000, "nodes": "0"}});
    let manifest: NodePool = object(json!({"metadata": {"name": "general"}, "spec": spec}));
    let pool = translate::pool(&manifest, Arc::default()).unwrap();
    assert_eq!(pool.labels, labels([("karpenter.k8s.aws/ec2nodeclass", "default")]));
    assert_eq!(pool.limits.0, [("cpu".to_owned(), 1_000_000), ("nodes".to_owned(), 0)].into());
}

#[test]
fn requirements_survive_the_trip_through_a_claim() {
    let written: Vec<Requirement> = object(json!([
        {"key": "family", "operator": "In", "values": ["c", "m", "r"], "minValues": 2},
        {"key": "family", "operator": "NotIn", "values": ["r"]},
        {"key": "generation", "operator": "Gt", "values": ["2"]},
    ]));
    let requirements = translate::requirements(&written).unwrap();
    let in_claim = translate::claim_requirements(&requirements);
    assert_eq!(
        json!(in_claim),
        json!([
            {"key": "family", "operator": "In", "values": ["c", "m"], "minValues": 2},
            {"key": "generation", "operator": "Gte", "values": ["3"]},
        ])
    );
    assert_eq!(translate::requirements(&in_claim), Ok(requirements));
}

#[test]
fn an_overlay_sets_adds_or_scales_a_price() {
    let change = |field: &str, text: &str| {
        let manifest =
            object(json!({"metadata": {"name": "deal"}, "spec": {"requirements": [], field: text}}));
        translate::overlay(&manifest).unwrap().price
    };
    assert_eq!(change("price", "0.5"), Some(PriceChange::Set(0.5)));
    assert_eq!(change("priceAdjustment", "+.25"), Some(PriceChange::Add(0.25)));
    assert_eq!(change("priceAdjustment", "-30%"), Some(PriceChange::AddPercent(-30.0)));
}

#[test]
fn a_buffer_is_the_larger_of_replicas_and_percentage_within_its_limits() {
    let size = |mut spec: Value| {
        spec["scalableRef"] = json!({"apiGroup": "apps", "kind": "Deployment", "name": "web"});
        let unit = Shape { requests: Resources::parse([("cpu", "2")]).unwrap(), ..Shape::default() };
        let buffer = object(json!({"metadata": {"name": "spare"}, "spec": spec}));
        translate::buffer(&buffer, Arc::new(unit), 25).unwrap().count
    };
    assert_eq!(size(json!({"replicas": 2, "percentage": 10})), 3);
    assert_eq!(size(json!({"replicas": 4, "percentage": 10})), 4);
    assert_eq!(size(json!({"replicas": 4, "limits": {"cpu": 5}})), 2);
    assert_eq!(size(json!({"limits": {"cpu": 9, "memory": "1Gi"}})), 4);
}
