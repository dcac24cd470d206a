//! Binds each slot to one identity and one device key, for ever.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use heli_api::{Quotas, Reason, Refusal};
use heli_crypto::{Block, Digest, EncodedCommitment, Slot, Weight};
use roaring::RoaringBitmap;
use sqlx::PgConnection;

use crate::journal::Event;
use crate::store::retired;
use crate::store::roster::{self as store, Counts, Identity, SlotBinding};
use crate::{
    Applicant, Background, BatchHandler, BatchLimits, Batcher, Error, Node, Population, Signatures,
};

/// Without a limit, one identity could use up a population's quota.
const MAX_DEVICES_PER_IDENTITY: usize = 100;

/// Batches for one population queue for its roster's row, so more workers would add little.
/// A device joins once, so it can linger: a transaction costs as much as dozens of its rows.
const LIMITS: BatchLimits =
    BatchLimits { items: 512, linger: Duration::from_millis(40), workers: 3, capacity: 8192 };

/// The slot that a ticket names, with the epoch whose share it would get.
#[derive(Clone)]
pub struct Claim {
    /// The device's slot.
    pub slot: Slot,
    /// The server's epoch, which a restore raises.
    pub epoch: u64,
    /// The commitment to the client's whole key, and its packed tickets. Only the aggregator has
    /// them.
    pub evidence: Option<(EncodedCommitment, Vec<u8>)>,
}

/// The one writer of a server's rosters, which binds devices to slots.
pub struct Roster {
    /// What checks an applicant's signatures, before it is bound.
    pub signatures: Signatures,
    binder: Batcher<Binder>,
}

impl Roster {
    /// Starts the writer.
    pub fn spawn(node: &Arc<Node>, background: &Background) -> Self {
        Self {
            signatures: Signatures::spawn(&node.metrics, background),
            binder: Batcher::spawn(Binder(node.clone()), LIMITS, &node.metrics, background),
        }
    }

    /// The applicant's binding. If it has none, it gets the slot that it claims, or at the
    /// first decryptor the next free one. A claim that contradicts a binding is refused.
    pub async fn bind(
        &self,
        applicant: &Applicant,
        claim: Option<Claim>,
    ) -> Result<SlotBinding, Refusal> {
        let Applicant { population, subject, weight, device_key, .. } = applicant;
        let request = Request {
            identity: population.secrets.identity(subject),
            weight: *weight,
            device_key: *device_key,
            claim,
            quota: population.quotas.registrations,
        };
        let permit = self.binder.reserve(population, 1)?;
        let (binding, marked) = self.binder.submit(permit, population.id, request).await?;
        marked.await?;
        Ok(binding)
    }
}

/// Returns whether the identity had joined.
pub(crate) async fn revoke(
    node: &Node,
    population: &Population,
    identity: Identity,
) -> Result<bool, Error> {
    let mut transaction = node.journal.begin().await?;
    store::lock(&mut transaction, population.row).await?;
    let had_joined = store::revoke(&mut transaction, population.row, &identity).await?;
    transaction.record(population, Event::ClientRevoked(identity.into())).await?;
    transaction.commit().await?;
    Ok(had_joined)
}

struct Request {
    identity: Identity,
    weight: Weight,
    device_key: [u8; 32],
    claim: Option<Claim>,
    quota: u32,
}

/// Ends when the high-water mark has a batch's bindings. Its callers wait for that, and not its
/// worker, so that many batches share one write of the mark.
type Marked = Shared<BoxFuture<'static, Result<(), Refusal>>>;

struct Binder(Arc<Node>);

impl BatchHandler for Binder {
    const NAME: &str = "joining";
    /// A population.
    type Key = Digest;
    type Item = Request;
    type Output = (SlotBinding, Marked);

    async fn handle(
        &self,
        population: Digest,
        requests: Vec<Request>,
    ) -> Result<Vec<Result<Self::Output, Refusal>>, Error> {
        let node = self.0.clone();
        let population = node.populations.by_id(population).await?;
        let work = async {
            let mut transaction = node.journal.begin().await?;
            let mut draft = Draft::lock(&mut transaction, population.row, &requests).await?;
            let answers = Vec::from_iter(requests.iter().map(|request| draft.bind(request)));
            if !draft.added.is_empty() {
                let event = Event::SlotsBound(draft.counts.next_slot);
                let entry = transaction.record(&population, event).await?;
                let now = node.clock.unix_seconds();
                store::insert(
                    &mut transaction,
                    population.row,
                    &draft.counts,
                    &draft.added,
                    Some(entry),
                    now,
                )
                .await?;
            }
            Ok::<_, Error>((answers, transaction.commit_unmarked().await?))
        };
        let (answers, position) = node.metrics.database("join", work).await?;

        let marked = async move { Ok(node.journal.await_marked(position).await?) };
        let marked = marked.boxed().shared();
        Ok(answers.into_iter().map(|answer| Ok((answer?, marked.clone()))).collect())
    }
}

