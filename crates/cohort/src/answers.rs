//! What members send in a stage.

use std::collections::BTreeMap;

use heli_api::proto::Answer;

/// An answer, and what goes ahead of it in pieces.
#[derive(Clone, Debug, PartialEq)]
pub struct Reply {
    /// The answer, which is sent last.
    pub answer: Answer,
    /// The long part of it, such as a hidden vector.
    pub bulk: Vec<u8>,
}

impl Reply {
    pub(crate) fn new(envelopes: Vec<u8>, body: Vec<u8>, bulk: Vec<u8>) -> Self {
        Self { answer: Answer { envelopes, body, ..Answer::default() }, bulk }
    }
}

/// The exact sizes of a member's answer in one stage.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lengths {
    /// The size of one envelope. There is one for each position, including the member's own.
    pub envelope: usize,
    /// The size of the short part, which the aggregator keeps.
    pub body: usize,
    /// All its pieces together.
    pub bulk: usize,
}

/// The short part of each member's answer in each stage, by the member's position.
#[derive(Default)]
pub(crate) struct Bodies {
    /// The exchange keys with which the members came to the gathering.
    pub(crate) exchange_keys: Vec<[u8; 32]>,
    pub(crate) shares: BTreeMap<usize, Vec<u8>>,
    pub(crate) uploads: BTreeMap<usize, Vec<u8>>,
    pub(crate) reveals: BTreeMap<usize, Vec<u8>>,
}
