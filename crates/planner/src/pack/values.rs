//! What pods would cost on nodes that were bought for them, without packing them.

use super::stock::Stock;
use super::{Kind, Lot, with_enough_devices};
use crate::ledger::{Ledger, Surcharges};
use crate::problem::Problem;
use crate::progress::Request;

/// By demand, the worth of one pod at the dual prices of the heaviest pools that can hold it. Packing cannot
/// do much better. A pod that no pool can hold is worth 0.
pub fn values<'a>(problem: &mut Problem<'a>, ledger: &Ledger, requests: &[Request<'a>]) -> Vec<f64> {
    let tiers = problem.tiers();
    let (mut kinds, mut lots, mut demands) = (Vec::new(), Vec::new(), Vec::new());
    for request in requests {
        let size = &problem.sizes[request.demand];
        let (launchable, _) = problem.launchable(request.demand, &request.stance);
        let held = tiers.iter().find_map(|&tier| {
            let class = problem.classes.both(launchable, tier);
            let class = with_enough_devices(problem, class, size);
            problem.menus.holding(&mut problem.classes, class, size)
        });
        if let Some((class, menu)) = held {
            lots.push(Lot { kind: kinds.len(), count: request.count });
            kinds.push(Kind {
                size: size.clone(),
                class,
                menu,
                roles: Default::default(),
                per_node: u32::MAX,
            });
            demands.push(request.demand);
        }
    }

    let mut values = vec![0.0; problem.sizes.len()];
    for pile in Stock::new(&kinds, &lots, ledger, &Surcharges::default()).piles {
        values[demands[pile.id]] = pile.value;
    }
    values
}
