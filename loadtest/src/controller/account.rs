//! The ServiceAccount of the controller under test. The audit log tells its requests from all others.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use anyhow::Context;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::ControlPlane;
use crate::checks::Write;
use crate::control_plane::{audit, kubeconfig, write_private};
use crate::sandbox::LEASE_NAMESPACE;

const NAME: &str = "controller";

pub(crate) struct Account {
    pub token: String,
    pub kubeconfig: PathBuf,
    _dir: TempDir,
}

/// What the controller has asked of the API server.
#[derive(Default)]
pub(crate) struct Deeds {
    /// By verb and resource.
    pub calls: BTreeMap<String, u64>,
    /// Namespace and name.
    pub deleted_pods: HashSet<(String, String)>,
    /// To NodePools, NodeClaims and Nodes.
    pub writes: Vec<Write>,
}

impl Account {
    /// It may do anything, since no two controllers need the same rights.
    pub async fn create(plane: &ControlPlane) -> anyhow::Result<Self> {
        let create = async |what: &str| {
            let arguments = ["create", "--namespace", LEASE_NAMESPACE].into_iter().chain(what.split(' '));
            plane.run_kubectl(&arguments.collect::<Vec<_>>(), "").await
        };
        create(&format!("serviceaccount {NAME}")).await?;
        let grant = format!("--clusterrole=cluster-admin --serviceaccount={LEASE_NAMESPACE}:{NAME}");
        create(&format!("clusterrolebinding {NAME} {grant}")).await?;
        plane.run_kubectl(&["create", "--filename", "-"], &lease_priority().to_string()).await?;
        let token = create(&format!("token {NAME} --duration=720h")).await?.trim().to_owned();

        let dir = TempDir::new().context("cannot create a temporary folder")?;
        let access = kubeconfig(plane.endpoint(), plane.ca_pem(), &token, LEASE_NAMESPACE);
        Ok(Self { kubeconfig: write_private(dir.path(), "kubeconfig", &access)?, token, _dir: dir })
    }

    pub fn deeds(plane: &ControlPlane) -> anyhow::Result<Deeds> {
        let mut deeds = Deeds::default();
        let requests = audit::read_with_objects(plane.log_dir())?;
        for (request, object) in requests.into_iter().filter(|(request, _)| request.account == NAME) {
            let resource = if request.resource.is_empty() { "(discovery)" } else { &request.resource };
            let call = format!("{} {resource}", request.verb);
            if call == "delete pods" && request.status == 200 {
                deeds.deleted_pods.insert(object);
            } else if resource.starts_with("node")
                && !["get", "list", "watch"].contains(&request.verb.as_str())
            {
                deeds.writes.push(Write { verb: request.verb, resource: request.resource, name: object.1 });
            }
            *deeds.calls.entry(call).or_default() += 1;
        }
        Ok(deeds)
    }
}

/// What Tenon's chart installs. Without it, a Lease's renewals queue behind the controller's own bulk writes.
fn lease_priority() -> Value {
    json!({
        "apiVersion": "flowcontrol.apiserver.k8s.io/v1",
        "kind": "FlowSchema",
        "metadata": {"name": format!("{NAME}-leases")},
        "spec": {
            "priorityLevelConfiguration": {"name": "leader-election"},
            "matchingPrecedence": 210,
            "distinguisherMethod": {"type": "ByUser"},
            "rules": [{
                "subjects": [{
                    "kind": "ServiceAccount",
                    "serviceAccount": {"name": NAME, "namespace": LEASE_NAMESPACE},
                }],
                "resourceRules": [{
                    "apiGroups": ["coordination.k8s.io"],
                    "resources": ["leases"],
                    "verbs": ["get", "create", "patch", "delete"],
                    "namespaces": [LEASE_NAMESPACE],
                }],
            }],
        },
    })
}
