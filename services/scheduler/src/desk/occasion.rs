//! Why a node is launched, in words that stay true for its whole life.

use std::cmp::Reverse;

use itertools::Itertools;
use tenon_model::Shape;

use super::queue::{Class, WaiterId};

/// Pods' names change with every roll-out, so the first of these labels stands for their workload.
const WORKLOAD_LABELS: [&str; 4] = ["app.kubernetes.io/name", "app", "k8s-app", "job-name"];
const MAX_GROUPS: usize = 5;

/// As in `for 3 pending pods of shop/web, 1 displaced pod in jobs`. The largest groups go first.
pub(super) fn of(waiters: &[(WaiterId, Class)]) -> String {
    let counts = waiters.iter().map(|(id, class)| describe(id, class)).counts();
    let groups = counts.into_iter().sorted_by_key(|(group, count)| (Reverse(*count), group.clone()));
    let mut phrases = groups
        .map(|((noun, owner), count)| format!("{count} {noun}{} {owner}", if count == 1 { "" } else { "s" }));
    let shown = phrases.by_ref().take(MAX_GROUPS).join(", ");
    format!("for {shown}{}", if phrases.next().is_some() { " and others" } else { "" })
}

fn describe(id: &WaiterId, class: &Class) -> (&'static str, String) {
    if let Some(buffer) = &class.buffer {
        return ("unit", format!("of CapacityBuffer {buffer}"));
    }
    (if id.is_pod() { "pending pod" } else { "displaced pod" }, owner(&class.shape))
}

/// As in `of shop/web`, or `in shop`.
pub(super) fn owner(Shape { namespace, labels, .. }: &Shape) -> String {
    let workload = WORKLOAD_LABELS.iter().find_map(|key| labels.get(*key));
    workload.map_or_else(|| format!("in {namespace}"), |name| format!("of {namespace}/{name}"))
}
