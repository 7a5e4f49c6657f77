//! The linear programme over patterns: hold every pod at the least cost. It uses the revised simplex method.

use super::Pattern;

const TOLERANCE: f64 = 1e-9;

/// Far more than a solution takes. It only bounds a cycle of degenerate pivots.
const MAX_PIVOTS_PER_ROW: usize = 50;

pub(super) struct Programme {
    /// By row: the pattern that is bought. `None` stands for places beyond the pods of some kind.
    basis: Vec<Option<Pattern>>,
    /// By row: how much of that.
    amounts: Vec<f64>,
    /// The inverse of the basis, row by row.
    inverse: Vec<Vec<f64>>,
    /// By row: what one more pod of that kind would cost.
    prices: Vec<f64>,
    pivots_left: usize,
}

impl Programme {
    /// Starts with each kind on nodes of its own. `None` if a kind with pods is in no pattern.
    pub fn new(patterns: &[Pattern], pods: &[u32]) -> Option<Self> {
        let rows = pods.len();
        let mut programme = Self {
            basis: vec![None; rows],
            amounts: vec![0.0; rows],
            inverse: vec![vec![0.0; rows]; rows],
            prices: vec![0.0; rows],
            pivots_left: MAX_PIVOTS_PER_ROW * rows,
        };
        for Pattern { choice, pods: held } in patterns {
            for &(row, count) in held {
                let price = choice.cost / f64::from(count);
                if programme.basis[row].is_none() || price < programme.prices[row] {
                    programme.basis[row] = Some(Pattern { choice: choice.clone(), pods: vec![(row, count)] });
                    programme.amounts[row] = f64::from(pods[row]) / f64::from(count);
                    programme.inverse[row][row] = 1.0 / f64::from(count);
                    programme.prices[row] = price;
                }
            }
        }
        programme
            .basis
            .iter()
            .zip(pods)
            .all(|(pattern, &pods)| pattern.is_some() || pods == 0)
            .then_some(programme)
    }

    pub fn prices(&self) -> &[f64] {
        &self.prices
    }

    /// The patterns, each with its number of nodes.
    pub fn bought(self) -> Vec<(Pattern, f64)> {
        let all = self.basis.into_iter().zip(self.amounts);
        all.filter_map(|(pattern, nodes)| Some((pattern?, nodes)))
            .filter(|&(_, nodes)| nodes > TOLERANCE)
            .collect()
    }

    /// Buys other patterns for as long as one is worth more than it costs. Returns whether it got to the end of that.
    pub fn improve(&mut self, patterns: &[Pattern]) -> bool {
        while self.pivots_left > 0 {
            self.pivots_left -= 1;
            let gains = patterns.iter().map(|it| (it, it.value(&self.prices) / it.choice.cost - 1.0));
            let has_entered = if let Some(row) = self.prices.iter().position(|&price| price < -TOLERANCE) {
                self.enter(None, &[(row, -1.0)], -self.prices[row])
            } else if let Some((best, gain)) =
                gains.max_by(|a, b| a.1.total_cmp(&b.1)).filter(|it| it.1 > TOLERANCE)
            {
                let column: Vec<_> = best.pods.iter().map(|&(row, count)| (row, f64::from(count))).collect();
                self.enter(Some(best.clone()), &column, gain * best.choice.cost)
            } else {
                return true;
            };
            if !has_entered {
                break;
            }
        }
        false
    }

    /// Brings a column into the basis, each unit of which saves `gain`. It fails only through rounding errors.
    fn enter(&mut self, pattern: Option<Pattern>, column: &[(usize, f64)], gain: f64) -> bool {
        let slope = |inverse: &Vec<f64>| column.iter().map(|&(row, count)| inverse[row] * count).sum();
        let slopes: Vec<f64> = self.inverse.iter().map(slope).collect();
        let falling = (0..slopes.len()).filter(|&row| slopes[row] > TOLERANCE);
        let steps = falling.map(|row| (row, self.amounts[row].max(0.0) / slopes[row]));
        let Some((leaving, step)) = steps.min_by(|a, b| a.1.total_cmp(&b.1)) else { return false };

        let scaled: Vec<f64> = self.inverse[leaving].iter().map(|cell| cell / slopes[leaving]).collect();
        let subtract = |cells: &mut [f64], factor: f64| {
            cells.iter_mut().zip(&scaled).for_each(|(cell, scaled)| *cell -= factor * scaled);
        };
        for (row, &slope) in slopes.iter().enumerate().filter(|&(_, &slope)| slope != 0.0) {
            subtract(&mut self.inverse[row], slope);
            self.amounts[row] -= slope * step;
        }
        subtract(&mut self.prices, gain);
        (self.basis[leaving], self.amounts[leaving], self.inverse[leaving]) = (pattern, step, scaled);
        true
    }
}
