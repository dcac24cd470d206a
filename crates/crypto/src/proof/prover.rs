//! Encryption and proving. No branch, address or running time here depends on a secret.
//! Only a Bulletproof, in `ranges`, and `H*`, which is public, have parts in variable time.

use std::iter;

use heli_group::{Point, Scalar};
use rand_core::CryptoRngCore;
use subtle::{Choice, ConditionallySelectable};
use zeroize::Zeroizing;

use super::extension::ExtensionProver;
use super::ranges::RangeProver;
use super::transcript::{Combiners, StatementBound};
use super::{Base, Bases, Statement};
use crate::circuit::{Gate, Wire};
use crate::group::{HALF, HALF_GS, encode_points};
use crate::{Circuit, Key, KeyCommitment, Round};

/// Returns the ciphertext of `wires`, which must satisfy the circuit, followed by its proof.
pub(crate) fn prove(
    statement: &Statement,
    key: &Key,
    wires: &[u64],
    rng: &mut impl CryptoRngCore,
) -> Vec<u8> {
    prove_with(&Bases::new(statement, |point| point), statement, key, wires, rng)
}

/// As constant in time as the multiplication of `bases` is.
pub(crate) fn prove_with(
    bases: &Bases<impl Base>,
    statement: &Statement,
    key: &Key,
    wires: &[u64],
    rng: &mut impl CryptoRngCore,
) -> Vec<u8> {
    let prover = Prover { circuit: statement.circuit, bases };
    let mut halves = prover.encrypt_halves(key, wires);
    let extension = ExtensionProver::begin(statement, key, wires, &mut halves, rng);
    let mut out = Point::encode_doubles(&halves).into_flattened();
    let commitment = KeyCommitment(times_key(key, &bases.p)).encode();
    let mut transcript = StatementBound::new(statement, &commitment, &out);
    extension.iter().for_each(|extension| extension.bind(&mut transcript));
    let y = transcript.gate_weights(statement.circuit);
    let mut nonces = transcript.nonces(key, wires, rng);
    let mut extension = extension.map(|extension| (extension, nonces.draw(1)));
    let degree = statement.circuit.degree();
    let drawn = nonces.draw(2 + degree + wires.len());
    let r_b = &drawn[0];
    let r_a = &drawn[1];
    let (r_k, a) = drawn[2..].split_at(degree);
    let mut ranges =
        RangeProver::commit(&statement.circuit.ranges, wires, &mut transcript, &mut nonces);

    let b_point = prover.commit_wires(wires, a, &y, r_b).encode();
    let a_point = prover.commit_nonces(a, &y, r_a).encode();
    let (combiners, mut transcript) = transcript.commit(&b_point, &a_point);
    if let Some(ranges) = &mut ranges {
        ranges.link(&combiners.values, a, &mut transcript);
    }
    let mut r_points = prover.commit_links(&combiners, wires, a, r_k);
    if let Some((extension, r)) = &mut extension {
        r_points[0] += extension.link(statement.circuit, a, &r[0], &mut transcript);
    }
    let r_points = encode_points(&r_points);
    let x = transcript.challenge(&r_points);

    // `z_k = x^d * k + sum x^k * r_k`, by Horner's rule.
    let z_k = r_k.iter().rev().fold(key.0, |sum, r| x * sum + r);
    let f = iter::zip(wires, a).map(|(w, a)| x * Scalar::from(*w) + a);
    let responses = f.chain([x * r_b + r_a, z_k]);
    out.extend([b_point, a_point].as_flattened());
    out.extend(r_points);
    out.extend(responses.flat_map(|scalar| scalar.to_bytes()));
    if let Some(ranges) = ranges {
        out.extend(ranges.respond(&combiners.values, &x));
    }
    if let Some((extension, r)) = extension {
        out.extend(extension.respond(&combiners, &r[0], &x));
    }
    out
}

/// The ciphertext alone, for a party that has no one to convince.
pub(crate) fn encrypt(round: &Round, key: &Key, wires: &[u64]) -> Vec<Point> {
    let bases = Bases::for_encryption(round, |point| point);
    let halves = Prover { circuit: &round.circuit, bases: &bases }.encrypt_halves(key, wires);
    halves.iter().map(|half| half + half).collect()
}

struct Prover<'a, B> {
    circuit: &'a Circuit,
    bases: &'a Bases<B>,
}

