//! The things that are summed: products of a client's values.

use crate::source::{Shape, Source};

/// A product of factors, in one canonical form so that equal products share a wire and a total.
///
/// The empty product is 1, and its total is the number of participants, or their weight.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Term(Vec<Factor>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Factor {
    pub(crate) source: usize,
    /// One of the source's values, or else the flag that says that it is not missing.
    pub(crate) value: Option<usize>,
}

impl Term {
    pub(crate) fn factors(&self) -> &[Factor] {
        &self.0
    }

    pub(crate) fn split_last(&self) -> Option<(Factor, Self)> {
        self.0.split_last().map(|(last, rest)| (*last, Self(rest.to_vec())))
    }

    pub(crate) fn times(&self, sources: &[Source], source: usize, value: usize) -> Self {
        let factor = Factor { source, value: Some(value) };
        let is_flag = !matches!(sources[source].shape, Shape::Numbers { .. });
        // A missing value is zero already, and a flag is its own square.
        let is_absorbed = |other: &Factor| {
            *other == Factor { source, value: None } || (is_flag && *other == factor)
        };
        Self::sorted(self.0.iter().copied().filter(|other| !is_absorbed(other)).chain([factor]))
    }

    /// The term for clients that have a value of `source`, and zero for the others.
    pub(crate) fn if_present(&self, sources: &[Source], source: usize) -> Self {
        let is_implied =
            !sources[source].is_optional || self.0.iter().any(|factor| factor.source == source);
        let presence = (!is_implied).then_some(Factor { source, value: None });
        Self::sorted(self.0.iter().copied().chain(presence))
    }

    /// The same for all terms that differ only in which bucket, flag or element they take.
    pub(crate) fn family(&self) -> Self {
        Self(
            self.0
                .iter()
                .map(|factor| Factor { value: factor.value.and(Some(0)), ..*factor })
                .collect(),
        )
    }

    fn sorted(factors: impl Iterator<Item = Factor>) -> Self {
        let mut factors = Vec::from_iter(factors);
        factors.sort_unstable();
        Self(factors)
    }
}
