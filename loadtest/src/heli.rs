use heli_api::{Header, ReportKey, SealedReport};
use heli_crypto::{
    Aggregate, Digest, EncodedCommitment, Key, Mask, Report, Round, Slot, SlotSet, verify_batch,
};
use heli_service::Secrets;
use heli_task::{Definition, Name, Task, Values};
use rand::{random, thread_rng};

use crate::{Cost, Scheme, plain_totals, timed};

/// The cryptography of the SDK and of the aggregator's ingest, without transport or storage.
pub struct Heli {
    task: Task,
    round: Name,
    aggregator: Secrets,
    decryptor: Secrets,
}

impl Heli {
    pub fn new(flags: usize) -> Self {
        let flags: Vec<_> = (0..flags).map(|flag| format!("flag{flag}")).collect();
        let file = format!(
            "name = 'flags'\nschedule = 'manual'\nmax_clients = 10_000_000\n\
             privacy = {{ min_participants = 2, max_dropout = 1 }}\n\
             metrics = [{{ name = 'flags', type = 'flags', flags = {flags:?} }}]"
        );
        Self {
            task: Task::new(&Digest(random()), Definition::from_toml(&file).expect("a valid task")),
            round: "2026-12-25".parse().expect("a valid name"),
            aggregator: Secrets::new(&random()),
            decryptor: Secrets::new(&random()),
        }
    }

    fn enrol(&self, slot: Slot, flags: &[bool]) -> Client {
        let columns = self.task.definition().columns().iter().map(|column| column.name.as_str());
        Client {
            slot,
            key: &self.aggregator.shares.share(slot) + &self.decryptor.shares.share(slot),
            report_key: self.aggregator.report_key(slot),
            values: columns.zip(flags.iter().copied()).collect(),
        }
    }

    /// A device reports once a round, so each hashes the round's bases for itself.
    fn report(&self, client: &Client) -> Vec<u8> {
        let witness = self.task.definition().witness(&client.values).expect("values in range");
        let body = self.task.round(&self.round).encrypt(
            &client.key,
            client.slot,
            &witness,
            &mut thread_rng(),
        );
        let header =
            Header { task: self.task.digest(), slot: client.slot, round: self.round.clone() };
        header.seal(&client.report_key, &body, &mut thread_rng())
    }

    fn ingest(&self, reports: &[Vec<u8>], commitments: &[EncodedCommitment]) -> (Round, Aggregate) {
        let round = self.task.round(&self.round);
        let decoded = reports.iter().map(|bytes| {
            let sealed = SealedReport::decode(bytes).expect("a header");
            let slot = sealed.header.slot;
            let body = sealed.open(&self.task, &self.aggregator.report_key(slot)).expect("a seal");
            Report::decode(&round, slot, &commitments[slot as usize], &body).expect("a report")
        });
        let mut sum = Aggregate::empty(&round);
        for report in verify_batch(&round, decoded.collect(), &mut thread_rng()) {
            sum.add(&report.expect("a valid proof"));
        }
        (round, sum)
    }
}

impl Scheme for Heli {
    fn measure(&self, flags: &[Vec<bool>]) -> Cost {
        let clients: Vec<_> =
            (0..).zip(flags).map(|(slot, flags)| self.enrol(slot, flags)).collect();
        let commitments: Vec<_> =
            clients.iter().map(|client| client.key.commit().encode()).collect();

        let (reports, client) =
            timed(flags.len(), || Vec::from_iter(clients.iter().map(|client| self.report(client))));
        let ((round, sum), servers) = timed(flags.len(), || self.ingest(&reports, &commitments));

        let set: SlotSet = clients.iter().map(|client| client.slot).collect();
        let masks = [&self.aggregator, &self.decryptor]
            .map(|holder| Mask::own(&round, &holder.shares.sum_over(&set, |_| None)));
        assert_eq!(sum.open(&round, &masks, set.slots().len()), Ok(plain_totals(flags)));
        Cost { client, servers, upload_bytes: reports[0].len() }
    }
}

struct Client {
    slot: Slot,
    key: Key,
    report_key: ReportKey,
    values: Values,
}
