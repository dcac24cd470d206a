//! Heli beside Prio3, on one core. The two take turns, and each ratio is the median over turns,
//! so that a machine whose speed drifts affects both alike.

use std::process::ExitCode;

use comfy_table::{CellAlignment, Table, presets};
use heli_loadtest::{Cost, Heli, Scheme, prio3};

/// The aggregator's batch size.
const REPORTS: usize = 512;
const TURNS: usize = 9;

const MEASURES: [Measure; 3] = [
    Measure { name: "servers", unit: "µs", of: |cost| cost.servers.as_secs_f64() * 1e6 },
    Measure { name: "client", unit: "µs", of: |cost| cost.client.as_secs_f64() * 1e6 },
    Measure { name: "upload", unit: "B", of: |cost| cost.upload_bytes as f64 },
];

/// For each number of flags, in the order of the measures.
const TARGETS: [(usize, [Option<Target>; 3]); 3] = [
    (1, [Some(Target::Ratio(0.4)), None, None]),
    (32, [Some(Target::Ratio(1.25)), Some(Target::Ratio(10.0)), Some(Target::Absolute(1800.0))]),
    (128, [None, None, None]),
];

struct Measure {
    name: &'static str,
    unit: &'static str,
    of: fn(&Cost) -> f64,
}

enum Target {
    Ratio(f64),
    Absolute(f64),
}

fn main() -> ExitCode {
    let mut table = Table::new();
    table.load_style(presets::ASCII_MARKDOWN);
    table.set_header(["Flags", "Per report", "Heli", "Prio3", "Ratio", "Target"]);
    let mut missed = false;
    for (flags, targets) in TARGETS {
        let turns = take_turns(flags);
        for (Measure { name, unit, of }, target) in MEASURES.into_iter().zip(targets) {
            let heli = median(turns.iter().map(|(heli, _)| of(heli)));
            let peer = median(turns.iter().map(|(_, peer)| of(peer)));
            let ratio = median(turns.iter().map(|(heli, peer)| of(heli) / of(peer)));
            let (target, is_met) = match target {
                None => (String::new(), true),
                Some(Target::Ratio(most)) => (most.to_string(), ratio <= most),
                Some(Target::Absolute(most)) => (format!("{most} {unit}"), heli <= most),
            };
            missed |= !is_met;
            let target = if is_met { target } else { format!("missed {target}") };
            table.add_row([
                &flags.to_string(),
                name,
                &format!("{heli:.0} {unit}"),
                &format!("{peer:.0} {unit}"),
                &format!("{ratio:.2}"),
                &target,
            ]);
        }
    }
    table
        .column_iter_mut()
        .skip(2)
        .for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    println!("{table}");
    ExitCode::from(u8::from(missed))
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
