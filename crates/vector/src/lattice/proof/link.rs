//! Ties a committed projection to its ciphertext, without showing anyone the plaintext.
//!
//! For random `factors`, let `w = R^T * factors` and `u = A^T * w`. If `y = R*v`, then modulo `q`
//!
//! ```text
//! <factors, y> = <w, c> - <u, s_aggregator> - <u, s_decryptors>
//! ```
//!
//! The aggregator works out the first two terms. For the last it sends the decryptors `u`, which is
//! one element of the ring for any length, and they answer with a commitment.

use std::{array, iter};

use heli_crypto::{Canonical, Digest};
use heli_group::{Point, Scalar};
use sha2::{Digest as _, Sha256};
use zeroize::Zeroizing;

use super::projection::{LINKS, PROJECTED, Projection, RowFactors};
use super::relations::{GENERATORS, Limits};
use super::transcript::Transcript;
use crate::keystream::Keystream;
use crate::lattice::key::{Secret, Seed, hash};
use crate::lattice::packing::{WrongLength, pack, packed_len, unpack};
use crate::lattice::ring::{self, Coefficients, DEGREE, Q, TransposedSum};
use crate::lattice::round::Round;

const BLOCK_LEN: usize = packed_len(DEGREE);
const QUERY_LEN: usize = LINKS * BLOCK_LEN;

/// What is to be proved of one upload, as the client and the aggregator both know it.
pub(super) struct Statement<'a> {
    pub(super) round: Round,
    pub(super) chunks: &'a [&'a [u8]],
    pub(super) limits: Limits,
    pub(super) projection: Projection,
    pub(super) transcript: Transcript,
}

/// The public side of the links' equations.
pub(super) struct Links {
    pub(super) factors: RowFactors,
    /// `<w, c> - <u, s_aggregator>` for each link.
    pub(super) known_terms: [u64; LINKS],
    /// Each link's `u`, packed.
    pub(super) query: Vec<u8>,
}

impl Statement<'_> {
    /// Draws the factors from the transcript, which must have the commitment to the projection by now.
    pub(super) fn links(&self, aggregator: &Seed) -> Links {
        let mut uniform = [0; DEGREE];
        ring::uniform(&self.transcript.key(), &mut uniform);
        let factors = array::from_fn(|link| uniform.as_chunks::<PROJECTED>().0[link]);

        let mut transposed = self.projection.transposed(&factors, self.round.parameters.words());
        let mut w = Box::new([[0; DEGREE]; LINKS]);
        let mut u: [_; LINKS] = array::from_fn(|_| TransposedSum::zero());
        let mut known_terms = [0; LINKS];
        let mut ciphertext = [0; DEGREE];
        let mut base = [0; DEGREE];
        let blocks = self.chunks.iter().flat_map(|chunk| chunk.chunks(BLOCK_LEN));
        for (index, packed) in blocks.enumerate() {
            transposed.next_block(&mut w);
            unpack(&mut ciphertext, packed);
            self.round.base(index, &mut base);
            for link in 0..LINKS {
                let term = ring::inner_product(&w[link], &ciphertext);
                known_terms[link] = ring::add(known_terms[link], term);
                u[link].add_product(&base, &mut w[link]);
            }
        }

        let share = Secret::derive(self.round.id(), [aggregator.clone()]);
        let mut query = Vec::with_capacity(QUERY_LEN);
        for (term, u) in iter::zip(&mut known_terms, u.map(TransposedSum::into_coefficients)) {
            *term = ring::add(*term, Q - ring::inner_product(&*u, &share.0));
            pack(&*u, &mut query);
        }
        Links { factors, known_terms, query }
    }
}

/// A decryptor's term of each link, with the blinding of its commitment. The client works out the same.
#[derive(Default)]
pub(super) struct HiddenTerms {
    pub(super) values: Zeroizing<[Scalar; LINKS]>,
    pub(super) blindings: Zeroizing<[Scalar; LINKS]>,
}

impl HiddenTerms {
    /// Adds the terms of the decryptor that has `seed`.
    ///
    /// The blindings depend on the whole query. If two queries shared one, the difference of their
    /// answers would be a logarithm of 55 bits, and some thousands of those would give the key.
    pub(super) fn add(&mut self, round: Digest, seed: &Seed, query: &[u8]) {
        let share = Secret::derive(round, [seed.clone()]);
        let asked = Canonical::new("norm blinding").bytes(&seed.0).bytes(round);
        let mut stream = Keystream::new(&hash(asked.bytes(Sha256::digest(query))));
        let mut u: Coefficients = [0; DEGREE];
        let mut bytes = Zeroizing::new([0; 64]);
        for (link, packed) in query.chunks(BLOCK_LEN).enumerate() {
            unpack(&mut u, packed);
            self.values[link] += Scalar::from(ring::inner_product(&u, &share.0));
            stream.fill_bytes(&mut *bytes);
            self.blindings[link] += Scalar::from_bytes_mod_order_wide(&bytes);
        }
    }

    pub(super) fn commit(&self) -> [Point; LINKS] {
        array::from_fn(|link| GENERATORS.commit_to_one(self.values[link], self.blindings[link]))
    }
}

/// A decryptor's answer to the aggregator's `query` on one upload. `seed` is its own for that slot.
///
/// The answer looks random to anyone without the seed, whatever the query. So it needs no policy.
pub fn answer_query(round: Digest, seed: &Seed, query: &[u8]) -> Result<Vec<u8>, WrongLength> {
    if query.len() != QUERY_LEN {
        return Err(WrongLength(QUERY_LEN));
    }
    let mut terms = HiddenTerms::default();
    terms.add(round, seed, query);
    Ok(terms.commit().iter().flat_map(Point::encode).collect())
}
