use std::num::NonZeroUsize;

use heli_task::Name;

use crate::output::Format;
use crate::settings::Settings;

#[derive(clap::Args)]
pub(crate) struct Show {
    /// The task's name
    task: Name,
    /// The round's name [default: the newest with a result]
    round: Option<Name>,
    /// Every round that has a result, oldest first. This is the default for --html
    #[arg(long, conflicts_with_all = ["round", "last"])]
    all: bool,
    /// The newest N rounds that have a result, oldest first
    #[arg(long, value_name = "N", conflicts_with = "round")]
    last: Option<NonZeroUsize>,
    #[command(flatten)]
    format: Format,
}

impl Show {
    pub(crate) async fn run(self, settings: &Settings) -> anyhow::Result<()> {
        let Self { task, round, all, last, format } = self;
        let admin = settings.admin()?;
        match all || last.is_some() || (round.is_none() && format.is_page()) {
            true => format.show_history(
                &admin.results(&task, last.map_or(usize::MAX, NonZeroUsize::get)).await?,
            ),
            false => format.show(&admin.result(&task, round.as_ref()).await?),
        }
    }
}
