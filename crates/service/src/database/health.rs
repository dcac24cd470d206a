//! Finds out whether the database can be used, and if not why, and replaces connections that have died.
//!
//! The pool hides why it cannot connect, and cannot tell a dead connection from a slow query. So
//! the monitor has a connection of its own, on which nothing ever waits for a lock.

use std::time::{Duration, Instant};

use sqlx::{Connection, Executor, PgConnection};
use thiserror::Error;
use tokio::time::timeout;

use super::{Database, GRACE};

/// A connection that takes longer than this to answer a trivial query is taken to be dead.
const PATIENCE: Duration = Duration::from_secs(4);
/// How often a new connection and the disk are tried, while all is well.
const FULL_CHECK_PAUSE: Duration = Duration::from_secs(10);

/// It spills about 140 kB to a temporary file, which a full disk refuses. A write to a table would
/// fit in a page that is there already, and would add to the log.
const TRY_DISK: &str =
    "BEGIN; SET LOCAL work_mem = '64kB'; SELECT count(*) FROM generate_series(1, 10000); COMMIT";

/// Why the database cannot be used.
#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
pub(crate) enum Problem {
    #[error("the database is down, or refuses this server")]
    Unreachable,
    #[error("the database gives no answer")]
    Silent,
    #[error("the database has too many connections, and takes no new one")]
    TooManyConnections,
    #[error("the database is read-only")]
    ReadOnly,
    #[error("the database's disk is full")]
    DiskFull,
    #[error("every connection to the database is busy")]
    Busy,
}

impl Problem {
    /// Each, with its label in metrics.
    pub(crate) const LABELS: [(Self, &str); 6] = [
        (Self::Unreachable, "unreachable"),
        (Self::Silent, "silent"),
        (Self::TooManyConnections, "too_many_connections"),
        (Self::ReadOnly, "read_only"),
        (Self::DiskFull, "disk_full"),
        (Self::Busy, "busy"),
    ];
}

/// A problem, with the words of the database or the network.
#[derive(Debug, Error)]
#[error("{problem}{}", .cause.as_ref().map_or(String::new(), |cause| format!(": {cause}")))]
pub(crate) struct Finding {
    pub(crate) problem: Problem,
    cause: Option<sqlx::Error>,
}

impl From<Problem> for Finding {
    fn from(problem: Problem) -> Self {
        Self { problem, cause: None }
    }
}

impl From<sqlx::Error> for Finding {
    fn from(error: sqlx::Error) -> Self {
        let answer = error.as_database_error();
        let code = answer.and_then(|answer| answer.code());
        let message = answer.map_or("", |answer| answer.message());
        let problem = match code.as_deref() {
            Some("53300") => Problem::TooManyConnections,
            Some("53100") => Problem::DiskFull,
            // A login may have to write a cache of the catalogue, and gives no code if it cannot.
            _ if message.starts_with("could not write init file") => Problem::DiskFull,
            _ => Problem::Unreachable,
        };
        Self { problem, cause: Some(error) }
    }
}

/// What one check found.
pub(crate) struct Health {
    pub(crate) finding: Option<Finding>,
    /// A database that takes no new connection can still serve through those that are open.
    pub(crate) is_usable: bool,
    /// The database's clock, in seconds since 1970, if it answered.
    pub(crate) time: Option<i64>,
}

pub(crate) struct Monitor {
    database: Database,
    connection: Option<PgConnection>,
    /// Whether this is the first check. After it, a new connection follows a gap in the watch.
    is_first_check: bool,
    /// When a full check last found nothing wrong.
    found_well: Option<Instant>,
    orphans: Vec<Orphan>,
}

/// A replaced pool, whose sessions may still hold locks at the server.
struct Orphan {
    application_name: String,
    replaced: Instant,
}

impl Monitor {
    pub(crate) fn new(database: Database) -> Self {
        Self {
            database,
            connection: None,
            is_first_check: true,
            found_well: None,
            orphans: Vec::new(),
        }
    }

