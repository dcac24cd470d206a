//! `heli`: run, administer and query private aggregation.
#![cfg_attr(not(unix), allow(dead_code, reason = "some helpers serve only `demo` and `dev`"))]

mod commands;
mod connection;
mod files;
mod fleet;
mod output;
mod settings;

use std::io;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

use crate::commands::{
    application, audit, changes, codegen, collector, commit, compare, credential, doctor, init,
    invitation, population, published_terms, query, result, round, submit, task, token,
};
#[cfg(unix)]
use crate::commands::{bootstrap, demo, dev, serve};
use crate::settings::Settings;

/// Statistics over many devices, while no one learns a device's own data
#[derive(Parser)]
#[command(name = "heli", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Subcommand)]
enum Command {
    /// Run one whole round on a throwaway cluster
    #[cfg(unix)]
    Demo(demo::Demo),
    /// Run a lasting local cluster, and write the config for the other commands
    #[cfg(unix)]
    Dev(dev::Dev),
    /// Turn a decryptor's invitation into a population, a first task and a client config
    Init(Box<init::Init>),
    /// Check the servers, the tokens and the link between them, and give the remedy for each fault
    Doctor(doctor::Doctor),
    /// Manage populations: rosters of clients, and the issuer that admits them
    #[command(subcommand)]
    Population(population::Command),
    /// Check and manage tasks
    #[command(subcommand)]
    Task(task::Command),
    /// Commit each row of a file to a task's records, before any is submitted
    Commit(commit::Commit),
    /// Submit each row of a file as one real client, for trials and imports
    Submit(submit::Submit),
    /// Inspect and close a task's rounds
    #[command(subcommand)]
    Round(round::Command),
    /// Show a round's result, a task's results over time, or their total
    Result(result::Show),
    /// Compare two groups of an experiment, or two periods
    Compare(compare::Compare),
    /// Total the readings of a task's streams. A reading can be in only one total, ever
    Query(query::Query),
    /// Export and verify the transcripts of audited rounds
    #[command(subcommand)]
    Audit(audit::Command),
    /// Manage the key of a collector, who alone can read a task's results
    #[command(subcommand)]
    Collector(collector::Command),
    /// Manage a population's tokens, as a server's operator
    #[command(subcommand)]
    Token(token::Command),
    /// List what was changed at a server, and by whom
    Changes(changes::List),
    /// Publish what a decryptor accepts without being asked
    #[command(subcommand)]
    Terms(published_terms::Command),
    /// Invite apps' owners to a decryptor
    #[command(subcommand)]
    Invitation(invitation::Command),
    /// Decide on the populations that ask a decryptor for more than its terms
    #[command(subcommand)]
    Application(application::Command),
    /// Print a client's credential from the trial issuer
    Credential(credential::Credential),
    /// Write a typed recorder for an app, from its client config
    Codegen(codegen::Codegen),
    /// Print the script that completes commands in a shell
    Completions {
        /// The shell
        shell: Shell,
    },
    /// Run a service, as `demo` and `dev` do
    #[command(subcommand, hide = true)]
    #[cfg(unix)]
    Serve(serve::Command),
    /// Set up the cluster of deploy/compose, from inside it
    #[command(subcommand, hide = true)]
    #[cfg(unix)]
    Bootstrap(bootstrap::Command),
}

#[tokio::main]
async fn main() -> ExitCode {
    let Arguments { command, settings } = Arguments::parse();
    let outcome = match command {
        #[cfg(unix)]
        Command::Demo(command) => command.run(&settings).await,
        Command::Commit(command) => command.run(&settings).await,
        Command::Audit(command) => command.run(&settings).await,
        Command::Collector(command) => command.run(&settings),
        #[cfg(unix)]
        Command::Dev(command) => command.run().await,
        Command::Population(command) => command.run(&settings).await,
        Command::Task(command) => command.run(&settings).await,
        Command::Submit(command) => command.run(&settings).await,
        Command::Round(command) => command.run(&settings).await,
        Command::Result(command) => command.run(&settings).await,
        Command::Compare(command) => command.run(&settings).await,
        Command::Query(command) => command.run(&settings).await,
        Command::Token(command) => command.run(&settings).await,
        Command::Init(command) => command.run(&settings).await,
        Command::Doctor(command) => command.run(&settings).await,
        Command::Changes(command) => command.run(&settings).await,
        Command::Terms(command) => command.run(&settings).await,
        Command::Invitation(command) => command.run(&settings).await,
        Command::Application(command) => command.run(&settings).await,
        Command::Completions { shell } => print_completions(shell),
        Command::Credential(command) => command.run(&settings),
        Command::Codegen(command) => command.run(),
        #[cfg(unix)]
        Command::Serve(command) => command.run().await,
        #[cfg(unix)]
        Command::Bootstrap(command) => command.run().await,
    };
    match outcome {
        Err(error) if !is_closed_pipe(&error) => {
            for line in format!("error: {error:#}").lines() {
                eprintln!("{}", shortened(line));
            }
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

fn print_completions(shell: Shell) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "heli", &mut script);
    output::print(String::from_utf8(script)?.trim_end())
}

/// A parser's error quotes the line that it is in, which can be as long as the file.
fn shortened(line: &str) -> String {
    const KEPT_AT_EACH_END: usize = 400;
    if line.len() <= 2 * KEPT_AT_EACH_END {
        return line.to_owned();
    }
    let head = &line[..line.floor_char_boundary(KEPT_AT_EACH_END)];
    let tail = &line[line.ceil_char_boundary(line.len() - KEPT_AT_EACH_END)..];
    format!("{head} [...] {tail}")
}

/// As after `heli result | head -1`.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
