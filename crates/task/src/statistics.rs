use indexmap::IndexMap;
use serde::Serialize;
use thiserror::Error;

use crate::metric::Metric;
use crate::{Definition, Name};

/// What a round reveals. Its JSON form is part of Heli's public surface.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RoundResult {
    pub task: Name,
    pub round: Name,
    pub participants: u64,
    pub dropouts: u64,
    pub metrics: IndexMap<String, Statistic>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Statistic {
    Count { count: u64, rate: f64 },
    Counts { counts: IndexMap<String, u64> },
    Number { sum: i128, mean: f64 },
}

impl Definition {
    /// Turns the totals of the circuit's outputs into a statistic for each metric.
    pub fn statistics(
        &self,
        totals: &[u64],
        participants: u64,
    ) -> Result<IndexMap<String, Statistic>, WrongTotals> {
        if participants == 0 || totals.len() != self.circuit().output_maxima().count() {
            return Err(WrongTotals);
        }
        let mut totals = totals.iter().copied();
        let mut statistic = |metric: &Metric| match metric {
            Metric::Count { .. } => totals
                .next()
                .map(|count| Statistic::Count { count, rate: count as f64 / participants as f64 }),
            Metric::Flags { flags: labels, .. } | Metric::Histogram { categories: labels, .. } => {
                Some(Statistic::Counts {
                    counts: labels.iter().cloned().zip(&mut totals).collect(),
                })
            }
            Metric::Number { min, .. } => totals.next().map(|above_min| {
                let sum = i128::from(above_min) + i128::from(*min) * i128::from(participants);
                Statistic::Number { sum, mean: sum as f64 / participants as f64 }
            }),
        };
        (self.metrics().iter())
            .map(|metric| Ok((metric.name().to_owned(), statistic(metric).ok_or(WrongTotals)?)))
            .collect()
    }
}

#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
#[error("the totals do not belong to this task")]
pub struct WrongTotals;
