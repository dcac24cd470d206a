//! What members have sent: their answers, and the pieces that go ahead of a long one.

use heli_api::proto::{Piece, Stage};
use heli_crypto::Slot;
use sqlx::PgConnection;

use super::stages::StageRow;
use crate::store::clients::Client;

/// The answers to one stage.
#[derive(Clone, Copy)]
pub(crate) struct Answers {
    cohort: i64,
    /// It is zero for the stages before the upload, which belong to the cohort and not to one round.
    number: i64,
    stage: i32,
}

impl Answers {
    /// The answers to `stage` in the round of `row`.
    pub(crate) fn to(row: &StageRow, stage: Stage) -> Self {
        let number = if stage.is_before_upload() { 0 } else { row.number };
        Self { cohort: row.cohort, number, stage: stage as i32 }
    }

    /// Stores a member's answer, unless its identity has one. Returns whether it did.
    pub(crate) async fn insert(
        self,
        db: &mut PgConnection,
        sender: Client,
        envelopes: &[u8],
        body: &[u8],
    ) -> sqlx::Result<bool> {
        let inserted = sqlx::query(
            "INSERT INTO cohort_answers (cohort, number, stage, slot, identity, envelopes, body)
             VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING",
        )
        .bind(self.cohort)
        .bind(self.number)
        .bind(self.stage)
        .bind(i64::from(sender.slot))
        .bind(sender.identity)
        .bind(envelopes)
        .bind(body)
        .execute(db)
        .await?;
        Ok(inserted.rows_affected() > 0)
    }

    pub(crate) async fn delete(self, db: &mut PgConnection) -> sqlx::Result<()> {
        sqlx::query("DELETE FROM cohort_answers WHERE (cohort, number, stage) = ($1, $2, $3)")
            .bind(self.cohort)
            .bind(self.number)
            .bind(self.stage)
            .execute(db)
            .await?;
        Ok(())
    }

    /// Deletes one slot's answer, and returns whether it had one.
    pub(crate) async fn delete_of(self, db: &mut PgConnection, slot: Slot) -> sqlx::Result<bool> {
        let deleted = sqlx::query(
            "DELETE FROM cohort_answers WHERE (cohort, number, stage, slot) = ($1, $2, $3, $4)",
        )
        .bind(self.cohort)
        .bind(self.number)
        .bind(self.stage)
        .bind(i64::from(slot))
        .execute(db)
        .await?;
        Ok(deleted.rows_affected() > 0)
    }

    /// Deletes the answer of any device of the client's identity, and returns whether there was one.
    pub(crate) async fn delete_of_identity(
        self,
        db: &mut PgConnection,
        client: Client,
    ) -> sqlx::Result<bool> {
        let deleted = sqlx::query(
            "DELETE FROM cohort_answers WHERE (cohort, number, stage, identity) = ($1, $2, $3, $4)",
        )
        .bind(self.cohort)
        .bind(self.number)
        .bind(self.stage)
        .bind(client.identity)
        .execute(db)
        .await?;
        Ok(deleted.rows_affected() > 0)
    }

    /// Whether `slot` has answered.
    pub(crate) async fn has(self, db: &mut PgConnection, slot: Slot) -> sqlx::Result<bool> {
        sqlx::query_scalar("SELECT EXISTS (SELECT FROM cohort_answers WHERE (cohort, number, stage, slot) = ($1, $2, $3, $4))")
            .bind(self.cohort)
            .bind(self.number)
            .bind(self.stage)
            .bind(i64::from(slot))
            .fetch_one(db)
            .await
    }

    pub(crate) async fn count(self, db: &mut PgConnection) -> sqlx::Result<usize> {
        let count: i64 = sqlx::query_scalar(
            "SELECT count(*) FROM cohort_answers WHERE (cohort, number, stage) = ($1, $2, $3)",
        )
        .bind(self.cohort)
        .bind(self.number)
        .bind(self.stage)
        .fetch_one(db)
        .await?;
        Ok(count as usize)
    }

    /// For each of `slots`, whether it has answered.
    pub(crate) async fn among(
        self,
        db: &mut PgConnection,
        slots: &[i64],
    ) -> sqlx::Result<Vec<bool>> {
        let answered: Vec<i64> =
            sqlx::query_scalar("SELECT slot FROM cohort_answers WHERE (cohort, number, stage) = ($1, $2, $3) ORDER BY slot")
                .bind(self.cohort)
                .bind(self.number)
                .bind(self.stage)
                .fetch_all(db)
                .await?;
        Ok(slots.iter().map(|slot| answered.binary_search(slot).is_ok()).collect())
    }

