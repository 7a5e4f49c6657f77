//! Lets a call in only if the API server knows its token, and grants its user the right.
//!
//! This runs before the request's body is read, so a stranger cannot have a large one buffered.

use std::collections::HashMap;
use std::time::Duration;

use actix::{Actor, Addr, Context, Handler, Message};
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use http::HeaderMap;
use http::header::AUTHORIZATION;
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec, UserInfo};
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use kube::api::PostParams;
use kube::{Api, Client};
use sha2::{Digest, Sha256};
use tokio::time::{Instant, timeout};
use tonic::{Code, Status};

const GROUP: &str = "tenon.sh";
const RESOURCE: &str = "admin";

/// Every other call counts as changing, so one that is added and forgotten here gives readers nothing.
const READING_CALLS: [&str; 9] = [
    "Diagnose",
    "ExplainNode",
    "ExplainPod",
    "GetCost",
    "GetStatus",
    "ListDecisions",
    "ListNodes",
    "Simulate",
    "WatchDecisions",
];

/// How long a right outlives its withdrawal. The API server keeps its own verdicts on tokens as long.
const REMEMBER_FOR: Duration = Duration::from_secs(10);
const MAX_REMEMBERED: usize = 1024;
const REVIEW_TIMEOUT: Duration = Duration::from_secs(10);

/// The name of the user, which the gate adds to the extensions of each request that it lets in.
#[derive(Clone, Debug, PartialEq)]
pub struct Caller(pub String);

#[derive(Clone)]
pub struct Gate {
    pub client: Client,
    pub admitted: Addr<Admitted>,
}

pub async fn guard(State(gate): State<Gate>, mut request: Request, next: Next) -> Response {
    let call = request.uri().path().rsplit('/').next().unwrap_or_default().to_owned();
    match gate.admit(request.headers(), &call).await {
        Ok(caller) => {
            request.extensions_mut().insert(caller);
            next.run(request).await
        }
        Err(refusal) => {
            // Anyone can send calls without a valid token, and so should not get to fill the log.
            if refusal.code() != Code::Unauthenticated {
                tracing::warn!(call, reason = refusal.message(), "refused a call");
            }
            refusal.into_http()
        }
    }
}

impl Gate {
    async fn admit(&self, headers: &HeaderMap, call: &str) -> tonic::Result<Caller> {
        let token = bearer_token(headers).ok_or_else(|| {
            Status::unauthenticated("the call has no token: send the header `authorization: Bearer TOKEN`")
        })?;
        let verb = if READING_CALLS.contains(&call) { "get" } else { "update" };
        let pass = Pass { token_digest: Sha256::digest(token).into(), verb };
        if let Ok(Some(caller)) = self.admitted.send(Recall(pass)).await {
            return Ok(caller);
        }
        let reviews = async { self.authorise(self.authenticate(token).await?, verb).await };
        let caller = timeout(REVIEW_TIMEOUT, reviews)
            .await
            .map_err(|_| Status::unavailable("cannot check the token: the API server did not answer"))??;
        self.admitted.send(Remember(pass, caller.clone())).await.ok();
        Ok(caller)
    }

    async fn authenticate(&self, token: &str) -> tonic::Result<UserInfo> {
        let spec = TokenReviewSpec { token: token.to_owned(), ..Default::default() };
        let review = TokenReview { spec, ..Default::default() };
        let reviewed = Api::all(self.client.clone()).create(&PostParams::default(), &review).await;
        let verdict = reviewed.map_err(|error| cannot_check("token", &error))?.status;
        let user =
            verdict.filter(|verdict| verdict.authenticated == Some(true)).and_then(|verdict| verdict.user);
        user.ok_or_else(|| Status::unauthenticated("the cluster does not accept the token"))
    }

    async fn authorise(&self, user: UserInfo, verb: &str) -> tonic::Result<Caller> {
        let name = user.username.clone().unwrap_or_default();
        let spec = SubjectAccessReviewSpec {
            user: user.username,
            uid: user.uid,
            groups: user.groups,
            extra: user.extra,
            resource_attributes: Some(ResourceAttributes {
                group: Some(GROUP.into()),
                resource: Some(RESOURCE.into()),
                verb: Some(verb.into()),
                ..Default::default()
            }),
            non_resource_attributes: None,
        };
        let review = SubjectAccessReview { spec, ..Default::default() };
        let reviewed = Api::all(self.client.clone()).create(&PostParams::default(), &review).await;
        let verdict = reviewed.map_err(|error| cannot_check("user's rights", &error))?.status;
        if verdict.is_some_and(|verdict| verdict.allowed) {
            return Ok(Caller(name));
        }
        Err(Status::permission_denied(format!(
            "user {name} lacks the verb `{verb}` on the resource `{RESOURCE}` in the group `{GROUP}`"
        )))
    }
}

