//! The SQL of cohorts.

pub(super) mod answers;
pub(super) mod bars;
pub(super) mod cohorts;
pub(super) mod stages;
