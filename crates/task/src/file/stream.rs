//! A task's `[stream]`, as its author wrote it.

use std::collections::BTreeMap;

use heli_core::{Fraction, Span};
use serde::{Deserialize, Serialize};

/// The keys of a `[stream]`. `docs/streams.md` describes each.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct StreamTable {
    pub(crate) max: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) max_weight: Option<u32>,
    pub(crate) window: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) queries: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) tick: Option<Span>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) min_coverage: Option<Fraction>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) policy: Option<Consent>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) purposes: Vec<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) attributes: BTreeMap<String, Vec<String>>,
}

/// How a device says which purposes may use its readings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Consent {
    /// One purpose.
    Equality,
    /// Any of them.
    Set,
    /// One purpose, and all before it.
    Threshold,
}
