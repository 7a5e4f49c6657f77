//! Quick guesses that treat pods as a liquid. They choose what to try; only a trial decides.

use itertools::Itertools;
use tenon_model::Motive;

use super::board::Board;
use super::hurdle::Hurdle;
use super::neighbourhood::Neighbourhood;
use super::prospect::Prospect;
use crate::hosts::Host;

/// What new nodes cost, over the value of the pods that are packed on them.
const PACKING_LOSS: f64 = 1.03;

/// How much of an average pod's room stays unused on a node that is as full as kube-scheduler gets it.
const UNUSABLE_PODS: f64 = 0.5;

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
        let room = value(board, prospect) + spare(prospect.id());
        let loyalty = if prospect.candidate.is_next { LOYALTY } else { 1.0 };
        (prospect, room, (prospect.price - hurdle.of(&[prospect])) / room.max(f64::MIN_POSITIVE), loyalty)
    };
    let rated = neighbourhood.members.iter().filter(may_go).map(rate);
    let rated = rated.sorted_by(|a, b| (b.2 * b.3).total_cmp(&(a.2 * a.3))).collect_vec();

    let mut left: f64 = neighbourhood.receivers.iter().map(|&node| spare(node)).sum();
    let goes = |&&(_, room, price_of_room, _): &&(&Prospect, f64, f64, f64)| {
        left -= room;
        price_of_room > PACKING_LOSS || (left >= 0.0 && price_of_room > 0.0)
    };
    let expected = rated.iter().take_while(goes).count();
    (rated.into_iter().map(|(prospect, ..)| prospect).collect(), expected)
}

/// What the node's pods would cost on nodes that were bought for them.
pub fn value(board: &Board, prospect: &Prospect) -> f64 {
    prospect.pods.iter().map(|&pods| board.value(pods)).sum()
}

/// The least that new nodes for the pods that find no room on the receivers can cost.
pub fn least_replacement_price(board: &Board, prospect: &Prospect, receivers: &[usize]) -> f64 {
    let sizes = board.problem().sizes;
    let others = receivers.iter().filter(|&&node| node != prospect.id());
    let hosts = others.filter_map(|&node| board.host(node)).collect_vec();
    let homeless = |pods: &crate::Pods| {
        let mut left = pods.count;
        for host in hosts.iter().filter(|host| sizes[pods.demand].fits_in(&host.room)) {
            left = left.saturating_sub(sizes[pods.demand].times_in(&host.room));
            if left == 0 {
                break;
            }
        }
        board.value(crate::Pods { count: left, ..*pods })
    };
    prospect.pods.iter().map(homeless).sum()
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
        (pods - UNUSABLE_PODS).max(0.0) * self.value
    }
}
