//! The aggregator's side of the proof.

use std::iter;

use heli_group::{Point, Scalar};
use thiserror::Error;

use super::link::Statement;
use super::message::{Proof, take};
use super::projection::LINKS;
use super::relations::{COMMITTED, Combination, Equations, GENERATORS, subsets};
use crate::lattice::key::Seed;

/// Why an upload must be left out.
#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum InvalidProof {
    #[error("the upload's proof cannot be decoded")]
    Malformed,
    #[error("the upload's proof does not show a vector and a weight within the task's bounds")]
    False,
    #[error(
        "the upload's proof is not for the decryptors' shares of its key, \
         so the client or a decryptor is at fault"
    )]
    OtherKey,
}

/// A proof that holds if the decryptors give the commitments that it claims for them.
#[must_use = "a client can claim any commitments"]
pub struct Unconfirmed {
    query: Vec<u8>,
    claimed: [Point; LINKS],
}

impl Unconfirmed {
    /// What each decryptor is asked. It has the same size for every task.
    pub fn query(&self) -> &[u8] {
        &self.query
    }

    /// Finishes the check, with every decryptor's [answer](super::answer_query).
    pub fn confirm(self, answers: &[Vec<u8>]) -> Result<(), InvalidProof> {
        let mut sums = [Point::default(); LINKS];
        for answer in answers {
            let commitments: Option<[_; LINKS]> = take(&mut &answer[..], Point::decode);
            for (sum, commitment) in
                iter::zip(&mut sums, commitments.ok_or(InvalidProof::OtherKey)?)
            {
                *sum += commitment;
            }
        }
        if sums == self.claimed { Ok(()) } else { Err(InvalidProof::OtherKey) }
    }
}

/// Replays the prover's transcript, and checks its responses.
pub(super) fn verify(
    mut statement: Statement,
    own: &Seed,
    proof: &Proof,
) -> Result<Unconfirmed, InvalidProof> {
    statement.transcript.absorb_points([proof.wires[0]]);
    let links = statement.links(own);
    let mut transcript = statement.transcript;
    transcript.absorb_points(iter::once(proof.wires[1]).chain(proof.hidden_terms));
    let subsets = subsets(&transcript);
    transcript.absorb(proof.subset_sums.as_flattened());
    let equations = Equations {
        limits: statement.limits,
        factors: &links.factors,
        known_terms: links.known_terms,
        subsets: &subsets,
        subset_sums: &proof.subset_sums,
    };
    let combination = equations.combine(transcript.scalars());
    transcript.absorb_points(proof.nonces.into_iter().chain(proof.coefficients));
    let e = transcript.scalars()();

    if !(opens(proof, 0, e) && opens(proof, 1, e) && satisfies(proof, &combination, e)) {
        return Err(InvalidProof::False);
    }
    Ok(Unconfirmed { query: links.query, claimed: proof.hidden_terms })
}

/// `Com(responses) = e * Com(wires) + Com(nonces)`, for one of the two commitments.
fn opens(proof: &Proof, part: usize, e: Scalar) -> bool {
    let range = COMMITTED[part].clone();
    let scalars = proof.responses[range.clone()].iter().chain([&proof.blinding_responses[part]]);
    let points = GENERATORS.wires[range].iter().chain([&GENERATORS.blinding]);
    Point::vartime_sum_of_products(scalars, points) == e * proof.wires[part] + proof.nonces[part]
}

/// `Com(combination at the responses) + e^2 * hidden terms = Com(t_0) + e * Com(t_1)`
///
/// The right side has no `e^2`, so the combination is zero at the wires.
fn satisfies(proof: &Proof, combination: &Combination, e: Scalar) -> bool {
    let responses = &proof.responses;
    let value = combination.quadratic_part(responses, responses)
        + e * combination.linear_part(responses)
        + e * e * combination.constant;
    let hidden = Point::vartime_sum_of_products(combination.hidden, proof.hidden_terms);
    GENERATORS.commit_to_one(value, proof.equation_blinding) + e * e * hidden
        == proof.coefficients[0] + e * proof.coefficients[1]
}
