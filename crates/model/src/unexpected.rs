use crate::{Labels, Requirements, Shape, Taint};

/// What the real nodes of an instance type have, although no pool, class or provider says so.
///
/// It may be wrong or come late. So it can keep a pod off a new node, but no node is launched for its sake.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Unexpected {
    pub taints: Vec<Taint>,
    pub labels: Labels,
}

impl Unexpected {
    /// What keeps the pod off such a node, in words.
    pub fn obstacle(&self, shape: &Shape) -> Option<String> {
        if let Some(taint) = shape.forbidding_taint(&self.taints) {
            return Some(format!("the taint {taint}, which is not tolerated"));
        }
        let refused_by = |term: &Requirements| {
            self.labels.iter().find(|(key, value)| term.get(key).is_some_and(|it| !it.allows(Some(value))))
        };
        let refused: Vec<_> = shape.node_terms.iter().map(refused_by).collect::<Option<_>>()?;
        refused.first().map(|(key, value)| format!("the label {key}={value}, which the pod avoids"))
    }
}
