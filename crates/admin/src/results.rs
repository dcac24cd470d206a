//! The statistics are worked out here, from the totals.

use std::num::NonZeroUsize;
use std::sync::Arc;

use anyhow::ensure;
use heli_api::Role::Aggregator;
use heli_api::proto::{self, GetResultRequest, GetVectorTotalsRequest, ListResultsRequest};
use heli_api::required;
use heli_stats::{Published, RoundResult, round_result};
use heli_task::{Definition, Name, count};

use crate::round_choice::RoundChoice;
use crate::tasks::text;
use crate::{Admin, collector, gaps};

impl Admin {
    /// The result of the round named, or of the newest that has one.
    pub async fn result(&self, task: &Name, round: Option<&Name>) -> anyhow::Result<RoundResult> {
        let Published { task, outcome } = self.one_published(task, round).await?;
        Ok(round_result(&task, &outcome)?)
    }

    /// The totals of the round named, or of the newest that is published.
    pub(crate) async fn one_published(
        &self,
        task: &Name,
        round: Option<&Name>,
    ) -> anyhow::Result<Published> {
        let request = GetResultRequest {
            population: self.population()?.to_string(),
            task: task.to_string(),
            round: text(round),
        };
        let response = self.answer(Aggregator, self.result_service()?.get_result(request).await)?;
        let task = Arc::new(Definition::from_stored(&response.definition)?);
        let outcome = required("outcome", response.outcome)?.try_into()?;
        self.check_size(totals_in_a_round(&task))?;
        let mut round = Published { task, outcome };
        self.fill_in_totals(&mut round).await?;
        Ok(round)
    }

    /// The newest results, up to `most` of them, oldest first, with the gaps among them.
    pub async fn results(&self, task: &Name, most: usize) -> anyhow::Result<Vec<RoundResult>> {
        let Some(last) = NonZeroUsize::new(most) else { return Ok(Vec::new()) };
        let choice = RoundChoice { last: Some(last), ..RoundChoice::default() };
        let rounds = self.published(task, choice).await?;
        let results = rounds.iter().map(|round| round_result(&round.task, &round.outcome));
        let mut results = results.collect::<Result<Vec<_>, _>>()?;
        self.attach_gaps(&mut results, &rounds, choice).await?;
        Ok(results)
    }

    /// Gives the results of the chosen `rounds` the rounds among them that have none.
    pub async fn attach_gaps(
        &self,
        results: &mut [RoundResult],
        rounds: &[Published],
        choice: RoundChoice,
    ) -> anyhow::Result<()> {
        let Some(Published { task, outcome: oldest }) = rounds.first() else { return Ok(()) };
        let is_whole =
            choice.from.is_none() && choice.last.is_none_or(|last| rounds.len() < last.get());
        let back_to = Some(&oldest.round).filter(|_| !is_whole);
        let all = self.rounds_back_to(self.as_reader()?, task.name(), back_to).await?;
        gaps::attach(results, &all, task.schedule(), is_whole);
        if let Some(newest) = results.last_mut() {
            newest.gaps_after.retain(|gap| choice.takes(gap.starts_at).unwrap_or(true));
        }
        Ok(())
    }

    /// The rounds after `round`, or all rounds, that will never have a result. Oldest first.
    pub async fn gaps_since(
        &self,
        task: &Name,
        round: Option<&Name>,
    ) -> anyhow::Result<Vec<proto::Round>> {
        let mut rounds = self.rounds_back_to(self.as_reader()?, task, round).await?;
        let name = text(round);
        rounds.truncate(rounds.iter().position(|other| other.name == name).unwrap_or(rounds.len()));
        rounds.retain(gaps::is_gap);
        rounds.reverse();
        Ok(rounds)
    }

    /// The totals of the chosen rounds, oldest first. There must be some.
    pub(crate) async fn some_published(
        &self,
        task: &Name,
        choice: RoundChoice,
    ) -> anyhow::Result<Vec<Published>> {
        let rounds = self.published(task, choice).await?;
        let when = if choice.has_dates() { " in those days" } else { "" };
        ensure!(!rounds.is_empty(), "no round of the task{when} has been closed and published");
        Ok(rounds)
    }

