//! The verifier's side of the [transcript](super::transcript).
//!
//! It has all of a proof's messages at once, so it lists them, and many proofs are hashed together.

use heli_group::Move::{self, Challenge, Message};
use heli_group::{PublicScalar, play_script};
use merlin::Transcript;

use super::Statement;
use super::transcript::{Combiners, PROTOCOL, short_scalar};
use crate::group::WORD;
use crate::{Circuit, EncodedCommitment};

type Word = [u8; WORD];

/// The bytes of a weight or a combiner.
const SHORT: usize = 16;

/// A statement and the words of its proof, each under its name.
pub(super) struct Messages<'a> {
    statement: &'a Statement<'a>,
    role: &'static [u8],
    subject: Vec<u8>,
    commitment: &'a EncodedCommitment,
    /// `C_1 .. C_n, B, A, R_0 .. R_(d-1)`
    pub(super) points: &'a [Word],
    /// `f_1 .. f_m, z_B, z_k`
    pub(super) scalars: &'a [Word],
    /// `W_1 .. W_r, T, z_s` and the Bulletproof, or nothing.
    pub(super) ranges: &'a [Word],
    /// An extension's points, `T` and `z`, or nothing.
    pub(super) extension: &'a [Word],
}

impl<'a> Messages<'a> {
    /// Splits `bytes`, which must have the length of the circuit's reports.
    pub(super) fn new(
        statement: &'a Statement,
        commitment: &'a EncodedCommitment,
        bytes: &'a [u8],
    ) -> Self {
        let circuit = statement.circuit;
        let (words, _) = bytes.as_chunks();
        let (points, words) = words.split_at(circuit.element_count() + 2 + circuit.degree());
        let (scalars, words) = words.split_at(circuit.wire_count() + 2);
        let (ranges, extension) = words.split_at(circuit.ranges.word_count());
        let (role, subject) = statement.subject.encode();
        Self { statement, role, subject, commitment, points, scalars, ranges, extension }
    }

    /// The encoding of `C_1 .. C_n`.
    pub(super) fn ciphertext(&self) -> &'a [u8] {
        self.points[..self.statement.circuit.element_count()].as_flattened()
    }

    /// `K`, and then [`Self::points`].
    pub(super) fn key_and_points(&self) -> Vec<Word> {
        [&[self.commitment.0], self.points].concat()
    }

    /// Every move of the transcript.
    pub(super) fn script(&self) -> Vec<Move<'_>> {
        let circuit = self.statement.circuit;
        let values = circuit.ranges.wires.len();
        let [b, a, links @ ..] = &self.points[circuit.element_count()..] else {
            unreachable!("report_len counts these words");
        };
        let mut script = self.script_to_fork();
        script.push(Message(b"B", b));
        script.push(Message(b"A", a));
        script.push(Challenge(b"c", SHORT * (1 + circuit.element_count() + values)));
        if values > 0 {
            script.push(Message(b"T", &self.ranges[values]));
        }
        if let [.., t, _] = self.extension {
            script.push(Message(b"addendum T", t));
        }
        script.push(Message(b"R", links.as_flattened()));
        script.push(Challenge(b"x", 64));
        script
    }

    /// The transcript of the Bulletproof.
    pub(super) fn fork(&self) -> Transcript {
        let mut script = self.script_to_fork();
        script.push(Message(b"fork", b"bulletproof"));
        play_script(PROTOCOL, &script).0
    }

    fn script_to_fork(&self) -> Vec<Move<'_>> {
        let Statement { round, circuit, .. } = self.statement;
        let mut script = Vec::with_capacity(16);
        script.push(Message(b"role", self.role));
        script.push(Message(b"task", &round.task.0));
        script.push(Message(b"round", &round.id));
        script.push(Message(b"subject", &self.subject));
        script.push(Message(b"K", &self.commitment.0));
        script.push(Message(b"C", self.ciphertext()));
        if let [points @ .., _, _] = self.extension {
            script.push(Message(b"addendum", points.as_flattened()));
        }
        if !circuit.folded_gates.is_empty() {
            script.push(Challenge(b"y", SHORT * circuit.folded_gates.len()));
        }
        if !self.ranges.is_empty() {
            script.push(Message(b"W", self.ranges[..circuit.ranges.wires.len()].as_flattened()));
        }
        script
    }
}

/// What a transcript gives.
pub(super) struct Challenges {
    /// The weight of each folded gate.
    pub(super) y: Vec<PublicScalar>,
    pub(super) c: Combiners<PublicScalar>,
    pub(super) x: PublicScalar,
}

impl Challenges {
    /// Splits the bytes that [`Messages::script`] has squeezed.
    pub(super) fn read(circuit: &Circuit, bytes: &[u8]) -> Self {
        let (short, x) = bytes.split_last_chunk().expect("the script ends with x");
        let (y, c) = short.as_chunks::<SHORT>().0.split_at(circuit.folded_gates.len());
        Self {
            y: y.iter().map(short_scalar).collect(),
            c: Combiners::read(c, circuit.element_count()),
            x: PublicScalar::from_uniform_bytes(x),
        }
    }
}
