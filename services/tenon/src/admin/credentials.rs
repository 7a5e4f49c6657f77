//! The bearer token that the admin API is called with.

use std::future::ready;

use anyhow::{Context, anyhow, ensure};
use http::header::AUTHORIZATION;
use kube::Config;
use kube::client::ConfigExt;
use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::{Request, Status};
use tower::{BoxError, Layer, ServiceExt, service_fn};

const ADVICE: &str = "pass --token or set TENON_TOKEN, for instance to the output of \
    `kubectl create token ACCOUNT`, for a ServiceAccount that is bound to one of Tenon's admin roles";

#[derive(Clone)]
pub struct Bearer(AsciiMetadataValue);

impl Bearer {
    pub fn new(token: &str) -> anyhow::Result<Self> {
        let header = format!("Bearer {}", token.trim()).parse();
        let mut header: AsciiMetadataValue = header.context("the token has characters that no token has")?;
        header.set_sensitive(true);
        Ok(Self(header))
    }

    /// The token that the API server would get, be it from the kubeconfig, a file or an exec plug-in.
    pub async fn of(config: &Config) -> anyhow::Result<Self> {
        ensure!(
            config.auth_info.impersonate.is_none(),
            "the kubeconfig impersonates another user, which the admin API cannot do: {ADVICE}"
        );
        let missing = || {
            anyhow!(
                "the admin API needs a bearer token, and cannot use a kubeconfig's client certificate: {ADVICE}"
            )
        };
        // `kube` hands its token only to a request, so this makes one that goes nowhere.
        let read_header = service_fn(|request: http::Request<String>| {
            ready(Ok::<_, BoxError>(http::Response::new(request.headers().get(AUTHORIZATION).cloned())))
        });
        let authorise =
            config.auth_layer().context("cannot get the kubeconfig's token")?.ok_or_else(missing)?;
        let answer = authorise.layer(read_header).oneshot(http::Request::default()).await;
        let header =
            answer.map_err(anyhow::Error::from_boxed).context("cannot get the kubeconfig's token")?;
        let token = header.body().as_ref().and_then(|header| header.to_str().ok()?.strip_prefix("Bearer "));
        Self::new(token.ok_or_else(missing)?)
    }
}

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request.metadata_mut().insert("authorization", self.0.clone());
        Ok(request)
    }
}
