//! Queries of streams, and their results as the CLI and the Python SDK give them.

use std::ops::RangeInclusive;

use anyhow::{Context, Error};
use heli_api::Role::Aggregator;
use heli_api::proto::{
    GetStreamTaskRequest, GroupOutcome, LeftOut, QueryStreamsRequest, StreamGroup,
};
use heli_api::{Reason, Refusal};
use heli_task::{Definition, Name, StreamPlan, Time};
use indexmap::IndexMap;
use serde::Serialize;

use crate::Admin;

/// What a query of a stream asks for in each window.
#[derive(Clone, Default)]
pub struct Selection {
    /// The condition that streams must meet, such as `region=north`. An empty one takes all.
    pub filter: String,
    /// The attributes whose values make the groups.
    pub group_by: Vec<String>,
    /// One sum over all the windows, in place of one for each.
    pub is_total: bool,
    /// Whether to go on without a few long streams that put most others below `min_coverage`.
    pub leave_out_longest: bool,
}

/// The answer to a query of a stream.
#[derive(Debug, Serialize)]
pub struct StreamResult {
    /// The task's name.
    pub task: Name,
    /// The result of each window, oldest first.
    pub windows: Vec<WindowResult>,
}

/// The sums of one window, or of a total over several.
#[derive(Debug, Serialize)]
pub struct WindowResult {
    /// The window's index.
    pub window: u64,
    /// The same, unless it is a total over several.
    pub last_window: u64,
    /// The time of its first tick, if the task has a clock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub starts_at: Option<Time>,
    /// The identities that have a reading, in any group or none. It is unknown if they are too few.
    pub participants: Option<u64>,
    /// How many of the windows' readings are in no sum, for each cause that has any.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub left_out: IndexMap<&'static str, u64>,
    /// The result of each group, by its label.
    pub groups: IndexMap<String, GroupResult>,
}

/// The sum of one group in one window.
#[derive(Clone, Debug, Serialize)]
pub struct GroupResult {
    /// The sum of the group's readings, unless it is withheld.
    pub sum: Option<u64>,
    /// Why there is no sum.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub withheld: Option<String>,
}

impl Admin {
    /// Fetches the definition of a stream, with the token for results.
    pub async fn stream_task(&self, task: &Name) -> anyhow::Result<Definition> {
        let request = GetStreamTaskRequest {
            population: self.population()?.to_string(),
            task: task.to_string(),
        };
        let response =
            self.answer(Aggregator, self.query_service()?.get_stream_task(request).await)?;
        Ok(Definition::from_stored(&response.definition)?)
    }

    /// The aggregator keeps each answer, so after a failure the same query loses nothing.
    pub async fn query(
        &self,
        task: &Definition,
        windows: RangeInclusive<u64>,
        selection: &Selection,
    ) -> anyhow::Result<StreamResult> {
        let plan = task.plan::<StreamPlan>().ok().context("the task has no [stream]")?;
        let all = plan
            .windows(*windows.start(), *windows.end())
            .map_err(|error| Refusal::invalid(error.to_string()))?;
        let parts = if selection.is_total {
            vec![all]
        } else {
            windows
                .map(|window| plan.windows(window, window))
                .collect::<Result<_, _>>()
                .map_err(Error::msg)?
        };
        let groups = plan
            .select(&selection.filter, &selection.group_by)
            .map_err(|error| Refusal::invalid(error.to_string()))?;
        let names = Vec::from_iter(groups.iter().map(|group| group_name(&group.values)));
        let mut windows = Vec::new();
        for (window, last_window) in parts.iter().map(|part| part.indices().into_inner()) {
            let request = QueryStreamsRequest {
                population: self.population()?.to_string(),
                task: task.name().to_string(),
                first_window: window,
                last_window,
                filter: selection.filter.clone(),
                group_by: selection.group_by.clone(),
                leave_out_longest: selection.leave_out_longest,
            };
            let (participants, left_out, results) = match self.await_groups(request).await {
                Ok(groups) => (
                    groups.iter().map(|group| group.participants).max(),
                    left_out(&groups),
                    groups.iter().map(|group| group_result(group, task, plan)).collect(),
                ),
                Err(error) => {
                    let withheld =
                        Some(too_few(error).with_context(|| format!("window {window}"))?);
                    (None, IndexMap::new(), vec![GroupResult { sum: None, withheld }; names.len()])
                }
            };
            let starts_at = plan.tick.map(|_| Time(plan.times(window).starts_at));
            let groups = names.iter().cloned().zip(results).collect();
            windows.push(WindowResult {
                window,
                last_window,
                starts_at,
                participants,
                left_out,
                groups,
            });
        }
        Ok(StreamResult { task: task.name().clone(), windows })
    }

    /// Asks again while any group is pending.
    async fn await_groups(&self, request: QueryStreamsRequest) -> anyhow::Result<Vec<StreamGroup>> {
        loop {
            let response = self.query_service()?.query_streams(request.clone()).await;
            let groups = self.answer(Aggregator, response)?.groups;
            if groups.iter().all(|group| group.outcome() != GroupOutcome::Unspecified) {
                return Ok(groups);
            }
        }
    }
}

/// Groups that were asked for at different times can differ, so each cause has its largest count.
fn left_out(groups: &[StreamGroup]) -> IndexMap<&'static str, u64> {
    let mut counts = IndexMap::new();
    for LeftOut { overlapping, revoked, gaps, longest, rejected } in
        groups.iter().filter_map(|group| group.left_out)
    {
        let causes = [
            ("overlapping", overlapping),
            ("revoked", revoked),
            ("gaps", gaps),
            ("longest", longest),
            ("rejected", rejected),
        ];
        for (cause, readings) in causes.into_iter().filter(|(_, readings)| *readings > 0) {
            let count = counts.entry(cause).or_default();
            *count = readings.max(*count);
        }
    }
    counts
}

/// The message of a refusal for too few participants. Any other error stays one.
fn too_few(error: Error) -> anyhow::Result<String> {
    match error.downcast_ref() {
        Some(Refusal { reason: Reason::TooFewParticipants, message, .. }) => Ok(message.clone()),
        _ => Err(error),
    }
}

/// No two groups have one name.
fn group_name(values: &[String]) -> String {
    let part = |value: &String| {
        if value.contains([',', '"']) { format!("{value:?}") } else { value.clone() }
    };
    match values {
        [] => "all".into(),
        [value] => value.clone(),
        _ => Vec::from_iter(values.iter().map(part)).join(", "),
    }
}

fn group_result(group: &StreamGroup, task: &Definition, plan: &StreamPlan) -> GroupResult {
    let withheld = match group.outcome() {
        GroupOutcome::Opened => return GroupResult { sum: Some(group.sum), withheld: None },
        GroupOutcome::TooSmall => {
            let or =
                if plan.has_checked_keys() { "" } else { ", or a device's keys are malformed" };
            format!(
                "fewer than {} streams with enough readings are in the group{or}",
                task.policy().min_participants
            )
        }
        _ => "the sum is out of range, so a device or the decryptor was dishonest".into(),
    };
    GroupResult { sum: None, withheld: Some(withheld) }
}
