//! A dishonest prover for each way in which the proof could be built wrongly.
//!
//! The forger follows the equations in plain arithmetic and takes its challenges from the real
//! transcript, so a forgery passes exactly when the verifier makes the mistake that it aims at.

use std::collections::HashSet;
use std::sync::Arc;

use heli_group::{Point, Scalar};
use rand_chacha::ChaCha8Rng;
use rand_core::{CryptoRng, RngCore, SeedableRng};

use super::transcript::{Combiners, StatementBound};
use super::*;
use crate::circuit::Gate;
use crate::form::Form;
use crate::group::{G, G2, P, Q, encode_points};
use crate::{Bounded, CircuitBuilder, Key, KeyCommitment};

/// Wires: a flag; three buckets; three bits of a number up to 5; its square.
const HONEST: [u64; 8] = [1, 0, 1, 0, 1, 1, 0, 9];
const FLAG_OF_TWO: [u64; 8] = [2, 0, 1, 0, 1, 1, 0, 9];
const SLOT: Slot = 7;

fn round(task: u8, id: &[u8]) -> Round {
    let mut builder = CircuitBuilder::default();
    let mut outputs = vec![builder.integer(1)];
    outputs.extend(builder.one_hot(3));
    let number = builder.integer(5);
    outputs.extend([builder.product(&number, &number).unwrap(), number]);
    outputs.into_iter().for_each(|output| builder.output(output));
    Round::new(Arc::new(builder.build()), Digest([task; 32]), id)
}

pub(super) fn statement(round: &Round) -> Statement<'_> {
    Statement { round, circuit: &round.circuit, subject: Subject::Report(SLOT) }
}

pub(super) fn dot(scalars: &[Scalar], points: &[Point]) -> Point {
    scalars.iter().zip(points).map(|(scalar, point)| scalar * point).sum()
}

struct Forger {
    round: Round,
    wires: Vec<Scalar>,
    /// The key that the proof uses, which a cheat may not have committed to.
    key: Scalar,
    commitment: Point,
    elements: Vec<Point>,
}

impl Forger {
    fn new(wires: [u64; 8]) -> Self {
        let round = round(1, b"round");
        let key = Scalar::from(1234u64).invert();
        let wires = wires.map(Scalar::from).to_vec();
        let value = |output: &Bounded| output.form.at(&wires);
        let elements = (round.circuit.element_outputs().zip(&round.bases))
            .map(|((u, v), base)| key * base + value(u) * *G + v.map_or(Scalar::ZERO, value) * *G2)
            .collect();
        Self { round, wires, key, commitment: key * *P, elements }
    }

    fn prove(self) -> Forgery {
        let rng = &mut ChaCha8Rng::seed_from_u64(2);
        let circuit = &self.round.circuit;
        let w = &self.wires;
        let a: Vec<_> = w.iter().map(|_| Scalar::random(rng)).collect();
        let [r_b, r_a, r_k] = [(); 3].map(|()| Scalar::random(rng));
        let value = |form: &Form| form.blinded(&Scalar::ONE, w);
        let (t1, t0): (Vec<_>, Vec<_>) = gates(circuit)
            .map(|[l, r, o]| {
                let t1 = value(&l) * r.linear(&a) + l.linear(&a) * value(&r) - o.linear(&a);
                (t1, l.linear(&a) * r.linear(&a))
            })
            .unzip();
        let generators = circuit.generators();
        let big_b = dot(w, &generators.wires) + dot(&t1, &generators.gates) + r_b * *Q;
        let big_a = dot(&a, &generators.wires) + dot(&t0, &generators.gates) + r_a * *Q;

        let (c, transcript) = StatementBound::new(
            &statement(&self.round),
            &KeyCommitment(self.commitment).encode(),
            &encode_points(&self.elements),
        )
        .commit(&big_b.encode(), &big_a.encode());
        let base = c.key * *P + dot(&c.elements, &self.round.bases);
        let big_r =
            r_k * base + dot(&c.fold_outputs(circuit, |output| output.form.linear(&a)), &[*G, *G2]);
        let x = transcript.challenge(&big_r.encode());
        let claim = Parts {
            commitment: KeyCommitment(self.commitment),
            elements: self.elements,
            b: big_b,
            a: big_a,
            r: big_r,
            f: w.iter().zip(&a).map(|(w, a)| x * w + a).collect(),
            z_b: x * r_b + r_a,
            z_k: x * self.key + r_k,
            c,
            x,
        };
        Forgery { round: self.round, claim }
    }
}

fn gates(circuit: &Circuit) -> impl Iterator<Item = [Form; 3]> {
    circuit.gates.iter().map(|gate| match gate {
        Gate::Bit(wire) => [(); 3].map(|()| Form::wire(*wire)),
        Gate::Product { left, right, out } => [left, right, out].map(Form::clone),
    })
}

/// A finished proof that can still be altered, with the challenges that the forger saw.
struct Forgery {
    round: Round,
    claim: Parts,
}

