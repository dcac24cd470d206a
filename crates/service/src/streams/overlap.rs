//! Keeps queries from overlapping. A reading is in one total at most, so no two totals can be compared.

use std::collections::{HashMap, HashSet};

use heli_api::{Reason, Refusal};
use sqlx::PgConnection;

use super::query::Query;
use super::store::{self, QueriedGroup};
use crate::{Error, Ledger};

impl Query {
    /// Finds each group's record, if it was asked for before over the same windows and `readings`.
    ///
    /// It refuses any other overlap with an earlier query.
    pub async fn earlier_groups(
        &self,
        db: &mut PgConnection,
        readings: &[u8],
    ) -> Result<Vec<Option<QueriedGroup>>, Error> {
        let index_of: HashMap<_, _> = self.stored_cells().zip(0..).collect();
        let cells: HashSet<_> = index_of.keys().flatten().collect();
        let mut repeats = Vec::from_iter(self.groups.cells().iter().map(|_| None));
        for earlier in store::queried_groups(db, self.task.digest(), self.bounds()).await? {
            let QueriedGroup { first_window, last_window, .. } = earlier;
            let is_same_query =
                [first_window, last_window] == self.bounds() && earlier.readings == readings;
            if is_same_query && let Some(&index) = index_of.get(&earlier.cells) {
                repeats[index] = Some(earlier);
                continue;
            }
            let problem = if earlier.cells.iter().any(|cell| cells.contains(cell)) {
                "some of the same cells"
            } else if self.plan.function.has_overlaps() {
                "another purpose, which the same streams may allow"
            } else {
                // Each stream is in one cell, so groups with no cell in common share no reading.
                continue;
            };
            let message = format!(
                "a different query over windows {first_window} to {last_window} has asked for {problem}"
            );
            return Err(Refusal::new(Reason::AlreadyQueried, message).into());
        }
        Ok(repeats)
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
