//! Everything that would stop a launch, found without changing anything.

use std::time::Duration;

use futures::future::join_all;
use kube::ResourceExt;
use kube::api::DynamicObject;
use tenon_provider::{Error, Finding, Severity};
use tokio::time::timeout;

use crate::class;
use crate::management::Management;
use crate::objects::Deployment;

const DEADLINE: Duration = Duration::from_secs(8);
const SUBJECT: &str = "the management cluster";
/// Each with how bad it is to lack it. Without the last, Tenon only misses that the Cluster is paused.
const RIGHTS: [(&str, &str, Severity); 7] = [
    ("list", "machinedeployments", Severity::Blocker),
    ("patch", "machinedeployments", Severity::Blocker),
    ("list", "machinesets", Severity::Blocker),
    ("list", "machines", Severity::Blocker),
    ("patch", "machines", Severity::Blocker),
    ("delete", "machines", Severity::Blocker),
    ("list", "clusters", Severity::Warning),
];

pub async fn run(management: &Management, classes: &[DynamicObject]) -> Vec<Finding> {
    let rights =
        join_all(RIGHTS.map(|(verb, resource, severity)| check_right(management, verb, resource, severity)));
    let (rights, deployments) = tokio::join!(rights, timeout(DEADLINE, management.deployments()));
    let mut findings: Vec<Finding> = rights.into_iter().flatten().collect();
    match deployments {
        Ok(Ok(deployments)) => {
            findings.extend(classes.iter().flat_map(|class| check_class(class, management, &deployments)));
            findings.extend(deployments.iter().filter_map(check_room));
        }
        Ok(Err(error)) => findings.push(unreadable(describe(error))),
        Err(_) => findings.push(unreadable(format!("it did not answer in {DEADLINE:?}"))),
    }
    findings.sort();
    findings.dedup();
    findings
}

async fn check_right(
    management: &Management,
    verb: &str,
    resource: &str,
    severity: Severity,
) -> Option<Finding> {
    let unchecked = |why: String| Some(Finding::new(Severity::Warning, SUBJECT, "RightsNotChecked", why));
    match timeout(DEADLINE, management.is_allowed(verb, resource)).await {
        Ok(Ok(true)) => None,
        Ok(Ok(false)) => {
            let message = format!("Tenon may not {verb} {resource} in namespace {}", management.namespace);
            Some(Finding::new(severity, SUBJECT, "RightMissing", message))
        }
        Ok(Err(error)) => unchecked(describe(error)),
        Err(_) => unchecked(format!("it did not answer in {DEADLINE:?}")),
    }
}

fn check_class(class: &DynamicObject, management: &Management, deployments: &[Deployment]) -> Vec<Finding> {
    let subject = format!("ClusterAPINodeClass/{}", class.name_any());
    let resolved = class::resolve(class, &management.namespace, deployments);
    let blockers =
        resolved.conditions.iter().filter_map(|condition| Finding::of_condition(&subject, condition));
    let warnings = resolved.warnings.iter();
    let warnings = warnings.map(|each| Finding::new(Severity::Warning, &subject, each.reason, &each.message));
    blockers.chain(warnings).collect()
}

fn check_room(deployment: &Deployment) -> Option<Finding> {
    (deployment.is_member() && deployment.replicas >= deployment.max_size()).then(|| {
        let subject = format!("MachineDeployment/{}", deployment.name);
        let message = format!("it may not grow beyond its {} replicas", deployment.replicas);
        Finding::new(Severity::Warning, subject, "MaxSizeReached", message)
    })
}

fn unreadable(message: String) -> Finding {
    Finding::new(Severity::Blocker, SUBJECT, "MachineDeploymentsUnreadable", message)
}

pub fn describe(error: Error) -> String {
    format!("{:#}", anyhow::Error::from(error))
}
