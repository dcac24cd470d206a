//! Gives each answered group the name of its series, and works out its figures for the SQL view.
//!
//! It is apart from answering, so that it covers the answers of earlier releases too.

use std::sync::Arc;
use std::time::Duration;

use heli_admin::GroupResult;
use heli_api::proto::{LeftOut, StreamGroup};
use heli_crypto::Digest;
use heli_service::{Error, Node};
use heli_task::{Definition, StreamPlan};
use prost::Message;
use serde::Serialize;

use super::store::series::{self, Unnamed};
use crate::kinds::Context;
use crate::tasks::Tasks;

const PAUSE: Duration = Duration::from_secs(2);

/// The columns that the view takes from a group's JSON.
#[derive(Serialize)]
struct Figures {
    starts_at: Option<u64>,
    ends_at: Option<u64>,
    participants: u64,
    /// For all causes together.
    left_out: u64,
    #[serde(flatten)]
    result: GroupResult,
}

pub(super) fn spawn(context: &Context) {
    let (node, tasks) = (context.node.clone(), context.tasks.clone());
    let turn = |node: Arc<Node>, tasks: Arc<Tasks>| async move {
        name_some(&node, &tasks, None).await.map(drop)
    };
    context
        .background
        .repeat("naming the totals of streams", PAUSE, move || turn(node.clone(), tasks.clone()));
}

/// Names some groups, of one task or of any, and returns whether there were some.
pub(super) async fn name_some(
    node: &Node,
    tasks: &Tasks,
    task: Option<Digest>,
) -> Result<bool, Error> {
    let groups = series::unnamed(&node.pool(), task).await?;
    if groups.is_empty() {
        return Ok(false);
    }
    let mut names = Vec::new();
    let mut figures = Vec::new();
    for group in &groups {
        let task = tasks.by_digest(Digest(group.task)).await?;
        let plan: &StreamPlan = task.definition().plan()?;
        names.push(
            plan.name_of(&Vec::from_iter(group.cells.iter().map(|cell| cell.cast_unsigned()))),
        );
        figures.push(figures_of(task.definition(), plan, group)?);
    }
    let ids = Vec::from_iter(groups.iter().map(|group| group.id));
    series::name(&node.pool(), &ids, &names, &figures).await?;
    Ok(true)
}

fn figures_of(task: &Definition, plan: &StreamPlan, group: &Unnamed) -> Result<String, Error> {
    let answer = StreamGroup::decode(&*group.answer).map_err(Error::corrupt("answer"))?;
    let windows =
        plan.windows(group.first_window, group.last_window).map_err(Error::corrupt("windows"))?;
    let LeftOut { overlapping, revoked, gaps, unshared, rejected, invalid } =
        answer.left_out.unwrap_or_default();
    let figures = Figures {
        starts_at: plan.tick.map(|_| plan.times(group.first_window).starts_at),
        ends_at: plan.times(group.last_window).closes_at,
        participants: answer.participants,
        left_out: overlapping + revoked + gaps + unshared + rejected + invalid,
        result: GroupResult::new(task, plan, windows, &answer),
    };
    serde_json::to_string(&figures).map_err(Error::corrupt("answer"))
}
