//! What a round reveals. Its JSON form is part of Heli's public surface.

use heli_metrics::model::{CLEARLY, MARGIN_IN_STDDEVS};
use heli_task::{Delta, Epsilon, Name, Time};
use heli_vector::Totals;
use indexmap::IndexMap;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

/// The statistics of one published round, or of several that are rolled up.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RoundResult {
    /// The task's name.
    pub task: Name,
    /// The version of the task that the round is of, unless that is the first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<u16>,
    /// The round's name.
    pub round: Name,
    /// The round's start, if the task has a period.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub starts_at: Option<Time>,
    /// How many identities took part.
    pub participants: u64,
    /// How many of those came late, if the round's late part has been merged in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub late_participants: Option<u64>,
    /// How many identities on the roster did not.
    pub dropouts: u64,
    /// The participants' total weight, if the task has weights.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weight: Option<u64>,
    /// The privacy that the round spent, unless its totals are exact.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub epsilon: Option<Epsilon>,
    /// The delta that goes with `epsilon`, if the noise is Gaussian.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delta: Option<Delta>,
    /// For a vector, how many rounds `epsilon` and `delta` cover together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub epsilon_rounds: Option<u32>,
    /// Which rounds it adds up, if it is a roll-up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rolled_up: Option<RolledUp>,
    /// The statistics of each metric, by its name.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub metrics: IndexMap<String, Statistic>,
    /// The mean and the sum, if the task has a vector.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vector: Option<VectorResult>,
    /// The rounds without a result between the result before this one and this one, oldest first.
    /// Only a history has them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gaps_before: Vec<Gap>,
    /// The rounds without a result since this one. Only a history's newest result has them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gaps_after: Vec<Gap>,
}

/// What a roll-up is made of.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct RolledUp {
    /// How many rounds it adds up.
    pub rounds: u64,
    /// The oldest of them.
    pub first_round: Name,
    /// The newest of them.
    pub last_round: Name,
    /// What a reader must know to read it rightly, in sentences.
    pub notes: Vec<String>,
}

/// How many standard deviations from its mean hold 95% of a normal distribution.
const NORMAL_95: f64 = 1.959964;

/// A round's result for a vector task.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct VectorResult {
    /// The mean of each element.
    pub mean: Vec<f64>,
    /// The sum of each element, if the values are whole numbers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sum: Option<Vec<u64>>,
    /// The standard deviation of the noise in each element of the mean, unless it is exact.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub noise_stddev: Option<f64>,
    /// The same for the round's total weight, by which the mean was divided.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weight_noise_stddev: Option<f64>,
}

impl VectorResult {
    /// Each element of the mean, with its noise.
    pub fn mean_figures(&self) -> impl Iterator<Item = Figure> {
        self.mean.iter().map(|mean| {
            let noise = self.noise_stddev.map(|stddev| Uncertainty {
                stddev,
                interval: [-1.0, 1.0].map(|side| mean + side * NORMAL_95 * stddev),
                raw: None,
            });
            Figure::Known { amount: Amount::Real(*mean), noise }
        })
    }
}

impl From<Totals> for VectorResult {
    fn from(Totals { mean, sum, noise_stddev, weight_stddev, .. }: Totals) -> Self {
        Self { mean, sum, noise_stddev, weight_noise_stddev: weight_stddev }
    }
}

/// A round that will never have a result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Gap {
    /// The round's name.
    pub round: String,
    /// The round's start, if the task has a period.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub starts_at: Option<Time>,
    /// `abandoned`, or `missed` if it never opened.
    pub state: String,
    /// Why the round has no result.
    pub reason: String,
}

/// The answer to one metric, or to one group of a breakdown, by the name of each field.
#[derive(Clone, Debug, PartialEq)]
pub struct Statistic(pub IndexMap<&'static str, Field>);

/// One named part of a statistic, such as its `mean`.
#[derive(Clone, Debug, PartialEq)]
pub enum Field {
    /// A single figure.
    One(Figure),
    /// A figure for each bucket, flag, feature or quantile.
    ByLabel(IndexMap<String, Figure>),
    /// A figure for each element of a list.
    List(Vec<Figure>),
    /// A whole statistic for each group of a breakdown.
    Groups(IndexMap<String, Statistic>),
}

/// One number in a result, or the reason why there is none.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Figure {
    /// A number that could be worked out.
    Known {
        /// The number.
        amount: Amount,
        /// How far noise may have moved it, unless it is exact.
        noise: Option<Uncertainty>,
    },
    /// No number, for this reason.
    Undefined(&'static str),
}

/// A number that stays whole where it can.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Amount {
    /// A count, or a sum of whole numbers.
    Whole(i128),
    /// Any other number.
    Real(f64),
}

/// What the noise does to a figure. Sampling error is not part of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Uncertainty {
    /// The standard deviation of the noise in the figure.
    pub stddev: f64,
    /// The range that holds the figure without noise 95% of the time. An end that is unknown is
    /// infinite.
    pub interval: [f64; 2],
    /// For a count or a sum that was fitted, what it was before.
    pub raw: Option<Raw>,
}

/// A count or a sum as the round published it. It can be below zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Raw {
    /// The number.
    pub amount: Amount,
    /// The standard deviation of its noise.
    pub stddev: f64,
}

impl Uncertainty {
    /// How far the noise moves the figure 95% of the time, before it is kept within its range.
    pub fn margin(self) -> f64 {
        let half_width = (self.interval[1] - self.interval[0]) / 2.0;
        half_width.max(MARGIN_IN_STDDEVS * self.stddev)
    }
}

