//! After a restore, the database has forgotten slots that were bound and rounds that were released.

use heli_api::{Reason, Refusal};
use heli_task::{Time, Window};
use sqlx::PgConnection;

use crate::{CLOCK_SKEW, Node, Service};

/// Takes the answer of the SQL function `was_restored()`.
pub fn check_not_restored(was_restored: bool) -> Result<(), Refusal> {
    match was_restored {
        true => {
            let message =
                "the server's database was restored or moved, and its operator must run `recover`";
            Err(Refusal::new(Reason::NeedsRecovery, message)
                .retry_after(std::time::Duration::from_secs(10)))
        }
        false => Ok(()),
    }
}

/// No round is released before its end. That is also what lets [`check_not_barred`] tell which
/// rounds a lost part of the ledger cannot have held.
pub fn check_releasable(window: &Window, now: u64, recovered_at: u64) -> Result<(), Refusal> {
    if now < window.ends_at {
        let message = format!("the round cannot be released before {}", Time(window.ends_at));
        return Err(Refusal::new(Reason::RoundNotEnded, message));
    }
    check_not_barred(window, recovered_at)
}

/// Refuses a round that could have been released before the last recovery.
pub fn check_not_barred(window: &Window, recovered_at: u64) -> Result<(), Refusal> {
    let safe_from = recovered_at + CLOCK_SKEW + 1;
    if recovered_at == 0 || window.ends_at >= safe_from {
        return Ok(());
    }
    let remedy = match window.closes_at {
        Some(_) => "later rounds are not affected".to_owned(),
        None => format!("use a new task with not_before = \"{}\"", Time(safe_from)),
    };
    let message =
        format!("the round may have been released before the server was restored; {remedy}");
    Err(Refusal::new(Reason::RoundBarred, message))
}

pub(crate) async fn recover<S: Service>(
    node: &Node,
    options: &S::Recovery,
) -> anyhow::Result<String> {
    let mut transaction = node.pool.begin().await?;
    let populations =
        sqlx::query("UPDATE rosters SET recovered_at = greatest($1, recovered_at + 1)")
            .bind(node.clock.unix_seconds() as i64)
            .execute(&mut *transaction)
            .await?
            .rows_affected();
    anyhow::ensure!(
        populations > 0,
        "this database has no population; if it is the right one, pass --nothing-lost"
    );
    let report = S::recover(node, &mut transaction, options).await?;
    settle(&mut transaction).await?;
    transaction.commit().await?;
    Ok(format!(
        "Populations recovered: {populations}.\n{report}\n\
         Rounds that could have been released until now are barred, as is every manual task without a later not_before.\n\
         Tokens and clients that were revoked since the backup work again: revoke them once more."
    ))
}

pub(crate) async fn adopt(node: &Node) -> anyhow::Result<String> {
    settle(&mut *node.pool.acquire().await?).await?;
    Ok("The database is taken to be complete. No slot is skipped and no round is barred.".into())
}

async fn settle(db: &mut PgConnection) -> sqlx::Result<()> {
    sqlx::query("UPDATE server SET home = database_home(), written_by = DEFAULT")
        .execute(db)
        .await
        .map(drop)
}
