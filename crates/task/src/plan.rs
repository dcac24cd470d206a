//! What code that serves every kind of task can ask of one.

use std::any::Any;

use heli_core::{Column, Edition};
use heli_crypto::Canonical;
use heli_vector::Encoding;

use crate::floor::{BelowFloor, Floor};

/// What is the same for every task of one kind.
#[derive(Debug, PartialEq, Eq)]
pub struct KindFacts {
    /// Its name in lists, such as `vector`.
    pub label: &'static str,
    /// What its clients send, to complete "the task takes".
    pub takes: &'static str,
    /// Whether it works in a population that has more than one decryptor.
    pub allows_further_decryptors: bool,
}

/// Gives the facts of the kind that has this type of plan.
pub trait Described {
    /// The facts of its kind.
    const FACTS: &KindFacts;
}

/// What every kind's plan answers. No method has a default, so a new kind must decide each.
pub trait KindPlan: Any {
    /// The same as [`Described::FACTS`].
    fn facts(&self) -> &'static KindFacts;

    /// Whether every report is proved, so that no client can spoil a total.
    fn has_proofs(&self) -> bool;

    /// The named values that a client gives.
    fn named_columns(&self) -> Vec<Column>;

    /// How a client's vector becomes words, if it gives one.
    fn vector_encoding(&self) -> Option<Encoding>;

    /// The wires of its circuit, if it has one. They set its cost in memory and in a quota.
    fn wires(&self) -> Option<usize>;

    /// Refuses parameters of its own that give less privacy than `floor`.
    fn check_floor(&self, floor: &Floor, edition: Edition) -> Result<(), BelowFloor>;

    /// Adds its own parameters to the task's digest.
    fn encode(&self, out: Canonical) -> Canonical;
}
