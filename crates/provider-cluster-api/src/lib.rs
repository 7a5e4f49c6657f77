//! Nodes from Cluster API MachineDeployments.
//!
//! Each deployment is an offering, and a launch raises its replicas. The management cluster's API is this
//! provider's cloud, and holds all its state. The module `scaling` says why that is safe.

mod class;
mod diagnose;
mod drift;
#[cfg(test)]
mod fixtures;
mod instances;
mod keys;
mod launch;
mod machine_type;
mod management;
mod objects;
mod scaler;
mod scaling;
mod settings;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use async_trait::async_trait;
use kube::api::{ApiResource, DynamicObject};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use tenon_cluster_api_crds::ClusterAPINodeClass;
use tenon_model::labels;
use tenon_provider::{
    ClassKind, Drift, Error, Finding, Instance, LaunchOutcome, LaunchRequest, LaunchedClaim, NodeIdentity,
    Patience, Provider, ResolvedClass, Termination, Warning, chain,
};

use crate::management::Management;
use crate::scaler::Scaler;
pub use crate::settings::Settings;

/// A launch closes by its own timeout, with the reason, before the launcher gives up on it.
const CLOSING_TIME: Duration = Duration::from_secs(5 * 60);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);

pub struct ClusterApiProvider {
    kind: ClassKind,
    scaler: Scaler,
}

impl ClusterApiProvider {
    /// Touches no network. `workload` serves as the management cluster unless the settings name another.
    pub async fn connect(settings: &Settings, cluster_name: &str, workload: Client) -> anyhow::Result<Self> {
        // Clusters in different namespaces may have one name, so there is no safe default.
        let namespace = settings.cluster_api_namespace.as_deref().filter(|name| !name.is_empty());
        let namespace = namespace.context("Cluster API needs --cluster-api-namespace")?;
        ensure!(labels::is_value(namespace), "--cluster-api-namespace: {namespace:?} is not a namespace");
        let cluster = settings.cluster_api_cluster_name.as_deref().filter(|name| !name.is_empty());
        let cluster = cluster.unwrap_or(cluster_name);
        ensure!(!cluster.is_empty(), "Cluster API needs --cluster-name or --cluster-api-cluster-name");
        ensure!(labels::is_value(cluster), "{cluster:?} cannot be the name of a Cluster API cluster");
        let timeout = Duration::from(settings.cluster_api_provisioning_timeout);
        ensure!(
            !timeout.is_zero() && timeout <= LONGEST_TIMEOUT,
            "--cluster-api-provisioning-timeout must be above zero and at most 24h"
        );

        let client = match &settings.cluster_api_kubeconfig {
            Some(path) => client_from(path)
                .await
                .with_context(|| format!("cannot use --cluster-api-kubeconfig {}", path.display()))?,
            None => workload,
        };
        let kind = ClassKind::new(ApiResource::erase::<ClusterAPINodeClass>(&()));
        let management = Management::new(client, namespace.to_owned(), cluster.to_owned());
        Ok(Self { kind, scaler: Scaler::new(management, timeout) })
    }

    fn management(&self) -> &Management {
        &self.scaler.management
    }
}

async fn client_from(kubeconfig: &Path) -> anyhow::Result<Client> {
    let kubeconfig = Kubeconfig::read_from(kubeconfig)?;
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
    tenon_runtime::apply_no_proxy(&mut config);
    // The launcher retries, once it has checked that it may still act.
    config.default_retry = false;
    Ok(Client::try_from(config)?)
}

#[async_trait]
impl Provider for ClusterApiProvider {
    fn class_kind(&self) -> &ClassKind {
        &self.kind
    }

    fn visibility_delay(&self) -> Duration {
        Duration::ZERO
    }

    fn reuses_ids(&self) -> bool {
        true
    }

    fn patience(&self) -> Patience {
        Patience { launch: self.scaler.timeout + CLOSING_TIME, registration: self.scaler.timeout }
    }

    /// Also finishes abandoned launches and interrupted removals, since nothing else is called as regularly.
    async fn resolve_class(&self, class: &DynamicObject) -> Result<ResolvedClass, Error> {
        let mut resolved = self.preview_class(class).await?;
        if let Err(error) = self.scaler.finish_pending_work().await {
            resolved.warnings.push(Warning { reason: "ScalingFailed", message: chain(&error) });
        }
        Ok(resolved)
    }

    async fn preview_class(&self, class: &DynamicObject) -> Result<ResolvedClass, Error> {
        Ok(class::resolve(class, &self.management().namespace, &self.management().deployments().await?))
    }

    async fn diagnose(&self, classes: &[DynamicObject]) -> Vec<Finding> {
        diagnose::run(self.management(), classes).await
    }

    /// Nothing is created for a class. This may be the last, so it is a last chance to finish pending work.
    async fn clean_up_class(&self, _class: &DynamicObject) -> Result<(), Error> {
        self.scaler.finish_pending_work().await
    }

    async fn delete_unused(&self, _classes: &[DynamicObject]) -> Result<(), Error> {
        self.scaler.finish_pending_work().await
    }

    async fn launch(&self, class: &DynamicObject, request: &LaunchRequest) -> Result<LaunchOutcome, Error> {
        launch::run(&self.scaler, class, request).await
    }

    async fn instance(&self, provider_id: &str) -> Result<Option<Instance>, Error> {
        instances::get(self.management(), provider_id).await
    }

    async fn instances(&self) -> Result<Vec<Instance>, Error> {
        instances::list(self.management()).await
    }

    async fn terminate(&self, provider_id: &str) -> Result<Termination, Error> {
        instances::terminate(&self.scaler, provider_id).await
    }

    /// Cluster API itself records each Machine's Node.
    async fn tag(&self, _provider_id: &str, _identity: &NodeIdentity) -> Result<(), Error> {
        Ok(())
    }

    /// Two short lists, and no cache: a set that is newer than a cached list would look outdated.
    async fn drift(
        &self,
        class: &DynamicObject,
        _resolved: &ResolvedClass,
        claims: &[LaunchedClaim<'_>],
    ) -> Result<Vec<Drift>, Error> {
        let Ok(selector) = class::selector(class) else { return Ok(vec![Drift::Unknown; claims.len()]) };
        let (deployments, sets) =
            tokio::try_join!(self.management().deployments(), self.management().sets())?;
        let check =
            |claim: &LaunchedClaim<'_>| drift::check(claim.annotations, &selector, &deployments, &sets);
        Ok(claims.iter().map(check).collect())
    }
}
