//! What a metric reads from a client, and the wires that hold it. Metrics that read the same
//! thing have one source.

use std::iter;

use heli_crypto::{Bounded, CircuitBuilder};

use crate::scale::Scale;
use crate::{Column, Domain};

const CATEGORIES_SHOWN: usize = 12;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Source {
    /// One, except for flags.
    pub(crate) columns: Vec<String>,
    pub(crate) shape: Shape,
    pub(crate) is_optional: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Shape {
    /// The buckets false and true.
    Count,
    Categories(Vec<String>),
    /// A bucket below each edge, and one from the last edge up.
    Edges(Vec<f64>),
    /// The buckets 0, 1 and 2.
    Genotype,
    Flags {
        max_set: usize,
    },
    Numbers {
        scale: Scale,
        length: Option<usize>,
    },
}

/// A source within a circuit. Every value of a missing one is zero.
pub(crate) struct Wires {
    pub(crate) values: Vec<Bounded>,
    pub(crate) present: Option<Bounded>,
}

impl Source {
    /// How many buckets, flags or numbers it has.
    pub(crate) fn len(&self) -> usize {
        match &self.shape {
            Shape::Count => 2,
            Shape::Genotype => 3,
            Shape::Categories(categories) => categories.len(),
            Shape::Edges(edges) => edges.len() + 1,
            Shape::Flags { .. } => self.columns.len(),
            Shape::Numbers { length, .. } => length.unwrap_or(1),
        }
    }

    /// Whether a client is in exactly one of its buckets, unless the value is missing.
    pub(crate) fn is_choice(&self) -> bool {
        matches!(
            self.shape,
            Shape::Count | Shape::Categories(_) | Shape::Edges(_) | Shape::Genotype
        )
    }

    /// How many of one client's values can be other than zero.
    pub(crate) fn most_set(&self) -> usize {
        match self.shape {
            Shape::Count | Shape::Categories(_) | Shape::Edges(_) | Shape::Genotype => 1,
            Shape::Flags { max_set } => max_set,
            Shape::Numbers { .. } => self.len(),
        }
    }

    /// The name of each bucket or flag.
    pub(crate) fn labels(&self) -> Vec<String> {
        match &self.shape {
            Shape::Count => vec!["false".into(), "true".into()],
            Shape::Genotype => vec!["0".into(), "1".into(), "2".into()],
            Shape::Categories(categories) => categories.clone(),
            Shape::Edges(edges) => {
                let between = edges.array_windows().map(|[from, to]| format!("[{from}, {to})"));
                (edges.first().map(|edge| format!("< {edge}")).into_iter())
                    .chain(between)
                    .chain(edges.last().map(|edge| format!(">= {edge}")))
                    .collect()
            }
            Shape::Flags { .. } | Shape::Numbers { .. } => self.columns.clone(),
        }
    }

    pub(crate) fn described_columns(&self) -> impl Iterator<Item = Column> {
        let domain = match &self.shape {
            Shape::Count | Shape::Flags { .. } => Domain::Flag,
            Shape::Categories(categories) => Domain::Category(categories.clone()),
            Shape::Edges(_) | Shape::Genotype | Shape::Numbers { length: None, .. } => {
                Domain::Number
            }
            Shape::Numbers { length: Some(length), .. } => Domain::Vector(*length),
        };
        self.columns.iter().map(move |name| Column {
            name: name.clone(),
            domain: domain.clone(),
            is_optional: self.is_optional,
            allowed: self.allowed(),
        })
    }

    /// What each of its columns accepts, in words.
    pub(crate) fn allowed(&self) -> String {
        match &self.shape {
            Shape::Count | Shape::Flags { .. } => "true or false".into(),
            Shape::Categories(all) => one_of(all),
            Shape::Edges(_) => "a number".into(),
            Shape::Genotype => "0, 1 or 2 copies of the allele".into(),
            Shape::Numbers { scale, length: None } => scale.to_string(),
            Shape::Numbers { scale, length: Some(length) } => {
                format!("a list of {length} values, each {scale}")
            }
        }
    }

    /// Adds its inputs to the circuit, in the order in which [`Self::read`] gives them.
    pub(crate) fn lay(&self, builder: &mut CircuitBuilder) -> Wires {
        let mut integers =
            |max| Vec::from_iter(iter::repeat_with(|| builder.integer(max)).take(self.len()));
        let values = match self.shape {
            Shape::Count if !self.is_optional => {
                let flag = builder.integer(1);
                vec![flag.complement(), flag]
            }
            Shape::Count | Shape::Categories(_) | Shape::Edges(_) | Shape::Genotype => {
                let mut values = builder.one_hot(self.len() + usize::from(self.is_optional));
                let missing = values.pop_if(|_| self.is_optional);
                return Wires { values, present: missing.as_ref().map(Bounded::complement) };
            }
            Shape::Flags { max_set } => {
                let flags = integers(1);
                if max_set < flags.len() {
                    builder.at_most(&flags, max_set as u64);
                }
                flags
            }
            Shape::Numbers { scale, .. } => integers(scale.span()),
        };
        let present = self.is_optional.then(|| {
            let missing = builder.integer(1);
            builder.zero_if(&values, &missing);
            missing.complement()
        });
        Wires { values, present }
    }
}

pub(crate) fn one_of(categories: &[String]) -> String {
    match categories.split_at_checked(CATEGORIES_SHOWN) {
        None | Some((_, [])) => format!("one of {}", categories.join(", ")),
        Some((shown, rest)) => format!("one of {} and {} more", shown.join(", "), rest.len()),
    }
}
