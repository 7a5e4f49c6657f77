//! The savings report, as people read it.

use serde_json::json;

use crate::{POOL, documents, plan_with, report, stdout};

const MIXED_FLEET: &str = include_str!("../scenarios/savings-summary.yaml");

fn empty_node(name: &str, pool: &str) -> String {
    let labels = json!({
        "karpenter.sh/nodepool": pool, "karpenter.sh/capacity-type": "on-demand",
        "node.kubernetes.io/instance-type": "c5.xlarge", "topology.kubernetes.io/zone": "us-east-1a",
    });
    let status = json!({"allocatable": {"cpu": "4", "pods": "58"}});
    format!(
        "{}\n",
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}, "status": status})
    )
}

#[test]
fn spot_nodes_add_nothing_to_the_sums_until_an_overlay_prices_them() {
    let flags = ["--consolidate", "-o", "json"];
    let unpriced = report(&plan_with(MIXED_FLEET, &flags));
    assert_eq!([&unpriced["pricePerHour"], &unpriced["savingPerHour"]], [0.34, 0.17]);
    assert_eq!(unpriced["unpriced"], json!(["batch-1", "batch-2"]));
    assert_eq!(unpriced["moves"].as_array().unwrap().len(), 2);

    let overlay = "\
apiVersion: karpenter.sh/v1alpha1
kind: NodeOverlay
metadata: {name: spot}
spec: {requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot]}], price: '0.06'}
";
    let priced = report(&plan_with(documents(&[MIXED_FLEET, overlay]), &flags));
    assert_eq!([&priced["pricePerHour"], &priced["savingPerHour"]], [0.46, 0.23]);
    assert_eq!((&priced["unpriced"], &priced["priceEstimated"]), (&json!([]), &json!(false)));
}

#[test]
fn the_summary_of_many_pools_and_nodes_fits_one_screen() {
    let mut objects = Vec::new();
    for pool in (0..12).map(|number| format!("pool-{number}")) {
        objects.push(POOL.replace("general", &pool));
        objects.extend((0..10).map(|number| empty_node(&format!("{pool}-{number}"), &pool)));
    }
    let summary = stdout(&plan_with(objects.join("---\n"), &["--consolidate"]));
    assert!(
        summary.starts_with("Tenon would save $14,892 a month: 100% of a bill of $14,892.\n"),
        "{summary}"
    );
    assert!(summary.contains("5 other pools") && summary.lines().count() <= 24, "{summary}");
}

#[test]
fn the_page_stands_alone_and_says_what_it_leaves_out() {
    let page = stdout(&plan_with(MIXED_FLEET, &["--consolidate", "-o", "html"]));
    for text in ["<h1>$124<small> a month", "$1,489 a year", "No price for 2 spot nodes", "<svg"] {
        assert!(page.contains(text), "no {text} in {page}");
    }
    for outside in ["<script", "<link", "src=", "href=", "url("] {
        assert!(!page.contains(outside), "{outside}");
    }
}

#[test]
fn text_from_the_cluster_stays_text_on_the_page() {
    let input = documents(&[POOL, &empty_node("one", "<img src=x>")]);
    let page = stdout(&plan_with(input, &["--consolidate", "-o", "html"]));
    assert!(page.contains("&lt;img src=x&gt;") && !page.contains("<img"), "{page}");
}