/// What a [`Claim`] has, with each point under its own name.
struct Parts {
    commitment: KeyCommitment,
    elements: Vec<Point>,
    b: Point,
    a: Point,
    r: Point,
    f: Vec<Scalar>,
    z_b: Scalar,
    z_k: Scalar,
    c: Combiners,
    x: Scalar,
}

impl Forgery {
    /// The left side minus the right side of each equation, under the forger's challenges.
    fn errors(&self) -> [Point; 2] {
        let Parts { commitment, elements, b, a, r, f, z_b, z_k, c, x } = &self.claim;
        let circuit = &self.round.circuit;
        let at = |form: &Form| form.blinded(x, f);
        let t: Vec<_> = gates(circuit).map(|[l, r, o]| at(&l) * at(&r) - x * at(&o)).collect();
        let generators = circuit.generators();
        [
            x * b + a - dot(f, &generators.wires) - dot(&t, &generators.gates) - z_b * *Q,
            x * (c.key * commitment.0 + dot(&c.elements, elements)) + r
                - z_k * (c.key * *P + dot(&c.elements, &self.round.bases))
                - dot(&c.fold_outputs(circuit, |output| at(&output.form)), &[*G, *G2]),
        ]
    }

    fn as_received(&self) -> Claim {
        let Parts { commitment, elements, b, a, r, f, z_b, z_k, .. } = &self.claim;
        let mut bytes = encode_points(elements.iter().chain([b, a, r]));
        bytes.extend(f.iter().chain([z_b, z_k]).flat_map(Scalar::to_bytes));
        Claim::decode(&statement(&self.round), &commitment.encode(), &bytes).unwrap()
    }

    fn is_accepted(&self) -> bool {
        verify(&self.round, &[self.as_received()]) == [true]
    }
}

pub(super) fn verify(round: &Round, claims: &[Claim]) -> Vec<bool> {
    let verdicts = vartime_verify(round, &round.circuit, claims, &mut rand::thread_rng());
    verdicts.iter().map(Result::is_ok).collect()
}

#[test]
fn the_forger_passes_when_it_is_honest() {
    let forgery = Forger::new(HONEST).prove();
    assert_eq!(forgery.errors(), [Point::default(); 2]);
    assert!(forgery.is_accepted());
}

#[test]
fn wires_that_break_a_gate_are_rejected() {
    for (cheat, wires) in [
        ("a flag of two", FLAG_OF_TWO),
        ("two buckets", [1, 1, 1, 0, 1, 1, 0, 9]),
        ("no bucket", [1, 0, 0, 0, 1, 1, 0, 9]),
        ("one past the maximum", [1, 0, 1, 0, 2, 1, 1, 36]),
        ("a false square", [1, 0, 1, 0, 1, 1, 0, 8]),
    ] {
        assert!(!Forger::new(wires).prove().is_accepted(), "{cheat}");
    }
}

#[test]
fn junk_in_any_element_is_rejected() {
    for element in 0..4 {
        for junk in [*G, *G2, *P, *Q, round(1, b"round").bases[element]] {
            let mut forger = Forger::new(HONEST);
            forger.elements[element] += junk;
            assert!(!forger.prove().is_accepted());
        }
    }
}

#[test]
fn the_two_equations_have_their_own_weights() {
    let mut forger = Forger::new(HONEST);
    forger.elements[0] += *Q;
    let mut forgery = forger.prove();
    forgery.claim.z_b += forgery.claim.x * forgery.claim.c.elements[0];

    let [first, second] = forgery.errors();
    assert_eq!(first, -second, "the errors cancel under one weight");
    assert!(!forgery.is_accepted());
}

#[test]
fn two_reports_have_their_own_weights() {
    let responses: [fn(&mut Parts) -> &mut Scalar; 2] = [|c| &mut c.z_b, |c| &mut c.z_k];
    for response in responses {
        let claims = [Scalar::ONE, -Scalar::ONE].map(|shift| {
            let mut forgery = Forger::new(HONEST).prove();
            *response(&mut forgery.claim) += shift;
            forgery.as_received()
        });
        assert_eq!(verify(&round(1, b"round"), &claims), [false, false]);
    }
}

#[test]
fn the_key_commitment_has_its_own_challenge() {
    for element in 0..4 {
        // Encrypts under another key, and hides the difference where `c_j = c_0` would cancel it.
        let mut forger = Forger::new(HONEST);
        forger.commitment -= *P;
        forger.elements[element] += *P;
        assert!(!forger.prove().is_accepted());
    }
}

#[test]
fn each_element_has_its_own_challenge() {
    for (from, to) in (0..4).flat_map(|from| (0..from).map(move |to| (from, to))) {
        let mut forger = Forger::new(HONEST);
        forger.elements[from] -= *G;
        forger.elements[to] += *G;
        assert!(!forger.prove().is_accepted());
    }
}

