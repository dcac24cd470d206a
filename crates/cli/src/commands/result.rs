use heli_task::Name;

use crate::output::print_result;
use crate::settings::Settings;

#[derive(clap::Args)]
pub(crate) struct Show {
    /// The task's name
    task: Name,
    /// The round's name [default: the newest with a result]
    round: Option<Name>,
    /// Print JSON in place of a table
    #[arg(long)]
    json: bool,
}

impl Show {
    pub(crate) async fn run(self, settings: &Settings) -> anyhow::Result<()> {
        print_result(&settings.admin()?.result(&self.task, self.round.as_ref()).await?, self.json)
    }
}
