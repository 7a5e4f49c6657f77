//! The connection to AWS.

use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::Provider;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::{Builder, Connector};
use aws_smithy_runtime_api::client::http::SharedHttpClient;

use crate::ConnectError;

pub fn client() -> Result<SharedHttpClient, ConnectError> {
    let proxy = proxy()?;
    Ok(Builder::new().build_with_connector_fn(move |settings, components| {
        let mut connector = Connector::builder().proxy_config(proxy.clone());
        connector.set_connector_settings(settings.cloned());
        connector.set_sleep_impl(components.and_then(|components| components.sleep_impl()));
        connector.tls_provider(Provider::Rustls(CryptoMode::Ring)).build()
    }))
}

/// Plain HTTP is never proxied. It only reaches what is local, such as the source of credentials.
fn proxy() -> Result<ProxyConfig, ConnectError> {
    let Some(address) = variable("HTTPS_PROXY") else { return Ok(ProxyConfig::disabled()) };
    let url = if address.contains("://") { address } else { format!("http://{address}") };
    let proxy = ProxyConfig::https(url).map_err(|_| ConnectError::BadProxy)?;
    Ok(proxy.no_proxy(variable("NO_PROXY").unwrap_or_default()))
}

fn variable(name: &str) -> Option<String> {
    [name, &name.to_lowercase()]
        .into_iter()
        .filter_map(|name| std::env::var(name).ok())
        .find(|value| !value.is_empty())
}
