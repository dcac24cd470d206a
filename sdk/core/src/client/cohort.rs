//! Taking part in the rounds of a task whose scheme is masks or Joye-Libert.
//!
//! For each stage, a member sends hellos until the aggregator gives it a turn, and then answers that.

use std::sync::Arc;
use std::time::Duration;

use heli_api::methods::Call;
use heli_api::proto::{RelayRequest, Turn};
use heli_api::{Reason, Refusal, Role};
use heli_task::{CohortPlan, Vector};

use super::Client;
use crate::device::{Renewal, StagePoll};
use crate::{Error, Platform, Progress, ReportId, RoundChoice, Step, Submission, VectorSubmission};

const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// How late a stage may end. The aggregator looks at its deadlines every second.
const DEADLINE_SLACK: Duration = Duration::from_secs(5);

/// What one call brings to a round.
struct RoundSession {
    task: String,
    round: RoundChoice,
    vector: Option<Vector>,
}

impl<P: Platform> Client<P> {
    /// Answers the stage that a cohort's round is in, and does not wait for the next.
    ///
    /// `round` is `None` for a scheduled task. Only the upload stage needs `vector`.
    pub async fn advance(
        &self,
        task: &str,
        round: Option<&str>,
        vector: Option<Vector>,
    ) -> Result<Step, Error> {
        let session =
            Arc::new(RoundSession { task: task.to_owned(), round: self.round(round), vector });
        self.get_ready_for_round(&session).await?;
        let StagePoll { id, hello, clipped, .. } = self.poll_stage(&session).await?;
        let progress = match hello {
            Some(hello) => self.take_turn(&session, id, self.relay(hello).await).await?,
            None => Progress::Done,
        };
        Ok(Step { progress, clipped })
    }

    /// Does the slow part of the next Joye-Libert upload now. It contacts no server.
    pub async fn prepare(&self, task: &str) -> Result<(), Error> {
        let task = task.to_owned();
        self.update(move |device, _| device.prepare(&task)).await
    }

    /// The public key by which a client config pins this device as a member. It contacts no server.
    pub async fn member_key(&self) -> Result<String, Error> {
        self.update(|device, _| Ok(device.member_key().to_string())).await
    }

    /// Stays for every stage of the round.
    pub(super) async fn take_part(
        &self,
        task: &str,
        plan: &CohortPlan,
        round: RoundChoice,
        vector: Vector,
    ) -> Result<VectorSubmission, Error> {
        let session = Arc::new(RoundSession { task: task.to_owned(), round, vector: Some(vector) });
        self.get_ready_for_round(&session).await?;
        let mut poll = self.poll_stage(&session).await?;
        let submission = if poll.has_uploaded { Submission::Repeat } else { Submission::First };
        let outcome = VectorSubmission { submission, clipped: poll.clipped };
        while let Some(hello) = poll.hello {
            let turn = self.await_turn(hello, Duration::from_secs(plan.stage_timeout.0)).await;
            if self.take_turn(&session, poll.id, turn).await? == Progress::Done {
                break;
            }
            poll = self.poll_stage(&session).await?;
        }
        Ok(outcome)
    }

    /// Gets a member's keys from every server, for each task with cohorts in which it has none.
    pub(super) async fn join_cohort_tasks(&self) -> Result<(), Error> {
        for task in &self.config.tasks {
            if task.of_kind::<CohortPlan>().is_err() {
                continue;
            }
            let asked = task.clone();
            let Some(requests) =
                self.update(move |device, _| device.join_task_requests(&asked)).await?
            else {
                continue;
            };
            let mut responses = Vec::new();
            for (role, request) in self.config.population.roles().zip(requests) {
                responses.push(
                    self.call_on_roster(role, request, self.retry_timeout)
                        .await
                        .map_err(Error::of_refusal)?,
                );
            }
            let task = task.clone();
            self.update(move |device, rng| device.finish_joining_task(&task, responses, rng))
                .await?;
        }
        Ok(())
    }

    /// Before a new round, makes sure that the device may upload, so that it takes no place in vain.
    async fn get_ready_for_round(&self, session: &Arc<RoundSession>) -> Result<(), Error> {
        let now = self.platform.unix_seconds();
        let asked = session.clone();
        let is_new = self
            .update(move |device, _| device.is_new_round(&asked.task, asked.round.clone(), now));
        if is_new.await? {
            self.try_to_check_in(false).await?;
            self.renew_certificates(session).await?;
        }
        Ok(())
    }

