//! The ledger, which every opening passes on every server that takes part in it.
//!
//! An opening is a server giving out or using its part of a key, so that a total can be read: the
//! release of a round, or the answer to a query of streams. A cohort's members open their own sum,
//! so no server has a part to record.
//!
//! The ledger does three things for each opening. It lets one of a population's openings be decided
//! at a time. It refuses one that a restored database may have forgotten. And its commit returns
//! only once the high-water mark has the opening, so that no later restore can hide it.

use std::ops::{Deref, DerefMut};

use crate::bars::check_not_barred;
use heli_api::{Reason, Refusal};
use heli_crypto::Digest;
use heli_task::{Name, StreamPlan, Task, Window};
use sqlx::PgConnection;

use crate::bars::released_before_restore;
use crate::journal::{Event, Journaled, Queried, Released, round_key};
use crate::store::barred;
use crate::{Error, Node, Population};

/// What a server is about to help open.
#[derive(Clone, Copy)]
pub enum Opening<'a> {
    /// The sum of a task's round.
    Round(&'a Task, &'a Name),
    /// Sums of a task's streams, from a first window to a last.
    Windows(&'a Task, [i64; 2]),
}

impl Opening<'_> {
    /// Refuses an opening that the high-water mark had, and that a restore took out of the database.
    pub async fn check_not_lost(self, db: &mut PgConnection) -> Result<(), Error> {
        match self {
            Self::Round(task, round) => {
                if barred::has_round(db, &round_key(task.digest(), round)).await? {
                    return Err(released_before_restore().into());
                }
            }
            Self::Windows(task, windows) => {
                if barred::has_window(db, task.digest(), windows).await? {
                    let message = "some of these windows were queried before the server was restored; other windows are not affected";
                    return Err(Refusal::new(Reason::RoundBarred, message).into());
                }
            }
        }
        Ok(())
    }

    /// The times of the round, or of the first of the windows.
    fn earliest_window(self) -> Result<Window, Refusal> {
        match self {
            Self::Round(task, round) => {
                let window = task.definition().schedule().window(round);
                window.map_err(|error| Refusal::invalid(error.to_string()))
            }
            Self::Windows(task, [first, _]) => {
                Ok(task.definition().plan::<StreamPlan>()?.times(first as u64))
            }
        }
    }

    fn event(self) -> Event {
        match self {
            Self::Round(task, round) => Event::Released(Released {
                round: round_key(task.digest(), round),
                is_exact: task.definition().policy().epsilon.is_none(),
                counted_task: task.definition().policy().rounds.map(|_| task.digest().0.into()),
            }),
            Self::Windows(task, [first_window, last_window]) => {
                Event::Queried(Queried { task: task.digest().0.into(), first_window, last_window })
            }
        }
    }
}

/// One population's ledger, locked. It dereferences to the transaction that holds the lock.
pub struct Ledger<'a> {
    transaction: Journaled<'a>,
    population: &'a Population,
}

impl<'a> Ledger<'a> {
    /// Begins a transaction, and waits until no other holds the population's ledger.
    ///
    /// The lock makes quotas exact, and keeps one replica from refusing what another is about to grant.
    pub async fn lock(node: &'a Node, population: &'a Population) -> Result<Self, Error> {
        Self::lock_within(node.journal.begin().await?, population).await
    }

    /// Takes the lock in a transaction that has begun, for a caller that must wait for other locks first.
    pub async fn lock_within(
        mut transaction: Journaled<'a>,
        population: &'a Population,
    ) -> Result<Self, Error> {
        barred::lock_ledger(&mut transaction, population.row).await?;
        Ok(Self { transaction, population })
    }

    /// Records a new opening. Every population's openings wait from here to the commit, so do slow work first.
    pub async fn spend(&mut self, opening: Opening<'_>) -> Result<Permit, Error> {
        opening.check_not_lost(&mut self.transaction).await?;
        // A recovery that had no mark cannot name what was lost, so it bars all that had ended.
        let barred_at = barred::barred_at(&mut self.transaction, self.population.row).await?;
        check_not_barred(&opening.earliest_window()?, barred_at)?;
        let journal_entry = self.transaction.record(self.population, opening.event()).await?;
        Ok(Permit { journal_entry })
    }

    /// Records that a task has stopped for good, so that a restore gives its cheater no further try.
    pub async fn note_stopped(&mut self, task: Digest) -> sqlx::Result<()> {
        let event = Event::TaskStopped(task.0.into());
        self.transaction.record(self.population, event).await.map(drop)
    }

    /// Commits, and waits for the high-water mark. Only then may an answer leave the server.
    pub async fn commit(self) -> Result<(), Error> {
        self.transaction.commit().await
    }
}

impl Deref for Ledger<'_> {
    type Target = PgConnection;

    fn deref(&self) -> &PgConnection {
        &self.transaction
    }
}

impl DerefMut for Ledger<'_> {
    fn deref_mut(&mut self) -> &mut PgConnection {
        &mut self.transaction
    }
}

/// Proof that an opening has passed the ledger. Storing a decryptor's release or a queried group needs one.
pub struct Permit {
    journal_entry: i64,
}

impl Permit {
    /// The opening's number in the journal. A recovery removes the rows of entries that it voids.
    pub fn journal_entry(&self) -> i64 {
        self.journal_entry
    }
}
