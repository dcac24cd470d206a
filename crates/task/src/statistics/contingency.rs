//! Pearson's test of independence, allowing for the noise in each cell.

use statrs::distribution::{ChiSquared, ContinuousCDF};

use super::Fields;
use super::estimate::Estimate;
use super::totals::{Defined, Totals};
use crate::{Amount, Field, Figure};

/// The two directions are nearly orthogonal, so the fit settles within a few of these.
const SWEEPS: usize = 25;

impl Totals<'_> {
    pub(super) fn test_of_independence(&self, table: &[Vec<Estimate>]) -> Fields {
        let amounts = self.chi_squared(table).map(|(statistic, freedom)| {
            let distribution =
                ChiSquared::new(freedom as f64).expect("the table is at least 2 by 2");
            let p_value = distribution.sf(statistic);
            [Amount::Real(statistic), Amount::Whole(freedom as i128), Amount::Real(p_value)]
        });
        let names = ["chi_squared", "degrees_of_freedom", "p_value"].into_iter().enumerate();
        let figure = |index: usize| {
            amounts.map_or_else(Figure::Undefined, |all| Figure::Known {
                amount: all[index],
                noise: None,
            })
        };
        names.map(|(index, name)| (name, Field::One(figure(index)))).collect()
    }

    /// The statistic and its degrees of freedom, without the rows and columns that are empty.
    fn chi_squared(&self, table: &[Vec<Estimate>]) -> Defined<(f64, usize)> {
        if self.plan.is_weighted {
            return Err("the test does not hold for weighted counts");
        }
        let rows =
            Vec::from_iter(table.iter().filter(|row| self.is_positive(&row.iter().cloned().sum())));
        let column_sum =
            |column: usize| rows.iter().map(|row| row[column].clone()).sum::<Estimate>();
        let columns = Vec::from_iter(
            (0..table[0].len()).filter(|column| self.is_positive(&column_sum(*column))),
        );

        let row_sums = Vec::from_iter(
            rows.iter().map(|row| columns.iter().map(|column| row[*column].value).sum::<f64>()),
        );
        let column_sums = Vec::from_iter(columns.iter().map(|column| column_sum(*column).value));
        if rows.len() < 2 || columns.len() < 2 || row_sums.iter().any(|sum| *sum <= 0.0) {
            return Err("the test needs two groups and two buckets that have participants");
        }
        let (total, mut cells) = (row_sums.iter().sum::<f64>(), Vec::new());
        for (row, counts) in rows.iter().enumerate() {
            for (column, count) in columns.iter().map(|column| &counts[*column]).enumerate() {
                let expected = row_sums[row] * column_sums[column] / total;
                let variance = expected + self.stddev(count).powi(2);
                cells.push(Cell {
                    lines: [row, column],
                    expected,
                    variance,
                    residual: count.value - expected,
                });
            }
        }
        // Without noise, the margins are the best fit already.
        for _ in (0..SWEEPS).filter(|_| !self.plan.noise.is_empty()) {
            refit(&mut cells, 0, rows.len());
            refit(&mut cells, 1, columns.len());
        }
        let statistic = cells.iter().map(|cell| cell.residual.powi(2) / cell.variance).sum();
        Ok((statistic, (rows.len() - 1) * (columns.len() - 1)))
    }
}

struct Cell {
    /// Its row and its column.
    lines: [usize; 2],
    expected: f64,
    /// From sampling and from noise.
    variance: f64,
    residual: f64,
}

/// Takes out of the residuals what a rescaling of each row, or each column, explains best.
fn refit(cells: &mut [Cell], direction: usize, lines: usize) {
    let mut fits = vec![(0.0, 0.0); lines];
    for cell in &*cells {
        let (along, norm) = &mut fits[cell.lines[direction]];
        *along += cell.residual * cell.expected / cell.variance;
        *norm += cell.expected * cell.expected / cell.variance;
    }
    for cell in cells {
        let (along, norm) = fits[cell.lines[direction]];
        cell.residual -= cell.expected * along / norm;
    }
}
