//! Quick guesses that treat pods as a liquid. They choose what to try; only a trial decides.

use itertools::Itertools;
use tenon_model::Motive;

use super::board::Board;
use super::hurdle::Hurdle;
use super::neighbourhood::Neighbourhood;
use super::prospect::Prospect;
use crate::Pods;
use crate::hosts::Host;

/// What new nodes cost, over the value of the pods that are packed on them.
const PACKING_LOSS: f64 = 1.03;

/// Keeps a node that was named next to go ahead of its equals, since pods have been steered away from it.
const LOYALTY: f64 = 1.05;

/// The members that may go, the most rewarding first, and how many of them are expected to.
///
/// Taking a node away uses up the room that others have for its pods, and loses its own spare room. So the nodes
/// that cost most for all the room that they have go first, until the others have no more to spare. Those that
/// cost more than new room would go in any case.
pub fn rank<'s, 'a>(
    board: &Board,
    neighbourhood: &Neighbourhood<'s, 'a>,
    hurdle: Hurdle,
) -> (Vec<&'s Prospect<'a>>, usize) {
    let average = AveragePod::of(board, &neighbourhood.members);
    let spare = |node: usize| board.host(node).map_or(0.0, |host| average.worth_of_room(host));
    let may_go = |each: &&&Prospect| {
        each.may_go(Motive::Underutilized) && !each.pods.is_empty() && !board.is_needed(each.id())
    };
    let rate = |&prospect: &&'s Prospect<'a>| {
        let room = (value(board, prospect) + spare(prospect.id())).max(f64::MIN_POSITIVE);
        let loyalty = if prospect.candidate.is_next { LOYALTY } else { 1.0 };
        Rated {
            prospect,
            room,
            is_overpriced: prospect.price - hurdle.of(&[prospect]) > room * PACKING_LOSS,
            reward: (prospect.price * loyalty - hurdle.handicap(prospect)) / room,
        }
    };
    let rated = neighbourhood.members.iter().filter(may_go).map(rate);
    let rated = rated
        .sorted_by(|a, b| b.is_overpriced.cmp(&a.is_overpriced).then(b.reward.total_cmp(&a.reward)))
        .collect_vec();

    let mut left: f64 = neighbourhood.receivers.iter().map(|&node| spare(node)).sum();
    let goes = |rated: &&Rated| {
        left -= rated.room;
        rated.is_overpriced || left >= 0.0
    };
    let expected = rated.iter().take_while(goes).count();
    (rated.into_iter().map(|rated| rated.prospect).collect(), expected)
}

struct Rated<'s, 'a> {
    prospect: &'s Prospect<'a>,
    /// The worth of its pods and of its spare room.
    room: f64,
    is_overpriced: bool,
    reward: f64,
}

/// What the node's pods would cost on nodes that were bought for them.
pub fn value(board: &Board, prospect: &Prospect) -> f64 {
    prospect.pods.iter().map(|&pods| board.value(pods)).sum()
}

/// About the least that new nodes for the pods that find no room on the receivers can cost.
pub fn least_replacement_price(board: &Board, prospect: &Prospect, receivers: &[usize]) -> f64 {
    let sizes = board.problem().sizes;
    let others = receivers.iter().filter(|&&node| node != prospect.id());
    let mut homeless = prospect.pods.clone();
    // Each shape is tried as if it had a host to itself, and each host as if it got the pods that suit it best.
    let mut hostable = 0.0;
    let whole = value(board, prospect);
    for host in others.filter_map(|&node| board.host(node)) {
        let mut best_fill: f64 = 0.0;
        for pods in homeless.iter_mut().filter(|pods| sizes[pods.demand].fits_in(&host.room)) {
            let size = &sizes[pods.demand];
            pods.count = pods.count.saturating_sub(size.times_in(&host.room));
            let times = size.iter().zip(host.room.iter()).map(|(&need, &room)| room as f64 / need as f64);
            best_fill =
                best_fill.max(times.fold(f64::INFINITY, f64::min) * board.value(Pods { count: 1, ..*pods }));
        }
        hostable += best_fill;
        if hostable >= whole && homeless.iter().all(|pods| pods.count == 0) {
            break;
        }
    }
    homeless.into_iter().map(|pods| board.value(pods)).sum::<f64>().max(whole - hostable)
}

struct AveragePod {
    size: Vec<f64>,
    value: f64,
}

impl AveragePod {
    fn of(board: &Board, members: &[&Prospect]) -> Self {
        let problem = board.problem();
        let (mut total, mut value, mut count) = (problem.axes.zero(), 0.0, 0.0);
        for &pods in members.iter().flat_map(|member| &member.pods) {
            total.add(&problem.sizes[pods.demand], pods.count);
            value += board.value(pods);
            count += f64::from(pods.count);
        }
        let count = f64::max(count, 1.0);
        Self { size: total.iter().map(|&amount| amount as f64 / count).collect(), value: value / count }
    }

    /// A resource that the host lacks altogether is for the pods of other hosts.
    fn worth_of_room(&self, host: &Host) -> f64 {
        let axes = self.size.iter().zip(host.room.iter().zip(host.whole.iter()));
        let used = axes.filter(|&(&need, (_, &whole))| need > 0.0 && whole > 0);
        let pods = used.map(|(need, (&room, _))| room as f64 / need).reduce(f64::min).unwrap_or(0.0);
        pods * self.value
    }
}
