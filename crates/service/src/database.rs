use std::time::Duration;

use anyhow::Context;
use sqlx::migrate::{MigrateError, Migrator};
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{Connection, Executor, PgConnection, PgPool};

static SHARED_MIGRATIONS: Migrator = sqlx::migrate!();

const CONNECTIONS: u32 = 16;
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(5);

/// What the services rely on, whatever the database's defaults are.
const SESSION: &str = "
    SET default_transaction_isolation = 'read committed';
    -- An acknowledgement, a slot or a release must survive a crash.
    SELECT set_config('synchronous_commit', 'on', false)
        WHERE current_setting('synchronous_commit') = 'off';
    -- A plan made while a round's table is empty is still in use when it holds millions of rows.
    SET enable_seqscan = off;
    SET jit = off;
    -- A replica that vanishes must not keep its locks.
    SET idle_in_transaction_session_timeout = '60s';
";

/// Connects, and brings the schema up to date with the shared migrations and `own`.
pub(crate) async fn open(url: &str, own: &Migrator) -> anyhow::Result<PgPool> {
    let options: PgConnectOptions = url.parse().context("the database URL is not valid")?;
    let mut connection =
        PgConnection::connect_with(&options).await.context("cannot connect to the database")?;
    let migrations = SHARED_MIGRATIONS.iter().chain(own.iter()).cloned().collect();
    match Migrator::with_migrations(migrations).run_direct(None, &mut connection, false).await {
        Err(MigrateError::VersionMissing(version)) => anyhow::bail!(
            "the database has migration {version}, which this program does not know: \
             it belongs to a newer release, or to the other service"
        ),
        result => result.context("cannot migrate the database")?,
    }
    connection.close().await?;

    Ok(PgPoolOptions::new()
        .max_connections(CONNECTIONS)
        .acquire_timeout(ACQUIRE_TIMEOUT)
        .after_connect(|connection, _| {
            Box::pin(async { connection.execute(SESSION).await.map(drop) })
        })
        .connect_lazy_with(options))
}
