//! Two organisations, each with its own folder and config, that follow the start pages.

use std::fs;
use std::process::Command;

use crate::{Desk, Dev, stdout};

/// Runs a command in one party's folder, with no config but the one that is there.
fn at(desk: &Desk, party: &str, arguments: &str) -> Command {
    let folder = desk.path().join(party);
    fs::create_dir_all(&folder).unwrap();
    let mut command = desk.heli(arguments);
    command.current_dir(folder).env_remove("HELI_CONFIG");
    command
}

#[track_caller]
fn succeeds(desk: &Desk, party: &str, arguments: &str) -> String {
    stdout(at(desk, party, arguments).output().unwrap())
}

#[track_caller]
fn fails(desk: &Desk, party: &str, arguments: &str, message: &str) {
    let output = at(desk, party, arguments).output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && stderr.contains(message), "{arguments}: {stderr}");
}

/// The flags with which a server's own operator reaches it.
fn connection(desk: &Desk, server: &str) -> String {
    let profile = heli_admin::Profile::load(&desk.path().join("cluster/heli.toml")).unwrap();
    let url = &profile.server(server.parse().unwrap()).unwrap().url;
    format!(
        "--url {url} --tls-roots ../cluster/roots.crt --token-file ../cluster/{server}.operator-token"
    )
}

/// The operator's two commands, and the one message.
fn invite(desk: &Desk, terms: &str) {
    succeeds(
        desk,
        "operator",
        format!("terms publish {} {terms}", connection(desk, "decryptor")).trim_end(),
    );
    desk.write("invitation.txt", &succeeds(desk, "operator", "invitation create Shop"));
}

#[test]
fn four_commands_take_an_owner_from_an_invitation_to_a_result() {
    let desk = Desk::new();
    let _dev = Dev::start(&desk);
    invite(&desk, "");
    let init = format!(
        "init ../invitation.txt --population shop {} --rehearse",
        connection(&desk, "aggregator")
    );
    let printed = succeeds(&desk, "owner", &init);
    let next = Vec::from_iter(printed.lines().filter_map(|line| line.strip_prefix("  heli ")));
    assert_eq!(next.len(), 3, "{printed}");
    let result =
        Vec::from_iter(next.iter().map(|command| succeeds(&desk, "owner", command))).remove(2);
    assert!(result.contains("400 participants") && result.contains("startup_ms"), "{result}");

    let checks = succeeds(&desk, "owner", "doctor --client-config client-config.json");
    assert!(
        checks.lines().all(|line| line.starts_with("ok"))
            && checks.contains("link to the decryptor"),
        "{checks}"
    );
    assert!(succeeds(&desk, "operator", "doctor").contains("decryptor's high-water mark"));
    assert!(succeeds(&desk, "owner", "changes").contains("closed round"));
    assert!(succeeds(&desk, "operator", "changes").contains("invited Shop"));

    // Again, it changes nothing, and the config is enough to find the aggregator.
    let files = || fs::read_dir(desk.path().join("owner")).unwrap().count();
    let before = files();
    succeeds(&desk, "owner", &init);
    succeeds(&desk, "owner", "init ../invitation.txt");
    assert_eq!(files(), before);
    succeeds(&desk, "owner", "init ../invitation.txt --allow-origin https://shop.example.org");
    assert!(succeeds(&desk, "owner", "population list").contains("https://shop.example.org"));
    // With another config in the environment, the commands that it prints name their own.
    let elsewhere = at(&desk, "owner", &init).env("HELI_CONFIG", "../cluster/heli.toml").output();
    assert!(stdout(elsewhere.unwrap()).contains("heli result rehearsal --config heli.toml"));
    fails(&desk, "owner", "init ../invitation.txt --population second", "--dir");
    fails(
        &desk,
        "owner",
        "init ../invitation.txt --population second --dir second",
        "INVALID_INVITATION",
    );
}

#[test]
fn the_defaults_follow_stricter_terms_and_a_looser_flag_waits_for_the_operator() {
    let desk = Desk::new();
    let _dev = Dev::start(&desk);
    invite(&desk, "--min-participants 250 --max-epsilon 0.5 --budget-epsilon 1");
    let init = format!("init ../invitation.txt {} --population", connection(&desk, "aggregator"));
    // A task that the population would refuse does not spend the invitation.
    fails(&desk, "strict", &format!("{init} strict --task ../task.toml"), "floor");
    fails(&desk, "strict", &format!("{init} strict --max-task-wires 5"), "needs --max-task-wires");
    succeeds(&desk, "strict", &format!("{init} strict"));
    assert!(succeeds(&desk, "strict", "task show health").contains("min_participants = 250"));

    invite(&desk, "");
    let loose = format!("{init} loose --max-epsilon 2 --note please");
    fails(&desk, "loose", &loose, "waits for the decryptor's operator");
    let listed = succeeds(&desk, "operator", "application list");
    assert!(
        listed.contains("please") && listed.contains("! ") && listed.contains("epsilon"),
        "{listed}"
    );
    let id = listed.split([' ', ',']).nth(1).unwrap();
    succeeds(&desk, "operator", &format!("application approve {id}"));
    succeeds(&desk, "loose", &loose);
    succeeds(&desk, "loose", "doctor");
}

#[test]
fn each_shell_gets_completions() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        let script = Desk::new().succeeds(&format!("completions {shell}"));
        assert!(script.contains("doctor") && script.contains("rehearse"), "{shell}");
    }
}
