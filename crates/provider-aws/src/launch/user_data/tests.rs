use super::*;
use crate::fixtures::class;

const SCRIPT: &str = "#!/bin/bash\necho 'a: b'\n--//\n";
const OWN_CONFIG: &str =
    "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n  kubelet:\n    flags: [--v=4]\n";

fn rendered(fields: Value, request: &LaunchRequest) -> Result<String, UserDataError> {
    let cluster = Cluster {
        name: "prod".to_owned(),
        endpoint: "https://prod.example".to_owned(),
        ca_bundle: "Q0E=".to_owned(),
        service_cidr: "10.100.0.0/16".to_owned(),
        version: "1.34".to_owned(),
        dns_ip: Some("10.100.0.10".to_owned()),
    };
    render(&class(fields).spec, &cluster, &NodeSettings::new(request, CapacityType::Spot, 29))
}

fn with_own(text: &str) -> Result<String, UserDataError> {
    rendered(json!({"userData": text}), &LaunchRequest::default())
}

/// Types and bodies.
fn parts(user_data: &str) -> Vec<(String, String)> {
    let mail = mailparse::parse_mail(user_data.as_bytes()).unwrap();
    mail.subparts.iter().map(|part| (part.ctype.mimetype.clone(), part.get_body().unwrap())).collect()
}

fn own_parts_of(text: &str) -> Vec<(String, String)> {
    let mut parts = parts(&with_own(text).unwrap());
    assert_eq!(parts.pop().unwrap().0, NODE_CONFIG);
    parts
}

fn part(content_type: &str, body: &str) -> (String, String) {
    (content_type.to_owned(), body.to_owned())
}

fn labelled(labels: &[(&str, &str)]) -> LaunchRequest {
    let labels = labels.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect();
    LaunchRequest { labels, ..LaunchRequest::default() }
}

#[test]
fn the_node_config_has_the_cluster_the_claim_and_every_kubelet_setting() {
    let kubelet = json!({
        "podsPerCore": 10,
        "systemReserved": {"cpu": "1"},
        "kubeReserved": {"memory": "1Gi"},
        "evictionHard": {"memory.available": "5%"},
        "evictionSoft": {"memory.available": "10%"},
        "evictionSoftGracePeriod": {"memory.available": "1m"},
        "evictionMaxPodGracePeriod": 60,
        "imageGCHighThresholdPercent": 85,
        "imageGCLowThresholdPercent": 80,
        "cpuCFSQuota": false,
    });
    let mut request = labelled(&[
        ("team", "010"),
        ("notk8s.io/kept", "on"),
        ("node-role.kubernetes.io/worker", ""),
        (labels::CAPACITY_TYPE, "reserved"),
    ]);
    request.taints.push(Taint {
        key: "gpu".to_owned(),
        value: "true".to_owned(),
        effect: TaintEffect::NoSchedule,
    });
    let user_data = rendered(json!({"kubelet": kubelet, "instanceStorePolicy": "RAID0"}), &request).unwrap();
    let document: Value = serde_saphyr::from_str(&parts(&user_data)[0].1).unwrap();

    let mut config = kubelet;
    config["maxPods"] = json!(29);
    config["clusterDNS"] = json!(["10.100.0.10"]);
    config["registerWithTaints"] = json!([
        {"key": "gpu", "value": "true", "effect": "NoSchedule"},
        {"key": "karpenter.sh/unregistered", "value": "", "effect": "NoExecute"},
    ]);
    let flag = "--node-labels=karpenter.sh/capacity-type=spot,karpenter.sh/do-not-sync-taints=true,notk8s.io/kept=on,team=010";
    let expected = json!({
        "cluster": {
            "name": "prod",
            "apiServerEndpoint": "https://prod.example",
            "certificateAuthority": "Q0E=",
            "cidr": "10.100.0.0/16",
        },
        "kubelet": {"config": config, "flags": [flag]},
        "instance": {"localStorage": {"strategy": "RAID0"}},
    });
    assert_eq!(document["spec"], expected);
}

#[test]
fn plain_user_data_becomes_one_part_of_its_own_type() {
    let cloud_config = "#cloud-config\npackages: [jq]\n";
    assert_eq!(own_parts_of(SCRIPT), [part("text/x-shellscript", SCRIPT)]);
    assert_eq!(own_parts_of(OWN_CONFIG), [part(NODE_CONFIG, OWN_CONFIG)]);
    assert_eq!(own_parts_of(cloud_config), [part("text/cloud-config", cloud_config)]);
    assert_eq!(own_parts_of(" \n"), []);
}

#[test]
fn line_endings_and_a_byte_order_mark_make_no_difference() {
    assert_eq!(with_own(&format!("\u{feff}{}", SCRIPT.replace('\n', "\r\n"))), with_own(SCRIPT));
}

#[test]
fn multipart_user_data_keeps_its_parts_with_or_without_the_first_empty_line() {
    for gap in ["\n\n", "\n"] {
        let text = format!(
            "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"B\"{gap}\
             --B\nContent-Type: text/x-shellscript\n\n{SCRIPT}\n\
             --B\nContent-Type: {NODE_CONFIG}\n\n{OWN_CONFIG}\n--B--\n"
        );
        assert_eq!(own_parts_of(&text), [part("text/x-shellscript", SCRIPT), part(NODE_CONFIG, OWN_CONFIG)]);
    }
}

#[test]
fn user_data_that_would_lose_something_is_refused() {
    let header = "Content-Type: multipart/mixed; boundary=\"B\"\n\n";
    for text in [
        format!("{header}--other\nContent-Type: text/x-shellscript\n\nls\n--other--\n"),
        format!("{header}--B\nContent-Type: text/x-shellscript\n#!/bin/bash\nls\n--B--\n"),
        format!("{OWN_CONFIG}  broken: [\n"),
    ] {
        assert!(matches!(with_own(&text), Err(UserDataError::Malformed { .. })), "{text}");
    }
}

#[test]
fn the_limit_counts_the_generated_part() {
    assert!(with_own(&format!("#!{}", "x".repeat(15_000))).is_ok());
    assert!(matches!(with_own(&format!("#!{}", "x".repeat(16_000))), Err(UserDataError::TooLarge(_))));
}

#[test]
fn a_label_cannot_become_another_flag() {
    let outcome = rendered(json!({}), &labelled(&[("team", "a --max-pods=1")]));
    assert!(matches!(outcome, Err(UserDataError::BadLabel(_))));
}

#[test]
fn custom_user_data_is_untouched_and_other_families_are_refused() {
    let of_family =
        |family| rendered(json!({"amiFamily": family, "userData": "a\r\n"}), &LaunchRequest::default());
    assert_eq!(of_family("Custom").unwrap(), "a\r\n");
    assert_eq!(of_family("Bottlerocket"), Err(UserDataError::UnsupportedFamily(AmiFamily::Bottlerocket)));
}
