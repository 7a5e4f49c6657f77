//! How far a watch has got.

use kube::Resource;
use kube::runtime::watcher::Event;

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Progress {
    /// The highest resource version that has taken effect.
    pub version: u64,
    /// The highest in a list, which takes effect only when it ends.
    listed: u64,
}

impl Progress {
    pub fn observe<K: Resource>(&mut self, event: &Event<K>) {
        let version = |object: &K| {
            object.meta().resource_version.as_ref().and_then(|text| text.parse().ok()).unwrap_or(0)
        };
        match event {
            Event::Apply(object) | Event::Delete(object) => self.version = self.version.max(version(object)),
            Event::Init => self.listed = 0,
            Event::InitApply(object) => self.listed = self.listed.max(version(object)),
            Event::InitDone => self.version = self.listed,
        }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Node;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_removal_counts_at_once_and_a_list_when_it_has_ended() {
        let node = |version: &str| -> Node {
            serde_json::from_value(json!({"metadata": {"resourceVersion": version}})).unwrap()
        };
        let mut progress = Progress::default();
        let events = [
            Event::Delete(node("9")),
            Event::Init,
            Event::InitApply(node("12")),
            Event::InitApply(node("3")),
            Event::InitDone,
        ];
        let versions = events.map(|event| {
            progress.observe(&event);
            progress.version
        });
        assert_eq!(versions, [9, 9, 9, 9, 12]);
    }
}
