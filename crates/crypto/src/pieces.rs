//! A round's release as pieces, which are proved one after another.
//!
//! Every piece proves that its elements are masked by the key of the same commitment. So the pieces
//! together say what one proof over all the elements would, and only one is in memory at a time.

use std::sync::Arc;

use zeroize::Zeroizing;

use crate::group::CircuitGenerators;
use crate::proof::{Statement, Subject};
use crate::{Noise, Round, SlotSet, Witness};

/// Some of a release's elements, with the circuit that bounds their noise.
pub(crate) struct Piece {
    /// The round, cut down to the piece's circuit and bases.
    pub(crate) round: Round,
    index: u32,
    /// The task's outputs that have noise in this piece, in the order of its inputs.
    noisy_outputs: Vec<usize>,
}

impl Round {
    /// The pieces of a release, for a caller that proves or verifies them.
    pub(crate) fn pieces(&self) -> impl Iterator<Item = Piece> {
        self.pieces_with(Some(self.circuit.release_generators()))
    }

    /// The same for a caller that only encrypts, and so needs no generators.
    pub(crate) fn unproved_pieces(&self) -> impl Iterator<Item = Piece> {
        self.pieces_with(None)
    }

    fn pieces_with(
        &self,
        generators: Option<Arc<CircuitGenerators>>,
    ) -> impl Iterator<Item = Piece> {
        (0..).zip(self.circuit.piece_layouts()).map(move |(index, layout)| {
            let (circuit, mut outputs) = self.circuit.for_piece(&layout, generators.clone());
            outputs.retain(|output| self.circuit.noise_bounds[*output] > 0);
            Piece { round: self.part(circuit, layout.elements), index, noisy_outputs: outputs }
        })
    }
}

impl Piece {
    pub(crate) fn statement(&self, set: &SlotSet) -> Statement<'_> {
        let subject = Subject::Release { set: set.digest(), piece: self.index };
        Statement { round: &self.round, circuit: &self.round.circuit, subject }
    }

    /// # Panics
    /// If `noise` is for another circuit.
    pub(crate) fn witness(&self, noise: &Noise) -> Witness {
        let inputs = self.noisy_outputs.iter().map(|output| noise.0[*output]);
        let inputs = Zeroizing::new(Vec::from_iter(inputs));
        self.round.circuit.assign(&inputs).expect("the noise is for this circuit")
    }
}
