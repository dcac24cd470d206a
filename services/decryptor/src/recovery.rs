//! Passes over every slot that may have been issued since a backup.
//!
//! Slots come in ranges as large as any population's quota can be. Recovery number `n` moves every
//! population to the start of range `n`. So no slot is issued twice unless a number is used twice,
//! whichever backups are restored in whatever order.
//!
//! Where this is a further decryptor it picks no slots, and changes its shares as an aggregator does.

use anyhow::ensure;
use heli_service::Quotas;
use sqlx::PgConnection;

const RANGE: i64 = Quotas::MOST_REGISTRATIONS as i64;
const RANGES: i64 = (1 << 32) / RANGE;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// 1 for this decryptor's first recovery ever, 2 for its second, and so on. A backup cannot know
    /// of later recoveries, and a number that is used twice gives used slots to new clients
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..RANGES))]
    #[arg(required_unless_present = "nothing_lost", conflicts_with = "nothing_lost")]
    number: Option<u8>,
}

pub(crate) async fn skip_slots(db: &mut PgConnection, options: &Options) -> anyhow::Result<String> {
    let number = i64::from(options.number.unwrap_or(0));
    let highest =
        sqlx::query_scalar("SELECT coalesce(max(next_slot), 0) FROM rosters WHERE is_assigner");
    let highest: i64 = highest.fetch_one(&mut *db).await?;
    ensure!(
        number * RANGE > highest,
        "this database has been through recovery number {}; use a higher one",
        highest / RANGE
    );
    sqlx::query(
        "WITH skipped AS (
             INSERT INTO skipped_slots SELECT population, next_slot, $1 - next_slot FROM rosters WHERE is_assigner
         )
         UPDATE rosters SET next_slot = $1 WHERE is_assigner",
    )
    .bind(number * RANGE)
    .execute(db)
    .await?;
    Ok(format!(
        "This was recovery number {number}. Write that down outside the database: the next needs a higher one."
    ))
}
