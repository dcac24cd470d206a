//! Binds each slot to one identity and one device key, for ever.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use heli_api::{Reason, Refusal};
use heli_crypto::{EncodedCommitment, Slot};
use sqlx::{FromRow, PgConnection, PgPool};

use crate::{Background, BatchHandler, BatchLimits, Batcher, Error, Population};

/// Without a limit, one identity could use up a population's slots.
const MAX_DEVICES_PER_IDENTITY: usize = 100;

/// Batches for one population queue for its roster's row, so more workers would add little.
const LIMITS: BatchLimits =
    BatchLimits { items: 512, linger: Duration::from_millis(2), workers: 2, capacity: 8192 };

/// A client whose credential and device signature hold. Only [`Node::admit`](crate::Node::admit)
/// makes one.
#[non_exhaustive]
pub struct Applicant {
    pub population: Arc<Population>,
    pub subject: String,
    pub device_key: [u8; 32],
}

impl Applicant {
    pub(crate) fn new(population: Arc<Population>, subject: String, device_key: [u8; 32]) -> Self {
        Self { population, subject, device_key }
    }
}

/// The slot that a ticket names, and the commitment to the key that goes with it.
#[derive(Clone, Copy)]
pub struct Claim {
    pub slot: Slot,
    pub commitment: EncodedCommitment,
}

/// Adds clients to rosters. A binding is committed before it is returned.
pub struct Roster(Batcher<Binder>);

impl Roster {
    pub fn spawn(pool: PgPool, background: &Background) -> Self {
        Self(Batcher::spawn(Binder(pool), LIMITS, background))
    }

    /// At the decryptor: the applicant's slot, which is the next free one if it has none.
    pub async fn assign(&self, applicant: &Applicant) -> Result<Slot, Refusal> {
        self.bind(applicant, None).await
    }

    /// At the aggregator: records the decryptor's choice, unless it contradicts an earlier one.
    pub async fn confirm(&self, applicant: &Applicant, claim: Claim) -> Result<(), Refusal> {
        self.bind(applicant, Some(claim)).await.map(drop)
    }

    async fn bind(&self, applicant: &Applicant, claim: Option<Claim>) -> Result<Slot, Refusal> {
        let Applicant { population, subject, device_key } = applicant;
        let request = Request {
            identity: population.secrets.identity(subject),
            device_key: *device_key,
            claim,
        };
        self.0.submit(population.row, request, 1).await
    }
}

type Identity = [u8; 16];

struct Request {
    identity: Identity,
    device_key: [u8; 32],
    claim: Option<Claim>,
}

#[derive(Clone, FromRow)]
struct Binding {
    #[sqlx(try_from = "i64")]
    slot: Slot,
    #[sqlx(try_from = "i64")]
    first_slot: Slot,
    identity: Identity,
    device_key: [u8; 32],
    commitment: Option<[u8; 32]>,
}

struct Binder(PgPool);

impl BatchHandler for Binder {
    type Key = i32;
    type Item = Request;
    type Output = Slot;

    async fn handle(
        &self,
        population: i32,
        requests: Vec<Request>,
    ) -> Result<Vec<Result<Slot, Refusal>>, Error> {
        let mut transaction = self.0.begin().await?;
        let mut draft = Draft::lock(&mut transaction, population, &requests).await?;
        let answers = requests.iter().map(|request| draft.bind(request)).collect();
        draft.store(&mut transaction, population).await?;
        transaction.commit().await?;
        Ok(answers)
    }
}

/// The part of a locked roster that a batch touches.
struct Draft {
    next_slot: i64,
    size: i64,
    by_identity: HashMap<Identity, Vec<Binding>>,
    taken: HashSet<Slot>,
    added: Vec<Binding>,
}

impl Draft {
    async fn lock(
        db: &mut PgConnection,
        population: i32,
        requests: &[Request],
    ) -> sqlx::Result<Self> {
        let (next_slot, size) =
            sqlx::query_as("SELECT next_slot, size FROM rosters WHERE population = $1 FOR UPDATE")
                .bind(population)
                .fetch_one(&mut *db)
                .await?;
        let claims = requests.iter().filter_map(|request| request.claim);
        let bindings: Vec<Binding> = sqlx::query_as(
            "SELECT * FROM slots WHERE identity = ANY($1)
             UNION SELECT * FROM slots WHERE population = $2 AND slot = ANY($3)",
        )
        .bind(Vec::from_iter(requests.iter().map(|request| request.identity)))
        .bind(population)
        .bind(Vec::from_iter(claims.map(|claim| i64::from(claim.slot))))
        .fetch_all(db)
        .await?;

        let mut draft = Self {
            next_slot,
            size,
            by_identity: HashMap::new(),
            taken: HashSet::new(),
            added: Vec::new(),
        };
        bindings.into_iter().for_each(|binding| draft.remember(binding));
        Ok(draft)
    }

    fn bind(&mut self, request: &Request) -> Result<Slot, Refusal> {
        let Request { identity, device_key, claim } = *request;
        let commitment = claim.map(|claim| claim.commitment.0);
        let devices = self.by_identity.get(&identity).map_or(&[][..], Vec::as_slice);
        if let Some(known) = devices.iter().find(|known| known.device_key == device_key) {
            let agrees = claim.is_none_or(|claim| claim.slot == known.slot)
                && commitment == known.commitment;
            let message = "this device has already enrolled with a different ticket";
            return agrees
                .then_some(known.slot)
                .ok_or_else(|| Refusal::new(Reason::SlotTaken, message));
        }
        if devices.len() >= MAX_DEVICES_PER_IDENTITY {
            let message =
                format!("this identity has joined with {MAX_DEVICES_PER_IDENTITY} devices");
            return Err(Refusal::new(Reason::QuotaExceeded, message));
        }
        let slot = match claim {
            Some(claim) if self.taken.contains(&claim.slot) => {
                return Err(Refusal::new(Reason::SlotTaken, "the slot belongs to another client"));
            }
            Some(claim) => claim.slot,
            None => Slot::try_from(self.next_slot).map_err(|_| {
                Refusal::new(Reason::QuotaExceeded, "the population has no slots left")
            })?,
        };

        let first_slot = devices.first().map_or(slot, |known| known.first_slot);
        let binding = Binding { slot, first_slot, identity, device_key, commitment };
        self.next_slot = self.next_slot.max(i64::from(slot) + 1);
        self.size += i64::from(first_slot == slot);
        self.added.push(binding.clone());
        self.remember(binding);
        Ok(slot)
    }

    fn remember(&mut self, binding: Binding) {
        self.taken.insert(binding.slot);
        self.by_identity.entry(binding.identity).or_default().push(binding);
    }

    async fn store(&self, db: &mut PgConnection, population: i32) -> sqlx::Result<()> {
        let added = || self.added.iter();
        sqlx::query(
            "WITH grown AS (UPDATE rosters SET next_slot = $2, size = $3 WHERE population = $1)
             INSERT INTO slots (population, slot, first_slot, identity, device_key, commitment)
             SELECT $1, * FROM unnest($4, $5, $6, $7, $8)",
        )
        .bind(population)
        .bind(self.next_slot)
        .bind(self.size)
        .bind(Vec::from_iter(added().map(|new| i64::from(new.slot))))
        .bind(Vec::from_iter(added().map(|new| i64::from(new.first_slot))))
        .bind(Vec::from_iter(added().map(|new| new.identity)))
        .bind(Vec::from_iter(added().map(|new| new.device_key)))
        .bind(Vec::from_iter(added().map(|new| new.commitment)))
        .execute(db)
        .await
        .map(drop)
    }
}
