//! The decryptor's own part of `recover`.

use heli_service::journal::{Event, Loss};
use sqlx::PgConnection;

use crate::store::recovery::{
    disown_unmarked_slots, note_lost_exact_round, remove_unmarked_releases, skip_slots,
};
use crate::store::{checkpoints, gate_offers, stopped_tasks};

/// Returns what the operator should know.
pub(crate) async fn make_up_for(db: &mut PgConnection, loss: &Loss) -> sqlx::Result<String> {
    remove_unmarked_releases(db, loss.last_marked).await?;
    disown_unmarked_slots(db, loss.last_marked).await?;
    // An offer is for one use, and the backup may not know that it has had that.
    gate_offers::use_up_all(db).await?;
    let mut skipped = 0;
    let mut stopped = 0;
    for (population, event) in &loss.events {
        match event {
            Event::Unlisted(next_slot) | Event::SlotsBound(next_slot) => {
                skipped += skip_slots(db, *population, *next_slot).await?;
            }
            Event::Released(released) if released.is_exact => {
                note_lost_exact_round(db, *population, loss.now).await?;
            }
            // Even a larger one in the database gives way, since it may be of a fork.
            Event::Countersigned(checkpoint) => {
                checkpoints::set(db, *population, checkpoint.size, &checkpoint.root).await?;
            }
            Event::TaskStopped(task) => {
                stopped_tasks::insert(db, task, stopped_tasks::CHEATED).await?;
                stopped += 1;
            }
            _ => {}
        }
    }
    Ok(format!(
        "Slots passed over, which may belong to clients who registered since the backup: {skipped}.\n\
         Stream tasks stopped again: {stopped}."
    ))
}
