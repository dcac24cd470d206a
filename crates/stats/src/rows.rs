//! A result in the long form that pivot tables and data frames take.

use heli_task::{Epsilon, Time};
use serde::Serialize;

use crate::result::{Amount, Entry, Figure, Gap, RoundResult};

/// One line of a result as CSV.
#[derive(Default, Serialize)]
pub struct ResultRow<'a> {
    task: &'a str,
    round: &'a str,
    starts_at: Option<Time>,
    participants: Option<u64>,
    dropouts: Option<u64>,
    weight: Option<u64>,
    epsilon: Option<Epsilon>,
    metric: String,
    group: Option<String>,
    group_2: Option<String>,
    group_3: Option<String>,
    field: &'a str,
    label: Option<String>,
    value: Option<Amount>,
    noise_stddev: Option<f64>,
    low: Option<f64>,
    high: Option<f64>,
    undefined: Option<String>,
}

impl RoundResult {
    /// Makes a row for each figure, and for each gap. Every name that the task's author chose goes
    /// through `escape`.
    pub fn rows(&self, escape: fn(&str) -> String) -> impl Iterator<Item = ResultRow<'_>> {
        let metrics = self.metrics.iter().flat_map(|(metric, statistic)| {
            statistic.entries().into_iter().map(|entry| (metric.as_str(), entry))
        });
        let vector = self.vector.iter().flat_map(|vector| {
            let mean = vector.mean_figures().map(|figure| ("mean", figure));
            let exact =
                |sum: &u64| Figure::Known { amount: Amount::Whole((*sum).into()), noise: None };
            let sum = vector.sum.iter().flatten().map(move |sum| ("sum", exact(sum)));
            mean.enumerate().chain(sum.enumerate()).map(|(index, (field, figure))| {
                (
                    "vector",
                    Entry { groups: Vec::new(), field, label: Some(index.to_string()), figure },
                )
            })
        });
        let figures =
            metrics.chain(vector).map(move |(metric, Entry { groups, field, label, figure })| {
                let [group, group_2, group_3] =
                    [0, 1, 2].map(|depth| groups.get(depth).copied().map(escape));
                let [low, high] = [0, 1].map(|end| {
                    figure.noise().map(|noise| noise.interval[end]).filter(|end| end.is_finite())
                });
                ResultRow {
                    task: self.task.as_str(),
                    round: self.round.as_str(),
                    starts_at: self.starts_at,
                    participants: Some(self.participants),
                    dropouts: Some(self.dropouts),
                    weight: self.weight,
                    epsilon: self.epsilon,
                    metric: escape(metric),
                    group,
                    group_2,
                    group_3,
                    field,
                    label: label.as_deref().map(escape),
                    value: figure.amount(),
                    noise_stddev: figure.noise().map(|noise| noise.stddev),
                    low,
                    high,
                    undefined: figure.why_undefined().map(String::from),
                }
            });
        let before = self.gaps_before.iter().map(move |gap| self.gap_row(gap, escape));
        let after = self.gaps_after.iter().map(move |gap| self.gap_row(gap, escape));
        before.chain(self.remark_rows()).chain(figures).chain(after)
    }

    /// A row for each of `version`, `late_participants`, `epsilon_rounds` and a roll-up's `rounds` that it has.
    fn remark_rows(&self) -> impl Iterator<Item = ResultRow<'_>> {
        let remarks = [
            ("version", self.version.map(u64::from)),
            ("late_participants", self.late_participants),
            ("epsilon_rounds", self.epsilon_rounds.map(u64::from)),
            ("rounds", self.rolled_up.as_ref().map(|rolled_up| rolled_up.rounds)),
        ];
        remarks.into_iter().filter_map(|(field, value)| {
            Some(ResultRow {
                task: self.task.as_str(),
                round: self.round.as_str(),
                starts_at: self.starts_at,
                field,
                value: Some(Amount::Whole(value?.into())),
                ..ResultRow::default()
            })
        })
    }

    fn gap_row<'a>(&'a self, gap: &'a Gap, escape: fn(&str) -> String) -> ResultRow<'a> {
        ResultRow {
            task: self.task.as_str(),
            round: &gap.round,
            starts_at: gap.starts_at,
            field: "state",
            label: Some(gap.state.clone()),
            undefined: Some(escape(&gap.reason)),
            ..ResultRow::default()
        }
    }
}
