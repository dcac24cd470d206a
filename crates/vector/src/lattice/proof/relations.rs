//! The numbers that a prover commits to, which are its wires, and the equations that they satisfy.
//!
//! | Wires | Equation |
//! | --- | --- |
//! | The projection `y`, and the bits of a slack | `sum y^2 + slack = 232 * (y_w + offset)^2` |
//! | The weight's word `y_w`, and the bits of another | `y_w^2 + slack = limit` |
//! | Each bit `b` | `b^2 = b` |
//! | A quotient `k` for each link | `<factors, y> - known term + hidden term = q*k` |
//! | A mask `m` for each subset sum | `sum of a random subset of (y, k) + m = z` |
//!
//! The equations hold modulo the group's order. The sums `z` are public and have 120 bits, which shows
//! that no `y` or `k` has more. So nothing wraps round, and the first four hold over the integers.

use std::ops::Range;
use std::sync::LazyLock;
use std::{array, iter};

use heli_crypto::Canonical;
use heli_group::{FixedBase, Point, Scalar};
use zeroize::Zeroizing;

use super::projection::{LINKS, PROJECTED, ROWS, RowFactors};
use super::transcript::Transcript;
use crate::NormEncoding;
use crate::keystream::Keystream;
use crate::lattice::parameters::{honest_norm, honest_weight_word};
use crate::lattice::ring::Q;

/// A projection's squared norm is 128 times the plaintext's on average. It passes this many times
/// with a chance below 2^-40. A client must not try again, since `R` would then depend on its vector.
pub(super) const STRETCH: u64 = 232;
const SLACK_BITS: usize = 62;
/// Each subset sum catches an oversized wire with a chance of at least a half.
pub(super) const SUBSET_SUMS: usize = 128;
pub(super) const SUBSET_SUM_BYTES: usize = 15;

pub(super) const WEIGHT: usize = ROWS;
pub(super) const NORM_SLACK: Range<usize> = PROJECTED..PROJECTED + SLACK_BITS;
pub(super) const WEIGHT_SLACK: Range<usize> = NORM_SLACK.end..NORM_SLACK.end + SLACK_BITS;
const QUOTIENTS: Range<usize> = WEIGHT_SLACK.end..WEIGHT_SLACK.end + LINKS;
const MASKS: Range<usize> = QUOTIENTS.end..QUOTIENTS.end + SUBSET_SUMS;
pub(super) const WIRES: usize = MASKS.end;
/// The wires of the two commitments. The quotients depend on a challenge to the first.
pub(super) const COMMITTED: [Range<usize>; 2] = [0..QUOTIENTS.start, QUOTIENTS.start..WIRES];

/// Each term of a constant-time sum takes a table of over a kilobyte, and this many stay in the cache.
const TERMS_AT_ONCE: usize = 128;

pub(super) static GENERATORS: LazyLock<Generators> = LazyLock::new(|| Generators {
    wires: LazyLock::new(|| (0..WIRES).map(generator).collect()),
    blinding: generator(WIRES + 1),
    tables: [WIRES, WIRES + 1].map(|index| FixedBase::new(&generator(index))),
});

fn generator(index: usize) -> Point {
    Canonical::new("norm generator").number(index as u64).to_point()
}

/// The generators of Pedersen commitments.
pub(super) struct Generators {
    /// A decryptor never needs these.
    pub(super) wires: LazyLock<Vec<Point>>,
    pub(super) blinding: Point,
    /// For the generator that carries a single number, and for `blinding`.
    tables: [FixedBase; 2],
}

impl Generators {
    pub(super) fn commit_to_one(&self, value: Scalar, blinding: Scalar) -> Point {
        self.tables[0].times(&value) + self.tables[1].times(&blinding)
    }

    /// Commits to the `wires` that are in `range`, in constant time.
    pub(super) fn commit(&self, wires: &[Scalar], range: Range<usize>, blinding: Scalar) -> Point {
        let scalars = wires[range.clone()].chunks(TERMS_AT_ONCE);
        let terms = iter::zip(scalars, self.wires[range].chunks(TERMS_AT_ONCE));
        let sum: Point =
            terms.map(|(scalars, points)| Point::sum_of_products(scalars, points)).sum();
        sum + blinding * self.blinding
    }
}

/// The bounds on a projection, and on the weight's word.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// With the weight's word added, the most that an honest plaintext of that weight measures.
    pub(super) offset: u64,
    /// The most that the square of the weight's word may be.
    pub(super) weight: u64,
}

impl Limits {
    pub(super) fn new(encoding: &NormEncoding, columns: usize) -> Self {
        let highest = honest_weight_word(encoding);
        Self { offset: honest_norm(encoding, columns) - highest, weight: highest.pow(2) }
    }

    /// The most that the squares of a projection may be, for a client with this word for its weight.
    pub(super) fn norm(&self, weight_word: i64) -> u64 {
        let bound = self.offset.wrapping_add_signed(weight_word);
        bound.wrapping_mul(bound).wrapping_mul(STRETCH)
    }

    /// The wires of the first commitment, in constant time. A negative slack gives bits that fail.
    pub(super) fn first_wires(&self, projected: &[i64; PROJECTED]) -> Zeroizing<Vec<Scalar>> {
        let mut wires = Zeroizing::new(Vec::with_capacity(COMMITTED[0].len()));
        wires.extend(projected.iter().copied().map(signed));
        let (rows, weight) = projected.split_at(ROWS);
        for (limit, numbers) in [(self.norm(projected[WEIGHT]), rows), (self.weight, weight)] {
            let squares = numbers.iter().map(|number| number.wrapping_mul(*number) as u64);
            let slack = squares.fold(limit, u64::wrapping_sub);
            wires.extend((0..SLACK_BITS).map(|bit| Scalar::from(slack >> bit & 1)));
        }
        wires
    }
}