/// The part of a locked roster that a batch touches.
struct Draft {
    counts: Counts,
    revoked: HashSet<Identity>,
    by_identity: HashMap<Identity, Vec<SlotBinding>>,
    /// The claimed slots that are bound, or were until their devices left the roster.
    taken: RoaringBitmap,
    added: Vec<SlotBinding>,
}

impl Draft {
    async fn lock(
        db: &mut PgConnection,
        population: i32,
        requests: &[Request],
    ) -> sqlx::Result<Self> {
        let counts = store::lock(db, population).await?;
        let identities = Vec::from_iter(requests.iter().map(|request| request.identity));
        let claims = requests.iter().filter_map(|request| request.claim.as_ref());
        let claimed = Vec::from_iter(claims.map(|claim| claim.slot));
        let revoked = store::revoked_among(db, &identities).await?;
        let bindings = store::bindings(db, population, &identities, &claimed).await?;

        let blocks = Vec::from_iter(claimed.iter().copied().map(Block::of));
        let mut taken = RoaringBitmap::new();
        if counts.retired > 0 {
            taken = retired::slots(db, population, Some(&blocks)).await?;
        }

        let mut draft =
            Self { counts, revoked, by_identity: HashMap::new(), taken, added: Vec::new() };
        bindings.into_iter().for_each(|binding| draft.remember(binding));
        Ok(draft)
    }

    fn bind(&mut self, request: &Request) -> Result<SlotBinding, Refusal> {
        let Request { identity, weight, device_key, ref claim, .. } = *request;
        if self.revoked.contains(&identity) {
            return Err(Refusal::revoked());
        }
        let devices = self.by_identity.get(&identity).map_or(&[][..], Vec::as_slice);
        if let Some(known) = devices.iter().find(|known| known.device_key == device_key) {
            if claim.as_ref().is_some_and(|claim| claim.slot != known.slot) {
                let message = "this device has already enrolled on another slot";
                return Err(Refusal::new(Reason::SlotTaken, message));
            }
            return Ok(known.clone());
        }
        let slot = self.new_slot(request, devices.len())?;
        let first_slot = devices.first().map_or(slot, |known| known.first_slot);
        let (commitment, tickets) = claim.clone().and_then(|claim| claim.evidence).unzip();
        let binding = SlotBinding {
            slot,
            epoch: self.counts.epoch,
            has_epoch_key: true,
            commitment: commitment.map(|commitment| commitment.0),
            tickets,
            weight,
            first_slot,
            identity,
            device_key,
        };

        self.counts.next_slot = self.counts.next_slot.max(i64::from(slot) + 1);
        self.counts.devices += 1;
        self.counts.identities += i64::from(first_slot == slot);
        self.added.push(binding.clone());
        self.remember(binding.clone());
        Ok(binding)
    }

    fn new_slot(&self, request: &Request, devices: usize) -> Result<Slot, Refusal> {
        let over_quota = |message: String| Refusal::new(Reason::QuotaExceeded, message);
        if devices >= MAX_DEVICES_PER_IDENTITY {
            return Err(over_quota(format!(
                "this identity has joined with {MAX_DEVICES_PER_IDENTITY} devices"
            )));
        }
        if self.counts.devices >= request.quota.into() {
            return Err(over_quota(format!(
                "the population has used its quota of {} registrations",
                request.quota
            )));
        }
        if self.counts.devices + self.counts.retired >= Quotas::MOST_REGISTRATIONS.into() {
            return Err(over_quota("the population has no slots left".into()));
        }
        match &request.claim {
            Some(claim) if self.taken.contains(claim.slot) => {
                Err(Refusal::new(Reason::SlotTaken, "the slot belongs to another client"))
            }
            Some(claim) if claim.epoch != self.counts.epoch => {
                Err(Refusal::new(Reason::Unavailable, "the server has just recovered")
                    .retry_after(Duration::from_secs(2)))
            }
            Some(claim) => Ok(claim.slot),
            None => Slot::try_from(self.counts.next_slot)
                .map_err(|_| over_quota("the population has no slots left".into())),
        }
    }

    fn remember(&mut self, binding: SlotBinding) {
        self.taken.insert(binding.slot);
        self.by_identity.entry(binding.identity).or_default().push(binding);
    }
}
