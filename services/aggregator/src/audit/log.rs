//! A population's append-only log, in PostgreSQL.

use std::time::Duration;

use heli_api::proto::{Checkpoint, LogEntry};
use heli_api::{Reason, Refusal};
use heli_crypto::{Digest, MissingHashes, Tree};
use heli_service::Error;
use prost::Message;
use sqlx::{PgConnection, PgPool};

/// Returns the log's new size. It stays locked until the transaction ends.
pub(crate) async fn append(
    db: &mut PgConnection,
    population: i32,
    entries: &[LogEntry],
) -> Result<u64, Error> {
    let size: i64 = sqlx::query_scalar(
        "INSERT INTO logs AS old (population, size) VALUES ($1, $2)
         ON CONFLICT (population) DO UPDATE SET size = old.size + $2 RETURNING size - $2",
    )
    .bind(population)
    .bind(entries.len() as i64)
    .fetch_one(&mut *db)
    .await?;
    let (mut tree, mut hashes) = (Tree::stored(size as u64), Vec::new());
    ask(db, population, &mut tree, Tree::root).await?;
    for entry in entries {
        hashes.extend(tree.push(entry.leaf().as_ref()).map_err(Error::corrupt("log"))?);
    }
    sqlx::query(
        "WITH hashes AS (INSERT INTO log_hashes SELECT $1, * FROM unnest($4, $5))
         INSERT INTO log_entries SELECT $1, $2 + number - 1, entry FROM unnest($3) WITH ORDINALITY AS new (entry, number)",
    )
    .bind(population)
    .bind(size)
    .bind(Vec::from_iter(entries.iter().map(Message::encode_to_vec)))
    .bind(Vec::from_iter(hashes.iter().map(|(position, _)| *position as i64)))
    .bind(Vec::from_iter(hashes.iter().map(|(_, hash)| hash.0)))
    .execute(db)
    .await?;
    Ok(tree.size())
}

/// Loads into `tree` the hashes that `question` needs, and answers it.
pub(crate) async fn ask<T>(
    db: &mut PgConnection,
    population: i32,
    tree: &mut Tree,
    question: impl Fn(&Tree) -> Result<T, MissingHashes>,
) -> Result<T, Error> {
    let positions = match question(tree) {
        Ok(answer) => return Ok(answer),
        Err(MissingHashes(positions)) => positions,
    };
    let hashes: Vec<(i64, [u8; 32])> = sqlx::query_as(
        "SELECT position, hash FROM unnest($2) AS wanted,
             LATERAL (SELECT * FROM log_hashes WHERE population = $1 AND position = wanted LIMIT 1) AS found",
    )
    .bind(population)
    .bind(Vec::from_iter(positions.into_iter().map(u64::cast_signed)))
    .fetch_all(db)
    .await?;
    tree.load(hashes.into_iter().map(|(position, hash)| (position as u64, Digest(hash))));
    question(tree).map_err(Error::corrupt("log"))
}

pub(crate) async fn entries(
    pool: &PgPool,
    population: i32,
    from: u64,
    to: u64,
) -> Result<Vec<LogEntry>, Error> {
    let entries: Vec<Vec<u8>> = sqlx::query_scalar(
        "SELECT entry FROM log_entries WHERE population = $1 AND index >= $2 AND index < $3 ORDER BY index",
    )
    .bind(population)
    .bind(from as i64)
    .bind(to as i64)
    .fetch_all(pool)
    .await?;
    entries
        .iter()
        .map(|entry| LogEntry::decode(&**entry))
        .collect::<Result<_, _>>()
        .map_err(Error::corrupt("log"))
}

/// The newest checkpoint that every key holder has signed, if it has the entry at `index`.
pub(crate) async fn checkpoint_with(
    pool: &PgPool,
    population: i32,
    index: u64,
) -> Result<Checkpoint, Error> {
    let row = sqlx::query_as("SELECT checkpoint, last_error FROM logs WHERE population = $1");
    let (stored, error): (Option<Vec<u8>>, Option<String>) =
        row.bind(population).fetch_one(pool).await?;
    let checkpoint =
        Checkpoint::decode(&*stored.unwrap_or_default()).map_err(Error::corrupt("checkpoint"))?;
    if checkpoint.size <= index {
        let cause = error.map_or(String::new(), |error| format!(": {error}"));
        let message = format!("the decryptors have not yet signed the round into the log{cause}");
        return Err(Refusal::new(Reason::NotPublished, message)
            .retry_after(Duration::from_millis(50))
            .into());
    }
    Ok(checkpoint)
}
