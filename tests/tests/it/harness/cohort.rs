use std::convert::Infallible;
use std::future::ready;
use std::ops::Range;
use std::time::UNIX_EPOCH;

use futures::future::join_all;
use heli_api::Role;
use heli_api::proto::Stage;
use heli_sdk::{Client, Error, Progress, Vector};
use tempfile::TempDir;

use super::{DAY, World, eventually, name};

pub(crate) const SCHEMES: [&str; 2] = ["masks", "joye-libert"];

/// Devices in the task `model`. Device `n` gives `n + 1` for every value.
pub(crate) struct Cohort {
    pub(crate) world: World,
    pub(crate) devices: Vec<Client>,
    length: usize,
    folder: TempDir,
}

impl Cohort {
    pub(crate) fn task(scheme: &str, length: usize) -> String {
        let more = if scheme == "masks" { "lifetime_colluders = 8" } else { "" };
        format!(
            "name = 'model'\nschedule = 'manual'\nmax_clients = 12\ntrust_clients = true\nprivacy = {{ min_participants = 4, max_dropout = 0.9, exact = true }}\n\
             [vector]\nlength = {length}\nbits = 32\nscheme = '{scheme}'\ncolluders = 1\nstage_timeout = '1h'\n{more}"
        )
    }

    pub(crate) async fn new(scheme: &str, devices: usize) -> Self {
        Self::living_in(World::with_task(&Self::task(scheme, 3)).await, devices).await
    }

    pub(crate) async fn living_in(world: World, devices: usize) -> Self {
        // The devices read the machine's clock, by which their certificates must not have expired.
        world.set_clock(UNIX_EPOCH.elapsed().unwrap().as_secs() - DAY);
        let length = world.task().definition().kind().common().vector_encoding().unwrap().length();
        let mut cohort =
            Self { world, devices: Vec::new(), length, folder: TempDir::new().unwrap() };
        let register = async |number| cohort.device(&format!("user-{number}"), number).await;
        cohort.devices = join_all((0..devices).map(register)).await;
        cohort
    }

    /// Gives `task` four seats. The first four of `devices` take them all, and run round 1.
    pub(crate) async fn full_and_standing(task: &str, devices: usize) -> Self {
        let task = task.replace("max_clients = 12", "max_clients = 4");
        let cohort = Self::living_in(World::with_task(&task).await, devices).await;
        for &stage in cohort.stages() {
            cohort.answer("1", stage, 0..4).await;
        }
        cohort
    }

    /// A fresh start of the app on that device.
    pub(crate) async fn device(&self, subject: &str, number: usize) -> Client {
        let state = self.folder.path().join(number.to_string());
        let client = Client::open(&self.world.config.to_json(), state).await.unwrap();
        let credential = |audience: String| {
            ready(Ok::<_, Infallible>(self.world.issuer.credential(subject, &audience)))
        };
        client.register(credential).await.unwrap();
        client
    }

    /// Adds identities that only the decryptor counts, and returns their subjects.
    pub(crate) async fn guests(&self, numbers: Range<usize>) -> Vec<String> {
        let mut guests = Vec::new();
        for number in numbers {
            let guest = format!("user-{number}");
            self.device(&guest, number).await;
            self.world.admin.revoke_client(Role::Aggregator, &guest).await.unwrap();
            guests.push(guest);
        }
        guests
    }

    /// Has the decryptor count `guests` no longer.
    pub(crate) async fn dismiss(&self, guests: &[String]) {
        for guest in guests {
            self.world.admin.revoke_client(Role::Decryptor, guest).await.unwrap();
        }
    }

    pub(crate) fn vector(&self, device: usize) -> Vector {
        Vector::new(vec![device as u32 + 1; self.length])
    }

    pub(crate) async fn advance(&self, round: &str, device: usize) -> Result<Progress, Error> {
        let step =
            self.devices[device].advance("model", Some(round), Some(self.vector(device))).await;
        step.map(|step| step.progress)
    }

    /// The stages of a round that gathers a new cohort.
    pub(crate) fn stages(&self) -> &'static [Stage] {
        heli_cohort::stages(self.world.task().definition().plan().unwrap())
    }

    pub(crate) async fn stage(&self, round: &str) -> Stage {
        self.world.status(round).await.stage()
    }

    /// `devices` answer `stage`, which then ends: at once if they are all, and else by its deadline.
    pub(crate) async fn answer(&self, round: &str, stage: Stage, devices: Range<usize>) {
        let count = devices.len() as u64;
        for device in devices {
            self.advance(round, device).await.unwrap();
        }
        let is_waiting = async || {
            let status = self.world.status(round).await;
            status.stage() == stage && status.participants == count
        };
        if is_waiting().await {
            self.world.advance_clock(3601);
            eventually(async || (!is_waiting().await).then_some(())).await;
        }
    }

    /// The participants, the dropouts, and the sum, which is the same for every value.
    pub(crate) async fn totals(&self, round: &str) -> (u64, u64, u64) {
        let result = self.world.published(round).await.unwrap();
        let sum = result.vector.unwrap().sum.unwrap();
        assert_eq!(sum, vec![sum[0]; self.length]);
        (result.participants, result.dropouts, sum[0])
    }

    pub(crate) async fn end_stage(&self, round: &str, stage: Stage) -> Option<Stage> {
        self.world.admin.end_stage(&name("model"), &name(round), stage).await.unwrap()
    }

    pub(crate) async fn rows(&self, table: &str) -> i64 {
        let count =
            sqlx::query_scalar(sqlx::AssertSqlSafe(format!("SELECT count(*) FROM {table}")));
        count.fetch_one(&self.world.aggregator.database().await).await.unwrap()
    }
}
