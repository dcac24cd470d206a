//! What a report proves about its values, and how those values lie in a ciphertext.

mod builder;
mod compact;
mod extension;
mod folding;
#[cfg(feature = "simulation")]
mod lies;
mod polynomials;
mod ranges;
mod release;
mod witness;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Arc, OnceLock};

pub use self::builder::{CircuitBuilder, RangeProofs};
pub(crate) use self::extension::ProofExtension;
use self::polynomials::Product;
pub(crate) use self::ranges::Ranges;
use self::witness::Step;
pub use self::witness::Witness;
use crate::CollectorKey;
use crate::form::Form;
use crate::group::{CircuitGenerators, WORD};

/// The largest total that is searched for. The search for it takes minutes, and grows in step with it.
pub const MAX_TOTAL: u64 = 1 << 56;

/// Wires, the gates that constrain them, and the outputs that are summed.
#[derive(Default)]
pub struct Circuit {
    pub(crate) wires: Vec<Wire>,
    pub(crate) gates: Vec<Gate>,
    /// The gates that share one generator, by their index.
    pub(crate) folded_gates: BTreeSet<usize>,
    /// The wires that a Bulletproof bounds, in place of gates.
    pub(crate) ranges: Ranges,
    /// The products that have no wire.
    products: Vec<Product>,
    /// Among those products.
    highest_degree: usize,
    pub(crate) outputs: Vec<Bounded>,
    /// The outputs that no element carries, each with those that add up to it.
    pub(crate) sums: Vec<(usize, Vec<usize>)>,
    pub(crate) elements: Vec<Element>,
    /// The most noise that a key holder may add to each output, either way.
    pub(crate) noise_bounds: Vec<u64>,
    pub(crate) extension: Option<ProofExtension>,
    /// To whom its releases are re-encrypted.
    collector: Option<CollectorKey>,
    steps: Vec<Step>,
    /// The gate of each rule.
    rules: Vec<usize>,
    generators: OnceLock<Arc<CircuitGenerators>>,
}

impl Circuit {
    /// How many wires it has.
    pub fn wire_count(&self) -> usize {
        self.wires.len()
    }

    /// How many group elements a ciphertext has.
    pub fn element_count(&self) -> usize {
        self.elements.len()
    }

    /// How many totals a round has.
    pub fn output_count(&self) -> usize {
        self.outputs.len()
    }

    /// The bits that its Bulletproof covers, padding included.
    pub fn range_bits(&self) -> usize {
        self.ranges.total_bits()
    }

    /// The wires of a report, with its range bits.
    pub fn report_wires(&self) -> usize {
        self.wire_count() + self.range_bits()
    }

    /// What a quota counts: a report's wires, and the products that stand in for wires.
    pub fn size(&self) -> usize {
        self.report_wires() + self.products.len()
    }

    /// The exact size of a ciphertext with its proof.
    pub fn report_len(&self) -> usize {
        (self.elements.len()
            + 2
            + self.degree()
            + self.wires.len()
            + 2
            + self.ranges.word_count()
            + self.extension_words())
            * WORD
    }

    pub(crate) fn extension_words(&self) -> usize {
        self.extension.map_or(0, |extension| extension.word_count(self.elements.len()))
    }

    /// Hashed on first use, because a decryptor needs none for a report's circuit.
    ///
    /// A piece of a release may have more generators than it uses.
    pub(crate) fn generators(&self) -> &CircuitGenerators {
        let hash = || CircuitGenerators::new(self.wires.len(), self.gate_generator_count());
        self.generators.get_or_init(|| Arc::new(hash()))
    }

    /// The outputs `u_j` and `v_j` of each element.
    pub(crate) fn element_outputs(&self) -> impl Iterator<Item = (&Bounded, Option<&Bounded>)> {
        let output = |index: usize| &self.outputs[index];
        self.elements.iter().map(move |element| (output(element.u), element.v.map(output)))
    }
}

impl fmt::Debug for Circuit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Circuit")
            .field("wires", &self.wires.len())
            .field("elements", &self.elements.len())
            .finish_non_exhaustive()
    }
}

/// A polynomial in the wires, whose value the proof keeps within `0..=max`.
#[derive(Clone, Debug)]
pub struct Bounded {
    /// Its part that is affine in the wires.
    pub(crate) form: Form,
    /// The rest, as a form over the circuit's products that have no wire.
    products: Form,
    pub(crate) max: u64,
}

impl Bounded {
    fn of(form: Form, max: u64) -> Self {
        Self { form, products: Form::default(), max }
    }

    /// The whole of it as a form, for a gate.
    fn wired(&self) -> &Form {
        assert!(self.products.wires().next().is_none(), "a gate reads only wires");
        &self.form
    }

    /// The largest value that it can have.
    pub fn max(&self) -> u64 {
        self.max
    }

    /// `max` less the value, which for a flag is its negation. It needs no wire.
    #[must_use]
    pub fn complement(&self) -> Self {
        Self {
            form: self.form.subtracted_from(self.max),
            products: self.products.times(-1),
            max: self.max,
        }
    }

    pub(crate) fn is_flag(&self) -> bool {
        self.max == 1
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Wire {
    Bit,
    Integer,
}

pub(crate) enum Gate {
    /// `w*w = w`. Nearly every gate is one, so both sides evaluate it directly.
    Bit(usize),
    Product {
        left: Form,
        right: Form,
        out: Form,
    },
}

/// The outputs that one ciphertext element carries on `G` and on `G2`.
#[derive(Clone, Copy)]
pub(crate) struct Element {
    pub(crate) u: usize,
    pub(crate) v: Option<usize>,
}
