use std::ops::Range;
use std::sync::{Arc, OnceLock};

use heli_group::{Point, PublicPoints};

use crate::group::{G, G2};
use crate::{Canonical, Circuit, Digest};

/// One collection of one task, with the bases `H_j` that mask its ciphertexts.
#[derive(Debug)]
pub struct Round {
    pub(crate) circuit: Arc<Circuit>,
    pub(crate) task: Digest,
    pub(crate) id: Vec<u8>,
    pub(crate) bases: Vec<Point>,
    public_bases: OnceLock<PublicPoints>,
}

impl Round {
    /// Hashes the bases of the round `id` of the task with this digest.
    pub fn new(circuit: Arc<Circuit>, task: Digest, id: &[u8]) -> Self {
        let prefix = Canonical::new("round base").bytes(task).bytes(id);
        let bases = (1..=circuit.element_count() as u64)
            .map(|j| prefix.clone().number(j).to_point())
            .collect();
        Self { circuit, task, id: id.to_vec(), bases, public_bases: OnceLock::new() }
    }

    /// The round with only some of its elements, under a circuit for those.
    pub(crate) fn part(&self, circuit: Circuit, elements: Range<usize>) -> Self {
        Self {
            circuit: Arc::new(circuit),
            task: self.task,
            id: self.id.clone(),
            bases: self.bases[elements].to_vec(),
            public_bases: OnceLock::new(),
        }
    }

    /// How many group elements a ciphertext has.
    pub fn element_count(&self) -> usize {
        self.bases.len()
    }

    /// Each `H_j`, `G` and `G2`, for a verifier.
    pub(crate) fn public_bases(&self) -> &PublicPoints {
        self.public_bases.get_or_init(|| self.bases.iter().chain([&*G, &*G2]).collect())
    }
}
