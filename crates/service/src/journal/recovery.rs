//! The `recover` command: makes up for the acts that the mark has and the database lacks.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, ensure};
use heli_api::Quotas;
use heli_crypto::Digest;
use rand::Rng;
use rand::rngs::OsRng;
use sqlx::PgConnection;

use super::act::{Act, Event, short_id};
use super::mark::{Entry, Mark};
use super::{Journal, store};
use crate::store::{barred, populations, roster, tokens};
use crate::{CLOCK_SKEW, Clock};

/// A recovery without a mark moves on to a range of slots of its own, as large as any quota.
const SLOT_RANGE: i64 = Quotas::MOST_REGISTRATIONS as i64;
const SLOT_RANGES: i64 = (1 << 32) / SLOT_RANGE;

#[derive(clap::Args)]
pub(crate) struct RecoverOptions {
    /// Only if the mark is lost: the database has every commit, as after a move. If that is not so,
    /// a round can be released twice
    #[arg(long, conflicts_with = "number")]
    nothing_lost: bool,
    /// Only if a decryptor's mark is lost: 1 the first time that this happens, 2 the second, and so
    /// on. A number that is used twice gives used slots to new clients
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i64).range(1..SLOT_RANGES))]
    number: Option<i64>,
}

/// What a restore has lost, for the service's own part of the recovery.
pub struct Loss {
    /// The rows of later journal entries than this are void.
    pub last_marked: i64,
    /// Each lost event, with the row of its population. An unlisted one is here for every population.
    pub events: Vec<(i32, Event)>,
    /// The time of the recovery.
    pub now: i64,
}

/// Repairs the shared tables, runs the service's `own_part`, and returns what the operator should know.
///
/// Running it twice does no harm.
pub(crate) async fn recover(
    journal: &Journal,
    clock: &Clock,
    options: &RecoverOptions,
    own_part: impl AsyncFnOnce(&mut PgConnection, &Loss) -> anyhow::Result<String>,
) -> anyhow::Result<String> {
    let mut transaction = journal.database.pool().begin().await?;
    store::keep_out_all_others(&mut transaction).await?;
    let (snapshot, old_mark) = journal.read_mark().await?;
    let mut mark = journal.new_mark();
    let old_head = old_mark.as_ref().map(Mark::head).unwrap_or_default();

    let mut lost = match old_mark {
        Some(_) if !store::among(&mut *transaction, &[old_head]).await?.is_empty() => {
            return Ok("The database is not behind its mark, so nothing was lost.".into());
        }
        Some(old_mark) => {
            ensure!(
                !options.nothing_lost,
                "the database is behind its mark, so commits were lost; run `recover` with no flag"
            );
            let (kept, lost) = split(&mut transaction, old_mark).await?;
            mark.entries = kept;
            lost
        }
        None => vec![all_that_was_done(&mut transaction, options).await?],
    };
    let report = if options.nothing_lost {
        "The database is taken to be complete. No slot is skipped and no round is barred.".into()
    } else {
        // With too early a time, rounds that were released would not be barred.
        ensure!(
            clock.is_confirmed(),
            "this machine's clock and the database's are over {CLOCK_SKEW} s apart; mend that first"
        );
        add_unmarked(&mut transaction, &mut lost).await?;
        let loss = repair_all(&mut transaction, &lost, clock.unix_seconds() as i64).await?;
        let own_report = own_part(&mut transaction, &loss).await?;
        store::remove_after(&mut transaction, loss.last_marked).await?;
        format!("{}\n{own_report}", describe(&loss))
    };

    // The lost acts join this history, so that restoring an earlier backup loses them again.
    for act in lost {
        let position = store::append(&mut transaction, &act, old_head.sequence).await?;
        mark.add(Entry { position, act });
    }
    transaction.commit().await?;
    ensure!(journal.write_mark(snapshot, &mark).await?, "the mark changed meanwhile; run it again");
    journal.compare().await?;
    Ok(report)
}

/// Splits a mark into the entries that the database has, and the acts that it has lost.
///
/// An entry that the database does not know to be marked counts as lost. It may be of another
/// history, which bound the same slots to others. No reply had depended on it.
async fn split(db: &mut PgConnection, mark: Mark) -> sqlx::Result<(Vec<Entry>, Vec<Act>)> {
    let last_marked = store::marked(&mut *db).await?.unwrap_or(0);
    let positions = Vec::from_iter(mark.entries.iter().map(|entry| entry.position));
    let known: HashSet<_> = store::among(db, &positions).await?.into_iter().collect();
    let is_kept =
        |entry: &Entry| entry.position.sequence <= last_marked && known.contains(&entry.position);
    let (kept, lost): (Vec<_>, Vec<_>) = mark.entries.into_iter().partition(is_kept);
    Ok((kept, lost.into_iter().map(|entry| entry.act).collect()))
}

