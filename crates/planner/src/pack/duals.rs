//! What a unit of each resource is worth, given what is left to pack and what the types cost.
//!
//! The linear programme buys fractions of nodes to cover the summed demand, and as many nodes as per-host
//! rules force. At its dual prices no node is worth more than it costs, so the difference is what a packed node wastes.

use smallvec::SmallVec;

use crate::amounts::Amounts;
use crate::limits::LimitPrices;
use crate::shortlist::Choice;

pub type Vector = SmallVec<[f64; 4]>;

/// A resource that the programme has to spare keeps this share of its lowest unit price. Packing then
/// still uses it up, and does not leave the pods that need it until it has become scarce.
const SPARE_RESOURCE_SHARE: f64 = 0.02;

const TOLERANCE: f64 = 1e-9;

/// Far more than so few columns take. It only bounds a cycle of degenerate pivots.
const MAX_PIVOTS: usize = 100;

#[derive(Debug, Clone, Default)]
pub struct Duals {
    pub unit_prices: Vector,
    /// What one more host is worth to the pods that must not share one.
    pub host_price: f64,
    /// How many nodes the programme buys.
    pub nodes: f64,
}

/// What the programme may buy.
pub struct Supply {
    pub cost: f64,
    /// The room that the pods could fill.
    pub room: Vector,
    /// What share of a host it counts as, for the pods that need many hosts.
    pub hosts: f64,
}

/// For each pair of axes, the most that any pod needs of the first for a unit of the second.
pub struct Proportions(Vec<Vector>);

impl Proportions {
    pub fn of<'s>(axes: usize, sizes: impl Iterator<Item = &'s Amounts>) -> Self {
        let mut most = vec![Vector::from_elem(0.0, axes); axes];
        for size in sizes {
            for (row, &first) in most.iter_mut().zip(size.iter()).filter(|&(_, &first)| first > 0) {
                for (ratio, &second) in row.iter_mut().zip(size.iter()) {
                    *ratio = ratio.max(first as f64 / second as f64);
                }
            }
        }
        Self(most)
    }

    pub fn supply(&self, choice: &Choice, limit_prices: &LimitPrices) -> Supply {
        Supply { cost: choice.cost_with(limit_prices), room: self.usable(&choice.room), hosts: 1.0 }
    }

    /// The part of `room` that these pods could fill before another axis runs out.
    fn usable(&self, room: &Amounts) -> Vector {
        let usable = |ratios: &Vector| {
            let bounds = ratios.iter().zip(room.iter()).filter(|(ratio, _)| ratio.is_finite());
            bounds.map(|(ratio, &other)| ratio * other as f64).fold(f64::INFINITY, f64::min)
        };
        self.0.iter().map(usable).collect()
    }
}

pub fn solve<'t>(supplies: impl Iterator<Item = &'t Supply>, demand: &[f64], hosts: f64) -> Duals {
    let mut rows = Vec::with_capacity(supplies.size_hint().1.unwrap_or(0));
    rows.extend(supplies);
    // Each column is scaled by its demand and each row by its cost, so that all numbers are near 1.
    let share = |supply: f64, demand: f64| if demand > 0.0 { (supply / demand).min(1.0) } else { 0.0 };
    let columns = demand.len() + 1;
    let mut cells = Vec::with_capacity((columns + 1) * rows.len());
    for (axis, &demand) in demand.iter().enumerate() {
        cells.extend(rows.iter().map(|supply| share(supply.room[axis], demand) / supply.cost));
    }
    cells.extend(rows.iter().map(|supply| share(supply.hosts, hosts) / supply.cost));
    cells.extend(std::iter::repeat_n(1.0, rows.len()));
    let tableau = Tableau { rows: rows.len(), columns, cells };
    let alone = tableau.column_bounds();
    let (worth, bought) = tableau.maximise(&alone);

    let unit_price = |axis: usize| match demand[axis] {
        amount if amount > 0.0 => worth[axis].max(alone[axis] * SPARE_RESOURCE_SHARE) / amount,
        _ => 0.0,
    };
    Duals {
        unit_prices: (0..demand.len()).map(unit_price).collect(),
        host_price: worth[demand.len()] / hosts.max(1.0),
        nodes: bought.into_iter().map(|(row, spent)| spent / rows[row].cost).sum(),
    }
}

/// The simplex method for: maximise the sum of `y >= 0`, where each row times `y` is at most 1.
struct Tableau {
    rows: usize,
    columns: usize,
    /// Column by column, since there are many rows and few columns. The right-hand sides are one more column.
    cells: Vec<f64>,
}

