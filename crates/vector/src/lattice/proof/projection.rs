//! The random matrix `R`, which shrinks a plaintext and roughly keeps its norm.
//!
//! `R` has 256 rows of entries -1, 0 and 1, with the chances 1/4, 1/2 and 1/4. A column is 64 bytes of
//! a keystream: 256 bits that add, and then 256 that subtract. One more row picks out the weight.
//! Both products work a byte at a time, through tables. `R` is public, so the look-ups leak nothing.

use std::{array, iter};

use zeroize::Zeroizing;

use crate::keystream::Keystream;
use crate::lattice::ring::{self, Coefficients, DEGREE, Q};

/// The random rows.
pub(super) const ROWS: usize = 256;
/// The numbers that a plaintext shrinks to: one for each random row, and its weight.
pub(super) const PROJECTED: usize = ROWS + 1;
/// How many random combinations of the rows tie a projection to its ciphertext.
pub(super) const LINKS: usize = 3;

const COLUMN_BYTES: usize = 2 * ROWS / 8;
/// How many columns are expanded at once.
const STRIP: usize = 256;

type Column = [u8; COLUMN_BYTES];
/// For each link, a factor below `q` for each row.
pub(super) type RowFactors = [[u64; PROJECTED]; LINKS];

/// The matrix `R` of one upload.
pub(super) struct Projection {
    key: [u8; 32],
    /// The words that the random rows cover. A word past them is the weight.
    columns: usize,
}

impl Projection {
    pub(super) fn new(key: [u8; 32], columns: usize) -> Self {
        Self { key, columns }
    }

    /// `y = R*v`, in a time that does not depend on `v`.
    pub(super) fn apply(&self, plaintext: &[i64]) -> Zeroizing<[i64; PROJECTED]> {
        let (values, weight) = plaintext.split_at(self.columns);

        // For each place in a column and each byte, the sum of the words that have that byte there.
        let mut sums = Zeroizing::new(vec![[0i64; 256]; COLUMN_BYTES]);
        let mut stream = Keystream::new(&self.key);
        let mut columns = [[0; COLUMN_BYTES]; STRIP];
        for strip in values.chunks(STRIP) {
            stream.fill_bytes(columns.as_flattened_mut());
            for (place, sums) in sums.iter_mut().enumerate() {
                for (column, word) in iter::zip(&columns, strip) {
                    let sum = &mut sums[usize::from(column[place])];
                    *sum = sum.wrapping_add(*word);
                }
            }
        }

        let with_bit = |bit: usize| {
            let bytes = (0..256).filter(|byte| byte >> (bit % 8) & 1 == 1);
            bytes.map(|byte| sums[bit / 8][byte]).fold(0, i64::wrapping_add)
        };
        Zeroizing::new(array::from_fn(|row| match row {
            ROWS => weight.first().copied().unwrap_or(0),
            _ => with_bit(row).wrapping_sub(with_bit(ROWS + row)),
        }))
    }

    /// Prepares `w = R^T * factors` modulo `q`, for each link.
    pub(super) fn transposed(&self, factors: &RowFactors, words: usize) -> Transposed {
        let tables = (0..COLUMN_BYTES).map(|place| {
            let mut table = [[0; LANES]; 256];
            for byte in 1..table.len() {
                let bit = 8 * place + byte.trailing_zeros() as usize;
                let without_bit = table[byte & (byte - 1)];
                for (link, factors) in factors.iter().enumerate() {
                    let term = if bit < ROWS { factors[bit] } else { Q - factors[bit - ROWS] };
                    table[byte][link] = ring::add(without_bit[link], term);
                }
            }
            table
        });
        Transposed {
            tables: tables.collect(),
            stream: Keystream::new(&self.key),
            columns: self.columns,
            weight_factors: (words > self.columns).then(|| factors.map(|factors| factors[ROWS])),
            start: 0,
        }
    }
}

/// A table's entry has a word for each link, and is padded to the width of a vector register.
const LANES: usize = LINKS.next_power_of_two();

/// The product `R^T * factors`, which is made a block at a time so that it never fills memory.
pub(super) struct Transposed {
    /// For each place in a column and each byte, the sum of the signed factors of that byte's rows.
    tables: Vec<[[u64; LANES]; 256]>,
    stream: Keystream,
    columns: usize,
    /// The factors of the weight's row, if the plaintext has a weight.
    weight_factors: Option<[u64; LINKS]>,
    /// The first column of the next block.
    start: usize,
}

impl Transposed {
    /// Writes each link's next block. It is zero past the plaintext's end.
    pub(super) fn next_block(&mut self, out: &mut [Coefficients; LINKS]) {
        out.as_flattened_mut().fill(0);
        let count = self.columns.saturating_sub(self.start).min(DEGREE);
        let mut columns = [[0; COLUMN_BYTES]; STRIP];
        for first in (0..count).step_by(STRIP) {
            self.stream.fill_bytes(columns.as_flattened_mut());
            for (index, column) in iter::zip(first..count, &columns) {
                for (block, sum) in iter::zip(&mut *out, self.look_up(column)) {
                    block[index] = sum % Q;
                }
            }
        }
        if let Some(factors) = self.weight_factors
            && self.columns / DEGREE == self.start / DEGREE
        {
            for (block, factor) in iter::zip(out, factors) {
                block[self.columns % DEGREE] = factor;
            }
        }
        self.start += DEGREE;
    }

    /// 64 entries below `q` add up to less than 2^61.
    fn look_up(&self, column: &Column) -> [u64; LANES] {
        let entries =
            iter::zip(&self.tables, column).map(|(table, byte)| table[usize::from(*byte)]);
        entries.fold([0; LANES], |sum, entry| array::from_fn(|i| sum[i].wrapping_add(entry[i])))
    }
}
