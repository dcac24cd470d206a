//! Whole rounds through the crate's interface.

use std::sync::Arc;

use heli_crypto::*;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// Two key holders, and a task with two flags and a number up to 100.
struct World {
    circuit: Arc<Circuit>,
    aggregator: ShareSecret,
    decryptor: ShareSecret,
    rng: ChaCha8Rng,
}

impl World {
    fn new() -> Self {
        Self::with([0; 3], false)
    }

    fn with(noise_bounds: [u64; 3], is_weighted: bool) -> Self {
        let mut builder = CircuitBuilder::default();
        for max in [1, 1, 100] {
            let value = builder.integer(max);
            builder.output(value);
        }
        Self {
            circuit: Arc::new(builder.build_noisy(noise_bounds.into(), is_weighted)),
            aggregator: ShareSecret::new(&[1; 32]),
            decryptor: ShareSecret::new(&[2; 32]),
            rng: ChaCha8Rng::seed_from_u64(0),
        }
    }

    fn round(&self, task: u8, id: &str) -> Round {
        Round::new(self.circuit.clone(), Digest([task; 32]), id.as_bytes())
    }

    fn key(&self, slot: Slot) -> Key {
        &self.aggregator.share(slot) + &self.decryptor.share(slot)
    }

    fn encrypt(&mut self, round: &Round, slot: Slot, inputs: [u64; 3]) -> Vec<u8> {
        round.encrypt(&self.key(slot), slot, &self.circuit.assign(&inputs).unwrap(), &mut self.rng)
    }

    fn decode(&self, round: &Round, slot: Slot, bytes: &[u8]) -> Result<Report, DecodeError> {
        Report::decode(round, slot, &self.key(slot).commit().encode(), bytes)
    }

    fn verify(&mut self, round: &Round, slot: Slot, bytes: &[u8]) -> Option<VerifiedReport> {
        let report = self.decode(round, slot, bytes).ok()?;
        verify_batch(round, vec![report], &mut self.rng).remove(0).ok()
    }

    /// Slot `i` reports `[1, i % 2, 10 * i]`.
    fn aggregate(&mut self, round: &Round, set: &SlotSet) -> Aggregate {
        let mut sum = Aggregate::empty(round);
        for slot in set.slots() {
            let bytes = self.encrypt(round, slot, [1, u64::from(slot % 2), u64::from(10 * slot)]);
            sum.add(&self.verify(round, slot, &bytes).unwrap());
        }
        sum
    }

    fn release(&mut self, round: &Round, set: &SlotSet) -> Vec<u8> {
        round.release(&self.decryptor.sum_over(set, |_| None), set, &Noise::none(), &mut self.rng)
    }

    fn check(
        &mut self,
        round: &Round,
        set: &SlotSet,
        release: &[u8],
    ) -> Result<Mask, ReleaseError> {
        let own = self.aggregator.sum_over(set, |_| None).commit();
        let theirs = self.aggregate(round, set).commitment() - own;
        Mask::verify(round, &theirs, set, release, &mut self.rng)
    }

    fn own_mask(&self, round: &Round, set: &SlotSet) -> Mask {
        Mask::own(round, &self.aggregator.sum_over(set, |_| None), &Noise::none())
    }
}

#[test]
fn the_totals_need_both_masks() {
    let mut world = World::new();
    let round = world.round(1, "r");
    let set = SlotSet::from_iter([0, 1, 3, 7]);
    let sum = Aggregate::decode(&round, &world.aggregate(&round, &set).encode()).unwrap();
    let release = world.release(&round, &set);
    let masks = [world.own_mask(&round, &set), world.check(&round, &set, &release).unwrap()];

    assert_eq!(sum.clone().open(&round, &masks, 4), Ok(vec![4, 3, 110]));
    assert_eq!(sum.clone().open(&round, &masks[..1], 4), Err(TotalsNotFound));
    assert_eq!(sum.open(&round, &masks[1..], 4), Err(TotalsNotFound));
}

#[test]
fn a_release_opens_neither_a_subset_nor_another_round() {
    let mut world = World::new();
    let round = world.round(1, "r");
    let set = SlotSet::from_iter([0, 1, 2]);
    let release = world.release(&round, &set);
    for (target, victims) in
        [(world.round(1, "r"), SlotSet::from_iter([1])), (world.round(1, "s"), set.clone())]
    {
        let masks =
            [world.own_mask(&target, &victims), world.check(&round, &set, &release).unwrap()];
        assert_eq!(
            world.aggregate(&target, &victims).open(&target, &masks, 3),
            Err(TotalsNotFound)
        );
    }
}

