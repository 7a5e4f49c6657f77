//! Which API servers are reached through a proxy.

use std::env;

use hyper_util::client::proxy::matcher::Matcher;
use kube::Config;

const LOOPBACK: &str = "localhost,127.0.0.0/8,::1";

/// kube sends everything through `HTTPS_PROXY`. This exempts what kubectl does: loopback, plain HTTP, and the hosts in
/// `NO_PROXY`. A kubeconfig's own `proxy-url` has no exemptions.
pub fn apply_no_proxy(config: &mut Config) {
    let proxy = variable("HTTPS_PROXY");
    if config.proxy_url != proxy.parse().ok() {
        return;
    }
    let exempt = format!("{LOOPBACK},{}", variable("NO_PROXY"));
    if Matcher::builder().https(proxy).no(exempt).build_lossy().intercept(&config.cluster_url).is_none() {
        config.proxy_url = None;
    }
}

/// These variables are also read in lower case.
fn variable(name: &str) -> String {
    let read = |name: &str| env::var(name).ok().filter(|value| !value.is_empty());
    read(name).or_else(|| read(&name.to_lowercase())).unwrap_or_default()
}
