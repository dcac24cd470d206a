//! Queries of streams.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use anyhow::{Context, Error};
use heli_api::Role::Aggregator;
use heli_api::proto::{
    GetStreamTaskRequest, GroupOutcome, ListStreamTotalsRequest, QueryStreamsRequest,
    QueryStreamsResponse, StreamTotal,
};
use heli_api::{Reason, Refusal};
use heli_task::{Definition, Name, StreamPlan};

use crate::Admin;
use crate::stream_results::{GroupResult, StreamResult, WindowResult, faulty_slots};

/// What a query of a stream asks for in each window.
#[derive(Clone, Default)]
pub struct Selection {
    /// The condition that streams must meet, such as `region=north`. An empty one takes all.
    pub filter: String,
    /// The attributes whose values make the groups.
    pub group_by: Vec<String>,
    /// One sum over all the windows, in place of one for each.
    pub is_total: bool,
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
        for part in &parts {
            let (window, last_window) = part.indices().into_inner();
            let request = QueryStreamsRequest {
                population: self.population()?.to_string(),
                task: task.name().to_string(),
                first_window: window,
                last_window,
                filter: selection.filter.clone(),
                group_by: selection.group_by.clone(),
            };
            let answer = self.await_groups(request).await;
            windows.push(match answer {
                Ok(QueryStreamsResponse { groups, faults }) => {
                    let named = names.iter().cloned().zip(groups).collect();
                    let result = WindowResult::new(task, plan, *part, named);
                    WindowResult { faulty_slots: faulty_slots(&faults), ..result }
                }
                Err(error) => {
                    let why = too_few(error).with_context(|| format!("window {window}"))?;
                    let groups =
                        names.iter().map(|name| (name.clone(), GroupResult::withheld(&why)));
                    WindowResult {
                        groups: groups.collect(),
                        ..WindowResult::new(task, plan, *part, Vec::new())
                    }
                }
            });
        }
        Ok(StreamResult { task: task.name().clone(), windows })
    }

    /// The totals that earlier queries have stored, each named by a filter that selects its cells.
    ///
    /// It stops at the first window that takes it past `most` totals, counted from the newest.
    pub async fn series(&self, task: &Definition, most: usize) -> anyhow::Result<StreamResult> {
        let plan = task.plan::<StreamPlan>().ok().context("the task has no [stream]")?;
        let mut request = ListStreamTotalsRequest {
            population: self.population()?.to_string(),
            task: task.name().to_string(),
            after: None,
        };
        let mut by_windows = BTreeMap::<_, Vec<_>>::new();
        let mut count = 0;
        'pages: loop {
            let response = self.query_service()?.list_stream_totals(request.clone()).await;
            let page = self.answer(Aggregator, response)?.totals;
            if page.is_empty() {
                break;
            }
            for total in page {
                let is_next_window =
                    request.after.is_none_or(|after| after.last_window != total.last_window);
                if count >= most && is_next_window {
                    break 'pages;
                }
                count += 1;
                request.after = Some(StreamTotal {
                    id: total.id,
                    last_window: total.last_window,
                    ..StreamTotal::default()
                });
                let groups = by_windows.entry((total.first_window, total.last_window)).or_default();
                groups.push((total.series, total.group.unwrap_or_default()));
            }
        }
        let mut windows = Vec::new();
        for ((first, last), mut groups) in by_windows {
            groups.reverse();
            windows.push(WindowResult::new(task, plan, plan.windows(first, last)?, groups));
        }
        Ok(StreamResult { task: task.name().clone(), windows })
    }

    /// Asks again while any group is pending.
    async fn await_groups(
        &self,
        request: QueryStreamsRequest,
    ) -> anyhow::Result<QueryStreamsResponse> {
        loop {
            let response = self.query_service()?.query_streams(request.clone()).await;
            let answer = self.answer(Aggregator, response)?;
            if answer.groups.iter().all(|group| group.outcome() != GroupOutcome::Unspecified) {
                return Ok(answer);
            }
        }
    }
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
