//! What a task reads and reveals, and how noisy it is, before it runs.

mod budget;
mod metrics;
mod stream;
mod vector;

use std::num::NonZeroU32;

use heli_task::{Definition, Kind};

pub use self::budget::{epsilon_of_scheduled, share_of_budget, who_answers};
pub use self::metrics::upload_bytes;
use crate::block::Block;

/// The number of participants to make a preview for: the one `given`, or else the task's fewest.
pub fn participants(task: &Definition, given: Option<NonZeroU32>) -> anyhow::Result<u32> {
    let fewest = task.policy().min_participants;
    let clients = given.map_or(fewest, NonZeroU32::get);
    anyhow::ensure!(
        (fewest.into()..=task.max_clients()).contains(&clients.into()),
        "must be from the task's min_participants ({fewest}) to its max_clients ({})",
        task.max_clients()
    );
    Ok(clients)
}

/// Describes a round of `task` with so many clients, in a population with so many decryptors.
pub fn describe(task: &Definition, clients: u32, decryptors: u32) -> anyhow::Result<Vec<Block>> {
    Ok(match task.kind() {
        Kind::Metrics(plan) => metrics::describe(task, plan, clients, decryptors),
        Kind::Lattice(plan) => vec![vector::lattice(task, plan, clients, decryptors)?.into()],
        Kind::Cohort(plan) => vec![vector::cohort(task, plan, clients as usize).into()],
        Kind::Stream(plan) => stream::describe(task, plan),
    })
}
