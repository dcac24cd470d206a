//! The servers' work on streams, on one core, with keys and readings in memory.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use heli_stream::{
    AggregatorGate, Builder, Cell, DecryptorGate, Evaluation, Function, Groups, Key, Member,
    Offset, OneWayOpening, ProvedReadings, Readings, Release, Secret, Shape, Share, plain_shares,
    whole_shares,
};
use rand::{Rng, thread_rng};

use crate::table::{Results, TURNS, Target};

const WINDOW: u64 = 100;
const MINIMUM: usize = 100;
/// As many as an evaluation of streams walks together.
const KEYS_AT_ONCE: usize = 64;

struct Streams {
    function: Function,
    /// The aggregator's, and the decryptor's.
    keys: [Vec<Key>; 2],
    /// The aggregator adds readings up as they arrive.
    sums: Vec<Readings>,
    /// Of the streams at cell 0, which are every tenth.
    total: u64,
}

/// The times of one query.
#[derive(Clone, Copy)]
struct Times {
    /// The aggregator's alone.
    evaluation: Duration,
    /// Both servers' together.
    gate: Duration,
}

/// Picks two times of a turn: of its query, of the plain point functions, and of a query with one-way keys.
type Pair = fn(Times, Duration, Times) -> (Duration, Duration);

pub(crate) fn measure(results: &mut Results) -> anyhow::Result<()> {
    one_cell(results)?;
    all_cells(results)?;
    checked_calls(results)
}

fn one_cell(results: &mut Results) -> anyhow::Result<()> {
    let streams = Streams::new(50_000, Cell::MAX, Release::TwoWayGate)?;
    let one_way = Streams::new(50_000, Cell::MAX, Release::OneWayGate)?;
    let groups = Groups::new(&streams.function, vec![vec![0]])?;
    let mut turns = Vec::new();
    for _ in 0..TURNS {
        let own = streams.query(&groups)?;
        let start = Instant::now();
        // Each message would have its own key, of this size. These stand in for them, which spares it memory.
        for _ in 0..WINDOW {
            streams.keys[0]
                .chunks(KEYS_AT_ONCE)
                .for_each(|keys| _ = black_box(plain_shares(black_box(keys), 0)));
        }
        turns.push((own, start.elapsed(), one_way.query(&groups)?));
    }
    let rows: [(_, Pair, _); _] = [
        (
            "beside the paper's",
            |own, _, _| (own.evaluation, Duration::from_millis(90)),
            Target::None,
        ),
        (
            "beside a key for each message",
            |own, plain, _| (own.evaluation, plain),
            Target::Ratio(0.02),
        ),
        ("beside one-way keys", |own, _, old| (own.evaluation, old.evaluation), Target::Ratio(1.1)),
        (
            "the two-way gate, beside the one-way",
            |own, _, old| (own.gate, old.gate),
            Target::Ratio(2.5),
        ),
    ];
    for (name, pair, target) in rows {
        let pairs = turns.iter().map(|(own, plain, old)| pair(*own, *plain, *old));
        results.times(&format!("50,000 streams, 2^32 cells: {name}"), pairs, target);
    }
    Ok(())
}

fn all_cells(results: &mut Results) -> anyhow::Result<()> {
    let streams = Streams::new(1000, u16::MAX.into(), Release::TwoWayGate)?;
    let one_way = Streams::new(1000, u16::MAX.into(), Release::OneWayGate)?;
    let groups = Groups::new(&streams.function, vec![vec![0], (1..=u16::MAX.into()).collect()])?;
    let turn = |_| Ok((streams.query(&groups)?.evaluation, one_way.query(&groups)?.evaluation));
    let turns = (0..3).map(turn).collect::<anyhow::Result<Vec<_>>>()?;
    let paper = turns.iter().map(|(own, _)| (*own, Duration::from_millis(7300)));
    results.times("1,000 streams, all of 2^16 cells: beside the paper's", paper, Target::None);
    results.times(
        "1,000 streams, all of 2^16 cells: beside one-way keys",
        turns.into_iter(),
        // The second label is a seventh hash for each cell.
        Target::Ratio(1.25),
    );
    Ok(())
}

