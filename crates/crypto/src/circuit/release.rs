//! The circuits of a release, which keep each output's noise within its bound.
//!
//! Noise takes a wire for each bit, so a wide task has far more wires in its release than in a report.
//! Its elements are cut into runs, and each run is a piece with a circuit and a proof of its own.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::{Bounded, Circuit, CircuitBuilder, Element, ProofExtension};
use crate::form::Form;
use crate::group::{CircuitGenerators, WORD};

/// The most wires in one piece. It decides the format of a release, so it can never change.
const PIECE_WIRES: usize = 8192;

/// `B`, `A`, `R`, `z_B` and `z_k`.
const FIXED_WORDS: usize = 5;

/// Which part of a release a piece is.
pub(crate) struct PieceLayout {
    pub(crate) elements: Range<usize>,
    wires: usize,
}

impl PieceLayout {
    fn starting_at(element: usize) -> Self {
        Self { elements: element..element, wires: 0 }
    }
}

impl Circuit {
    /// The wires of a release, which are the bits of its noise.
    pub fn noise_wires(&self) -> usize {
        self.noise_bounds.iter().copied().map(wires_of_noise).sum()
    }

    /// The exact size of a key holder's mask with its proof.
    pub fn release_len(&self) -> usize {
        let words = |PieceLayout { elements, wires }| {
            let added = self.reencryption().map_or(0, |added| added.word_count(elements.len()));
            elements.len() + wires + FIXED_WORDS + added
        };
        self.piece_layouts().into_iter().map(words).sum::<usize>() * WORD
    }

    /// Cuts a release into pieces. Each takes as many of the next elements as its wires allow.
    pub(crate) fn piece_layouts(&self) -> Vec<PieceLayout> {
        let mut layouts = Vec::new();
        let mut current = PieceLayout::starting_at(0);
        for (index, element) in self.elements.iter().enumerate() {
            let bounds = element.outputs().map(|output| self.noise_bounds[output]);
            let wires: usize = bounds.map(wires_of_noise).sum();
            if current.wires + wires > PIECE_WIRES {
                layouts.push(current);
                current = PieceLayout::starting_at(index);
            }
            current.elements.end += 1;
            current.wires += wires;
        }
        layouts.push(current);
        layouts
    }

    /// Generators for any one piece of its release.
    ///
    /// A process keeps a list for each power of two, so all pieces of all tasks share a few lists.
    pub(crate) fn release_generators(&self) -> Arc<CircuitGenerators> {
        const SIZES: usize = PIECE_WIRES.ilog2() as usize + 1;
        static BY_SIZE: [OnceLock<Arc<CircuitGenerators>>; SIZES] =
            [const { OnceLock::new() }; SIZES];
        let wires = self.noise_wires().min(PIECE_WIRES).next_power_of_two();
        let hash = || Arc::new(CircuitGenerators::new(wires, wires));
        BY_SIZE[wires.ilog2() as usize].get_or_init(hash).clone()
    }

    /// The circuit of a piece, in which each output is within twice its noise bound.
    ///
    /// Also returns which of this circuit's outputs it has, in its own order.
    pub(crate) fn for_piece(
        &self,
        layout: &PieceLayout,
        generators: Option<Arc<CircuitGenerators>>,
    ) -> (Self, Vec<usize>) {
        let elements = &self.elements[layout.elements.clone()];
        let mut outputs = Vec::from_iter(elements.iter().flat_map(|element| element.outputs()));
        outputs.sort_unstable();

        let mut builder = CircuitBuilder::default();
        for output in &outputs {
            let value = match self.noise_bounds[*output] {
                0 => Bounded::of(Form::default(), 1),
                bound => builder.integer(2 * bound),
            };
            builder.output(value);
        }
        let place = |output: usize| outputs.partition_point(|other| *other < output);
        let renumber = |element: &Element| Element { u: place(element.u), v: element.v.map(place) };
        let circuit = Self {
            elements: elements.iter().map(renumber).collect(),
            extension: self.reencryption(),
            generators: generators.map_or_else(OnceLock::new, OnceLock::from),
            ..builder.circuit
        };
        (circuit, outputs)
    }

    fn reencryption(&self) -> Option<ProofExtension> {
        self.collector.map(ProofExtension::Reencryption)
    }
}

impl Element {
    fn outputs(self) -> impl Iterator<Item = usize> {
        [self.u].into_iter().chain(self.v)
    }
}

/// The bits of a number up to twice `bound`.
fn wires_of_noise(bound: u64) -> usize {
    bound.checked_ilog2().map_or(0, |log| log as usize + 2)
}
