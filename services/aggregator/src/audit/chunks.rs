//! Lists an audited round's reports in chunks, which are the leaves of its Merkle tree.

use futures::TryStreamExt;
use heli_api::limits::MAX_CHUNK_REPORTS;
use heli_api::listing;
use heli_crypto::{Slot, Tree, TreeHead};
use heli_service::Error;
use sqlx::{AssertSqlSafe, PgPool};

use crate::closing::Attempt;
use crate::rounds::partition;

const MOST_BYTES: usize = 2 << 20;

/// Every replica writes the same rows for an attempt, unless the round has reopened since. Then no one reads them.
pub(crate) async fn store(pool: &PgPool, attempt: &Attempt) -> Result<TreeHead, Error> {
    let (round, task) = (attempt.id, attempt.task.task.definition());
    let select = format!(
        "SELECT slot, sha256(ciphertext) FROM {} WHERE ciphertext IS NOT NULL ORDER BY slot",
        partition(round)
    );
    let size = (MOST_BYTES / task.report_len()).clamp(1, MAX_CHUNK_REPORTS);
    let mut chunks =
        sqlx::query_as::<_, (i64, [u8; 32])>(AssertSqlSafe(select)).fetch(pool).try_chunks(size);
    let mut tree = Tree::default();
    while let Some(reports) = chunks.try_next().await.map_err(|error| error.1)? {
        let listings =
            Vec::from_iter(reports.iter().flat_map(|(slot, hash)| listing(*slot as Slot, hash)));
        let insert =
            sqlx::query("INSERT INTO chunks VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING");
        insert
            .bind(round)
            .bind(attempt.number)
            .bind(tree.size() as i64)
            .bind(reports[0].0)
            .bind(&listings)
            .execute(pool)
            .await?;
        tree.push(&listings).map_err(Error::corrupt("chunk"))?;
    }
    drop(chunks);

    for index in 0..tree.size() {
        let path = tree.inclusion(index).map_err(Error::corrupt("chunk"))?;
        sqlx::query("UPDATE chunks SET path = $4 WHERE round = $1 AND attempt = $2 AND index = $3")
            .bind(round)
            .bind(attempt.number)
            .bind(index as i64)
            .bind(Vec::from_iter(path.iter().flat_map(|hash| hash.0)))
            .execute(pool)
            .await?;
    }
    Ok(TreeHead { size: tree.size(), root: tree.root().map_err(Error::corrupt("chunk"))? })
}
