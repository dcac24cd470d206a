//! The permutation Keccak-f\[1600\] of FIPS 202, on eight states at a time.

use crate::limbs::{LANES, Row};

/// The bytes of one Keccak state: 25 little-endian words, with the word `(x, y)` at `x + 5y`.
pub type KeccakState = [u8; 200];

/// Eight words, with the operations that Keccak needs. As with a field, only `Backend` may name one.
pub(crate) trait Bits: Copy {
    /// Runs `work`, an `inline(always)` closure, in a function that may use this back end's instructions.
    fn with_instructions(work: impl FnOnce());

    fn load(row: Row) -> Self;
    fn store(self) -> Row;
    fn xor(self, other: Self) -> Self;
    /// The bits of `other` that `self` lacks.
    fn not_and(self, other: Self) -> Self;
    /// Rotates each word to the left, by fewer than 64 bits.
    fn rotate(self, bits: u32) -> Self;
}

/// The constant that the step iota adds in each round.
const ROUND_CONSTANTS: [u64; 24] = round_constants();

/// How far the step rho rotates each word.
const ROTATIONS: [u32; 25] = rotations();

/// Algorithms 5 and 6 of the standard. A shift register gives seven bits of each constant.
const fn round_constants() -> [u64; 24] {
    let mut constants = [0; 24];
    let mut register: u8 = 1;
    let mut step = 0;
    while step < 24 * 7 {
        let bit = (1 << (step % 7)) - 1;
        constants[step / 7] |= (register as u64 & 1) << bit;
        let feedback = if register >> 7 == 1 { 0x71 } else { 0 };
        register = register << 1 ^ feedback;
        step += 1;
    }
    constants
}

/// Algorithm 2 of the standard, which walks over every word but the first.
const fn rotations() -> [u32; 25] {
    let mut rotations = [0; 25];
    let mut x = 1;
    let mut y = 0;
    let mut step = 0;
    while step < 24 {
        rotations[x + 5 * y] = (step + 1) * (step + 2) / 2 % 64;
        (x, y) = (y, (2 * x + 3 * y) % 5);
        step += 1;
    }
    rotations
}

/// Permutes each state.
pub(crate) fn permute<B: Bits>(states: &mut [KeccakState; LANES]) {
    let mut rows = [[0; LANES]; 25];
    for (lane, state) in states.iter().enumerate() {
        for (row, bytes) in rows.iter_mut().zip(state.as_chunks().0) {
            row[lane] = u64::from_le_bytes(*bytes);
        }
    }
    B::with_instructions(
        #[inline(always)]
        || {
            let mut words = [B::load([0; LANES]); 25];
            let mut other = words;
            for place in 0..25 {
                words[place] = B::load(rows[place]);
            }
            for [first, second] in ROUND_CONSTANTS.as_chunks().0 {
                round(&words, &mut other, *first);
                round(&other, &mut words, *second);
            }
            for place in 0..25 {
                rows[place] = words[place].store();
            }
        },
    );
    for (lane, state) in states.iter_mut().enumerate() {
        for (row, bytes) in rows.iter().zip(state.as_chunks_mut().0) {
            *bytes = row[lane].to_le_bytes();
        }
    }
}

#[inline(always)]
fn round<B: Bits>(before: &[B; 25], after: &mut [B; 25], constant: u64) {
    let mut parities = [before[0]; 5];
    for x in 0..5 {
        parities[x] = before[x];
        for y in 1..5 {
            parities[x] = parities[x].xor(before[x + 5 * y]);
        }
    }
    let mut thetas = parities;
    for x in 0..5 {
        thetas[x] = parities[(x + 4) % 5].xor(parities[(x + 1) % 5].rotate(1));
    }
    // Each plane is a call of its own, so that the compiler knows every place and rotation.
    plane::<B, 0>(before, &thetas, after);
    plane::<B, 1>(before, &thetas, after);
    plane::<B, 2>(before, &thetas, after);
    plane::<B, 3>(before, &thetas, after);
    plane::<B, 4>(before, &thetas, after);
    after[0] = after[0].xor(B::load([constant; LANES]));
}

/// Makes the five words that have this `Y`, by the steps theta, rho, pi and chi.
#[inline(always)]
fn plane<B: Bits, const Y: usize>(before: &[B; 25], thetas: &[B; 5], after: &mut [B; 25]) {
    let mut moved = *thetas;
    for x in 0..5 {
        let column = (x + 3 * Y) % 5;
        let source = column + 5 * x;
        moved[x] = before[source].xor(thetas[column]).rotate(ROTATIONS[source]);
    }
    for x in 0..5 {
        after[x + 5 * Y] = moved[x].xor(moved[(x + 1) % 5].not_and(moved[(x + 2) % 5]));
    }
}
