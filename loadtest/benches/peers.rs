//! Heli beside Prio3, on one core. The two take turns, and each ratio is the median over turns,
//! so that a machine whose speed drifts affects both alike.

use std::time::Duration;

use comfy_table::{CellAlignment, Table, presets};
use heli_loadtest::{Cost, Heli, Scheme, prio3};

/// The aggregator's batch size.
const REPORTS: usize = 512;
const TURNS: usize = 9;

fn main() {
    let mut table = Table::new();
    table.load_style(presets::ASCII_MARKDOWN);
    table.set_header(["Flags", "Per report", "Heli", "Prio3", "Ratio", "Target"]);
    for (flags, servers_target, client_target, bytes_target) in
        [(1, "0.4", "", ""), (32, "1.25", "10", "1800 B"), (128, "", "", "")]
    {
        let turns = take_turns(flags);
        let time = |name: &str, target: &str, part: fn(&Cost) -> Duration| {
            let micros = |cost: &Cost| part(cost).as_secs_f64() * 1e6;
            [
                flags.to_string(),
                name.to_owned(),
                format!("{:.1} µs", median(turns.iter().map(|(heli, _)| micros(heli)))),
                format!("{:.1} µs", median(turns.iter().map(|(_, peer)| micros(peer)))),
                format!(
                    "{:.2}",
                    median(turns.iter().map(|(heli, peer)| micros(heli) / micros(peer)))
                ),
                target.to_owned(),
            ]
        };
        table.add_row(time("servers", servers_target, |cost| cost.servers));
        table.add_row(time("client", client_target, |cost| cost.client));
        let (heli, peer) = (turns[0].0.upload_bytes, turns[0].1.upload_bytes);
        let ratio = format!("{:.2}", heli as f64 / peer as f64);
        table.add_row([
            &flags.to_string(),
            "upload",
            &format!("{heli} B"),
            &format!("{peer} B"),
            &ratio,
            bytes_target,
        ]);
    }
    table
        .column_iter_mut()
        .skip(2)
        .for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    println!("{table}");
}

fn take_turns(flags: usize) -> Vec<(Cost, Cost)> {
    eprintln!("Measuring {flags} flags");
    let (heli, peer) = (Heli::new(flags), prio3(flags));
    let turn = |_| {
        let clients: Vec<Vec<bool>> =
            (0..REPORTS).map(|_| (0..flags).map(|_| rand::random()).collect()).collect();
        (heli.measure(&clients), peer.measure(&clients))
    };
    (0..TURNS).map(turn).collect()
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
