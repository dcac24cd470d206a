use std::convert::Infallible;
use std::future::ready;
use std::ops::RangeInclusive;
use std::time::Duration;

use futures::future::join_all;
use heli_admin::Selection;
use heli_api::Role;
use heli_local::{MaliciousMeter, StreamForgery};
use heli_sdk::{Client, Values};
use tempfile::TempDir;

use super::World;

pub(crate) const REGIONS: &str = "attributes = { region = ['north', 'south'] }";

pub(crate) const EXACT: &str =
    "privacy = { min_participants = 3, max_dropout = 0.5, exact = true }";

pub(crate) fn region(region: &str) -> Values {
    Values::new().set("region", region)
}

/// The stream task `survey`, with windows of 4 ticks, and devices whose state is on disk.
pub(crate) struct Meters {
    pub(crate) world: World,
    pub(crate) folder: TempDir,
}

impl Meters {
    /// A task with exact totals, which trusts its devices.
    pub(crate) async fn new(stream: &str) -> Self {
        Self::with_head(&format!("trust_clients = true\n{EXACT}"), stream).await
    }

    /// `head` has the task's `privacy`.
    pub(crate) async fn with_head(head: &str, stream: &str) -> Self {
        let task = format!(
            "name = 'survey'\nmax_clients = 100\n{head}\n[stream]\nmax = 1000\nwindow = 4\n{stream}"
        );
        let world = World::with_task(&task).await;
        world.put(Role::Decryptor, |settings| settings.max_streams = 100).await.unwrap();
        Self { world, folder: TempDir::new().unwrap() }
    }

    /// Devices 0 to 2 are in the north, and 3 and 4 in the south. At each tick, device `d` reads `2^d`.
    pub(crate) async fn five(more: &str, ticks: RangeInclusive<u64>) -> Self {
        Self::new(&format!("{more}\n{REGIONS}")).await.with_five(ticks).await
    }

    pub(crate) async fn with_five(self, ticks: RangeInclusive<u64>) -> Self {
        for (device, own) in ["north", "north", "north", "south", "south"].into_iter().enumerate() {
            let client = self.started(device, &region(own), *ticks.start()).await;
            client
                .send_readings("survey", ticks.clone().map(|tick| (tick, 1 << device)))
                .await
                .unwrap();
        }
        self
    }

    /// A fresh start of its app, which gives up at the first failure.
    pub(crate) async fn app(&self, device: usize) -> Client {
        let state = self.folder.path().join(device.to_string());
        Client::open(&self.world.config.to_json(), state).await.unwrap().retry_for(Duration::ZERO)
    }

    pub(crate) async fn registered(&self, device: usize, subject: &str) -> Client {
        let client = self.app(device).await;
        let credential = |audience: String| {
            ready(Ok::<_, Infallible>(self.world.issuer.credential(subject, &audience)))
        };
        client.register(credential).await.unwrap();
        client
    }

    pub(crate) async fn started(&self, device: usize, values: &Values, first_tick: u64) -> Client {
        let client = self.registered(device, &format!("user-{device}")).await;
        client.start_stream("survey", values, Some(first_tick)).await.unwrap();
        client
    }

    /// A further meter, which sends what it is told to.
    pub(crate) async fn malicious(
        &self,
        subject: &str,
        values: &Values,
        forgery: Option<StreamForgery>,
    ) -> MaliciousMeter {
        let World { config, .. } = &self.world;
        let client = self.world.join(subject).await;
        let task = config.tasks.last().unwrap();
        MaliciousMeter::start(client, config, task, (values, 0), forgery).await.unwrap()
    }

    /// The total over all the windows for each region, as JSON.
    pub(crate) async fn by_region(&self, windows: RangeInclusive<u64>) -> serde_json::Value {
        let selection =
            Selection { group_by: vec!["region".into()], is_total: true, ..Selection::default() };
        let result =
            self.world.admin.query(self.world.task().definition(), windows, &selection).await;
        serde_json::to_value(&result.unwrap().windows[0]).unwrap()
    }

    pub(crate) async fn restart_servers(&mut self) {
        join_all([self.world.aggregator.restart(), self.world.decryptor.restart()]).await;
    }

    /// Each group's total over all the windows.
    pub(crate) async fn sums(
        &self,
        windows: RangeInclusive<u64>,
        filter: &str,
        group_by: &[&str],
    ) -> anyhow::Result<Vec<Option<u64>>> {
        let selection = Selection {
            filter: filter.into(),
            group_by: group_by.iter().map(ToString::to_string).collect(),
            is_total: true,
        };
        let result =
            self.world.admin.query(self.world.task().definition(), windows, &selection).await?;
        Ok(result.windows[0].groups.values().map(|group| group.sum).collect())
    }
}
