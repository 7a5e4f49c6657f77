//! An OTLP receiver that keeps what it is sent.

use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{
    TraceService, TraceServiceServer,
};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status};

pub struct Span {
    /// The service and the span's name, as in `batcher/batch`.
    pub name: String,
    pub trace: String,
    id: Vec<u8>,
    parent: Vec<u8>,
}

pub struct Collector {
    pub endpoint: String,
    spans: watch::Receiver<Vec<Span>>,
    _server: JoinSet<Result<(), tonic::transport::Error>>,
}

impl Collector {
    pub fn start() -> Self {
        let incoming = TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let endpoint = format!("http://{}", incoming.local_addr().unwrap());
        let (inbox, spans) = watch::channel(Vec::new());
        let mut server = JoinSet::new();
        server.spawn(Server::builder().serve_with_incoming(TraceServiceServer::new(Inbox(inbox)), incoming));
        Self { endpoint, spans, _server: server }
    }

    /// Each span's trace, and its path from the root, as in `batcher/batch > scheduler/plan`. A parent that has
    /// not arrived shows as `?`.
    pub fn paths(&self) -> Vec<(String, String)> {
        let spans = self.spans.borrow();
        spans.iter().map(|span| (span.trace.clone(), path(span, &spans))).collect()
    }
}

fn path(span: &Span, all: &[Span]) -> String {
    match all.iter().find(|other| other.id == span.parent && other.trace == span.trace) {
        Some(parent) => format!("{} > {}", path(parent, all), span.name),
        None if span.parent.is_empty() => span.name.clone(),
        None => format!("? > {}", span.name),
    }
}

struct Inbox(watch::Sender<Vec<Span>>);

#[tonic::async_trait]
impl TraceService for Inbox {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        for batch in request.into_inner().resource_spans {
            let service = service_name(&batch.resource.unwrap().attributes);
            let spans = batch.scope_spans.into_iter().flat_map(|scope| scope.spans).map(|span| Span {
                name: format!("{service}/{}", span.name),
                trace: span.trace_id.iter().map(|byte| format!("{byte:02x}")).collect(),
                id: span.span_id,
                parent: span.parent_span_id,
            });
            self.0.send_modify(|all| all.extend(spans));
        }
        Ok(Response::new(ExportTraceServiceResponse::default()))
    }
}

fn service_name(attributes: &[KeyValue]) -> String {
    let attribute = attributes.iter().find(|attribute| attribute.key == "service.name").unwrap();
    let Some(Value::StringValue(name)) = &attribute.value.as_ref().unwrap().value else { panic!("not text") };
    name.trim_start_matches("tenon-").to_owned()
}