/// The cause goes to the log alone, since the caller may be a stranger.
fn cannot_check(what: &str, error: &kube::Error) -> Status {
    tracing::warn!(error = crate::describe(error), "cannot check a {what}");
    Status::unavailable(format!("cannot check the {what}: see the admin service's log"))
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    Some(token.trim()).filter(|token| scheme.eq_ignore_ascii_case("bearer") && !token.is_empty())
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Pass {
    token_digest: [u8; 32],
    verb: &'static str,
}

/// Who was let in lately. Refusals are not kept, so a new right works at once and strangers take no room.
#[derive(Default)]
pub struct Admitted(HashMap<Pass, (Caller, Instant)>);

impl Actor for Admitted {
    type Context = Context<Self>;
}

#[derive(Message)]
#[rtype(result = "Option<Caller>")]
struct Recall(Pass);

impl Handler<Recall> for Admitted {
    type Result = Option<Caller>;

    fn handle(&mut self, Recall(pass): Recall, _: &mut Context<Self>) -> Option<Caller> {
        self.0
            .get(&pass)
            .filter(|(_, since)| since.elapsed() < REMEMBER_FOR)
            .map(|(caller, _)| caller.clone())
    }
}

#[derive(Message)]
#[rtype(result = "()")]
struct Remember(Pass, Caller);

impl Handler<Remember> for Admitted {
    type Result = ();

    fn handle(&mut self, Remember(pass, caller): Remember, _: &mut Context<Self>) {
        self.0.retain(|_, (_, since)| since.elapsed() < REMEMBER_FOR);
        if self.0.len() < MAX_REMEMBERED {
            self.0.insert(pass, (caller, Instant::now()));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use kube::client::Body;
    use serde_json::json;
    use tokio::sync::watch;

    use super::*;

    /// An API server that knows every token as the user `reader`, who may only read, or else fails.
    fn gate() -> (Gate, watch::Sender<bool>) {
        let (is_up, state) = watch::channel(true);
        let api_server = tower::service_fn(move |request: http::Request<Body>| {
            let code = if *state.borrow() { 201 } else { 500 };
            async move {
                let body = request.into_body().collect_bytes().await.unwrap();
                let mut review: serde_json::Value = serde_json::from_slice(&body).unwrap();
                let allowed = review["spec"]["resourceAttributes"]["verb"] == "get";
                review["status"] =
                    json!({"authenticated": true, "user": {"username": "reader"}, "allowed": allowed});
                let body = Body::from(review.to_string().into_bytes());
                Ok::<_, Infallible>(http::Response::builder().status(code).body(body).unwrap())
            }
        });
        (Gate { client: Client::new(api_server, "default"), admitted: Admitted::default().start() }, is_up)
    }

    async fn outcome(gate: &Gate, header: &'static str, call: &str) -> Code {
        let headers = HeaderMap::from_iter([(AUTHORIZATION, http::HeaderValue::from_static(header))]);
        gate.admit(&headers, call).await.map_or_else(|refusal| refusal.code(), |_| Code::Ok)
    }

    #[actix::test]
    async fn a_right_to_read_opens_no_other_call_even_while_it_is_remembered() {
        let (gate, _is_up) = gate();
        assert_eq!(outcome(&gate, "bearer a", "GetStatus").await, Code::Ok);
        for call in ["Pause", "Resume", "ReplaceNode", "AddedLater"] {
            assert_eq!(outcome(&gate, "Bearer a", call).await, Code::PermissionDenied);
        }
        for header in ["", "Bearer ", "Basic a"] {
            assert_eq!(outcome(&gate, header, "GetStatus").await, Code::Unauthenticated);
        }
    }

    #[actix::test]
    async fn without_the_api_server_only_a_caller_of_the_last_seconds_gets_in() {
        tokio::time::pause();
        let (gate, is_up) = gate();
        assert_eq!(outcome(&gate, "Bearer a", "GetStatus").await, Code::Ok);
        is_up.send_replace(false);
        tokio::time::advance(REMEMBER_FOR - Duration::from_secs(1)).await;
        assert_eq!(outcome(&gate, "Bearer a", "GetStatus").await, Code::Ok);
        assert_eq!(outcome(&gate, "Bearer b", "GetStatus").await, Code::Unavailable);
        tokio::time::advance(Duration::from_secs(1)).await;
        assert_eq!(outcome(&gate, "Bearer a", "GetStatus").await, Code::Unavailable);
    }
}
