//! Limits how many totals a reading is in.
//!
//! It is in one exact total at most, so that no two can be compared. The noise of a task with an `epsilon`
//! is sized for its number of `queries`, which is each window's budget.

use std::collections::HashMap;

use heli_api::{Reason, Refusal};
use heli_task::counted;
use sqlx::PgConnection;

use super::query::Query;
use super::store::{self, QueriedGroup};
use crate::{Error, Ledger};

impl Query {
    /// Finds each group's record, if it was asked for before over the same windows and `readings`.
    ///
    /// It refuses a new group with a cell that is already in as many as one of its windows allows.
    pub async fn earlier_groups(
        &self,
        db: &mut PgConnection,
        readings: &[u8],
    ) -> Result<Vec<Option<QueriedGroup>>, Error> {
        let index_of: HashMap<_, _> = self.stored_cells().zip(0..).collect();
        let mut repeats = Vec::from_iter(self.groups.cells().iter().map(|_| None));
        let mut others = Vec::new();
        for earlier in store::queried_groups(db, self.task.digest(), self.bounds()).await? {
            let is_same_query = [earlier.first_window, earlier.last_window] == self.bounds()
                && earlier.readings == readings;
            match index_of.get(&earlier.cells).filter(|_| is_same_query) {
                Some(&index) => repeats[index] = Some(earlier),
                None => others.push(earlier),
            }
        }
        // A query's own groups have no cell in common, so those that are repeats take nothing from the rest.
        let new = index_of.iter().filter(|(_, index)| repeats[**index].is_none());
        self.check_room(new.flat_map(|(cells, _)| self.charged(cells)).copied(), &others)?;
        Ok(repeats)
    }

    /// The cells whose budgets a group uses. Where a stream can be in any group, all share one budget.
    fn charged<'a>(&self, cells: &'a [i32]) -> &'a [i32] {
        if self.plan.function.has_overlaps() { &[0] } else { cells }
    }

    /// Refuses if `earlier` groups have used up one of `cells` in any of the query's windows.
    fn check_room(
        &self,
        cells: impl Iterator<Item = i32>,
        earlier: &[QueriedGroup],
    ) -> Result<(), Refusal> {
        let mut uses = HashMap::<_, u32>::from_iter(cells.map(|cell| (cell, 0)));
        // Goes through the windows in order. At each, the groups that have ended come off first.
        let starts = earlier.iter().map(|group| (group.first_window, true, group));
        let ends = earlier.iter().map(|group| (group.last_window + 1, false, group));
        let mut changes = Vec::from_iter(starts.chain(ends));
        changes.sort_by_key(|(window, is_start, _)| (*window, *is_start));
        for (_, is_start, group) in changes {
            for cell in self.charged(&group.cells) {
                let Some(uses) = uses.get_mut(cell) else { continue };
                *uses = if is_start { *uses + 1 } else { *uses - 1 };
                if *uses == self.plan.queries {
                    return Err(self.used_up(group));
                }
            }
        }
        Ok(())
    }

    /// The refusal of a query that overlaps `earlier`.
    fn used_up(&self, earlier: &QueriedGroup) -> Refusal {
        let what = if self.plan.function.has_overlaps() {
            "a purpose, and the same streams may allow several"
        } else {
            "some of the same cells"
        };
        let QueriedGroup { first_window, last_window, .. } = earlier;
        let message = format!(
            "a different query over windows {first_window} to {last_window} has asked for {what}"
        );
        if self.task.definition().policy().epsilon.is_none() {
            return Refusal::new(Reason::AlreadyQueried, message);
        }
        let message = format!(
            "{message}; the task's `epsilon` covers {} in a window, which are used up",
            counted(self.plan.queries.into(), "total")
        );
        Refusal::new(Reason::OverBudget, message)
    }

    /// Adds the groups that are new to the ledger, and returns every group's record.
    pub async fn record(
        &self,
        ledger: &mut Ledger<'_>,
        readings: &[u8],
        now: u64,
    ) -> Result<Vec<QueriedGroup>, Error> {
        let earlier = self.earlier_groups(ledger, readings).await?;
        if earlier.iter().all(Option::is_some) {
            return Ok(earlier.into_iter().flatten().collect());
        }
        self.check_times(ledger, now).await?;
        let permit = ledger.spend(self.opening()).await?;

        let task = self.task.digest();
        let mut groups = Vec::new();
        for (cells, earlier) in self.stored_cells().zip(earlier) {
            groups.push(match earlier {
                Some(group) => group,
                None => {
                    store::insert_group(ledger, &permit, task, self.bounds(), &cells, readings)
                        .await?
                }
            });
        }
        Ok(groups)
    }

    /// Each group's cells, as the database has them.
    fn stored_cells(&self) -> impl Iterator<Item = Vec<i32>> {
        let groups = self.groups.cells().iter();
        groups.map(|cells| cells.iter().map(|cell| cell.cast_signed()).collect())
    }
}