    pub(crate) async fn check(&mut self) -> Health {
        let mut time = None;
        let finding = self.examine(&mut time).await.err();
        self.is_first_check = false;
        if finding.is_some() {
            self.found_well = None;
        }

        let finding = match finding {
            Some(finding) if !self.spares_open_connections(finding.problem) => {
                return Health { finding: Some(finding), is_usable: false, time };
            }
            finding => finding,
        };
        let is_usable =
            matches!(timeout(PATIENCE, self.database.pool().acquire()).await, Ok(Ok(_)));
        if !is_usable {
            self.found_well = None;
        }
        Health { finding: finding.or((!is_usable).then(|| Problem::Busy.into())), is_usable, time }
    }

    /// Whether the problem may be one of new connections only, as after a change of password.
    fn spares_open_connections(&self, problem: Problem) -> bool {
        match problem {
            Problem::TooManyConnections => true,
            Problem::Unreachable => self.connection.is_some(),
            _ => false,
        }
    }

    async fn examine(&mut self, time: &mut Option<i64>) -> Result<(), Finding> {
        let is_new = self.connection.is_none();
        let mut kept = match self.connection.take() {
            Some(connection) => connection,
            None => self.connect().await?,
        };
        let overdue = self.orphans.iter().take_while(|orphan| orphan.replaced.elapsed() > GRACE);
        let overdue = Vec::from_iter(overdue.map(|orphan| orphan.application_name.clone()));
        let Ok(answer) = timeout(PATIENCE, read_state(&mut kept, &overdue)).await else {
            // It has only just logged in, so it is waiting in a pooler's queue.
            if is_new {
                return Err(Problem::TooManyConnections.into());
            }
            // The pool's connections took the same path, so they are as dead as this one.
            self.replace_pool();
            return Err(Problem::Silent.into());
        };
        let (now, is_read_only) = answer?;
        *time = Some(now);
        self.orphans.drain(..overdue.len());
        if is_read_only {
            return Err(Problem::ReadOnly.into());
        }
        self.connection = Some(kept);
        // A connection vouches only for those that are younger. Older ones may have died unseen,
        // and those that began while the database was read-only stay so.
        if is_new && !self.is_first_check {
            self.replace_pool();
        }

        if self.found_well.is_none_or(|at| at.elapsed() > FULL_CHECK_PAUSE) {
            let outcome = self.try_as_a_newcomer().await;
            // The kept connection is older than the setting, so it would not see the setting end.
            if outcome.as_ref().is_err_and(|finding| finding.problem == Problem::ReadOnly) {
                self.connection = None;
            }
            outcome?;
            self.found_well = Some(Instant::now());
        }
        Ok(())
    }

    /// Finds what only a new connection or a write would meet.
    async fn try_as_a_newcomer(&self) -> Result<(), Finding> {
        // The kept connection answers, so a new one that does not is waiting in a pooler's queue.
        let mut connection = self.connect().await.map_err(queued)?;
        let check = async {
            if read_state(&mut connection, &[]).await?.1 {
                return Err(Problem::ReadOnly.into());
            }
            connection.execute(TRY_DISK).await?;
            Ok(connection.close().await?)
        };
        timeout(PATIENCE, check).await.unwrap_or(Err(Problem::TooManyConnections.into()))
    }

    async fn connect(&self) -> Result<PgConnection, Finding> {
        let connection = timeout(PATIENCE, PgConnection::connect_with(&self.database.0.options));
        Ok(connection.await.map_err(|_| Problem::Silent)??)
    }

    fn replace_pool(&mut self) {
        tracing::warn!("replacing every connection to the database");
        let application_name = self.database.replace_pool();
        self.orphans.push(Orphan { application_name, replaced: Instant::now() });
    }
}

fn queued(finding: Finding) -> Finding {
    match finding.problem {
        Problem::Silent => Problem::TooManyConnections.into(),
        _ => finding,
    }
}

/// Returns the database's time and whether it is read-only. It also ends the sessions of `orphans`.
async fn read_state(
    connection: &mut PgConnection,
    orphans: &[String],
) -> sqlx::Result<(i64, bool)> {
    if !orphans.is_empty() {
        let end = sqlx::query(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
             WHERE application_name = ANY($1) AND usename = session_user",
        );
        // Where that is not allowed, their locks last until their sessions time out.
        if let Err(error) = end.bind(orphans).execute(&mut *connection).await {
            tracing::warn!(%error, "cannot end the sessions of the old connections");
        }
    }
    let state = sqlx::query_as(
        "SELECT extract(epoch FROM now())::bigint, current_setting('transaction_read_only') = 'on'",
    );
    state.fetch_one(connection).await
}