impl Tableau {
    fn column(&self, column: usize) -> &[f64] {
        &self.cells[column * self.rows..][..self.rows]
    }

    /// How far each variable can go by itself, and 0 for one that nothing bounds.
    fn column_bounds(&self) -> Vector {
        let steepest = |column: usize| self.column(column).iter().copied().fold(0.0, f64::max);
        (0..self.columns).map(steepest).map(|slope| if slope > 0.0 { 1.0 / slope } else { 0.0 }).collect()
    }

    /// The best `y`, and the multipliers of the rows that bind.
    fn maximise(mut self, column_bounds: &[f64]) -> (Vector, Vec<(usize, f64)>) {
        let columns = self.columns;
        // Variables are numbered first, and the rows' slacks after them.
        let mut outside: Vec<usize> = (0..columns).collect();
        let mut basis: Vec<usize> = (columns..columns + self.rows).collect();
        let mut gains: Vector = column_bounds.iter().map(|&bound| f64::from(bound > 0.0)).collect();

        for _ in 0..MAX_PIVOTS {
            let rising = (0..columns).filter(|&column| gains[column] > TOLERANCE);
            let Some(column) = rising.max_by(|&a, &b| gains[a].total_cmp(&gains[b])) else { break };
            let Some(row) = self.first_to_bind(column) else { break };
            self.pivot(row, column, &mut gains);
            std::mem::swap(&mut basis[row], &mut outside[column]);
        }

        let mut values = Vector::from_elem(0.0, columns);
        for (value, &variable) in self.column(columns).iter().zip(&basis).filter(|&(_, &it)| it < columns) {
            values[variable] = value.max(0.0);
        }
        let slacks = outside.iter().zip(&gains).filter(|&(&variable, _)| variable >= columns);
        (values, slacks.map(|(variable, gain)| (variable - columns, -gain)).collect())
    }

    /// The row that stops this column's variable from rising any further.
    fn first_to_bind(&self, column: usize) -> Option<usize> {
        let (mut first, mut least) = (None, f64::INFINITY);
        for (row, (&slope, slack)) in self.column(column).iter().zip(self.column(self.columns)).enumerate() {
            if slope > TOLERANCE && slack / slope < least {
                (first, least) = (Some(row), slack / slope);
            }
        }
        first
    }

    fn pivot(&mut self, row: usize, column: usize, gains: &mut [f64]) {
        let factors = self.column(column).to_vec();
        let (pivot, gain) = (factors[row], std::mem::take(&mut gains[column]));
        for (index, cells) in self.cells.chunks_exact_mut(self.rows).enumerate() {
            if index == column {
                cells.fill(0.0);
                cells[row] = 1.0;
            }
            let scaled = cells[row] / pivot;
            cells.iter_mut().zip(&factors).for_each(|(cell, factor)| *cell -= factor * scaled);
            cells[row] = scaled;
            if let Some(other) = gains.get_mut(index) {
                *other -= gain * scaled;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn supply(cost: f64, room: &[f64]) -> Supply {
        Supply { cost, room: room.into(), hosts: 1.0 }
    }

    fn assert_near(actual: f64, expected: f64) {
        assert!((actual - expected).abs() < 1e-6, "{actual} is not {expected}");
    }

    #[test]
    fn a_mix_of_two_types_prices_both_resources() {
        let types = [supply(12.0, &[4.0, 8.0]), supply(16.0, &[4.0, 16.0]), supply(30.0, &[4.0, 32.0])];
        let duals = solve(types.iter(), &[400.0, 1200.0], 0.0);
        assert_near(duals.unit_prices[0], 2.0);
        assert_near(duals.unit_prices[1], 0.5);
        assert_near(duals.nodes, 100.0);
    }

    #[test]
    fn pods_that_need_many_hosts_put_a_price_on_a_host() {
        let duals = solve([supply(2.0, &[1.0]), supply(11.0, &[10.0])].iter(), &[100.0], 55.0);
        assert_near(duals.host_price, 1.0);
        assert_near(duals.nodes, 55.0);
    }

    #[test]
    fn room_that_no_pod_could_fill_is_not_usable() {
        let size: Amounts = [1, 2, 0].into_iter().collect();
        let room = Proportions::of(3, [&size].into_iter()).usable(&[4, 32, 9].into_iter().collect());
        assert_eq!(room.as_slice(), [4.0, 8.0, 0.0]);
    }
}
