//! A validating webhook for the controller's updates of pods.
//!
//! It is registered once and for all, so changing its verdict takes no call to the API server.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use anyhow::Context;
use axum::extract::State;
use axum::serve::Listener;
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::task::AbortOnDropHandle;

use super::ANY_PORT;

const NAME: &str = "pods.chaos.tenon.sh";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::chaos) enum Verdict {
    Allow,
    AllowAfter(Duration),
    Refuse,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Allow => write!(f, "allows updates of pods at once"),
            Self::AllowAfter(delay) => write!(f, "takes {} s for an update of a pod", delay.as_secs()),
            Self::Refuse => write!(f, "refuses updates of pods"),
        }
    }
}

pub(in crate::chaos) struct Admission {
    pub(super) address: SocketAddr,
    pub(super) certificate: rcgen::Certificate,
    verdict: watch::Sender<Verdict>,
    _serving: AbortOnDropHandle<io::Result<()>>,
}

impl Admission {
    pub(super) async fn start() -> anyhow::Result<Self> {
        let tcp = TcpListener::bind(ANY_PORT).await?;
        let address = tcp.local_addr()?;
        let identity = rcgen::generate_simple_self_signed([address.ip().to_string()])?;
        let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
        #[expect(
            deprecated,
            reason = "ring has no post-quantum key exchange, but is the only backend linked"
        )]
        let tls = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let tls = tls.with_safe_default_protocol_versions()?.with_no_client_auth();
        let tls = tls.with_single_cert(vec![identity.cert.der().clone()], key)?;
        let listener = TlsListener { tcp, acceptor: Arc::new(tls).into(), handshakes: JoinSet::new() };

        let (verdict, verdicts) = watch::channel(Verdict::Allow);
        let router = Router::new().fallback(review).with_state(verdicts);
        let serving = AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, router).into_future()));
        Ok(Self { address, certificate: identity.cert, verdict, _serving: serving })
    }

    pub(super) async fn register(&self, client: Client) -> anyhow::Result<()> {
        let configuration = Patch::Apply(json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": NAME},
            "webhooks": [{
                "name": NAME,
                // By URL, because the API server has no route to Services.
                "clientConfig": {
                    "url": format!("https://{}", self.address),
                    "caBundle": BASE64_STANDARD.encode(self.certificate.pem()),
                },
                "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["UPDATE"]}],
                // The kubelets and Kubernetes' own controllers are administrators here.
                "matchConditions": [{
                    "name": "by-a-service-account",
                    "expression": "request.userInfo.username.startsWith('system:serviceaccount:')",
                }],
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "timeoutSeconds": 30,
            }],
        }));
        let api = Api::<ValidatingWebhookConfiguration>::all(client);
        let applied = api.patch(NAME, &PatchParams::apply("chaos"), &configuration).await;
        applied.map(drop).context("cannot register the admission webhook")
    }

    pub(in crate::chaos) fn set(&self, verdict: Verdict) {
        self.verdict.send_replace(verdict);
    }
}

async fn review(
    State(mut verdicts): State<watch::Receiver<Verdict>>,
    Json(review): Json<Value>,
) -> Json<Value> {
    let verdict = *verdicts.borrow_and_update();
    if let Verdict::AllowAfter(delay) = verdict {
        // No delay outlives the fault.
        tokio::time::timeout(delay, verdicts.changed()).await.ok();
    }
    let mut response = json!({"uid": review["request"]["uid"], "allowed": verdict != Verdict::Refuse});
    if verdict == Verdict::Refuse {
        response["status"] = json!({"code": 403, "message": "the load test refuses this update"});
    }
    Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
}

struct TlsListener {
    tcp: TcpListener,
    acceptor: TlsAcceptor,
    handshakes: JoinSet<io::Result<TlsStream<TcpStream>>>,
}

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = ();

    async fn accept(&mut self) -> (Self::Io, ()) {
        loop {
            tokio::select! {
                (connection, _) = Listener::accept(&mut self.tcp) => {
                    self.handshakes.spawn(self.acceptor.accept(connection));
                }
                Some(handshake) = self.handshakes.join_next() => {
                    if let Ok(Ok(connection)) = handshake {
                        return (connection, ());
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<()> {
        Ok(())
    }
}