impl<B: Base> Prover<'_, B> {
    /// Half of each `C_j = k*H_j + u_j*G + v_j*G2`. Halves are encoded in a batch, with no square roots.
    fn encrypt_halves(&self, key: &Key, wires: &[u64]) -> Vec<Point> {
        let Circuit { outputs, elements, .. } = self.circuit;
        let Bases { round, g, g2, .. } = self.bases;
        let [half_g, half_g2] = &*HALF_GS;
        let half_key = Key(*HALF * key.0);
        let values = self.circuit.outputs_of(wires);
        let value = |output: usize| values[output];
        iter::zip(elements, round)
            .map(|(element, base)| {
                let u = value(element.u);
                let v = element.v.map_or(0, value);
                if outputs[element.u].is_flag() && element.v.is_none_or(|v| outputs[v].is_flag()) {
                    return times_key(&half_key, base)
                        + times_bit(u, half_g)
                        + times_bit(v, half_g2);
                }
                let scalars =
                    Zeroizing::new([half_key.0, *HALF * Scalar::from(u), *HALF * Scalar::from(v)]);
                let terms = 2 + usize::from(element.v.is_some());
                B::sum_of_products(&scalars[..terms], &[base, g, g2][..terms])
            })
            .collect()
    }

    /// `B = sum w_i*U_i + sum t1_g*V_g + r_B*Q`
    fn commit_wires(&self, wires: &[u64], a: &[Scalar], y: &[Scalar], r_b: &Scalar) -> Point {
        let Self { circuit, bases } = self;
        let mut sum = SecretSum::new(wires.len() + circuit.gates.len() + 1);
        let mut bits = Point::default();
        for ((kind, w), u) in circuit.wires.iter().zip(wires).zip(&bases.wires) {
            match kind {
                Wire::Bit => bits += times_bit(*w, u.point()),
                Wire::Integer => sum.push(Scalar::from(*w), u),
            }
        }
        let t1 = |gate: &Gate| match gate {
            Gate::Bit(i) => Scalar::conditional_select(&-a[*i], &a[*i], choice(wires[*i])),
            Gate::Product { left, right, out } => {
                Scalar::from(left.value(wires)) * right.linear(a)
                    + left.linear(a) * Scalar::from(right.value(wires))
                    - out.linear(a)
            }
        };
        for (t1, v) in circuit.fold_gates(y, t1).zip(&bases.gates) {
            sum.push(t1, v);
        }
        sum.push(*r_b, &bases.q);
        sum.evaluate() + bits
    }

    /// `A = sum a_i*U_i + sum t0_g*V_g + r_A*Q`
    fn commit_nonces(&self, a: &[Scalar], y: &[Scalar], r_a: &Scalar) -> Point {
        let Self { circuit, bases } = self;
        let mut sum = SecretSum::new(a.len() + circuit.gates.len() + 1);
        for (a, u) in iter::zip(a, &bases.wires) {
            sum.push(*a, u);
        }
        let t0 = |gate: &Gate| match gate {
            Gate::Bit(i) => a[*i] * a[*i],
            Gate::Product { left, right, .. } => left.linear(a) * right.linear(a),
        };
        for (t0, v) in circuit.fold_gates(y, t0).zip(&bases.gates) {
            sum.push(t0, v);
        }
        sum.push(*r_a, &bases.q);
        sum.evaluate()
    }

    /// `R_k = r_k*H* + (sum c_j u_jk)*G + (sum c_j v_jk)*G2`, for each `k` below `d`.
    ///
    /// `u_jk` is the coefficient of `x^k` in `x^d * u_j(f/x)`, and so that of `t^(d-k)` in `u_j(w + t*a)`.
    fn commit_links(
        &self,
        c: &Combiners,
        wires: &[u64],
        a: &[Scalar],
        r_k: &[Scalar],
    ) -> Vec<Point> {
        let Self { circuit, bases } = self;
        let h_star = vartime_fold_bases(c, bases);
        let w = Zeroizing::new(Vec::from_iter(wires.iter().map(|wire| Scalar::from(*wire))));
        let expansion = circuit.expand(&w, a);
        let link = |(k, r): (usize, &Scalar)| {
            let power = circuit.degree() - k;
            let [u, v] = c.fold_outputs(circuit, |output| expansion.coefficient(output, power));
            let scalars = Zeroizing::new([*r, u, v]);
            Point::sum_of_products(scalars.iter(), [&h_star, bases.g.point(), bases.g2.point()])
        };
        r_k.iter().enumerate().map(link).collect()
    }
}

/// `H* = c_0*P + sum c_j*H_j`, which the verifier knows too. The test of constant time leaves it out by its name.
#[inline(never)]
fn vartime_fold_bases(c: &Combiners, bases: &Bases<impl Base>) -> Point {
    let scalars = iter::once(&c.key).chain(&c.elements);
    Point::vartime_sum_of_products(
        scalars,
        iter::once(&bases.p).chain(&bases.round).map(Base::point),
    )
}

fn times_key<B: Base>(key: &Key, base: &B) -> Point {
    B::sum_of_products(std::slice::from_ref(&key.0), &[base])
}

fn times_bit(bit: u64, base: &Point) -> Point {
    Point::conditional_select(&Point::default(), base, choice(bit))
}

fn choice(bit: u64) -> Choice {
    Choice::from(bit as u8 & 1)
}

/// A multiscalar multiplication whose scalars are secret.
struct SecretSum<'a, B> {
    scalars: Zeroizing<Vec<Scalar>>,
    bases: Vec<&'a B>,
}

impl<'a, B: Base> SecretSum<'a, B> {
    /// A vector that grew would leave unwiped copies behind, so `capacity` must cover every term.
    fn new(capacity: usize) -> Self {
        Self {
            scalars: Zeroizing::new(Vec::with_capacity(capacity)),
            bases: Vec::with_capacity(capacity),
        }
    }

    fn push(&mut self, scalar: Scalar, base: &'a B) {
        self.scalars.push(scalar);
        self.bases.push(base);
    }

    fn evaluate(self) -> Point {
        B::sum_of_products(&self.scalars, &self.bases)
    }
}
