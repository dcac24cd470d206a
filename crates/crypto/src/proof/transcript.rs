//! The prover's Fiat-Shamir transcript, whose types fix the order of the moves.
//!
//! [`challenges`](super::challenges) has the same moves for a verifier.

use heli_group::{AnyScalar, Scalar, inner_product};
use merlin::{Transcript, TranscriptRng};
use rand_core::{CryptoRngCore, RngCore};
use zeroize::Zeroizing;

use super::Statement;
use crate::group::WORD;
use crate::{Bounded, Circuit, EncodedCommitment, Key};

pub(super) const PROTOCOL: &[u8] = b"heli/1 proof";

/// Has absorbed every public value.
pub(super) struct StatementBound {
    transcript: Transcript,
    elements: usize,
    values: usize,
}

impl StatementBound {
    pub(super) fn new(statement: &Statement, key: &EncodedCommitment, ciphertext: &[u8]) -> Self {
        let mut transcript = Transcript::new(PROTOCOL);
        let (role, subject) = statement.subject.encode();
        transcript.append_message(b"role", role);
        transcript.append_message(b"task", &statement.round.task.0);
        transcript.append_message(b"round", &statement.round.id);
        transcript.append_message(b"subject", &subject);
        transcript.append_message(b"K", &key.0);
        transcript.append_message(b"C", ciphertext);
        Self { transcript, elements: ciphertext.len() / WORD, values: 0 }
    }

    /// They stay secret even if `rng` is weak, because the key and the wires seed them too.
    pub(super) fn nonces(&self, key: &Key, wires: &[u64], rng: &mut impl CryptoRngCore) -> Nonces {
        let wires = Zeroizing::new(wires.iter().map(|w| w.to_le_bytes()).collect::<Vec<_>>());
        let builder = (self.transcript.build_rng())
            .rekey_with_witness_bytes(b"k", key.0.as_bytes())
            .rekey_with_witness_bytes(b"w", wires.as_flattened());
        Nonces(builder.finalize(rng))
    }

    pub(super) fn commit_extension(&mut self, points: &[u8]) {
        self.transcript.append_message(b"addendum", points);
    }

    /// Squeezes a 128-bit weight `y_g` for each folded gate. With none, the transcript stays as it is.
    pub(super) fn gate_weights(&mut self, circuit: &Circuit) -> Vec<Scalar> {
        let mut bytes = vec![[0; 16]; circuit.folded_gates.len()];
        if !bytes.is_empty() {
            self.transcript.challenge_bytes(b"y", bytes.as_flattened_mut());
        }
        bytes.iter().map(short_scalar).collect()
    }

    /// Absorbs `W_1 .. W_r`, and returns the transcript of their Bulletproof.
    pub(super) fn commit_values(&mut self, commitments: &[u8]) -> Transcript {
        self.transcript.append_message(b"W", commitments);
        self.values = commitments.len() / WORD;
        let mut fork = self.transcript.clone();
        fork.append_message(b"fork", b"bulletproof");
        fork
    }

    pub(super) fn commit(mut self, b: &[u8; WORD], a: &[u8; WORD]) -> (Combiners, WiresBound) {
        self.transcript.append_message(b"B", b);
        self.transcript.append_message(b"A", a);
        let mut bytes = vec![[0; 16]; 1 + self.elements + self.values];
        self.transcript.challenge_bytes(b"c", bytes.as_flattened_mut());
        (Combiners::read(&bytes, self.elements), WiresBound(self.transcript))
    }
}

pub(super) fn short_scalar<S: AnyScalar>(bytes: &[u8; 16]) -> S {
    S::from(u128::from_le_bytes(*bytes))
}

/// A prover's secret randomness.
pub(super) struct Nonces(pub(super) TranscriptRng);

impl Nonces {
    /// Independent full-width scalars.
    pub(super) fn draw(&mut self, count: usize) -> Zeroizing<Vec<Scalar>> {
        let mut bytes = Zeroizing::new(vec![[0; 64]; count]);
        self.0.fill_bytes(bytes.as_flattened_mut());
        Zeroizing::new(bytes.iter().map(Scalar::from_bytes_mod_order_wide).collect())
    }
}

/// Has absorbed `B` and `A`.
pub(super) struct WiresBound(Transcript);

impl WiresBound {
    pub(super) fn commit_values_link(&mut self, t: &[u8; WORD]) {
        self.0.append_message(b"T", t);
    }

    pub(super) fn commit_extension_link(&mut self, t: &[u8; WORD]) {
        self.0.append_message(b"addendum T", t);
    }

    /// Absorbs `R_0 .. R_(d-1)` and squeezes `x`.
    pub(super) fn challenge(mut self, r: &[u8]) -> Scalar {
        self.0.append_message(b"R", r);
        let mut bytes = [0; 64];
        self.0.challenge_bytes(b"x", &mut bytes);
        Scalar::from_bytes_mod_order_wide(&bytes)
    }
}

/// The 128-bit challenges that fold `K` and the ciphertext into one equation.
pub(super) struct Combiners<S = Scalar> {
    /// `c_0`
    pub(super) key: S,
    /// `c_1 .. c_n`
    pub(super) elements: Vec<S>,
    /// `d_1 .. d_r`, which fold the commitments of a Bulletproof into another.
    pub(super) values: Vec<S>,
}

impl<S: AnyScalar> Combiners<S> {
    /// Splits the bytes of the challenge `c`, for a ciphertext with so many elements.
    pub(super) fn read(bytes: &[[u8; 16]], elements: usize) -> Self {
        let (elements, values) = bytes[1..].split_at(elements);
        Self {
            key: short_scalar(&bytes[0]),
            elements: elements.iter().map(short_scalar).collect(),
            values: values.iter().map(short_scalar).collect(),
        }
    }

    /// `sum c_j*u_j` and `sum c_j*v_j`, with each output evaluated by `evaluate`.
    pub(super) fn fold_outputs(
        &self,
        circuit: &Circuit,
        evaluate: impl Fn(&Bounded) -> S,
    ) -> [S; 2] {
        let pairs = || self.elements.iter().zip(circuit.element_outputs());
        [
            inner_product(pairs().map(|(c, (u, _))| (c, evaluate(u)))),
            inner_product(pairs().filter_map(|(c, (_, v))| Some((c, evaluate(v?))))),
        ]
    }
}
