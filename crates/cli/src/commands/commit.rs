use anyhow::ensure;
use heli_task::Name;

use super::submit::Clients;
use crate::input::read_holders;
use crate::output::{counted, print};
use crate::settings::Settings;

#[derive(clap::Args)]
pub(crate) struct Commit {
    /// The name of a task that has `records`
    task: Name,
    #[command(flatten)]
    clients: Clients,
}

impl Commit {
    pub(crate) async fn run(self, settings: &Settings) -> anyhow::Result<()> {
        let (Self { task, clients }, admin) = (self, settings.admin()?);
        let definition = admin.task(&task).await?;
        ensure!(!definition.records().is_empty(), "task {task} has no records to commit to");
        let holders = read_holders(&clients.input, &definition, &clients.reading)?;
        let members = holders.iter().map(|holder| (holder.client, holder.weight));
        let fleet = clients.register(settings, &admin, definition, members).await?;
        let committed = counted(holders.len() as u64, "data holder");
        fleet.commit(&task, holders).await?;
        print(format_args!("{committed} committed to their records for {task}."))
    }
}
