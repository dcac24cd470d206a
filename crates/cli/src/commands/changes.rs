//! `heli changes`: who changed what at one server.

use heli_api::proto::{Change, ListChangesRequest};
use heli_task::{Name, Time};

use crate::output::{print, table};
use crate::settings::{ServerChoice, Settings};

#[derive(clap::Args)]
pub(crate) struct List {
    /// Those of the whole server, and not only of the config's population
    #[arg(long)]
    all: bool,
    /// Only those with a lower id. The list has the newest 100
    #[arg(long, value_name = "ID")]
    before: Option<i64>,
    #[command(flatten)]
    server: ServerChoice,
}

impl List {
    pub(crate) async fn run(self, settings: &Settings) -> anyhow::Result<()> {
        let admin = settings.admin()?;
        let population = admin.profile.population.as_ref().filter(|_| !self.all);
        let population = population.map(Name::to_string).unwrap_or_default();
        let request = ListChangesRequest { population, before: self.before.unwrap_or(0) };
        let changes = admin.call(self.server.role(&admin.profile), request).await?.changes;
        print(table(
            ["id", "time", "population", "who", "from", "what"],
            &[0],
            changes.into_iter().map(row),
        ))
    }
}

fn row(
    Change { id, time, population, who, address, is_from_console, what, is_done }: Change,
) -> [String; 6] {
    let way = if is_from_console { ", by the console" } else { "" };
    let doubt = if is_done { "" } else { " (outcome unknown)" };
    [id.to_string(), Time(time).to_string(), population, who, address + way, what + doubt]
}
