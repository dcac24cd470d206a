//! One server's evaluation of streams, on one core, with keys and readings in memory.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use heli_stream::{
    Builder, Cell, Evaluation, Function, Groups, Key, Member, OneWayOpening, Reading, Readings,
    Secret, Shape, Share, plain_shares,
};
use rand::{Rng, thread_rng};

use crate::table::{Results, TURNS, Target};

const WINDOW: u64 = 100;
/// As many as an evaluation of streams walks together.
const KEYS_AT_ONCE: usize = 64;

struct Streams {
    function: Function,
    /// The aggregator's, and the decryptor's.
    keys: [Vec<Key>; 2],
    readings: Vec<Vec<Reading>>,
    /// Of the streams at cell 0, which are every tenth.
    total: u64,
}

pub(crate) fn measure(results: &mut Results) -> anyhow::Result<()> {
    let streams = Streams::new(50_000, Cell::MAX)?;
    let groups = Groups::new(&streams.function, vec![vec![0]])?;
    let mut turns = Vec::new();
    let mut gates = Vec::new();
    for _ in 0..TURNS {
        let (own, gate) = streams.query(&groups)?;
        let start = Instant::now();
        // Each message would have its own key, of this size. These stand in for them, which spares it memory.
        for _ in 0..WINDOW {
            streams.keys[0]
                .chunks(KEYS_AT_ONCE)
                .for_each(|keys| _ = black_box(plain_shares(black_box(keys), 0)));
        }
        turns.push((own, start.elapsed()));
        gates.push((gate, own));
    }
    let paper = turns.iter().map(|(own, _)| (*own, Duration::from_millis(90)));
    results.times("50,000 streams, 2^32 cells: beside the paper's", paper, Target::None);
    results.times(
        "50,000 streams, 2^32 cells: beside a key for each message",
        turns.into_iter(),
        Target::Ratio(0.02),
    );
    results.times(
        "50,000 streams: both ends of the gate, beside the evaluation",
        gates.into_iter(),
        Target::None,
    );

    let streams = Streams::new(1000, u16::MAX.into())?;
    let groups = Groups::new(&streams.function, vec![vec![0], (1..=u16::MAX.into()).collect()])?;
    let turns = (0..3).map(|_| Ok((streams.query(&groups)?.0, Duration::from_millis(7300))));
    let turns = turns.collect::<anyhow::Result<Vec<_>>>()?;
    results.times(
        "1,000 streams, all of 2^16 cells: beside the paper's",
        turns.into_iter(),
        Target::None,
    );
    Ok(())
}

impl Streams {
    fn new(count: usize, last: Cell) -> anyhow::Result<Self> {
        let function = Function::new(Shape::Point, last);
        let mut rng = thread_rng();
        let mut streams =
            Self { function, keys: Default::default(), readings: Vec::new(), total: 0 };
        for stream in 0..count {
            let cell = if stream % 10 == 0 { 0 } else { rng.gen_range(1..=last) };
            let secret =
                Secret::new(function, &[(cell, 1)], &rng.r#gen()).context("the cell fits")?;
            let writer = secret.writer();
            let value = rng.gen_range(0..1000);
            streams.keys.iter_mut().zip(secret.keys()).for_each(|(keys, key)| keys.push(key));
            streams.readings.push((0..WINDOW).map(|tick| writer.encrypt(tick, value)).collect());
            streams.total += WINDOW * value * u64::from(cell == 0);
        }
        Ok(streams)
    }

    /// Checks the first group's total. Returns the time of the aggregator's evaluation, and that of the gate.
    fn query(&self, groups: &Groups) -> anyhow::Result<(Duration, Duration)> {
        // The aggregator adds readings up as they arrive.
        let sums = Vec::from_iter(self.readings.iter().map(|readings| {
            let mut sum = Readings::default();
            readings.iter().for_each(|reading| _ = sum.push(&self.function, *reading));
            sum
        }));
        let [(own, evaluating), (theirs, _)] =
            self.keys.each_ref().map(|keys| self.evaluate(groups, keys, &sums));

        let start = Instant::now();
        let mut rng = thread_rng();
        let steps = Vec::from_iter(
            self.keys[1].iter().map(|key| Member { label_step: key.label_step(), counts: true }),
        );
        let gate = Builder::new(&rng.r#gen());
        let (opening, request) = OneWayOpening::new(&gate.offer(), &self.function, own, &mut rng)?;
        let totals = opening.totals(
            &gate.answer_one_way(&request, &self.function, &theirs, &steps, 100, &mut rng)?,
            100,
        )?;
        ensure!(totals[0] == Some(self.total), "the total is wrong");
        Ok((evaluating, start.elapsed()))
    }

    fn evaluate(&self, groups: &Groups, keys: &[Key], sums: &[Readings]) -> (Vec<Share>, Duration) {
        let start = Instant::now();
        let mut evaluation = Evaluation::new(self.function, groups.clone());
        evaluation.add(&Vec::from_iter(keys.iter().zip(sums)));
        (evaluation.finish(), start.elapsed())
    }
}
