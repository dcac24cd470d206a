//! A stream's keys and readings, and the messages of both gates.
#![no_main]

use heli_api::proto::StreamReadings;
use heli_api::streams::{StreamId, decode_proved, decode_readings};
use heli_fuzz::{bent, rng, task};
use heli_stream::{
    AggregatorGate, Builder, DecryptorGate, Evaluation, Function, Groups, Key, Member,
    OneWayOpening, Readings, Release, Secret, Shape, Share,
};
use prost::Message;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = decode_readings(
        bytes,
        task("meters").definition().plan::<heli_task::StreamPlan>().unwrap(),
    );
    // The checked call is changed by all the bytes.
    let secret = Secret::new(Function::new(Shape::Point, 1), &[(0, 1)], &[7; 16]).unwrap();
    let call = secret.writer().prove(3, &[1], 1, &mut rng()).encode();
    if let Ok(call) =
        decode_proved(&bent(&call, bytes), task("meters").definition().plan().unwrap())
    {
        call.verify(1, &mut rng());
    }
    if let Some((&[shape, part], edits)) = bytes.split_first_chunk() {
        let shape = [Shape::Point, Shape::Set(2), Shape::Below][usize::from(shape) % 3];
        // One of the ten messages is changed.
        let send = |message: u8, honest: &[u8]| {
            bent(honest, if part % 10 == message { edits } else { &[] })
        };
        query(Function::new(shape, 5), send);
    }
});

/// Plays both servers over one stream, until one of them refuses.
fn query(function: Function, send: impl Fn(u8, &[u8]) -> Vec<u8>) -> Option<()> {
    let secret = Secret::new(function, &[(3, 1)], &[7; 16]).unwrap();
    let [own, theirs] = secret.keys();
    let own = Key::decode(function, &send(0, &own.encode())).ok()?;
    let theirs = Key::decode(function, &send(1, &theirs.encode())).ok()?;
    theirs.matches(own.fingerprint());

    let mut readings = Readings::default();
    readings.push(&function, secret.writer().encrypt(4, 10));
    let sent = send(2, &StreamReadings::new(StreamId(0), &readings).encode_to_vec());
    let readings = StreamReadings::decode(&*sent).ok()?.readings().ok()?;
    let groups = Groups::new(&function, vec![vec![2]]).unwrap();
    function.check(&groups, [&readings], 1000).ok()?;
    theirs.authenticates(&readings);
    let evaluate = |key: &Key| -> Vec<Share> {
        let mut evaluation = Evaluation::new(function, groups.clone());
        evaluation.add(&[(key, &readings)]);
        evaluation.finish()
    };

    let rng = &mut rng();
    let builder = Builder::new(&[8; 32]);
    let offer = send(3, &builder.offer());
    let [own_members, members] =
        [&own, &theirs].map(|key| [Member { label_step: key.label_step(), counts: true }]);
    let shares = evaluate(&theirs);
    if function.release() == Release::OneWayGate {
        let (opening, request) = OneWayOpening::new(&offer, &function, evaluate(&own), rng).ok()?;
        let answer =
            builder.answer_one_way(&send(4, &request), &function, &shares, &members, 1, rng);
        return opening.totals(&send(5, &answer.ok()?), 1).ok().map(drop);
    }

    let (gate, transfers, offer) = AggregatorGate::new(&offer, evaluate(&own), rng).ok()?;
    let (their_gate, counters, transfers) = DecryptorGate::new(
        builder,
        &send(4, &transfers),
        &send(5, &offer),
        &shares,
        &members,
        1,
        rng,
    )
    .ok()?;
    let (tokens, counters) =
        gate.exchange(&send(6, &counters), &send(7, &transfers), &own_members, 1, rng).ok()?;
    let their_tokens = their_gate.run(&send(8, &counters), rng).ok()?;
    let proposal = tokens.propose(&send(9, &their_tokens.point())).ok()?;
    let (_, shares) = their_tokens.confirm(&proposal.message)?;
    tokens.totals(&shares).ok().map(drop)
}
