//! What a member sends in place of the dropouts' masks, and its proof.
//!
//! With `s` for the sum of its shares of their keys, block `b` of a stand-in is `H_b^s`. The shares'
//! commitments multiply to `g^s`. The member proves that a random product of its blocks has that
//! same exponent, so the proof costs about one block however many there are.

use std::iter;

use crypto_bigint::{BoxedUint, ConcatenatingMul, Resize};
use heli_crypto::Canonical;
use heli_vector::Keystream;
use rand_core::CryptoRngCore;
use zeroize::Zeroizing;

use super::JoyeLibert;
use super::group::{Element, SLACK_BITS, draw, encode, product_of_powers_vartime};

const CHALLENGE_BITS: u32 = 128;
const CHALLENGE_BYTES: usize = CHALLENGE_BITS as usize / 8;

/// A member's share of the masks that the dropouts would have added.
#[derive(Default)]
pub(crate) struct StandIn {
    pub(crate) blocks: Vec<u8>,
    /// A challenge and a response, if the task has checks.
    pub(crate) proof: Vec<u8>,
}

impl JoyeLibert {
    /// Takes the member's share of each dropout's key. It costs one exponentiation a block, however many they are.
    pub(crate) fn stand_in(
        &self,
        position: usize,
        shares: &[Zeroizing<Vec<u8>>],
        rng: &mut impl CryptoRngCore,
    ) -> StandIn {
        if shares.is_empty() {
            return StandIn::default();
        }
        let sum = self.sharing.sum(shares.iter().map(|share| &share[..]));
        let blocks = self.powers(&sum, sum.bits_precision());
        let proof = self.shape.has_checks.then(|| self.prove(position, &sum, &blocks, rng));
        StandIn { blocks, proof: proof.unwrap_or_default() }
    }

    /// The size of a stand-in's proof.
    pub(super) fn proof_len(&self) -> usize {
        CHALLENGE_BYTES + self.response_bits() as usize / 8
    }

    /// `response = nonce + challenge * sum`, over the integers.
    fn prove(
        &self,
        position: usize,
        sum: &BoxedUint,
        blocks: &[u8],
        rng: &mut impl CryptoRngCore,
    ) -> Vec<u8> {
        let generator = &self.commitments.generator;
        let statement = self.statement(position, &generator.pow(sum), blocks);
        let base = combine(&statement, self.bases());
        let nonce = draw(&mut Keystream::random(rng), self.nonce_bits());
        let challenge = challenge(statement, [generator.pow(&nonce), base.pow(&nonce)]);

        let product = Zeroizing::new(sum.concatenating_mul(&number(&challenge)));
        let mut response = (&*nonce).resize(self.response_bits());
        response.wrapping_add_assign(&*product);
        [&challenge[..], &response.to_le_bytes()].concat()
    }

    /// Whether `blocks` are the stand-in for the dropouts whose envelopes have these `commitments`.
    ///
    /// A proof holds up to the sign of each block. Opening squares the signs away.
    pub(crate) fn is_stand_in_proved(
        &self,
        position: usize,
        commitments: &[&[u8]],
        blocks: &[u8],
        proof: &[u8],
    ) -> bool {
        let Some((claimed, response)) = proof.split_first_chunk() else { return false };
        let response = BoxedUint::from_le_slice_truncated(response, self.response_bits());
        let shares = commitments.iter().map(|commitment| self.share_commitment(commitment));
        let committed = shares.fold(self.commitments.one(), |product, share| product * share);
        let statement = self.statement(position, &committed, blocks);
        let base = combine(&statement, self.bases());
        let elements =
            blocks.chunks(self.group.element_len()).map(|block| self.group.decode(block));
        let power = combine(&statement, elements);

        // The announcement is `base^response / power^challenge`, in each of the two groups.
        let announcement = |base: &Element, power: &Element| {
            let inverse = power.pow(&number(claimed)).invert_vartime().into_option()?;
            Some(base.pow(&response) * inverse)
        };
        let in_commitments = announcement(&self.commitments.generator, &committed);
        in_commitments
            .zip(announcement(&base, &power))
            .is_some_and(|announcements| challenge(statement, announcements.into()) == *claimed)
    }

    fn statement(&self, position: usize, committed: &Element, blocks: &[u8]) -> Canonical {
        let out = Canonical::new("stand-in").bytes(self.shape.id).number(position as u64);
        Canonical::new("stand-in proof").bytes(out.bytes(encode(committed)).bytes(blocks).digest())
    }

    /// A nonce hides the challenge times any sum of shares.
    fn nonce_bits(&self) -> u32 {
        self.sharing.sum_bits() + CHALLENGE_BITS + SLACK_BITS
    }

    fn response_bits(&self) -> u32 {
        self.nonce_bits() + 64
    }
}

/// The product of the `elements`, each to a power that the `statement` fixes.
fn combine(statement: &Canonical, elements: impl Iterator<Item = Element>) -> Element {
    let elements = Vec::from_iter(elements);
    let mut stream = Keystream::new(&statement.digest().0);
    let weights = Vec::from_iter(elements.iter().map(|_| draw(&mut stream, CHALLENGE_BITS)));
    let terms = iter::zip(elements, weights.iter().map(|weight| &**weight));
    product_of_powers_vartime(&Vec::from_iter(terms))
}

fn challenge(statement: Canonical, announcements: [Element; 2]) -> [u8; CHALLENGE_BYTES] {
    let transcript =
        announcements.iter().fold(statement, |out, element| out.bytes(encode(element)));
    *transcript.digest().0.first_chunk().expect("a digest is longer")
}

fn number(challenge: &[u8; CHALLENGE_BYTES]) -> BoxedUint {
    BoxedUint::from_le_slice_truncated(challenge, CHALLENGE_BITS)
}
