//! The client's side of the proof. No step's time depends on the plaintext.

use std::{array, iter};

use heli_group::Scalar;
use rand_core::CryptoRngCore;
use zeroize::Zeroizing;

use super::link::{HiddenTerms, Links, Statement};
use super::message::Proof;
use super::projection::LINKS;
use super::relations::{
    COMMITTED, Equations, GENERATORS, SUBSET_SUM_BYTES, SUBSET_SUMS, WIRES, subsets,
};
use crate::lattice::key::Seed;
use crate::lattice::ring::Q;

/// A client's seeds, one from each key holder.
#[derive(Clone, Copy)]
pub struct Seeds<'a> {
    /// The aggregator's.
    pub aggregator: &'a Seed,
    /// Each decryptor's.
    pub decryptors: &'a [Seed],
}

impl<'a> Seeds<'a> {
    /// Every key holder's seed.
    pub fn all(self) -> impl Iterator<Item = &'a Seed> {
        self.decryptors.iter().chain([self.aggregator])
    }
}

/// Proves that `first_wires`, which begin with a projection, satisfy the equations of `statement`.
pub(super) fn prove(
    mut statement: Statement,
    seeds: Seeds,
    first_wires: &[Scalar],
    rng: &mut impl CryptoRngCore,
) -> Proof {
    let mut wires = Zeroizing::new(Vec::with_capacity(WIRES));
    let blindings = random_scalars(2, rng);
    let commit = |wires: &[Scalar], blindings: &[Scalar], part: usize| {
        GENERATORS.commit(wires, COMMITTED[part].clone(), blindings[part])
    };

    // 1. Commit to the projection. The challenge is the links' factors.
    wires.extend(first_wires);
    let first = commit(&wires, &blindings, 0);
    statement.transcript.absorb_points([first]);
    let links = statement.links(seeds.aggregator);
    let mut transcript = statement.transcript;

    // 2. Commit to the quotients and the masks. The challenge is the subsets.
    let mut hidden = HiddenTerms::default();
    for seed in seeds.decryptors {
        hidden.add(statement.round.id(), seed, &links.query);
    }
    let hidden_terms = hidden.commit();
    let quotients = quotients(&wires, &links, &hidden);
    wires.extend(*quotients);
    wires.extend((0..SUBSET_SUMS).map(|_| mask(rng)));
    let second = commit(&wires, &blindings, 1);
    transcript.absorb_points(iter::once(second).chain(hidden_terms));
    let subsets = subsets(&transcript);

    // 3. Send the subsets' sums. The challenge combines all equations into one.
    let subset_sums = subsets.each_ref().map(|subset| subset_sum(&wires, subset));
    transcript.absorb(subset_sums.as_flattened());
    let equations = Equations {
        limits: statement.limits,
        factors: &links.factors,
        known_terms: links.known_terms,
        subsets: &subsets,
        subset_sums: &subset_sums,
    };
    let combination = equations.combine(transcript.scalars());

    // 4. At `e*x + n`, that equation is `e^2 * 0 + e*t_1 + t_0`. Commit to `n`, `t_0` and `t_1`.
    let nonces = random_scalars(WIRES, rng);
    let nonce_blindings = random_scalars(2, rng);
    let nonce_commitments = [0, 1].map(|part| commit(&nonces, &nonce_blindings, part));
    let cross = combination.quadratic_part(&wires, &nonces);
    let t = Zeroizing::new([
        combination.quadratic_part(&nonces, &nonces),
        cross + cross + combination.linear_part(&nonces),
    ]);
    let t_blindings = random_scalars(2, rng);
    let coefficients = [0, 1].map(|power| GENERATORS.commit_to_one(t[power], t_blindings[power]));
    transcript.absorb_points(nonce_commitments.into_iter().chain(coefficients));
    let e = transcript.scalars()();

    // 5. Answer `e`.
    let hidden_blinding: Scalar =
        iter::zip(combination.hidden, &*hidden.blindings).map(|(times, own)| times * own).sum();
    Proof {
        wires: [first, second],
        hidden_terms,
        subset_sums,
        nonces: nonce_commitments,
        coefficients,
        responses: iter::zip(&*wires, &*nonces).map(|(wire, nonce)| e * wire + nonce).collect(),
        blinding_responses: [0, 1].map(|part| e * blindings[part] + nonce_blindings[part]),
        equation_blinding: t_blindings[0] + e * t_blindings[1] - e * e * hidden_blinding,
    }
}

/// `k = (<factors, y> - known term + hidden term) / q`. It is a small whole number if the link holds.
fn quotients(wires: &[Scalar], links: &Links, hidden: &HiddenTerms) -> Zeroizing<[Scalar; LINKS]> {
    let inverse = Scalar::from(Q).invert();
    Zeroizing::new(array::from_fn(|link| {
        let terms = iter::zip(links.factors[link], wires);
        let product: Scalar = terms.map(|(factor, wire)| Scalar::from(factor) * wire).sum();
        (product - Scalar::from(links.known_terms[link]) + hidden.values[link]) * inverse
    }))
}

/// A number from 2^118 to 3 * 2^118. It hides a sum of about 40 bits, and keeps it within 120 bits.
fn mask(rng: &mut impl CryptoRngCore) -> Scalar {
    let mut bytes = Zeroizing::new([0; 16]);
    rng.fill_bytes(&mut *bytes);
    Scalar::from((u128::from_le_bytes(*bytes) >> 9) + (1 << 118))
}

fn subset_sum(wires: &[Scalar], subset: &[usize]) -> [u8; SUBSET_SUM_BYTES] {
    let sum: Scalar = subset.iter().map(|wire| wires[*wire]).sum();
    array::from_fn(|index| sum.as_bytes()[index])
}

fn random_scalars(count: usize, rng: &mut impl CryptoRngCore) -> Zeroizing<Vec<Scalar>> {
    Zeroizing::new((0..count).map(|_| Scalar::random(rng)).collect())
}
