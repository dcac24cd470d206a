//! The preview of a task with a `[stream]`.

use heli_task::{Consent, Definition, Span, StreamPlan, count, counted};

use crate::block::{Block, Table};

pub(super) fn describe(task: &Definition, plan: &StreamPlan) -> Vec<Block> {
    let columns = plan.columns().into_iter().map(|column| [column.name, column.allowed]);
    let pace = plan.tick.map_or("The app numbers the ticks".into(), |tick| {
        format!("A tick is {tick}, and a window {}", Span(tick.0 * plan.window))
    });
    let key_bytes = count(plan.function.key_len() as u64);
    let attributes =
        format!("A device gives these, hidden in a key of {key_bytes} B for each server:");
    let weighted = plan.max_weight.map_or("", |_| " A total counts each reading times its weight.");
    let (sent, trust) = if plan.function.has_proofs() {
        (
            "in calls of under 1 kB, each with a proof",
            "A stream whose readings are out of range is left out and named.",
        )
    } else {
        (
            "of 8 B each and a tag of 16 B",
            "Nothing proves that a reading is in range, so one dishonest device can spoil a total.",
        )
    };
    let readings = format!(
        "Then it sends readings from 0 to {}, {sent}.{weighted}\n\
         A window has {}. {pace}.\nThe task takes up to {}.\n\n{}\n{trust}",
        count(plan.max),
        counted(plan.window, "tick"),
        counted(plan.max_streams, "stream"),
        revealed(task, plan),
    );
    vec![attributes.into(), Table::new(["column", "values"], &[], columns).into(), readings.into()]
}

/// What a query reveals, and how often a window can be queried.
fn revealed(task: &Definition, plan: &StreamPlan) -> String {
    let minimum = counted(task.policy().min_participants.into(), "stream");
    let totals = match plan.noise(task.policy(), 1) {
        None => format!("each group's exact total if it has at least {minimum}."),
        Some(noise) => format!(
            "each group's noisy total if its noisy count is at least {minimum}.\n\
             95% of the time, one window's total is off by at most {}, and a count by at most {}.",
            count(noise.sum.margin(2) as u64),
            counted((noise.count.margin(2) as u64).div_ceil(plan.window), "device"),
        ),
    };
    let times = counted(plan.queries.into(), "total");
    let overlaps = match plan.consent {
        None => format!("A combination of attributes can be in {times} for each window."),
        Some(Consent::Equality) => format!("A purpose can be in {times} for each window."),
        Some(_) => format!(
            "A window has {times} for all purposes together, because a stream may allow several."
        ),
    };
    format!("A query reveals which devices have readings at which ticks, and {totals}\n{overlaps}")
}
