//! Takes one round's batch from the queue to the database, and gives each report its verdict.

use std::collections::HashMap;
use std::sync::Arc;

use heli_api::{Reason, Refusal};
use heli_crypto::{Digest, Slot};
use heli_service::{BatchHandler, Error, Node};
use heli_task::Name;

use super::store::{self, Appended, Client, Entry};
use super::verify::{Candidate, Verifier};
use crate::rounds;
use crate::tasks::Tasks;

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Destination {
    pub(super) task: Digest,
    pub(super) round: Name,
}

/// An unsealed report, known to come from the owner of its slot.
pub(super) struct Upload {
    pub(super) slot: Slot,
    pub(super) body: Vec<u8>,
}

pub(super) struct Writer {
    pub(super) node: Arc<Node>,
    pub(super) tasks: Arc<Tasks>,
    pub(super) verifier: Verifier,
}

impl BatchHandler for Writer {
    type Key = Destination;
    type Item = Upload;
    type Output = ();

    async fn handle(
        &self,
        to: Destination,
        uploads: Vec<Upload>,
    ) -> Result<Vec<Result<(), Refusal>>, Error> {
        let (pool, uploads) = (&self.node.pool, Arc::<[Upload]>::from(uploads));
        let task = self.tasks.by_digest(to.task).await?;
        let population = self.node.populations.by_id(task.population).await?;
        let clients = store::clients(pool, &population, &uploads).await?;
        if clients.is_empty() {
            return Err(not_enrolled().into());
        }
        let identities: Vec<_> = clients.values().map(|client| client.identity).collect();
        let round = rounds::find_or_open(pool, &task, &to.round, &identities).await?;
        let mut ledger = Ledger {
            entries: store::entries(pool, round.id, &identities).await?,
            clients,
            faults: HashMap::new(),
            no_room: round.state.takes_reports().err(),
        };

        let candidates = ledger.candidates(&uploads);
        if !candidates.is_empty() {
            let checked =
                self.verifier.check(task.clone(), to.round, uploads.clone(), candidates).await?;
            let Appended { entries, no_room } =
                store::append(pool, &task, round.id, &checked).await?;
            // Another batch may have got in first, and its entries decide those reports.
            let is_complete = entries.len() == checked.turns.len();
            ledger.entries.extend(entries);
            if !is_complete {
                ledger.entries = store::entries(pool, round.id, &identities).await?;
            }
            (ledger.faults, ledger.no_room) = (checked.faults, no_room);
        }
        Ok(uploads
            .iter()
            .enumerate()
            .map(|(index, upload)| ledger.verdict(index, upload))
            .collect())
    }
}

/// What is known of a batch's reports. Acceptance follows from committed entries alone.
struct Ledger {
    clients: HashMap<Slot, Client>,
    /// By identity.
    entries: HashMap<i64, Entry>,
    /// By index in the batch.
    faults: HashMap<usize, Refusal>,
    /// Why the round took no more reports, if it did not.
    no_room: Option<Refusal>,
}

impl Ledger {
    /// The reports that are worth verifying.
    fn candidates(&self, uploads: &[Upload]) -> Vec<Candidate> {
        let candidate = |(index, upload): (usize, &Upload)| {
            let client = *self.clients.get(&upload.slot)?;
            let is_new = self.no_room.is_none() && !self.entries.contains_key(&client.identity);
            is_new.then_some(Candidate { index, client })
        };
        uploads.iter().enumerate().filter_map(candidate).collect()
    }

    fn verdict(&self, index: usize, upload: &Upload) -> Result<(), Refusal> {
        let client = self.clients.get(&upload.slot).ok_or_else(not_enrolled)?;
        if let Some(fault) = self.faults.get(&index) {
            return Err(fault.clone());
        }
        match self.entries.get(&client.identity) {
            Some(Entry { slot, ciphertext: Some(stored), .. })
                if *slot == upload.slot && upload.body.starts_with(stored) =>
            {
                Ok(())
            }
            Some(Entry { ciphertext: Some(_), .. }) => Err(Refusal::new(
                Reason::DuplicateReport,
                "this identity already has a different report in the round",
            )),
            Some(Entry { ciphertext: None, .. }) => Err(Refusal::new(
                Reason::Excluded,
                "this identity is out of the round, because an earlier proof did not hold",
            )),
            None => Err(self.no_room.clone().unwrap_or_else(|| {
                Error::Internal("a report was neither stored nor refused".into()).into()
            })),
        }
    }
}

fn not_enrolled() -> Refusal {
    Refusal::new(Reason::NotEnrolled, "the report's slot has not enrolled")
}
