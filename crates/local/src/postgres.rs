//! A private PostgreSQL, started from the installed binaries.

mod copies;
mod scram;

use std::fs::{self, DirBuilder, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::fs::{DirBuilderExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, io};

use anyhow::{Context, bail, ensure};
use nix::unistd::{Uid, User};
use sqlx::{Connection, PgConnection};
use tokio::time::sleep;

use crate::{Process, random_token};

const START_TIMEOUT: Duration = Duration::from_secs(120);
const STARTING_UP: &str = "57P03";
const POLL: Duration = Duration::from_millis(20);

/// Where packages put versions that are not on the PATH: Debian, RPM and Homebrew.
const INSTALL_ROOTS: [&str; 4] =
    ["/usr/lib/postgresql", "/usr", "/opt/homebrew/opt", "/usr/local/opt"];

/// Listens on loopback alone, and admits only those who can read its folder.
pub struct Postgres {
    home: Home,
    port: u16,
    password: String,
    settings: Vec<String>,
    environment: Vec<(String, String)>,
    process: Option<Process>,
}

impl Postgres {
    /// Starts the server in `folder`, which is created if it is new.
    pub async fn start(folder: &Path) -> anyhow::Result<Self> {
        Self::launch(folder, Vec::new(), Vec::new()).await
    }

    /// The server gets these further variables.
    pub async fn start_in(
        folder: &Path,
        environment: Vec<(String, String)>,
    ) -> anyhow::Result<Self> {
        Self::launch(folder, Vec::new(), environment).await
    }

    /// Each setting is `NAME=VALUE`.
    pub async fn start_with(folder: &Path, settings: Vec<String>) -> anyhow::Result<Self> {
        Self::launch(folder, settings, Vec::new()).await
    }

    async fn launch(
        folder: &Path,
        settings: Vec<String>,
        environment: Vec<(String, String)>,
    ) -> anyhow::Result<Self> {
        let home = Home::open(folder)
            .with_context(|| format!("cannot set up PostgreSQL in {}", folder.display()))?;
        if !folder.join("data").exists() {
            home.initialise().await?;
        }
        let password = fs::read_to_string(folder.join("password"))?;
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
        let mut postgres = Self { home, port, password, settings, environment, process: None };
        postgres.restart().await?;
        Ok(postgres)
    }

    /// The superuser's URL.
    pub fn url(&self) -> String {
        format!(
            "postgres://heli:{}@127.0.0.1:{}/postgres?sslmode=disable",
            self.password, self.port
        )
    }

    /// The address on which it listens.
    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.port).into()
    }

    /// The folder with `pg_dump` and the other programs.
    pub fn programs(&self) -> &Path {
        &self.home.programs
    }

    pub(crate) fn process(&self) -> Option<&Process> {
        self.process.as_ref()
    }

    /// The running server, if there is one. Dropping it stops the server.
    pub fn take_process(&mut self) -> Option<Process> {
        self.process.take()
    }

    /// Takes charge again of a process that was taken from it.
    pub fn put_back(&mut self, process: Process) {
        self.process = Some(process);
    }

    /// Stops the server if it runs, and starts it on the same port.
    pub async fn restart(&mut self) -> anyhow::Result<()> {
        self.process = None;
        let mut command = self.home.command("postgres")?;
        command.arg("-D").arg(self.home.as_seen_by_server("data"));
        command.args(["-h", "127.0.0.1", "-k", "", "-p", &self.port.to_string(), "-N", "300"]);
        command.args(self.settings.iter().flat_map(|setting| ["-c", setting]));
        let mut process = Process::spawn(command.envs(self.environment.clone()))?;

        let start = Instant::now();
        loop {
            match PgConnection::connect(&self.url()).await {
                Ok(connection) => break connection.close().await?,
                // Recovery from a crash takes as long as the log is.
                Err(sqlx::Error::Database(error))
                    if error.code().as_deref() == Some(STARTING_UP) =>
                {
                    sleep(POLL).await
                }
                Err(_) if process.is_running() && start.elapsed() < START_TIMEOUT => {
                    sleep(POLL).await
                }
                Err(_) => bail!("PostgreSQL did not start:\n{}", self.home.log()),
            }
        }
        self.process = Some(process);
        Ok(())
    }
}

