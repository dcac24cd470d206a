//! One round, from the first registration to its result.

use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, bail, ensure};
use heli_admin::{Admin, Collector, TrialIssuer, read_result};
use heli_api::{ClientConfig, Reason};
use heli_crypto::Weight;
use heli_input::{Holders, Input, Member};
use heli_local::{Cluster, Forgery, MaliciousClient, Program};
use heli_stats::RoundResult;
use heli_task::{CohortPlan, Definition, Name};

use super::meter::Meter;
use crate::commands::audit;
use crate::commands::round::await_published;
use crate::fleet::Fleet;
use crate::output::count;
use crate::settings::trial_issuer;

pub(super) struct Scenario {
    pub(super) task: Definition,
    pub(super) round: Name,
    pub(super) rows: Input,
    /// If the task has records, all who commit to some.
    pub(super) holders: Option<Holders>,
    pub(super) dropouts: usize,
    pub(super) cheaters: usize,
    pub(super) decryptors: usize,
    pub(super) collector: Option<Collector>,
    pub(super) transcript: Option<PathBuf>,
}

impl Scenario {
    /// The servers would refuse these too, but only after the whole run.
    pub(super) fn check(&self) -> anyhow::Result<()> {
        ensure!(
            self.cheaters == 0 || self.task.kind().common().has_proofs(),
            "a vector without a `norm` has no proof, so --cheaters would not be caught"
        );
        let rows = self.rows.count() as u64;
        let policy = self.task.policy();
        let max_clients = self.task.max_clients();
        ensure!(
            rows <= max_clients,
            "the input has {rows} rows, and the task's max_clients is {max_clients}"
        );
        let required = policy.required((self.members().len() + self.cheaters) as u64);
        ensure!(
            rows >= required,
            "the task's policy ({policy}) needs {required} rows, and the input has {rows}"
        );
        if let Ok(plan) = self.task.plan::<CohortPlan>() {
            let members = self.members().len();
            let most = plan.max_members;
            let threshold = plan.threshold(members, members as u64) as u64;
            ensure!(
                members <= most,
                "the task's cohorts have at most {most} members, and these are {members}"
            );
            ensure!(
                rows >= threshold,
                "a cohort of {members} needs {threshold} to stay, and the input has {rows} rows"
            );
        }
        Ok(())
    }

    /// The number and the weight of each honest client.
    fn members(&self) -> Vec<Member> {
        let mut members = match &self.holders {
            None => Vec::from_iter(self.rows.members()),
            Some(holders) => holders.iter().map(|holder| (holder.client, holder.weight)).collect(),
        };
        let absent = members.last().map_or(0, |(client, _)| *client) + 1..;
        members.extend(absent.take(self.dropouts).map(|client| (client, Weight::MIN)));
        members
    }

    /// Also returns a table of what it cost.
    pub(super) async fn play(self, cluster: &mut Cluster) -> anyhow::Result<(RoundResult, String)> {
        let members = self.members();
        let folder = self.transcript.clone().unwrap_or(cluster.site.0.clone());
        let Self { task, round, rows, holders, dropouts, cheaters, .. } = self;
        let name = task.name();
        let round = &round;
        let mut admin = cluster.start_with(&Program::current()?, Some(self.decryptors)).await?;
        admin.collector = self.collector;
        admin.create_task(&task).await?;
        let config = admin.client_config(vec![task.clone()]).await?;
        let issuer = trial_issuer(&admin.profile)?;
        let fleet = Fleet::new(&config, Some(issuer), None).await?;
        let mut meter = Meter::start(cluster);

        fleet.register(members.iter().copied(), members.len()).await?;
        let malicious = join_cheaters(&config, issuer, cheaters).await?;
        meter.lap("registration, once");
        eprintln!(
            "{} clients registered with every server.",
            count((members.len() + cheaters) as u64)
        );
        if let Some(holders) = holders {
            fleet.commit(name, &holders, members.len() - dropouts).await?;
            meter.lap("commitments, once");
        }

        let start = Instant::now();
        let tally = match (task.plan::<CohortPlan>().ok(), rows) {
            (Some(_), Input::Vectors(matrix)) => {
                let present = members.iter().map(|(number, _)| *number).collect();
                fleet.run_stages(&admin, name, round, true, &matrix, present).await?
            }
            (_, rows) => fleet.submit(name, Some(round), rows).await?,
        };
        tally.check()?;
        for (client, forgery) in malicious.iter().zip(Forgery::ALL.into_iter().cycle()) {
            cheat(client, &config, round, forgery).await?;
        }
        meter.lap("reports");
        eprintln!("{} sent a valid report.", count(tally.accepted));
        if dropouts + cheaters > 0 {
            eprintln!("{dropouts} stayed away, and {cheaters} cheated and were caught.");
        }
        let excluded = admin.round(name, round).await?.excluded_slots;
        if !excluded.is_empty() {
            let slots = Vec::from_iter(excluded.iter().map(u32::to_string));
            eprintln!("The aggregator names their slots: {}.", slots.join(", "));
        }
        eprintln!();

        admin.close_round(name, round).await?;
        await_published(&admin, name, round).await?;
        meter.lap("closing the round");
        if !task.is_audited() {
            return Ok((admin.result(name, Some(round)).await?, meter.table()));
        }
        let result = audited_result(&admin, &config, round, folder).await?;
        let seconds = start.elapsed().as_secs_f64();
        Ok((
            result,
            format!(
                "{}\n\nFrom the first report to the verified result: {seconds:.2} s",
                meter.table()
            ),
        ))
    }
}

async fn audited_result(
    admin: &Admin,
    config: &ClientConfig,
    round: &Name,
    folder: PathBuf,
) -> anyhow::Result<RoundResult> {
    let task = config.tasks[0].definition();
    let transcript = folder.join("round.transcript");
    audit::export(admin, task.name(), round, &transcript).await?;
    fs::write(folder.join("client-config.json"), config.to_json())
        .with_context(|| format!("cannot write to {}", folder.display()))?;
    read_result(task, audit::verify(&transcript, config)?.outcome, admin.collector.as_ref())
}

async fn join_cheaters(
    config: &ClientConfig,
    issuer: &TrialIssuer,
    count: usize,
) -> anyhow::Result<Vec<MaliciousClient>> {
    let join =
        async |number| MaliciousClient::join(config, issuer, &format!("cheater-{number}")).await;
    futures::future::try_join_all((1..=count).map(join)).await
}

/// Sends a value far out of range or, for a vector, the `forgery`.
async fn cheat(
    client: &MaliciousClient,
    config: &ClientConfig,
    round: &Name,
    forgery: Forgery,
) -> anyhow::Result<()> {
    let task = &config.tasks[0];
    let verdicts = if task.metrics().is_ok() {
        client.send(vec![client.seal(task, round, &client.stuffed_body(task, round))]).await?
    } else {
        vec![client.forge(task, round, forgery).await]
    };
    match &verdicts[..] {
        [Err(refusal)] if matches!(refusal.reason, Reason::InvalidProof | Reason::NotCommitted) => {
            Ok(())
        }
        other => bail!("a cheater's report was not refused for its proof: {other:?}"),
    }
}
