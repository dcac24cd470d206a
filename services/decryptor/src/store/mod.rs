//! The decryptor's own SQL. These functions read and write rows, and decide nothing.

pub(crate) mod applications;
pub(crate) mod block_sums;
pub(crate) mod checkpoints;
pub(crate) mod gate_offers;
pub(crate) mod invitations;
pub(crate) mod ledger;
pub(crate) mod on_time_sets;
pub(crate) mod queried_tasks;
pub(crate) mod recovery;
pub(crate) mod released_sets;
pub(crate) mod releases;
pub(crate) mod roster;
pub(crate) mod stopped_tasks;
pub(crate) mod terms;

/// The seconds over which a quota is counted.
const DAY: i64 = 24 * 3600;