/// A figure, and where it is in its statistic.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry<'a> {
    /// The groups that it is in, from the outermost breakdown in.
    pub groups: Vec<&'a str>,
    /// The name of its field, such as `mean`.
    pub field: &'static str,
    /// Its bucket, flag, feature, quantile or place in a vector.
    pub label: Option<String>,
    /// The figure itself.
    pub figure: Figure,
}

impl Statistic {
    /// Lists every figure, with the names that lead to it.
    pub fn entries(&self) -> Vec<Entry<'_>> {
        let mut entries = Vec::new();
        self.add_entries(&[], &mut entries);
        entries
    }

    fn add_entries<'a>(&'a self, groups: &[&'a str], entries: &mut Vec<Entry<'a>>) {
        for (field, content) in &self.0 {
            let entry = |label, figure: &Figure| Entry {
                groups: groups.to_vec(),
                field,
                label,
                figure: *figure,
            };
            match content {
                Field::One(figure) => entries.push(entry(None, figure)),
                Field::ByLabel(all) => {
                    entries.extend(
                        all.iter().map(|(label, figure)| entry(Some(label.clone()), figure)),
                    );
                }
                Field::List(all) => entries.extend(
                    all.iter()
                        .enumerate()
                        .map(|(index, figure)| entry(Some(index.to_string()), figure)),
                ),
                Field::Groups(all) => {
                    for (group, statistic) in all {
                        statistic.add_entries(&[groups, &[group]].concat(), entries);
                    }
                }
            }
        }
    }

    /// The fields again, with what `part` finds in place of each figure.
    fn mirror<T>(
        &self,
        part: impl Fn(Figure) -> Option<T>,
    ) -> IndexMap<&'static str, Mirror<'_, T>> {
        let mirrors = self.0.iter().map(|(name, field)| (*name, Mirror::of(field, &part)));
        mirrors.filter(|(_, mirror)| !mirror.is_empty()).collect()
    }
}

/// Each field is a plain number, or `null`. All else about it is in an object of the same shape.
impl Serialize for Statistic {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        fn add<M: SerializeMap>(
            map: &mut M,
            key: &str,
            mirror: IndexMap<&str, impl Serialize>,
        ) -> Result<(), M::Error> {
            if mirror.is_empty() { Ok(()) } else { map.serialize_entry(key, &mirror) }
        }
        let mut map = serializer.serialize_map(None)?;
        for (name, field) in &self.0 {
            match field {
                Field::Groups(groups) => map.serialize_entry(name, groups)?,
                _ => {
                    map.serialize_entry(name, &Mirror::of(field, |figure| Some(figure.amount())))?
                }
            }
        }
        add(&mut map, "undefined", self.mirror(Figure::why_undefined))?;
        add(&mut map, "noise_stddev", self.mirror(|figure| Some(figure.noise()?.stddev)))?;
        add(&mut map, "intervals", self.mirror(|figure| Some(figure.noise()?.interval)))?;
        add(&mut map, "raw", self.mirror(|figure| Some(figure.noise()?.raw?.amount)))?;
        add(&mut map, "raw_noise_stddev", self.mirror(|figure| Some(figure.noise()?.raw?.stddev)))?;
        map.end()
    }
}

#[derive(Serialize)]
#[serde(untagged)]
enum Mirror<'a, T> {
    One(Option<T>),
    ByLabel(IndexMap<&'a str, T>),
    List(Vec<Option<T>>),
}

impl<'a, T> Mirror<'a, T> {
    fn of(field: &'a Field, part: impl Fn(Figure) -> Option<T>) -> Self {
        match field {
            Field::One(figure) => Self::One(part(*figure)),
            Field::ByLabel(all) => Self::ByLabel(
                all.iter()
                    .filter_map(|(label, figure)| Some((label.as_str(), part(*figure)?)))
                    .collect(),
            ),
            Field::List(all) => Self::List(all.iter().copied().map(part).collect()),
            Field::Groups(_) => Self::One(None),
        }
    }

    fn is_empty(&self) -> bool {
        match self {
            Self::One(part) => part.is_none(),
            Self::ByLabel(parts) => parts.is_empty(),
            Self::List(parts) => parts.iter().all(Option::is_none),
        }
    }
}

impl Figure {
    /// The number, unless it is undefined.
    pub fn amount(self) -> Option<Amount> {
        match self {
            Self::Known { amount, .. } => Some(amount),
            Self::Undefined(_) => None,
        }
    }

    /// How far noise may have moved the number, if it has noise.
    pub fn noise(self) -> Option<Uncertainty> {
        match self {
            Self::Known { noise, .. } => noise,
            Self::Undefined(_) => None,
        }
    }

    /// Its value, if that is above zero by more than noise could explain.
    pub fn clearly_positive(self) -> Option<f64> {
        let stddev = self.noise().map_or(0.0, |noise| noise.stddev);
        self.amount().map(f64::from).filter(|value| *value > CLEARLY * stddev)
    }

    /// The reason why there is no number, if there is none.
    pub fn why_undefined(self) -> Option<&'static str> {
        match self {
            Self::Known { .. } => None,
            Self::Undefined(reason) => Some(reason),
        }
    }
}

impl From<Amount> for f64 {
    fn from(amount: Amount) -> Self {
        match amount {
            Amount::Whole(whole) => whole as Self,
            Amount::Real(real) => real,
        }
    }
}
