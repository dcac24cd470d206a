//! States the totals of one version of a task in the totals of another.
//!
//! Two versions seldom have the same circuit. But a total of one is often a weighted sum of totals of
//! the other. A wide bucket is the sum of narrow ones, and a number's steps above a lower `min` are
//! its old steps plus a constant.

use std::collections::HashMap;
use std::ptr;

use crate::categories::Categories;
use crate::plan::Plan;
use crate::question::{Question, TRUE};
use crate::scale::Scale;
use crate::source::{Shape, Source};
use crate::term::{Factor, Part, Term};

/// One total of a weighted sum.
#[derive(Clone, Copy, Debug)]
pub struct Summand {
    /// What the total is multiplied by.
    pub coefficient: i128,
    /// The total's output, or `None` for the participants' weight.
    pub output: Option<usize>,
}

/// How the totals of the plan `wanted` follow from those of the plan `given`.
pub struct Translation<'a> {
    wanted: &'a Plan,
    given: &'a Plan,
    /// For each wanted source, the given source that reads the same thing.
    counterparts: Vec<Option<Counterpart>>,
}

struct Counterpart {
    source: usize,
    conversion: Conversion,
}

enum Conversion {
    /// For each wanted bucket or flag, the given ones that add up to it. There may be none.
    Sums(Vec<Vec<usize>>),
    /// A given number of `k` steps has `ratio * k + shift` wanted steps.
    Steps { ratio: i128, shift: i128, given_span: i128, wanted_span: i128 },
}

impl<'a> Translation<'a> {
    /// Pairs the sources of the two plans, by the columns that they read.
    pub fn new(wanted: &'a Plan, given: &'a Plan) -> Self {
        let mut translation = Self { wanted, given, counterparts: Vec::new() };
        if !translation.is_identity() {
            let counterparts = wanted.sources.iter().map(|source| counterpart(source, given));
            translation.counterparts = counterparts.collect();
        }
        translation
    }

    /// Whether the given plan has all that one of the wanted plan's questions needs.
    pub fn answers(&self, question: &Question) -> bool {
        if self.is_identity() {
            return true;
        }
        let terms = question.terms(&self.wanted.sources, &Term::default());
        self.wanted.is_weighted == self.given.is_weighted
            && terms.iter().all(|term| self.total(term).is_some())
    }

    /// The given totals that add up to the total of a wanted term, if they can.
    pub fn total(&self, term: &Term) -> Option<Vec<Summand>> {
        if self.is_identity() {
            return Some(vec![self.summand(1, term)?]);
        }
        // Each factor is a sum, so their product is multiplied out, one factor at a time.
        let mut products = vec![(1, Term::default())];
        for factor in term.factors() {
            let mut longer = Vec::new();
            for (coefficient, product) in &products {
                for (multiple, term) in self.times(product, *factor)? {
                    longer.push((multiple.checked_mul(*coefficient)?, term));
                }
            }
            longer.retain(|(coefficient, _)| *coefficient != 0);
            products = longer;
        }
        products.iter().map(|(coefficient, term)| self.summand(*coefficient, term)).collect()
    }

    /// The given total of a wanted source's adjusted values, if the given plan counts them.
    pub fn adjusted(&self, source: usize) -> Option<Summand> {
        let source =
            if self.is_identity() { source } else { self.counterparts[source].as_ref()?.source };
        self.summand(1, self.given.adjusted.get(&source)?)
    }

    /// The categories or flags of a wanted source that the given plan does not have.
    pub fn unlisted(&self, source: usize) -> Vec<String> {
        let labels = self.wanted.sources[source].labels();
        self.unlisted_places(source).into_iter().map(|place| labels[place].clone()).collect()
    }

    /// Whether the given plan counts the same clients in a term as the wanted plan would.
    ///
    /// It does not in a category or a flag that it does not list, nor then in `other`.
    pub fn counts_alike(&self, term: &Term) -> bool {
        term.factors().iter().all(|factor| {
            let Part::Value(place) = factor.part else { return true };
            let unlisted = self.unlisted_places(factor.source);
            let is_other = match &self.wanted.sources[factor.source].shape {
                Shape::Categories(categories) => categories.other() == Some(place),
                _ => false,
            };
            if is_other { unlisted.is_empty() } else { !unlisted.contains(&place) }
        })
    }

    /// Whether the given plan takes a wanted number in a narrower range, to whose ends its devices move more values.
    pub fn has_narrower_range(&self, source: usize) -> bool {
        match self.counterparts.get(source) {
            Some(Some(Counterpart {
                conversion: Conversion::Steps { ratio, given_span, wanted_span, .. },
                ..
            })) => ratio * given_span < *wanted_span,
            _ => false,
        }
    }

    fn unlisted_places(&self, source: usize) -> Vec<usize> {
        let Some(Some(Counterpart { conversion: Conversion::Sums(sums), .. })) =
            self.counterparts.get(source)
        else {
            return Vec::new();
        };
        let misfits = self.wanted.sources[source].misfit_bucket();
        (0..sums.len()).filter(|place| sums[*place].is_empty() && misfits != Some(*place)).collect()
    }

    fn is_identity(&self) -> bool {
        ptr::eq(self.wanted, self.given)
    }

    fn summand(&self, coefficient: i128, term: &Term) -> Option<Summand> {
        if term.factors().is_empty() {
            return Some(Summand { coefficient, output: None });
        }
        Some(Summand { coefficient, output: Some(self.given.outputs.get_index_of(term)?) })
    }

