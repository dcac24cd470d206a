//! The totals of streams, with a row for each group of each window.

use heli_admin::{StreamResult, WindowResult};

use super::spreadsheet::as_text;
use super::{count, table};

pub(super) fn text(result: &StreamResult) -> String {
    let rows = result.windows.iter().flat_map(|window| {
        window.groups.iter().enumerate().map(move |(index, (name, group))| {
            let heading = [window_name(window), window.participants.map_or(String::new(), count)];
            let [title, participants] = if index == 0 { heading } else { Default::default() };
            let why = group.withheld.iter().flat_map(|why| why.escape_debug()).collect();
            [title, participants, name.clone(), group.sum.map_or("withheld".into(), count), why]
        })
    });
    table(["window", "participants", "group", "sum", ""], &[1, 3], rows)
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
    ])?;
    for WindowResult { window, last_window, starts_at, participants, groups } in &result.windows {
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
