//! What a client does in a task whose scheme is masks or Joye-Libert.

use std::sync::Arc;
use std::time::{Duration, Instant};

use heli_api::proto::{RelayRequest, Turn};
use heli_api::{Reason, Refusal};
use heli_sdk_core::{
    Device, Error, Greeting, Progress, ReportId, RoundChoice, Submission, VectorSubmission,
    vector_submission,
};
use heli_task::{CohortPlan, Vector};
use rand::rngs::OsRng;
use tokio::time::sleep;

use crate::Client;
use crate::client::{current_round, registration_error};
use crate::retry::retry;

const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// The aggregator looks at its deadlines every second.
const DEADLINE_SLACK: Duration = Duration::from_secs(5);

/// What one call of [`Client::advance`] has led to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// Where the device now is in the round.
    pub progress: Progress,
    /// How many of this call's values are past the task's `clip`.
    pub clipped: usize,
}

/// One call's hold on a round.
struct Visit {
    task: String,
    round: RoundChoice,
    vector: Option<Vector>,
}

impl Client {
    /// Answers the stage that a cohort's round is in, and does not wait for the next. It is for
    /// frameworks that call on a device once for each stage. Other apps use [`submit_vector`](Self::submit_vector).
    ///
    /// `round` is `None` for a scheduled task. Only the upload stage needs `vector`.
    pub async fn advance(
        &self,
        task: &str,
        round: Option<&str>,
        vector: Option<Vector>,
    ) -> Result<Step, Error> {
        let round = round.map_or_else(current_round, |round| RoundChoice::Named(round.to_owned()));
        let visit = Arc::new(Visit { task: task.to_owned(), round, vector });
        let Greeting { id, hello, clipped, .. } = self.greet(&visit).await?;
        let progress = match hello {
            Some(hello) => self.take_turn(&visit, id, self.relay(&hello).await).await?,
            None => Progress::Done,
        };
        Ok(Step { progress, clipped })
    }

    /// Does the slow part of the next Joye-Libert upload now. Call it while the device is idle
    /// between rounds. It contacts no server, and does nothing for masks or before the first round.
    pub async fn prepare(&self, task: &str) -> Result<(), Error> {
        let task = task.to_owned();
        self.store.update(move |device| device.prepare(&task)).await
    }

    /// Stays for every stage of the round.
    pub(crate) async fn take_part(
        &self,
        task: &str,
        plan: &CohortPlan,
        round: RoundChoice,
        vector: Vector,
    ) -> Result<VectorSubmission, Error> {
        let visit = Arc::new(Visit { task: task.to_owned(), round, vector: Some(vector) });
        let mut greeting = self.greet(&visit).await?;
        let submission = if greeting.has_uploaded { Submission::Repeat } else { Submission::First };
        let outcome = vector_submission(submission, greeting.clipped);
        while let Some(hello) = &greeting.hello {
            let turn = self.await_turn(hello, Duration::from_secs(plan.stage_timeout.0)).await;
            if self.take_turn(&visit, greeting.id, turn).await? == Progress::Done {
                break;
            }
            greeting = self.greet(&visit).await?;
        }
        Ok(outcome)
    }

    /// Asks every server for a seat in each task with cohorts that lacks one.
    pub(crate) async fn take_seats(&self) -> Result<(), Error> {
        for task in self.config.tasks.iter().filter(|task| task.definition().cohort().is_some()) {
            let (asked, task) = (task.clone(), task.clone());
            let Some(requests) =
                self.store.update(move |device| Ok(device.seat_requests(&asked))).await?
            else {
                continue;
            };
            let mut responses = Vec::new();
            for (provider, request) in self.providers.iter().zip(requests) {
                let join = || async {
                    Ok(provider.clone().join_task(request.clone()).await?.into_inner())
                };
                responses.push(retry(self.patience, join).await.map_err(registration_error)?);
            }
            self.store.update(move |device| device.take_seat(&task, responses, &mut OsRng)).await?;
        }
        Ok(())
    }

    async fn greet(&self, visit: &Arc<Visit>) -> Result<Greeting, Error> {
        let visit = visit.clone();
        let greet = move |device: &mut Device| {
            device.greet(&visit.task, visit.round.clone(), visit.vector.as_ref(), &mut OsRng)
        };
        self.store.update(greet).await
    }

    async fn await_turn(
        &self,
        hello: &[u8],
        stage_timeout: Duration,
    ) -> Result<Option<Turn>, Refusal> {
        let (start, mut pause) = (Instant::now(), FIRST_PAUSE);
        let patience = self.patience.saturating_add(stage_timeout + DEADLINE_SLACK);
        while start.elapsed() < patience {
            if let Some(turn) = self.relay(hello).await? {
                return Ok(Some(turn));
            }
            sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE).min(stage_timeout / 4);
        }
        Err(Refusal::new(Reason::Unavailable, "no turn has come; too few clients may be online"))
    }

    async fn take_turn(
        &self,
        visit: &Arc<Visit>,
        id: ReportId,
        turn: Result<Option<Turn>, Refusal>,
    ) -> Result<Progress, Error> {
        let (stage, verdict) = match turn {
            Ok(None) => return Ok(Progress::Waiting),
            Err(refusal) => (None, Err(refusal)),
            Ok(Some(turn)) => {
                let (visit, id, stage) = (visit.clone(), id.clone(), turn.stage());
                let answer = move |device: &mut Device| {
                    device.take_turn(&visit.task, &id, &turn, visit.vector.as_ref(), &mut OsRng)
                };
                let Some(messages) = self.store.update(answer).await? else {
                    return Ok(Progress::NeedsVector);
                };
                (Some(stage), self.relay_all(messages).await)
            }
        };
        self.store.update(move |device| device.settle_turn(&id, stage, verdict)).await
    }

    async fn relay_all(&self, messages: Vec<Vec<u8>>) -> Result<(), Refusal> {
        for message in messages {
            self.relay(&message).await?;
        }
        Ok(())
    }

    async fn relay(&self, sealed: &[u8]) -> Result<Option<Turn>, Refusal> {
        let call = || async {
            Ok(self
                .cohorts
                .clone()
                .relay(RelayRequest { sealed: sealed.into() })
                .await?
                .into_inner()
                .turn)
        };
        retry(self.patience, call).await
    }
}
