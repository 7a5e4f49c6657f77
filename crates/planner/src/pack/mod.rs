//! Chooses the types of new nodes and their contents together, by price.
//!
//! `groups` joins the pods that must share a host. `duals` prices each resource by a small linear programme, which
//! gives every pod a value. `campaign` then opens one node at a time, tries the promising types with `fill`, and keeps
//! the one that costs least for the value it holds. `improve` repacks the most wasteful nodes for as long as that pays.
//!
//! `packing` runs these steps once, and `attempts` repeats them where a limit leaves pods out. For a few pods,
//! `exhaustive` looks for a better plan among all that there are.

mod attempts;
mod campaign;
mod dither;
mod draft;
mod duals;
mod exhaustive;
mod fill;
mod groups;
mod improve;
mod menus;
mod packing;
mod stock;
mod values;

use std::rc::Rc;

pub use self::draft::Draft;
pub use self::exhaustive::search;
use self::menus::Menu;
pub use self::menus::{Choice, Menus};
use self::packing::Packing;
pub use self::values::values;
use crate::Pods;
use crate::amounts::Amounts;
use crate::ledger::Ledger;
use crate::offers::ClassId;
use crate::problem::Problem;
use crate::progress::{Progress, Request};
use crate::rules::{Role, Roles};

/// Pods that need a new node of some class.
#[derive(Debug, Clone)]
pub struct Item {
    pub pods: Pods,
    pub class: ClassId,
    /// In the rules of a host.
    pub roles: Roles,
    /// Whether a preference may have narrowed the class.
    pub prefers_nodes: bool,
}

impl Item {
    fn follows(&self) -> bool {
        self.roles.iter().any(Role::follows)
    }
}

/// Pods, or groups of them, that packing cannot tell apart.
struct Kind {
    size: Amounts,
    class: ClassId,
    menu: Rc<Menu>,
    roles: Roles,
    /// How many of them their own rules allow on one node.
    per_node: u32,
}

/// Some pods of one kind.
#[derive(Debug, Clone, Copy)]
struct Lot {
    kind: usize,
    count: u32,
}

/// A node as the search sees it.
struct Bin {
    choice: Rc<Choice>,
    lots: Vec<Lot>,
}

/// Drafts nodes for the items, from the heaviest pools down, and returns what found no place.
pub fn pack(problem: &mut Problem, progress: &mut Progress, items: Vec<Item>) -> Vec<Item> {
    let start =
        Packing { ledger: progress.ledger.clone(), drafts: std::mem::take(&mut progress.drafts), items };
    let Packing { ledger, drafts, mut items } = attempts::best(problem, &progress.domains, &start);
    (progress.ledger, progress.drafts) = (ledger, drafts);
    for (before, after) in start.items.iter().zip(&items) {
        if after.pods.count < before.pods.count {
            progress.domains.note_hosted(&after.roles);
        }
    }
    items.retain(|item| item.pods.count > 0);
    items
}

/// Drafts the cheapest node that one pod of the request could have to itself, and puts no pod on it.
pub fn draft_empty<'a>(
    problem: &mut Problem<'a>,
    ledger: &mut Ledger,
    request: &Request<'a>,
) -> Option<Draft> {
    let size = &problem.sizes[request.demand];
    let (class, _) = problem.launchable(request.demand, &request.stance);
    let (class, menu) = problem.menus.holding(&mut problem.classes, class, size)?;
    let choice =
        menu.choices.iter().find(|choice| size.fits_in(&choice.room) && ledger.affords(&choice.charges))?;
    ledger.charge(&choice.charges);
    Some(Draft { load: size.clone(), ..Draft::new(problem, choice.clone(), class) })
}

/// Devices come in few and whole units, so pods that need several cannot use the types that sell them
/// cheapest. A class of their own gets them valued at what they really cost.
fn with_enough_devices(problem: &mut Problem, class: ClassId, size: &Amounts) -> ClassId {
    let axes = problem.axes.iter().zip(size.iter());
    let devices: Amounts = axes.map(|(axis, &amount)| if axis.is_device() { amount } else { 0 }).collect();
    if devices.iter().all(|&amount| amount == 0) { class } else { problem.classes.fitting(class, &devices) }
}
