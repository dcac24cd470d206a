//! The totals of streams, with a row for each group of each window.

use heli_admin::{StreamResult, SumNoise, WindowResult};

use super::spreadsheet::as_text;
use super::{count, counted, table};

pub(super) fn text(result: &StreamResult) -> String {
    let rows = result.windows.iter().flat_map(|window| {
        window.groups.iter().enumerate().map(move |(index, (name, group))| {
            let heading = [window_name(window), window.participants.map_or(String::new(), count)];
            let [title, participants] = if index == 0 { heading } else { Default::default() };
            let why = group.withheld.iter().flat_map(|why| why.escape_debug()).collect();
            let remark = group.noise.map_or(
                why,
                |SumNoise { interval: [low, high], count: devices, .. }| {
                    format!(
                        "95% interval {} to {}, from about {}",
                        count(low),
                        count(high),
                        counted(devices, "device")
                    )
                },
            );
            [title, participants, name.clone(), group.sum.map_or("withheld".into(), count), remark]
        })
    });
    let incomplete = result.windows.iter().filter(|window| !window.left_out.is_empty());
    let notes = incomplete.map(|window| {
        let faults = window.faulty_slots.iter().map(|(cause, slots)| {
            let slots = Vec::from_iter(slots.iter().map(u32::to_string));
            format!("\n  Slots with {cause} readings: {}", slots.join(", "))
        });
        let faults = String::from_iter(faults);
        format!(
            "\nReadings left out of window {}: {}{faults}",
            window_name(window),
            window.left_out_in_words()
        )
    });
    table(["window", "participants", "group", "sum", ""], &[1, 3], rows) + &String::from_iter(notes)
}

pub(super) fn csv(result: &StreamResult) -> anyhow::Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record([
        "task",
        "window",
        "last_window",
        "starts_at",
        "participants",
        "group",
        "sum",
        "withheld",
        "left_out",
        "noise_stddev",
        "low",
        "high",
    ])?;
    for part in &result.windows {
        let WindowResult { window, last_window, starts_at, participants, groups, .. } = part;
        for (name, group) in groups {
            let withheld = group.withheld.as_deref().map(as_text);
            writer.serialize((
                &result.task,
                window,
                last_window,
                starts_at,
                participants,
                as_text(name),
                group.sum,
                withheld,
                part.left_out_in_words(),
                group.noise.map(|noise| noise.noise_stddev),
                group.noise.map(|noise| noise.interval[0]),
                group.noise.map(|noise| noise.interval[1]),
            ))?;
        }
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

fn window_name(WindowResult { window, last_window, starts_at, .. }: &WindowResult) -> String {
    let name = if window == last_window {
        window.to_string()
    } else {
        format!("{window} to {last_window}")
    };
    starts_at.map_or(name.clone(), |start| format!("{name}, from {start}"))
}
