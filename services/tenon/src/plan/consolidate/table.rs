//! The default output of `--consolidate`, for people.

use std::io::{self, Write};

use tenon_manifests::{LeftOut, PodGroup};

use super::pools::PoolTotals;
use super::report::{Machine, Move, Pace, Report, Stay};
use super::summary::{counted, grouped, percent};
use crate::output::{self, first_few, printable, write_legend, write_rows};
use crate::plan::table::{list, write_left_out};

const MAX_NODES_NAMED: usize = 10;
/// With these, the summary fits a screen of 30 lines.
const MAX_POOLS: usize = 8;
const MAX_CAUSES: usize = 4;

impl Report {
    /// Every move, every node that stays, and the pace that the budgets set.
    pub fn write_moves(&self, out: &mut impl Write) -> io::Result<()> {
        let header =
            ["MOVE", "SAVES $/HOUR", "NODE", "TYPE", "ZONE", "CAPACITY", "$/HOUR", "PODS", "WORKLOADS"];
        write_rows(header, (1..).zip(&self.moves).flat_map(|(number, each)| move_rows(number, each)), out)?;
        write_rows(["STAYS", "TYPE", "$/HOUR", "WHY"], self.stays.iter().map(stay_row), out)?;
        write_rows(["POOL", "REASON", "NODES", "WAVES", "PACE"], self.pacing.iter().map(pace_row), out)?;

        let mut lines = [vec![self.headline()], self.extent()].concat();
        if !self.first_wave.is_empty() {
            let first = first_few(MAX_NODES_NAMED, self.first_wave.iter());
            lines.push(format!("Within the budgets, these would go first: {first}."));
        }
        write_lines(lines, out)
    }

    pub fn write_summary(&self, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "{}\n", self.headline())?;
        let mut pools = self.first_pools(MAX_POOLS);
        if pools.len() > 1 {
            pools.push(self.total());
        }
        let header = ["POOL", "NODES", "CPU REQUESTED", "EVICTIONS", "COSTS $/MONTH", "SAVES $/MONTH"];
        write_rows(header, pools.iter().map(|pool| self.pool_row(pool)), out)?;

        let mut causes = self.stays_by_cause();
        if causes.len() > MAX_CAUSES {
            let others = causes.drain(MAX_CAUSES - 1..).map(|(_, nodes)| nodes).sum();
            causes.push(("of other reasons", others));
        }
        let rows = causes.into_iter().map(|(cause, nodes)| [grouped(nodes as u64), cause.to_owned()]);
        write_rows(["NODES", "STAY BECAUSE"], rows, out)?;
        write_lines(self.extent(), out)?;
        writeln!(out, "Add --moves to see each node, or -o html for a page to share.")
    }

    /// What the figures lack. It follows either of the outputs above.
    pub fn write_caveats(&self, left_out: &[LeftOut], out: &mut impl Write) -> io::Result<()> {
        write_legend(self.price_estimated, out)?;
        write_left_out(left_out, out)?;
        let lines = self.missing_prices();
        if !lines.is_empty() {
            writeln!(out)?;
        }
        write_lines(lines, out)
    }

    /// Which prices are not known, and how to get them.
    pub fn missing_prices(&self) -> Vec<String> {
        let mut lines = self.price_gaps();
        if !lines.is_empty() {
            lines.push(format!(
                "For your own prices, give --catalog the file from `{}`.",
                self.export_command()
            ));
        }
        lines
    }

    fn pool_row(&self, pool: &PoolTotals) -> [String; 6] {
        let (before, after) = (&pool.before, &pool.after);
        let price = match (pool.known_price(), pool.unpriced_nodes) {
            (Some(price), 1..) => {
                format!("{} for {}", self.monthly(price), counted(pool.priced_nodes(), "node"))
            }
            (price, _) => self.monthly_if_known(price),
        };
        [
            pool.node_pool.clone(),
            format!("{} → {}", grouped(before.nodes.into()), grouped(after.nodes.into())),
            format!("{:>4} → {:>4}", percent(before.cpu_share()), percent(after.cpu_share())),
            grouped(pool.evictions.into()),
            price,
            self.monthly_if_known(pool.known_saving()),
        ]
    }
}

fn write_lines(lines: Vec<String>, out: &mut impl Write) -> io::Result<()> {
    lines.iter().try_for_each(|line| writeln!(out, "{}", printable(line)))
}

fn move_rows(number: usize, each: &Move) -> Vec<[String; 9]> {
    let row = |node: String, machine: &Machine, pods: usize, workloads: String| {
        let [kind, zone, capacity] =
            [&machine.instance_type, &machine.zone, &machine.capacity_type].map(or_dash);
        let cost = price(machine.price_per_hour, machine.price_estimated);
        [String::new(), String::new(), node, kind, zone, capacity, cost, pods.to_string(), workloads]
    };
    let leaving = each.nodes.iter().map(|node| {
        let workloads: Vec<_> = node.workloads.iter().map(|name| PodGroup::one(name.as_str())).collect();
        row(format!("- {}", node.name), &node.machine, node.pods.len(), list(&workloads))
    });
    let new = each.replacements.iter().map(|node| {
        row(format!("+ new in {}", node.node_pool), &node.machine, node.pod_count as usize, String::new())
    });
    let mut rows: Vec<_> = leaving.chain(new).collect();
    if let Some([title, saving, ..]) = rows.first_mut() {
        let is_estimate = each.nodes.iter().any(|node| node.machine.price_estimated)
            || each.replacements.iter().any(|node| node.machine.price_estimated);
        (*title, *saving) = (format!("{number} {}", each.reason), price(each.saving_per_hour, is_estimate));
    }
    rows
}

fn stay_row(Stay { node, machine, reason, .. }: &Stay) -> [String; 4] {
    let price = price(machine.price_per_hour, machine.price_estimated);
    [node.clone(), or_dash(&machine.instance_type), price, reason.clone()]
}

fn pace_row(pace: &Pace) -> [String; 5] {
    let mut words = pace.limited_by.clone().unwrap_or_else(|| "no budget applies".to_owned());
    if pace.oversized_moves > 0 {
        let moves = counted(pace.oversized_moves, "move");
        words += &format!("; that is too few for {moves}, and smaller ones may save less");
    }
    let waves = pace.waves.map_or_else(|| "held".to_owned(), |waves| waves.to_string());
    [pace.node_pool.clone(), pace.reason.to_owned(), pace.nodes.to_string(), waves, words]
}

fn or_dash(text: &Option<String>) -> String {
    text.as_deref().unwrap_or("-").to_owned()
}

fn price(per_hour: Option<f64>, is_estimate: bool) -> String {
    or_dash(&per_hour.map(|price| output::price(price, is_estimate)))
}
