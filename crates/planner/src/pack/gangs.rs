//! Nodes for pods that must share a host with others. They are drafted first, each with the pods that it
//! follows, since tight packing would leave no room beside those.

use std::rc::Rc;

use super::{Choice, Draft, Item};
use crate::amounts::Amounts;
use crate::offers::ClassId;
use crate::problem::Problem;
use crate::progress::Progress;
use crate::rules::{Role, Tally};

/// The longest chain of pods, each following the next, that is brought onto one node.
const MAX_CHAIN: usize = 8;

/// Pods that are to share a node, and the cheapest node that holds them.
#[derive(Clone)]
struct Gang {
    choice: Option<Rc<Choice>>,
    class: ClassId,
    load: Amounts,
    tally: Tally,
    /// An index into the items for each pod.
    members: Vec<usize>,
}

struct Recruiter<'a, 'r> {
    problem: &'r mut Problem<'a>,
    progress: &'r Progress<'r>,
    items: &'r [Item],
}

pub(super) fn launch(problem: &mut Problem, progress: &mut Progress, items: &mut [Item], tier: ClassId) {
    let followers: Vec<_> =
        (0..items.len()).filter(|&item| items[item].roles.iter().any(Role::follows)).collect();
    for &first in &followers {
        while items[first].pods.count > 0 {
            let empty = Gang {
                choice: None,
                class: tier,
                load: problem.axes.zero(),
                tally: Tally::default(),
                members: vec![],
            };
            let mut recruiter = Recruiter { problem, progress, items };
            let Some(mut gang) = recruiter.with_leaders(&empty, first, MAX_CHAIN) else { break };
            for &follower in &followers {
                while let Some(larger) = recruiter.with(&gang, follower, &items[follower].roles) {
                    gang = larger;
                }
            }

            let Some(choice) = gang.choice else { break };
            progress.ledger.charge(&choice.charges);
            let mut draft = Draft::new(problem, choice, tier);
            for member in gang.members {
                draft.take(problem, &mut items[member], 1);
                progress.domains.note_hosted(&items[member].roles);
            }
            progress.drafts.push(draft);
        }
    }
}

impl Recruiter<'_, '_> {
    /// The gang with one more pod of `item`, after a pod for each affinity that has none yet.
    fn with_leaders(&mut self, gang: &Gang, item: usize, depth: usize) -> Option<Gang> {
        let items = self.items;
        let mut gang =
            Gang { class: self.problem.classes.both(gang.class, items[item].class), ..gang.clone() };
        let mut roles = items[item].roles.clone();
        for role in roles.iter_mut().filter(|role| role.follows()) {
            if gang.tally.headroom_for(role) > 0 {
                continue;
            }
            let leads = |other: &Item| {
                other.roles.iter().any(|part| part.rule == role.rule && part.member && !part.owner)
            };
            let mut leaders = (0..items.len())
                .filter(|&other| items[other].pods.count > 0 && leads(&items[other]))
                .peekable();
            if leaders.peek().is_none() && self.progress.domains.may_seed(role) {
                role.owner = false;
                continue;
            }
            let depth = depth.checked_sub(1)?;
            gang = leaders.find_map(|leader| self.with_leaders(&gang, leader, depth))?;
        }
        self.with(&gang, item, &roles)
    }

    /// The gang with one more pod of `item`, if there is one and some node holds them all.
    fn with(&mut self, gang: &Gang, item: usize, roles: &[Role]) -> Option<Gang> {
        let Item { pods, class, .. } = self.items[item];
        let enlisted = gang.members.iter().filter(|&&member| member == item).count();
        if enlisted == pods.count as usize || gang.tally.headroom(roles) == 0 {
            return None;
        }
        let Problem { classes, menus, sizes, .. } = &mut *self.problem;
        let mut gang = gang.clone();
        gang.class = classes.both(gang.class, class);
        gang.load += &sizes[pods.demand];
        gang.tally.add(roles, 1);
        gang.members.push(item);

        let (_, menu) = menus.holding(classes, gang.class, &gang.load)?;
        let mut holding = menu.choices.iter().filter(|choice| gang.load.fits_in(&choice.room));
        gang.choice = Some(holding.find(|choice| self.progress.ledger.affords(&choice.charges))?.clone());
        Some(gang)
    }
}