    /// Renews certificates that have aged. While they would still do, it tries each decryptor only once.
    async fn renew_certificates(&self, session: &Arc<RoundSession>) -> Result<(), Error> {
        let now = self.platform.unix_seconds();
        let asked = session.clone();
        let due =
            self.update(move |device, _| device.renewal(&asked.task, asked.round.clone(), now));
        let Some(Renewal { requests, is_urgent }) = due.await? else { return Ok(()) };
        let timeout = if is_urgent { self.retry_timeout } else { Duration::ZERO };
        let mut responses = Vec::new();
        for (role, request) in self.config.population.decryptors().zip(requests) {
            match self.call_on_roster(role, request, timeout).await {
                Ok(response) => responses.push(response),
                Err(refusal) if refusal.is_transient() && !is_urgent => return Ok(()),
                Err(refusal) => return Err(Error::of_refusal(refusal)),
            }
        }
        let session = session.clone();
        self.update(move |device, rng| device.finish_renewal(&session.task, &responses, rng)).await
    }

    async fn poll_stage(&self, session: &Arc<RoundSession>) -> Result<StagePoll, Error> {
        let session = session.clone();
        self.update(move |device, rng| {
            device.poll_stage(&session.task, session.round.clone(), session.vector.as_ref(), rng)
        })
        .await
    }

    /// Repeats `hello` until it gets a turn, or for longer than a stage can last.
    async fn await_turn(
        &self,
        hello: Vec<u8>,
        stage_timeout: Duration,
    ) -> Result<Option<Turn>, Refusal> {
        // A gathering's clock starts anew with its second member.
        let timeout = self.retry_timeout.saturating_add(2 * stage_timeout + DEADLINE_SLACK);
        let deadline = self.platform.elapsed().saturating_add(timeout);
        let mut pause = FIRST_PAUSE;
        while self.platform.elapsed() < deadline {
            if let Some(turn) = self.relay(hello.clone()).await? {
                return Ok(Some(turn));
            }
            self.platform.sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE).min(stage_timeout / 4);
        }
        Err(Refusal::new(Reason::Unavailable, "no turn has come; too few clients may be online"))
    }

    /// Acts on the answer to a hello: a turn, no turn yet, or a refusal.
    async fn take_turn(
        &self,
        session: &Arc<RoundSession>,
        id: ReportId,
        turn: Result<Option<Turn>, Refusal>,
    ) -> Result<Progress, Error> {
        let turn = match turn {
            Ok(Some(turn)) => turn,
            Ok(None) => return Ok(Progress::Waiting),
            Err(refusal) => {
                return self
                    .update(move |device, _| device.settle_turn(&id, None, Err(refusal)))
                    .await;
            }
        };
        let stage = turn.stage();
        let session = session.clone();
        let round = id.clone();
        let now = self.platform.unix_seconds();
        let messages = self.update(move |device, rng| {
            device.take_turn(&session.task, &round, &turn, session.vector.as_ref(), now, rng)
        });
        let Some(messages) = messages.await? else { return Ok(Progress::NeedsVector) };
        let verdict = self.relay_all(messages).await;
        self.update(move |device, _| device.settle_turn(&id, Some(stage), verdict)).await
    }

    async fn relay_all(&self, messages: Vec<Vec<u8>>) -> Result<(), Refusal> {
        for message in messages {
            self.relay(message).await?;
        }
        Ok(())
    }

    async fn relay(&self, sealed: Vec<u8>) -> Result<Option<Turn>, Refusal> {
        let request = RelayRequest { sealed };
        Ok(self.call_on_roster(Role::Aggregator, request, self.retry_timeout).await?.turn)
    }

    /// Calls a server. A device that has left the roster for its silence returns to it first.
    async fn call_on_roster<C: Call>(
        &self,
        server: Role,
        request: C,
        timeout: Duration,
    ) -> Result<C::Response, Refusal> {
        let send = || self.retry(timeout, || self.platform.call(server, request.clone()));
        match send().await {
            Err(refusal) if refusal.reason == Reason::NotEnrolled => {
                match self.return_to_roster().await {
                    Ok(true) => send().await,
                    Ok(false) => Err(refusal),
                    Err(error) => Err(Refusal::new(Reason::Unavailable, error.to_string())),
                }
            }
            outcome => outcome,
        }
    }
}