#[test]
fn a_report_holds_only_for_its_own_client_task_and_round() {
    let mut world = World::new();
    let round = world.round(1, "r");
    let bytes = world.encrypt(&round, 4, [1, 0, 50]);
    assert!(world.verify(&round, 4, &bytes).is_some());
    assert!(world.verify(&round, 5, &bytes).is_none());
    assert!(world.verify(&world.round(1, "s"), 4, &bytes).is_none());
    assert!(world.verify(&world.round(2, "r"), 4, &bytes).is_none());
}

#[test]
fn one_key_holder_cannot_forge_a_report() {
    let mut world = World::new();
    let round = world.round(1, "r");
    let witness = world.circuit.assign(&[1, 1, 1]).unwrap();
    for share in [world.aggregator.share(4), world.decryptor.share(4)] {
        let bytes = round.encrypt(&share, 4, &witness, &mut world.rng);
        assert!(world.verify(&round, 4, &bytes).is_none());
    }
}

#[test]
fn a_change_to_any_word_is_rejected() {
    let mut world = World::new();
    let round = world.round(1, "r");
    let bytes = world.encrypt(&round, 4, [1, 0, 50]);
    let other = world.encrypt(&round, 5, [0, 0, 0]);
    for word in (0..bytes.len()).step_by(32).map(|start| start..start + 32) {
        let mut spliced = bytes.clone();
        spliced[word.clone()].copy_from_slice(&other[word]);
        assert!(world.decode(&round, 4, &spliced).is_ok());
        assert!(world.verify(&round, 4, &spliced).is_none());
    }
}

#[test]
fn decoding_demands_exact_lengths_and_canonical_words() {
    let mut world = World::new();
    let round = world.round(1, "r");
    let bytes = world.encrypt(&round, 4, [1, 0, 50]);
    let error = |bytes: &[u8]| world.decode(&round, 4, bytes).err();

    let expected = bytes.len();
    for actual in [0, expected - 32, expected - 1, expected + 1, expected + 32] {
        assert_eq!(error(&vec![0; actual]), Some(DecodeError::Length { expected, actual }));
    }
    for word in 0..expected / 32 {
        let mut bad = bytes.clone();
        bad[word * 32 + 31] |= 0x80;
        assert_eq!(
            error(&bad),
            Some(if word < 5 { DecodeError::Point } else { DecodeError::Scalar })
        );
    }
}

#[test]
fn a_wrong_release_is_detected() {
    let mut world = World::new();
    let round = world.round(1, "r");
    let set = SlotSet::from_iter([0, 1, 2]);
    let mut swapped = world.release(&round, &set);
    swapped[..64].rotate_left(32);
    let wrong_key = round.release(&world.decryptor.share(0), &set, &Noise::none(), &mut world.rng);
    let other_set = world.release(&round, &SlotSet::from_iter([0, 1]));
    let other_round = world.release(&world.round(1, "s"), &set);

    for release in [swapped, wrong_key, other_set, other_round] {
        assert_eq!(world.check(&round, &set, &release).err(), Some(InvalidProof.into()));
    }
    assert!(matches!(world.check(&round, &set, &[]), Err(ReleaseError::Malformed(_))));
}

#[test]
fn each_holders_noise_is_added_up_to_its_bound() {
    let mut world = World::with([9, 9, 900], false);
    let round = world.round(1, "r");
    let set = SlotSet::from_iter([0, 1, 3]);
    for (ours, theirs, totals) in [
        ([0, 0, 0], [0, 0, 0], [3, 2, 40]),
        ([1, 0, -7], [0, -5, 2], [4, -3, 35]),
        ([-9, 9, -900], [-9, 9, -900], [-15, 20, -1760]),
        ([9, -9, 900], [9, -9, 900], [21, -16, 1840]),
    ] {
        let [ours, theirs] =
            [ours, theirs].map(|noise| Noise::new(&world.circuit, &noise).unwrap());
        let key_sum = world.decryptor.sum_over(&set, |_| None);
        let release = round.release(&key_sum, &set, &theirs, &mut world.rng);
        let masks = [
            Mask::own(&round, &world.aggregator.sum_over(&set, |_| None), &ours),
            world.check(&round, &set, &release).unwrap(),
        ];
        assert_eq!(world.aggregate(&round, &set).open(&round, &masks, 3), Ok(totals.into()));
    }
}

