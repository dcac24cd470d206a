//! Elements of the field of `p = 2^255 - 19`, as they lie in memory.

/// How many elements one operation works on.
pub const LANES: usize = 8;

/// One word from each lane.
pub(crate) type Row = [u64; LANES];

/// A bit for each lane, with lane 0 the lowest.
pub(crate) type Mask = u8;

/// The element `sum limbs[i] * 2^(51 i)`. Each limb is at most [`LARGEST_LIMB`].
pub(crate) type Limbs = [u64; 5];

pub(crate) const LOW_51_BITS: u64 = (1 << 51) - 1;

/// Every back end takes limbs up to here, and gives none past it.
#[cfg_attr(not(test), expect(dead_code, reason = "only tests have to check it"))]
pub(crate) const LARGEST_LIMB: u64 = (1 << 51) + (1 << 48);

pub(crate) const ZERO: Limbs = [0; 5];
pub(crate) const ONE: Limbs = [1, 0, 0, 0, 0];
/// The limbs of `p` itself.
pub(crate) const MODULUS: Limbs =
    [LOW_51_BITS - 18, LOW_51_BITS, LOW_51_BITS, LOW_51_BITS, LOW_51_BITS];
/// The curve's constant, `-121665 / 121666`.
pub(crate) const D: Limbs =
    [0x34dca135978a3, 0x1a8283b156ebd, 0x5e7a26001c029, 0x739c663a03cbb, 0x52036cee2b6ff];
pub(crate) const TWICE_D: Limbs =
    [0x69b9426b2f159, 0x35050762add7a, 0x3cf44c0038052, 0x6738cc7407977, 0x2406d9dc56dff];
/// A square root of -1.
pub(crate) const SQRT_M1: Limbs =
    [0x61b274a0ea0b0, 0xd5a5fc8f189d, 0x7ef5e9cbd0c60, 0x78595a6804c9e, 0x2b8324804fc1d];
/// One over a square root of `-1 - d`.
pub(crate) const INVSQRT_A_MINUS_D: Limbs =
    [0xfdaa805d40ea, 0x2eb482e57d339, 0x7610274bc58, 0x6510b613dc8ff, 0x786c8905cfaff];

/// Reads the low 255 bits of a little-endian number.
#[inline(always)]
pub(crate) fn from_bytes(bytes: &[u8; 32]) -> Limbs {
    let (words, _) = bytes.as_chunks();
    let word = |index: usize| u64::from_le_bytes(words[index]);
    [
        word(0) & LOW_51_BITS,
        (word(0) >> 51 | word(1) << 13) & LOW_51_BITS,
        (word(1) >> 38 | word(2) << 26) & LOW_51_BITS,
        (word(2) >> 25 | word(3) << 39) & LOW_51_BITS,
        (word(3) >> 12) & LOW_51_BITS,
    ]
}

/// Writes [canonical] limbs as a little-endian number.
#[inline(always)]
pub(crate) fn to_bytes(limbs: &Limbs) -> [u8; 32] {
    let mut bytes = [0; 32];
    for (index, word) in bytes.as_chunks_mut().0.iter_mut().enumerate() {
        let already_written = 13 * index;
        *word = (limbs[index] >> already_written | limbs[index + 1] << (51 - already_written))
            .to_le_bytes();
    }
    bytes
}

/// Reduces each lane to the one form of its element that is below `p`, with limbs of 51 bits.
#[inline(always)]
pub(crate) fn canonical(mut rows: [Row; 5]) -> [Row; 5] {
    // The number is below `2p`. It is at least `p` if adding 19 carries out of bit 254.
    let mut is_past_p = [19; LANES];
    for row in &rows {
        for lane in 0..LANES {
            is_past_p[lane] = (row[lane] + is_past_p[lane]) >> 51;
        }
    }
    // Adding 19 and dropping bit 255 subtracts `p`.
    let mut carry = is_past_p.map(|is_past_p| 19 * is_past_p);
    for row in &mut rows {
        for lane in 0..LANES {
            let sum = row[lane] + carry[lane];
            row[lane] = sum & LOW_51_BITS;
            carry[lane] = sum >> 51;
        }
    }
    rows
}

/// The element in one lane.
#[inline(always)]
pub(crate) fn in_lane(rows: &[Row; 5], lane: usize) -> Limbs {
    [rows[0][lane], rows[1][lane], rows[2][lane], rows[3][lane], rows[4][lane]]
}
