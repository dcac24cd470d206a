//! What the servers spend. Only a cluster of the load test's own can be measured.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Context;
use heli_api::Role;
use heli_loadtest::{family_cpu_time, peak_megabytes};
use heli_local::{Cluster, Process};
use serde::{Deserialize, Serialize};
use sqlx::PgPool;
use sqlx::postgres::PgPoolOptions;

pub(crate) enum Meter<'a> {
    Blind,
    Local { cluster: &'a Cluster, databases: [PgPool; 2] },
}

impl<'a> Meter<'a> {
    pub(crate) async fn of(cluster: &'a Cluster) -> anyhow::Result<Self> {
        let connect = async |role| {
            let url = cluster.database_url(role).await?;
            anyhow::Ok(PgPoolOptions::new().max_connections(1).connect(&url).await?)
        };
        let databases = [connect(Role::Aggregator).await?, connect(Role::Decryptor).await?];
        Ok(Self::Local { cluster, databases })
    }

    pub(crate) async fn read(&self) -> anyhow::Result<Usage> {
        let Self::Local { cluster, databases } = self else { return Ok(Usage::default()) };
        let bytes = async |database| {
            let size = sqlx::query_scalar("SELECT pg_database_size(current_database())::float8");
            size.fetch_one(database).await.map(Some)
        };
        let seconds = |time: Option<Duration>| time.map(|time| time.as_secs_f64());
        let readings = [
            (Resource::AggregatorCpu, seconds(self.cpu_time(Role::Aggregator))),
            (Resource::DecryptorCpu, seconds(self.cpu_time(Role::Decryptor))),
            (Resource::PostgresCpu, seconds(cluster.postgres().and_then(family_cpu_time))),
            (Resource::AggregatorDisk, bytes(&databases[0]).await?),
            (Resource::DecryptorDisk, bytes(&databases[1]).await?),
        ];
        Ok(Usage(readings.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()))
    }

    pub(crate) fn cpu_time(&self, role: Role) -> Option<Duration> {
        self.process(role)?.cpu_time()
    }

    pub(crate) fn peak_megabytes(&self, role: Role) -> Option<f64> {
        peak_megabytes(self.process(role)?)
    }

    /// The bytes of all the aggregator's release requests since it started.
    pub(crate) async fn release_bytes(&self) -> anyhow::Result<Option<u64>> {
        let Self::Local { cluster, .. } = self else { return Ok(None) };
        let (_, address) = cluster.service(Role::Aggregator).context("no aggregator is running")?;
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
        let metrics = client.get(format!("http://{address}/metrics")).send().await?.text().await?;
        let value =
            |line: &str| line.strip_prefix("heli_release_request_bytes_total ")?.parse().ok();
        Ok(metrics.lines().find_map(value))
    }

    fn process(&self, role: Role) -> Option<&Process> {
        let Self::Local { cluster, .. } = self else { return None };
        Some(&cluster.service(role)?.0.process)
    }
}

/// CPU is in seconds, and disk in bytes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Resource {
    AggregatorCpu,
    DecryptorCpu,
    PostgresCpu,
    Prio3Cpu,
    AggregatorDisk,
    DecryptorDisk,
}

/// It has no entry for what could not be measured.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Usage(BTreeMap<Resource, f64>);

/// What some clients or reports have cost, over any number of starts.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Spending {
    count: u64,
    seconds: f64,
    usage: Usage,
    peak_megabytes: [Option<f64>; 2],
}

impl Spending {
    /// Adds all that the servers have used since `last`, which it moves on to now.
    pub(crate) async fn add(
        &mut self,
        count: usize,
        time: Duration,
        meter: &Meter<'_>,
        last: &mut Usage,
    ) -> anyhow::Result<()> {
        let now = meter.read().await?;
        for (resource, before) in &last.0 {
            if let Some(after) = now.0.get(resource) {
                self.charge(*resource, after - before);
            }
        }
        *last = now;
        self.count += count as u64;
        self.seconds += time.as_secs_f64();
        self.note_memory(meter);
        Ok(())
    }

    pub(crate) fn charge(&mut self, resource: Resource, amount: f64) {
        *self.usage.0.entry(resource).or_default() += amount;
    }

    pub(crate) fn note_memory(&mut self, meter: &Meter) {
        for (peak, role) in self.peak_megabytes.iter_mut().zip([Role::Aggregator, Role::Decryptor])
        {
            *peak = peak.iter().copied().chain(meter.peak_megabytes(role)).reduce(f64::max);
        }
    }

    pub(crate) fn each(&self, resource: Resource) -> Option<f64> {
        self.usage.0.get(&resource).filter(|_| self.count > 0).map(|all| all / self.count as f64)
    }

    pub(crate) fn per_second(&self) -> Option<f64> {
        (self.count > 0).then(|| self.count as f64 / self.seconds)
    }

    pub(crate) fn peak_megabytes(&self, role: Role) -> Option<f64> {
        self.peak_megabytes[usize::from(role == Role::Decryptor)]
    }
}
