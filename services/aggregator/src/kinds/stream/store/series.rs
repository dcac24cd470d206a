//! The SQL of the answered groups as series: their names, and their figures for the view.

use heli_api::proto::{StreamGroup, StreamTotal};
use heli_crypto::Digest;
use heli_service::Error;
use prost::Message;
use sqlx::{FromRow, PgPool};

/// A page ends once it has this many totals, or their names and answers have so many bytes.
const PAGE_TOTALS: i64 = 2000;
const PAGE_BYTES: i64 = 1 << 20;

/// An answered group that has no name yet.
#[derive(FromRow)]
pub(crate) struct Unnamed {
    pub(crate) id: i64,
    pub(crate) task: [u8; 32],
    #[sqlx(try_from = "i64")]
    pub(crate) first_window: u64,
    #[sqlx(try_from = "i64")]
    pub(crate) last_window: u64,
    pub(crate) cells: Vec<i32>,
    pub(crate) answer: Vec<u8>,
}

/// Some of those, of one task or of any.
pub(crate) async fn unnamed(pool: &PgPool, task: Option<Digest>) -> sqlx::Result<Vec<Unnamed>> {
    sqlx::query_as(
        "SELECT id, task, first_window, last_window, cells, answer FROM stream_ledger
         WHERE answer IS NOT NULL AND series IS NULL AND ($1::bytea IS NULL OR task = $1) ORDER BY id LIMIT 256",
    )
    .bind(task.map(|task| task.0))
    .fetch_all(pool)
    .await
}

/// Stores each group's series, and its figures as JSON.
pub(crate) async fn name(
    pool: &PgPool,
    ids: &[i64],
    series: &[String],
    figures: &[String],
) -> sqlx::Result<()> {
    sqlx::query(
        "UPDATE stream_ledger SET series = new.series, figures = new.figures::jsonb
         FROM unnest($1, $2, $3) AS new (id, series, figures) WHERE stream_ledger.id = new.id",
    )
    .bind(ids)
    .bind(series)
    .bind(figures)
    .execute(pool)
    .await?;
    Ok(())
}

/// The page of a task's totals that follows `after`.
pub(crate) async fn page(
    pool: &PgPool,
    task: Digest,
    after: Option<&StreamTotal>,
) -> Result<Vec<StreamTotal>, Error> {
    let rows: Vec<(i64, i64, i64, String, Vec<u8>)> = sqlx::query_as(
        "SELECT id, first_window, last_window, series, answer FROM (
             SELECT *, sum(size) OVER (ORDER BY last_window DESC, id DESC) - size AS bytes_before FROM (
                 SELECT id, first_window, last_window, series, answer, octet_length(series) + length(answer) AS size
                 FROM stream_ledger WHERE task = $1 AND series IS NOT NULL AND last_window <= $2 AND (last_window, id) < ($2, $3)
                 ORDER BY last_window DESC, id DESC LIMIT $4
             ) AS newest
         ) AS sized WHERE bytes_before < $5 ORDER BY last_window DESC, id DESC",
    )
    .bind(task.0)
    .bind(after.map_or(i64::MAX, |total| total.last_window.cast_signed()))
    .bind(after.map_or(i64::MAX, |total| total.id))
    .bind(PAGE_TOTALS)
    .bind(PAGE_BYTES)
    .fetch_all(pool)
    .await?;
    let total = |(id, first, last, series, answer): (i64, i64, i64, String, Vec<u8>)| {
        let group = Some(StreamGroup::decode(&*answer).map_err(Error::corrupt("answer"))?);
        Ok(StreamTotal { id, first_window: first as u64, last_window: last as u64, series, group })
    };
    rows.into_iter().map(total).collect()
}
