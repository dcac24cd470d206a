//! Words of `width` bits, side by side in a little-endian number.

pub(super) fn pack(words: &[u64], width: usize, out: &mut [u8]) {
    for (index, word) in words.iter().enumerate() {
        let shifted = u128::from(*word) << (index * width % 8);
        out[index * width / 8..]
            .iter_mut()
            .zip(shifted.to_le_bytes())
            .for_each(|(out, byte)| *out |= byte);
    }
}

pub(super) fn unpack(packed: &[u8], width: usize, index: usize) -> u64 {
    let window = packed[index * width / 8..].iter().take(16).rev();
    let window = window.fold(0u128, |window, byte| window << 8 | u128::from(*byte));
    (window >> (index * width % 8)) as u64 & ((1 << width) - 1)
}
