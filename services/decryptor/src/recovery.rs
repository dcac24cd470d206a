//! Passes over every slot that may have been issued since a backup.
//!
//! A population issues fewer slots than its quota between recoveries, and each recovery moves on
//! by one quota. So after `n` recoveries that the backup knows nothing of, moving on by `n + 1`
//! quotas is past them all.

use heli_crypto::Digest;
use heli_service::Node;
use sqlx::PgConnection;

const SLOTS: i64 = 1 << 32;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// How often `recover` has run since this backup was taken, on any copy: 0 the first time. The
    /// backup cannot know, and too low a number gives used slots to new clients
    #[arg(long, value_name = "N", required_unless_present = "nothing_lost")]
    earlier_recoveries: Option<u16>,

    /// The highest registration quota that any population has had, if that is above its quota in the backup
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    max_registrations: u32,
}

pub(crate) async fn skip_slots(
    node: &Node,
    db: &mut PgConnection,
    options: &Options,
) -> anyhow::Result<String> {
    let quotas = i64::from(options.earlier_recoveries.unwrap_or(0)) + 1;
    let rosters: Vec<([u8; 32], i64)> =
        sqlx::query_as("SELECT digest, next_slot FROM populations JOIN rosters ON population = id")
            .fetch_all(&mut *db)
            .await?;
    let mut report = String::from(
        "Every population has skipped the slots that it may have issued since the backup.",
    );
    for (id, first) in rosters {
        let population = node.populations.by_id(Digest(id)).await?;
        let count = (quotas
            * i64::from(population.quotas.registrations.max(options.max_registrations)))
        .min(SLOTS - first);
        if first + count == SLOTS {
            report += &format!(
                "\nPopulation {} has no slots left, and can admit no more clients.",
                population.name
            );
        }
        sqlx::query(
            "WITH skipped AS (INSERT INTO skipped_slots SELECT $1, $2, $3 WHERE $3 > 0)
             UPDATE rosters SET next_slot = $2 + $3 WHERE population = $1",
        )
        .bind(population.row)
        .bind(first)
        .bind(count)
        .execute(&mut *db)
        .await?;
    }
    Ok(report)
}
