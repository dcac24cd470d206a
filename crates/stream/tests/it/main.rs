//! Totals of every family of functions, with forged keys, readings and gates.

mod gates;
mod keys;
mod ranges;
mod totals;

use heli_stream::{
    AggregatorGate, Builder, Cell, DecryptorGate, DecryptorTokens, Evaluation, Function, Groups,
    Key, Member, OneWayOpening, Readings, Release, Share,
};
use rand::Rng;
use rand_chacha::ChaCha8Rng;

/// What one server brings to a gate.
#[derive(Clone)]
struct Side {
    shares: Vec<Share>,
    members: Vec<Member>,
    minimum: usize,
}

/// The aggregator's side and the decryptor's, from keys that have been through their encoded form.
fn sides(
    function: Function,
    groups: &[Vec<Cell>],
    streams: &[([Key; 2], Readings)],
    minimum: usize,
) -> [Side; 2] {
    [0, 1].map(|server| {
        let mut evaluation =
            Evaluation::new(function, Groups::new(&function, groups.to_vec()).unwrap());
        let keys = Vec::from_iter(
            streams.iter().map(|(keys, _)| Key::decode(function, &keys[server].encode()).unwrap()),
        );
        evaluation
            .add(&Vec::from_iter(keys.iter().zip(streams.iter().map(|(_, readings)| readings))));
        let members = keys.iter().map(|key| Member { label_step: key.label_step(), counts: true });
        Side { shares: evaluation.finish(), members: members.collect(), minimum }
    })
}

/// Runs the gate both ways, and gives `None` if the comparison fails.
///
/// `bend` may change the decryptor's counters, as number 0, and the aggregator's, as number 1.
fn two_way(
    [own, theirs]: [Side; 2],
    mut bend: impl FnMut(usize, &mut Vec<u8>),
    rng: &mut ChaCha8Rng,
) -> Option<Vec<Option<u64>>> {
    let builder = Builder::new(&rng.r#gen());
    let (gate, transfers, offer) = AggregatorGate::new(&builder.offer(), own.shares, rng).unwrap();
    let Side { shares, members, minimum } = theirs;
    let (their_gate, mut counters, transfers) =
        DecryptorGate::new(builder, &transfers, &offer, &shares, &members, minimum, rng).unwrap();
    bend(0, &mut counters);
    let (tokens, mut counters) =
        gate.exchange(&counters, &transfers, &own.members, own.minimum, rng).unwrap();
    bend(1, &mut counters);
    let their_gate = DecryptorGate::decode(&their_gate.encode()).unwrap();
    let their_tokens = their_gate.run(&counters, rng).unwrap();
    let proposal = tokens.propose(&their_tokens.point()).unwrap();
    let their_tokens = DecryptorTokens::decode(&their_tokens.encode()).unwrap();
    let (confirmation, shares) = their_tokens.confirm(&proposal.message)?;
    assert!(proposal.expected.matches(&confirmation.0));
    let totals = tokens.totals(&shares).unwrap();
    assert!(totals.iter().zip(shares).all(|(total, share)| total.is_some() || share == 0));
    Some(totals)
}

/// Plays both servers. With noise, neither adds any.
fn query(
    function: Function,
    groups: &[Vec<Cell>],
    streams: &[([Key; 2], Readings)],
    minimum: usize,
    rng: &mut ChaCha8Rng,
) -> Vec<Option<u64>> {
    let [own, theirs] = sides(function, groups, streams, minimum);
    match function.release() {
        Release::TwoWayGate => two_way([own, theirs], |_, _| (), rng).unwrap(),
        Release::OneWayGate => {
            let builder = Builder::new(&rng.r#gen());
            let (opening, request) =
                OneWayOpening::new(&builder.offer(), &function, own.shares, rng).unwrap();
            let Side { shares, members, .. } = theirs;
            let answer =
                builder.answer_one_way(&request, &function, &shares, &members, minimum, rng);
            opening.totals(&answer.unwrap(), minimum).unwrap()
        }
        Release::Noise => {
            Vec::from_iter(own.shares.iter().zip(&theirs.shares).map(|(own, theirs)| {
                let [own, theirs] =
                    [own, theirs].map(|share| share.sum_and_count(&vec![1; streams.len()]));
                let [sum, count] = [0, 1].map(|part| own[part].wrapping_sub(theirs[part]));
                (count >= minimum as u64).then_some(sum)
            }))
        }
    }
}
