use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, bail};
use heli_api::Role::Aggregator;
use heli_api::proto::{
    self, AbandonRoundRequest, CloseRoundRequest, CreateTaskRequest, EndStageRequest,
    EndTaskRequest, ListRoundsRequest, ListTasksRequest, Round, RoundState, Stage,
};
use heli_api::{Authorized, Reason, call_as};
use heli_task::{Definition, Name, Time};
use serde_json::json;

use crate::Admin;
use crate::gaps::with_missed;

const POLL: Duration = Duration::from_millis(50);

/// A round that was closing ended with no result.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unpublished(String);

impl Admin {
    /// Creates a task in the profile's population.
    pub async fn create_task(&self, definition: &Definition) -> anyhow::Result<()> {
        let request = CreateTaskRequest {
            population: self.population()?.to_string(),
            definition: definition.to_toml(),
        };
        self.answer(Aggregator, self.task_service()?.create_task(request).await).map(drop)
    }

    /// Every version of every task, or of `only` one, by name and then oldest first.
    pub async fn versions(&self, only: Option<&Name>) -> anyhow::Result<Vec<proto::Task>> {
        let request =
            ListTasksRequest { population: self.population()?.to_string(), task: text(only) };
        Ok(self.call(Aggregator, request).await?.tasks)
    }

    /// The definition of each task's newest version, and whether the task has ended.
    pub async fn tasks(&self, only: Option<&Name>) -> anyhow::Result<Vec<(Definition, bool)>> {
        let versions = self.versions(only).await?;
        let newest = versions.iter().filter(|task| task.superseded_at.is_none());
        newest.map(|task| Ok((Definition::from_stored(&task.definition)?, task.ended))).collect()
    }

    /// The version of a task that takes the reports of this moment, by this machine's clock.
    pub async fn current_version(&self, name: &Name) -> anyhow::Result<Definition> {
        let now = UNIX_EPOCH.elapsed()?.as_secs();
        let versions = self.versions(Some(name)).await?;
        let current = versions.iter().rfind(|task| task.starts_at <= now);
        Ok(Definition::from_stored(&current.context("the aggregator sent no task")?.definition)?)
    }

    /// Lists the tasks that have not ended.
    pub async fn live_tasks(&self) -> anyhow::Result<Vec<Definition>> {
        Ok(self
            .tasks(None)
            .await?
            .into_iter()
            .filter_map(|(task, has_ended)| (!has_ended).then_some(task))
            .collect())
    }

    /// Fetches the definition of a task's newest version.
    pub async fn task(&self, name: &Name) -> anyhow::Result<Definition> {
        Ok(self.tasks(Some(name)).await?.pop().context("the aggregator sent no task")?.0)
    }

    /// Ends a task, so that it takes no more reports.
    pub async fn end_task(&self, task: &Name) -> anyhow::Result<()> {
        let request =
            EndTaskRequest { population: self.population()?.to_string(), task: task.to_string() };
        self.answer(Aggregator, self.task_service()?.end_task(request).await).map(drop)
    }

    /// Every round of the task, newest first, with those of its schedule that never opened.
    pub async fn rounds(&self, task: &Name) -> anyhow::Result<Vec<Round>> {
        self.rounds_back_to(self.as_either()?, task, None).await
    }

    /// Up to 100 rounds that opened, newest first, from `before` a round.
    pub async fn page_of_rounds(
        &self,
        task: &Name,
        before: Option<&Name>,
    ) -> anyhow::Result<Vec<Round>> {
        let request =
            ListRoundsRequest { before: text(before), ..self.request_for_rounds(task, None)? };
        Ok(self.call(Aggregator, request).await?.rounds)
    }

    /// Like [`Self::rounds`], but it may stop once it has `oldest`.
    pub(crate) async fn rounds_back_to(
        &self,
        caller: Authorized,
        task: &Name,
        oldest: Option<&Name>,
    ) -> anyhow::Result<Vec<Round>> {
        let mut request = self.request_for_rounds(task, None)?;
        let mut rounds = Vec::<Round>::new();
        loop {
            let page =
                self.answer(Aggregator, call_as(caller.clone(), request.clone()).await)?.rounds;
            let Some(last) = page.last() else { break };
            request.before.clone_from(&last.name);
            // Its predecessor may be on the next page, and a scheduled round can open before that one.
            let has_oldest = page
                .iter()
                .rev()
                .skip(1)
                .any(|round| Some(round.name.as_str()) == oldest.map(Name::as_str));
            rounds.extend(page);
            if has_oldest {
                break;
            }
        }
        Ok(with_missed(rounds))
    }