/// Adds the acts that never reached the mark, and whose effects a recovery does not undo. Their
/// entries are removed, so without this no mark would have them.
async fn add_unmarked(db: &mut PgConnection, lost: &mut Vec<Act>) -> anyhow::Result<()> {
    let last_marked = store::marked(&mut *db).await?.unwrap_or(0);
    for Entry { act, .. } in store::entries_from(db, last_marked + 1).await? {
        let is_lasting = act.is_revocation()
            || matches!(act.event, Some(Event::Released(_) | Event::TaskStopped(_)));
        if is_lasting && !lost.contains(&act) {
            lost.push(act);
        }
    }
    Ok(())
}

/// With no mark, one act stands for all that the server may have done.
async fn all_that_was_done(db: &mut PgConnection, options: &RecoverOptions) -> anyhow::Result<Act> {
    let next_slot = match roster::next_assigned_slot(db).await? {
        Some(assigned) if !options.nothing_lost => {
            let number = options.number.context(
                "there is no mark to say which slots were given out; check --mark-file, \
                 or else pass --number, or --nothing-lost if the database has every commit",
            )?;
            ensure!(
                number * SLOT_RANGE > assigned,
                "this database has been through recovery number {}; use a higher one",
                assigned / SLOT_RANGE
            );
            number * SLOT_RANGE
        }
        _ => store::slot_bound(db).await?,
    };
    Ok(Act { population: 0, event: Some(Event::Unlisted(next_slot)) })
}

/// Makes up for each lost act in the shared tables.
async fn repair_all(db: &mut PgConnection, lost: &[Act], now: i64) -> anyhow::Result<Loss> {
    let last_marked = store::marked(&mut *db).await?.unwrap_or(0);
    let mut rows = HashMap::new();
    for population in populations::all(db).await? {
        rows.insert(short_id(Digest(population.digest)), population.id);
    }
    let mut events = Vec::new();
    for act in lost {
        let event = act.event.clone().context("the mark was written by a newer release")?;
        if let Event::Unlisted(_) = event {
            events.extend(rows.values().map(|row| (*row, event.clone())));
        } else {
            // A population that was created since the backup is gone, and its secrets with it.
            events.extend(rows.get(&act.population).map(|row| (*row, event)));
        }
    }
    for (population, event) in &events {
        repair(db, *population, event, now).await?;
    }
    Ok(Loss { last_marked, events, now })
}

/// Does to the shared tables what one lost event calls for.
async fn repair(
    db: &mut PgConnection,
    population: i32,
    event: &Event,
    now: i64,
) -> sqlx::Result<()> {
    match event {
        Event::Unlisted(_) => {
            change_epoch(db, population).await?;
            barred::bar_until(db, population, now).await
        }
        Event::SlotsBound(_) => change_epoch(db, population).await,
        Event::Released(released) => {
            barred::bar_round(db, &released.round, released.counted_task.as_deref()).await
        }
        Event::Queried(queried) => {
            barred::bar_windows(db, &queried.task, [queried.first_window, queried.last_window])
                .await
        }
        Event::ClientRevoked(identity) => roster::revoke(db, population, identity).await.map(drop),
        Event::TokenEnded(token) => tokens::end(db, &token.hash, token.expires_at).await,
        // Only a decryptor has these, so its own part makes up for them.
        Event::Countersigned(_) | Event::TaskStopped(_) => Ok(()),
    }
}

/// Has new bindings take their shares from a new secret, so that a forgotten slot's share is never
/// given out again. The first decryptor, which picks the slots, skips the forgotten ones instead.
async fn change_epoch(db: &mut PgConnection, population: i32) -> sqlx::Result<()> {
    // Random, because no backup can know which epochs were used after it.
    let epoch = OsRng.gen_range(1..=i64::MAX);
    roster::set_epoch(db, population, epoch).await
}

fn describe(loss: &Loss) -> String {
    let count = |is_counted: fn(&Event) -> bool| {
        loss.events.iter().filter(|(_, event)| is_counted(event)).count()
    };
    let populations: HashSet<_> = loss.events.iter().map(|(population, _)| population).collect();
    let mut report = format!(
        "Populations recovered: {}.\nRounds barred: {}. Queries barred: {}. Revocations made again: {}.",
        populations.len(),
        count(|event| matches!(event, Event::Released(_))),
        count(|event| matches!(event, Event::Queried(_))),
        count(|event| matches!(event, Event::ClientRevoked(_) | Event::TokenEnded(_))),
    );
    if count(|event| matches!(event, Event::Unlisted(_))) > 0 {
        report += "\nNo mark lists all that was lost. So every round that could have been released until now \
            is barred, as is every manual task without a later not_before.\n\
            Tokens and clients that were revoked since the backup may work again: revoke them once more.\n\
            A stream task that has stopped since then may also work again.";
    }
    report
}
