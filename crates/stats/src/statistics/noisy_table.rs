//! The test of independence for a table in which every cell has noise.
//!
//! Under independence a cell expects `row scale * column scale` clients, and its variance is that
//! number, from sampling, plus the variance of its noise. The statistic is the least sum of
//! `(count - expected)^2 / variance` over all scales.

use super::contingency::{Row, TOO_SMALL, Test};
use super::estimate::Estimate;
use super::totals::{Defined, Totals};

/// Row scales and column scales are nearly independent, so the fit settles within a few of these.
const SWEEPS: usize = 25;

/// How many standard deviations of noise a column's sum must be above zero for it to stand out.
/// That sum shares its noise with the cells, so chance must all but never get it there.
const STANDS_OUT: f64 = 5.0;

/// A smaller group says next to nothing, and one unit of noise in it would pass for an effect.
const SMALLEST_ROW: f64 = 5.0;

/// The least variance of a cell, so that an empty one with next to no noise divides by no zero.
const LEAST_NOISE: f64 = 0.01;

impl Totals<'_> {
    pub(super) fn noisy_test(&self, table: &[Row]) -> Defined<Test> {
        // Rows are chosen by their own totals. Choosing them by their cells would keep just those
        // empty rows whose noise is large, and that noise would pass for a dependence.
        let is_large = |row: &&Row| self.is_positive(&row.size) && row.size.value >= SMALLEST_ROW;
        let rows = Vec::from_iter(table.iter().filter(is_large));
        if rows.len() < 2 {
            return Err("too few groups are large enough to tell from the noise");
        }
        let columns = self.columns_to_test(&rows)?;
        let mut cells = Vec::new();
        for (row, Row { cells: counts, .. }) in rows.iter().enumerate() {
            for (column, count) in columns.iter().map(|column| &counts[*column]).enumerate() {
                let noise = self.stddev(count).powi(2).max(LEAST_NOISE);
                cells.push(Cell { lines: [row, column], count: count.value, noise });
            }
        }

        let sizes = Vec::from_iter(rows.iter().map(|row| row.size.value));
        let mut fit = Fit { scales: [sizes.clone(), vec![0.0; columns.len()]], sizes };
        for _ in 0..SWEEPS {
            fit.rescale(COLUMNS, &cells);
            fit.rescale(ROWS, &cells);
        }
        let squared_residual =
            |cell: &Cell| (cell.count - fit.expected(cell)).powi(2) / fit.variance(cell);
        let statistic: f64 = cells.iter().map(squared_residual).sum();
        if !statistic.is_finite() {
            return Err(TOO_SMALL);
        }

        // Laplace noise and small counts have heavier tails than the normal distribution, by their
        // fourth cumulants. Each cell passes its share of the freedom on to the statistic.
        let freedom = (rows.len() - 1) * (columns.len() - 1);
        let excess_kurtosis = |cell: &Cell| {
            let of_laplace = |samples| 3.0 * cell.noise.powi(2) / f64::from(samples) + cell.noise;
            let of_noise = self.laplace_samples().map_or(0.0, of_laplace);
            (of_noise + fit.sampling_variance(cell)) / fit.variance(cell).powi(2)
        };
        let share = freedom as f64 / cells.len() as f64;
        let variance =
            2.0 * freedom as f64 + share * cells.iter().map(excess_kurtosis).sum::<f64>();
        Ok(Test { statistic, freedom, variance })
    }

    /// The columns that stand out, or all of them if fewer than two do.
    ///
    /// A column of noise alone leaves the test valid, but makes it less likely to find an effect.
    fn columns_to_test(&self, rows: &[&Row]) -> Defined<Vec<usize>> {
        let all = Vec::from_iter(0..rows[0].cells.len());
        let stands_out = |column: &usize| {
            let sum: Estimate = rows.iter().map(|row| row.cells[*column].clone()).sum();
            sum.value > STANDS_OUT * self.stddev(&sum)
        };
        let large = Vec::from_iter(all.iter().copied().filter(stands_out));
        match large.len() {
            0 => Err("no bucket is large enough to tell from the noise"),
            1 => Ok(all),
            _ => Ok(large),
        }
    }
}

const ROWS: usize = 0;
const COLUMNS: usize = 1;

struct Cell {
    /// Its row and its column.
    lines: [usize; 2],
    count: f64,
    /// The variance of its noise.
    noise: f64,
}

struct Fit {
    /// The scale of each row, and of each column.
    scales: [Vec<f64>; 2],
    /// Each row's own total.
    sizes: Vec<f64>,
}

impl Fit {
    fn expected(&self, cell: &Cell) -> f64 {
        self.scales[ROWS][cell.lines[ROWS]] * self.scales[COLUMNS][cell.lines[COLUMNS]]
    }

    /// The variance of a cell's count without noise. A small row's fitted scale falls just when its
    /// cells are unusual, so the row's own total sets a floor.
    fn sampling_variance(&self, cell: &Cell) -> f64 {
        let by_size = self.sizes[cell.lines[ROWS]] * self.scales[COLUMNS][cell.lines[COLUMNS]];
        self.expected(cell).max(by_size).max(0.0)
    }

    fn variance(&self, cell: &Cell) -> f64 {
        self.sampling_variance(cell) + cell.noise
    }

    /// Fits the scales of one direction to those of the other, by weighted least squares.
    fn rescale(&mut self, direction: usize, cells: &[Cell]) {
        let across = 1 - direction;
        let mut sums = vec![(0.0, 0.0); self.scales[direction].len()];
        for cell in cells {
            let other_scale = self.scales[across][cell.lines[across]];
            let (along, norm) = &mut sums[cell.lines[direction]];
            *along += other_scale * cell.count / self.variance(cell);
            *norm += other_scale * other_scale / self.variance(cell);
        }
        self.scales[direction] = sums.into_iter().map(|(along, norm)| along / norm).collect();
    }
}