/// A call of 24 readings in a task of 256 cells, with a query that has this one call from the stream.
fn checked_calls(results: &mut Results) -> anyhow::Result<()> {
    const CALLS: u32 = 64;
    const ALLOWED: Duration = Duration::from_millis(2);
    let rng = &mut thread_rng();
    let function = Function::new(Shape::Point, 255).with_proofs(true);
    let secret = Secret::new(function, &[(7, 1)], &rng.r#gen()).context("the cell fits")?;
    let offset = Offset::new(b"secret", b"salt");
    let [own_key, their_key] = secret.keys();
    for max in [5000, u64::from(u32::MAX)] {
        let start = Instant::now();
        let calls = Vec::from_iter(
            (0..CALLS).map(|_| secret.writer().prove(0, &[max; 24], max, rng).encode()),
        );
        let proving = start.elapsed() / CALLS;
        let mut turns = Vec::new();
        for _ in 0..TURNS {
            let mut own = Duration::ZERO;
            let mut theirs = Duration::ZERO;
            for call in &calls {
                let start = Instant::now();
                let call = ProvedReadings::decode(call)?;
                let commitment = call.verify(max, rng).context("the proof holds")?;
                let asked = Instant::now();
                let link = their_key.link(
                    &call.readings,
                    whole_shares(&[(&their_key, &call.readings)])[0],
                    offset,
                );
                let linking = asked.elapsed();
                ensure!(
                    commitment.is_linked(
                        whole_shares(&[(&own_key, &call.readings)])[0],
                        offset,
                        &link
                    ),
                    "the link fails"
                );
                own += start.elapsed() - linking;
                theirs += linking;
            }
            turns.push((own / CALLS, theirs / CALLS));
        }
        let name = |party| format!("A checked call with max = {max}: {party}");
        results.limit(&name("size"), "B", calls[0].len() as f64, 1000.0);
        results.times(
            &name("device, beside aggregator"),
            [(proving, turns[0].0)].into_iter(),
            Target::None,
        );
        let most = ALLOWED.as_micros() as f64;
        results.times(
            &name("aggregator, beside decryptor"),
            turns.iter().copied(),
            Target::Absolute(most),
        );
        let reversed = turns.iter().map(|(own, theirs)| (*theirs, *own));
        results.times(&name("decryptor, beside aggregator"), reversed, Target::Absolute(most));
    }
    Ok(())
}

impl Streams {
    fn new(count: usize, last: Cell, release: Release) -> anyhow::Result<Self> {
        let function = Function::new(Shape::Point, last).released_by(release);
        let mut rng = thread_rng();
        let mut streams = Self { function, keys: Default::default(), sums: Vec::new(), total: 0 };
        for stream in 0..count {
            let cell = if stream % 10 == 0 { 0 } else { rng.gen_range(1..=last) };
            let secret =
                Secret::new(function, &[(cell, 1)], &rng.r#gen()).context("the cell fits")?;
            let writer = secret.writer();
            let value = rng.gen_range(0..1000);
            streams.keys.iter_mut().zip(secret.keys()).for_each(|(keys, key)| keys.push(key));
            let mut sum = Readings::default();
            (0..WINDOW).for_each(|tick| _ = sum.push(&function, writer.encrypt(tick, value)));
            streams.sums.push(sum);
            streams.total += WINDOW * value * u64::from(cell == 0);
        }
        Ok(streams)
    }

    /// Checks the first group's total.
    fn query(&self, groups: &Groups) -> anyhow::Result<Times> {
        let [(own, evaluation), (theirs, _)] =
            self.keys.each_ref().map(|keys| self.evaluate(groups, keys));
        let start = Instant::now();
        let totals = self.pass_gate(own, &theirs)?;
        ensure!(totals[0] == Some(self.total), "the total is wrong");
        Ok(Times { evaluation, gate: start.elapsed() })
    }

    fn evaluate(&self, groups: &Groups, keys: &[Key]) -> (Vec<Share>, Duration) {
        let start = Instant::now();
        let mut evaluation = Evaluation::new(self.function, groups.clone());
        evaluation.add(&Vec::from_iter(keys.iter().zip(&self.sums)));
        (evaluation.finish(), start.elapsed())
    }

    fn pass_gate(&self, own: Vec<Share>, theirs: &[Share]) -> anyhow::Result<Vec<Option<u64>>> {
        let rng = &mut thread_rng();
        let members = |server: usize| {
            let member = |key: &Key| Member { label_step: key.label_step(), counts: true };
            Vec::from_iter(self.keys[server].iter().map(member))
        };
        let builder = Builder::new(&rng.r#gen());
        if self.function.release() == Release::OneWayGate {
            let (opening, request) =
                OneWayOpening::new(&builder.offer(), &self.function, own, rng)?;
            let answer = builder.answer_one_way(
                &request,
                &self.function,
                theirs,
                &members(1),
                MINIMUM,
                rng,
            )?;
            return Ok(opening.totals(&answer, MINIMUM)?);
        }
        let (gate, transfers, offer) = AggregatorGate::new(&builder.offer(), own, rng)?;
        let (their_gate, counters, transfers) =
            DecryptorGate::new(builder, &transfers, &offer, theirs, &members(1), MINIMUM, rng)?;
        let (tokens, counters) = gate.exchange(&counters, &transfers, &members(0), MINIMUM, rng)?;
        let their_tokens = their_gate.run(&counters, rng)?;
        let proposal = tokens.propose(&their_tokens.point())?;
        let (_, shares) = their_tokens.confirm(&proposal.message).context("the tokens agree")?;
        Ok(tokens.totals(&shares)?)
    }
}
