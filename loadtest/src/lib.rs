//! Heli and its peers behind one interface, so that one run can measure them side by side.

mod heli;
mod prio3;
mod uplink;

use std::time::{Duration, Instant};

pub use heli::Heli;
pub use prio3::prio3;
pub use uplink::Uplink;

/// A private-aggregation scheme for a fixed number of flags.
pub trait Scheme {
    /// Has each client make its report, then has the servers check and add them all.
    ///
    /// # Panics
    /// If the totals are not exact, so that no figure comes from work that was not done.
    fn measure(&self, clients: &[Vec<bool>]) -> Cost;
}

/// The cost of one report, on one core.
#[derive(Clone, Copy)]
pub struct Cost {
    pub client: Duration,
    pub servers: Duration,
    pub upload_bytes: usize,
}

/// The result of `work`, and its time for each of `count` reports.
fn timed<T>(count: usize, work: impl FnOnce() -> T) -> (T, Duration) {
    let start = Instant::now();
    let result = work();
    (result, start.elapsed() / count as u32)
}

fn plain_totals(clients: &[Vec<bool>]) -> Vec<u64> {
    let total = |flag: usize| clients.iter().map(|flags| u64::from(flags[flag])).sum();
    (0..clients[0].len()).map(total).collect()
}
