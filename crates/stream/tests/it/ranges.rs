//! Proved readings, against a device that lies in its proof or in its ciphertext.

use heli_stream::{
    Commitment, Function, Offset, ProvedReadings, Readings, Secret, Shape, whole_shares,
};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const MAX: u64 = 5000;

fn function() -> Function {
    Function::new(Shape::Point, 5).weighted(3).with_proofs(true)
}

/// Whether both servers accept these calls of one stream.
fn passes(secret: &Secret, calls: &[ProvedReadings], max: u64, rng: &mut ChaCha8Rng) -> bool {
    let mut readings = Readings::default();
    let mut sum = Commitment::default();
    for call in calls {
        let call = ProvedReadings::decode(&call.encode()).unwrap();
        let Some(commitment) = call.verify(max, rng) else { return false };
        assert!(readings.append(&function(), &call.readings));
        sum.add(&commitment);
    }
    let keys = secret.keys();
    let [own, theirs] = keys.each_ref().map(|key| whole_shares(&[(key, &readings)])[0]);
    let offset = Offset::new(b"secret", b"salt");
    sum.is_linked(own, offset, &keys[1].link(&readings, theirs, offset))
}

#[test]
fn a_sum_passes_up_to_its_bound_and_no_further_in_every_width() {
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    for (cell, max) in (0..).zip([1, 127, 128, MAX, u32::MAX.into(), 1 << 62]) {
        let secret = Secret::new(function(), &[(cell, 1)], &rng.r#gen()).unwrap();
        for (values, is_valid) in
            [([0, 0], true), ([max, max], true), ([max, max + 1], false), ([0, u64::MAX], false)]
        {
            let call = secret.writer().prove(7, &values, max, rng);
            assert!(call.encode().len() < 1000);
            assert_eq!(passes(&secret, &[call], max, rng), is_valid, "{values:?}");
        }
    }
}

#[test]
fn weighted_calls_with_gaps_add_up() {
    let rng = &mut ChaCha8Rng::seed_from_u64(2);
    let secret = Secret::new(function(), &[(2, 3)], &rng.r#gen()).unwrap();
    let calls = [0, 2, 9].map(|start| secret.writer().prove(start, &[MAX, 17], 3 * MAX, rng));
    assert!(passes(&secret, &calls, 3 * MAX, rng));
    let heavy = secret.writer().prove(0, &[MAX], 2 * MAX, rng);
    assert!(!passes(&secret, &[heavy], 2 * MAX, rng));
}

/// Its proof is true, but its pads are those of another cell, so the servers would decrypt junk.
#[test]
fn a_true_proof_beside_another_ciphertext_fails_the_link() {
    let rng = &mut ChaCha8Rng::seed_from_u64(3);
    for _ in 0..10 {
        let seed = rng.r#gen();
        let [secret, other] =
            [1, 2].map(|cell| Secret::new(function(), &[(cell, 1)], &seed).unwrap());
        let call = other.writer().prove(0, &[1], MAX, rng);
        assert!(call.verify(MAX, rng).is_some() && secret.keys()[1].authenticates(&call.readings));
        assert!(!passes(&secret, &[call], MAX, rng));
    }
}
