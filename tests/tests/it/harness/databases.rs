//! Databases for tests, all on one PostgreSQL server.

use std::process::Command;
use std::sync::{Arc, Weak};

use heli_local::{Databases, Postgres, random_token};
use tempfile::TempDir;
use tokio::sync::Mutex;

/// The databases of one service and its replicas, which a later test deletes.
///
/// Left until the end, all the tests' databases would take minutes to delete from a slow disk.
pub(super) struct TestDatabases {
    shared: Arc<SharedPostgres>,
    names: Mutex<Vec<String>>,
}

impl TestDatabases {
    pub(super) async fn new() -> Self {
        let shared = SharedPostgres::get().await;
        shared.delete_unused().await;
        Self { shared, names: Mutex::default() }
    }

    /// Creates an empty database, and returns its URL.
    pub(super) async fn new_database(&self) -> String {
        let name = format!("test_{}", &random_token()[..16]);
        let url = Databases::at(&self.superuser_url()).unwrap().ensure(&name).await.unwrap();
        self.names.lock().await.push(name);
        url
    }

    pub(super) fn superuser_url(&self) -> String {
        self.shared.server.url()
    }

    /// Runs one of PostgreSQL's programs, and returns what it prints.
    pub(super) fn run(&self, program: &str, arguments: &[&str]) -> String {
        let program = self.shared.server.programs().join(program);
        let output = Command::new(program).args(arguments).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }
}

impl Drop for TestDatabases {
    /// Only lists them as unused. `DROP DATABASE` waits for every login that is under way, so
    /// blocking on it here would stall this test's own logins until they time out.
    fn drop(&mut self) {
        self.shared.unused.lock().unwrap().append(self.names.get_mut());
    }
}

/// One server for all the tests that are running. It stops, and its files go, with the last.
struct SharedPostgres {
    server: Postgres,
    /// The names of the databases whose tests have ended.
    unused: std::sync::Mutex<Vec<String>>,
    _folder: TempDir,
}

impl SharedPostgres {
    async fn get() -> Arc<Self> {
        static RUNNING: Mutex<Weak<SharedPostgres>> = Mutex::const_new(Weak::new());
        let mut running = RUNNING.lock().await;
        if let Some(shared) = running.upgrade() {
            return shared;
        }
        let folder = TempDir::new().unwrap();
        // No test cuts the machine's power, so none needs to wait for the disk.
        let server = Postgres::start_with(folder.path(), vec!["fsync=off".into()]).await.unwrap();
        let shared = Arc::new(Self { server, unused: Default::default(), _folder: folder });
        *running = Arc::downgrade(&shared);
        shared
    }

    async fn delete_unused(&self) {
        let names = std::mem::take(&mut *self.unused.lock().unwrap());
        let databases = Databases::at(&self.server.url()).unwrap();
        for name in names {
            databases.remove(&name).await.unwrap();
        }
    }
}
