//! Oblivious transfer (OT) extension: many transfers for the price of 128.
//!
//! It is IKNP (Ishai, Kilian, Nissim and Petrank) with the KOS consistency check (Keller, Orsini
//! and Scholl), on Naor-Pinkas base OTs. For transfer `j` the sender has the rows `q_j` and
//! `q_j ^ delta`. The chooser, whose choice is the bit `r_j`, learns only
//!
//! ```text
//! t_j = q_j ^ r_j * delta
//! ```
//!
//! The sender does not learn `r_j`.

use std::{array, iter};

use heli_group::{Point, Scalar};
use polyval::Polyval;
use polyval::universal_hash::UniversalHash;
use rand_core::CryptoRngCore;
use sha2::{Digest, Sha512};
use subtle::{Choice, ConditionallySelectable, ConstantTimeEq};
use zeroize::Zeroizing;

use crate::Malformed;
use crate::hash::{Hash, tweak};
use crate::words::{self, WORD, low_bit_mask};

const WIDTH: usize = 128;
const POINT: usize = 32;
/// Random choices, which hide the others in the check.
const SPARE_BLOCKS: usize = 2;
/// The identity of POLYVAL's product.
const ONE: u128 = 0xc2 << 120 | 1;

/// The sender's side. It must serve one request: each failed check could show a bit of `delta`.
pub(crate) struct Sender {
    /// The exclusive or of the two rows of every transfer.
    pub(crate) delta: Zeroizing<u128>,
    scalars: Zeroizing<Vec<Scalar>>,
}

impl Sender {
    pub(crate) fn new(seed: &[u8; 32]) -> Self {
        let scalar = |index| {
            Scalar::from_bytes_mod_order_wide(
                &Sha512::new_with_prefix(seed).chain_update([index]).finalize().into(),
            )
        };
        Self {
            delta: words::hash(&[seed]).into(),
            scalars: Vec::from_iter((0..WIDTH as u8).map(scalar)).into(),
        }
    }

    /// The first message of the base OTs, in which the sender chooses by the bits of `delta`.
    ///
    /// For each bit it has the first of two points that sum to [`crs_point`]. The sender knows the
    /// logarithm of the point that the bit names, and so cannot know the other's.
    pub(crate) fn offer(&self) -> Vec<u8> {
        let crs_point = crs_point();
        let first = |(bit, scalar): (usize, &Scalar)| {
            let known = Point::mul_base(scalar);
            let is_second = (*self.delta >> bit) as u8 & 1;
            Point::conditional_select(&known, &(crs_point - known), Choice::from(is_second))
                .encode()
        };
        self.scalars.iter().enumerate().flat_map(first).collect()
    }

    /// Checks a request for `count` transfers, and returns each `q_j`.
    pub(crate) fn rows(
        &self,
        request: &[u8],
        count: usize,
    ) -> Result<Zeroizing<Vec<u128>>, Malformed> {
        let malformed = Malformed("the transfers do not have the query's length");
        let (point, rest) = request.split_first_chunk::<POINT>().ok_or(malformed)?;
        let columns = words::decode(rest, block_count(count) * WIDTH + 2).ok_or(malformed)?;
        let (blocks, &[choices_sum, rows_sum]) = columns.as_chunks::<WIDTH>() else {
            return Err(malformed);
        };
        let public = decompress(point)?;
        let keys: [_; WIDTH] = array::from_fn(|bit| {
            base_key(bit, (*self.delta >> bit) as u8 & 1, point, public * self.scalars[bit])
        });

        // IKNP, for column i: q^i = G(k_i) ^ delta_i * u^i
        let mut rows = Zeroizing::new(Vec::with_capacity(blocks.len() * WIDTH));
        for (index, block) in blocks.iter().enumerate() {
            let own = columns_of(&keys, index);
            rows.extend(transpose(array::from_fn(|bit| {
                own[bit] ^ block[bit] & low_bit_mask(*self.delta >> bit)
            })));
        }
        // KOS: sum chi_j*q_j = sum chi_j*t_j ^ delta * sum chi_j*r_j
        let challenge = words::hash(&[&request[..request.len() - 2 * WORD]]);
        let expected = rows_sum ^ polyval(*self.delta, [choices_sum]);
        if !bool::from(polyval(challenge, rows.iter().copied()).ct_eq(&expected)) {
            return Err(Malformed("the transfers are not consistent"));
        }
        rows.truncate(count);
        Ok(rows)
    }
}

