//! The kind of task whose `[vector]` is under the lattice scheme.

use heli_core::{Column, Edition};
use heli_crypto::Canonical;
use heli_vector::Encoding;
use heli_vector::lattice::{Parameters, ReleaseCheck};

use crate::error::TaskError;
use crate::file::{TaskFile, VectorTable};
use crate::floor::{BelowFloor, Floor};
use crate::plan::{Described, KindFacts, KindPlan};

/// The parameters of a vector that each client encrypts by itself.
#[derive(Clone, Copy, Debug)]
pub struct LatticePlan {
    /// How a client's values become words.
    pub encoding: Encoding,
    /// The sizes of the ciphertext, which leave room for the sum of `max_clients`.
    pub parameters: Parameters,
}

impl LatticePlan {
    pub(crate) fn new(table: &VectorTable, file: &TaskFile) -> Result<Self, TaskError> {
        let encoding = table.encoding(file)?;
        VectorTable::check_max_clients(file)?;
        let max_clients = file.max_clients;
        let parameters = match encoding {
            Encoding::Levels(levels) => {
                let check = match file.edition {
                    Edition::V1 => ReleaseCheck::Unpadded,
                    Edition::V2 => ReleaseCheck::Padded,
                };
                Parameters::for_levels(levels, max_clients, check)?
            }
            Encoding::Norm(norm) => Parameters::for_norm(norm, max_clients)?,
        };
        Ok(Self { encoding, parameters })
    }
}

impl Described for LatticePlan {
    const FACTS: &KindFacts =
        &KindFacts { label: "vector", takes: "a vector", allows_further_decryptors: true };
}

impl KindPlan for LatticePlan {
    fn facts(&self) -> &'static KindFacts {
        Self::FACTS
    }

    fn has_proofs(&self) -> bool {
        matches!(self.encoding, Encoding::Norm(_))
    }

    fn named_columns(&self) -> Vec<Column> {
        Vec::new()
    }

    fn vector_encoding(&self) -> Option<Encoding> {
        Some(self.encoding)
    }

    fn wires(&self) -> Option<usize> {
        None
    }

    fn check_floor(&self, _: &Floor, _: Edition) -> Result<(), BelowFloor> {
        Ok(())
    }

    fn encode(&self, out: Canonical) -> Canonical {
        self.encoding.describe(out.bytes("lattice"))
    }
}
