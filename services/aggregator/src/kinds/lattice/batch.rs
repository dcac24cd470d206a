//! Commits a batch of complete uploads: who sent them, and their sum.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use heli_api::{Reason, Refusal, Upload};
use heli_crypto::{Digest, SlotSet};
use heli_service::{BatchHandler, Error, Node, overloaded};
use heli_task::LatticePlan;
use heli_vector::lattice::{ChunkSum, Parameters, WrongLength};
use sqlx::PgConnection;
use tokio::task::spawn_blocking;

use super::store;
use crate::store::reports::{self, NewTurn, OpenRound, TurnRow};
use crate::tally::Accepted;
use crate::tasks::Tasks;

/// How many chunks of a batch's sum are in memory at once.
const CHUNKS_AT_ONCE: usize = 16;

/// An upload whose chunks have all arrived, and whose it is.
pub(super) struct CompleteUpload {
    pub(super) identity: i64,
    pub(super) upload: Upload,
}

pub(super) struct UploadWriter {
    pub(super) node: Arc<Node>,
    pub(super) tasks: Arc<Tasks>,
}

impl BatchHandler for UploadWriter {
    const NAME: &str = "vectors";
    /// The task, and the round's id.
    type Key = (Digest, i64);
    type Item = CompleteUpload;
    type Output = Accepted;

    async fn handle(
        &self,
        (task, round): Self::Key,
        batch: Vec<CompleteUpload>,
    ) -> Result<Vec<Result<Accepted, Refusal>>, Error> {
        let pool = &self.node.pool();
        let task = self.tasks.by_digest(task).await?;
        let lattice = task.of_kind::<LatticePlan>()?.parameters;
        let max_clients = task.definition().max_clients();
        let batch = Arc::<[CompleteUpload]>::from(batch);

        let mut added = Vec::new();
        let why_left_out = match reports::begin_batch(pool, round, max_clients).await? {
            Err(closed) => closed,
            Ok(OpenRound { mut transaction, room }) => {
                added = insert_turns(&mut transaction, round, &batch, room).await?;
                if !added.is_empty() {
                    let slots = SlotSet::from_iter(
                        added.iter().map(|index| batch[*index].upload.header.slot),
                    );
                    reports::insert_batch(&mut transaction, round, &slots, None).await?;
                    insert_sums(&mut transaction, round, lattice, &batch, &added).await?;
                }
                transaction.commit().await?;
                if added.len() as u64 == room {
                    Refusal::round_full(max_clients)
                } else {
                    overloaded()
                }
            }
        };

        let identities = Vec::from_iter(batch.iter().map(|complete| complete.identity));
        let turns = reports::turns(pool, round, &identities).await?;
        let verdict = |(index, complete): (usize, &CompleteUpload)| {
            if added.contains(&index) {
                return Ok(Accepted::First);
            }
            let turn = turns.get(&complete.identity).ok_or_else(|| why_left_out.clone())?;
            check_repeat(turn, &complete.upload)
        };
        Ok(batch.iter().enumerate().map(verdict).collect())
    }
}

/// The verdict on an upload whose identity has had its turn.
pub(super) fn check_repeat(turn: &TurnRow, upload: &Upload) -> Result<Accepted, Refusal> {
    if turn.content.is_none() {
        let message = "an earlier upload of this identity failed its proof in the round";
        return Err(Refusal::new(Reason::Excluded, message));
    }
    if turn.slot != upload.header.slot || turn.content.as_deref() != Some(&upload.id) {
        let message = "this identity already has another upload in the round";
        return Err(Refusal::new(Reason::DuplicateReport, message));
    }
    Ok(Accepted::Repeat)
}

/// Gives up to `room` identities their turn, and returns the indices in `batch` of the uploads that got one.
async fn insert_turns(
    db: &mut PgConnection,
    round: i64,
    batch: &[CompleteUpload],
    room: u64,
) -> sqlx::Result<Vec<usize>> {
    let index_of: BTreeMap<_, _> =
        batch.iter().map(|complete| complete.identity).zip(0..).collect();
    let turn = |index: &usize| {
        let CompleteUpload { identity, upload } = &batch[*index];
        NewTurn { identity: *identity, slot: upload.header.slot, content: Some(&upload.id) }
    };
    let turns = Vec::from_iter(index_of.values().take(room as usize).map(turn));
    let new = reports::insert_turns(db, round, &turns).await?;
    Ok(new.iter().map(|identity| index_of[identity]).collect())
}

/// Stores the sum of the `added` uploads, a few chunks at a time.
async fn insert_sums(
    db: &mut PgConnection,
    round: i64,
    lattice: Parameters,
    batch: &Arc<[CompleteUpload]>,
    added: &[usize],
) -> Result<(), Error> {
    for first in (0..lattice.chunk_count()).step_by(CHUNKS_AT_ONCE) {
        let chunks = first..lattice.chunk_count().min(first + CHUNKS_AT_ONCE);
        let batch = batch.clone();
        let added = added.to_vec();
        let sums = spawn_blocking(move || {
            let uploads = Vec::from_iter(added.iter().map(|index| &batch[*index].upload));
            add_up(&lattice, &uploads, chunks)
        });
        for (chunk, sum) in (first..).zip(sums.await?.map_err(Error::corrupt("upload"))?) {
            store::insert_sum(db, round, chunk, &sum).await?;
        }
    }
    Ok(())
}

/// The encoded sum of `uploads`, for each of `chunks`.
fn add_up(
    lattice: &Parameters,
    uploads: &[&Upload],
    chunks: Range<usize>,
) -> Result<Vec<Vec<u8>>, WrongLength> {
    let sum_of = |chunk| {
        let mut sum = ChunkSum::zero(lattice, chunk);
        uploads.iter().try_for_each(|upload| sum.add(upload.chunk(chunk)))?;
        Ok(sum.encode())
    };
    chunks.map(sum_of).collect()
}