/// The chooser's side. It returns each `t_j`, and the request for the sender.
pub(crate) fn choose(
    offer: &[u8],
    choices: &[bool],
    rng: &mut impl CryptoRngCore,
) -> Result<(Zeroizing<Vec<u128>>, Vec<u8>), Malformed> {
    if offer.len() != WIDTH * POINT {
        return Err(Malformed("the offer has the wrong length"));
    }
    let scalar = Zeroizing::new(Scalar::random(rng));
    let point = Point::mul_base(&scalar).encode();
    let sum_of_both = crs_point() * *scalar;
    let mut keys = Zeroizing::new([[0; WIDTH]; 2]);
    for (bit, first) in offer.as_chunks().0.iter().enumerate() {
        let first = decompress(first)? * *scalar;
        keys[0][bit] = base_key(bit, 0, &point, first);
        keys[1][bit] = base_key(bit, 1, &point, sum_of_both - first);
    }

    let pack = |bits: &[bool]| bits.iter().rfold(0, |word, bit| word << 1 | u128::from(*bit));
    let spare = iter::repeat_with(|| u128::from(rng.next_u64()) << 64 | u128::from(rng.next_u64()));
    let blocks = Vec::from_iter(
        choices.chunks(WIDTH).map(pack).chain(spare).take(block_count(choices.len())),
    );
    let mut rows = Zeroizing::new(Vec::with_capacity(blocks.len() * WIDTH));
    let mut request = point.to_vec();
    for (index, block) in blocks.iter().enumerate() {
        let [first, second] = keys.each_ref().map(|keys| columns_of(keys, index));
        // IKNP, for column i: t^i = G(k_i0), and u^i = t^i ^ G(k_i1) ^ r
        words::encode(
            &array::from_fn::<_, WIDTH, _>(|bit| first[bit] ^ second[bit] ^ block),
            &mut request,
        );
        rows.extend(transpose(first));
    }
    // KOS: the request ends in sum chi_j*r_j and sum chi_j*t_j, with the chi_j from its own hash.
    let challenge = words::hash(&[&request]);
    let bits =
        blocks.iter().flat_map(|block| (0..WIDTH).map(move |bit| ONE & low_bit_mask(block >> bit)));
    words::encode(
        &[polyval(challenge, bits), polyval(challenge, rows.iter().copied())],
        &mut request,
    );
    rows.truncate(choices.len());
    Ok((rows, request))
}

fn block_count(transfers: usize) -> usize {
    transfers.div_ceil(WIDTH) + SPARE_BLOCKS
}

/// The common reference string of the base OTs: a point whose logarithm no one knows.
fn crs_point() -> Point {
    Point::from_uniform_bytes(&Sha512::digest(b"heli/1 transfer anchor").into())
}

fn decompress(point: &[u8; POINT]) -> Result<Point, Malformed> {
    Point::decode(point).ok_or(Malformed("a transfer's point is not valid"))
}

/// The key of one side of a base OT.
///
/// Without `side`, an offer of half of [`crs_point`] would make both keys equal, and show the choices.
fn base_key(bit: usize, side: u8, public: &[u8; POINT], shared: Point) -> u128 {
    words::hash(&[b"heli/1 base transfer", &[bit as u8, side], public, &shared.encode()])
}

fn columns_of(keys: &[u128; WIDTH], block: usize) -> [u128; WIDTH] {
    Hash::Column.of(keys.map(|key| tweak(key, block as u64)))
}

/// The POLYVAL hash, which is linear in `words` over GF(2^128).
fn polyval(key: u128, words: impl IntoIterator<Item = u128>) -> u128 {
    let mut hash = Polyval::new(&key.to_le_bytes().into());
    words.into_iter().for_each(|word| hash.update(&[word.to_le_bytes().into()]));
    u128::from_le_bytes(hash.finalize().into())
}

/// Transposes a matrix of bits. It swaps the two off-diagonal quarters of ever smaller squares.
fn transpose(mut matrix: [u128; WIDTH]) -> [u128; WIDTH] {
    for size in [64, 32, 16, 8, 4, 2, 1] {
        let low = u128::MAX / (1 << size | 1);
        for row in (0..WIDTH).filter(|row| row & size == 0) {
            let swapped = (matrix[row] >> size ^ matrix[row + size]) & low;
            matrix[row] ^= swapped << size;
            matrix[row + size] ^= swapped;
        }
    }
    matrix
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    #[test]
    fn the_chooser_gets_the_rows_that_it_chose() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let sender = Sender::new(&[1; 32]);
        let choices = Vec::from_iter((0..300).map(|_| rng.r#gen::<bool>()));
        let (chosen, request) = choose(&sender.offer(), &choices, &mut rng).unwrap();
        let rows = sender.rows(&request, choices.len()).unwrap();
        let expected = iter::zip(&*rows, choices)
            .map(|(row, choice)| row ^ *sender.delta & low_bit_mask(choice.into()));
        assert_eq!(*chosen, Vec::from_iter(expected));
    }

    #[test]
    fn an_offer_of_two_equal_points_does_not_show_the_choices() {
        let half = (crs_point() * Scalar::from(2u8).invert()).encode();
        let (_, request) =
            choose(&half.repeat(WIDTH), &[true; WIDTH], &mut ChaCha8Rng::seed_from_u64(3)).unwrap();
        assert_ne!(request[POINT..][..WORD], [u8::MAX; WORD]);
    }

    /// Such a row has half of each of the sender's two, and the halves could be guessed apart.
    #[test]
    fn a_choice_that_differs_between_columns_is_refused() {
        let mut rng = ChaCha8Rng::seed_from_u64(2);
        let sender = Sender::new(&[2; 32]);
        let (_, mut request) = choose(&sender.offer(), &[false], &mut rng).unwrap();
        (0..WIDTH / 2).for_each(|column| request[POINT + column * WORD] ^= 1);
        assert_eq!(
            sender.rows(&request, 1).unwrap_err(),
            Malformed("the transfers are not consistent")
        );
    }
}
