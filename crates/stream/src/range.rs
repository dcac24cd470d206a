//! Checked readings: a proof that their sum is in range, and the link from that proof to the ciphertext.
//!
//! For the readings of a run of ticks, whose sum is `M`, a device gives the aggregator
//!
//! ```text
//! C = M*G + r*H    with r = R(start) - R(end)
//! ```
//!
//! and proves that `M` and `bound - M` are not negative. `R` comes from the seed of the tags, so the
//! decryptor knows `r`, and **must never see `C`**. Commitments add up as ciphertexts do.
//!
//! Over all cells together, the servers' evaluations `a` and `d` differ by what the ciphertext really
//! holds, whichever cell the stream is in. Both add a random [`Offset`], and the decryptor gives the link
//! `d*G - r*H`. The aggregator checks that `a*G - link = C`, so it learns nothing that it could not have
//! worked out.

use std::ops::Range;
use std::sync::LazyLock;

use heli_crypto::{Canonical, Digest};
use heli_group::{ENCODED_BYTES, FixedBase, Point, RangeProof, RangeProofSetup, Scalar};
use merlin::Transcript;
use rand_core::CryptoRngCore;
use sha2::{Digest as _, Sha512};

use crate::{Key, Malformed, Readings, Tick, Writer};

/// The widths that a range proof can have, in bits.
const WIDTHS: [usize; 4] = [8, 16, 32, 64];

static H: LazyLock<Point> =
    LazyLock::new(|| Point::from_uniform_bytes(&Sha512::digest(b"heli/1 stream blinding").into()));
static H_TABLE: LazyLock<FixedBase> = LazyLock::new(|| FixedBase::new(&H));
/// `2^64 * G`
static CARRY: LazyLock<Point> = LazyLock::new(|| Point::mul_base(&Scalar::from(1u128 << 64)));
static SETUPS: LazyLock<[RangeProofSetup; 4]> = LazyLock::new(|| {
    let g = Point::mul_base(&Scalar::ONE);
    WIDTHS.map(|bits| RangeProofSetup::new(&g, &H, bits, 2))
});

/// The sum of the readings of one run of ticks, with a proof that it is in range.
#[derive(Clone, Debug)]
pub struct ProvedReadings {
    /// Their sum, which has one run.
    pub readings: Readings,
    commitment: Point,
    proof: Vec<u8>,
}

/// A commitment to the sum of some of one stream's readings, each part of which was proved in range.
#[derive(Clone, Copy, Debug, Default)]
pub struct Commitment(Point);

/// What both servers add to their shares before a link. Neither may choose it.
///
/// Shares are taken modulo 2^64, and a link shows whether they wrap: whether `a` is below `M`. An
/// aggregator can pick calls whose `a` is small, and would then compare `M` with numbers of its choice.
#[derive(Clone, Copy)]
pub struct Offset(u64);

impl Offset {
    /// What the decryptor publishes of its `secret`, before the aggregator picks its readings and its salt.
    pub fn promise(secret: &[u8]) -> Digest {
        Canonical::new("link promise").bytes(secret).digest()
    }

    /// The offset for the decryptor's `secret` and the aggregator's `salt`.
    pub fn new(secret: &[u8], salt: &[u8]) -> Self {
        let digest = Canonical::new("link offset").bytes(secret).bytes(salt).digest();
        Self(u64::from_le_bytes(digest.0.as_chunks().0[0]))
    }

    /// `(share + offset) * G`
    fn point(self, share: u64) -> Point {
        Point::mul_base(&share.wrapping_add(self.0).into())
    }
}

impl Writer {
    /// Encrypts a value for each tick from `start`, and proves that their sum is in range.
    ///
    /// `max` is the largest reading, times the highest weight. There must be a value, and the ticks
    /// must be unused. If the values are too large, the proof will fail.
    pub fn prove(
        &self,
        start: Tick,
        values: &[u64],
        max: u64,
        rng: &mut impl CryptoRngCore,
    ) -> ProvedReadings {
        let mut readings = Readings::default();
        for (tick, value) in (start..).zip(values) {
            readings.push(self.function(), self.encrypt(tick, *value));
        }
        let sum = values.iter().fold(0u64, |sum, value| sum.wrapping_add(self.weighted(*value)));
        let bound = bound(&readings, max);
        let blinding = blinding(self.tag_seed(), readings.runs());
        let commitment = Point::mul_base(&sum.into()) + H_TABLE.times(&blinding);
        let proof = setup(bound).vartime_prove(
            &mut transcript(&readings, bound),
            &[sum, bound.wrapping_sub(sum)],
            &[blinding, -blinding],
            rng,
        );
        ProvedReadings { readings, commitment, proof: proof.encode() }
    }
}

impl ProvedReadings {
    /// Its commitment, if the proof shows a sum from 0 to `max` times the number of readings.
    pub fn verify(&self, max: u64, rng: &mut impl CryptoRngCore) -> Option<Commitment> {
        let proof = RangeProof::decode(&self.proof)?;
        let bound = bound(&self.readings, max);
        let room = Point::mul_base(&bound.into()) - self.commitment;
        let transcript = &mut transcript(&self.readings, bound);
        let is_valid =
            setup(bound).vartime_verify(&proof, transcript, &[self.commitment, room], rng);
        is_valid.then_some(Commitment(self.commitment))
    }

    /// Its ticks.
    pub fn ticks(&self) -> Range<Tick> {
        self.readings.runs()[0].clone()
    }

