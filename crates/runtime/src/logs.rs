//! Logs as JSON lines, each with the id of the trace that it was written in.

use std::fs::File;
use std::sync::Arc;
use std::{fmt, io};

use anyhow::Context;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::writer::{BoxMakeWriter, MakeWriterExt};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

use crate::telemetry;

pub(crate) fn open(paths: &[String]) -> anyhow::Result<BoxMakeWriter> {
    paths.iter().try_fold(BoxMakeWriter::new(io::sink), |others, path| {
        Ok(match path.trim() {
            "" | "stdout" => BoxMakeWriter::new(others.and(io::stdout)),
            "stderr" => BoxMakeWriter::new(others.and(io::stderr)),
            path => {
                let file = File::options().create(true).append(true).open(path);
                let file = file.with_context(|| format!("cannot open {path} (--log-output-paths)"))?;
                BoxMakeWriter::new(others.and(Arc::new(file)))
            }
        })
    })
}

pub(crate) fn layer<S>(output: BoxMakeWriter, level: LevelFilter) -> impl Layer<S>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    tracing_subscriber::fmt::layer()
        .json()
        .flatten_event(true)
        .with_span_list(false)
        .map_event_format(WithTraceId)
        .with_writer(output)
        .with_filter(Targets::new().with_default(level.min(LevelFilter::WARN)).with_target("tenon", level))
}

struct WithTraceId<F>(F);

impl<S, N, F> FormatEvent<S, N> for WithTraceId<F>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
    F: FormatEvent<S, N>,
{
    fn format_event(&self, context: &FmtContext<S, N>, mut writer: Writer, event: &Event) -> fmt::Result {
        let Some(trace_id) = telemetry::trace_id() else {
            return self.0.format_event(context, writer, event);
        };
        let mut line = String::new();
        self.0.format_event(context, Writer::new(&mut line), event)?;
        let unclosed = line.strip_suffix("}\n").ok_or(fmt::Error)?;
        writeln!(writer, r#"{unclosed},"trace_id":"{trace_id}"}}"#)
    }
}

#[cfg(test)]
mod tests {
    use opentelemetry::trace::TracerProvider;
    use opentelemetry_sdk::trace::SdkTracerProvider;
    use serde_json::Value;
    use tracing_subscriber::prelude::*;

    use super::*;

    #[test]
    fn a_line_written_in_a_span_is_json_with_its_trace_id() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let logs = layer(open(&[file.path().display().to_string()]).unwrap(), LevelFilter::WARN);
        let traces =
            tracing_opentelemetry::layer().with_tracer(SdkTracerProvider::builder().build().tracer("test"));
        let _guard = tracing_subscriber::registry().with(logs).with(traces).set_default();

        tracing::warn!("outside");
        let trace_id = tracing::info_span!("launch").in_scope(|| {
            tracing::warn!("inside \"}}\n");
            telemetry::trace_id().unwrap()
        });

        let text = std::fs::read_to_string(file.path()).unwrap();
        let ids = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["trace_id"].clone());
        assert_eq!(Vec::from_iter(ids), [Value::Null, trace_id.into()]);
    }
}
