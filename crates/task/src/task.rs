use heli_crypto::{Canonical, Digest, Round};
use heli_vector::lattice;

use crate::{Definition, Name};

/// A definition within one population. Its digest binds both to every report and release.
#[derive(Clone, Debug)]
pub struct Task {
    definition: Definition,
    digest: Digest,
}

impl Task {
    pub fn new(population: &Digest, definition: Definition) -> Self {
        let digest = definition.encode(Canonical::new("task").bytes(population)).digest();
        Self { definition, digest }
    }

    pub fn definition(&self) -> &Definition {
        &self.definition
    }

    pub fn name(&self) -> &Name {
        self.definition.name()
    }

    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// Hashes the round's bases, which costs about 10 µs for each ciphertext element.
    pub fn round(&self, name: &Name) -> Round {
        Round::new(self.definition.circuit().clone(), self.digest, name.as_str().as_bytes())
    }

    /// The same for a vector under the lattice scheme.
    pub fn vector_round(&self, name: &Name) -> Option<lattice::Round> {
        Some(self.definition.lattice()?.round(self.digest, name.as_str().as_bytes()))
    }
}
