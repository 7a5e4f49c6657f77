//! JSON logs, and traces that cross processes and restarts as W3C `traceparent` text.

use std::collections::HashMap;

use anyhow::Context;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::Span;
use tracing::level_filters::LevelFilter;
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// The annotation in which a NodeClaim keeps its [`traceparent`].
pub const TRACE_ANNOTATION: &str = "tenon.sh/traceparent";

const TRACEPARENT: &str = "traceparent";

/// A span's place in its trace, for a message or an annotation. `None` when traces are not exported.
pub fn traceparent(span: &Span) -> Option<String> {
    let mut carrier = HashMap::new();
    TraceContextPropagator::new().inject_context(&span.context(), &mut carrier);
    carrier.remove(TRACEPARENT)
}

/// Makes a span that has not been entered yet the child of a [`traceparent`]. Other text is ignored.
pub fn continue_trace(span: &Span, traceparent: &str) {
    let carrier = HashMap::from([(TRACEPARENT.to_owned(), traceparent.to_owned())]);
    // This fails when traces are not exported, and then there is nothing to continue.
    let _ = span.set_parent(TraceContextPropagator::new().extract(&carrier));
}

/// Installs the process's subscriber. The provider that is returned has to be shut down, to flush it.
pub(crate) fn install(service: &str, level: LevelFilter) -> anyhow::Result<Option<SdkTracerProvider>> {
    let provider = exports_traces().then(|| tracer_provider(service)).transpose()?;
    let traces = provider.as_ref().map(|provider| {
        tracing_opentelemetry::layer()
            .with_tracer(provider.tracer("tenon"))
            .with_filter(Targets::new().with_target("tenon", LevelFilter::INFO))
    });
    let logs =
        tracing_subscriber::fmt::layer().json().flatten_event(true).with_span_list(false).with_filter(
            Targets::new().with_default(level.min(LevelFilter::WARN)).with_target("tenon", level),
        );
    tracing_subscriber::registry().with(logs).with(traces).try_init()?;
    Ok(provider)
}

fn exports_traces() -> bool {
    let has_endpoint =
        variable("OTEL_EXPORTER_OTLP_ENDPOINT").or(variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")).is_some();
    let is = |name, expected| variable(name).is_some_and(|value| value.eq_ignore_ascii_case(expected));
    has_endpoint && !is("OTEL_SDK_DISABLED", "true") && !is("OTEL_TRACES_EXPORTER", "none")
}

fn tracer_provider(service: &str) -> anyhow::Result<SdkTracerProvider> {
    let exporter = opentelemetry_otlp::SpanExporter::builder()
        .with_tonic()
        .build()
        .context("cannot set up OTLP export")?;
    let name = variable("OTEL_SERVICE_NAME").unwrap_or_else(|| service.to_owned());
    let resource = Resource::builder().with_service_name(name).build();
    Ok(SdkTracerProvider::builder().with_batch_exporter(exporter).with_resource(resource).build())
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
        let trace_id = |span: &Span| traceparent(span).unwrap().split('-').nth(1).unwrap().to_owned();

        let batch = tracing::info_span!("batch");
        let (plan, stray) = (tracing::info_span!("plan"), tracing::info_span!("stray"));
        continue_trace(&plan, &traceparent(&batch).unwrap());
        continue_trace(&stray, "not a trace");

        assert_eq!(trace_id(&plan), trace_id(&batch));
        assert_ne!(trace_id(&stray), trace_id(&batch));
    }
}
