//! The `heli` binary, as a user runs it.

mod audit;
mod check;
mod demo;
mod dev;
mod guide;
mod limits;
mod no_login;
mod page;
mod privacy;
mod proxies;
mod results;
mod roll_ups;
mod self_service;
mod streams;
mod tables;
mod upgrade;

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

const TASK: &str = "name = 'poll'\nschedule = 'manual'\nmax_clients = 100\n\
    privacy = { min_participants = 3, max_dropout = 0.5, exact = true }\n\
    metrics = [{ name = 'yes', type = 'count' }, { name = 'age', type = 'number', min = 18, max = 99 }]";
const ROWS: &str = "yes,age\n1,20\n0,30\n1,40\n1,50\n";

/// A folder to work in, with `task.toml` and `rows.csv`. Temporary files go to its `tmp`.
struct Desk(TempDir);

impl Desk {
    fn new() -> Self {
        let desk = Self(TempDir::new().unwrap());
        fs::create_dir(desk.path().join("tmp")).unwrap();
        desk.write("task.toml", TASK);
        desk.write("rows.csv", ROWS);
        desk
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn write(&self, file: &str, text: &str) {
        fs::write(self.path().join(file), text).unwrap();
    }

    fn heli(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_heli"));
        command.args(arguments.split(' ')).current_dir(self.path());
        command.env("TMPDIR", self.path().join("tmp")).env("HELI_CONFIG", "cluster/heli.toml");
        command.env_remove("DATABASE_URL").env_remove("HELI_POPULATION");
        command
    }

    #[track_caller]
    fn succeeds(&self, arguments: &str) -> String {
        stdout(self.heli(arguments).output().unwrap())
    }

    /// Creates `task.toml`, and runs a round of `poll` for each file of rows.
    fn publish(&self, rounds: &[&str]) {
        self.succeeds("task create task.toml");
        for rows in rounds {
            self.write("rows.csv", rows);
            self.succeeds("submit poll --input rows.csv");
            self.succeeds("round close poll");
        }
    }

    #[track_caller]
    fn json(&self, arguments: &str) -> serde_json::Value {
        serde_json::from_str(&self.succeeds(arguments)).unwrap()
    }

    #[track_caller]
    fn fails(&self, arguments: &str, message: &str) {
        let output = self.heli(arguments).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && stderr.contains(message), "{arguments}: {stderr}");
    }

    /// How many processes that were started from this desk still run.
    #[cfg(target_os = "linux")]
    fn running(&self) -> usize {
        let marker = format!("TMPDIR={}", self.path().display());
        let environments = fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .flat_map(|process| fs::read(process.path().join("environ")));
        environments
            .filter(|environment| String::from_utf8_lossy(environment).contains(&marker))
            .count()
    }
}

/// `heli dev`, in a desk's folder `cluster`.
struct Dev(Child);

impl Dev {
    fn start(desk: &Desk) -> Self {
        Self::start_with(desk, "")
    }

    fn start_with(desk: &Desk, flags: &str) -> Self {
        let mut dev = Self(
            desk.heli(format!("dev --dir cluster {flags}").trim_end())
                .env("HELI_LOG", "trace")
                .stdout(Stdio::piped())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        );
        let line = BufReader::new(dev.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        assert!(
            line.starts_with("export HELI_CONFIG=") && line.contains("cluster/heli.toml"),
            "{line}"
        );
        dev
    }
}

impl Drop for Dev {
    fn drop(&mut self) {
        signal(&self.0, Signal::SIGINT);
        self.0.wait().unwrap();
    }
}

#[track_caller]
fn stdout(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn signal(child: &Child, signal: Signal) {
    kill(Pid::from_raw(child.id() as i32), signal).unwrap();
}

#[cfg(target_os = "linux")]
fn wait_until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(90), "it never happened");
        std::thread::sleep(Duration::from_millis(20));
    }
}
