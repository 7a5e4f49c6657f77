//! Deadlines, size limits and trace context for calls between services.

use std::net::SocketAddr;
use std::time::Duration;

use tokio::net::TcpListener;
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Endpoint, Error, Server};

use crate::telemetry;

/// Give this to `max_decoding_message_size` of every client and server. The largest message is a class's
/// whole catalog.
pub const MAX_MESSAGE_BYTES: usize = 32 << 20;

/// For a stream this covers only its opening. After that, pings find a dead peer.
const DEADLINE: Duration = Duration::from_secs(10);
const PING_INTERVAL: Duration = Duration::from_secs(5);
const PING_TIMEOUT: Duration = Duration::from_secs(10);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_CALLS_PER_CONNECTION: u32 = 256;
const TRACE_HEADER: &str = "traceparent";

/// A request that carries the current span's trace. Its deadline comes from the channel.
pub fn request<T>(message: T) -> tonic::Request<T> {
    let mut request = tonic::Request::new(message);
    if let Some(value) = telemetry::traceparent(&tracing::Span::current()).and_then(|text| text.parse().ok())
    {
        request.metadata_mut().insert(TRACE_HEADER, value);
    }
    request
}

pub(crate) fn channel(address: SocketAddr) -> Result<Channel, Error> {
    Ok(Endpoint::from_shared(format!("http://{address}"))?
        .connect_timeout(CONNECT_TIMEOUT)
        .timeout(DEADLINE)
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_TIMEOUT)
        .connect_lazy())
}

pub(crate) async fn serve(listener: TcpListener, routes: Routes) -> Result<(), Error> {
    Server::builder()
        .timeout(DEADLINE)
        .max_concurrent_streams(MAX_CALLS_PER_CONNECTION)
        .http2_keepalive_interval(Some(PING_INTERVAL))
        .http2_keepalive_timeout(Some(PING_TIMEOUT))
        .trace_fn(call_span)
        .add_routes(routes)
        .serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true)))
        .await
}

fn call_span(request: &http::Request<()>) -> tracing::Span {
    let span = tracing::info_span!("call", otel.name = request.uri().path(), otel.kind = "server");
    if let Some(traceparent) = request.headers().get(TRACE_HEADER).and_then(|value| value.to_str().ok()) {
        telemetry::continue_trace(&span, traceparent);
    }
    span
}