    /// The body of one slot's answer, which must exist.
    pub(crate) async fn body(self, db: &mut PgConnection, slot: Slot) -> sqlx::Result<Vec<u8>> {
        sqlx::query_scalar("SELECT body FROM cohort_answers WHERE (cohort, number, stage, slot) = ($1, $2, $3, $4)")
            .bind(self.cohort)
            .bind(self.number)
            .bind(self.stage)
            .bind(i64::from(slot))
            .fetch_one(db)
            .await
    }

    /// All the envelopes of one slot's answer, which must exist.
    pub(crate) async fn envelopes_from(
        self,
        db: &mut PgConnection,
        slot: Slot,
    ) -> sqlx::Result<Vec<u8>> {
        sqlx::query_scalar("SELECT envelopes FROM cohort_answers WHERE (cohort, number, stage, slot) = ($1, $2, $3, $4)")
            .bind(self.cohort)
            .bind(self.number)
            .bind(self.stage)
            .bind(i64::from(slot))
            .fetch_one(db)
            .await
    }

    /// By their senders' positions, the envelopes for the member at `position`.
    pub(crate) async fn envelopes_for(
        self,
        db: &mut PgConnection,
        row: &StageRow,
        position: usize,
    ) -> sqlx::Result<Vec<Vec<u8>>> {
        // An answer has one envelope for each member, all of one length.
        let by_slot = sqlx::query_as(
            "SELECT slot, substr(envelopes, $4 * (length(envelopes) / $5) + 1, length(envelopes) / $5)
             FROM cohort_answers WHERE (cohort, number, stage) = ($1, $2, $3)",
        )
        .bind(self.cohort)
        .bind(self.number)
        .bind(self.stage)
        .bind(position as i32)
        .bind(row.slots.len() as i32)
        .fetch_all(db)
        .await?;
        Ok(row.by_position(by_slot))
    }

    /// Each answer's slot and body, by slot.
    pub(crate) async fn bodies(self, db: &mut PgConnection) -> sqlx::Result<Vec<(i64, Vec<u8>)>> {
        sqlx::query_as("SELECT slot, body FROM cohort_answers WHERE (cohort, number, stage) = ($1, $2, $3) ORDER BY slot")
            .bind(self.cohort)
            .bind(self.number)
            .bind(self.stage)
            .fetch_all(db)
            .await
    }

    /// The bodies of the answers that any of `slots` have given.
    pub(crate) async fn bodies_among(
        self,
        db: &mut PgConnection,
        slots: &[i64],
    ) -> sqlx::Result<Vec<Vec<u8>>> {
        sqlx::query_scalar(
            "SELECT body FROM cohort_answers WHERE (cohort, number, stage) = ($1, $2, $3) AND slot = ANY($4)",
        )
        .bind(self.cohort)
        .bind(self.number)
        .bind(self.stage)
        .bind(slots)
        .fetch_all(db)
        .await
    }

    /// The encoded `Member` with which each who has answered came to the gathering, by slot.
    pub(crate) async fn members(self, db: &mut PgConnection) -> sqlx::Result<Vec<Vec<u8>>> {
        sqlx::query_scalar(
            "SELECT body FROM cohort_answers WHERE (cohort, number, stage) = ($1, 0, $4)
                 AND slot IN (SELECT slot FROM cohort_answers WHERE (cohort, number, stage) = ($1, $2, $3))
             ORDER BY slot",
        )
        .bind(self.cohort)
        .bind(self.number)
        .bind(self.stage)
        .bind(Stage::Gather as i32)
        .fetch_all(db)
        .await
    }
}

pub(crate) async fn insert_piece(
    db: &mut PgConnection,
    round: i64,
    slot: Slot,
    piece: Piece,
) -> sqlx::Result<()> {
    sqlx::query(
        "INSERT INTO cohort_pieces (round, stage, slot, index, content) VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING",
    )
    .bind(round)
    .bind(piece.stage)
    .bind(i64::from(slot))
    .bind(piece.index as i32)
    .bind(piece.content)
    .execute(db)
    .await?;
    Ok(())
}

pub(crate) async fn count_pieces(
    db: &mut PgConnection,
    round: i64,
    stage: Stage,
    slot: Slot,
) -> sqlx::Result<usize> {
    let count: i64 = sqlx::query_scalar(
        "SELECT count(*) FROM cohort_pieces WHERE (round, stage, slot) = ($1, $2, $3)",
    )
    .bind(round)
    .bind(stage as i32)
    .bind(i64::from(slot))
    .fetch_one(db)
    .await?;
    Ok(count as usize)
}

/// The pieces of one answer, in order.
pub(crate) async fn pieces(
    db: &mut PgConnection,
    round: i64,
    stage: Stage,
    slot: i64,
) -> sqlx::Result<Vec<Vec<u8>>> {
    sqlx::query_scalar("SELECT content FROM cohort_pieces WHERE (round, stage, slot) = ($1, $2, $3) ORDER BY index")
        .bind(round)
        .bind(stage as i32)
        .bind(slot)
        .fetch_all(db)
        .await
}