#[test]
fn a_bad_report_in_any_place_of_a_batch_spoils_only_itself() {
    let mut world = World::new();
    let round = world.round(1, "r");
    let honest = Vec::from_iter((0..11).map(|slot| world.encrypt(&round, slot, [1, 0, 7])));
    type Fault = fn(&mut Vec<u8>);
    let faults: [(Fault, &str); 4] = [
        (|bytes| bytes.push(0), "bytes"),
        (|bytes| bytes[..32].fill(0xff), "group element"),
        (|bytes| *bytes.last_mut().unwrap() = 0xff, "scalar"),
        (|bytes| bytes[..32].fill(0), "does not hold"),
    ];
    for (place, (fault, cause)) in (0..11).flat_map(|place| faults.map(|fault| (place, fault))) {
        let mut bodies = honest.clone();
        fault(&mut bodies[place]);
        let batch = Vec::from_iter((0..).zip(&bodies).map(|(slot, bytes)| EncodedReport {
            slot,
            commitment: world.key(slot).commit().encode(),
            bytes,
        }));
        for (index, report) in Report::decode_batch(&round, &batch).into_iter().enumerate() {
            let error = match report {
                Ok(report) => {
                    let verdict = verify_batch(&round, vec![report], &mut world.rng).remove(0);
                    verdict.err().map(|error| error.to_string())
                }
                Err(error) => Some(error.to_string()),
            };
            assert_eq!(error.map(|error| error.contains(cause)), (index == place).then_some(true));
        }
    }
}

#[test]
fn noise_past_its_bound_is_rejected() {
    let mut world = World::with([9, 9, 900], false);
    for samples in [&[10, 0, 0][..], &[0, -10, 0], &[0, 0, 901], &[0, 0], &[0; 4]] {
        assert!(Noise::new(&world.circuit, samples).is_err(), "{samples:?}");
    }

    // Bounds of 10 and 901 need as many wires, so this holder's release is well-formed.
    let round = world.round(1, "r");
    let set = SlotSet::from_iter([0, 1, 3]);
    for (bounds, samples) in [([10, 9, 900], [-10, 0, 0]), ([9, 9, 901], [0, 0, -901])] {
        let mut lax = World::with(bounds, false);
        let noise = Noise::new(&lax.circuit, &samples).unwrap();
        let key_sum = lax.decryptor.sum_over(&set, |_| None);
        let release = lax.round(1, "r").release(&key_sum, &set, &noise, &mut lax.rng);
        assert!(lax.check(&lax.round(1, "r"), &set, &release).is_ok());
        assert_eq!(world.check(&round, &set, &release).err(), Some(InvalidProof.into()));
    }
}

#[test]
fn a_weighted_sum_opens_only_under_the_same_weights() {
    let mut world = World::with([0; 3], true);
    let round = world.round(1, "r");
    let set = SlotSet::from_iter([1, 2, 3]);
    let mut sum = Aggregate::empty(&round);
    let mut weights = Weights::default();
    for (slot, weight) in [(1, 1), (2, 6), (3, 1000)] {
        let bytes = world.encrypt(&round, slot, [1, u64::from(slot % 2), u64::from(10 * slot)]);
        let weight = Weight::new(weight).unwrap();
        sum.vartime_add_weighted(&world.verify(&round, slot, &bytes).unwrap(), weight);
        weights.insert(slot, weight);
    }
    let open = |weights: &Weights| {
        let masks = [&world.aggregator, &world.decryptor].map(|holder| {
            let key_sum = weights.key_sum(&set, |slots| holder.sum_over(slots, |_| None));
            Mask::own(&round, &key_sum, &Noise::none())
        });
        sum.clone().open(&round, &masks, 1007)
    };
    assert_eq!(weights.total(&set), 1007);
    assert_eq!(open(&weights), Ok(vec![1007, 1001, 30_130]));
    assert_eq!(open(&Weights::default()), Err(TotalsNotFound));
}

#[test]
fn a_slot_set_refuses_trailing_and_damaged_bytes() {
    let set: SlotSet = (0..70_000).chain([100_000, Slot::MAX]).collect();
    let bytes = set.encoded();
    assert_eq!(SlotSet::decode(bytes.to_vec()).unwrap().slots(), set.slots());
    assert!(SlotSet::decode([bytes, &[0]].concat()).is_err());
    assert!((0..bytes.len()).all(|len| SlotSet::decode(bytes[..len].to_vec()).is_err()));

    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    for _ in 0..2000 {
        let mut damaged = bytes.to_vec();
        damaged[rng.gen_range(0..bytes.len())] = rng.r#gen();
        if let Ok(set) = SlotSet::decode(damaged) {
            assert_eq!(set.slots().internal_validate(), Ok(()));
        }
    }
}

#[test]
fn secrets_stay_out_of_debug_output() {
    let world = World::new();
    let witness = world.circuit.assign(&[1, 1, 77]).unwrap();
    let output = format!("{:?} {:?} {witness:?}", world.key(1), world.decryptor);
    assert_eq!(output, "Key(..) ShareSecret(..) Witness(..)");
}
