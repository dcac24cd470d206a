use std::num::NonZeroU64;
use std::ops::RangeInclusive;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, ensure};
use heli_admin::Selection;
use heli_task::{Consent, Name, StreamPlan};

use crate::output::Format;
use crate::settings::Settings;

#[derive(clap::Args)]
pub(crate) struct Query {
    /// The task's name
    task: Name,
    /// A window's index. Querying a window closes it to readings
    #[arg(long, value_name = "N", required_unless_present_any = ["last", "stored"])]
    window: Option<u64>,
    /// Also the windows up to this one
    #[arg(long, value_name = "N", requires = "window")]
    to: Option<u64>,
    /// The newest N windows that have ended, for a task with a `tick`
    #[arg(long, value_name = "N", conflicts_with = "window")]
    last: Option<NonZeroU64>,
    /// Show the totals of all earlier queries, and ask for none
    #[arg(long, conflicts_with_all = ["window", "last", "filter", "group_by", "purpose", "total"])]
    stored: bool,
    #[command(flatten)]
    question: Question,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args, Clone, Default, PartialEq)]
#[command(next_help_heading = "Streams")]
pub(super) struct Question {
    /// Such as "region=north,south and model!=old"
    #[arg(long = "where", value_name = "FILTER")]
    filter: Option<String>,
    /// A total for each value of these attributes
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    group_by: Vec<String>,
    /// For a task with a policy, the total over those who allow this purpose
    #[arg(long, value_name = "NAME", conflicts_with_all = ["filter", "group_by"])]
    purpose: Option<String>,
    /// One total over all the windows, in place of one for each
    #[arg(long)]
    total: bool,
}

impl Query {
    pub(crate) async fn run(self, settings: &Settings) -> anyhow::Result<()> {
        self.format.check_streams()?;
        let admin = settings.admin()?;
        let task = admin.stream_task(&self.task).await?;
        let plan = task.plan::<StreamPlan>().ok().context("the task has no [stream]")?;
        if self.stored {
            return self.format.show_streams(&admin.series(&task, usize::MAX).await?);
        }
        self.format.show_streams(
            &admin.query(&task, self.windows(plan)?, &self.question.selection(plan)?).await?,
        )
    }

    fn windows(&self, plan: &StreamPlan) -> anyhow::Result<RangeInclusive<u64>> {
        let Some(count) = self.last else {
            let first = self.window.unwrap_or_default();
            return Ok(first..=self.to.unwrap_or(first));
        };
        let tick = plan.tick_at(SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs());
        let current = tick.context("the task has no `tick`, so name its windows with --window")?
            / plan.window;
        Ok(current.checked_sub(count.get()).context("there have not been so many windows")?
            ..=current - 1)
    }
}

impl Question {
    pub(super) fn selection(&self, plan: &StreamPlan) -> anyhow::Result<Selection> {
        let mut filter = self.filter.clone().unwrap_or_default();
        let mut group_by = self.group_by.clone();
        if let Some(purpose) = &self.purpose {
            ensure!(plan.consent.is_some(), "--purpose needs a task with a `policy`");
            (filter, group_by) =
                (format!("purpose={}", shlex::try_quote(purpose)?), vec!["purpose".into()]);
        }
        ensure!(
            plan.consent.is_none() || !filter.is_empty() || !group_by.is_empty(),
            "the task has a `policy`, so name a --purpose: {}",
            plan.dimensions[0].1.join(", ")
        );
        Ok(Selection { filter, group_by, is_total: self.total })
    }

    /// With no question, it asks for all that the task can tell at once.
    pub(super) fn or_every_group(mut self, plan: &StreamPlan) -> Self {
        if self.filter.is_none() && self.group_by.is_empty() && self.purpose.is_none() {
            match plan.consent {
                None | Some(Consent::Equality) => {
                    self.group_by.extend(plan.dimensions.iter().map(|(name, _)| name.clone()))
                }
                Some(_) => self.purpose = plan.dimensions[0].1.first().cloned(),
            }
        }
        self
    }
}
