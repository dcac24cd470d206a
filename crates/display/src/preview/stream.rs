//! The preview of a task with a `[stream]`.

use heli_task::{Consent, Definition, Span, StreamPlan, count, counted};

use crate::block::{Block, Table};

pub(super) fn describe(task: &Definition, plan: &StreamPlan) -> Vec<Block> {
    let columns = plan.columns().into_iter().map(|column| [column.name, column.allowed]);
    let pace = plan.tick.map_or("The app numbers the ticks".into(), |tick| {
        format!("A tick is {tick}, and a window {}", Span(tick.0 * plan.window))
    });
    let once = match plan.consent {
        None => "A combination of attributes can be in one total for each window.",
        Some(Consent::Equality) => "A purpose can be in one total for each window.",
        Some(_) => {
            "A window can be queried for only one purpose, because a stream may allow several."
        }
    };
    let key_bytes = count(plan.function.key_len() as u64);
    let attributes =
        format!("A device gives these once, hidden in a key of {key_bytes} B for each server:");
    let weighted = plan.max_weight.map_or("", |_| " A total counts each reading times its weight.");
    let readings = format!(
        "Then it sends readings from 0 to {}, of 8 B each and a tag of 16 B.{weighted}\n\
         A window has {}. {pace}.\nThe task takes up to {}.\n\n\
         A query reveals which devices have readings at which ticks, and each group's exact total if it has at least {}.\n{once}\n\
         Nothing proves that a reading is in range, so one dishonest device can spoil a total.",
        count(plan.max),
        counted(plan.window, "tick"),
        counted(plan.max_streams, "stream"),
        counted(task.policy().min_participants.into(), "stream"),
    );
    vec![attributes.into(), Table::new(["column", "values"], &[], columns).into(), readings.into()]
}
