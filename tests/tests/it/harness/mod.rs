mod ann;
mod by_hand;
mod cohort;
pub(crate) mod console;
mod databases;
mod fleet;
mod member;
mod meters;
mod own_database;
mod provider;
mod relay;
mod rogue_aggregator;
mod rogue_decryptor;
mod service;
mod time;
mod transcript;
mod world;

use std::fmt::Debug;
use std::time::{Duration, Instant};

use heli_api::{Reason, Refusal};
use heli_task::Name;

pub(crate) use self::ann::{Ann, score};
pub(crate) use self::by_hand::join_key;
pub(crate) use self::cohort::{Cohort, SCHEMES};
pub(crate) use self::fleet::{DAILY, Phone, daily};
pub(crate) use self::member::HandMember;
pub(crate) use self::meters::{EXACT, Meters, REGIONS, region};
pub(crate) use self::own_database::OwnDatabase;
pub(crate) use self::provider::{Provider, SigningKey};
pub(crate) use self::relay::{Fault, Relay};
pub(crate) use self::rogue_decryptor::RogueDecryptor;
pub(crate) use self::service::Service;
pub(crate) use self::transcript::Transcript;
pub(crate) use self::world::World;

pub(crate) const DAY: u64 = 86_400;
/// Where the servers' clock stands until a test moves it: 1997-05-19, so that no credential has expired.
pub(crate) const START: u64 = 10_000 * DAY;

pub(crate) const TASK: &str = "
name = 'survey'
schedule = 'manual'
max_clients = 1000
privacy = { min_participants = 3, max_dropout = 0.5, exact = true }
metrics = [{ name = 'yes', type = 'count' }, { name = 'score', type = 'number', min = 0, max = 100 }]
";

pub(crate) fn audited(task: &str) -> String {
    format!("audit = true\n{task}")
}

pub(crate) fn name(text: &str) -> Name {
    text.parse().unwrap()
}

/// The reason of a call that must fail.
#[track_caller]
pub(crate) fn reason<T: Debug>(outcome: Result<T, impl Into<Refusal>>) -> Reason {
    outcome.map_err(Into::into).unwrap_err().reason
}

/// The refusal behind an `Admin` call that must fail.
#[track_caller]
pub(crate) fn refusal<T: Debug>(outcome: anyhow::Result<T>) -> Refusal {
    outcome.unwrap_err().downcast().unwrap()
}

/// Waits for `probe` to give something. The deadline only keeps a broken test from hanging.
pub(crate) async fn eventually<T>(mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = probe().await {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(90), "it never happened");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}
