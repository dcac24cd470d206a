//! Takes a fleet through a cohort's round, one stage at a time, so that no stage waits for its deadline.

use std::thread::available_parallelism;

use futures::StreamExt;
use heli_admin::Admin;
use heli_api::proto::{RoundState, Stage};
use heli_crypto::Weight;
use heli_sdk::{Error, Progress, Vector};
use heli_task::Name;

use super::{Fleet, Tally, concurrently};
use crate::output::progress_bar;
use heli_input::Matrix;

impl Fleet {
    /// Clients that are `present` and have no row join the cohort, and drop out before they upload.
    pub(crate) async fn run_stages(
        &self,
        admin: &Admin,
        task: &Name,
        round: &Name,
        is_manual: bool,
        matrix: &Matrix,
        mut present: Vec<usize>,
    ) -> anyhow::Result<Tally> {
        let mut tally = Tally::default();
        let mut next = Some(Stage::Gather);
        while let Some(stage) = next.filter(|_| !present.is_empty()) {
            let inputs: Box<dyn Iterator<Item = anyhow::Result<(usize, Option<Vector>)>>> =
                match stage {
                    Stage::Upload => Box::new(
                        matrix
                            .clone()
                            .vectors()?
                            .map(|row| row.map(|(number, vector)| (number, Some(vector)))),
                    ),
                    _ => Box::new(present.iter().map(|number| Ok((*number, None)))),
                };
            let steps = inputs
                .filter(|input| !matches!(input, Ok((number, _)) if !present.contains(number)))
                .map(|input| {
                    let input = input.map(|(number, vector)| {
                        (number, self.device(&(number, Weight::MIN).into()), vector)
                    });
                    let task = task.clone();
                    let round = is_manual.then(|| round.clone());
                    async move {
                        let (number, client, vector) = input?;
                        anyhow::Ok((
                            number,
                            client
                                .advance(task.as_str(), round.as_ref().map(Name::as_str), vector)
                                .await,
                        ))
                    }
                });
            let bar = progress_bar(label(stage), present.len());
            let mut staying = Vec::new();
            let mut steps = concurrently(steps, 2 * available_parallelism()?.get());
            while let Some(step) = steps.next().await {
                match step?? {
                    (_, Ok(step)) if step.progress == Progress::Done => {
                        tally.repeated +=
                            u64::from(stage.is_before_upload() || stage == Stage::Upload)
                    }
                    (number, Ok(_)) => {
                        tally.accepted += u64::from(stage == Stage::Upload);
                        staying.push(number);
                    }
                    (_, Err(Error::Refused { reason, .. })) => {
                        *tally.refused.entry(reason).or_default() += 1
                    }
                    (_, Err(error)) => return Err(error.into()),
                }
                bar.inc(1);
            }
            drop(steps);
            present = staying;
            next = admin.end_stage(task, round, stage).await?;
        }
        let status = admin.round(task, round).await?;
        anyhow::ensure!(
            status.state() != RoundState::Abandoned,
            "round {round} has failed: {}",
            status.last_error
        );
        Ok(tally)
    }
}

fn label(stage: Stage) -> &'static str {
    match stage {
        Stage::Share => "Sharing",
        Stage::Upload => "Uploading",
        Stage::CheckShares | Stage::CheckSeeds => "Checking",
        Stage::Sign => "Signing",
        Stage::Reveal => "Revealing",
        Stage::Gather | Stage::Unspecified => "Gathering",
    }
}
