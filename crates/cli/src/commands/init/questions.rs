//! What `heli init` asks a person at a terminal, in place of flags.

use std::io::{self, IsTerminal};

use anyhow::ensure;

use crate::connection::Connection;

pub(super) fn is_interactive() -> bool {
    io::stdin().is_terminal()
}

/// The answer to a question, unless it is empty or no one is there to give one.
pub(super) fn ask(question: &str) -> anyhow::Result<Option<String>> {
    if !is_interactive() {
        return Ok(None);
    }
    eprint!("{question} ");
    let mut line = String::new();
    ensure!(io::stdin().read_line(&mut line)? > 0, "there was no answer");
    Ok(Some(line.trim().to_owned()).filter(|answer| !answer.is_empty()))
}

pub(super) fn ask_for_connection(connection: &mut Connection) -> anyhow::Result<()> {
    connection.url = ask("At what URL do devices reach your aggregator?")?;
    connection.admin_url = ask("At what URL is its administration? [the same]")?;
    connection.token_file = ask("Which file has its operator's token?")?.map(Into::into);
    connection.tls_roots =
        ask("Which file has the authority of its certificate? [a public one]")?.map(Into::into);
    Ok(())
}

/// Stops unless the person agrees. A script has agreed by its flags.
pub(super) fn confirm(question: &str) -> anyhow::Result<()> {
    let answer = ask(&format!("{question} [Y/n]"))?.unwrap_or_default().to_lowercase();
    ensure!(
        ["", "y", "yes"].contains(&answer.as_str()),
        "nothing was changed; `heli init --help` lists the terms' flags"
    );
    Ok(())
}
