//! Calls to AWS, as a trace shows them.

use std::sync::mpsc::{Sender, channel};

use serde_json::json;
use tenon_provider::Provider;
use tracing::field::Field;
use tracing::span::{Attributes, Id};
use tracing::{Dispatch, Instrument, Subscriber, info_span};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::{LookupSpan, Registry};

use super::{ready_class, request, start, until_listed};

/// Sends each span as the names of its ancestors, followed by its name in a trace.
struct Paths(Sender<String>);

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Paths {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let ancestors = context.span_scope(id).into_iter().flat_map(|scope| scope.from_root());
        let mut path = ancestors.map(|span| span.name()).collect::<Vec<_>>().join(" > ");
        attributes.record(&mut |field: &Field, value: &dyn std::fmt::Debug| {
            if field.name() == "otel.name" {
                path += &format!(" {value:?}");
            }
        });
        self.0.send(path).ok();
    }
}

#[tokio::test]
async fn each_call_has_a_span_under_its_callers_also_in_a_batch() {
    let (_cloud, provider) = start().await;
    let class = ready_class(&provider, json!({})).await;
    let (sender, paths) = channel();
    let targets = Targets::new().with_targets(["tenon", "e2e"].map(|target| (target, tracing::Level::INFO)));
    // With a single subscriber, `tracing` lets the threads of other tests turn a span off for good.
    let _second = Dispatch::new(Registry::default());
    let _guard =
        tracing::subscriber::set_default(Registry::default().with(Paths(sender).with_filter(targets)));

    let request = request("traced", 2, "spot", &["m5.large"]);
    let launched =
        provider.launch(&class, &request).instrument(info_span!("launch")).await.unwrap().instances;
    until_listed(&provider, 2).await;
    let (first, second) = tokio::join!(
        provider.terminate(&launched[0].provider_id).instrument(info_span!("first")),
        provider.terminate(&launched[1].provider_id).instrument(info_span!("second")),
    );
    first.and(second).unwrap();

    let paths: Vec<_> = paths.try_iter().collect();
    let count = |end: &str| paths.iter().filter(|path| path.ends_with(end)).count();
    for expected in [
        r#"launch > aws "EC2.CreateLaunchTemplate""#,
        r#"launch > aws "EC2.CreateFleet""#,
        r#"first > batched "batched TerminateInstances""#,
        r#"second > batched "batched TerminateInstances""#,
        r#" > batched > aws "EC2.TerminateInstances""#,
    ] {
        assert_eq!(count(expected), 1, "{expected} in {paths:#?}");
    }
}