    /// A given term times a wanted factor, as a weighted sum of given terms.
    fn times(&self, term: &Term, factor: Factor) -> Option<Vec<(i128, Term)>> {
        let Counterpart { source, conversion } = self.counterparts[factor.source].as_ref()?;
        let sources = &self.given.sources;
        let present = term.if_present(sources, *source);
        let value = |place| term.times(sources, *source, place);
        match (factor.part, conversion) {
            (Part::Present, _) => Some(vec![(1, present)]),
            (Part::Value(place), Conversion::Sums(sums)) => {
                Some(sums.get(place)?.iter().map(|given| (1, value(*given))).collect())
            }
            (Part::Value(place), &Conversion::Steps { ratio, shift, .. }) => {
                Some(vec![(ratio, value(place)), (shift, present)])
            }
            (
                Part::FoldedSquare(place),
                &Conversion::Steps { ratio, shift, given_span, wanted_span },
            ) => {
                // With `x = ratio * k + shift`, the wanted `x * (wanted_span - x)` is
                // `of_one + of_steps * k - of_square * k * k`.
                let of_one = (shift * (wanted_span - shift), present);
                let of_steps = ratio * (wanted_span - 2 * shift);
                let of_square = ratio * ratio;
                if self.given.edition.is_v1() {
                    let square = value(place).times(sources, *source, place);
                    return Some(vec![of_one, (of_steps, value(place)), (-of_square, square)]);
                }
                // The given plan has `k * k` as `given_span * k - folded`.
                let folded = term.times_part(sources, *source, Part::FoldedSquare(place));
                let of_steps = of_steps - of_square * given_span;
                Some(vec![of_one, (of_steps, value(place)), (of_square, folded)])
            }
            (Part::FoldedSquare(_), Conversion::Sums(_)) | (Part::Adjusted, _) => None,
        }
    }
}

/// The given source that is most like `wanted`, of those from which it follows.
fn counterpart(wanted: &Source, given: &Plan) -> Option<Counterpart> {
    let mut candidates = Vec::from_iter(given.sources.iter().enumerate());
    candidates
        .sort_by_key(|(_, given)| (given.columns != wanted.columns, given.shape != wanted.shape));
    candidates.into_iter().find_map(|(source, given)| {
        Some(Counterpart { source, conversion: conversion(wanted, given)? })
    })
}

fn conversion(wanted: &Source, given: &Source) -> Option<Conversion> {
    // Those who left the value out would count as zeros.
    if given.is_optional && !wanted.is_optional {
        return None;
    }
    let place_of = |column: &String| given.columns.iter().position(|known| known == column);
    match (&wanted.shape, &given.shape) {
        (Shape::Flags { .. }, Shape::Flags { .. }) => {
            let sums = wanted.columns.iter().map(|column| Vec::from_iter(place_of(column)));
            let sums = Vec::from_iter(sums);
            sums.iter().any(|sum| !sum.is_empty()).then_some(Conversion::Sums(sums))
        }
        _ if wanted.columns != given.columns => None,
        (Shape::Count, Shape::Count) => Some(Conversion::Sums(vec![vec![1 - TRUE], vec![TRUE]])),
        (Shape::Genotype, Shape::Genotype) => {
            Some(Conversion::Sums(vec![vec![0], vec![1], vec![2]]))
        }
        (Shape::Categories(wanted), Shape::Categories(given)) => by_label(wanted, given),
        (Shape::Edges(wanted), Shape::Edges(given)) => by_edge(wanted, given),
        (
            Shape::Numbers { scale, length },
            Shape::Numbers { scale: given, length: given_length },
        ) if length == given_length => by_step(*scale, *given),
        _ => None,
    }
}

/// A category that is no longer listed goes to `other`, as a device would put it there.
fn by_label(wanted: &Categories, given: &Categories) -> Option<Conversion> {
    let places: HashMap<_, _> = wanted.labels().iter().zip(0..).collect();
    let mut sums = vec![Vec::new(); wanted.labels().len()];
    for (bucket, label) in given.labels().iter().enumerate() {
        let place = places.get(label).copied().or_else(|| wanted.other())?;
        sums[place].push(bucket);
    }
    Some(Conversion::Sums(sums))
}

/// Buckets can be joined and not split, so each wanted edge must be a given one.
fn by_edge(wanted: &[f64], given: &[f64]) -> Option<Conversion> {
    let mut sums = vec![vec![0]];
    for (below, edge) in given.iter().enumerate() {
        if wanted.get(sums.len() - 1) == Some(edge) {
            sums.push(Vec::new());
        }
        sums.last_mut()?.push(below + 1);
    }
    (sums.len() == wanted.len() + 1).then_some(Conversion::Sums(sums))
}

/// Every given value must be one of the wanted values.
fn by_step(wanted: Scale, given: Scale) -> Option<Conversion> {
    let units = 10_i128.pow(wanted.decimals.checked_sub(given.decimals)?.into());
    let [min, max, step] = [given.min, given.max, given.step].map(|end| i128::from(end) * units);
    let wanted_step = i128::from(wanted.step);
    let above_min = min - i128::from(wanted.min);
    let is_within = above_min >= 0 && max <= i128::from(wanted.max);
    let is_on_steps = step % wanted_step == 0 && above_min % wanted_step == 0;
    (is_within && is_on_steps).then(|| Conversion::Steps {
        ratio: step / wanted_step,
        shift: above_min / wanted_step,
        given_span: given.span().into(),
        wanted_span: wanted.span().into(),
    })
}