    /// `start (8) | end (8) | ciphertext (16) | tag (16) | commitment (32) | proof`, little-endian.
    pub fn encode(&self) -> Vec<u8> {
        let Range { start, end } = self.ticks();
        let parts: [&[u8]; _] = [
            &start.to_le_bytes(),
            &end.to_le_bytes(),
            &self.readings.ciphertext.to_le_bytes(),
            &self.readings.tag.to_le_bytes(),
            &self.commitment.encode(),
            &self.proof,
        ];
        parts.concat()
    }

    /// Reads what [`Self::encode`] wrote.
    pub fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        let read = || {
            let (start, rest) = bytes.split_first_chunk()?;
            let (end, rest) = rest.split_first_chunk()?;
            let (ciphertext, rest) = rest.split_first_chunk()?;
            let (tag, rest) = rest.split_first_chunk()?;
            let (commitment, proof) = rest.split_first_chunk()?;
            let ticks = Tick::from_le_bytes(*start)..Tick::from_le_bytes(*end);
            let [ciphertext, tag] = [*ciphertext, *tag].map(u128::from_le_bytes);
            Some(Self {
                readings: Readings::new(Vec::from([ticks]), ciphertext, tag).ok()?,
                commitment: Point::decode(commitment)?,
                proof: proof.to_vec(),
            })
        };
        read().ok_or(Malformed("expected a run of ticks, its sum, a commitment and a proof"))
    }
}

impl Commitment {
    /// Adds the commitment to other readings of the same stream.
    pub fn add(&mut self, other: &Self) {
        self.0 += other.0;
    }

    /// Its bytes, for the aggregator's own storage.
    pub fn encode(&self) -> [u8; ENCODED_BYTES] {
        self.0.encode()
    }

    /// Reads what [`Self::encode`] wrote.
    pub fn decode(bytes: &[u8; ENCODED_BYTES]) -> Option<Self> {
        Point::decode(bytes).map(Self)
    }

    /// Whether the stream's ciphertext holds the committed sum, given the aggregator's
    /// [`whole_share`](crate::whole_shares) and the decryptor's [`link`](Key::link).
    pub fn is_linked(&self, whole_share: u64, offset: Offset, link: &[u8; ENCODED_BYTES]) -> bool {
        Point::decode(link).is_some_and(|link| {
            // The shares are taken modulo 2^64, so as whole numbers a - d is M or M - 2^64.
            let difference = self.0 + link - offset.point(whole_share);
            difference.is_identity() | (difference == *CARRY)
        })
    }
}

impl Key {
    /// The decryptor's link for a stream, from its own [`whole_share`](crate::whole_shares).
    pub fn link(
        &self,
        readings: &Readings,
        whole_share: u64,
        offset: Offset,
    ) -> [u8; ENCODED_BYTES] {
        let blinding = blinding(self.tag_seed(), readings.runs());
        (offset.point(whole_share) - H_TABLE.times(&blinding)).encode()
    }
}

/// The most that the readings can add up to.
fn bound(readings: &Readings, max: u64) -> u64 {
    readings.count().saturating_mul(max)
}

/// The narrowest setup whose range holds `bound`.
fn setup(bound: u64) -> &'static RangeProofSetup {
    let bits = (u64::BITS - bound.leading_zeros()) as usize;
    &SETUPS[WIDTHS.partition_point(|width| *width < bits)]
}

/// A proof is for one ciphertext, so it is of no use to another stream or other ticks.
fn transcript(readings: &Readings, bound: u64) -> Transcript {
    let mut transcript = Transcript::new(b"heli/1 stream range");
    transcript.append_u64(b"start", readings.runs()[0].start);
    transcript.append_u64(b"bound", bound);
    transcript.append_message(b"ciphertext", &readings.ciphertext.to_le_bytes());
    transcript
}

/// The sum of `R(start) - R(end)` over the runs.
fn blinding(tag_seed: u128, runs: &[Range<Tick>]) -> Scalar {
    let at = |tick: Tick| {
        let hash = Sha512::new_with_prefix(b"heli/1 stream blinding at");
        let hash = hash.chain_update(tag_seed.to_le_bytes()).chain_update(tick.to_le_bytes());
        Scalar::from_bytes_mod_order_wide(&hash.finalize().into())
    };
    runs.iter().map(|run| at(run.start) - at(run.end)).sum()
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand_chacha::ChaCha8Rng;

    use super::*;
    use crate::{Function, Secret, Shape};

    /// The aggregator has picked calls for which its share is small, so that it would wrap just if the
    /// sum is above that share.
    #[test]
    fn a_share_that_the_aggregator_has_steered_no_longer_shows_whether_the_sum_is_above_it() {
        let rng = &mut ChaCha8Rng::seed_from_u64(4);
        let secret = Secret::new(Function::new(Shape::Point, 1), &[(0, 1)], &[7; 16]).unwrap();
        let [_, key] = secret.keys();
        let call = secret.writer().prove(0, &[100], 5000, rng);
        let commitment = call.verify(5000, rng).unwrap();
        let wraps = |own: u64, offset: Offset| {
            let link = key.link(&call.readings, own.wrapping_sub(100), offset);
            assert!(commitment.is_linked(own, offset, &link));
            assert!(!commitment.is_linked(own ^ 1 << (own % 64), offset, &link));
            commitment.0 + Point::decode(&link).unwrap() != offset.point(own)
        };
        for own in 0..200 {
            assert_eq!(wraps(own, Offset(0)), own < 100);
            assert!(!wraps(own, Offset::new(b"secret", &own.to_le_bytes())));
        }
    }
}
