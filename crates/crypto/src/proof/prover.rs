//! Encryption and proving. No branch, address or running time here depends on a secret.

use std::iter;

use curve25519_dalek::traits::MultiscalarMul;
use curve25519_dalek::{RistrettoPoint, Scalar};
use rand_core::CryptoRngCore;
use subtle::{Choice, ConditionallySelectable};
use zeroize::Zeroizing;

use super::Statement;
use super::transcript::{Combiners, StatementBound};
use crate::circuit::{Gate, Wire};
use crate::group::{G, G2, P, Q, encode_points};
use crate::{Circuit, Key};

/// Returns the ciphertext of `wires`, which must satisfy the circuit, followed by its proof.
pub(crate) fn prove(
    statement: &Statement,
    key: &Key,
    wires: &[u64],
    rng: &mut impl CryptoRngCore,
) -> Vec<u8> {
    let mut out = encode_points(&encrypt(statement, key, wires));
    let transcript = StatementBound::new(statement, &key.commit().encode(), &out);
    let nonces = transcript.nonces(key, wires, 3 + wires.len(), rng);
    let (r_b, r_a, r_k, a) = (&nonces[0], &nonces[1], &nonces[2], &nonces[3..]);

    let b_point = commit_wires(statement.circuit, wires, a, r_b).compress().0;
    let a_point = commit_nonces(statement.circuit, a, r_a).compress().0;
    let (combiners, transcript) = transcript.commit(&b_point, &a_point);
    let r_point = commit_link(statement, &combiners, a, r_k).compress().0;
    let x = transcript.challenge(&r_point);

    let f = iter::zip(wires, a).map(|(w, a)| x * Scalar::from(*w) + a);
    let responses = f.chain([x * r_b + r_a, x * key.0 + r_k]);
    out.extend([b_point, a_point, r_point].as_flattened());
    out.extend(responses.flat_map(|scalar| scalar.to_bytes()));
    out
}

/// `C_j = k*H_j + u_j*G + v_j*G2`
fn encrypt(statement: &Statement, key: &Key, wires: &[u64]) -> Vec<RistrettoPoint> {
    let Circuit { outputs, elements, .. } = statement.circuit;
    let value = |output: usize| outputs[output].form.value(wires);
    iter::zip(elements, &statement.round.bases)
        .map(|(element, base)| match outputs[element.u].is_flag() {
            true => {
                let v = element.v.map_or(0, value);
                key.0 * base + times_bit(value(element.u), &G) + times_bit(v, &G2)
            }
            false => RistrettoPoint::multiscalar_mul([key.0, value(element.u).into()], [base, &G]),
        })
        .collect()
}

/// `B = sum w_i*U_i + sum t1_g*V_g + r_B*Q`
fn commit_wires(circuit: &Circuit, wires: &[u64], a: &[Scalar], r_b: &Scalar) -> RistrettoPoint {
    let generators = circuit.generators();
    let mut sum = SecretSum::new(wires.len() + circuit.gates.len() + 1);
    let mut bits = RistrettoPoint::default();
    for ((kind, w), u) in circuit.wires.iter().zip(wires).zip(&generators.wires) {
        match kind {
            Wire::Bit => bits += times_bit(*w, u),
            Wire::Integer => sum.push(Scalar::from(*w), u),
        }
    }
    for (gate, v) in circuit.gates.iter().zip(&generators.gates) {
        let t1 = match gate {
            Gate::Bit(i) => Scalar::conditional_select(&-a[*i], &a[*i], choice(wires[*i])),
            Gate::Product { left, right, out } => {
                Scalar::from(left.value(wires)) * right.linear(a)
                    + left.linear(a) * Scalar::from(right.value(wires))
                    - out.linear(a)
            }
        };
        sum.push(t1, v);
    }
    sum.push(*r_b, &Q);
    sum.evaluate() + bits
}

/// `A = sum a_i*U_i + sum t0_g*V_g + r_A*Q`
fn commit_nonces(circuit: &Circuit, a: &[Scalar], r_a: &Scalar) -> RistrettoPoint {
    let generators = circuit.generators();
    let mut sum = SecretSum::new(a.len() + circuit.gates.len() + 1);
    for (a, u) in iter::zip(a, &generators.wires) {
        sum.push(*a, u);
    }
    for (gate, v) in circuit.gates.iter().zip(&generators.gates) {
        let t0 = match gate {
            Gate::Bit(i) => a[*i] * a[*i],
            Gate::Product { left, right, .. } => left.linear(a) * right.linear(a),
        };
        sum.push(t0, v);
    }
    sum.push(*r_a, &Q);
    sum.evaluate()
}

/// `R = r_k*(c_0*P + sum c_j*H_j) + (sum c_j u_j'(a))*G + (sum c_j v_j'(a))*G2`
fn commit_link(statement: &Statement, c: &Combiners, a: &[Scalar], r_k: &Scalar) -> RistrettoPoint {
    let [u, v] = c.fold_outputs(statement.circuit, |form| form.linear(a));
    let mut sum = SecretSum::new(c.elements.len() + 3);
    sum.push(r_k * c.key, &P);
    for (c, base) in iter::zip(&c.elements, &statement.round.bases) {
        sum.push(r_k * c, base);
    }
    sum.push(u, &G);
    sum.push(v, &G2);
    sum.evaluate()
}

fn times_bit(bit: u64, point: &RistrettoPoint) -> RistrettoPoint {
    RistrettoPoint::conditional_select(&RistrettoPoint::default(), point, choice(bit))
}

fn choice(bit: u64) -> Choice {
    Choice::from(bit as u8 & 1)
}

/// A multiscalar multiplication whose scalars are secret.
struct SecretSum<'a> {
    scalars: Zeroizing<Vec<Scalar>>,
    points: Vec<&'a RistrettoPoint>,
}

impl<'a> SecretSum<'a> {
    /// A vector that grew would leave unwiped copies behind, so `capacity` must cover every term.
    fn new(capacity: usize) -> Self {
        Self {
            scalars: Zeroizing::new(Vec::with_capacity(capacity)),
            points: Vec::with_capacity(capacity),
        }
    }

    fn push(&mut self, scalar: Scalar, point: &'a RistrettoPoint) {
        self.scalars.push(scalar);
        self.points.push(point);
    }

    fn evaluate(self) -> RistrettoPoint {
        RistrettoPoint::multiscalar_mul(self.scalars.iter(), self.points)
    }
}