    /// The totals of the chosen rounds, oldest first.
    pub async fn published(
        &self,
        task: &Name,
        choice: RoundChoice,
    ) -> anyhow::Result<Vec<Published>> {
        if let (Some(from), Some(to)) = (choice.from, choice.to) {
            ensure!(from <= to, "the first day is after the last");
        }
        let mut totals = 0;
        let most = choice.last.map_or(usize::MAX, NonZeroUsize::get);
        let mut rounds = Vec::new();
        let mut before = None;
        while rounds.len() < most {
            let page = self.page_of_outcomes(task, before.as_ref()).await?;
            // An empty page ends the list, and so does one that is all before the first day.
            if page.iter().all(|round| choice.begins_after(round.starts_at())) {
                break;
            }
            before = page.last().map(|round| round.outcome.round.clone());
            for mut round in page {
                if rounds.len() < most && choice.takes(round.starts_at())? {
                    totals += totals_in_a_round(&round.task);
                    self.check_size(totals)?;
                    self.fill_in_totals(&mut round).await?;
                    rounds.push(round);
                }
            }
        }
        rounds.reverse();
        // A scheduled round can open a moment before the one that it follows.
        rounds.sort_by_key(|round| round.starts_at().map(|time| time.0));
        Ok(rounds)
    }

    /// Some of the published rounds from `before` a round, newest first.
    async fn page_of_outcomes(
        &self,
        task: &Name,
        before: Option<&Name>,
    ) -> anyhow::Result<Vec<Published>> {
        let request = ListResultsRequest {
            population: self.population()?.to_string(),
            task: task.to_string(),
            before: text(before),
        };
        let page = self.answer(Aggregator, self.result_service()?.list_results(request).await)?;
        let task = Arc::new(Definition::from_stored(&page.definition)?);
        let round = |outcome: proto::Outcome| {
            anyhow::Ok(Published { task: task.clone(), outcome: outcome.try_into()? })
        };
        page.outcomes.into_iter().map(round).collect()
    }

    fn check_size(&self, totals: usize) -> anyhow::Result<()> {
        ensure!(
            totals <= self.most_totals,
            "that is more than {} totals; choose fewer rounds, or use the CLI",
            count(self.most_totals as u64)
        );
        Ok(())
    }

    /// Fetches a vector's totals, or opens those that are sealed for a collector.
    async fn fill_in_totals(&self, round: &mut Published) -> anyhow::Result<()> {
        let Published { task, outcome } = round;
        if let Some(encoding) = task.kind().common().vector_encoding() {
            let words = encoding.word_count();
            outcome.totals = self.vector_totals(task.name(), outcome.round.as_str(), words).await?;
        }
        collector::open(task, outcome, self.collector.as_ref())
    }

    async fn vector_totals(
        &self,
        task: &Name,
        round: &str,
        count: usize,
    ) -> anyhow::Result<Vec<i64>> {
        let population = self.population()?.to_string();
        let task = task.to_string();
        let round = round.to_owned();
        let mut request = GetVectorTotalsRequest { population, task, round, page: 0 };
        let mut totals = Vec::with_capacity(count);
        while totals.len() < count {
            let page = self.answer(
                Aggregator,
                self.vector_service()?.get_vector_totals(request.clone()).await,
            )?;
            ensure!(!page.totals.is_empty(), "the aggregator has only part of the vector");
            totals.extend(page.totals.into_iter().map(u64::cast_signed));
            request.page += 1;
        }
        Ok(totals)
    }
}

/// How many totals each of a task's rounds has.
pub fn totals_in_a_round(task: &Definition) -> usize {
    match task.kind().common().vector_encoding() {
        Some(encoding) => encoding.word_count(),
        None => task.metrics().map_or(0, |plan| plan.circuit().output_count()),
    }
}
