//! Splits a pool into parts that are searched on their own, so that the work for one node has a bound.

use std::cmp::Reverse;

use itertools::Itertools;
use tenon_model::labels;

use super::board::Board;
use super::prospect::Prospect;

/// Enough nodes for their room to even out. A smaller pool is searched whole.
const MEMBERS: usize = 128;

/// How many nodes of other pools, or of none, may take a neighbourhood's pods.
const OUTSIDERS: usize = 32;

/// How many of a pool's shapes decide whether an outsider is of any use to it.
const SAMPLE: usize = 16;

pub struct Neighbourhood<'s, 'a> {
    pub members: Vec<&'s Prospect<'a>>,
    /// The nodes that may take its pods: its members, and some outsiders.
    pub receivers: Vec<usize>,
}

/// The nodes that have room, emptiest first.
pub fn roomiest(board: &Board) -> Vec<usize> {
    let hosts = (0..board.problem().snapshot.nodes.len()).filter_map(|node| board.host(node));
    hosts.sorted_by_cached_key(|host| Reverse(host.emptiness().to_bits())).map(|host| host.node).collect()
}

/// Deals the pool's nodes out like cards, so that each neighbourhood has its share of every zone, and of full
/// and empty nodes.
pub fn deal<'s, 'a>(
    board: &Board,
    pool: &[&'s Prospect<'a>],
    roomiest: &[usize],
) -> Vec<Neighbourhood<'s, 'a>> {
    let count = pool.len().div_ceil(MEMBERS);
    let mut all =
        (0..count).map(|_| Neighbourhood { members: Vec::new(), receivers: Vec::new() }).collect_vec();
    let emptiness = |node: usize| board.host(node).map(|host| host.emptiness().to_bits());
    let by_kind =
        pool.iter().sorted_by_cached_key(|each| (each.node.label(labels::ZONE), emptiness(each.id())));
    for (prospect, turn) in by_kind.zip((0..count).cycle()) {
        all[turn].members.push(prospect);
        all[turn].receivers.push(prospect.id());
    }
    for (node, turn) in outsiders(board, pool, roomiest).take(count * OUTSIDERS).zip((0..count).cycle()) {
        all[turn].receivers.push(node);
    }
    all
}

fn outsiders(board: &Board, pool: &[&Prospect], roomiest: &[usize]) -> impl Iterator<Item = usize> {
    let nodes = &board.problem().snapshot.nodes;
    let mut is_member = vec![false; nodes.len()];
    pool.iter().for_each(|prospect| is_member[prospect.id()] = true);

    let wishes = |&demand: &usize| {
        let shape = &board.problem().snapshot.demands[demand].shape;
        (&shape.tolerations, &shape.node_terms, &shape.volume_terms)
    };
    let demands = pool.iter().flat_map(|prospect| prospect.pods.iter().take(SAMPLE)).map(|pods| pods.demand);
    let sample = demands.take(SAMPLE * MEMBERS).unique_by(wishes).take(SAMPLE).collect_vec();
    let is_of_use = move |&node: &usize| {
        !is_member[node] && sample.iter().any(|&demand| board.accepts(demand, &nodes[node]))
    };
    roomiest.iter().copied().filter(is_of_use)
}
