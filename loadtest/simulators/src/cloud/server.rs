//! Gives the account a socket and a clock.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::response::Response;
use http::StatusCode;
use jiff::Timestamp;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use super::account::{Account, Service};
use super::error::{ApiError, ApiResult};
use super::faults::FleetGate;
use super::{sqs, wire};

/// A fleet with an override for every type in every zone is under 2 MiB.
const MAX_REQUEST_BYTES: usize = 8 << 20;
/// How late watchers can hear of a change that time alone brought, and a long poll of a message.
const TICK: Duration = Duration::from_millis(50);

pub(super) struct Server {
    account: Mutex<Account>,
    /// The account's time counts from here, so that setting the wall clock cannot turn it back.
    started: (Timestamp, Instant),
    pub changes: watch::Sender<u64>,
    /// When time alone next changes an instance.
    next_change: watch::Sender<Option<Timestamp>>,
    /// From when the queue has a message to give.
    next_message: watch::Sender<Option<Timestamp>>,
    pub fleet_gate: FleetGate,
}

impl Server {
    pub fn new(account: Account) -> Self {
        Self {
            account: Mutex::new(account),
            started: (Timestamp::now(), Instant::now()),
            changes: watch::Sender::new(0),
            next_change: watch::Sender::new(None),
            next_message: watch::Sender::new(None),
            fleet_gate: FleetGate::default(),
        }
    }

    fn now(&self) -> Timestamp {
        let (timestamp, instant) = self.started;
        timestamp + instant.elapsed()
    }

    /// Runs `act` on the account at the present time, then tells watchers of any change.
    pub fn with_account<T>(&self, act: impl FnOnce(&mut Account, Timestamp) -> T) -> T {
        let mut account = self.account.lock().unwrap_or_else(PoisonError::into_inner);
        let now = self.now();
        account.advance(now);
        let result = act(&mut account, now);
        publish(&self.changes, account.instances.revision());
        publish(&self.next_change, account.next_change(now));
        publish(&self.next_message, account.queue.next_visible(now));
        result
    }

    pub fn routes(self: Arc<Self>) -> Router {
        Router::new().fallback(respond).with_state(self)
    }

    pub async fn serve(self: Arc<Self>, listener: TcpListener, stop: CancellationToken) {
        let serving = axum::serve(listener, self.routes()).with_graceful_shutdown(stop.cancelled_owned());
        if let Err(error) = serving.await {
            tracing::error!(%error, "the simulated cloud stopped serving");
        }
    }

    pub async fn keep_time(self: Arc<Self>) {
        loop {
            self.wait_for_tick_after(&self.next_change).await;
            self.with_account(|_, _| ());
        }
    }

    /// The time may move meanwhile. No earlier tick wakes the task, so an idle account costs nothing.
    async fn wait_for_tick_after(&self, time: &watch::Sender<Option<Timestamp>>) {
        let mut time = time.subscribe();
        loop {
            let until = |time: Timestamp| time.duration_since(self.now()).try_into().unwrap_or_default();
            let left = time.borrow_and_update().map_or(Duration::MAX, until);
            if left.is_zero() || timeout(left, time.changed()).await.is_err() {
                break;
            }
        }
        let into_tick = self.started.1.elapsed().as_millis() % TICK.as_millis();
        sleep(TICK - Duration::from_millis(into_tick as u64)).await;
    }

    async fn answer(&self, service: Service, request: Request) -> ApiResult<Response> {
        let (head, body) = request.into_parts();
        let body = axum::body::to_bytes(body, MAX_REQUEST_BYTES).await.map_err(|error| {
            ApiError::new("RequestEntityTooLarge", format!("The request cannot be read: {error}."))
                .with_status(StatusCode::PAYLOAD_TOO_LARGE)
        })?;
        let call = wire::decode(service, &Request::from_parts(head, body))?;
        let mut reply = self.with_account(|account, now| account.handle_with_faults(&call, now))?;
        let deadline = Instant::now() + reply.poll_for;
        while !reply.poll_for.is_zero() && Instant::now() < deadline {
            timeout_at(deadline, self.wait_for_tick_after(&self.next_message)).await.ok();
            reply = self.with_account(|account, now| sqs::receive(account, &call.input, now))?;
        }
        let delay = reply.delay_from(self.now());
        if !delay.is_zero() {
            sleep(delay).await;
        }
        if !reply.launched.is_empty() {
            self.fleet_gate.pass(reply.launched).await;
        }
        Ok(wire::encode_reply(&call, reply.body))
    }
}

/// Wakes the watchers only if the value is new.
fn publish<T: Copy + PartialEq>(sender: &watch::Sender<T>, value: T) {
    sender.send_if_modified(|known| std::mem::replace(known, value) != value);
}

async fn respond(State(server): State<Arc<Server>>, request: Request) -> Response {
    let (service, result) = match wire::addressee(request.headers()) {
        Ok(service) => (service, server.answer(service, request).await),
        Err(error) => (Service::Ec2, Err(error)),
    };
    result.unwrap_or_else(|error| {
        tracing::debug!(?service, error.code, error.message, "the simulated cloud refused a call");
        wire::encode_error(service, &error)
    })
}
