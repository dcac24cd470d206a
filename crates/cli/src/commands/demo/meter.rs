use std::time::Duration;

use heli_api::Role;
use heli_local::Cluster;

use crate::output::table;

/// The CPU time of each server's process in each phase.
pub(super) struct Meter<'a> {
    cluster: &'a Cluster,
    last: [Option<Duration>; 2],
    rows: Vec<[String; 3]>,
}

impl<'a> Meter<'a> {
    pub(super) fn start(cluster: &'a Cluster) -> Self {
        Self { cluster, last: Self::read(cluster), rows: Vec::new() }
    }

    pub(super) fn lap(&mut self, phase: &str) {
        let now = Self::read(self.cluster);
        let [aggregator, decryptor] =
            [0, 1].map(|server| match now[server].zip(self.last[server]) {
                Some((now, last)) => {
                    format!("{:.1} ms", now.saturating_sub(last).as_secs_f64() * 1e3)
                }
                None => "unknown".to_owned(),
            });
        self.rows.push([phase.to_owned(), aggregator, decryptor]);
        self.last = now;
    }

    fn read(cluster: &Cluster) -> [Option<Duration>; 2] {
        [Role::Aggregator, Role::Decryptor].map(|role| cluster.service(role)?.0.process.cpu_time())
    }

    pub(super) fn table(self) -> String {
        table(["CPU time, without PostgreSQL", "aggregator", "decryptor"], &[1, 2], self.rows)
    }
}
