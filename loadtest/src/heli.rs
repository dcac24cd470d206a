use std::iter;
use std::time::Duration;

use heli_api::{Header, ReportKey, SealedReport};
use heli_crypto::{
    Aggregate, Digest, EncodedCommitment, EncodedReport, Key, Mask, Noise, Report, Round, Slot,
    SlotSet, verify_batch,
};
use heli_service::Secrets;
use heli_task::{Definition, Name, Task, Value, Values};
use rand::seq::index;
use rand::{random, thread_rng};
use rayon::prelude::*;

use crate::{Cost, Scheme, flags_task, plain_totals, spoil, timed};

/// The cryptography of the SDK and of the aggregator's ingest, without transport or storage.
pub struct Heli {
    task: Task,
    round: Name,
    aggregator: Secrets,
    decryptor: Secrets,
}

impl Heli {
    /// Heli, for a task of so many flags.
    pub fn new(flags: usize) -> Self {
        Self::for_task(flags_task("flags", flags).expect("a valid task"))
    }

    /// Heli, for any task with metrics.
    pub fn for_task(definition: Definition) -> Self {
        Self {
            task: Task::new(&Digest(random()), definition),
            round: "2026-12-25".parse().expect("a valid name"),
            aggregator: Secrets::new(&random()),
            decryptor: Secrets::new(&random()),
        }
    }

    /// Measures the cost of these clients' flags or numbers, as [`Scheme::measure`] does.
    ///
    /// The task's outputs must be its columns, in order.
    pub fn measure_values<V: Copy + Into<Value> + Into<i64>>(&self, values: &[Vec<V>]) -> Cost {
        self.measure_with_totals(values, plain_totals(values))
    }

    /// The same, for a task whose outputs are not its columns.
    pub fn measure_with_totals(
        &self,
        values: &[Vec<impl Copy + Into<Value>>],
        totals: Vec<i64>,
    ) -> Cost {
        let (clients, commitments) = self.enrol_all(values);
        let report = |client| self.seal(client, &self.body(client));
        let (reports, client) = timed(values.len(), || Vec::from_iter(clients.iter().map(report)));
        let ((round, sum, _), servers) =
            timed(values.len(), || self.ingest(&reports, &commitments));

        let set: SlotSet = clients.iter().map(|client| client.slot).collect();
        let masks = [&self.aggregator, &self.decryptor].map(|holder| {
            Mask::own(&round, &holder.shares.sum_over(&set, |_| None), &Noise::none())
        });
        assert_eq!(sum.open(&round, &masks, set.slots().len()), Ok(totals));
        Cost { client, servers, upload_bytes: reports[0].len() }
    }

    /// The cost of verifying these clients' reports with `invalid` of them spoilt, and with none.
    pub fn measure_invalid(&self, flags: &[Vec<bool>], invalid: usize) -> (Duration, Duration) {
        let (clients, commitments) = self.enrol_all(flags);
        let mut bodies = clients.par_iter().map(|client| self.body(client)).collect::<Vec<_>>();
        let cost = |bodies: &[Vec<u8>], expected: usize| {
            let reports = Vec::from_iter(
                iter::zip(&clients, bodies).map(|(client, body)| self.seal(client, body)),
            );
            let ((.., rejected), cost) = timed(flags.len(), || self.ingest(&reports, &commitments));
            assert_eq!(rejected, expected);
            cost
        };
        let clean = cost(&bodies, 0);
        for index in index::sample(&mut thread_rng(), flags.len(), invalid) {
            spoil(&mut bodies[index], self.task.definition());
        }
        (cost(&bodies, invalid), clean)
    }

    fn enrol_all<V: Copy + Into<Value>>(
        &self,
        values: &[Vec<V>],
    ) -> (Vec<Client>, Vec<EncodedCommitment>) {
        let clients =
            Vec::from_iter((0..).zip(values).map(|(slot, values)| self.enrol(slot, values)));
        let commitments = clients.iter().map(|client| client.key.commit().encode()).collect();
        (clients, commitments)
    }

    fn enrol(&self, slot: Slot, values: &[impl Copy + Into<Value>]) -> Client {
        let columns =
            self.task.definition().metrics().unwrap().columns().map(|column| column.name.as_str());
        Client {
            slot,
            key: &self.aggregator.shares.share(slot) + &self.decryptor.shares.share(slot),
            report_key: self.aggregator.report_key(slot, 0),
            values: columns.zip(values.iter().copied()).collect(),
        }
    }

    /// A device reports once a round, so each hashes the round's bases for itself.
    fn body(&self, client: &Client) -> Vec<u8> {
        let witness = self
            .task
            .definition()
            .metrics()
            .unwrap()
            .witness(&client.values)
            .expect("values in range");
        self.task.metrics().unwrap().round(&self.round).encrypt(
            &client.key,
            client.slot,
            &witness,
            &mut thread_rng(),
        )
    }

    fn seal(&self, client: &Client, body: &[u8]) -> Vec<u8> {
        let header =
            Header { task: self.task.digest(), slot: client.slot, round: self.round.clone() };
        header.seal(&client.report_key, body, &mut thread_rng())
    }

    /// Also counts the proofs that failed.
    fn ingest(
        &self,
        reports: &[Vec<u8>],
        commitments: &[EncodedCommitment],
    ) -> (Round, Aggregate, usize) {
        let round = self.task.metrics().unwrap().round(&self.round);
        let plan = self.task.metrics().expect("metrics");
        let opened = Vec::from_iter(reports.iter().map(|bytes| {
            let sealed = SealedReport::decode(bytes).expect("a header");
            let slot = sealed.header.slot;
            (slot, sealed.open(&plan, &self.aggregator.report_key(slot, 0)).expect("a seal"))
        }));
        let encoded = Vec::from_iter(opened.iter().map(|(slot, bytes)| EncodedReport {
            slot: *slot,
            commitment: commitments[*slot as usize],
            bytes,
        }));
        let decoded = Report::decode_batch(&round, &encoded);
        let decoded = decoded.into_iter().map(|report| report.expect("a report"));
        let mut sum = Aggregate::empty(&round);
        let mut rejected = 0;
        for report in verify_batch(&round, decoded.collect(), &mut thread_rng()) {
            match report {
                Ok(report) => sum.add(&report),
                Err(_) => rejected += 1,
            }
        }
        (round, sum, rejected)
    }
}

impl Scheme for Heli {
    fn measure(&self, flags: &[Vec<bool>]) -> Cost {
        self.measure_values(flags)
    }
}

struct Client {
    slot: Slot,
    key: Key,
    report_key: ReportKey,
    values: Values,
}
