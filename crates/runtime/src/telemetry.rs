//! Traces that cross processes and restarts as W3C `traceparent` text.

use std::collections::HashMap;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{TraceContextExt, TracerProvider};
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::Span;
use tracing::level_filters::LevelFilter;
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::{Settings, logs};

/// The annotation in which a NodeClaim keeps its [`traceparent`].
pub const TRACE_ANNOTATION: &str = "tenon.sh/traceparent";

/// The annotation in which an Event keeps its [`trace_id`].
pub const TRACE_ID_ANNOTATION: &str = "tenon.sh/trace-id";

const TRACEPARENT: &str = "traceparent";

/// A span's place in its trace, for a message or an annotation. `None` for a disabled span.
pub fn traceparent(span: &Span) -> Option<String> {
    let mut carrier = HashMap::new();
    TraceContextPropagator::new().inject_context(&span.context(), &mut carrier);
    carrier.remove(TRACEPARENT)
}

/// The id of the trace that the caller is in.
pub fn trace_id() -> Option<String> {
    let context = opentelemetry::Context::current();
    context.span().span_context().is_valid().then(|| context.span().span_context().trace_id().to_string())
}

/// Makes a span that has not been entered yet the child of a [`traceparent`]. Other text is ignored.
pub fn continue_trace(span: &Span, traceparent: &str) {
    // This fails for a disabled span, and then there is nothing to continue.
    let _ = span.set_parent(parse(traceparent));
}

/// Records that a span also follows from a [`traceparent`] that is not its parent. Other text is ignored.
pub fn link(span: &Span, traceparent: &str) {
    span.add_link(parse(traceparent).span().span_context().clone());
}

fn parse(traceparent: &str) -> opentelemetry::Context {
    let carrier = HashMap::from([(TRACEPARENT.to_owned(), traceparent.to_owned())]);
    TraceContextPropagator::new().extract(&carrier)
}

/// Installs the process's subscriber. The provider that is returned has to be shut down, to flush it.
///
/// Spans get ids even when they are not exported, since those tie logs and events together.
pub(crate) fn install(service: &str, settings: &Settings) -> anyhow::Result<SdkTracerProvider> {
    let (exporter, refusal) = match exports_traces().then(|| SpanExporter::builder().with_tonic().build()) {
        Some(Ok(exporter)) => (Some(exporter), None),
        Some(Err(error)) => (None, Some(error)),
        None => (None, None),
    };
    let provider = tracer_provider(service, exporter);
    let traces = tracing_opentelemetry::layer()
        .with_tracer(provider.tracer("tenon"))
        .with_location(false)
        .with_threads(false)
        .with_tracked_inactivity(false)
        .with_filter(Targets::new().with_target("tenon", LevelFilter::INFO));
    let logs = logs::layer(logs::open(&settings.log_output_paths)?, settings.log_level);
    tracing_subscriber::registry().with(logs).with(traces).try_init()?;
    if let Some(error) = refusal {
        tracing::warn!(%error, "exporting no traces: OTLP export needs a plain http:// endpoint");
    }
    Ok(provider)
}

fn exports_traces() -> bool {
    let has_endpoint =
        variable("OTEL_EXPORTER_OTLP_ENDPOINT").or(variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")).is_some();
    let is = |name, expected| variable(name).is_some_and(|value| value.eq_ignore_ascii_case(expected));
    has_endpoint && !is("OTEL_SDK_DISABLED", "true") && !is("OTEL_TRACES_EXPORTER", "none")
}

fn tracer_provider(service: &str, exporter: Option<SpanExporter>) -> SdkTracerProvider {
    let name = variable("OTEL_SERVICE_NAME").unwrap_or_else(|| service.to_owned());
    let mut provider =
        SdkTracerProvider::builder().with_resource(Resource::builder().with_service_name(name).build());
    if let Some(exporter) = exporter {
        // It exports from a thread of its own, and drops spans when its queue is full.
        provider = provider.with_batch_exporter(exporter);
    }
    provider.build()
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trace_continues_from_its_text() {
        let tracer = SdkTracerProvider::builder().build().tracer("test");
        let _guard = tracing_subscriber::registry()
            .with(tracing_opentelemetry::layer().with_tracer(tracer))
            .set_default();
        let trace_id = |span: &Span| span.in_scope(trace_id).unwrap();

        let batch = tracing::info_span!("batch");
        let (plan, stray) = (tracing::info_span!("plan"), tracing::info_span!("stray"));
        continue_trace(&plan, &traceparent(&batch).unwrap());
        continue_trace(&stray, "not a trace");

        assert_eq!(trace_id(&plan), trace_id(&batch));
        assert_ne!(trace_id(&stray), trace_id(&batch));
    }
}
