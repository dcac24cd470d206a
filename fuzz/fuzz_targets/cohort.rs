//! What an aggregator tells a cohort's member, and what a member answers, under both schemes.
#![no_main]

#[path = "../../crates/cohort/tests/it/cohort.rs"]
#[allow(dead_code)]
mod cohort;

use std::sync::LazyLock;

use heli_api::proto::{Answer, Stage, Turn};
use heli_fuzz::bent;
use prost::Message;

use crate::cohort::{Cohort, SCHEMES};

const STAGES: [Stage; 6] = [
    Stage::Share,
    Stage::CheckShares,
    Stage::Upload,
    Stage::CheckSeeds,
    Stage::Sign,
    Stage::Reveal,
];

/// For each scheme, the cohort before each stage and after the last.
static MOMENTS: LazyLock<[Vec<Cohort>; 2]> = LazyLock::new(|| {
    SCHEMES.map(|scheme| {
        let mut moments = vec![Cohort::small(scheme)];
        for stage in STAGES {
            let mut cohort = moments[moments.len() - 1].clone();
            cohort.run(stage, 0..cohort.size());
            moments.push(cohort);
        }
        moments
    })
});

libfuzzer_sys::fuzz_target!(init: LazyLock::force(&MOMENTS), |bytes: &[u8]| {
    let Some((&[scheme, stage, part], edits)) = bytes.split_first_chunk() else { return };
    let moments = &MOMENTS[usize::from(scheme) % 2];
    let index = usize::from(stage) % STAGES.len();
    if part % 3 == 0 {
        let mut cohort = moments[index].clone();
        let honest = cohort.turn(STAGES[index], 0).encode_to_vec();
        if let Ok(turn) = Turn::decode(&*bent(&honest, edits)) {
            let _ = cohort.ask(0, &turn);
        }
        return;
    }
    let mut cohort = moments[STAGES.len()].clone();
    let Some(reply) = cohort.replies.get_mut(&(STAGES[index], 0)) else { return };
    if part % 3 == 1 {
        reply.bulk = bent(&reply.bulk, edits);
    } else if let Ok(answer) = Answer::decode(&*bent(&reply.answer.encode_to_vec(), edits)) {
        // The aggregator judges an answer only if it has the stage's lengths.
        let lengths = |answer: &Answer| (answer.stage, answer.envelopes.len(), answer.body.len());
        let is_whole = lengths(&answer) == lengths(&reply.answer);
        reply.answer = answer;
        if is_whole {
            cohort.judge(STAGES[index], 0);
        }
    }
    let _ = cohort.open();
});