#[test]
fn no_point_can_be_chosen_after_the_challenges() {
    type Repair = fn(&mut Parts, [Point; 2]);
    let bad_wires = || Forger::new(FLAG_OF_TWO);
    let bad_element = || {
        let mut forger = Forger::new(HONEST);
        forger.elements[1] += *G;
        forger
    };
    let cheats: [(&str, Forger, Repair); 6] = [
        ("B", bad_wires(), |p, [e, _]| p.b -= p.x.invert() * e),
        ("A", bad_wires(), |p, [e, _]| p.a -= e),
        ("R", bad_element(), |p, [_, e]| p.r -= e),
        ("K", bad_element(), |p, [_, e]| p.commitment.0 -= (p.x * p.c.key).invert() * e),
        ("C_1", bad_element(), |p, [_, e]| p.elements[0] -= (p.x * p.c.elements[0]).invert() * e),
        ("C_n", bad_element(), |p, [_, e]| p.elements[3] -= (p.x * p.c.elements[3]).invert() * e),
    ];
    for (point, forger, repair) in cheats {
        let mut forgery = forger.prove();
        let errors = forgery.errors();
        repair(&mut forgery.claim, errors);
        assert_eq!(forgery.errors(), [Point::default(); 2], "{point} repairs the proof");
        assert!(!forgery.is_accepted(), "{point} is not in the transcript");
    }
}

#[test]
fn the_combiners_depend_on_everything_before_them() {
    let base = round(1, b"a");
    let other_task = round(2, b"a");
    let other_id = round(1, b"b");
    let combiner = |round: &Round, subject, [key, element, b, a]: [u8; 4]| {
        let statement = Statement { round, circuit: &round.circuit, subject };
        let key = crate::EncodedCommitment([key; 32]);
        let (c, _) =
            StatementBound::new(&statement, &key, &[element; 32]).commit(&[b; 32], &[a; 32]);
        c.key
    };
    let slot = Subject::Report(0);
    let release = |set, piece| Subject::Release { set: Digest([set; 32]), piece };
    let combiners = [
        combiner(&base, slot, [0, 0, 0, 0]),
        combiner(&other_task, slot, [0, 0, 0, 0]),
        combiner(&other_id, slot, [0, 0, 0, 0]),
        combiner(&base, Subject::Report(1), [0, 0, 0, 0]),
        combiner(&base, release(0, 0), [0, 0, 0, 0]),
        combiner(&base, release(1, 0), [0, 0, 0, 0]),
        combiner(&base, release(0, 1), [0, 0, 0, 0]),
        combiner(&base, release(0, 2), [0, 0, 0, 0]),
        combiner(&base, slot, [1, 0, 0, 0]),
        combiner(&base, slot, [0, 1, 0, 0]),
        combiner(&base, slot, [0, 0, 1, 0]),
        combiner(&base, slot, [0, 0, 0, 1]),
    ];
    assert_eq!(combiners.iter().collect::<HashSet<_>>().len(), combiners.len());
}

/// The nonces of a real proof, as someone who knows the key and the wires recovers them.
fn nonces(wires: [u64; 8], rng: &mut impl rand_core::CryptoRngCore) -> Vec<Scalar> {
    let round = round(1, b"round");
    let key = Key(Scalar::from(5u64));
    let bytes = prove(&statement(&round), &key, &wires, rng);
    let Claim { f, x, z_k, .. } =
        Claim::decode(&statement(&round), &key.commit().encode(), &bytes).unwrap();
    let [x, z_k] = [x, z_k].map(Scalar::from);
    let a = f.into_iter().zip(wires).map(|(f, w)| Scalar::from(f) - x * Scalar::from(w));
    a.chain([z_k - x * key.0]).collect()
}

#[test]
fn nonces_are_fresh_distinct_and_full_width() {
    let rng = &mut ChaCha8Rng::seed_from_u64(3);
    let all = [nonces(HONEST, rng), nonces(HONEST, rng)].concat();
    assert_eq!(all.iter().collect::<HashSet<_>>().len(), all.len());
    assert!(all.iter().all(|nonce| nonce.as_bytes()[28..] != [0; 4]));
}

#[test]
fn a_stuck_generator_does_not_repeat_nonces_for_other_wires() {
    struct Stuck;
    impl CryptoRng for Stuck {}
    impl RngCore for Stuck {
        fn next_u32(&mut self) -> u32 {
            0
        }
        fn next_u64(&mut self) -> u64 {
            0
        }
        fn fill_bytes(&mut self, bytes: &mut [u8]) {
            bytes.fill(0);
        }
        fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), rand_core::Error> {
            self.fill_bytes(bytes);
            Ok(())
        }
    }
    // Two decompositions of 3, so the ciphertexts are equal and only the wires differ.
    let all = [nonces(HONEST, &mut Stuck), nonces([1, 0, 1, 0, 1, 0, 1, 9], &mut Stuck)].concat();
    assert_eq!(all.iter().collect::<HashSet<_>>().len(), all.len());
}

#[test]
fn bisection_names_exactly_the_invalid_proofs() {
    let valid = Forger::new(HONEST).prove();
    let invalid = Forger::new(FLAG_OF_TWO).prove();
    for pattern in 0..1 << 5 {
        let expected: Vec<bool> = (0..5).map(|i| pattern >> i & 1 == 1).collect();
        let claims: Vec<_> =
            expected.iter().map(|ok| if *ok { &valid } else { &invalid }.as_received()).collect();
        assert_eq!(verify(&valid.round, &claims), expected);
    }
}
