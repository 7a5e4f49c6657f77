//! A real Prometheus, which scrapes the replicas and is asked every query that the chart ships.

use std::net::{Ipv4Addr, TcpListener};
use std::process::Stdio;

use anyhow::{Context, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::{Value, json};
use tempfile::TempDir;
use tenon_e2e::eventually;
use tenon_sandbox::{local_address, tool};

use super::release::component;
use super::{NAMESPACE, Rendered, items, text};

pub(super) struct Prometheus {
    _process: tokio::process::Child,
    client: kube::Client,
    replicas: usize,
    dashboard: Value,
    alerts: Value,
    _folder: TempDir,
}

impl Prometheus {
    /// Labels the targets as the Prometheus Operator would for the chart's ServiceMonitor.
    pub(super) async fn scrape(replicas: &[Pod]) -> Self {
        let on = json!({"enabled": true});
        let chart = Rendered::with(json!({"serviceMonitor": on, "alerts": on, "dashboard": on})).await;
        let monitor = &chart.get("ServiceMonitor", "tenon")["spec"];
        let wanted = monitor["selector"]["matchLabels"].as_object().unwrap();
        let service = chart
            .all("Service")
            .find(|service| wanted.iter().all(|(key, value)| service["metadata"]["labels"][key] == *value))
            .unwrap();
        let port =
            items(&service["spec"]["ports"]).find(|port| port["name"] == monitor["endpoints"][0]["port"]);
        let port = text(&port.unwrap()["targetPort"]);
        let target = |pod: &Pod| {
            let labels = json!({"namespace": NAMESPACE, "pod": pod.name_any(), "component": component(pod)});
            json!({"targets": [local_address(pod, port).unwrap()], "labels": labels})
        };
        let config = json!({
            "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
            "rule_files": ["alerts.json"],
            "scrape_configs": [
                {"job_name": service["metadata"]["name"], "static_configs": Value::from_iter(replicas.iter().map(target))},
            ],
        });

        let alerts = chart.get("PrometheusRule", "tenon")["spec"].clone();
        let dashboard = text(&chart.get("ConfigMap", "tenon-dashboard")["data"]["tenon.json"]);
        let folder = TempDir::new().unwrap();
        std::fs::write(folder.path().join("alerts.json"), alerts.to_string()).unwrap();
        std::fs::write(folder.path().join("prometheus.yml"), config.to_string()).unwrap();
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap();
        let mut command = tool("prometheus").unwrap();
        command.args(["--log.level=error", &format!("--web.listen-address={address}")]);
        let prometheus = Self {
            _process: command.current_dir(folder.path()).stdin(Stdio::null()).spawn().unwrap(),
            client: kube::Config::new(format!("http://{address}").parse().unwrap()).try_into().unwrap(),
            replicas: replicas.len(),
            dashboard: serde_json::from_str(dashboard).unwrap(),
            alerts,
            _folder: folder,
        };
        prometheus.wait_until_all_are_scraped().await;
        prometheus
    }

    pub(super) async fn check_dashboard_and_alerts(&self) {
        self.wait_until_all_are_scraped().await;
        let targets = items(&self.dashboard["panels"]).flat_map(|panel| items(&panel["targets"]));
        let panels: Vec<_> = targets
            .map(|target| text(&target["expr"]).replace("$job", "tenon").replace("$__rate_interval", "5m"))
            .map(|query| query.replace("$__range", "1h").replace("$cost_by", "workload_namespace"))
            .collect();
        let rules = items(&self.alerts["groups"]).flat_map(|group| items(&group["rules"]));
        let alerts: Vec<_> = rules.map(|rule| text(&rule["expr"]).to_owned()).collect();
        assert!(!panels.is_empty() && !alerts.is_empty());

        for query in panels.iter().chain(&alerts) {
            self.query(query).await.unwrap_or_else(|error| panic!("{query}: {error:#}"));
            assert!(selectors(query).next().is_some(), "{query} is not tied to Tenon's job");
            for selector in selectors(query) {
                eventually(&format!("{selector} has a series"), async || {
                    ensure!(!self.query(&format!("last_over_time({selector}[1h])")).await?.is_empty());
                    Ok(())
                })
                .await;
            }
        }

        let loaded = self.get("rules").await.unwrap();
        let loaded: Vec<_> = items(&loaded["groups"]).flat_map(|group| items(&group["rules"])).collect();
        assert_eq!(loaded.len(), alerts.len());
        for rule in loaded {
            assert_eq!(rule["health"], "ok", "{rule}");
            assert_ne!(rule["state"], "firing", "{rule}");
        }
    }

    async fn wait_until_all_are_scraped(&self) {
        eventually("Prometheus scrapes every replica", async || {
            let up = self.query("up == 1").await?.len();
            ensure!(up == self.replicas, "{}", self.get("targets").await?);
            Ok(())
        })
        .await;
    }

    async fn query(&self, query: &str) -> anyhow::Result<Vec<Value>> {
        let encoded: String = form_urlencoded::byte_serialize(query.as_bytes()).collect();
        let data = self.get(&format!("query?query={encoded}")).await?;
        data["result"].as_array().cloned().context("the answer has no result")
    }

    async fn get(&self, path: &str) -> anyhow::Result<Value> {
        let request = http::Request::get(format!("/api/v1/{path}")).body(Vec::new())?;
        Ok(self.client.request::<Value>(request).await?["data"].take())
    }
}

/// Each `name{matchers}` of a query. All of the chart's have matchers, for the job at least.
fn selectors(query: &str) -> impl Iterator<Item = &str> {
    query.split_inclusive('}').filter_map(|part| {
        let (before, _) = part.rsplit_once('{')?;
        Some(&part[before.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || c == '_').len()..])
    })
}
