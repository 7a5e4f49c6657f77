//! What a node has to know to join the cluster.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Service;
use tenon_provider::Error;

use crate::Settings;
use crate::account::Account;
use crate::error::{SdkResult, unavailable};

const DESCRIBE: &str = "DescribeCluster";

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Cluster {
    pub name: String,
    pub arn: String,
    pub endpoint: String,
    /// In base64.
    pub ca_bundle: String,
    pub service_cidr: String,
    /// Kubernetes `major.minor`.
    pub version: String,
    /// Without it, a node takes the tenth address of `service_cidr`.
    pub dns_ip: Option<String>,
}

impl Cluster {
    pub async fn discover(
        account: &Account,
        settings: &Settings,
        kube: &kube::Client,
    ) -> Result<Self, Error> {
        let reply =
            account.eks.describe_cluster().name(&account.cluster_name).send().await.during(DESCRIBE)?;
        let cluster = reply.cluster().ok_or_else(|| unavailable(DESCRIBE, "the answer has no cluster"))?;
        let network = cluster.kubernetes_network_config();
        let cidr = network.and_then(|network| network.service_ipv6_cidr().or(network.service_ipv4_cidr()));
        let ca_bundle = cluster.certificate_authority().and_then(|authority| authority.data());

        // A cluster that is still being created lacks some of these.
        let required = |value: Option<&str>, what| {
            value
                .map(str::to_owned)
                .ok_or_else(|| unavailable(DESCRIBE, format!("the cluster has no {what}")))
        };
        let version = if settings.eks_control_plane {
            required(cluster.version(), "version")?
        } else {
            api_server_version(kube).await?
        };
        Ok(Self {
            arn: required(cluster.arn(), "ARN")?,
            name: account.cluster_name.clone(),
            endpoint: required(given(&settings.cluster_endpoint).or(cluster.endpoint()), "endpoint")?,
            ca_bundle: required(given(&settings.cluster_ca_bundle).or(ca_bundle), "certificate authority")?,
            service_cidr: required(cidr, "service CIDR")?,
            version,
            dns_ip: dns_ip(kube).await?,
        })
    }

    pub fn is_ipv6(&self) -> bool {
        self.service_cidr.contains(':')
    }
}

/// Charts pass a setting that was left out as an empty string.
pub fn given(setting: &Option<String>) -> Option<&str> {
    setting.as_deref().filter(|value| !value.is_empty())
}

async fn api_server_version(kube: &kube::Client) -> Result<String, Error> {
    let version = kube.apiserver_version().await.map_err(|error| Error::Unavailable {
        operation: "reading the API server's version",
        source: Arc::new(error),
    })?;
    // EKS reports its minor version as `34+`.
    Ok(format!("{}.{}", version.major, version.minor.trim_end_matches('+')))
}

async fn dns_ip(kube: &kube::Client) -> Result<Option<String>, Error> {
    let services = kube::Api::<Service>::namespaced(kube.clone(), "kube-system");
    let service = services.get_opt("kube-dns").await.map_err(|error| Error::Unavailable {
        operation: "reading the Service kube-system/kube-dns",
        source: Arc::new(error),
    })?;
    Ok(service
        .and_then(|service| service.spec?.cluster_ip)
        .filter(|ip| ip.parse::<std::net::IpAddr>().is_ok()))
}