    /// Fetches the state of one round.
    pub async fn round(&self, task: &Name, round: &Name) -> anyhow::Result<Round> {
        let request = self.request_for_rounds(task, Some(round))?;
        let mut response = self.call(Aggregator, request).await?;
        response.rounds.pop().context("the aggregator sent no round")
    }

    fn request_for_rounds(
        &self,
        task: &Name,
        only: Option<&Name>,
    ) -> anyhow::Result<ListRoundsRequest> {
        Ok(ListRoundsRequest {
            population: self.population()?.to_string(),
            task: task.to_string(),
            round: text(only),
            before: String::new(),
        })
    }

    /// Freezes the round. The aggregator goes on from there by itself.
    pub async fn close_round(&self, task: &Name, round: &Name) -> anyhow::Result<()> {
        self.close_round_at(task, round, false).await
    }

    /// Closes a round. In a trial, `early` does not wait for a scheduled round's end.
    pub async fn close_round_at(
        &self,
        task: &Name,
        round: &Name,
        early: bool,
    ) -> anyhow::Result<()> {
        let population = self.population()?.to_string();
        let task = task.to_string();
        let round = round.to_string();
        self.answer(
            Aggregator,
            self.task_service()?
                .close_round(CloseRoundRequest { population, task, round, early })
                .await,
        )
        .map(drop)
    }

    /// Ends `stage` if a cohort's round is still in it, and returns the stage that it is then in.
    pub async fn end_stage(
        &self,
        task: &Name,
        round: &Name,
        stage: Stage,
    ) -> anyhow::Result<Option<Stage>> {
        let population = self.population()?.to_string();
        let task = task.to_string();
        let round = round.to_string();
        let request = EndStageRequest { population, task, round, stage: stage.into() };
        let stage =
            self.answer(Aggregator, self.stage_service()?.end_stage(request).await)?.stage();
        Ok(Some(stage).filter(|stage| *stage != Stage::Unspecified))
    }

    /// Gives up a round that has not been published.
    pub async fn abandon_round(&self, task: &Name, round: &Name) -> anyhow::Result<()> {
        let request = AbandonRoundRequest {
            population: self.population()?.to_string(),
            task: task.to_string(),
            round: round.to_string(),
        };
        self.answer(Aggregator, self.task_service()?.abandon_round(request).await).map(drop)
    }

    /// Waits for a closing round to be published, showing each state of it to `watch`.
    pub async fn await_published(
        &self,
        task: &Name,
        round: &Name,
        mut watch: impl FnMut(&Round),
    ) -> anyhow::Result<()> {
        let mut pause = POLL;
        loop {
            let status = self.round(task, round).await?;
            match status.state() {
                RoundState::Published => return Ok(()),
                RoundState::Open if status.stage() == Stage::Unspecified => bail!(Unpublished(
                    format!("round {round} is open again: {}", status.last_error)
                )),
                RoundState::Abandoned => {
                    bail!(Unpublished(format!("round {round} is abandoned: {}", status.last_error)))
                }
                // Only the decryptor's operator can end this wait.
                RoundState::Frozen if status.last_error.contains(Reason::OverlappingSet.name()) => {
                    bail!(Unpublished(format!("round {round} stays frozen: {}", status.last_error)))
                }
                _ => watch(&status),
            }
            tokio::time::sleep(pause).await;
            pause = (pause + POLL).min(20 * POLL);
        }
    }
}

pub(crate) fn text(name: Option<&Name>) -> String {
    name.map(Name::to_string).unwrap_or_default()
}

/// A round's state as JSON, as the CLI prints it and the Python SDK gives it.
pub fn round_json(round: &Round) -> serde_json::Value {
    json!({
        "round": round.name,
        "state": round.state().name(),
        "stage": (round.stage() != Stage::Unspecified).then(|| round.stage().name()),
        "participants": round.participants,
        "roster": round.roster,
        "needed": round.needed,
        "closes_at": (round.closes_at > 0).then_some(Time(round.closes_at)),
        "repeats": round.repeats,
        "refused": BTreeMap::from_iter(&round.refused),
        "excluded_slots": round.excluded_slots,
        "last_error": (!round.last_error.is_empty()).then_some(&round.last_error),
    })
}
