//! The pools that a change would leave unable to launch. What is wrong with the others is not its fault.

use std::collections::BTreeSet;

use kube::ResourceExt;
use tenon_cluster::{Freeze, Index, translate};
use tenon_crds::NodePool;
use tenon_manifests::Manifests;
use tenon_model::{ClassName, Snapshot};
use tenon_planner::unmet_requirement;

use crate::pools;

/// What the manifests name, and the freeze before they are applied.
pub struct Touched {
    pools: BTreeSet<String>,
    classes: BTreeSet<ClassName>,
    freeze: Freeze,
}

impl Touched {
    pub fn new<'a>(
        manifests: &Manifests,
        classes: impl Iterator<Item = &'a ClassName>,
        index: &Index,
    ) -> Self {
        let pools = manifests.pools.iter().map(ResourceExt::name_any).collect();
        Self { pools, classes: classes.cloned().collect(), freeze: index.freeze() }
    }

    /// `all_pools` and `index` have the manifests applied.
    pub fn problems(
        &self,
        all_pools: &[NodePool],
        index: &Index,
        before: &Snapshot,
        after: &Snapshot,
    ) -> Vec<String> {
        let mut problems = Vec::new();
        for pool in pools::own(all_pools, index.ownership()) {
            let name = pool.name_any();
            let class = translate::class_name(&pool.normalised().spec.template.spec.node_class_ref);
            let is_named = self.pools.contains(&name);
            let worked = || before.pool(&name).is_some_and(|pool| unmet_requirement(pool).is_none());
            if !(is_named || (self.classes.contains(&class) && worked())) {
                continue;
            }
            // A pool that names no class may be waiting for its first on-premises node.
            if index.estimated_catalog(&class).is_none() && !pool.is_classless() {
                problems.push(format!("NodePool {name} would not be ready: {class} is missing or not ready"));
            }
            let unmet = after.pool(&name).and_then(unmet_requirement);
            problems.extend(unmet.map(|why| format!("NodePool {name} could launch nothing: {why}")));
            let unreadable = pools::unreadable_setting(pool).filter(|_| is_named);
            problems.extend(unreadable.map(|fault| format!("NodePool {name}: {fault}")));
        }
        let freeze = index.freeze();
        let unreadable = freeze.unreadable().filter(|_| freeze != self.freeze);
        problems.extend(unreadable.map(|fault| format!("Namespace {}: {fault}", Freeze::NAMESPACE)));
        problems
    }
}
