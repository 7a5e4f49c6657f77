//! Assigns and packs, and tries again where that leaves pods out.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::Pods;
use crate::assign::assign;
use crate::order::{Shortfall, precedence};
use crate::pack::{pack, search};
use crate::problem::Problem;
use crate::progress::{Progress, Request};

/// After this many trims of a wave, each further one at least halves what it trims, which bounds the work.
const GENTLE_TRIMS: usize = 6;

/// Bounds the work where pods keep making room for each other. The rest waits for the next plan.
const MAX_RETRIES: usize = 16;

/// Packs all pods together, which is cheapest, unless that leaves some out: then one precedence at a time.
pub fn serve<'a>(problem: &mut Problem<'a>, start: &Progress<'a>, requests: &[Request<'a>]) -> Progress<'a> {
    let demands = &problem.snapshot.demands;
    let waves = requests.iter().cloned().into_group_map_by(|request| precedence(&demands[request.demand]));
    if waves.len() > 1 {
        let together = Trial::relaxing(problem, start, &mut requests.to_vec());
        if together.unpacked.is_empty() {
            return retry(problem, together.progress, requests);
        }
    }
    let waves = waves.into_iter().sorted_by_key(|(precedence, _)| *precedence);
    waves.fold(start.clone(), |progress, (_, wave)| {
        let progress = serve_wave(problem, &progress, wave);
        retry(problem, progress, requests)
    })
}

/// Like [`serve`], and for a few pods it also tries every other plan. That is too slow for the trials of moves.
pub fn serve_thoroughly<'a>(
    problem: &mut Problem<'a>,
    start: &Progress<'a>,
    requests: &[Request<'a>],
) -> Progress<'a> {
    let packed = serve(problem, start, requests);
    match search(problem, start, requests, &packed) {
        Some(better) => retry(problem, better, requests),
        None => packed,
    }
}

/// Offers whatever is still to be had to the pods that were left out, until none of them takes it.
///
/// A pod may have been sent to a domain that a limit then closed, or served before the pod that it follows.
fn retry<'a>(
    problem: &mut Problem<'a>,
    mut progress: Progress<'a>,
    requests: &[Request<'a>],
) -> Progress<'a> {
    for _ in 0..MAX_RETRIES {
        if progress.unserved.is_empty() {
            break;
        }
        let unserved = std::mem::take(&mut progress.unserved);
        let again =
            requests.iter().filter_map(|request| Some(request.resigned(*unserved.get(&request.demand)?)));
        progress = serve_wave(problem, &progress, again.collect());
        if progress.unserved == unserved {
            break;
        }
    }
    progress
}

/// Domains are assigned before nodes are packed. If a limit then refuses some pods, the others' spreads and
/// affinities may rest on them, so the wave is run again with less to place.
fn serve_wave<'a>(
    problem: &mut Problem<'a>,
    start: &Progress<'a>,
    mut requests: Vec<Request<'a>>,
) -> Progress<'a> {
    let mut trimmed = Vec::new();
    let mut trims = 0;
    loop {
        let Trial { mut progress, unpacked } = Trial::relaxing(problem, start, &mut requests);
        let already_trimmed = trimmed.len();
        for request in requests.iter_mut().filter(|request| request.stance.wide_roles().next().is_some()) {
            let Some(&count) = unpacked.get(&request.demand) else { continue };
            let count = if trims < GENTLE_TRIMS { count } else { count.max(request.count.div_ceil(2)) };
            request.count -= count;
            trimmed.push((request.demand, count));
        }
        if trimmed.len() == already_trimmed {
            trimmed.into_iter().chain(unpacked).for_each(|(demand, count)| progress.leave_out(demand, count));
            return progress;
        }
        trims += 1;
    }
}

struct Trial<'a> {
    progress: Progress<'a>,
    /// By demand: how many pods had their domains and got no node.
    unpacked: BTreeMap<usize, u32>,
}

impl<'a> Trial<'a> {
    /// The first trial in which no pod goes without a node for the sake of a preference.
    fn relaxing(problem: &mut Problem<'a>, start: &Progress<'a>, requests: &mut [Request<'a>]) -> Self {
        loop {
            let trial = Self::run(problem, start, requests);
            let mut relaxed = false;
            for request in requests.iter_mut().filter(|request| trial.unpacked.contains_key(&request.demand))
            {
                relaxed |= request.stance.relax();
            }
            if !relaxed {
                return trial.or_without_preferences(problem, start, requests);
            }
        }
    }

    /// The preferences of some pods may use up a limit that others need.
    fn or_without_preferences(
        self,
        problem: &mut Problem<'a>,
        start: &Progress<'a>,
        requests: &mut [Request<'a>],
    ) -> Self {
        let has_preferences = |request: &Request| request.stance.priced_preferences().next().is_some();
        if self.unpacked.is_empty() || !start.ledger.has_limits() || !requests.iter().any(has_preferences) {
            return self;
        }
        let plain = |request: &Request<'a>| Request { stance: request.stance.with_only(None), ..*request };
        let plain = requests.iter().map(plain).collect_vec();
        let other = Self::run(problem, start, &plain);
        if other.shortfall(problem) >= self.shortfall(problem) {
            return self;
        }
        requests.clone_from_slice(&plain);
        other
    }

    fn shortfall(&self, problem: &Problem) -> Shortfall {
        let left_out = self.unpacked.iter().chain(&self.progress.unserved);
        Shortfall::of(problem.snapshot, left_out.map(|(&demand, &count)| Pods { demand, count }))
    }

    fn run(problem: &mut Problem<'a>, start: &Progress<'a>, requests: &[Request<'a>]) -> Self {
        let mut progress = start.clone();
        let items = assign(problem, &mut progress, requests.to_vec());
        let mut unpacked = BTreeMap::new();
        for item in pack(problem, &mut progress, items) {
            *unpacked.entry(item.pods.demand).or_default() += item.pods.count;
        }
        Self { progress, unpacked }
    }
}