/// A signed number as a scalar, with no branch on its sign.
pub(super) fn signed(number: i64) -> Scalar {
    const OFFSET: u64 = 1 << 63;
    Scalar::from(number.cast_unsigned() ^ OFFSET) - Scalar::from(OFFSET)
}

/// For each subset sum, the indices of its wires: a random half of `y` and `k`, and its own mask.
pub(super) fn subsets(transcript: &Transcript) -> [Vec<usize>; SUBSET_SUMS] {
    let mut stream = Keystream::new(&transcript.key());
    array::from_fn(|subset| {
        let mut coins = [0; PROJECTED + LINKS];
        stream.fill_bytes(&mut coins);
        let candidates = iter::zip((0..PROJECTED).chain(QUOTIENTS), coins);
        let chosen = candidates.filter_map(|(wire, coin)| (coin & 1 == 1).then_some(wire));
        chosen.chain([MASKS.start + subset]).collect()
    })
}

/// All that the equations depend on.
pub(super) struct Equations<'a> {
    pub(super) limits: Limits,
    pub(super) factors: &'a RowFactors,
    pub(super) known_terms: [u64; LINKS],
    pub(super) subsets: &'a [Vec<usize>; SUBSET_SUMS],
    pub(super) subset_sums: &'a [[u8; SUBSET_SUM_BYTES]; SUBSET_SUMS],
}

/// A random combination of the equations, which is zero for wires `x` that satisfy them all:
///
/// ```text
/// sum squares[i]*x[i]^2 + sum linear[i]*x[i] + sum hidden[j]*(hidden term j) + constant
/// ```
pub(super) struct Combination {
    squares: Vec<Scalar>,
    linear: Vec<Scalar>,
    pub(super) hidden: [Scalar; LINKS],
    pub(super) constant: Scalar,
}

impl Equations<'_> {
    /// Multiplies each equation by a `challenge` of its own, and adds them up.
    pub(super) fn combine(&self, mut challenge: impl FnMut() -> Scalar) -> Combination {
        let mut sum = Combination {
            squares: vec![Scalar::ZERO; WIRES],
            linear: vec![Scalar::ZERO; WIRES],
            hidden: [Scalar::ZERO; LINKS],
            constant: Scalar::ZERO,
        };
        sum.add_norm_limit(self.limits, challenge());
        sum.add_limit(WEIGHT..PROJECTED, WEIGHT_SLACK, self.limits.weight, challenge());
        for bit in NORM_SLACK.chain(WEIGHT_SLACK) {
            sum.add_bit(bit, challenge());
        }
        for link in 0..LINKS {
            sum.add_link(link, &self.factors[link], self.known_terms[link], challenge());
        }
        for (wires, total) in iter::zip(self.subsets, self.subset_sums) {
            sum.add_subset_sum(wires, total, challenge());
        }
        sum
    }
}

impl Combination {
    /// `sum x^2 + slack - limit`
    fn add_limit(&mut self, squared: Range<usize>, slack: Range<usize>, limit: u64, times: Scalar) {
        for wire in squared {
            self.squares[wire] += times;
        }
        for (bit, wire) in slack.enumerate() {
            self.linear[wire] += times * Scalar::from(1u64 << bit);
        }
        self.constant -= times * Scalar::from(limit);
    }

    /// `sum y^2 + slack - 232 * (y_w + offset)^2`
    fn add_norm_limit(&mut self, limits: Limits, times: Scalar) {
        self.add_limit(0..ROWS, NORM_SLACK, limits.norm(0), times);
        let stretched = times * Scalar::from(STRETCH);
        self.squares[WEIGHT] -= stretched;
        self.linear[WEIGHT] -= stretched * Scalar::from(2 * limits.offset);
    }

    /// `b^2 - b`
    fn add_bit(&mut self, wire: usize, times: Scalar) {
        self.squares[wire] += times;
        self.linear[wire] -= times;
    }

    /// `<factors, y> - known term + hidden term - q*k`
    fn add_link(&mut self, link: usize, factors: &[u64], known_term: u64, times: Scalar) {
        for (wire, factor) in factors.iter().enumerate() {
            self.linear[wire] += times * Scalar::from(*factor);
        }
        self.constant -= times * Scalar::from(known_term);
        self.hidden[link] = times;
        self.linear[QUOTIENTS.start + link] -= times * Scalar::from(Q);
    }

    /// `sum x - total`
    fn add_subset_sum(&mut self, wires: &[usize], total: &[u8; SUBSET_SUM_BYTES], times: Scalar) {
        for wire in wires {
            self.linear[*wire] += times;
        }
        let mut bytes = [0; 16];
        bytes[..SUBSET_SUM_BYTES].copy_from_slice(total);
        self.constant -= times * Scalar::from(u128::from_le_bytes(bytes));
    }

    /// `sum squares[i] * left[i] * right[i]`
    pub(super) fn quadratic_part(&self, left: &[Scalar], right: &[Scalar]) -> Scalar {
        let pairs = iter::zip(left, right);
        iter::zip(&self.squares, pairs).map(|(factor, (left, right))| factor * left * right).sum()
    }

    /// `sum linear[i] * wires[i]`
    pub(super) fn linear_part(&self, wires: &[Scalar]) -> Scalar {
        iter::zip(&self.linear, wires).map(|(factor, wire)| factor * wire).sum()
    }
}
