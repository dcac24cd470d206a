use rand::Rng;

/// A random order of `0..len` that takes no memory: a Feistel network on the next even power of
/// two, applied again until it lands in range.
pub(crate) struct Shuffle {
    len: u32,
    half_bits: u32,
    keys: [u64; 4],
}

impl Shuffle {
    pub(crate) fn new(len: u32, rng: &mut impl Rng) -> Self {
        Self { len, half_bits: len.next_power_of_two().ilog2().div_ceil(2), keys: rng.r#gen() }
    }

    /// `place` must be under `len`.
    pub(crate) fn at(&self, mut place: u32) -> u32 {
        loop {
            place = self.permute(place);
            if place < self.len {
                return place;
            }
        }
    }

    fn permute(&self, value: u32) -> u32 {
        let mask = (1 << self.half_bits) - 1;
        let halves = (value >> self.half_bits, value & mask);
        let (left, right) = self.keys.iter().fold(halves, |(left, right), key| {
            (right, left ^ (scramble(key ^ u64::from(right)) & mask))
        });
        left << self.half_bits | right
    }
}

fn scramble(value: u64) -> u32 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let value = value.wrapping_mul(ODD);
    ((value ^ value >> 32).wrapping_mul(ODD) >> 32) as u32
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand_chacha::ChaCha8Rng;

    use super::*;

    #[test]
    fn every_number_comes_once() {
        let rng = &mut ChaCha8Rng::seed_from_u64(1);
        for len in (1..=70).chain([1023, 1024, 1025]) {
            let shuffle = Shuffle::new(len, rng);
            let mut order = Vec::from_iter((0..len).map(|place| shuffle.at(place)));
            order.sort_unstable();
            assert_eq!(order, Vec::from_iter(0..len));
        }
    }

    #[test]
    fn the_last_tenth_is_spread_over_the_range() {
        let shuffle = Shuffle::new(100_000, &mut ChaCha8Rng::seed_from_u64(1));
        let mut counts = [0; 10];
        (90_000..100_000).for_each(|place| counts[shuffle.at(place) as usize / 10_000] += 1);
        assert!(counts.iter().all(|count| (880..1120).contains(count)), "{counts:?}");
    }
}
