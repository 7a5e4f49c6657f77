//! Lets a call in only if the API server knows its token, and grants its user the right.
//!
//! This runs before the request's body is read, so an unknown caller cannot make the service buffer a large one.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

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

/// Every other call needs the right to change things, so a new call that is missing here is closed to readers.
const READING_CALLS: [&str; 11] = [
    "Diagnose",
    "ExplainNode",
    "ExplainPod",
    "ExplainPool",
    "ExplainWorkload",
    "GetCost",
    "GetStatus",
    "ListDecisions",
    "ListNodes",
    "Simulate",
    "WatchDecisions",
];

/// How long a right still works after it is withdrawn. The API server caches its own reviews of tokens as long.
const CACHE_TTL: Duration = Duration::from_secs(10);
const MAX_CACHE_ENTRIES: usize = 1024;
const REVIEW_TIMEOUT: Duration = Duration::from_secs(10);

/// The name of the user, which [`require_access`] adds to the extensions of each request that it allows.
#[derive(Clone, Debug, PartialEq)]
pub struct Caller(pub String);

#[derive(Clone)]
pub struct Authoriser {
    client: Client,
    cache: Arc<Mutex<AccessCache>>,
}

/// Who was allowed lately, by the digest of the token and the verb. Refusals are not kept, so a new right works at
/// once and bad tokens cannot fill the cache.
type AccessCache = HashMap<([u8; 32], &'static str), (Caller, Instant)>;

pub async fn require_access(
    State(authoriser): State<Authoriser>,
    mut request: Request,
    next: Next,
) -> Response {
    let call = request.uri().path().rsplit('/').next().unwrap_or_default().to_owned();
    match authoriser.check(request.headers(), &call).await {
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

impl Authoriser {
    pub fn new(client: Client) -> Self {
        Self { client, cache: Arc::default() }
    }

    /// Without the entries that are too old.
    fn cache(&self) -> MutexGuard<'_, AccessCache> {
        let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        cache.retain(|_, (_, since)| since.elapsed() < CACHE_TTL);
        cache
    }

    async fn check(&self, headers: &HeaderMap, call: &str) -> tonic::Result<Caller> {
        let token = bearer_token(headers).ok_or_else(|| {
            Status::unauthenticated("the call has no token: send the header `authorization: Bearer TOKEN`")
        })?;
        let verb = if READING_CALLS.contains(&call) { "get" } else { "update" };
        let key = (Sha256::digest(token).into(), verb);
        if let Some((caller, _)) = self.cache().get(&key) {
            return Ok(caller.clone());
        }
        let reviews = async { self.authorise(self.authenticate(token).await?, verb).await };
        let caller = timeout(REVIEW_TIMEOUT, reviews)
            .await
            .map_err(|_| Status::unavailable("cannot check the token: the API server did not answer"))??;
        let mut cache = self.cache();
        if cache.len() < MAX_CACHE_ENTRIES {
            cache.insert(key, (caller.clone(), Instant::now()));
        }
        Ok(caller)
    }

    async fn authenticate(&self, token: &str) -> tonic::Result<UserInfo> {
        let spec = TokenReviewSpec { token: token.to_owned(), ..Default::default() };
        let review = TokenReview { spec, ..Default::default() };
        let reviewed = Api::all(self.client.clone()).create(&PostParams::default(), &review).await;
        let status = reviewed.map_err(|error| cannot_check("token", &error))?.status;
        let user = status.filter(|status| status.authenticated == Some(true)).and_then(|status| status.user);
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
        let status = reviewed.map_err(|error| cannot_check("user's rights", &error))?.status;
        if status.is_some_and(|status| status.allowed) {
            return Ok(Caller(name));
        }
        Err(Status::permission_denied(format!(
            "user {name} lacks the verb `{verb}` on the resource `{RESOURCE}` in the group `{GROUP}`"
        )))
    }
}

/// The cause goes only to the log, since the caller may not be authenticated.
fn cannot_check(what: &str, error: &kube::Error) -> Status {
    tracing::warn!(error = crate::describe(error), "cannot check a {what}");
    Status::unavailable(format!("cannot check the {what}: see the admin service's log"))
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    Some(token.trim()).filter(|token| scheme.eq_ignore_ascii_case("bearer") && !token.is_empty())
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use kube::client::Body;
    use serde_json::json;
    use tokio::sync::watch;

    use super::*;

    /// An API server that knows every token as the user `reader`, who may only read, or else fails.
    fn authoriser() -> (Authoriser, watch::Sender<bool>) {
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
        (Authoriser::new(Client::new(api_server, "default")), is_up)
    }

    async fn outcome(authoriser: &Authoriser, header: &'static str, call: &str) -> Code {
        let headers = HeaderMap::from_iter([(AUTHORIZATION, http::HeaderValue::from_static(header))]);
        authoriser.check(&headers, call).await.map_or_else(|refusal| refusal.code(), |_| Code::Ok)
    }

    #[actix::test]
    async fn a_right_to_read_opens_no_other_call_even_while_it_is_remembered() {
        let (authoriser, _is_up) = authoriser();
        assert_eq!(outcome(&authoriser, "bearer a", "GetStatus").await, Code::Ok);
        for call in ["Pause", "Resume", "SetFreeze", "ReplaceNode", "AddedLater"] {
            assert_eq!(outcome(&authoriser, "Bearer a", call).await, Code::PermissionDenied);
        }
        for header in ["", "Bearer ", "Basic a"] {
            assert_eq!(outcome(&authoriser, header, "GetStatus").await, Code::Unauthenticated);
        }
    }

    #[actix::test]
    async fn without_the_api_server_only_a_caller_of_the_last_seconds_gets_in() {
        tokio::time::pause();
        let (authoriser, is_up) = authoriser();
        assert_eq!(outcome(&authoriser, "Bearer a", "GetStatus").await, Code::Ok);
        is_up.send_replace(false);
        tokio::time::advance(CACHE_TTL - Duration::from_secs(1)).await;
        assert_eq!(outcome(&authoriser, "Bearer a", "GetStatus").await, Code::Ok);
        assert_eq!(outcome(&authoriser, "Bearer b", "GetStatus").await, Code::Unavailable);
        tokio::time::advance(Duration::from_secs(1)).await;
        assert_eq!(outcome(&authoriser, "Bearer a", "GetStatus").await, Code::Unavailable);
    }
}