struct Home {
    folder: PathBuf,
    programs: PathBuf,
    /// PostgreSQL refuses to run as root, so root runs it as this user.
    user: Option<User>,
}

impl Home {
    fn open(folder: &Path) -> anyhow::Result<Self> {
        let programs = find_programs()?;
        let user = if Uid::effective().is_root() {
            Some(
                User::from_name("postgres")?
                    .or(User::from_name("nobody")?)
                    .context("no user to run it as")?,
            )
        } else {
            None
        };
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let home = Self { folder: folder.canonicalize()?, programs, user };
        home.hand_over(folder)?;
        Ok(home)
    }

    /// Builds the data folder under another name, so that one cut short is never started.
    async fn initialise(&self) -> anyhow::Result<()> {
        let password = self.folder.join("password");
        let verifier = self.folder.join("verifier");
        let draft = self.folder.join("draft");
        let token = random_token();
        fs::write(&password, &token)?;
        fs::write(&verifier, scram::verifier(&token))?;
        self.hand_over(&password)?;
        self.hand_over(&verifier)?;
        if draft.exists() {
            fs::remove_dir_all(&draft)?;
        }
        let mut command = self.command("initdb")?;
        command.args([
            "--username=heli",
            "--auth=scram-sha-256",
            "--encoding=UTF8",
            "--no-locale",
            "--no-sync",
        ]);
        command.arg("--pwfile").arg(self.as_seen_by_server("verifier"));
        let mut initdb = Process::spawn(command.arg(self.as_seen_by_server("draft")))?;
        while initdb.is_running() {
            sleep(POLL).await;
        }
        // On failure, initdb removes what it made.
        ensure!(draft.join("PG_VERSION").exists(), "initdb failed:\n{}", self.log());
        Ok(fs::rename(draft, self.folder.join("data"))?)
    }

    fn command(&self, program: &str) -> io::Result<Command> {
        let log = File::options().create(true).append(true).open(self.folder.join("log"))?;
        let program = self.programs.join(program);
        let mut command = match &self.user {
            None => Process::command_after("exec >&2; ", program),
            // The user may be barred from a parent of the folder, as from /root. So it is handed
            // the folder already open, and names it by that descriptor.
            Some(user) => {
                let mut command = Process::command_after("exec 9>&1 >&2; ", program);
                command
                    .stdout(File::open(&self.folder)?)
                    .uid(user.uid.as_raw())
                    .gid(user.gid.as_raw());
                command
            }
        };
        command.stderr(log).current_dir("/").env("LC_ALL", "C");
        Ok(command)
    }

    fn as_seen_by_server(&self, file: &str) -> PathBuf {
        match self.user {
            Some(_) if cfg!(target_os = "linux") => Path::new("/proc/self/fd/9").join(file),
            _ => self.folder.join(file),
        }
    }

    fn hand_over(&self, path: &Path) -> io::Result<()> {
        self.user
            .as_ref()
            .map_or(Ok(()), |user| chown(path, Some(user.uid.as_raw()), Some(user.gid.as_raw())))
    }

    fn log(&self) -> String {
        crate::log_tail(&self.folder.join("log"))
    }
}

fn find_programs() -> anyhow::Result<PathBuf> {
    let on_path = env::var_os("PATH").map_or(Vec::new(), |path| env::split_paths(&path).collect());
    let mut installed: Vec<_> = (INSTALL_ROOTS.iter().flat_map(fs::read_dir).flatten().flatten())
        .map(|entry| entry.path().join("bin"))
        .collect();
    installed.sort_by(|a, b| b.cmp(a));
    // A folder on the PATH may hold links to only some of the programs.
    let real_folder =
        |folder: PathBuf| Some(folder.join("initdb").canonicalize().ok()?.parent()?.to_owned());
    on_path.into_iter().chain(installed).filter_map(real_folder).find(|folder| folder.join("postgres").is_file()).context(
        "PostgreSQL is not installed. Install it (`apt-get install postgresql`, `brew install postgresql`), \
         put its `initdb` on the PATH, or set DATABASE_URL to a server on which you can create databases",
    )
}
